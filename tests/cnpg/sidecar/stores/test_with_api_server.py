"""The sidecar with no file: stores, Secrets and status live in a real API server, behind the least Role."""

from contextlib import suppress

import grpc
import pytest

from podgraft.cnpg.archive import read_archive
from podgraft.cnpg.crd import archive_crd
from podgraft.cnpg.operator import rbac
from podgraft.cnpg.stores import stores_of
from tests.cnpg.rig.aging import make_older
from tests.cnpg.rig.minio import ACCESS_KEY, SECRET_KEY
from tests.cnpg.rig.pod import running_cluster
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
        user = kube.user([*rbac.rules(stores_of(cluster), [read_archive(store)]), INSTANCE_RULE][::-1])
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
    assert [item["metadata"]["name"] for item in kube.list("Backup")] == ["new-of-another", "old-of-another"]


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
