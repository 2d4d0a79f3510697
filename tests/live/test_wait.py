"""The pace of the wait, on a clock of the test's own."""

import asyncio

import pytest

from podgraft.cluster.resources import PODS
from podgraft.live.apply.wait import Clock, RolloutWait
from tests.delivery.builders import CRASHING, READY, STARTING, pod_of, running_stateful_set


class Scene(Clock):
    """A clock, and a client that shows one pod: it is ready after a second, and crashes at `dies_at`."""

    def __init__(self, dies_at):
        self.time, self._dies_at, self.workload = 0.0, dies_at, running_stateful_set()

    def monotonic(self):
        return self.time

    now = monotonic

    async def sleep(self, seconds):
        self.time += seconds

    async def find(self, *_):
        return self.workload

    async def list(self, resource, *_, **__):
        state = STARTING if self.time < 1 else READY if self.time < self._dies_at else CRASHING
        return [pod_of(self.workload, state)] if resource is PODS else []


@pytest.mark.parametrize(
    ("soak", "dies_at", "codes"),
    [(3, 3, ["rollout-stuck"]), (3, 20, []), (30, 20, ["rollout-stuck"]), (30, 60, [])],
)
def test_pods_must_stay_well_for_the_soak(soak, dies_at, codes):
    scene = Scene(dies_at)
    wait = RolloutWait(scene, scene.workload, (), print, None, before=scene.workload, soak=soak, clock=scene)
    assert [finding.code for finding in asyncio.run(wait.run(300))] == codes
    assert scene.time >= min(soak, dies_at)
