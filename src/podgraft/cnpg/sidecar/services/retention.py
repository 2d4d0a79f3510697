"""Applies a store's retention policy, and deletes the Backup objects of the backups that it removed."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.engines.interface import Engine, missing_end
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.recovery.catalog import Backup, oldest_needed
from podgraft.cnpg.sidecar.stores.registry import OpenStore, Registry
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj
from podgraft.runtime.logs import Log

log = Log(__name__)


class RetentionRunner:
    """Has the engine delete what has expired. Only the primary's sidecar does so."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        # Held by a backup too: barman names one by the second, and nothing is deleted under one.
        self.catalog_lock = threading.Lock()
        # By store: the backups there were before a deletion whose Backup objects are not yet dealt with.
        self._ids_before_deletion: dict[str, set[str]] = {}

    def apply(self, cluster: Obj, own: OpenStore) -> str | None:
        """What went wrong, if anything did. While a backup runs, this is left to the round after it."""
        retention, instance = own.store.archive.retention, self._registry.instance
        if retention is None or not self.catalog_lock.acquire(blocking=False):
            return None
        try:
            own.claim(instance, cluster, instance.system_id())
            backups = own.engine.backups()
            if len(backups) > retention.minimum:
                _require_oldest_kept_is_whole(own.engine, backups, retention)
                self._ids_before_deletion.setdefault(own.store.url, set()).update(
                    backup.id for backup in backups
                )
                own.engine.expire(retention)
                backups = own.engine.backups()
            self._delete_backup_objects(cluster, own.store.url, backups)
        except (PodgraftError, OSError) as error:
            log.error("retention failed", error=str(error))
            return str(error)
        finally:
            self.catalog_lock.release()
        return None

    def _delete_backup_objects(self, cluster: Obj, url: str, kept: Sequence[Backup]) -> None:
        """Also those that an earlier round deleted before it failed."""
        if expired := self._ids_before_deletion.get(url, set()) - {backup.id for backup in kept}:
            log.info("deleted expired backups", backups=sorted(expired), store=url)
            self._registry.source.forget_backups(cluster, url, expired)
        self._ids_before_deletion.pop(url, None)


def _require_oldest_kept_is_whole(engine: Engine, backups: Sequence[Backup], retention: Retention) -> None:
    """A standby's backup finishes even while archiving is broken, and the engines go by dates alone."""
    oldest = oldest_needed(backups, retention, datetime.now(UTC))
    if oldest is None or all(backup.pinned for backup in backups[: backups.index(oldest)]):
        return
    missing = engine.examined(oldest).missing_data
    if not missing and (segment := missing_end(engine.wal, oldest)):
        missing = f"WAL segment {segment.name}"
    if missing:
        raise RefusedError(
            f"nothing is deleted from {engine.wal.store.where}: backup {oldest.id} would be the oldest one "
            f"kept, and cannot be restored without {missing}, which the store has lost"
        )
