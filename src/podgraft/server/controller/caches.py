"""The leader's watches of workloads, Jobs, pods, and the events that say why a pod is missing or waits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.resources import EVENTS, JOBS, PODS, ROLLOUTS
from podgraft.delivery.keys import ObjectKey
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.server.controller.jobs import JobSnapshot, snapshot_of_job
from podgraft.server.controller.snapshots import (
    PodSnapshot,
    WorkloadSnapshot,
    snapshot_of_pod,
    snapshot_of_workload,
)

# A Job's template is frozen, so only the webhook grafts one.
_WORKLOADS = tuple(target for target in resources.TARGETS if target not in (JOBS, PODS))
# A field selector cannot say "or", so each has a watch. The last two say that a node is on its way.
_EVENT_REASONS = ("FailedCreate", "FailedMount", "TriggeredScaleUp", "Nominated")
_EVENT_FIELDS = ("reason", "message", "involvedObject", "lastTimestamp", "eventTime", "series")
# Pods change far more often than anything else. This is shorter than the wait before a status is written.
_POD_BATCH_SECONDS = 0.1


class ObjectCaches:
    """`on_change(key, replan)` is called for each object that changes, and says whether a plan might too."""

    def __init__(
        self, client: Client, excluded: frozenset[str], on_change: Callable[[ObjectKey, bool], None]
    ) -> None:
        self._on_change = on_change
        outside = [f"metadata.namespace!={namespace}" for namespace in sorted(excluded)]
        self.workloads: dict[str, Informer[WorkloadSnapshot]] = {
            resource.kind: Informer(
                client,
                resource,
                snapshot_of_workload,
                fields=",".join(outside),
                optional=resource is ROLLOUTS,
                on_change=partial(self._workload_changed, resource.kind),
            )
            for resource in _WORKLOADS
        }
        self.jobs = Informer(
            client,
            JOBS,
            snapshot_of_job,
            fields=",".join(outside),
            on_change=lambda key, old, new: on_change(ObjectKey("Job", *key), False),
            on_denied=lambda: None,
        )
        self.pods = Informer(
            client,
            PODS,
            snapshot_of_pod,
            fields=",".join([*outside, "status.phase!=Succeeded"]),
            batch_seconds=_POD_BATCH_SECONDS,
            on_change=self._pod_changed,
        )
        self.events = [
            Informer(
                client,
                EVENTS,
                _brief_event,
                fields=",".join([*outside, f"reason={reason}"]),
                on_change=self._event_changed,
                on_denied=lambda: None,
            )
            for reason in _EVENT_REASONS
        ]
        self._pods_of: dict[ObjectKey, dict[str, PodSnapshot]] = {}
        self._events_about: dict[ObjectKey, dict[str, Obj]] = {}

    @property
    def all(self) -> list[Informer[Any]]:
        return [*self.workloads.values(), self.jobs, self.pods, *self.events]

    @property
    def failed_at(self) -> float:
        """When a watch of workloads or pods last failed."""
        return max(self.pods.failed_at, *(cache.failed_at for cache in self.workloads.values()))

    def keys(self) -> Iterator[ObjectKey]:
        """Pods come last, behind the objects that may need a write."""
        for kind, cache in self.workloads.items():
            yield from (ObjectKey(kind, *key) for key in cache.items)
        yield from (ObjectKey("Job", *key) for key in self.jobs.items)
        yield from (ObjectKey("Pod", *key) for key in self.pods.items)

    def workload(self, key: ObjectKey) -> WorkloadSnapshot | None:
        cache = self.workloads.get(key.kind)
        return cache.items.get((key.namespace, key.name)) if cache else None

    def job(self, key: ObjectKey) -> JobSnapshot | None:
        return self.jobs.items.get((key.namespace, key.name))

    def pod(self, key: ObjectKey) -> PodSnapshot | None:
        return self.pods.items.get((key.namespace, key.name))

    def pods_of(self, workload: ObjectKey) -> dict[str, PodSnapshot]:
        return self._pods_of.get(workload, {})

    def events_about(self, key: ObjectKey) -> list[Obj]:
        return list(self._events_about.get(key, {}).values())

    def _workload_changed(
        self, kind: str, key: CacheKey, old: WorkloadSnapshot | None, new: WorkloadSnapshot | None
    ) -> None:
        same = old and new and (old.packed, old.runs_pods) == (new.packed, new.runs_pods)
        self._on_change(ObjectKey(kind, *key), not same)

    def _pod_changed(self, key: CacheKey, old: PodSnapshot | None, new: PodSnapshot | None) -> None:
        if old:
            _forget(self._pods_of, old.workload, key[1])
        if new:
            self._pods_of.setdefault(new.workload, {})[key[1]] = new
        same = old and new and (old.packed, old.is_active) == (new.packed, new.is_active)
        self._on_change(ObjectKey("Pod", *key), not same)
        for workload in {each.workload for each in (old, new) if each and each.workload.kind != "Pod"}:
            self._on_change(workload, False)

    def _event_changed(self, key: CacheKey, old: Obj | None, new: Obj | None) -> None:
        involved = (new or old or {})["involvedObject"]
        subject = ObjectKey(involved.get("kind", ""), key[0], involved.get("name", ""))
        _forget(self._events_about, subject, key[1])
        if new:
            self._events_about.setdefault(subject, {})[key[1]] = new


def _brief_event(event: Obj) -> Obj:
    created = dig(event, "metadata", "creationTimestamp")
    return {field: event.get(field) for field in _EVENT_FIELDS} | {"metadata": {"creationTimestamp": created}}


def _forget(index: dict[ObjectKey, dict[str, Any]], owner: ObjectKey, name: str) -> None:
    index.get(owner, {}).pop(name, None)
    if not index.get(owner):
        index.pop(owner, None)
