"""Where stores and their Secrets are read from: the API server, or a file where there is no cluster."""

import asyncio
import base64
import os
import threading
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Protocol, TypeVar

from podgraft.cluster.client import Client
from podgraft.cluster.errors import NotFoundError
from podgraft.cluster.kubeconfig import load_connection
from podgraft.cluster.resources import CONFIG_MAPS, SECRETS, Resource
from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.archive import Archive, KeyRef, read_archive
from podgraft.cnpg.stores import (
    BACKUPS,
    CLUSTERS,
    STORE_KINDS,
    Role,
    StoreRef,
    checked_server_name,
    stores_of,
)
from podgraft.kube.errors import AccessError, InputError
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.manifests.documents import read_objects

T = TypeVar("T")

_API_SECONDS = 10
_ENCRYPTION_KEY = "WALG_LIBSODIUM_KEY"


class ArchiveSource(Protocol):
    def stores(self, cluster: Obj) -> dict[Role, StoreRef]: ...

    def read(self, cluster: Obj, ref: StoreRef) -> tuple[Archive, dict[KeyRef, str]]: ...

    def own_cluster(self) -> Obj | None:
        """The Cluster as it is now, if there is a place to ask."""

    def publish(self, cluster: Obj, ref: StoreRef, server: str, window: Obj) -> None:
        """Merge `window` into the store's status."""

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        """Delete the Backup objects of these backups, whose data is gone from `url`."""


def _value(holder: Obj, ref: KeyRef) -> str:
    plain = dig(holder, "stringData" if ref.kind == "Secret" else "data", ref.key)
    encoded = dig(holder, "data" if ref.kind == "Secret" else "binaryData", ref.key)
    if not plain and not encoded:
        raise InputError(f"{ref.kind} {ref.name} has no value under the key {ref.key}")
    try:
        return base64.b64decode(encoded).decode("utf-8-sig") if plain is None else str(plain)
    except (ValueError, TypeError):
        raise InputError(f"the key {ref.key} of {ref.kind} {ref.name} is not text in base64") from None


class FileSource:
    """A file of stores, and perhaps their Secrets. A lone store serves under any name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        objects = [found.object for found in read_objects([str(path)])]
        self._objects = {(obj.get("kind"), dig(obj, "metadata", "name")): obj for obj in objects}
        self._archives = {
            (kind, str(name)): read_archive(obj)
            for (kind_name, name), obj in self._objects.items()
            for kind in STORE_KINDS
            if kind.kind == kind_name
        }
        if not self._archives:
            raise InputError(f"{path} holds no Archive, ObjectStore or BackupConfig")
        self._only = next(iter(self._archives)) if len(self._archives) == 1 else None

    def stores(self, cluster: Obj) -> dict[Role, StoreRef]:
        found = stores_of(cluster, self._only)
        if found or self._only is None:
            return found
        server = dig(cluster, "metadata", "name") or os.environ.get("CLUSTER_NAME") or self._only[1]
        ref = StoreRef(*self._only, checked_server_name(cluster, server))
        return {Role.OWN: ref, Role.RECOVERY: ref}

    def read(self, cluster: Obj, ref: StoreRef) -> tuple[Archive, dict[KeyRef, str]]:
        archive = self._archives.get(self._only or (ref.kind, ref.name))
        if archive is None:
            raise InputError(f"{self._path} holds no {ref.kind.kind} {ref.name}")
        holders = {key: self._objects.get((key.kind, key.name)) for key in archive.references}
        key = archive.variables.get(_ENCRYPTION_KEY)
        # To go on without it would store everything in the clear.
        if isinstance(key, KeyRef) and not holders[key] and not os.environ.get(_ENCRYPTION_KEY):
            raise InputError(f"{archive.label}: set {_ENCRYPTION_KEY}, or add Secret {key.name} to the file")
        return archive, {key: _value(holder, key) for key, holder in holders.items() if holder}

    def own_cluster(self) -> None:
        return None

    def publish(self, cluster: Obj, ref: StoreRef, server: str, window: Obj) -> None:
        """A file has no status. The metrics show the same."""

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        """There are no Backup objects without a cluster."""


class ApiSource:
    """The asynchronous client, on a thread of its own. Nothing is asked until a store is needed."""

    def __init__(self) -> None:
        self._client = Client(load_connection())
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
        return archive, {key: _value(holders[key.kind, key.name], key) for key in archive.references}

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
        status: Obj = {"serverRecoveryWindow": {server: window}}
        if ref.kind.kind == "BackupConfig":
            status = {name.removesuffix("Time"): value for name, value in window.items()}
        where = (ref.kind.resource, ref.name, self._namespace(cluster))
        self._ask(
            f"patch the status of {ref.name}",
            lambda: self._client.patch(*where, {"status": status}, subresource="status"),
        )

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        namespace = self._namespace(cluster)
        ours = {"pluginName": PLUGIN_NAME, "clusterUID": dig(cluster, "metadata", "uid"), "destination": url}

        async def delete_all() -> None:
            for backup in await self._client.list(BACKUPS, namespace):
                status, metadata = backup.get("status") or {}, backup["metadata"]
                if status.get("backupId") in ids and ours.items() <= status.get("pluginMetadata", {}).items():
                    await self._client.delete(BACKUPS, metadata["name"], namespace, uid=metadata["uid"])

        self._ask(f"delete the expired Backups of {display_name(cluster)}", delete_all)
