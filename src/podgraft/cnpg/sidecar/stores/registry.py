"""Keeps the sidecar's open stores, and reads their objects and Secrets again every few seconds."""

import logging
import threading
import time
from pathlib import Path

from podgraft.cluster.errors import ApiError, is_transient
from podgraft.cnpg.sidecar.engines.choose import open_engine
from podgraft.cnpg.sidecar.engines.store import Store, resolve
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.stores import archive_owner
from podgraft.cnpg.sidecar.stores.sources import ArchiveSource
from podgraft.cnpg.sidecar.transfer.fetcher import Fetcher
from podgraft.cnpg.sidecar.transfer.uploader import Uploader
from podgraft.cnpg.stores import Role, StoreRef
from podgraft.kube.errors import AccessError, InputError
from podgraft.kube.objects import Obj, display_name
from podgraft.runtime.logs import Log

_FRESH_SECONDS = 10

log = Log(__name__)


class OpenStore:
    """A store with its engine, and the uploads and downloads that are under way."""

    def __init__(self, ref: StoreRef, store: Store) -> None:
        self.ref, self.store = ref, store
        self.engine = open_engine(store)
        self.uploader = Uploader(self.engine.wal)
        self.fetcher = Fetcher(self.engine.wal)
        self.next_read = 0.0
        self._owners: set[int | None] = set()
        self._claiming = threading.Lock()

    def claim(
        self, instance: Instance, cluster: Obj, system_id: int | None, asked: bool | None = None
    ) -> None:
        """Refuse another database's archive. The store is asked until it has passed once."""
        with self._claiming:
            if system_id not in self._owners:
                archive_owner.require_own(self.engine.wal, instance, cluster, system_id, asked)
                self._owners.add(system_id)


class Registry:
    """Opens the store for a Cluster's role, and opens it anew when its object or Secrets change."""

    def __init__(self, source: ArchiveSource, instance: Instance, scratch: Path) -> None:
        self.source, self.instance, self.scratch = source, instance, scratch
        self._open: dict[StoreRef, OpenStore] = {}
        self._lock = threading.Lock()

    def has(self, cluster: Obj, role: Role) -> bool:
        return role in self.source.stores(cluster)

    def open(self, cluster: Obj, role: Role) -> OpenStore:
        ref = self.source.stores(cluster).get(role)
        if ref is None:
            place = "spec.plugins" if role is Role.OWN else "spec.externalClusters"
            raise InputError(
                f"{display_name(cluster) or 'the Cluster'} names no store for this plugin in {place}; "
                "set the parameter archive, barmanObjectName or backupConfig"
            )
        with self._lock:
            current = self._open.get(ref)
            if current is None or time.monotonic() >= current.next_read:
                current = self._open[ref] = self._refresh(cluster, ref, current)
                current.next_read = time.monotonic() + _FRESH_SECONDS
            return current

    def _refresh(self, cluster: Obj, ref: StoreRef, current: OpenStore | None) -> OpenStore:
        try:
            archive, values = self.source.read(cluster, ref)
        except (AccessError, ApiError) as error:
            if current is None or not (isinstance(error, AccessError) or is_transient(error)):
                raise
            # A database must not fill its disk because the control plane is away or unwell.
            log.warning("using the last settings read", store=current.store.url, error=str(error))
            return current
        server = self.instance.major_version(cluster) if archive.by_major_version else ref.server_name
        store = resolve(archive, server, values, self.scratch)
        if current and current.store == store:
            return current
        level = archive.sidecar.log_level
        logging.getLogger("podgraft").setLevel("DEBUG" if level == "trace" else level.upper())
        log.info("opened a store", store=store.where, engine=archive.engine)
        return OpenStore(ref, store)
