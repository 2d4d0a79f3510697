"""The sidecar's periodic work: apply retention, check the WAL chain, and publish what can be recovered.

A whole round lists all WAL, so it runs seldom. In between, a cheap look at the list of backups tells whether
one is due early: another instance took a backup, the store failed, or the Archive now names another place.
"""

import threading
import time
from datetime import UTC, datetime
from typing import NamedTuple

from podgraft.cnpg.conditions import status_findings
from podgraft.cnpg.report import BackupState, StoreReport, format_time
from podgraft.cnpg.sidecar.services.metrics import Readings
from podgraft.cnpg.sidecar.services.retention import RetentionRunner
from podgraft.cnpg.sidecar.stores.inspection import inspect_store, unreachable
from podgraft.cnpg.sidecar.stores.registry import OpenStore, Registry
from podgraft.cnpg.stores import Role
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.runtime.logs import Log

_FIRST_LOOK_SECONDS = 5
_RETRY_SECONDS = 60
_RECHECK_GAP_SECONDS = 300
_FINDING_METRICS = {
    "store_unreachable": Code.STORE_UNREACHABLE,
    "base_backup_missing": Code.NO_BASE_BACKUP,
    "wal_gap": Code.WAL_GAP,
}
_WINDOW_METRICS = {
    "firstRecoverabilityPoint": "first_recoverability_point",
    "lastSuccessfulBackupTime": "last_available_backup_timestamp",
}

log = Log(__name__)


class _RoundInputs(NamedTuple):
    """A round is due early when one of these has changed."""

    store: OpenStore
    catalog_version: str
    is_primary: bool


class Maintenance:
    """Runs on every instance, for its metrics. Only the primary deletes, and writes status and events."""

    def __init__(self, registry: Registry, readings: Readings) -> None:
        self._registry, self._readings = registry, readings
        self.retention = RetentionRunner(registry)
        self._wake = threading.Event()
        self._last_inputs: _RoundInputs | None = None
        self._next_round = 0.0
        # The store that the window in the metrics is of.
        self._measured: str | None = None

    def wake(self) -> None:
        self._wake.set()

    def run_forever(self) -> None:
        pause: float = _FIRST_LOOK_SECONDS
        while True:
            if self._wake.wait(pause):
                self._wake.clear()
                self._last_inputs = None
            try:
                pause = self._look()
            except (PodgraftError, OSError) as error:
                log.warning("cannot update the recovery window", error=str(error))
                pause = _RETRY_SECONDS
            except Exception:
                log.exception("cannot update the recovery window")
                pause = _RETRY_SECONDS

    def _look(self) -> float:
        """Run a round if one is due. Returns the seconds until the next look."""
        cluster = self._registry.source.own_cluster() or self._readings.cluster
        if cluster is None:
            return _FIRST_LOOK_SECONDS
        if not self._registry.has(cluster, Role.OWN) or self._registry.instance.system_id() is None:
            return _RETRY_SECONDS / 4
        own = None
        try:
            own = self._registry.open(cluster, Role.OWN)
            inputs = _RoundInputs(
                own, own.engine.catalog_version(), self._registry.instance.is_primary(cluster)
            )
        except PodgraftError as error:
            self._last_inputs = None
            label = own.store.archive.label if own else display_name(cluster)
            self._publish(cluster, own, {}, [unreachable(label, error)])
        else:
            if inputs != self._last_inputs or time.monotonic() >= self._next_round:
                self._next_round = time.monotonic() + self._round(cluster, own, inputs.is_primary)
                self._last_inputs = inputs
        if own is None:
            return _RETRY_SECONDS / 4
        # Sooner while there is no window, since someone is probably waiting for the first backup to show.
        pause = own.engine.catalog_poll_seconds / (
            1 if self._readings.get("first_recoverability_point") else 3
        )
        return min(pause, own.store.archive.sidecar.retention_policy_interval_seconds)

    def _round(self, cluster: Obj, own: OpenStore, is_primary: bool) -> float:
        """Returns the seconds until the next one."""
        problem = self.retention.apply(cluster, own) if is_primary else None
        self._readings.set("retention_failing", bool(problem))
        report = inspect_store(own.engine, self._registry.instance.queued_wal() if is_primary else None)
        codes = {finding.code for finding in report.findings}
        if Code.STORE_UNREACHABLE not in codes:
            self._measure(report)
        self._publish(cluster, own, {"retentionError": problem}, list(report.findings))

        interval = own.store.archive.sidecar.retention_policy_interval_seconds
        if any(backup.state is BackupState.AWAITS_WAL for backup in report.backups):
            # A standby's backup counts as soon as the primary has archived its last segment.
            return 0
        if problem or Code.STORE_UNREACHABLE in codes:
            return min(interval, _RETRY_SECONDS)
        return min(interval, _RECHECK_GAP_SECONDS) if Code.WAL_GAP in codes else interval

    def _measure(self, report: StoreReport) -> None:
        """A window that ends at a gap is not published: its readers take it to reach the present."""
        window = report.window
        incomplete = (BackupState.AWAITS_WAL, BackupState.LACKS_WAL, BackupState.LACKS_DATA)
        ends = [backup.ended.timestamp() for backup in report.backups if backup.state not in incomplete]
        self._readings.set(
            "first_recoverability_point", window.start.timestamp() if window and window.current else 0
        )
        self._readings.set("last_available_backup_timestamp", max(ends, default=0))
        self._measured = f"{report.engine} {report.store}"

    def _publish(self, cluster: Obj, own: OpenStore | None, status: Obj, findings: list[Finding]) -> None:
        """While a store is unreachable the last window stands, but only if it is of that store."""
        readings, source = self._readings, self._registry.source
        if own is None or self._measured != f"{own.store.archive.engine} {own.store.url}":
            for metric in _WINDOW_METRICS.values():
                readings.set(metric, 0)
        for metric, code in _FINDING_METRICS.items():
            readings.set(metric, any(finding.code is code for finding in findings))
        readings.set("last_check_timestamp", time.time())

        ref = source.stores(cluster)[Role.OWN]
        server = own.store.server if own else ref.server_name
        failed = self._time("last_failed_backup_timestamp")
        failure = {"lastFailedBackupTime": failed} if failed else {}
        if self._registry.instance.is_primary(cluster):
            source.tell(cluster, [finding for finding in findings if finding.severity is not Severity.NOTE])
            status |= {field: self._time(metric) for field, metric in _WINDOW_METRICS.items()}
            status |= {
                "lastCheckTime": self._time("last_check_timestamp"),
                "findings": status_findings(findings),
            }
            source.publish(cluster, ref, server, status | failure)
        elif failure:
            source.publish(cluster, ref, server, failure)

    def _time(self, metric: str) -> str | None:
        seconds = self._readings.get(metric)
        return format_time(datetime.fromtimestamp(seconds, UTC)) if seconds else None
