"""A graft's `spec.rollout`: which workloads get a change first, and what happens when one of them fails."""

import math
import re
from enum import StrEnum

from msgspec import Struct

from podgraft.kube.objects import Obj
from podgraft.kube.syntax.durations import parse_duration


class OnFailure(StrEnum):
    """What to do when a workload that was well fails after it got the change."""

    HALT = "Halt"
    ROLLBACK = "Rollback"
    CONTINUE = "Continue"


class CanarySize(Struct, frozen=True):
    """How many workloads go first: a number of them, or a percentage."""

    amount: int = 0
    percent: bool = False

    def of(self, workloads: int) -> int:
        """A percentage is rounded up, so that any above zero gives at least one canary."""
        return math.ceil(workloads * self.amount / 100) if self.percent else self.amount


class RolloutSpec(Struct, frozen=True, kw_only=True):
    """The settings as written. None means not given, so that a flag or a default can fill it in."""

    canary: CanarySize | None = None
    canary_selector: Obj | None = None
    # In seconds.
    soak: float | None = None
    on_failure: OnFailure | None = None


def parse_canary(value: int | str) -> CanarySize | None:
    """Read `2` or `10%`. None for anything else."""
    found = re.fullmatch(r"([0-9]{1,9})(%?)", str(value))
    if found is None or (found[2] and int(found[1]) > 100):
        return None
    return CanarySize(int(found[1]), bool(found[2]))


def parse_rollout(raw: Obj) -> RolloutSpec:
    """Read a `spec.rollout` that has passed validation."""
    return RolloutSpec(
        canary=parse_canary(raw["canary"]) if "canary" in raw else None,
        canary_selector=raw.get("canarySelector") or None,
        soak=parse_duration(raw["soak"]) if "soak" in raw else None,
        on_failure=OnFailure(raw["onFailure"]) if "onFailure" in raw else None,
    )
