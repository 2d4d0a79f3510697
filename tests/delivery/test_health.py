"""Which state a workload is in, and which of a StatefulSet's pods may be evicted."""

import pytest

from podgraft.delivery.health import HealthState, judge_health, pod_failure, stuck_pod
from podgraft.diagnose.rollout.evidence import Evidence
from tests.delivery.builders import CRASHING, READY, STARTING, crash, pod_of, pod_status, running_stateful_set
from tests.support.workloads import container, template

BETWEEN_CRASHES = pod_status(True, restartCount=2, lastState=crash(10))


def evidence(status, revision="new", now=20, **spec):
    workload = running_stateful_set(**spec)
    return Evidence(workload=workload, now=now, pods=[pod_of(workload, status, revision)])


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        (evidence(READY), HealthState.WELL),
        (evidence(READY, replicas=0), HealthState.NO_PODS),
        (evidence(STARTING), HealthState.ROLLING),
        (evidence(STARTING, now=700), HealthState.FAILING),
        (evidence(CRASHING), HealthState.FAILING),
        (evidence(BETWEEN_CRASHES), HealthState.FAILING),
        (evidence(BETWEEN_CRASHES, now=100), HealthState.WELL),
        (evidence(pod_status(True, restartCount=1, lastState=crash(19))), HealthState.ROLLING),
        (evidence(READY, "old", updateStrategy={"type": "OnDelete"}), HealthState.HELD),
        # An earlier template's pod is not this one's fault.
        (evidence(CRASHING, "old", now=100), HealthState.HELD),
    ],
)
def test_the_state_of_a_workload(seen, state):
    assert judge_health(seen).state is state


def test_a_slow_start_that_the_owner_allows_is_no_failure():
    slow = template(
        "web", containers=[container(startupProbe={"failureThreshold": 120, "periodSeconds": 10})]
    )
    states = [judge_health(evidence(STARTING, now=now, template=slow)).state for now in (1200, 1300)]
    assert states == [HealthState.ROLLING, HealthState.FAILING]


def test_a_pod_that_is_called_ready_between_two_crashes_still_fails():
    assert "crash loop" in pod_failure(evidence(BETWEEN_CRASHES).pods[0], 20).message
    assert pod_failure(evidence(STARTING).pods[0], 20) is None


@pytest.mark.parametrize(
    ("seen", "evicted"),
    [
        (evidence(CRASHING, "bad"), True),
        (evidence(READY, "bad"), False),
        (evidence(CRASHING, "another"), False),
        (evidence(CRASHING, "new"), False),
        (evidence(CRASHING, "bad", podManagementPolicy="Parallel"), False),
        (evidence(CRASHING, "bad", updateStrategy={"type": "OnDelete"}), False),
    ],
)
def test_only_an_unready_pod_of_the_revision_taken_back_is_stuck(seen, evicted):
    assert (stuck_pod(seen, ["bad", "new"]) is not None) == evicted
