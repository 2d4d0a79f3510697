"""The scratch Cluster, and how a drill ends without an operator. The tests play the operator's part."""

import json
import signal
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

import pytest

from podgraft.cnpg.admin.drill import failure_in_log, psql_command
from podgraft.cnpg.admin.scratch_cluster import scratch_cluster
from podgraft.cnpg.operator import rbac
from podgraft.cnpg.stores import Role, stores_of
from tests.cnpg.operator import shapes
from tests.cnpg.rig.postgres import Postgres
from tests.support.commands import PODGRAFT
from tests.support.waiting import wait_for


def test_the_scratch_cluster_reads_the_archive_and_can_touch_nothing_of_the_original():
    spec = {
        "instances": 3,
        "imageName": "example.com/postgresql:17",
        "storage": {"size": "1Gi", "pvcTemplate": {"volumeName": "live", "storageClassName": "fast"}},
        "backup": {"barmanObjectStore": {"destinationPath": "s3://backups"}},
        "bootstrap": {"initdb": {"database": "shop", "owner": "shop"}},
        "postgresql": {"parameters": {"max_connections": "500"}, "synchronous": {"number": 1}},
        "inheritedMetadata": {"labels": {"app": "shop"}},
        "managed": {"services": {}},
    }
    cluster = shapes.cluster("p" * 50, archive="store", grafts="pool", spec=spec)
    cluster["metadata"]["namespace"] = "shop"

    scratch = scratch_cluster(cluster, "abcdef", datetime.fromisoformat("2026-01-31T16:00+02:00"), None)

    stores, made = stores_of(scratch), scratch["spec"]
    assert {role: ref.server_name for role, ref in stores.items()} == {Role.RECOVERY: "p" * 50}
    assert {rule["verbs"][0] for rule in rbac.rules(stores, [], drill=True)} == {"get"}
    assert (
        not {"plugins", "backup", "managed", "replica"} & made.keys()
        and "synchronous" not in made["postgresql"]
    )
    assert made["postgresql"]["parameters"].items() >= {
        ("max_connections", "500"),
        ("max_logical_replication_workers", "0"),
    }
    assert made["storage"]["pvcTemplate"] == {"storageClassName": "fast"}
    assert (made["instances"], made["inheritedMetadata"]["labels"]) == (1, {})
    assert made["bootstrap"]["recovery"]["recoveryTarget"] == {"targetTime": "2026-01-31 14:00:00.000000+00"}
    assert made["externalClusters"][0]["plugin"]["parameters"]["grafts"] == "pool"
    # With the suffix of its recovery Job, the name must still fit a label.
    assert len(f"{scratch['metadata']['name']}-1-full-recovery") <= 63


@pytest.fixture
def start_drill(kube):
    kube.create(shapes.archive(configuration={"s3Credentials": {"inheritFromIAMRole": True}}))
    kube.create(shapes.cluster(archive="store"))
    earlier = {"name": "pg-drill-earlier", "labels": {"podgraft.dev/drill": "pg"}}
    kube.create(shapes.cluster() | {"metadata": earlier})

    def start(*options):
        process = kube.popen(
            [PODGRAFT, "cnpg", "drill", "pg", "-o", "json", *options], stdout=subprocess.PIPE
        )
        (scratch,) = wait_for(lambda: [c for c in kube.list("Cluster") if "bootstrap" in c["spec"]])
        return process, scratch

    return start


def ending(kube, process):
    report = json.loads(process.communicate(timeout=120)[0])
    codes = [finding["code"] for finding in report["findings"]]
    return process.returncode, codes, {cluster["metadata"]["name"] for cluster in kube.list("Cluster")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_drill_deletes_its_own_cluster_and_no_other(kube, start_drill, number):
    process, scratch = start_drill()
    process.send_signal(number)

    assert ending(kube, process) == (128 + number, [], {"pg", "pg-drill-earlier"})
    # The store has no keys, so only the original's identity can read it.
    assert scratch["spec"]["serviceAccountName"] == "pg"


def test_a_refused_recovery_ends_the_drill_and_keep_leaves_the_cluster(kube, start_drill):
    process, scratch = start_drill("--keep")
    about = {key: scratch["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {"metadata": {"name": "e"}, "involvedObject": about, "reason": "RecoveryRefused", "message": "no"}
    kube.create({"apiVersion": "v1", "kind": "Event", **event})

    assert ending(kube, process) == (1, ["recovery-refused"], {"pg", "pg-drill-earlier", about["name"]})


def test_a_drill_that_gets_nowhere_fails_and_cleans_up(kube, start_drill):
    process, _ = start_drill("--timeout=2s")

    assert ending(kube, process) == (1, ["drill-failed"], {"pg", "pg-drill-earlier"})


def test_postgresqls_reason_is_picked_from_the_recoverys_log():
    records = [
        {"record": {"error_severity": "FATAL", "sql_state_code": "57P03", "message": "starting up"}},
        {"record": {"error_severity": "FATAL", "sql_state_code": "XX000", "message": "recovery ended early"}},
        {"error": "exit status 1"},
    ]
    lines = [b"plain text", *(json.dumps(record).encode() for record in records)]

    assert failure_in_log(b"\n".join(lines)) == "recovery ended early"
    assert failure_in_log(lines[-1]) == "exit status 1"


def test_a_databases_name_is_never_read_as_an_address():
    name = r"dbname=postgres it's\ "
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder, "pgdata"), Path(folder))
        postgres.initdb()
        postgres.start()
        try:
            postgres.sql(f'create database "{name}"')
            shown = postgres.tool(*psql_command(name, "select '<' || current_database() || '>'"))
        finally:
            postgres.stop("immediate")

    assert f"<{name}>" in shown.stdout
