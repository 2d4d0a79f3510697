"""The cause that `why` gives for an image that cannot be pulled."""

from podgraft.diagnose.why.inputs import Question
from podgraft.diagnose.why.snapshot import ClusterSnapshot, inputs_for
from podgraft.diagnose.why.stages import answer
from tests.support.workloads import pod


def test_a_registry_out_of_reach_is_not_put_down_to_a_pull_secret():
    said = f"Back-off pulling image {'x' * 400}: dial tcp: lookup registry.test: no such host"
    waiting = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff", "message": said}}}
    stuck = pod() | {"status": {"phase": "Pending", "containerStatuses": [waiting]}}
    stuck["metadata"] |= {"namespace": "shop", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    inputs = inputs_for(ClusterSnapshot(2e9).namespace("shop"), stuck, Question())
    assert [finding.fix for finding in answer(inputs).findings] == [
        "the node cannot reach the registry: check the name, and the node's network"
    ]
