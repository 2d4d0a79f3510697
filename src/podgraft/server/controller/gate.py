"""What the controller may write for one graft right now, given where its delivery stands."""

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import Halt, Phase, controller_policy
from podgraft.delivery.state import NO_REVISION, Delivery
from podgraft.delivery.stored import StoredGraft, parse_revision
from podgraft.delivery.turns import Need, Work, awaits_write
from podgraft.engine.graft.model import Graft
from podgraft.engine.match import any_glob


class Gate:
    """The leader's copy of one graft's delivery, which may be ahead of the stored one."""

    def __init__(self, stored: StoredGraft | None, delivery: Delivery, width: int) -> None:
        # None for a deleted graft.
        self.stored = stored
        self.graft = stored.graft if stored else None
        self.policy = controller_policy(self.graft, width)
        self.delivery = self.saved = delivery
        # None until every workload has been looked at with this spec.
        self.phase: Phase | None = None
        self.halt = Halt()
        # Whether nothing was stored, so that rollouts under way have yet to be looked for.
        self.inherits = False
        # When its delivery was last advanced, and when its workloads without pods were last queued.
        self.stepped_at = self.queued_at = 0.0
        self._touched: frozenset[ObjectKey] = frozenset()
        self._fallbacks: dict[str, Graft | None] = {}
        self.update(delivery)

    @property
    def is_frozen(self) -> bool:
        """Suspended, or no longer valid, which its author cannot have meant as a removal."""
        return self.stored is not None and (self.graft is None or self.graft.suspend)

    def update(self, delivery: Delivery) -> None:
        self.delivery, self.halt = delivery, delivery.halt(self.policy)
        self._touched = frozenset(turn.workload for turn in delivery.turns)
        for revision in (delivery.fallback, *delivery.fallback_in.values()) if self.halt.rolls_back else ():
            if self.stored and revision not in self._fallbacks:
                self._fallbacks[revision] = parse_revision(self.stored, delivery, revision)

    def is_excluded(self, workload: ObjectKey) -> bool:
        if self.graft is None:
            return False
        match = self.graft.match
        return any_glob(workload.name, match.exclude_names) or any_glob(
            workload.namespace, match.exclude_namespaces
        )

    def holds(self, workload: ObjectKey) -> bool:
        """Whether the workload must not be moved to the newest revision."""
        if self.is_frozen:
            return True
        freed = workload in self._touched and self.is_excluded(workload)
        return self.stored is not None and self.halt.covers(workload.namespace) and not freed

    def rolls_back(self, workload: ObjectKey, *, has_newest: bool) -> bool:
        """For a workload that is held: whether it got the failed revision, and is to lose it."""
        if self.is_frozen or not self.halt.rolls_back:
            return False
        # Where the earlier revision is not known, only what we wrote ourselves is taken back.
        known = self.delivery.fallback_for(workload.namespace) == NO_REVISION or self.fallback(workload)
        return workload in self._touched or (has_newest and bool(known))

    def fallback(self, workload: ObjectKey) -> Graft | None:
        return self._fallbacks.get(self.delivery.fallback_for(workload.namespace))

    def permits(self, workload: ObjectKey, work: Work, *, runs_pods: bool) -> bool:
        """Whether the pod template may be changed now. With pods, that takes a stored turn."""
        if not runs_pods:
            is_open = self.phase in (Phase.UNTRIED, Phase.REST) and not self.halt.covers(workload.namespace)
            return work is Work.ROLL_BACK or is_open
        return all(
            any(t.workload == workload and awaits_write(t, self.delivery.revision, Need(work)) for t in turns)
            for turns in (self.delivery.turns, self.saved.turns)
        )
