"""The Metrics service, whose values the instance's own exporter shows. A scrape never touches the store."""

import threading
from collections import defaultdict

import grpc

from podgraft.cnpg.protocol import metrics_pb2 as pb
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.services.calls import decode, reporting_errors
from podgraft.kube.objects import Obj

PREFIX = "podgraft_cnpg_"
# Times are Unix seconds, and 0 when unknown.
METRICS = {
    "wal_backlog_files": "WAL files that PostgreSQL has ready and that are not archived yet.",
    "wal_archived_total": "WAL files archived.",
    "wal_archive_failures_total": "Attempts to archive a WAL file that failed.",
    "wal_restored_total": "WAL files restored.",
    "wal_restore_failures_total": "Attempts to restore a WAL file that failed. An absent file is not one.",
    "last_archived_wal_timestamp": "When a WAL file was last archived.",
    "first_recoverability_point": "From when on every point can be recovered, up to the newest WAL.",
    "last_available_backup_timestamp": "When the newest backup that has its WAL ended.",
    "last_failed_backup_timestamp": "When a backup last failed on this instance.",
    "retention_failing": "1 if the last attempt to apply the retention policy failed.",
    "last_check_timestamp": "When the store's backups and WAL were last checked.",
    "store_unreachable": "1 if the last check could not read the store.",
    "base_backup_missing": "1 if the last check found no base backup to recover from.",
    "wal_gap": "1 if the last check found WAL missing that a backup needs.",
}


class Readings:
    """The current value of each metric, shared by all services."""

    def __init__(self) -> None:
        # The Cluster as the latest request gave it.
        self.cluster: Obj | None = None
        self._values: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    def count(self, name: str) -> None:
        with self._lock:
            self._values[name] += 1

    def set(self, name: str, value: float) -> None:
        self._values[name] = value

    def get(self, name: str) -> float:
        return self._values[name]


class Metrics:
    """Gives the readings to the instance manager at each scrape."""

    def __init__(self, instance: Instance, readings: Readings) -> None:
        self._instance, self._readings = instance, readings

    def GetCapabilities(self, request: object, context: object) -> pb.MetricsCapabilitiesResult:
        rpc = pb.MetricsCapability.RPC(type=pb.MetricsCapability.RPC.TYPE_METRICS)
        return pb.MetricsCapabilitiesResult(capabilities=[pb.MetricsCapability(rpc=rpc)])

    def Define(self, request: object, context: object) -> pb.DefineMetricsResult:
        def kind(name: str) -> pb.MetricType:
            counts = name.endswith("_total")
            return pb.MetricType(type=pb.MetricType.TYPE_COUNTER if counts else pb.MetricType.TYPE_GAUGE)

        return pb.DefineMetricsResult(
            metrics=[
                pb.Metric(fq_name=PREFIX + name, help=text, value_type=kind(name))
                for name, text in METRICS.items()
            ]
        )

    @reporting_errors
    def Collect(
        self, request: pb.CollectMetricsRequest, context: grpc.ServicerContext
    ) -> pb.CollectMetricsResult:
        if request.cluster_definition:
            self._readings.cluster = decode(request.cluster_definition, "Cluster")
        self._readings.set("wal_backlog_files", len(self._instance.queued_wal()))
        return pb.CollectMetricsResult(
            metrics=[
                pb.CollectMetric(fq_name=PREFIX + name, value=self._readings.get(name)) for name in METRICS
            ]
        )
