"""The leader's metrics for each graft: its workloads and pods by state, and whether it is degraded."""

from collections.abc import Iterator

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from podgraft.delivery.keys import stored_graft_id
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.status.build import GraftCounts

_WORKLOAD_STATES = ("current", "pending", "stale", "failing", "refused", "reverted")
_POD_STATES = ("current", "stale", "failing", "refused")
_REASONS = ("Halted", "RolledBack", "PodsFailing", "PodsRefused")
# Prometheus gives every series a `namespace` of its own, that of the scraped pod.
_GRAFT_LABELS = ("graft", "graft_namespace")


class GraftMetrics(Collector):
    """Reports the grafts in `known`, so that a deleted graft's series end with it."""

    def __init__(self) -> None:
        # Each graft's counts, and the reason of its Degraded condition.
        self.known: dict[CacheKey, tuple[GraftCounts, str]] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        by_state, by_reason = [*_GRAFT_LABELS, "state"], [*_GRAFT_LABELS, "reason"]
        workloads = GaugeMetricFamily(
            "podgraft_graft_workloads", "Workloads that it matches.", labels=by_state
        )
        pods = GaugeMetricFamily("podgraft_graft_pods", "Pods that it matches.", labels=by_state)
        degraded = GaugeMetricFamily(
            "podgraft_graft_degraded", "1 for the reason that holds.", labels=by_reason
        )
        # Copied in one step, since this runs in the thread of the metrics port.
        for (namespace, name), (counts, reason) in self.known.copy().items():
            graft = [str(stored_graft_id(namespace, name)), namespace]
            for state in _WORKLOAD_STATES:
                workloads.add_metric([*graft, state], counts.workloads[state])
            for state in _POD_STATES:
                pods.add_metric([*graft, state], counts.pods[state])
            for each in _REASONS:
                degraded.add_metric([*graft, each], each == reason)
        yield from (workloads, pods, degraded)


GRAFT_METRICS = GraftMetrics()
REGISTRY.register(GRAFT_METRICS)
