"""The sidecar with no file: stores, Secrets and status live in a real API server, behind the least Role."""

import json
from contextlib import suppress

import grpc
import pytest

from podgraft.cnpg.archive import read_archive
from podgraft.cnpg.crd import archive_crd
from podgraft.cnpg.operator import rbac
from podgraft.cnpg.stores import stores_of
from tests.cnpg.rig.aging import make_older
from tests.cnpg.rig.minio import ACCESS_KEY, SECRET_KEY
from tests.cnpg.rig.pod import Pod, recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.rows import insert, start_database
from tests.cnpg.rig.segments import name_of, write_ready
from tests.support import clusters
from tests.support.waiting import wait_for

GROUP = "postgresql.cnpg.io"
# What CloudNativePG's own Role gives every instance.
INSTANCE_RULE = {
    "apiGroups": [GROUP],
    "resources": ["backups", "clusters"],
    "verbs": ["get", "list", "delete"],
}
EVENTS_RULE = {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}


def schemaless_crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def kube():
    with clusters.private(clusters.V1_34, pods=False) as kube:
        for crd in (archive_crd(), schemaless_crd("Cluster"), schemaless_crd("Backup")):
            kube.create(crd)
        kube.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
        yield kube


@pytest.fixture
def start_in_cluster(kube, bucket, start_pod):
    def start(name, secret_key, spec=None):
        # As `echo` leaves them.
        keys = {"id": f"{ACCESS_KEY}\n", "secret": f"{secret_key}\n"}
        kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})
        refs = {
            "accessKeyId": {"name": name, "key": "id"},
            "secretAccessKey": {"name": name, "key": "secret"},
        }
        data = {"immediateCheckpoint": True, "compression": "lz4"}
        store = kube.create(
            bucket.archive(spec, s3Credentials=refs, data=data) | {"metadata": {"name": name}}
        )
        cluster = running_cluster(name, archive=name) | {"metadata": {"name": name}}
        cluster = kube.create(cluster | {"apiVersion": f"{GROUP}/v1", "kind": "Cluster"})
        user = kube.user(
            [*rbac.rules(stores_of(cluster), [read_archive(store)]), INSTANCE_RULE, EVENTS_RULE][::-1]
        )
        env = {"KUBECONFIG": user.kubeconfig, "CLUSTER_NAME": name, "AWS_SECRET_ACCESS_KEY": "outranked"}
        return start_pod(cluster=cluster, env=env)

    return start


def test_the_window_is_in_the_status_and_expired_backups_lose_their_objects(
    kube, bucket, start_in_cluster, new_database
):
    spec = {"retentionPolicy": "1w", "instanceSidecarConfiguration": {"retentionPolicyIntervalSeconds": 2}}
    pod = start_in_cluster("kept", SECRET_KEY, spec)
    start_database(pod, new_database)
    results = {}
    for name in ("old", "new"):
        results[name] = result = pod.manager.back_up()
        status = {"backupId": result.backup_id, "pluginMetadata": dict(result.metadata)}
        backup = {"apiVersion": f"{GROUP}/v1", "kind": "Backup", "metadata": {"name": name}, "status": status}
        kube.create(backup)
        # As the barman plugin and CloudNativePG itself left them, before a move to this plugin.
        for kind, noted in {
            "plugin": {"pluginMetadata": {"clusterUID": result.metadata["clusterUID"]}},
            "in-tree": {"destinationPath": f"{bucket.destination}/", "serverName": "kept"},
            "elsewhere": {"destinationPath": "s3://elsewhere", "serverName": "kept"},
        }.items():
            moved = {"spec": {"cluster": {"name": "kept"}}, "status": {"backupId": result.backup_id, **noted}}
            kube.create(backup | moved | {"metadata": {"name": f"{name}-{kind}"}})
        status["pluginMetadata"]["clusterUID"] = "another"
        kube.create(backup | {"metadata": {"name": f"{name}-of-another"}})
        insert(pod, name)
    # Were its deletion to delete data, the window would end up empty.
    kube.delete("Backup", "new")

    def window():
        return kube.get("Archive", "kept").get("status", {}).get("serverRecoveryWindow", {}).get("kept", {})

    # At first the data can be deleted, and the object cannot.
    (role,) = (role for role in kube.list("Role") if INSTANCE_RULE in role["rules"] and "kept" in str(role))
    reading_only = [
        rule | {"verbs": ["get", "list"]} if rule == INSTANCE_RULE else rule for rule in role["rules"]
    ]
    kube.patch("Role", role["metadata"]["name"], {"rules": reading_only})
    make_older(bucket, results["old"], 30)
    ended = make_older(bucket, results["new"], 20).replace(microsecond=0)
    wait_for(lambda: "backups" in window().get("retentionError", ""), "the refusal to be reported")
    assert not bucket.find(results["old"].backup_id) and kube.find("Backup", "old")
    kube.patch("Role", role["metadata"]["name"], {"rules": role["rules"]})

    wait_for(lambda: not kube.find("Backup", "old"), "the expired Backup to go")
    wait_for(lambda: window().get("lastSuccessfulBackupTime") == f"{ended:%Y-%m-%dT%H:%M:%SZ}")
    wait_for(lambda: window()["firstRecoverabilityPoint"][:13] >= f"{ended:%Y-%m-%dT%H}")
    wait_for(lambda: "retentionError" not in window())
    assert [item["metadata"]["name"] for item in kube.list("Backup")] == [
        *("new-elsewhere", "new-in-tree", "new-of-another", "new-plugin"),
        *("old-elsewhere", "old-of-another"),
    ]


