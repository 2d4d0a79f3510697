"""The Backup service, which has the engine's program take a base backup."""

import time
from datetime import UTC, datetime
from threading import Event
from uuid import uuid4

import grpc

from podgraft import __version__
from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.protocol import backup_pb2 as pb
from podgraft.cnpg.sidecar.postgres.segments import format_lsn
from podgraft.cnpg.sidecar.services.calls import cancellation, decode, reporting_errors
from podgraft.cnpg.sidecar.services.maintenance import Maintenance
from podgraft.cnpg.sidecar.services.metrics import Readings
from podgraft.cnpg.sidecar.stores.registry import Registry
from podgraft.cnpg.stores import Role
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.logs import Log

log = Log(__name__)


class Backups:
    """Takes one base backup for each call, and describes it for the Backup object's status."""

    def __init__(self, registry: Registry, readings: Readings, maintenance: Maintenance) -> None:
        self._registry, self._readings, self._maintenance = registry, readings, maintenance

    def GetCapabilities(self, request: object, context: object) -> pb.BackupCapabilitiesResult:
        rpc = pb.BackupCapability.RPC(type=pb.BackupCapability.RPC.TYPE_BACKUP)
        return pb.BackupCapabilitiesResult(capabilities=[pb.BackupCapability(rpc=rpc)])

    @reporting_errors
    def Backup(self, request: pb.BackupRequest, context: grpc.ServicerContext) -> pb.BackupResult:
        cluster = self._readings.cluster = decode(request.cluster_definition, "Cluster")
        try:
            return self._back_up(cluster, decode(request.backup_definition, "Backup"), cancellation(context))
        except Exception:
            self._readings.set("last_failed_backup_timestamp", time.time())
            raise
        finally:
            self._maintenance.wake()

    def _back_up(self, cluster: Obj, definition: Obj, cancel: Event) -> pb.BackupResult:
        instance, own = self._registry.instance, self._registry.open(cluster, Role.OWN)
        own.claim(instance, cluster, instance.system_id())
        retention = own.store.archive.retention
        scheduled = dig(definition, "metadata", "labels", "cnpg.io/scheduled-backup")
        pinned = bool(retention and retention.keep_manual and not scheduled)
        name = f"backup-{datetime.now(UTC):%Y%m%d%H%M%S}-{uuid4().hex[:6]}"
        with self._maintenance.retention.catalog_lock:
            log.info("backing up", name=name, store=own.store.url)
            backup = own.engine.back_up(instance, name, pinned, cancel)
        log.info("backed up", name=name, id=backup.id)
        return pb.BackupResult(
            backup_id=backup.id,
            backup_name=name,
            started_at=int(backup.began.timestamp()),
            stopped_at=int(backup.ended.timestamp()),
            begin_wal=backup.first_segment.name,
            end_wal=backup.last_segment.name,
            begin_lsn=format_lsn(backup.begin_lsn),
            end_lsn=format_lsn(backup.end_lsn),
            backup_label_file=backup.label.encode(),
            tablespace_map_file="".join(
                f"{oid} {location}\n" for oid, location in backup.tablespaces
            ).encode(),
            instance_id=instance.pod_name or str(backup.system_id),
            online=True,
            metadata={
                "pluginName": PLUGIN_NAME,
                "version": __version__,
                "clusterUID": dig(cluster, "metadata", "uid") or "",
                "engine": own.store.archive.engine,
                "destination": own.store.url,
                "timeline": str(backup.timeline),
            },
        )
