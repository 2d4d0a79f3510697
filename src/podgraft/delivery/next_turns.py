"""Gives the next turns of a delivery: it ranks the workloads that wait, and asks the policy which begin."""

from collections import Counter
from collections.abc import Collection

from msgspec import structs

from podgraft.delivery.fleet import Fleet
from podgraft.delivery.health import UNWELL_SECONDS, HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import Candidate, Phase, RolloutPolicy, RolloutProgress, decide
from podgraft.delivery.state import NO_REVISION, Delivery, Outcome, Purpose, Turn
from podgraft.delivery.turns import Observation, Work, awaits_write, is_trial


def give_turns(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> tuple[Delivery, Phase]:
    """The delivery with a turn for each workload that may begin now."""
    queue = _WaitingWorkloads(delivery, policy, fleet, now)
    progress = RolloutProgress(
        total=len(fleet.needs) + len(fleet.current),
        rolling=queue.rolling,
        on_trial=sum(is_trial(t, policy) and t.revision == delivery.revision for t in delivery.rolling),
        tried=delivery.tried,
        trial_over=delivery.trial_over,
        halt=delivery.halt(policy),
        has_well_canary=not delivery.trial_over and fleet.has_well_canary(),
    )
    phase, start, roll_back = decide(policy, progress, queue.candidates(), queue.returning())
    turns = {turn.workload: turn for turn in delivery.turns}
    turns |= {workload: queue.new_turn(workload, phase) for workload in (*roll_back, *start)}
    return structs.replace(delivery, turns=tuple(turns.values())), phase


class _WaitingWorkloads:
    """The workloads with pods that need a write, and have no turn for it yet."""

    def __init__(self, delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> None:
        self._revision, self._fleet, self._now = delivery.revision, fleet, now
        self._is_removal = delivery.revision == NO_REVISION
        self._turns = {turn.workload: turn for turn in delivery.turns}
        self.rolling = {turn.workload for turn in delivery.rolling}
        self._seen: dict[ObjectKey, Observation] = {}
        # With no room, only a workload that is rolling can be given anything.
        is_full = delivery.trial_over and len(self.rolling) >= policy.width
        for workload in self.rolling & fleet.needs.keys() if is_full else fleet.needs:
            need, turn = fleet.needs[workload], self._turns.get(workload)
            if need.work in (Work.HELD, Work.BLOCKED) or (turn and awaits_write(turn, self._revision, need)):
                continue
            if (seen := fleet.observe(workload)) and seen.health.state is not HealthState.NO_PODS:
                self._seen[workload] = seen
        self._returning = set(filter(self._returns, self._seen))

    def candidates(self) -> list[Candidate]:
        """Those that are to get the revision, in order."""
        return list(map(self._candidate, self._in_order(self._seen.keys() - self._returning)))

    def returning(self) -> list[ObjectKey]:
        """Those that are to lose what may have broken them, in order. No halt holds them up."""
        return self._in_order(self._returning)

    def new_turn(self, workload: ObjectKey, phase: Phase) -> Turn:
        need, seen, returns = self._fleet.needs[workload], self._seen[workload], workload in self._returning
        if need.work is Work.ROLL_BACK:
            purpose = Purpose.ROLLBACK
        elif phase is Phase.TRIAL and not returns:
            purpose = Purpose.TRIAL
        else:
            purpose = Purpose.DELIVERY if need.by_revision else Purpose.RESTART
        taken_back = self._turns[workload].taken_back if workload in self._turns else ()
        if need.carries_graft and seen.pod_revision:
            taken_back = (*taken_back[-2:], seen.pod_revision)
        return Turn(
            workload=workload,
            revision=self._revision,
            purpose=purpose,
            was_well=not returns and self._counts_as_well(workload) and need.by_revision,
            should_recover=returns and (self._is_hurt(workload) or seen.health.is_starting),
            before=seen.template,
            taken_back=taken_back,
            started=int(self._now),
        )

    def _returns(self, workload: ObjectKey) -> bool:
        return (
            self._fleet.needs[workload].work is Work.ROLL_BACK
            or (workload in self._turns and self._fleet.is_excluded(workload))
            or (self._is_removal and not self._seen[workload].is_well)
        )

    def _is_hurt(self, workload: ObjectKey) -> bool:
        """Whether the workload is not well, and a write of this graft is why."""
        turn = self._turns.get(workload)
        ours = turn is not None and turn.was_well and turn.outcome is not Outcome.UNPROVEN
        return ours and not self._seen[workload].is_well

    def _counts_as_well(self, workload: ObjectKey) -> bool:
        """Also one that an earlier revision broke: if it stays broken, this one is no better."""
        return self._seen[workload].is_well or self._is_hurt(workload)

    def _candidate(self, workload: ObjectKey) -> Candidate:
        fleet, seen, well = self._fleet, self._seen[workload], self._counts_as_well(workload)
        need = fleet.needs[workload]
        settling = seen.health.is_starting and not well and self._now - seen.last_well < UNWELL_SECONDS
        in_other_rollout = workload not in self.rolling and (settling or workload in fleet.reserved)
        can_prove = well and seen.replaces_pods and need.by_revision and not fleet.is_excluded(workload)
        return Candidate(
            workload, can_prove and need.may_be_canary, in_other_rollout and not self._is_removal
        )

    def _in_order(self, workloads: Collection[ObjectKey]) -> list[ObjectKey]:
        """First those that roll already or that the graft hurt. Then one namespace after another in turn."""
        ahead = Counter(workload.namespace for workload in self.rolling)
        ranks = {}
        for workload in sorted(workloads, key=lambda each: (not self._seen[each].surges, each)):
            seen = self._seen[workload]
            urgency = workload not in self.rolling, not self._is_hurt(workload)
            ranks[workload] = (*urgency, not seen.is_well, ahead[workload.namespace], not seen.surges)
            ahead[workload.namespace] += 1
        return sorted(ranks, key=ranks.__getitem__)
