"""Reads stores and their Secrets from the API server, and writes their status and the Cluster's events."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from podgraft.cluster.client import Client, with_kind
from podgraft.cluster.errors import ConflictError, NotFoundError
from podgraft.cluster.kubeconfig import Connection, load_connection
from podgraft.cluster.resources import CONFIG_MAPS, SECRETS, Resource
from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.archive import Archive, KeyRef, read_archive
from podgraft.cnpg.conditions import archive_conditions, with_recovery
from podgraft.cnpg.sidecar.stores.sources import key_value
from podgraft.cnpg.stores import (
    ARCHIVE,
    BACKUP_CONFIG,
    BACKUPS,
    CLUSTERS,
    DRILL_LABEL,
    Role,
    StoreRef,
    stores_of,
)
from podgraft.kube.errors import AccessError, PodgraftError
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.runtime.events import Events
from podgraft.runtime.logs import Log

T = TypeVar("T")

_API_SECONDS = 10
# The other plugins' kinds have no place for these.
_ONLY_IN_ARCHIVE = ("findings", "lastCheckTime")

log = Log(__name__)


class ApiSource:
    """An ArchiveSource for a cluster. Its methods block, while the client runs on a thread of its own."""

    def __init__(self, connection: Connection | None = None) -> None:
        self._client = Client(connection or load_connection())
        self._events = Events(self._client, component=PLUGIN_NAME)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="api", daemon=True).start()

    def _ask(self, what: str, request: Callable[[], Awaitable[T]]) -> T:
        async def bounded() -> T:
            async with asyncio.timeout(_API_SECONDS):
                return await request()

        try:
            return asyncio.run_coroutine_threadsafe(bounded(), self._loop).result()
        except TimeoutError:
            raise AccessError(f"cannot {what}: no answer from the API server in {_API_SECONDS} s") from None

    def _get(self, resource: Resource, name: str, namespace: str | None) -> Obj:
        return self._ask(f"get {resource} {name}", lambda: self._client.get(resource, name, namespace))

    def stores(self, cluster: Obj) -> dict[Role, StoreRef]:
        return stores_of(cluster)

    def read(self, cluster: Obj, ref: StoreRef) -> tuple[Archive, dict[KeyRef, str]]:
        namespace = self._namespace(cluster)
        archive = read_archive(self._get(ref.kind.resource, ref.name, namespace))
        holders = {
            (kind, name): self._get(SECRETS if kind == "Secret" else CONFIG_MAPS, name, namespace)
            for kind, name in sorted({(key.kind, key.name) for key in archive.references})
        }
        return archive, {key: key_value(holders[key.kind, key.name], key) for key in archive.references}

    def _namespace(self, cluster: Obj) -> str:
        return str(dig(cluster, "metadata", "namespace") or self._client.namespace)

    def own_cluster(self) -> Obj | None:
        name = os.environ.get("CLUSTER_NAME")
        try:
            return (
                self._get(CLUSTERS, name, os.environ.get("NAMESPACE") or self._namespace({}))
                if name
                else None
            )
        except NotFoundError:
            return None

    def publish(self, cluster: Obj, ref: StoreRef, server: str, window: Obj) -> None:
        if ref.kind != ARCHIVE:
            window = {name: value for name, value in window.items() if name not in _ONLY_IN_ARCHIVE}
        status: Obj = {"serverRecoveryWindow": {server: window}}
        if ref.kind == BACKUP_CONFIG:
            status = {name.removesuffix("Time"): value for name, value in window.items()}
        self._patch_status(cluster, ref, {"status": status})
        if ref.kind == ARCHIVE:
            self._set_conditions(cluster, ref, archive_conditions)

    def _patch_status(self, cluster: Obj, ref: StoreRef, patch: Obj) -> None:
        where = (ref.kind.resource, ref.name, self._namespace(cluster))
        self._ask(
            f"patch the status of {ref.name}", lambda: self._client.patch(*where, patch, subresource="status")
        )

    def _set_conditions(
        self, cluster: Obj, ref: StoreRef, derive: Callable[[Obj, datetime], list[Obj]]
    ) -> None:
        """The list is replaced whole, so it is derived again if another Cluster's sidecar wrote meanwhile."""
        while True:
            archive = self._get(ref.kind.resource, ref.name, self._namespace(cluster))
            conditions = derive(archive, datetime.now(UTC))
            if conditions == (dig(archive, "status", "conditions") or []):
                return
            unchanged = {"resourceVersion": archive["metadata"]["resourceVersion"]}
            with suppress(ConflictError):
                self._patch_status(
                    cluster, ref, {"metadata": unchanged, "status": {"conditions": conditions}}
                )
                return

    def tell(self, cluster: Obj, findings: Iterable[Finding]) -> None:
        if dig(cluster, "metadata", "uid"):
            with suppress(AccessError):
                self._ask(
                    "write events", lambda: self._events.tell(with_kind(dict(cluster), CLUSTERS), findings)
                )

    def note_recovery(self, cluster: Obj, refusal: str | None) -> None:
        name = dig(cluster, "metadata", "name")
        try:
            ref = stores_of(cluster).get(Role.RECOVERY)
            if ref and ref.kind == ARCHIVE and not dig(cluster, "metadata", "labels", DRILL_LABEL):
                self._set_conditions(cluster, ref, lambda old, now: with_recovery(old, name, refusal, now))
        except PodgraftError as error:
            log.warning("cannot note the recovery in the Archive's conditions", error=str(error))

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        namespace = self._namespace(cluster)

        async def delete_all() -> None:
            for backup in await self._client.list(BACKUPS, namespace):
                if dig(backup, "status", "backupId") in ids and _is_stored_at(backup, cluster, url):
                    metadata = backup["metadata"]
                    await self._client.delete(BACKUPS, metadata["name"], namespace, uid=metadata["uid"])

        self._ask(f"delete the expired Backups of {display_name(cluster)}", delete_all)


def _is_stored_at(backup: Obj, cluster: Obj, url: str) -> bool:
    """Whether a Backup is this Cluster's, and names no other place than `url`.

    It may be one of the plugin that was moved from, or of CloudNativePG's own barmanObjectStore: retention
    deletes their data too. The other plugins do not note a place.
    """
    status = backup.get("status") or {}
    noted = status.get("pluginMetadata") or {}
    place = noted.get("destination")
    if status.get("destinationPath"):
        place = f"{status['destinationPath'].rstrip('/')}/{status.get('serverName')}"
    if "clusterUID" in noted:
        is_ours = noted["clusterUID"] == dig(cluster, "metadata", "uid")
    else:
        is_ours = dig(backup, "spec", "cluster", "name") == dig(cluster, "metadata", "name")
    return bool(is_ours) and place in (None, url)
