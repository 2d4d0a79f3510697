"""Moves one graft's delivery on by a step: ends turns, notes failures, and gives the next turns.

It is a function of the stored `Delivery` and of what the watches show, so any leader takes the same step.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec import structs

from podgraft.delivery.health import UNWELL_SECONDS, HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import (
    CANARY_SOAK_SECONDS,
    Candidate,
    Phase,
    RolloutPolicy,
    RolloutProgress,
    decide,
)
from podgraft.delivery.state import NO_REVISION, UNKNOWN_REVISION, Delivery, Failure, Outcome, Purpose, Turn
from podgraft.delivery.turns import (
    WATCH_SECONDS,
    Need,
    Observation,
    Work,
    awaits_write,
    failure_of,
    follow_ended,
    follow_rolling,
)
from podgraft.engine.graft.rollout import OnFailure

# These bound the size of a status.
_MOST_ENDED_TURNS, _MOST_FAILURES, _MOST_FAILURES_IN_A_NAMESPACE = 200, 100, 20
# A watch that has failed tries again within 10 seconds, and then has to catch up.
_CATCH_UP_SECONDS = 15


class Fleet(NamedTuple):
    """The workloads of one graft, as the leader sees them."""

    needs: Mapping[ObjectKey, Need]
    # Those that have the revision, each with whether it fits `canarySelector`.
    current: Mapping[ObjectKey, bool]
    # None for a workload that is gone.
    observe: Callable[[ObjectKey], Observation | None]
    is_excluded: Callable[[ObjectKey], bool] = lambda workload: False
    # Those that another graft is rolling.
    reserved: Collection[ObjectKey] = ()
    # When the leader was last out of touch with the cluster. Soaks and deadlines start again after that.
    blind_at: float = 0


def advance(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> tuple[Delivery, Phase]:
    """The delivery after one step. A turn that is new in it must be stored before its workload is written."""
    halt = delivery.halt(policy)
    delivery = _follow_turns(_forgive(delivery, policy, fleet, now), policy, fleet, now)
    if delivery.halt(policy) != halt:
        # Every workload's need has changed with the halt, and has to be worked out again first.
        return delivery, Phase.HALTED
    delivery, phase = _give_turns(delivery, policy, fleet, now)
    if phase is Phase.REST or _needs_no_trial(delivery, fleet):
        good = delivery.good or not delivery.failures
        return structs.replace(delivery, trial_over=True, good=good), Phase.REST
    return delivery, phase


def inherit_rollouts(delivery: Delivery, fleet: Fleet, now: float) -> Delivery:
    """With nothing stored, a workload that has the graft and is rolling may be an earlier leader's work."""
    if not any(need.work is Work.DELIVER for need in fleet.needs.values()):
        return delivery
    known = {turn.workload for turn in delivery.turns}
    inherited = (
        Turn(workload=workload, revision=delivery.revision, purpose=Purpose.INHERITED, started=int(now))
        for workload in fleet.current
        if workload not in known and _state(fleet, workload) is HealthState.ROLLING
    )
    return structs.replace(delivery, turns=(*delivery.turns, *inherited))


def _state(fleet: Fleet, workload: ObjectKey) -> HealthState:
    seen = fleet.observe(workload)
    return seen.health.state if seen else HealthState.NO_PODS


def _is_trial(turn: Turn, policy: RolloutPolicy) -> bool:
    """Workloads that were found rolling with the revision are its first wave, but nobody's canaries."""
    return turn.purpose is Purpose.TRIAL or (turn.purpose is Purpose.INHERITED and not policy.has_canaries)


