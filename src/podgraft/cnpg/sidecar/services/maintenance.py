"""Retention, and the recovery window in status and metrics. The protocol has no call for either."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.engines.interface import WalFiles, missing_end
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.recovery.catalog import Backup, first_point, format_time, oldest_needed
from podgraft.cnpg.sidecar.services.metrics import Readings
from podgraft.cnpg.sidecar.stores.registry import OpenStore, Registry
from podgraft.cnpg.stores import Role
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj
from podgraft.runtime.logs import Log

_FIRST_LOOK_SECONDS = 5
_RETRY_SECONDS = 60

log = Log(__name__)


class Maintenance:
    def __init__(self, registry: Registry, readings: Readings) -> None:
        self._registry, self._readings = registry, readings
        self._wake = threading.Event()
        # Held by a backup too: barman names one by the second, and nothing is deleted under one.
        self.catalog_lock = threading.Lock()
        # By store: the backups there were before a deletion whose Backup objects are not yet dealt with.
        self._unsettled: dict[str, set[str]] = {}

    def wake(self) -> None:
        self._wake.set()

    def run_forever(self) -> None:
        pause: float = _FIRST_LOOK_SECONDS
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            try:
                pause = self._round()
            except (PodgraftError, OSError) as error:
                log.warning("cannot update the recovery window", error=str(error))
                pause = _RETRY_SECONDS
            except Exception:
                log.exception("cannot update the recovery window")
                pause = _RETRY_SECONDS

    def _round(self) -> float:
        """Returns the seconds until the next one."""
        source = self._registry.source
        cluster = source.own_cluster() or self._readings.cluster
        if cluster is None:
            return _FIRST_LOOK_SECONDS
        if not self._registry.has(cluster, Role.OWN) or self._registry.instance.system_id() is None:
            return _RETRY_SECONDS
        own = self._registry.open(cluster, Role.OWN)
        window: Obj = {}
        if failed := self._readings.get("last_failed_backup_timestamp"):
            window["lastFailedBackupTime"] = format_time(datetime.fromtimestamp(failed, UTC))
        started = time.monotonic()
        problem = None
        if self._registry.instance.is_primary(cluster):
            problem = window["retentionError"] = self._apply_retention(cluster, own)
        self._readings.set("retention_failing", bool(problem))
        try:
            window |= self._measure(own.engine.backups())
        finally:
            source.publish(cluster, own.ref, own.store.server, window)
        log.debug("updated the recovery window", seconds=round(time.monotonic() - started, 1))
        interval = own.store.archive.sidecar.retention_policy_interval_seconds
        return min(interval, _RETRY_SECONDS) if problem else interval

    def _apply_retention(self, cluster: Obj, own: OpenStore) -> str | None:
        """What went wrong, if anything did."""
        retention, instance = own.store.archive.retention, self._registry.instance
        if retention is None:
            return None
        try:
            own.claim(instance, cluster, instance.system_id())
            with self.catalog_lock:
                backups = own.engine.backups()
                if len(backups) > retention.minimum:
                    _require_successor(own.engine.wal, backups, retention)
                    self._unsettled.setdefault(own.store.url, set()).update(backup.id for backup in backups)
                    own.engine.expire(retention)
                    backups = own.engine.backups()
            self._forget_expired(cluster, own.store.url, backups)
        except (PodgraftError, OSError) as error:
            log.error("retention failed", error=str(error))
            return str(error)
        return None

    def _forget_expired(self, cluster: Obj, url: str, kept: Sequence[Backup]) -> None:
        """Also those that an earlier round deleted before it failed."""
        if expired := self._unsettled.get(url, set()) - {backup.id for backup in kept}:
            log.info("deleted expired backups", backups=sorted(expired), store=url)
            self._registry.source.forget_backups(cluster, url, expired)
        self._unsettled.pop(url, None)

    def _measure(self, backups: Sequence[Backup]) -> Obj:
        start, newest = first_point(backups), backups[-1].ended if backups else None
        self._readings.set("first_recoverability_point", start.timestamp() if start else 0)
        self._readings.set("last_available_backup_timestamp", newest.timestamp() if newest else 0)
        return {
            "firstRecoverabilityPoint": start and format_time(start),
            "lastSuccessfulBackupTime": newest and format_time(newest),
        }


def _require_successor(wal: WalFiles, backups: Sequence[Backup], retention: Retention) -> None:
    """A standby's backup finishes even while archiving is broken, and the engines go by dates alone."""
    oldest = oldest_needed(backups, retention, datetime.now(UTC))
    if oldest is None or all(backup.pinned for backup in backups[: backups.index(oldest)]):
        return
    if missing := missing_end(wal, oldest):
        raise RefusedError(
            f"nothing is deleted from {wal.store.where}: backup {oldest.id} would be the oldest one kept, "
            f"and cannot be restored without WAL segment {missing.name}, which is missing"
        )
