"""Runs the sidecar: serves its gRPC services on a Unix socket until it is told to stop."""

import hashlib
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from podgraft.cnpg.identity import IdentityService, Service
from podgraft.cnpg.protocol import backup_pb2, identity_pb2, metrics_pb2, restore_job_pb2, wal_pb2
from podgraft.cnpg.rpc import add_service
from podgraft.cnpg.sidecar.engines import programs
from podgraft.cnpg.sidecar.engines.store import scratch_parent
from podgraft.cnpg.sidecar.memory import return_large_blocks
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.services.backup import Backups
from podgraft.cnpg.sidecar.services.maintenance import Maintenance
from podgraft.cnpg.sidecar.services.metrics import Metrics, Readings
from podgraft.cnpg.sidecar.services.restore import RestoreHooks
from podgraft.cnpg.sidecar.services.wal import Wal
from podgraft.cnpg.sidecar.stores.api_source import ApiSource
from podgraft.cnpg.sidecar.stores.registry import Registry
from podgraft.cnpg.sidecar.stores.sources import FileSource
from podgraft.kube.errors import InputError
from podgraft.runtime.logs import Log, configure_logs

_SERVICES = (
    Service.TYPE_WAL_SERVICE,
    Service.TYPE_BACKUP_SERVICE,
    Service.TYPE_RESTORE_JOB,
    Service.TYPE_METRICS,
)
_CALLS_AT_ONCE = 16
_GRACE_SECONDS = 10

log = Log(__name__)


def serve(socket: Path, archive: Path | None) -> None:
    """Without `archive`, stores are read from the API server."""
    configure_logs()
    return_large_blocks()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    socket, instance = socket.absolute(), Instance.from_environment()
    source = FileSource(archive) if archive else ApiSource()
    registry, readings = Registry(source, instance, _empty_scratch(socket)), Readings()
    maintenance = Maintenance(registry, readings)

    server = grpc.server(ThreadPoolExecutor(_CALLS_AT_ONCE, "call"))
    add_service(server, identity_pb2, IdentityService(_SERVICES))
    add_service(server, wal_pb2, Wal(registry, readings))
    add_service(server, backup_pb2, Backups(registry, readings, maintenance))
    add_service(server, restore_job_pb2, RestoreHooks(registry))
    add_service(server, metrics_pb2, Metrics(instance, readings))
    _start_at(server, socket)
    threading.Thread(target=maintenance.run_forever, name="maintenance", daemon=True).start()
    log.info("serving", socket=str(socket))

    # A signal may reach one of gRPC's threads, and Python handles it only once this one wakes.
    while not stop.wait(0.2):
        pass
    server.stop(_GRACE_SECONDS).wait()
    programs.STOPPING.set()
    log.info("stopped")


def _empty_scratch(socket: Path) -> Path:
    """A directory of our own, cleared of what a killed sidecar left. Two sockets never share one."""
    scratch = scratch_parent() / f"podgraft-{hashlib.sha256(bytes(socket)).hexdigest()[:8]}"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(f"cannot create {scratch}: {error.strerror}; set PODGRAFT_SCRATCH") from None
    return scratch


def _start_at(server: grpc.Server, socket: Path) -> None:
    """Bind beside the path and rename, so that the path is never absent: a placeholder or stale socket stays
    until this one serves. The instance manager looks for it only once, and a missing one can lose WAL.
    """
    # No longer than the socket's own name, unless that has one character: a path is limited to 107 bytes.
    beside = socket.parent / f".{socket.name[2:]}~"
    try:
        socket.parent.mkdir(parents=True, exist_ok=True)
        beside.unlink(missing_ok=True)
        server.add_insecure_port(f"unix:{beside}")
        server.start()
        beside.replace(socket)
    except (OSError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it must be writable and under 108 bytes"
        raise InputError(f"cannot listen at {socket}: {reason}") from None
