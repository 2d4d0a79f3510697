"""Azure, through barman's own commands, against Azurite."""

import base64
import json
from datetime import UTC, datetime

import pytest

from tests.cnpg.rig.pod import archive, recovering_cluster, running_cluster
from tests.cnpg.rig.processes import Server, accepts
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.cnpg.rig.segments import content_of, name_of, write_ready
from tests.cnpg.rig.tools import azurite_command, barman_bin
from tests.support.commands import podgraft, run
from tests.support.network import free_port

KEY = base64.b64encode(b"a key for these tests alone").decode()


def on_container(connection, call):
    """Azure's client is installed only beside barman."""
    client = (
        "from azure.storage.blob import ContainerClient as C; C.from_connection_string(sys.argv[1], 'box')"
    )
    run([barman_bin() / "python", "-c", f"import sys; {client}.{call}", connection])


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """An Archive, one with a misspelt container, and their Secret."""
    port = free_port()
    options = ["--blobHost=127.0.0.1", f"--blobPort={port}", "--inMemoryPersistence", "--silent"]
    command = [*azurite_command(), *options, "--disableTelemetry", "--skipApiVersionCheck"]
    log, url = tmp_path_factory.mktemp("azurite") / "log", f"http://127.0.0.1:{port}/account"
    connection = f"DefaultEndpointsProtocol=http;AccountName=account;AccountKey={KEY};BlobEndpoint={url};"
    options = {
        "azureCredentials": {"connectionString": {"name": "azure", "key": "connection"}},
        "wal": {"compression": "zstd", "maxParallel": 1},
        "data": {"compression": "lz4", "immediateCheckpoint": True},
    }
    with Server(command, {"AZURITE_ACCOUNTS": f"account:{KEY}"}, log, lambda: accepts(("127.0.0.1", port))):
        on_container(connection, "create_container()")
        yield (
            archive(f"{url}/box/pre", **options),
            archive(f"{url}/misspelt/pre", **options) | {"metadata": {"name": "misspelt"}},
            {"kind": "Secret", "metadata": {"name": "azure"}, "stringData": {"connection": connection}},
        )


def test_a_database_is_verified_and_recovered_past_a_backup_that_lost_its_data(
    objects, start_pod, new_database, tmp_path
):
    pod = start_pod(*objects)
    start_database(pod, new_database)
    whole = pod.manager.back_up().backup_id
    damaged = pod.manager.back_up().backup_id
    point = insert(pod, "a")
    insert(pod, "b")
    pod.postgres.destroy()
    connection = objects[2]["stringData"]["connection"]
    store = {"kind": "List", "apiVersion": "v1", "items": [objects[0], objects[2]]}
    (tmp_path / "store.yaml").write_text(json.dumps(store))

    def verify(*options):
        command = ["cnpg", "verify", "--archive", tmp_path / "store.yaml", "--server-name=pg", *options]
        return podgraft(*command, env={"PATH": barman_bin()})

    well = verify("--target-time", point.time)
    assert well.returncode == 0 and f"would start from backup {damaged}" in well.stdout
    assert "note[not-checked]" in well.stdout and "if no WAL is missing" in well.stdout

    on_container(connection, f"delete_blob('pre/pg/base/{damaged}/data.tar.lz4')")
    report = json.loads(verify("--target-time", datetime.now(UTC), "-o", "json").stdout)
    states = [(backup["id"], backup["state"]) for backup in report["backups"]]
    assert states == [(whole, "not-checked"), (damaged, "lacks-data")]
    assert "the last one that replay reaches" in report["recovery"]["reason"]

    pod.recover(recovering_cluster(targetTime=point.time))

    assert rows(pod) == "a"


def test_nothing_is_overwritten_and_a_wrong_container_is_not_an_absent_file(objects, start_pod):
    pod, name = start_pod(*objects, cluster=running_cluster("other")), name_of(1)
    pod.manager.archive(write_ready(pod.pg_wal, name))

    refusal("FAILED_PRECONDITION", pod.manager.archive, write_ready(pod.pg_wal, name, content_of("other")))
    foreign = write_ready(pod.pg_wal, name_of(5), content_of(5, system_id=42))
    assert "is in use" in refusal("FAILED_PRECONDITION", pod.manager.archive, foreign)

    pod.manager.cluster = running_cluster("other", archive="misspelt")
    for message in (
        refusal("UNAVAILABLE", pod.manager.archive, pod.pg_wal / name),
        refusal("UNAVAILABLE", pod.manager.restore_wal, name, pod.pg_wal / "RECOVERYXLOG"),
    ):
        assert "/misspelt/" in message and KEY not in message
