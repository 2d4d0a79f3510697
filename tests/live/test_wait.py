"""The pace of the wait, on a clock of the test's own."""

import asyncio
from types import SimpleNamespace

import pytest

from podgraft.diagnose.rollout.status import RolloutState, RolloutStatus
from podgraft.kube.findings import Finding, Severity
from podgraft.live import wait
from tests.support.workloads import deployment

STARTING = RolloutStatus(RolloutState.PROGRESSING, "starting")
READY = RolloutStatus(RolloutState.DONE, "ready", ready=1)
CRASHING = RolloutStatus(
    RolloutState.STUCK, "crashing", findings=(Finding("rollout-stuck", Severity.ERROR, "", "", ""),)
)


@pytest.mark.parametrize(("dies_at", "codes"), [(3, ["rollout-stuck"]), (60, [])])
def test_a_pod_that_is_ready_for_a_moment_proves_nothing(monkeypatch, dies_at, codes):
    workload, now = deployment(), 0.0
    workload["metadata"] |= {"namespace": "shop", "uid": "w"}

    async def sleep(seconds):
        nonlocal now
        now += seconds

    async def find(*_):
        return workload

    async def judge(*_):
        return STARTING if now < 1 else READY if now < dies_at else CRASHING

    monkeypatch.setattr(wait, "time", SimpleNamespace(time=lambda: now, monotonic=lambda: now))
    monkeypatch.setattr(asyncio, "sleep", sleep)
    monkeypatch.setattr(wait.RolloutWait, "_judge", judge)
    waiting = wait.RolloutWait(SimpleNamespace(find=find), workload, (), print, None, before=workload)
    assert [finding.code for finding in asyncio.run(waiting.run(300))] == codes
