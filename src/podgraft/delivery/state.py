"""What the controller remembers of one graft's delivery. It is kept in the graft's `status.rollout`.

A new leader carries on from it, and every webhook replica reads from it which revision to serve. This is a
stored format: add fields, and never change what one means.
"""

import hashlib
from enum import StrEnum

import msgspec
from msgspec import Struct, structs

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import NAMESPACES_TO_HALT, Halt, RolloutPolicy, halt_of
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.kube.packed import pack, unpack

# In place of a revision: no graft at all, and a revision from before podgraft kept any.
NO_REVISION, UNKNOWN_REVISION = "", "unknown"


class Purpose(StrEnum):
    """Why a workload was given a turn."""

    TRIAL = "Trial"
    DELIVERY = "Delivery"
    ROLLBACK = "Rollback"
    # Only its ConfigMaps or Secrets have changed.
    RESTART = "Restart"
    # It was found rolling, and nothing says who began that.
    INHERITED = "Inherited"


class Outcome(StrEnum):
    """How a turn ended."""

    PASSED = "Passed"
    FAILED = "Failed"
    # It says nothing of the revision: the workload was unwell before, or keeps its old pods.
    UNPROVEN = "Unproven"


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """The permission to roll one workload. It is stored before the write, so that a new leader knows."""

    workload: ObjectKey
    revision: str
    purpose: Purpose
    # Whether a failure from now on is the revision's fault.
    was_well: bool = False
    # It loses a graft that broke it or was still rolling out, so it gets its whole deadline to become well.
    should_recover: bool = False
    # Digests of the pod template when the turn was given, and once it was written.
    before: str = ""
    after: str = ""
    # A StatefulSet's own revisions that had what the write takes back.
    taken_back: tuple[str, ...] = ()
    # In seconds since the epoch.
    started: int = 0
    first_well: int = 0
    ended: int = 0
    # None while the workload counts as rolling.
    outcome: Outcome | None = None


class Failure(Struct, frozen=True, omit_defaults=True):
    """A workload that was well, and failed with the revision."""

    workload: ObjectKey
    code: Code
    message: str
    fix: str = ""
    # A digest of the pod template that failed.
    template: str = ""
    # When the workload was found to be deleted, in seconds since the epoch.
    deleted: int = 0

    @property
    def finding(self) -> Finding:
        return Finding(self.code, Severity.ERROR, str(self.workload), "", self.message, self.fix)


class Delivery(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """The revision being delivered, what is known of it, and what to fall back on."""

    # The newest one that was not suspended. NO_REVISION also stands for a deleted graft.
    revision: str = NO_REVISION
    good: bool = False
    # How many workloads have finished their trial, and whether that was all.
    tried: int = 0
    trial_over: bool = False
    # The last good revision before this one, and an older one for namespaces where that had failed.
    fallback: str = NO_REVISION
    fallback_in: dict[str, str] = {}
    # The packed spec of each revision that is named above.
    specs: dict[str, bytes] = {}
    turns: tuple[Turn, ...] = ()
    failures: tuple[Failure, ...] = ()

    @property
    def rolling(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.outcome is None]

    def fallback_for(self, namespace: str) -> str:
        return self.fallback_in.get(namespace, self.fallback)

    def halt(self, policy: RolloutPolicy) -> Halt:
        return halt_of(policy, (failure.workload for failure in self.failures), good=self.good)


def revision_spec(spec: Obj) -> Obj:
    """The part of a spec that makes a revision: all but `suspend`, `rollout` and `match.exclude`."""
    kept = {key: value for key, value in spec.items() if key not in ("suspend", "rollout", "match")}
    match = {key: value for key, value in (spec.get("match") or {}).items() if key != "exclude"}
    return kept | ({"match": match} if match else {})


def revision_name(spec: Obj) -> str:
    return hashlib.sha256(msgspec.json.encode(revision_spec(spec), order="sorted")).hexdigest()[:10]


def spec_of(delivery: Delivery, revision: str, newest: Obj) -> Obj:
    """A stored revision's spec, with the `rollout` and `match.exclude` of the `newest` spec."""
    spec = unpack(delivery.specs[revision])
    if exclude := (newest.get("match") or {}).get("exclude"):
        spec["match"] = spec.get("match", {}) | {"exclude": exclude}
    return spec | ({"rollout": newest["rollout"]} if "rollout" in newest else {})


def with_spec(delivery: Delivery, spec: Obj) -> Delivery:
    """The delivery once the graft has this spec. A new revision starts afresh, and a suspended one waits."""
    revision = revision_name(spec)
    if spec.get("suspend") or revision == delivery.revision:
        return delivery
    fallback, fallback_in = delivery.fallback, delivery.fallback_in
    failed_in = {failure.workload.namespace for failure in delivery.failures}
    if delivery.good and len(failed_in) < NAMESPACES_TO_HALT:
        fallback, fallback_in = delivery.revision, {each: delivery.fallback_for(each) for each in failed_in}
    specs = {name: kept for name, kept in delivery.specs.items() if name in (fallback, *fallback_in.values())}
    return Delivery(
        revision=revision,
        fallback=fallback,
        fallback_in=fallback_in,
        specs=specs | {revision: pack(revision_spec(spec))},
        turns=_carried_over(delivery),
    )


def as_removal(delivery: Delivery) -> Delivery:
    """The delivery once the graft is deleted. Having no graft needs no trial."""
    return Delivery(good=True, trial_over=True, turns=_carried_over(delivery))


def in_case_of_deletion(delivery: Delivery) -> Delivery:
    """The removal to begin with if the graft is deleted, and its status with it, while no leader runs.

    It changes only when a turn begins or ends, so it is seldom written.
    """
    turns = (t if t.outcome else structs.replace(t, after="", first_well=0) for t in delivery.turns)
    return as_removal(Delivery(turns=tuple(turns)))


def read_delivery(status: Obj, generation: int) -> Delivery:
    """From a graft's status. One that an earlier podgraft wrote has none, and says nothing of revisions."""
    try:
        return msgspec.convert(status["rollout"], Delivery)
    except (KeyError, msgspec.ValidationError):
        return Delivery(fallback=UNKNOWN_REVISION if status or generation > 1 else NO_REVISION)


def delivery_of(spec: Obj, status: Obj, generation: int) -> Delivery:
    """Where a stored graft's delivery stands. What an earlier podgraft had fully delivered is good."""
    delivery = with_spec(read_delivery(status, generation), spec)
    applied = any(
        (entry.get("type"), entry.get("status"), entry.get("observedGeneration"))
        == ("Applied", "True", generation)
        for entry in status.get("conditions") or ()
    )
    if "rollout" not in status and applied and delivery.revision:
        return structs.replace(delivery, good=True, trial_over=True)
    return delivery


def write_delivery(delivery: Delivery) -> Obj:
    """As JSON would give it back, so that it can be compared with what is stored."""
    written: Obj = msgspec.json.decode(msgspec.json.encode(delivery))
    return written


def _carried_over(delivery: Delivery) -> tuple[Turn, ...]:
    """Workloads that still roll keep their room, and those that failed get the next revision first."""
    return tuple(turn for turn in delivery.turns if turn.outcome is not Outcome.PASSED)
