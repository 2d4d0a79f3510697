"""The restore hook, which fills a new data directory from a base backup.

Everything that can be refused is refused before anything is written.
"""

import shutil
from pathlib import Path
from threading import Event

import grpc

from podgraft.cnpg.protocol import restore_job_pb2 as pb
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.choice import ALLOW_GAP
from podgraft.cnpg.sidecar.recovery.coverage import describe_window
from podgraft.cnpg.sidecar.recovery.route import RecoveryTarget
from podgraft.cnpg.sidecar.services.calls import cancellation, decode, optional_flag, reporting_errors
from podgraft.cnpg.sidecar.services.replay_guard import restore_config
from podgraft.cnpg.sidecar.stores.archive_owner import require_unused
from podgraft.cnpg.sidecar.stores.inspection import StoreContents, unreachable
from podgraft.cnpg.sidecar.stores.registry import OpenStore, Registry
from podgraft.cnpg.stores import Role
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.runtime.logs import Log

_CLAIM_FILE = ".podgraft-restore"

log = Log(__name__)


class RestoreHooks:
    """The service that the instance manager calls once, when a Cluster is bootstrapped by recovery."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._instance = registry, registry.instance

    def GetCapabilities(self, request: object, context: object) -> pb.RestoreJobHooksCapabilitiesResult:
        capability = pb.RestoreJobHooksCapability(kind=pb.RestoreJobHooksCapability.KIND_RESTORE)
        return pb.RestoreJobHooksCapabilitiesResult(capabilities=[capability])

    @reporting_errors
    def Restore(self, request: pb.RestoreRequest, context: grpc.ServicerContext) -> pb.RestoreResponse:
        cluster = decode(request.cluster_definition, "Cluster")
        source = self._registry.source
        # The instance manager only logs the error, in a pod that is soon gone.
        try:
            self._restore(cluster, request, context)
        except (RefusedError, InputError) as error:
            refusal = Finding(Code.RECOVERY_REFUSED, Severity.ERROR, display_name(cluster), "", str(error))
            source.tell(cluster, [refusal])
            source.note_recovery(cluster, str(error))
            raise
        except PodgraftError as error:
            source.tell(cluster, [unreachable(display_name(cluster), error)])
            raise
        source.note_recovery(cluster, None)
        return pb.RestoreResponse(restore_config=restore_config(self._registry.scratch))

    def _restore(self, cluster: Obj, request: pb.RestoreRequest, context: grpc.ServicerContext) -> None:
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
        self._restore_files(cluster, source, backup, cancellation(context))
        log.info("restored the backup", backup=backup.id)

    def _restore_files(self, cluster: Obj, source: OpenStore, backup: Backup, cancel: Event) -> None:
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
            _prepare_empty(directory, dig(cluster, "metadata", "uid") or "")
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


def _prepare_empty(directory: Path, cluster_uid: str) -> None:
    """Make sure that a directory is empty, clearing it only if an earlier try for this Cluster filled it.

    When the Job is tried again, CloudNativePG clears the data directory but not the other volumes.
    """
    claim = directory.with_name(_CLAIM_FILE)
    if _has_files(directory):
        if not cluster_uid or not claim.exists() or claim.read_text() != cluster_uid:
            raise RefusedError(f"{directory} is not empty, and a restore overwrites nothing")
        shutil.rmtree(directory)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    claim.write_text(cluster_uid)


def _choose(source: OpenStore, target: RecoveryTarget, allow_gap: bool) -> Backup:
    contents = StoreContents(source.engine)
    choice = contents.choose(target, allow_gap=allow_gap)
    if choice.route is None:
        window = describe_window(contents.chains())
        raise RefusedError(f"cannot recover to {target} from {source.store.where}: {choice.reason}. {window}")
    for objection in choice.objections:
        log.warning("passing over a backup", reason=objection)
    return choice.route.backup
