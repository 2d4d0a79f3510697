"""Inspects a store once, with no server running: the work behind `podgraft cnpg status` and `verify`."""

import shutil
import tempfile
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from podgraft.cluster.kubeconfig import Connection
from podgraft.cnpg.report import StoreReport
from podgraft.cnpg.sidecar.engines.choose import open_engine
from podgraft.cnpg.sidecar.engines.interface import Engine
from podgraft.cnpg.sidecar.engines.store import Store, resolve, scratch_parent
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.stores.api_source import ApiSource
from podgraft.cnpg.sidecar.stores.inspection import inspect_store
from podgraft.cnpg.sidecar.stores.sources import ArchiveSource, FileSource
from podgraft.cnpg.stores import Role, StoreRef, checked_server_name, own_store
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj


def inspect_in_pod(target_time: datetime | None) -> StoreReport:
    """With the pod's identity and network, and on the primary with the backlog."""
    source, instance = ApiSource(), Instance.from_environment()
    cluster = source.own_cluster()
    if cluster is None:
        raise InputError("CLUSTER_NAME names no Cluster: --report is for the sidecar's container")
    queued = instance.queued_wal() if instance.is_primary(cluster) else None
    return _inspect(source, cluster, own_store(cluster), instance, queued, target_time)


def inspect_through_api(connection: Connection, cluster: Obj, target_time: datetime | None) -> StoreReport:
    """From this machine, with the Cluster's store object and Secrets."""
    no_data = Instance(Path("/nonexistent"), "")
    return _inspect(ApiSource(connection), cluster, own_store(cluster), no_data, None, target_time)


def inspect_from_file(path: Path, server_name: str, target_time: datetime | None) -> StoreReport:
    """From this machine. For a BackupConfig, `server_name` is PostgreSQL's major version."""
    source = FileSource(path)
    cluster = {"kind": "Cluster", "metadata": {"name": server_name}}
    checked_server_name(cluster, server_name)
    if Role.OWN not in source.stores(cluster):
        raise InputError(f"{path} holds several stores: give a file with only the one to read")
    return _inspect(source, cluster, source.stores(cluster)[Role.OWN], None, None, target_time)


def _inspect(
    source: ArchiveSource,
    cluster: Obj,
    ref: StoreRef,
    instance: Instance | None,
    queued: set[str] | None,
    target_time: datetime | None,
) -> StoreReport:
    archive, values = source.read(cluster, ref)
    server = instance.major_version(cluster) if instance and archive.by_major_version else ref.server_name
    with tempfile.TemporaryDirectory(prefix="podgraft-", dir=scratch_parent()) as scratch:
        engine = _installed_engine(resolve(archive, server, values, Path(scratch)))
        return inspect_store(engine, queued, target_time)


def _installed_engine(store: Store) -> Engine:
    """What is not installed here is no fault of the store, and must not be reported as one."""
    needs = f"reading {store.archive.label} from this machine needs"
    if store.archive.engine == "wal-g":
        if not shutil.which("wal-g"):
            raise InputError(
                f"{needs} the program wal-g on PATH: see https://github.com/wal-g/wal-g/releases"
            )
        return open_engine(store)
    if not all(map(find_spec, ("boto3", "cramjam", "lz4", "zstandard"))):
        raise InputError(f"{needs} the extra cnpg: pip install '.[cnpg]' in a clone")
    from podgraft.cnpg.sidecar.engines.barman import BarmanCommands

    engine = open_engine(store)
    if isinstance(engine.wal, BarmanCommands) and not shutil.which("barman-cloud-backup-list"):
        extra = {"s3": "cloud", "azure": "azure", "gcs": "google"}[store.archive.provider]
        raise InputError(f"{needs} barman's commands on PATH: pipx install 'barman[{extra}]'")
    return engine
