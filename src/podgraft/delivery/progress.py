"""Moves one graft's delivery on by a step: ends turns, notes failures, and gives the next turns.

It is a function of the stored `Delivery` and of what the watches show, so any leader takes the same step.
"""

from msgspec import structs

from podgraft.delivery.failures import with_failure, without_past_failures
from podgraft.delivery.fleet import Fleet
from podgraft.delivery.health import HealthState
from podgraft.delivery.next_turns import give_turns
from podgraft.delivery.policy import Phase, RolloutPolicy
from podgraft.delivery.state import UNKNOWN_REVISION, Delivery, Outcome, Purpose, Turn
from podgraft.delivery.turns import Work, awaits_write, follow_ended, follow_rolling, is_trial
from podgraft.engine.graft.rollout import OnFailure

# This bounds the size of a status.
_MOST_ENDED_TURNS = 200


def advance(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> tuple[Delivery, Phase]:
    """The delivery after one step. A turn that is new in it must be stored before its workload is written."""
    halt = delivery.halt(policy)
    delivery = _follow_turns(without_past_failures(delivery, policy, fleet, now), policy, fleet, now)
    if delivery.halt(policy) != halt:
        # Every workload's need has changed with the halt, and has to be worked out again first.
        return delivery, Phase.HALTED
    delivery, phase = give_turns(delivery, policy, fleet, now)
    if phase is Phase.REST or _needs_no_trial(delivery, fleet):
        good = delivery.good or not delivery.failures
        return structs.replace(delivery, trial_over=True, good=good), Phase.REST
    if phase is Phase.UNTRIED and all(need.work is not Work.DELIVER for need in fleet.needs.values()):
        # Once a missing ConfigMap is there, say, the CronJobs must not get ahead of the canaries.
        return delivery, Phase.TRIAL
    return delivery, phase


def inherit_rollouts(delivery: Delivery, fleet: Fleet, now: float) -> Delivery:
    """With nothing stored, a workload that has the graft and is rolling may be an earlier leader's work."""
    if not any(need.work is Work.DELIVER for need in fleet.needs.values()):
        return delivery
    known = {turn.workload for turn in delivery.turns}
    inherited = (
        Turn(workload=workload, revision=delivery.revision, purpose=Purpose.INHERITED, started=int(now))
        for workload in fleet.current
        if workload not in known and fleet.state_of(workload) is HealthState.ROLLING
    )
    return structs.replace(delivery, turns=(*delivery.turns, *inherited))


def _follow_turns(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> Delivery:
    turns, tried = [], delivery.tried
    for before in delivery.turns:
        if (seen := fleet.observe_since_outage(before.workload)) is None:
            continue
        need, on_trial = fleet.needs.get(before.workload), is_trial(before, policy)
        if before.outcome:
            turn = follow_ended(before, seen, now)
        elif awaits_write(before, delivery.revision, need):
            turn = before
        else:
            turn = follow_rolling(before, need, seen, policy.soak(on_trial=on_trial), now)
        if turn is None:
            continue
        counts = turn.revision == delivery.revision and not fleet.is_excluded(turn.workload)
        if counts and turn.outcome is not before.outcome:
            if turn.outcome is Outcome.FAILED:
                delivery = with_failure(delivery, turn.workload, seen)
            goes_on = turn.outcome is Outcome.FAILED and policy.on_failure is OnFailure.CONTINUE
            tried += on_trial and not before.outcome and (turn.outcome is Outcome.PASSED or goes_on)
        if counts or turn.outcome is not Outcome.PASSED:
            turns.append(turn)
    return structs.replace(delivery, turns=_without_oldest(turns), tried=tried)


def _without_oldest(turns: list[Turn]) -> tuple[Turn, ...]:
    """Of the turns that have ended, the failed ones are kept longest."""
    ended = sorted(
        (turn for turn in turns if turn.outcome),
        key=lambda turn: (turn.outcome is Outcome.FAILED, turn.ended),
    )
    forgotten = {turn.workload for turn in ended[:-_MOST_ENDED_TURNS]}
    return tuple(turn for turn in turns if turn.workload not in forgotten)


def _needs_no_trial(delivery: Delivery, fleet: Fleet) -> bool:
    """Whether nothing is left to try the revision on, and nothing speaks against it."""
    works = {need.work for need in fleet.needs.values()}
    if delivery.fallback == UNKNOWN_REVISION:
        # An earlier podgraft has delivered it as far as it can go.
        works.discard(Work.BLOCKED)
    if delivery.rolling or delivery.failures or works:
        return False
    states = set(map(fleet.state_of, fleet.current))
    return HealthState.WELL in states or states <= {HealthState.NO_PODS}
