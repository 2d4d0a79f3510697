"""The restore hook: fill a new data directory. Whatever can be refused is, before anything is written."""

import functools
import shutil
import time
from pathlib import Path
from threading import Event

import grpc

from podgraft.cnpg.protocol import restore_job_pb2 as pb
from podgraft.cnpg.sidecar.engines.interface import WalFiles, fetched, missing_end
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.postgres.segments import format_lsn, history_name
from podgraft.cnpg.sidecar.recovery.catalog import Backup, describe_window
from podgraft.cnpg.sidecar.recovery.route import Gap, RecoveryTarget, Route, find_gap, route_from
from podgraft.cnpg.sidecar.services.calls import cancellation, decode, optional_flag, reporting_errors
from podgraft.cnpg.sidecar.services.replay_guard import restore_config
from podgraft.cnpg.sidecar.stores.archive_owner import require_unused
from podgraft.cnpg.sidecar.stores.registry import OpenStore, Registry
from podgraft.cnpg.stores import Role
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.logs import Log

ALLOW_GAP = "podgraft.dev/allow-wal-gap"
# Uploads finish out of order, so the archive of a running database has gaps that close by themselves.
_SETTLE_SECONDS = 2
_CLAIM_FILE = ".podgraft-restore"

log = Log(__name__)


class RestoreHooks:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._instance = registry, registry.instance

    def GetCapabilities(self, request: object, context: object) -> pb.RestoreJobHooksCapabilitiesResult:
        capability = pb.RestoreJobHooksCapability(kind=pb.RestoreJobHooksCapability.KIND_RESTORE)
        return pb.RestoreJobHooksCapabilitiesResult(capabilities=[capability])

    @reporting_errors
    def Restore(self, request: pb.RestoreRequest, context: grpc.ServicerContext) -> pb.RestoreResponse:
        cluster = decode(request.cluster_definition, "Cluster")
        target = RecoveryTarget.of(cluster)
        if _has_files(self._instance.pgdata):
            raise RefusedError(f"{self._instance.pgdata} is not empty, and a restore overwrites nothing")
        if dig(cluster, "spec", "plugins") and self._registry.has(cluster, Role.OWN):
            own = self._registry.open(cluster, Role.OWN)
            require_unused(own.engine.wal, cluster, optional_flag(request, "check_empty_wal_archive"))
        source = self._registry.open(cluster, Role.RECOVERY)
        allow_gap = dig(cluster, "metadata", "annotations", ALLOW_GAP) == "true"
        backup = _choose(source, target, allow_gap)
        log.info("restoring", backup=backup.id, store=source.store.url, target=str(target))
        self._fill(cluster, source, backup, cancellation(context))
        log.info("restored the backup", backup=backup.id)
        return pb.RestoreResponse(restore_config=restore_config(self._registry.scratch))

    def _fill(self, cluster: Obj, source: OpenStore, backup: Backup, cancel: Event) -> None:
        pgdata, pg_wal, volumes = self._instance.pgdata, self._instance.pg_wal, self._instance.volumes
        spaces = dig(cluster, "spec", "tablespaces") or ()
        others = [volumes / "tablespaces" / Path(space["name"]).name / "data" for space in spaces]
        wal_volume = volumes / "wal/pg_wal" if dig(cluster, "spec", "walStorage") is not None else None
        for tablespace in backup.tablespaces:
            if not Path(tablespace.location).parent.is_dir():
                raise RefusedError(
                    f"backup {backup.id} has a tablespace at {tablespace.location}, where this Cluster "
                    "has no volume; add it to spec.tablespaces"
                )
        for directory in filter(None, [*others, wal_volume]):
            _claim(directory, dig(cluster, "metadata", "uid") or "")
        try:
            source.engine.restore(backup, pgdata, cancel)
            pgdata.chmod(0o700)
            (pg_wal / "archive_status").mkdir(parents=True, exist_ok=True)
            if wal_volume:
                shutil.copytree(pg_wal, wal_volume, dirs_exist_ok=True)
                shutil.rmtree(pg_wal)
                pg_wal.symlink_to(wal_volume)
        except BaseException:
            # It was empty, and half a data directory must not be taken for a database.
            shutil.rmtree(pgdata, ignore_errors=True)
            raise


def _has_files(directory: Path) -> bool:
    return directory.is_dir() and any(directory.iterdir())


def _claim(directory: Path, cluster_uid: str) -> None:
    """When the Job is tried again, CloudNativePG clears the data directory but not the other volumes."""
    claim = directory.with_name(_CLAIM_FILE)
    if _has_files(directory):
        if not cluster_uid or not claim.exists() or claim.read_text() != cluster_uid:
            raise RefusedError(f"{directory} is not empty, and a restore overwrites nothing")
        shutil.rmtree(directory)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    claim.write_text(cluster_uid)


def _choose(source: OpenStore, target: RecoveryTarget, allow_gap: bool) -> Backup:
    """The newest backup from which the target can be reached."""
    wal, backups = source.engine.wal, source.engine.backups()

    @functools.cache
    def history(timeline: int) -> str | None:
        with fetched(wal, history_name(timeline)) as path:
            return path.read_text(errors="replace") if path else None

    problems = []
    for backup in filter(target.admits, reversed(backups)):
        route = route_from(backup, target, history)
        if route is None:
            problems.append(f"backup {backup.id} is not in the history of the target timeline")
            continue
        gap = _gap(wal, route, target)
        if gap and not gap.within_backup and not allow_gap:
            time.sleep(_SETTLE_SECONDS)
            gap = gap if _gap(wal, route, target) == gap else None
        if gap is None or (allow_gap and not gap.within_backup):
            return backup
        problems.append(_explain(backup, gap))
        if not gap.within_backup:
            # An older backup would meet the same gap.
            break
        log.warning("passing over a backup", reason=problems[-1])
    reason = "; ".join([*problems[:-1][:2], *problems[-1:]]) or "no finished backup fits"
    raise RefusedError(
        f"cannot recover to {target} from {source.store.where}: {reason}. {describe_window(backups)}"
    )


def _gap(wal: WalFiles, route: Route, target: RecoveryTarget) -> Gap | None:
    backup = route.backup
    stored = wal.listing(backup.first_segment.name)
    if stored is not None:
        return find_gap(route, target, stored)
    # barman's commands cannot list WAL, so only the two ends of the backup are looked for.
    missing = missing_end(wal, backup)
    return Gap(missing, within_backup=True) if missing else None


def _explain(backup: Backup, gap: Gap) -> str:
    if gap.within_backup:
        return f"backup {backup.id} needs WAL segment {gap.missing.name}, which is missing"
    end = format_lsn(gap.missing.number * gap.missing.size)
    return (
        f"WAL segment {gap.missing.name} is missing, so replay from backup {backup.id} would stop at {end}. "
        f'Choose an earlier target, or accept the loss with the Cluster annotation {ALLOW_GAP}: "true"'
    )
