"""Which revision of a graft admission serves to each workload.

Usually that is the newest. While canaries are tried, or after a halt, owners' writes and new workloads get
the last good revision instead, so that a bad one cannot spread behind the controller's back.
"""

from msgspec import Struct

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import Halt, controller_policy
from podgraft.delivery.state import NO_REVISION, Delivery, Purpose
from podgraft.engine.graft.model import FailurePolicy, Graft, TargetMode


class Serving(Struct, frozen=True, kw_only=True):
    """The choice of revision. It stays equal while a delivery moves on in ways that admission ignores."""

    revision: str = NO_REVISION
    halt: Halt = Halt()
    # While they are tried, the only workloads that get `revision`.
    canaries: frozenset[ObjectKey] | None = None
    fallback: str = NO_REVISION
    fallback_in: dict[str, str] = {}

    @property
    def is_staged(self) -> bool:
        """Whether some workloads do not get `revision`."""
        return self.canaries is not None or bool(self.halt)

    @property
    def revisions(self) -> list[str]:
        """All that some workload may get, the newest first."""
        return list(dict.fromkeys((self.revision, self.fallback, *self.fallback_in.values())))

    def revision_for(self, workload: ObjectKey) -> str:
        held_back = self.canaries is not None and workload not in self.canaries
        if held_back or self.halt.covers(workload.namespace):
            return self.fallback_in.get(workload.namespace, self.fallback)
        return self.revision

    def takes_back(self, workload: ObjectKey) -> bool:
        """Whether an owner's write loses the graft, since it is halted and no revision was ever good."""
        return self.halt.covers(workload.namespace) and self.revision_for(workload) == NO_REVISION


def serving_of(delivery: Delivery, graft: Graft | None) -> Serving:
    """`graft` is the revision that is being delivered, if there is one."""
    only_newest = Serving(revision=delivery.revision)
    if not graft or graft.target is not TargetMode.WORKLOADS or graft.failure_policy is FailurePolicy.FAIL:
        return only_newest
    policy, canaries = controller_policy(graft), None
    if policy.has_canaries and not delivery.trial_over:
        trials = (turn for turn in delivery.turns if turn.purpose is Purpose.TRIAL)
        canaries = frozenset(turn.workload for turn in trials if turn.revision == delivery.revision)
    halt = delivery.halt(policy)
    if canaries is None and not halt:
        return only_newest
    return Serving(
        revision=delivery.revision,
        halt=halt,
        canaries=canaries,
        fallback=delivery.fallback,
        fallback_in=delivery.fallback_in,
    )
