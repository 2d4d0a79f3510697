"""Backs off from a workload whose other manager keeps undoing a graft, since each round restarts its pods."""

import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

from podgraft.delivery.keys import ObjectKey

_WRITES_BEFORE_BACKING_OFF = 3
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 60, 3600
_FORGET_SECONDS = 900


class _Fight(NamedTuple):
    """The writes of one change that were each taken back."""

    desired_hash: Hashable
    writes: int
    last_write: float

    @property
    def resumes(self) -> float:
        if self.writes < _WRITES_BEFORE_BACKING_OFF:
            return self.last_write
        doublings = min(self.writes - _WRITES_BEFORE_BACKING_OFF, 10)
        return self.last_write + min(_FIRST_BACK_OFF * (1 << doublings), _LONGEST_BACK_OFF)


class RevertBackoff:
    """Counts how often the same change was written to a workload, and says how long to wait."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._fights: dict[ObjectKey, _Fight] = {}
        self._swept = clock()

    def pause(self, workload: ObjectKey, desired_hash: Hashable) -> float:
        """Seconds until the change may be written again."""
        fight = self._ongoing(workload, desired_hash)
        return max(fight.resumes - self._clock(), 0) if fight else 0

    def wrote(self, workload: ObjectKey, desired_hash: Hashable) -> None:
        fight, now = self._ongoing(workload, desired_hash), self._clock()
        self._fights[workload] = _Fight(desired_hash, fight.writes + 1 if fight else 1, now)
        if now - self._swept > _FORGET_SECONDS:
            self._fights = {
                key: it for key, it in self._fights.items() if self._ongoing(key, it.desired_hash)
            }
            self._swept = now

    def _ongoing(self, workload: ObjectKey, desired_hash: Hashable) -> _Fight | None:
        fight = self._fights.get(workload)
        recent = (
            fight and fight.desired_hash == desired_hash and self._clock() < fight.resumes + _FORGET_SECONDS
        )
        return fight if recent else None