def _forgive(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> Delivery:
    """Drop the failures of workloads that are now excluded, or have long been well with the revision."""

    def stands(failure: Failure) -> bool:
        seen = fleet.observe(failure.workload)
        well_for = now - seen.since if seen and seen.health.state is HealthState.WELL else 0
        if delivery.revision == NO_REVISION:
            # A deleted graft has no spec in which to exclude anything.
            return (
                _state(fleet, failure.workload) is not HealthState.NO_PODS and well_for < CANARY_SOAK_SECONDS
            )
        mended = seen is not None and seen.template != failure.template
        enough = max(policy.soak(on_trial=True), CANARY_SOAK_SECONDS if mended else WATCH_SECONDS)
        recovered = failure.workload in fleet.current and well_for >= enough
        return not (recovered or fleet.is_excluded(failure.workload))

    return structs.replace(delivery, failures=tuple(filter(stands, delivery.failures)))


def _follow_turns(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> Delivery:
    turns, failures, tried = [], list(delivery.failures), delivery.tried
    for before in delivery.turns:
        if (seen := fleet.observe(before.workload)) is None:
            continue
        need, on_trial = fleet.needs.get(before.workload), _is_trial(before, policy)
        # What stale watches show must not pass a workload, fail it, or give its room to another.
        seen = seen._replace(since=max(seen.since, fleet.blind_at + _CATCH_UP_SECONDS))
        if before.outcome:
            turn = follow_ended(before, seen, now)
        elif awaits_write(before, delivery.revision, need):
            turn = before
        else:
            turn = follow_rolling(before, need, seen, policy.soak(on_trial=on_trial), now)
        if turn is None:
            continue
        ours = turn.revision == delivery.revision and not fleet.is_excluded(turn.workload)
        if ours and turn.outcome is not before.outcome:
            if turn.outcome is Outcome.FAILED:
                _note_failure(failures, failure_of(turn, seen))
            goes_on = turn.outcome is Outcome.FAILED and policy.on_failure is OnFailure.CONTINUE
            tried += on_trial and not before.outcome and (turn.outcome is Outcome.PASSED or goes_on)
        if ours or turn.outcome is not Outcome.PASSED:
            turns.append(turn)
    ended = sorted(
        (turn for turn in turns if turn.outcome),
        key=lambda turn: (turn.outcome is Outcome.FAILED, turn.ended),
    )
    forgotten = {turn.workload for turn in ended[:-_MOST_ENDED_TURNS]}
    kept = tuple(turn for turn in turns if turn.workload not in forgotten)
    return structs.replace(delivery, turns=kept, failures=tuple(failures), tried=tried)


def _note_failure(failures: list[Failure], failure: Failure) -> None:
    near = [each.workload for each in failures if each.workload.namespace == failure.workload.namespace]
    has_room = len(failures) < _MOST_FAILURES and len(near) < _MOST_FAILURES_IN_A_NAMESPACE
    if has_room and failure.workload not in near:
        failures.append(failure)


def _give_turns(
    delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float
) -> tuple[Delivery, Phase]:
    turns = {turn.workload: turn for turn in delivery.turns}
    rolling = {turn.workload for turn in delivery.rolling}
    halt, removal = delivery.halt(policy), delivery.revision == NO_REVISION
    waiting: dict[ObjectKey, Observation] = {}
    returning: dict[ObjectKey, Observation] = {}
    # With no room, only a workload that is rolling can be given anything.
    full = delivery.trial_over and len(rolling) >= policy.width
    for workload in rolling & fleet.needs.keys() if full else fleet.needs:
        need = fleet.needs[workload]
        turn = turns.get(workload)
        if need.work in (Work.HELD, Work.BLOCKED) or (turn and awaits_write(turn, delivery.revision, need)):
            continue
        if (seen := fleet.observe(workload)) and seen.health.state is not HealthState.NO_PODS:
            # Freeing a workload that is excluded, or that is unwell with a deleted graft, waits for no halt.
            freed = (turn and fleet.is_excluded(workload)) or (
                removal and seen.health.state is not HealthState.WELL
            )
            returns = need.work is Work.ROLL_BACK or freed
            (returning if returns else waiting)[workload] = seen

    def is_well(workload: ObjectKey, seen: Observation) -> bool:
        """One that an earlier revision broke counts as well: if it stays broken, this one is no better."""
        return seen.health.state is HealthState.WELL or _is_hurt(turns.get(workload), seen)

    def candidate(workload: ObjectKey) -> Candidate:
        seen, need = waiting[workload], fleet.needs[workload]
        well = is_well(workload, seen)
        settling = seen.health.is_starting and not well and now - seen.last_well < UNWELL_SECONDS
        busy = not removal and workload not in rolling and (settling or workload in fleet.reserved)
        telling = well and seen.replaces_pods and need.by_revision and not fleet.is_excluded(workload)
        return Candidate(workload, telling and need.may_be_canary, busy)

    trials = [turn for turn in delivery.rolling if _is_trial(turn, policy)]
    progress = RolloutProgress(
        total=len(fleet.needs) + len(fleet.current),
        rolling=rolling,
        on_trial=sum(turn.revision == delivery.revision for turn in trials),
        tried=delivery.tried,
        trial_over=delivery.trial_over,
        halt=halt,
        has_well_canary=not delivery.trial_over
        and any(fits and _state(fleet, each) is HealthState.WELL for each, fits in fleet.current.items()),
    )
    candidates = list(map(candidate, _in_order(waiting, turns, rolling)))
    decision = decide(policy, progress, candidates, _in_order(returning, turns, rolling))
    for workload in (*decision.roll_back, *decision.start):
        need, seen = fleet.needs[workload], waiting.get(workload) or returning[workload]
        purpose = Purpose.DELIVERY if need.by_revision else Purpose.RESTART
        if workload in waiting and decision.phase is Phase.TRIAL:
            purpose = Purpose.TRIAL
        blamed = workload in waiting and is_well(workload, seen) and need.by_revision
        recovers = workload in returning and (_is_hurt(turns.get(workload), seen) or seen.health.is_starting)
        earlier = turns[workload].taken_back if workload in turns else ()
        taken_back = (
            (*earlier[-2:], seen.pod_revision) if need.carries_graft and seen.pod_revision else earlier
        )
        turns[workload] = Turn(
            workload=workload,
            revision=delivery.revision,
            purpose=Purpose.ROLLBACK if need.work is Work.ROLL_BACK else purpose,
            was_well=blamed,
            should_recover=recovers,
            before=seen.template,
            taken_back=taken_back,
            started=int(now),
        )
    return structs.replace(delivery, turns=tuple(turns.values())), decision.phase


def _is_hurt(turn: Turn | None, seen: Observation) -> bool:
    """Whether the workload is not well, and a write of this graft is why."""
    ours = turn is not None and turn.was_well and turn.outcome is not Outcome.UNPROVEN
    return seen.health.state is not HealthState.WELL and ours


def _in_order(
    workloads: Mapping[ObjectKey, Observation],
    turns: Mapping[ObjectKey, Turn],
    rolling: Collection[ObjectKey],
) -> list[ObjectKey]:
    """First those that roll already or that the graft hurt. Then one namespace after another in turn."""
    ahead = Counter(workload.namespace for workload in rolling)
    ranks = {}
    for workload in sorted(workloads, key=lambda each: (not workloads[each].surges, each)):
        seen = workloads[workload]
        urgency = workload not in rolling, not _is_hurt(turns.get(workload), seen)
        ranks[workload] = (
            *urgency,
            seen.health.state is not HealthState.WELL,
            ahead[workload.namespace],
            not seen.surges,
        )
        ahead[workload.namespace] += 1
    return sorted(ranks, key=ranks.__getitem__)


def _needs_no_trial(delivery: Delivery, fleet: Fleet) -> bool:
    """Whether nothing is left to try the revision on, and nothing speaks against it."""
    works = {need.work for need in fleet.needs.values()}
    if delivery.fallback == UNKNOWN_REVISION:
        # An earlier podgraft has delivered it as far as it can go.
        works.discard(Work.BLOCKED)
    if delivery.rolling or delivery.failures or works:
        return False
    states = {_state(fleet, workload) for workload in fleet.current}
    return HealthState.WELL in states or states <= {HealthState.NO_PODS}
