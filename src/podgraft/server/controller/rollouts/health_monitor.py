"""Keeps track of which workloads and pods are well, from the leader's watches and with no API call."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from podgraft.delivery.health import UNWELL_SECONDS, Health, HealthState, is_steady, judge_health, pod_failure
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.turns import Observation
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_status import last_seen, moment
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj
from podgraft.server.controller.caches import ObjectCaches
from podgraft.server.controller.jobs import job_refusal
from podgraft.server.controller.snapshots import WorkloadSnapshot, with_status

# Some causes count only once they have lasted a while, so what is not well is judged again this often.
_REJUDGE_SECONDS = 3.0
# A workload with many pods is judged less often, so that it takes no more than this share of the time.
_SHARE_OF_TIME = 0.05
_NO_PODS = Observation(Health(HealthState.NO_PODS), 0, 0, "")


class HealthMonitor:
    """`on_change(key)` is called when a pod or workload enters or leaves one of the three collections."""

    def __init__(self, caches: ObjectCaches, on_change: Callable[[ObjectKey], None]) -> None:
        self._caches, self._on_change = caches, on_change
        self.failing_pods: dict[ObjectKey, Finding] = {}
        # Pods that are not steadily ready, failing ones included.
        self.unready_pods: set[ObjectKey] = set()
        # Workloads whose pods the API server refuses.
        self.refused: dict[ObjectKey, Finding] = {}
        # What may need judging, each with when that is next due.
        self._suspects: dict[ObjectKey, float] = {}
        # With each observation, when it is too old.
        self._seen: dict[ObjectKey, tuple[Observation, float]] = {}
        # When each workload's template was last seen to change.
        self._edited: dict[ObjectKey, float] = {}

    def changed(self, key: ObjectKey) -> None:
        """The object, or one of a workload's pods, has changed."""
        self._suspects[key] = 0
        if key in self._seen:
            many = len(self._caches.pods_of(key)) > 100
            seen, expiry = self._seen[key]
            self._seen[key] = seen, min(expiry, time.time() + _REJUDGE_SECONDS) if many else 0

    async def run(self) -> NoReturn:
        while True:
            await self.catch_up()
            await asyncio.sleep(0.5)

    async def catch_up(self) -> None:
        now, checks = time.time(), {"Pod": self._check_pod, "Job": self._check_job}
        for key in [key for key, due in self._suspects.items() if due <= now]:
            self._suspects.pop(key, None)
            if checks.get(key.kind, self._check_workload)(key):
                self._suspects[key] = now + _REJUDGE_SECONDS
                # Reviews share this event loop.
                await asyncio.sleep(0)

    def observe(self, key: ObjectKey) -> Observation | None:
        """None for a workload that is gone."""
        snapshot, now = self._caches.workload(key), time.time()
        if snapshot is None or not snapshot.runs_pods:
            self._seen.pop(key, None)
            self._edited.pop(key, None)
            return None if snapshot is None else _NO_PODS
        last, expiry = self._seen.get(key) or (None, 0)
        if last and last.template != snapshot.template:
            self._edited[key] = now
        elif last and now < expiry:
            return last
        health = self._judge(key, snapshot)
        same = last and (last.template, last.health.state, last.health.summary) == (
            snapshot.template,
            health.state,
            health.summary,
        )
        seen = Observation(
            health,
            last.since if last and same else now,
            last.last_well if last and last.health.state is not HealthState.WELL else now,
            snapshot.template,
            snapshot.replaces_pods,
            snapshot.surges,
            snapshot.progress_seconds,
            snapshot.pod_revision,
            last.watched_since if last else now,
        )
        rest = max(1.0, (time.time() - now) / _SHARE_OF_TIME)
        self._seen[key] = seen, float("inf") if health.state is HealthState.WELL else now + rest
        return seen

    def evidence(self, key: ObjectKey) -> Evidence | None:
        snapshot = self._caches.workload(key)
        return self._evidence(key, snapshot) if snapshot else None

    def _judge(self, key: ObjectKey, snapshot: WorkloadSnapshot) -> Health:
        pods = self._caches.pods_of(key).values()
        if snapshot.reports_done and all(pod.is_steady or not (pod.is_active and pod.status) for pod in pods):
            return Health(HealthState.WELL)
        health = judge_health(self._evidence(key, snapshot))
        if health.state is not HealthState.WELL:
            return health
        # After an outage the workload's status can lag behind its pods. Others count rollouts by that status.
        return Health(HealthState.WELL if snapshot.reports_done else HealthState.ROLLING)

    def _evidence(self, key: ObjectKey, snapshot: WorkloadSnapshot) -> Evidence:
        """Without the complaints that an earlier template has left behind."""
        pods, edited, now = self._caches.pods_of(key), self._edited.get(key, 0), time.time()
        workload = with_status(snapshot)
        if now - edited < UNWELL_SECONDS:
            conditions = workload["status"].get("conditions") or ()
            workload["status"]["conditions"] = [each for each in conditions if _updated(each) >= edited - 2]
        events = [event for event in self._caches.events_about(key) if last_seen(event) >= edited - 2]
        for name in pods:
            events += self._caches.events_about(ObjectKey("Pod", key.namespace, name))
        return Evidence(workload=workload, now=now, pods=list(map(with_status, pods.values())), events=events)

    def _check_workload(self, key: ObjectKey) -> bool:
        """Whether it needs another look."""
        snapshot = self._caches.workload(key)
        short_of_pods = snapshot is not None and not snapshot.reports_done
        seen = self.observe(key) if short_of_pods or key in self._seen else None
        self._enter(
            self.refused,
            key,
            seen.health.cause if seen and seen.health.state is HealthState.REFUSED else None,
        )
        return short_of_pods

    def _check_job(self, key: ObjectKey) -> bool:
        """Whether it needs another look."""
        snapshot = self._caches.job(key)
        refusal = job_refusal(snapshot, self._caches.events_about(key), time.time()) if snapshot else None
        self._enter(self.refused, key, refusal)
        return snapshot is not None

    def _check_pod(self, key: ObjectKey) -> bool:
        """Whether it needs another look."""
        snapshot, now = self._caches.pod(key), time.time()
        unready, failure = False, None
        if snapshot and snapshot.is_active and snapshot.status and not snapshot.is_steady:
            pod = with_status(snapshot)
            unready, failure = not is_steady(pod, now), pod_failure(pod, now, self._caches.events_about(key))
        if unready != (key in self.unready_pods):
            self.unready_pods ^= {key}
            self._on_change(key)
        self._enter(self.failing_pods, key, failure)
        return unready

    def _enter(self, causes: dict[ObjectKey, Finding], key: ObjectKey, cause: Finding | None) -> None:
        if causes.pop(key, None) != cause:
            self._on_change(key)
        if cause:
            causes[key] = cause


def _updated(condition: Obj) -> float:
    return moment(condition.get("lastUpdateTime") or condition.get("lastTransitionTime"))
