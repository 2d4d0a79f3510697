"""The interface through which the sidecar reads stores and reports on them, and its form for a file.

`api_source.py` has the form for a cluster.
"""

import base64
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Protocol

from podgraft.cnpg.archive import Archive, KeyRef, read_archive
from podgraft.cnpg.stores import STORE_KINDS, Role, StoreRef, checked_server_name, stores_of
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import read_objects

_ENCRYPTION_KEY = "WALG_LIBSODIUM_KEY"


class ArchiveSource(Protocol):
    """Where stores and their Secrets come from, and where their status goes."""

    def stores(self, cluster: Obj) -> dict[Role, StoreRef]: ...

    def read(self, cluster: Obj, ref: StoreRef) -> tuple[Archive, dict[KeyRef, str]]: ...

    def own_cluster(self) -> Obj | None:
        """The Cluster as it is now, if there is a place to ask."""

    def publish(self, cluster: Obj, ref: StoreRef, server: str, window: Obj) -> None:
        """Merge `window` into the store's status."""

    def tell(self, cluster: Obj, findings: Iterable[Finding]) -> None:
        """Write events on the Cluster. It never raises."""

    def note_recovery(self, cluster: Obj, refusal: str | None) -> None:
        """Say in the conditions of the Cluster's recovery source how its recovery began. It never raises."""

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        """Delete the Backup objects of these backups, whose data is gone from `url`."""


def key_value(holder: Obj, ref: KeyRef) -> str:
    plain = dig(holder, "stringData" if ref.kind == "Secret" else "data", ref.key)
    encoded = dig(holder, "data" if ref.kind == "Secret" else "binaryData", ref.key)
    if not plain and not encoded:
        raise InputError(f"{ref.kind} {ref.name} has no value under the key {ref.key}")
    try:
        return base64.b64decode(encoded).decode("utf-8-sig") if plain is None else str(plain)
    except (ValueError, TypeError):
        raise InputError(f"the key {ref.key} of {ref.kind} {ref.name} is not text in base64") from None


class FileSource:
    """Reads stores, and perhaps their Secrets, from a file. With only one store, any name means it."""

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
        return archive, {key: key_value(holder, key) for key, holder in holders.items() if holder}

    def own_cluster(self) -> None:
        return None

    def publish(self, cluster: Obj, ref: StoreRef, server: str, window: Obj) -> None:
        """A file has no status. The metrics show the same."""

    def tell(self, cluster: Obj, findings: Iterable[Finding]) -> None:
        """There are no events without a cluster."""

    def note_recovery(self, cluster: Obj, refusal: str | None) -> None:
        """A file has no conditions."""

    def forget_backups(self, cluster: Obj, url: str, ids: Collection[str]) -> None:
        """There are no Backup objects without a cluster."""
