"""What is known of the grafts around a workload, and the verdict on one workload and one graft."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from podgraft.delivery.dropped_values import EarlierRevision
from podgraft.delivery.settings import ServeSettings
from podgraft.delivery.stored import Catalog, StoredGraft
from podgraft.engine.graft.claims import Claim
from podgraft.engine.graft.model import Graft, GraftId
from podgraft.engine.inputs import Facts
from podgraft.kube.findings import Finding


class WorkloadState(StrEnum):
    """How a workload stands with a graft, the worst first."""

    FAILING = "failing"
    REFUSED = "refused"
    STALE = "stale"
    CURRENT = "current"


class Reason(StrEnum):
    """Why a workload is not current. docs/status.md says what each means."""

    PODS_FAIL = "pods-fail"
    PODS_REFUSED = "pods-refused"
    CANNOT_APPLY = "cannot-apply"
    MISSING_CONFIG = "missing-config"
    NOT_STORED = "not-stored"
    SUSPENDED = "suspended"
    NOT_SERVED = "not-served"
    OLDER = "older"
    MISSED = "missed"
    HALTED = "halted"
    WAITING = "waiting"
    OLD_PODS = "old-pods"
    UNDONE = "undone"
    WITHDRAWN = "withdrawn"
    STARTING = "starting"

    @property
    def state(self) -> WorkloadState:
        if self is Reason.PODS_FAIL:
            return WorkloadState.FAILING
        is_refusal = self in (Reason.PODS_REFUSED, Reason.CANNOT_APPLY)
        return WorkloadState.REFUSED if is_refusal else WorkloadState.STALE


class Cause(NamedTuple):
    """A reason, and the finding that puts it into words."""

    reason: Reason
    finding: Finding


class Deliverer(StrEnum):
    """What brings a graft to a workload's pods."""

    APPLY = "apply"
    WEBHOOK = "webhook"
    CONTROLLER = "controller"


class GraftStatus(Struct, frozen=True, kw_only=True):
    """One workload and one graft that reaches it."""

    # The pods of an operator go by their owner's name.
    object: str
    namespace: str
    graft: GraftId
    deliverer: Deliverer
    current_pods: int = 0
    # The names of the pods that lack the graft.
    stale_pods: tuple[str, ...] = ()
    # None for a workload that is current.
    cause: Cause | None = None
    # Whether pods fail without the graft too.
    fails_anyway: bool = False
    claims: tuple[Claim, ...] = ()
    warnings: tuple[Finding, ...] = ()

    @property
    def state(self) -> WorkloadState:
        return self.cause.reason.state if self.cause else WorkloadState.CURRENT


class KnownGraft(NamedTuple):
    """A valid graft that is stored, or one from a file that is previewed."""

    graft: Graft
    # None for a preview.
    stored: StoredGraft | None = None
    # When its present spec came into force, in seconds since the epoch.
    since: float = 0
    # What pods got before it, if that is known.
    earlier: EarlierRevision | None = None


class GraftContext(Struct, frozen=True, kw_only=True):
    """The grafts that can reach one namespace, and what `serve` would know when it plans there."""

    grafts: Mapping[GraftId, KnownGraft]
    # Empty in a namespace that the server leaves out.
    catalog: Catalog
    facts: Facts
    settings: ServeSettings
    # Whether podgraft's webhook is registered. None if that could not be read.
    is_registered: bool | None
    # Grafts that a workload's record may name, though they do not parse or could not be read.
    unknown: Sequence[GraftId] = ()
    # "Graft" or "ClusterGraft", if the user may not list those.
    unlisted_kinds: Sequence[str] = ()
    # Whether some graft may treat the replicas of one template differently, so that each needs a plan.
    tells_replicas_apart: bool = False
