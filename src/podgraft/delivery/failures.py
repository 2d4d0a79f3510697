"""Keeps a delivery's list of failed workloads. A halt lasts for as long as a failure is on it."""

from msgspec import structs

from podgraft.delivery.fleet import Fleet
from podgraft.delivery.health import HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import CANARY_SOAK_SECONDS, RolloutPolicy
from podgraft.delivery.state import NO_REVISION, Delivery, Failure
from podgraft.delivery.turns import WATCH_SECONDS, Observation, Work
from podgraft.diagnose.wording import span
from podgraft.kube.codes import Code

# A workload that is made again within this time was only replaced, as by `helm uninstall` and `install`.
DELETED_SECONDS = 60
# These bound the size of a status.
_MOST_FAILURES, _MOST_FAILURES_IN_A_NAMESPACE = 100, 20


def with_failure(delivery: Delivery, workload: ObjectKey, seen: Observation) -> Delivery:
    """With this workload among the failures, if there is room."""
    near = [each.workload for each in delivery.failures if each.workload.namespace == workload.namespace]
    is_full = len(delivery.failures) >= _MOST_FAILURES or len(near) >= _MOST_FAILURES_IN_A_NAMESPACE
    if is_full or workload in near:
        return delivery
    if cause := seen.health.cause:
        failure = Failure(workload, cause.code, cause.message, cause.fix, seen.template)
    else:
        message = f"The rollout made no progress for {span(seen.progress_seconds)}: {seen.health.summary}."
        failure = Failure(workload, Code.TIMED_OUT, message, template=seen.template)
    return structs.replace(delivery, failures=(*delivery.failures, failure))


def without_past_failures(delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> Delivery:
    """Drop the failures of workloads that are now excluded, deleted, or have long been well.

    Deleting a workload says nothing for a revision that is not good yet. So its trial then starts again, and
    the failure stays while no other workload could have that trial.
    """
    failures = [
        structs.replace(each, deleted=0 if fleet.observe(each.workload) else each.deleted or int(now))
        for each in delivery.failures
        if not _is_mended(each, delivery, policy, fleet, now)
    ]
    left = [each for each in failures if not each.deleted or now - each.deleted < DELETED_SECONDS]
    if left != failures and not delivery.good:
        if not _can_be_proved(fleet):
            left = failures
        elif not left:
            delivery = structs.replace(delivery, tried=0, trial_over=False)
    return structs.replace(delivery, failures=tuple(left))


def _is_mended(failure: Failure, delivery: Delivery, policy: RolloutPolicy, fleet: Fleet, now: float) -> bool:
    seen = fleet.observe_since_outage(failure.workload)
    well_for = now - seen.since if seen and seen.is_well else 0
    if delivery.revision == NO_REVISION:
        # A deleted graft has no spec in which to exclude anything, so scaling to zero must do.
        return fleet.state_of(failure.workload) is HealthState.NO_PODS or well_for >= CANARY_SOAK_SECONDS
    edited = seen is not None and seen.template != failure.template
    enough = max(policy.soak(on_trial=True), CANARY_SOAK_SECONDS if edited else WATCH_SECONDS)
    return fleet.is_excluded(failure.workload) or (failure.workload in fleet.current and well_for >= enough)


def _can_be_proved(fleet: Fleet) -> bool:
    """Whether a workload that could be a canary is well, and has the revision or waits for it."""
    waiting = (
        fleet.observe(workload)
        for workload, need in fleet.needs.items()
        if need.work is not Work.BLOCKED and need.may_be_canary and not fleet.is_excluded(workload)
    )
    return fleet.has_well_canary() or any(seen and seen.is_well and seen.replaces_pods for seen in waiting)
