"""Checks that an archive is empty or this database's own, so that two databases never share one.

The archive's owner is told by the system identifier in its WAL. To demand an empty archive instead would
stop archiving for good on a promoted replica that inherited CloudNativePG's marker file.
"""

from podgraft.cnpg.sidecar.engines.interface import Occupant, WalFiles
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.kube.objects import Obj, dig

_SKIP = "cnpg.io/skipEmptyWalArchiveCheck"
_MARKER = ".check-empty-wal-archive"


def _check_is_skipped(cluster: Obj) -> bool:
    return bool(dig(cluster, "metadata", "annotations", _SKIP) == "enabled")


def _in_use(wal: WalFiles, occupant: Occupant, whose: str) -> RefusedError:
    remedy = "another BackupConfig prefix" if wal.store.archive.by_major_version else "another serverName"
    return RefusedError(
        f"{wal.store.where} is in use: it holds {occupant.evidence} of {whose}. "
        f"Give this Cluster {remedy} in its entry of spec.plugins, or empty that path."
    )


def require_unused(wal: WalFiles, cluster: Obj, asked: bool | None) -> None:
    """For a Cluster that is about to be restored. `asked` is the operator's word, if it gave one."""
    wanted = not _check_is_skipped(cluster) if asked is None else asked
    if wanted and (occupant := wal.occupant()):
        raise _in_use(wal, occupant, "an earlier or another Cluster")


def require_own(
    wal: WalFiles, instance: Instance, cluster: Obj, system_id: int | None, asked: bool | None
) -> None:
    """Before the first write to an archive, or the first deletion from it."""
    if _check_is_skipped(cluster):
        return
    marker = instance.pgdata / _MARKER
    if occupant := wal.occupant():
        known = system_id is not None and occupant.system_id is not None
        if known and occupant.system_id != system_id:
            raise _in_use(wal, occupant, f"database system {occupant.system_id}, and this is {system_id}")
        # A clone shares its source's identifier. Only the first instance's marker is not inherited.
        is_clone = any(dig(cluster, "spec", "bootstrap", way) for way in ("recovery", "pg_basebackup"))
        is_first = instance.pod_name in ("", f"{dig(cluster, 'metadata', 'name')}-1")
        never_archived = marker.exists() if asked is None else asked
        if never_archived and is_first and (is_clone or not known):
            raise _in_use(wal, occupant, "an earlier or another Cluster")
    # Now and not after the upload, or a crash between the two would make our own WAL look foreign.
    marker.unlink(missing_ok=True)