def test_the_window_conditions_and_events_follow_what_can_be_recovered(
    kube, bucket, start_in_cluster, new_database
):
    spec = {"instanceSidecarConfiguration": {"retentionPolicyIntervalSeconds": 1}}
    pod = start_in_cluster("seen", SECRET_KEY, spec)
    start_database(pod, new_database)

    def state():
        status = kube.get("Archive", "seen").get("status", {})
        false = [found["type"] for found in status.get("conditions", ()) if found["status"] == "False"]
        return false, "firstRecoverabilityPoint" in status.get("serverRecoveryWindow", {}).get("seen", {})

    def told():
        return {event["reason"] for event in kube.list("Event") if event["involvedObject"]["name"] == "seen"}

    def report(*words):
        done = kube.podgraft(*words, "-o", "json")
        return done.returncode, [found["code"] for found in json.loads(done.stdout)["findings"]]

    wait_for(lambda: state() == (["BaseBackupAvailable"], False), "the lack of a backup to show")
    pod.manager.back_up()
    lost = insert(pod, "a").segment
    insert(pod, "b")
    wait_for(lambda: state() == ([], True), "the window to open")

    bucket.delete(*bucket.find(f"/{lost}"))
    wait_for(lambda: state() == (["WalContinuous"], False), "the gap to show")
    metrics = pod.manager.metrics()
    assert (metrics["wal_gap"], metrics["first_recoverability_point"]) == (1, 0)
    # The Cluster has no pods here, so the command reads the Secret and goes to the store itself.
    assert report("cnpg", "status", "seen") == report("why", "cluster/seen") == (1, ["wal-gap"])

    recovering = recovering_cluster("seen") | {"metadata": kube.get("Cluster", "seen")["metadata"]}
    recovering["spec"]["externalClusters"][0]["plugin"]["parameters"]["archive"] = "seen"
    with Pod(None, recovering, pod.sidecar.env | {"PGDATA": pod.folder / "new", "CLUSTER_NAME": None}) as job:
        assert lost in refusal("FAILED_PRECONDITION", job.manager.restore)
    assert state()[0] == ["WalContinuous", "RecoveryAccepted"]

    pod.manager.back_up()
    wait_for(lambda: state()[1], "the window to open after the gap")
    kube.patch("Archive", "seen", {"spec": {"configuration": {"destinationPath": "s3://no-such-bucket"}}})
    wait_for(lambda: state() == (["StoreReachable", "RecoveryAccepted"], False), "the old window to go")
    assert report("cnpg", "verify", "seen") == (1, ["store-unreachable"])
    assert told() == {"NoBaseBackup", "WalGap", "RecoveryRefused", "StoreUnreachable"}


def test_a_corrected_secret_is_picked_up_and_outlasts_the_api_server(kube, bucket, start_in_cluster):
    pod = start_in_cluster("rotated", "mistyped")
    path = write_ready(pod.pg_wal, name_of(1))
    assert "key secret of Secret rotated" in refusal("UNAVAILABLE", pod.manager.archive, path)

    kube.patch("Secret", "rotated", {"stringData": {"secret": SECRET_KEY}})

    def archived():
        with suppress(grpc.RpcError):
            pod.manager.archive(path)
            return True

    wait_for(archived, "the Secret to be read again", timeout=60)

    kube.stop_apiserver()
    try:
        wait_for(lambda: pod.manager.archive(path) or "last settings read" in pod.sidecar.log.read_text())
        pod.manager.archive(write_ready(pod.pg_wal, name_of(2)))
    finally:
        kube.start_apiserver()
    assert len(bucket.find()) == 2
