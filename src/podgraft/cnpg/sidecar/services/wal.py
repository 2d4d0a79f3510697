"""The WAL service: PostgreSQL's archive_command and restore_command."""

import math
import time
from pathlib import Path

import grpc

from podgraft.cluster.retry import retry_delay
from podgraft.cnpg.protocol import wal_pb2 as pb
from podgraft.cnpg.sidecar.postgres.segments import PARTIAL, checked_name, is_segment, read_header
from podgraft.cnpg.sidecar.services.calls import (
    AbsentError,
    cancellation,
    decode,
    optional_flag,
    reporting_errors,
)
from podgraft.cnpg.sidecar.services.metrics import Readings
from podgraft.cnpg.sidecar.services.replay_guard import confirm_absent
from podgraft.cnpg.sidecar.stores.registry import Registry
from podgraft.cnpg.stores import Role, plugin_entry, replica_source
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.logs import Log

# Long enough for a passing fault, and short enough to promote a replica cluster whose source is gone.
_REPLICA_PATIENCE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 5

log = Log(__name__)


class Wal:
    """Archives and restores one WAL file for each call, in the store that the Cluster's state calls for."""

    def __init__(self, registry: Registry, readings: Readings) -> None:
        self._registry, self._readings = registry, readings
        self._instance = registry.instance

    def GetCapabilities(self, request: object, context: object) -> pb.WALCapabilitiesResult:
        rpc = pb.WALCapability.RPC
        kinds = (rpc.TYPE_ARCHIVE_WAL, rpc.TYPE_RESTORE_WAL)
        return pb.WALCapabilitiesResult(capabilities=[pb.WALCapability(rpc=rpc(type=kind)) for kind in kinds])

    @reporting_errors
    def Archive(self, request: pb.WALArchiveRequest, context: grpc.ServicerContext) -> pb.WALArchiveResult:
        cluster = self._readings.cluster = decode(request.cluster_definition, "Cluster")
        entry = plugin_entry(cluster)
        # Every enabled plugin is asked, also one that is only there for its grafts.
        if entry and not entry.get("isWALArchiver") and not self._registry.has(cluster, Role.OWN):
            return pb.WALArchiveResult()
        path = self._instance.archive_source(request.source_file_name)
        try:
            own = self._registry.open(cluster, Role.OWN)
            header = read_header(path)
            system_id = header.system_id if header else self._instance.system_id()
            own.claim(self._instance, cluster, system_id, optional_flag(request, "check_empty_wal_archive"))
            own.uploader.archive(path)
        except Exception:
            self._readings.count("wal_archive_failures_total")
            raise
        self._readings.count("wal_archived_total")
        self._readings.set("last_archived_wal_timestamp", time.time())
        log.info("archived", file=path.name)
        return pb.WALArchiveResult()

    @reporting_errors
    def Restore(self, request: pb.WALRestoreRequest, context: grpc.ServicerContext) -> pb.WALRestoreResult:
        cluster = self._readings.cluster = decode(request.cluster_definition, "Cluster")
        name = checked_name(request.source_wal_name)
        target = self._instance.restore_target(name, request.destination_file_name)
        rewinding = request.mode == request.MODE_REWIND
        role, patience = self._choose_store(cluster)
        if not self._registry.has(cluster, role):
            raise AbsentError(f"the Cluster gives this plugin no store to restore {name} from")
        patient = patience == math.inf and not rewinding
        # The caller's own deadline would hide the reason.
        patience = min(0 if rewinding else patience, (context.time_remaining() or math.inf) - 1)
        deadline, gone, failures = time.monotonic() + patience, cancellation(context), 0
        while True:
            try:
                found = self._fetch(cluster, role, name, target, prefetch=not rewinding, patient=patient)
                break
            except Exception as error:
                # Also a library's own error, such as a broken TLS stream: to give up could end the recovery.
                self._readings.count("wal_restore_failures_total")
                pause = retry_delay(failures, _LONGEST_PAUSE_SECONDS)
                if time.monotonic() + pause > deadline:
                    raise
                log.warning("cannot restore yet; trying again", file=name, error=_reason(error))
                if gone.wait(pause):
                    raise
                failures += 1
        if not found:
            if _is_bootstrapping(cluster):
                confirm_absent(self._registry.scratch, name)
            raise AbsentError(f"{name} is not in the archive")
        self._readings.count("wal_restored_total")
        log.info("restored", file=name)
        return pb.WALRestoreResult()

    def _choose_store(self, cluster: Obj) -> tuple[Role, float]:
        """The store to read, and for how many seconds to try.

        PostgreSQL takes any failure for the end of the archive. That is harmless only where it can stream.
        """
        if _is_bootstrapping(cluster):
            recovers = dig(cluster, "spec", "bootstrap", "recovery") is not None
            return Role.RECOVERY if recovers else Role.OWN, math.inf
        if self._instance.is_primary(cluster) and self._registry.has(cluster, Role.REPLICA):
            streams = dig(replica_source(cluster), "connectionParameters")
            return Role.REPLICA, 0 if streams else _REPLICA_PATIENCE_SECONDS
        return Role.OWN, 0

    def _fetch(
        self, cluster: Obj, role: Role, name: str, target: Path, *, prefetch: bool, patient: bool
    ) -> bool:
        source = self._registry.open(cluster, role)
        if source.fetcher.restore(name, target, prefetch=prefetch, patient=patient):
            return True
        # A timeline that ended in a promotion has its last records only in a partial file. So has a primary
        # that was demoted, and the replica cluster that takes over must replay them first.
        if role is not Role.OWN and is_segment(name) and source.store.archive.wal.restores_partial:
            return source.fetcher.restore(name + PARTIAL, target, prefetch=False, patient=patient)
        return False


def _reason(error: Exception) -> str:
    """Only our own messages are known to hold no credential."""
    return str(error) if isinstance(error, PodgraftError | OSError) else type(error).__name__


def _is_bootstrapping(cluster: Obj) -> bool:
    return not dig(cluster, "status", "currentPrimary")
