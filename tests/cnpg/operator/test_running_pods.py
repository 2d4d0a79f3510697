"""Pods patched by the hook, on real kubelets: the product's image, real PostgreSQL and MinIO."""

import gzip
import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from podgraft.cnpg import SOCKET_PATH
from tests.cnpg.operator import shapes
from tests.cnpg.operator.plugin import Plugin, install_rights
from tests.cnpg.rig import manager
from tests.cnpg.rig.minio import ACCESS_KEY, SECRET_KEY, Minio
from tests.support import clusters, pod_identity
from tests.support.programs import program
from tests.support.waiting import wait_for
from tests.support.webhook import mutating_webhook

FIRST_SEGMENT = "000000010000000000000001"


def prepare(kube, minio, bucket):
    """A Cluster, and what its pods need."""
    options = {
        "destinationPath": f"s3://{bucket}/",
        "endpointURL": minio.endpoint,
        "wal": {"compression": "gzip"},
    }
    kube.create(shapes.archive(configuration=options))
    cluster = kube.create(shapes.cluster(archive="store", spec=shapes.recovery_from(archive="store")))
    files = {
        "instance.sh": Path(__file__).with_name("instance.sh").read_text(),
        "manager.py": Path(manager.__file__).read_text(),
        "cluster.json": json.dumps(cluster | {"status": {"currentPrimary": "pg-1"}}),
        "passwd": "postgres:x:26:26::/:/bin/sh\n",
    }
    for kind, name, body in (
        ("ServiceAccount", "pg", {}),
        ("Secret", "s3", {"stringData": {"id": ACCESS_KEY, "key": SECRET_KEY}}),
        ("ConfigMap", "test", {"data": files}),
    ):
        kube.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body})
    # As CloudNativePG's own Role does.
    kube.kubectl("create", "role", "pg", "--verb=get", "--resource=clusters.postgresql.cnpg.io")
    kube.kubectl("create", "rolebinding", "pg", "--role=pg", f"--serviceaccount={kube.namespace}:pg")
    return cluster


def with_stand_ins(obj, main):
    """Added after the hook, so that the sidecar inherits none of it."""
    spec = obj["spec"].get("template", obj)["spec"]
    postgres = program("postgres").parents[1]
    spec["volumes"] += [
        {"name": "test", "configMap": {"name": "test"}},
        {"name": "postgres", "hostPath": {"path": str(postgres)}},
    ]
    container = shapes.container(obj, main)
    container["volumeMounts"] += [
        {"name": "test", "mountPath": "/test"},
        {"name": "test", "mountPath": "/etc/passwd", "subPath": "passwd"},
        {"name": "postgres", "mountPath": str(postgres), "readOnly": True},
    ]
    container["env"] += [
        {"name": "BIN", "value": f"{postgres}/bin"},
        {"name": "SOCKET", "value": SOCKET_PATH},
    ]
    return obj


def job_result(kube, name):
    def ended():
        conditions = kube.get("Job", name)["status"].get("conditions", ())
        return next((c["type"] for c in conditions if c["type"] in ("Complete", "Failed")), None)

    return wait_for(ended, f"Job {name} to end", timeout=300)


@pytest.mark.parametrize(
    ("cluster", "form"),
    [(clusters.V1_25, "classic"), (clusters.V1_34, "native")],
    indirect=["cluster"],
    ids=str,
)
def test_an_instance_archives_from_first_to_last_and_a_recovery_job_ends(
    cluster, form, podgraft_image, tmp_path
):
    kube, image = cluster, cluster.load_image(podgraft_image)
    plugin = Plugin(kube, install_rights(kube), sidecar_image=image)
    with ExitStack() as stack:
        stack.enter_context(mutating_webhook(kube, pod_identity.add_pod_identity))
        with kube.network():
            minio = stack.enter_context(Minio(tmp_path, kube.host_ip))
            bucket = minio.new_bucket()
        database = prepare(kube, minio, bucket)

        def segment_with(words):
            with kube.network():
                for key in minio.keys(bucket, "pg/wals/"):
                    if words in gzip.decompress(minio.read(bucket, key)):
                        return key.rpartition("/")[2].removesuffix(".gz")
            return None

        pod = plugin.grafted(
            database, shapes.instance_pod(database, image, command=["sh", "/test/instance.sh"])
        )
        assert shapes.form_of(pod) == form
        kube.create(with_stand_ins(pod, "postgres"))
        first = wait_for(lambda: segment_with(b"first-words"), "the first words to be archived")
        assert first == FIRST_SEGMENT

        shown = kube.podgraft("cnpg", "status", "pg", "-o", "json")
        assert "from this machine" not in shown.stderr
        report = json.loads(shown.stdout)
        assert (report["archiving"]["lastWal"], report["findings"][0]["code"]) == (first, "no-base-backup")

        # The operator passes the live pod, with its own edit, through the hook before it sends the change.
        live = kube.get("Pod", "pg-1")
        assert shapes.variables(live, shapes.SIDECAR).keys() >= pod_identity.VARIABLES.keys()
        assert shapes.container(live, shapes.SIDECAR)["securityContext"]["readOnlyRootFilesystem"]
        live["metadata"]["labels"]["cnpg.io/instanceRole"] = "primary"
        assert plugin.patch(database, live, "PATCH") == b""
        live = kube.patch(
            "Pod", "pg-1", {"metadata": {"labels": live["metadata"]["labels"]}, "spec": live["spec"]}
        )
        assert live["metadata"]["labels"]["cnpg.io/instanceRole"] == "primary"
        statuses = [*live["status"]["initContainerStatuses"], *live["status"]["containerStatuses"]]
        assert {status["restartCount"] for status in statuses} == {0}

        kube.delete("Pod", "pg-1")
        fetch = "python /test/manager.py $SOCKET /test/cluster.json wal-restore"
        wal, file = "$PGDATA/pg_wal", "$PGDATA/pg_wal/RECOVERYXLOG"
        scripts = {
            "full-recovery": f"mkdir -p {wal} && {fetch} {first} {file} && grep -q first-words {file}",
            "snapshot-recovery": "exit 3",
        }
        for role, script in scripts.items():
            job = plugin.grafted(database, shapes.job(database, role, image, command=["sh", "-c", script]))
            job["spec"]["backoffLimit"] = 0
            kube.create(with_stand_ins(job, role))

        # Long before the grace period of half an hour is over.
        wait_for(lambda: not kube.find("Pod", "pg-1"), "the instance to shut down", timeout=300)
        assert (segment_with(b"last-words") or "") > first
        assert [job_result(kube, f"pg-1-{role}") for role in scripts] == ["Complete", "Failed"]
