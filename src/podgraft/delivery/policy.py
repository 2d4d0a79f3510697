"""The rollout policy: which workloads to change next, and whether to wait, halt or roll back.

`apply`, `remove` and the controller all ask `decide`, so a graft's `rollout` means the same everywhere. A
change first has a trial on a few workloads that are well: its canaries, or else the first wave.
"""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, structs

from podgraft.delivery.keys import ObjectKey
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.graft.rollout import CanarySize, OnFailure, RolloutSpec
from podgraft.kube.objects import Obj, dig, pod_template
from podgraft.kube.syntax.selectors import requirements, selects

CANARY_SOAK_SECONDS = 30.0
# Without a readiness probe, a container that dies at once is reported ready until the kubelet looks again.
SOAK_SECONDS = 3.0
# Failures in this many namespaces halt even a good revision everywhere.
NAMESPACES_TO_HALT = 3


class RolloutPolicy(Struct, frozen=True, kw_only=True):
    """A graft's `rollout`, with the settings that belong to the command or the controller."""

    spec: RolloutSpec
    # How many workloads may roll at once.
    width: int = 3
    # Without canaries, whether the first `width` workloads must be well before any other begins.
    first_wave: bool = False
    namespaces_to_halt: int = 1

    @property
    def on_failure(self) -> OnFailure:
        return self.spec.on_failure or OnFailure.HALT

    @property
    def has_canaries(self) -> bool:
        return bool(self.spec.canary and self.spec.canary.amount)

    def trial_size(self, workloads: int) -> int:
        return (self.spec.canary or CanarySize()).of(workloads) or self.width * self.first_wave

    def soak(self, *, on_trial: bool) -> float:
        """For how many seconds a workload's new pods must stay well."""
        usual = CANARY_SOAK_SECONDS if on_trial and self.has_canaries else SOAK_SECONDS
        return usual if self.spec.soak is None else self.spec.soak

    def may_be_canary(self, workload: Obj) -> bool:
        labels = dig(pod_template(workload), "metadata", "labels") or {}
        return selects(self.spec.canary_selector or {}, labels)


def controller_policy(graft: Graft | None, width: int = 3) -> RolloutPolicy:
    """How the controller delivers a stored graft, or for None takes back a deleted one."""
    spec = graft.rollout if graft else RolloutSpec()
    if graft and graft.failure_policy is FailurePolicy.FAIL and spec.on_failure is OnFailure.ROLLBACK:
        # An owner could otherwise escape an enforced graft by crashing.
        spec = structs.replace(spec, on_failure=OnFailure.HALT)
    return RolloutPolicy(spec=spec, width=width, first_wave=True, namespaces_to_halt=NAMESPACES_TO_HALT)


def most_cautious(specs: Collection[RolloutSpec], workloads: int) -> RolloutSpec:
    """One `rollout` for several grafts that are delivered in one write."""
    selectors = [spec.canary_selector for spec in specs if spec.canary_selector]
    required = [requirement for selector in selectors for requirement in requirements(selector)]
    reactions = {spec.on_failure or OnFailure.HALT for spec in specs}
    return RolloutSpec(
        canary=max(
            (spec.canary for spec in specs if spec.canary), key=lambda size: size.of(workloads), default=None
        ),
        canary_selector={"matchExpressions": required} if required else None,
        soak=max((spec.soak for spec in specs if spec.soak is not None), default=None),
        on_failure=next(
            (each for each in (OnFailure.ROLLBACK, OnFailure.HALT, OnFailure.CONTINUE) if each in reactions),
            None,
        ),
    )


class Halt(NamedTuple):
    """Where failures have stopped a change, and whether it is also taken back there."""

    everywhere: bool = False
    namespaces: frozenset[str] = frozenset()
    rolls_back: bool = False

    def __bool__(self) -> bool:
        return self.everywhere or bool(self.namespaces)

    def covers(self, namespace: str) -> bool:
        return self.everywhere or namespace in self.namespaces


def halt_of(policy: RolloutPolicy, failed: Iterable[ObjectKey], *, good: bool) -> Halt:
    """What these failures stop. Once a change is `good`, one tenant's failure stops only that tenant."""
    namespaces = frozenset(workload.namespace for workload in failed)
    if not namespaces or policy.on_failure is OnFailure.CONTINUE:
        return Halt()
    everywhere = not good or len(namespaces) >= policy.namespaces_to_halt
    return Halt(everywhere, namespaces, policy.on_failure is OnFailure.ROLLBACK)


class Candidate(NamedTuple):
    """A workload that waits for the change."""

    workload: ObjectKey
    # It is well, replaces its pods by itself, and fits `canarySelector`.
    can_be_tried: bool = False
    # It is in the middle of another rollout, so how it fares would say nothing of this change.
    busy: bool = False


class RolloutProgress(NamedTuple):
    """How far a change has come."""

    # How many workloads it is for.
    total: int
    rolling: Collection[ObjectKey] = ()
    # How many of `rolling` are part of the trial, and how many workloads have finished theirs.
    on_trial: int = 0
    tried: int = 0
    trial_over: bool = False
    halt: Halt = Halt()
    # Whether a workload that fits `canarySelector` had the change already and is well.
    has_well_canary: bool = False


class Phase(Enum):
    """What a rollout is doing."""

    TRIAL = auto()
    # `canarySelector` picks no workload that could be tried, so nothing begins.
    NO_CANARY = auto()
    # No workload could show whether the change is good, so the others go on without a trial.
    UNTRIED = auto()
    REST = auto()
    HALTED = auto()


class Decision(NamedTuple):
    """The workloads to change now. With none, the caller waits for those that are rolling."""

    phase: Phase
    start: list[ObjectKey]
    roll_back: list[ObjectKey]


def decide(
    policy: RolloutPolicy,
    progress: RolloutProgress,
    waiting: Collection[Candidate],
    returning: Iterable[ObjectKey] = (),
) -> Decision:
    """`waiting` want the change and `returning` are to lose it, each in order of preference."""
    rolling = set(progress.rolling)
    roll_back = _fitting(returning, rolling, policy.width)
    if progress.halt.everywhere:
        return Decision(Phase.HALTED, [], roll_back)
    size, width, phase = policy.trial_size(progress.total), policy.width, Phase.REST
    if size and not progress.trial_over:
        wanted = max(size - progress.tried - progress.on_trial, 0)
        picks = list(
            islice((each.workload for each in waiting if each.can_be_tried and not each.busy), wanted)
        )
        if picks or progress.on_trial or (not progress.tried and any(each.busy for each in waiting)):
            return Decision(Phase.TRIAL, _fitting(picks, rolling, width), roll_back)
        if not progress.tried:
            if policy.spec.canary_selector and not progress.has_well_canary:
                return Decision(Phase.NO_CANARY, [], roll_back)
            width, phase = min(size, width), Phase.UNTRIED
    free = (
        each.workload for each in waiting if not (each.busy or progress.halt.covers(each.workload.namespace))
    )
    return Decision(phase, _fitting(free, rolling, width), roll_back)


def _fitting(workloads: Iterable[ObjectKey], rolling: set[ObjectKey], width: int) -> list[ObjectKey]:
    """The first workloads that there is room for, which join `rolling`. One that is in it needs no room."""
    chosen = []
    for workload in workloads:
        if workload not in rolling and len(rolling) >= width:
            break
        rolling.add(workload)
        chosen.append(workload)
    return chosen
