"""Failures that are hard to get from a real API server or store, raised in the sidecar's own process."""

import json
from types import SimpleNamespace

import pytest
from urllib3.exceptions import SSLError

from podgraft.cluster.errors import NotFoundError, api_error
from podgraft.cnpg.protocol import wal_pb2
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.services.metrics import Readings
from podgraft.cnpg.sidecar.services.wal import Wal
from podgraft.cnpg.sidecar.stores import registry as registry_module
from podgraft.cnpg.sidecar.stores.registry import Registry
from podgraft.cnpg.sidecar.stores.sources import FileSource
from podgraft.cnpg.stores import Role
from tests.cnpg.rig.pod import archive, recovering_cluster, running_cluster
from tests.cnpg.rig.segments import content_of, name_of


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "pg_wal").mkdir()
    (tmp_path / "archive.yaml").write_text(json.dumps(archive("s3://b", "http://127.0.0.1:1")))
    return Registry(FileSource(tmp_path / "archive.yaml"), Instance(tmp_path, ""), tmp_path)


def test_the_last_settings_outlast_an_unwell_api_server_but_not_a_deleted_store(registry, monkeypatch):
    monkeypatch.setattr(registry_module, "_FRESH_SECONDS", 0)
    opened = registry.open(running_cluster(), Role.OWN)

    def open_despite(status):
        def read(*_):
            raise api_error("get archives store", status, {})

        monkeypatch.setattr(registry.source, "read", read)
        return registry.open(running_cluster(), Role.OWN)

    # 500 is what a slow etcd gives.
    assert [open_despite(status) for status in (429, 500, 503)] == [opened] * 3
    with pytest.raises(NotFoundError):
        open_despite(404)


def test_a_recovery_waits_out_an_error_that_botocore_does_not_wrap(registry, monkeypatch, caplog):
    cluster, errors = recovering_cluster(), [SSLError("bad record mac at ?token=hunter2")]

    def get(name, target):
        if errors:
            raise errors.pop()
        return name == name_of(1) and bool(target.write_bytes(content_of(1)))

    monkeypatch.setattr(registry.open(cluster, Role.RECOVERY).engine.wal, "get", get)
    target = registry.instance.pg_wal / "RECOVERYXLOG"
    request = wal_pb2.WALRestoreRequest(
        cluster_definition=json.dumps(cluster).encode(),
        source_wal_name=name_of(1),
        destination_file_name=str(target),
    )
    context = SimpleNamespace(
        time_remaining=lambda: None, add_callback=lambda _: True, abort=lambda _, reason: pytest.fail(reason)
    )

    Wal(registry, Readings()).Restore(request, context)

    assert target.read_bytes() == content_of(1)
    assert [record.fields["error"] for record in caplog.records if record.levelname == "WARNING"] == [
        "SSLError"
    ]
