"""When the controller holds back a write: too many rollouts at once, or a fight with another manager."""

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.snapshots import ObjectKey, Snapshot

# As long as a Deployment may take by default. One that was not well to begin with is not waited for as long.
ROLLOUT_SECONDS, UNWELL_ROLLOUT_SECONDS = 600, 30

_WRITES_BEFORE_BACKING_OFF = 3
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 60, 3600
_FORGET_SECONDS = 900


class _Slot(NamedTuple):
    # The rollout is that of this generation of the workload.
    generation: int
    deadline: float
    inherited: bool = False


class RolloutLimiter:
    """Lets each graft roll a few workloads at a time, so that one which breaks pods holds up only itself."""

    def __init__(self, most: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most, self._clock = most, clock
        self._slots: dict[CacheKey, dict[ObjectKey, _Slot]] = {}
        self._waiting: dict[CacheKey, dict[ObjectKey, None]] = {}
        self._writing: set[ObjectKey] = set()

    def admits(self, graft: CacheKey, workload: ObjectKey) -> bool:
        """If not, the workload waits in line. One that is rolling already can be given a fix at once."""
        slots = self._slots.get(graft, {})
        if workload in slots or len(slots) < self._most:
            return True
        self._waiting.setdefault(graft, {})[workload] = None
        return False

    @contextmanager
    def reserve(self, grafts: Collection[CacheKey], workload: ObjectKey) -> Iterator[None]:
        """For the time of a write. Unless `hold` is called, the slots are then as they were before."""
        self.hold((graft for graft in grafts if workload not in self._slots.get(graft, ())), workload, 0, 0)
        self._writing.add(workload)
        try:
            yield
        finally:
            self._writing.remove(workload)

    def hold(self, grafts: Iterable[CacheKey], workload: ObjectKey, generation: int, seconds: float) -> None:
        """A second write does not cut short the wait for a rollout that we began."""
        for graft in grafts:
            slots, deadline = self._slots.setdefault(graft, {}), self._clock() + seconds
            if (earlier := slots.get(workload)) and not earlier.inherited:
                deadline = max(deadline, earlier.deadline)
            slots[workload] = _Slot(generation, deadline)

    def inherit(self, grafts: Iterable[CacheKey], workload: ObjectKey, generation: int) -> None:
        """A rollout that an earlier leader may have begun."""
        slot = _Slot(generation, self._clock() + ROLLOUT_SECONDS, inherited=True)
        for graft in grafts:
            self._slots.setdefault(graft, {})[workload] = slot

    def under_way(self, graft: CacheKey) -> list[ObjectKey]:
        return sorted(self._slots.get(graft, ()))

    def advance(self, look_up: Callable[[ObjectKey], Snapshot | None]) -> Iterator[ObjectKey]:
        """Free the slots of rollouts that have ended, and name the workloads whose turn it is."""
        now = self._clock()
        for graft, slots in list(self._slots.items()):
            for workload, slot in list(slots.items()):
                if workload in self._writing:
                    continue
                if now >= slot.deadline or _has_ended(slot, look_up(workload)):
                    del slots[workload]
            if not slots:
                del self._slots[graft]
        for graft, line in list(self._waiting.items()):
            if len(self._slots.get(graft, ())) < self._most:
                del line[first := next(iter(line))]
                if not line:
                    del self._waiting[graft]
                yield first


def _has_ended(slot: _Slot, seen: Snapshot | None) -> bool:
    return seen is None or (seen.settled and seen.generation >= slot.generation)


class _Fight(NamedTuple):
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
    """Counts the writes of one and the same wish to a workload. Each round of a fight restarts its pods."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._backoff: dict[ObjectKey, _Fight] = {}
        self._swept = clock()

    def pause(self, workload: ObjectKey, desired_hash: Hashable) -> float:
        """Seconds until the wish may be written again."""
        fight = self._ongoing(workload, desired_hash)
        return max(fight.resumes - self._clock(), 0) if fight else 0

    def wrote(self, workload: ObjectKey, desired_hash: Hashable) -> None:
        fight, now = self._ongoing(workload, desired_hash), self._clock()
        self._backoff[workload] = _Fight(desired_hash, fight.writes + 1 if fight else 1, now)
        if now - self._swept > _FORGET_SECONDS:
            self._backoff = {
                key: it for key, it in self._backoff.items() if self._ongoing(key, it.desired_hash)
            }
            self._swept = now

    def _ongoing(self, workload: ObjectKey, desired_hash: Hashable) -> _Fight | None:
        fight = self._backoff.get(workload)
        recent = (
            fight and fight.desired_hash == desired_hash and self._clock() < fight.resumes + _FORGET_SECONDS
        )
        return fight if recent else None
