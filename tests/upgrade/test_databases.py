"""The CloudNativePG plugin takes over the pods, Archives, backups and WAL of the previous release."""

import json

import pytest

from tests.cnpg.operator import shapes
from tests.cnpg.operator.plugin import Plugin, install_rights
from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.minio import CREDENTIALS, Minio
from tests.cnpg.rig.pod import Pod, recovering_cluster, running_cluster
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.support.commands import podgraft
from tests.support.requirements import require_program


def test_a_stored_archive_opens_and_gives_the_same_database_pod(private_api, previous_podgraft):
    """CloudNativePG restarts an instance whenever the plugin gives another pod."""
    kube, clusters = private_api, []
    kube.apply(kube.run([previous_podgraft, "crds", "--cnpg"]).stdout)
    kube.apply(shapes.CLUSTER_CRD)
    for name in ("archives.podgraft.dev", "grafts.podgraft.dev", shapes.CLUSTER_CRD["metadata"]["name"]):
        kube.wait_ready("CustomResourceDefinition", name)
    spec = kube.create(shapes.archive(configuration={"wal": {"compression": "zstd"}}, retentionPolicy="30d"))[
        "spec"
    ]
    kube.create(
        shapes.graft("pool", template={"spec": {"tolerations": [{"key": "pool", "operator": "Exists"}]}})
    )
    for mode in ("Native", "Classic"):
        kube.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": mode.lower()}})
        clusters.append(
            kube.create(shapes.cluster(mode.lower(), archive="store", grafts="pool", sidecarMode=mode))
        )
    # This brings the new definitions too.
    name = install_rights(kube)

    before, after = (
        [plugin.grafted(cluster, shapes.instance_pod(cluster)) for cluster in clusters]
        for plugin in (Plugin(kube, name, podgraft=previous_podgraft), Plugin(kube, name))
    )

    assert [shapes.form_of(pod) for pod in before] == ["native", "classic"]
    assert after == before
    assert kube.get("Archive", "store")["spec"] == spec


@pytest.mark.parametrize("engine", ["barman", pytest.param("wal-g", marks=pytest.mark.wal_g)])
def test_backups_and_wal_are_listed_verified_restored_and_continued(engine, previous_podgraft, tmp_path):
    if engine == "wal-g":
        require_program("wal-g")
    with Minio(tmp_path) as minio:
        data = {"compression": "lz4", "immediateCheckpoint": True}
        store = [Bucket(minio, engine).archive(wal={"compression": "zstd"}, data=data)]
        with (
            Pod(store, running_cluster(), podgraft=previous_podgraft) as old,
            Pod(store, running_cluster()) as new,
        ):
            start_database(old, lambda pod: pod.postgres.initdb())
            backups, at = [], {}
            for written in ("ab", "cd"):
                backups.append(old.manager.back_up().backup_id)
                at |= {row: insert(old, row) for row in written}
            old.postgres.stop()
            old.pgdata.parent.rename(new.pgdata.parent)
            new.start_primary()
            at["e"] = insert(new, "e")
            new.postgres.destroy()

            for command in (["status"], ["verify", "--target-time", at["a"].time]):
                options = "--archive", new.manifest, "--server-name=pg", "--output=json"
                report = json.loads(podgraft("cnpg", *command, *options, env=CREDENTIALS, check=True).stdout)
                assert [(b["id"], b["state"]) for b in report["backups"]] == [
                    (b, "recoverable") for b in backups
                ]
                assert report["window"]["lastWal"] >= at["e"].segment
            assert report["recovery"]["backup"] == backups[0]

            for target, expected in (({"targetTime": at["a"].time}, "a"), ({}, "abcde")):
                new.recover(recovering_cluster(**target))
                assert rows(new) == expected
                new.postgres.destroy()
