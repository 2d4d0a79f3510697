"""Backups of every shape, backups that fail, and retention, with either engine."""

import json
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.cnpg.rig.aging import make_older
from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.faults import answering, forward, s3_error
from tests.cnpg.rig.minio import CREDENTIALS
from tests.cnpg.rig.pod import recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.support.commands import podgraft
from tests.support.requirements import require_program
from tests.support.waiting import wait_for

FAST = {"immediateCheckpoint": True}


def test_a_backup_by_the_engines_own_program_restores_with_wal_storage_and_a_tablespace(
    engine_bucket, start_pod, new_database
):
    bucket, pod = engine_bucket, start_pod(engine_bucket.archive(data=FAST))
    start_database(pod, new_database)
    location = pod.folder / "tablespaces/fast/data"
    location.mkdir(parents=True)
    pod.postgres.sql(f"create tablespace fast location '{location}'", "alter table rows set tablespace fast")
    insert(pod, "a")
    if bucket.engine == "barman":
        bucket.barman("backup", options=("--immediate-checkpoint",), env=pod.postgres.env)
    else:
        bucket.wal_g("backup-push", pod.pgdata, env=pod.postgres.env | {"WALG_PG_WAL_SIZE": 1})
    after = insert(pod, "b")
    assert pod.manager.back_up().tablespace_map_file.decode().endswith(f" {location}\n")
    insert(pod, "c")
    pod.postgres.destroy()
    cluster = pod.manager.cluster = recovering_cluster(targetTime=after.time)
    cluster["spec"] |= {"walStorage": {"size": "1Gi"}, "tablespaces": [{"name": "fast"}]}
    assert f"{location} is not empty" in refusal("FAILED_PRECONDITION", pod.manager.restore)
    shutil.rmtree(location)

    # A first try of the Job, of which CloudNativePG clears only the data directory.
    pod.manager.restore()
    pod.postgres.destroy()
    pod.recover(cluster)

    assert rows(pod) == "ab"
    assert pod.pg_wal.readlink() == pod.folder / "wal/pg_wal"
    pod.become_primary(running_cluster("restored"))
    assert insert(pod, "d").segment.startswith("00000002")


def test_a_backup_from_a_standby_restores(engine_bucket, start_pod, new_database):
    primary = start_pod(engine_bucket.archive(data=FAST))
    start_database(primary, new_database)
    standby = start_pod(engine_bucket.archive(data=FAST), env={"POD_NAME": "pg-2"})
    primary.postgres.tool("pg_basebackup", "-D", standby.pgdata, "-R", "--checkpoint=fast", "--no-sync")
    standby.postgres.start()
    insert(primary, "a")
    wait_for(lambda: rows(standby) == "a")

    assert standby.manager.back_up().instance_id == "pg-2"

    insert(primary, "b")
    wait_for(lambda: primary.manager.metrics()["first_recoverability_point"], "the primary to see the backup")
    standby.postgres.destroy()
    standby.recover(recovering_cluster())
    assert rows(standby) == "ab"


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def test_a_backup_killed_halfway_is_reported_and_never_chosen(engine_bucket, start_pod, new_database):
    hold, held, release = (threading.Event() for _ in range(3))

    def respond(request):
        if hold.is_set() and ".tar" in request.path:
            held.set()
            release.wait(300)
            return s3_error(500, "InternalError")
        return forward(request, engine_bucket.minio.address)

    with answering(respond) as endpoint, ThreadPoolExecutor(1) as pool:
        pod = start_pod(engine_bucket.archive(endpoint=endpoint, data=FAST | {"compression": "lz4"}))
        start_database(pod, new_database)
        good = pod.manager.back_up()
        hold.set()
        backup = pool.submit(refusal, "UNAVAILABLE", pod.manager.back_up)
        assert held.wait(180)
        insert(pod, "a")
        for child in children(pod.sidecar.process.pid):
            if re.search(rb"cloud-backup\0|backup-push", Path(f"/proc/{child}/cmdline").read_bytes()):
                os.kill(child, signal.SIGKILL)
        assert "killed by signal 9" in backup.result()
        hold.clear()
        release.set()

        assert pod.manager.metrics()["last_failed_backup_timestamp"] >= good.stopped_at
        insert(pod, "b")
        pod.postgres.destroy()
        pod.recover(recovering_cluster())

    assert rows(pod) == "ab"
    assert good.begin_lsn in (pod.pgdata / "backup_label.old").read_text()


def test_after_retention_the_oldest_promised_point_still_recovers(engine_bucket, start_pod, new_database):
    bucket, may_delete = engine_bucket, threading.Event()

    def respond(request):
        deletes = request.method == "DELETE" or "?delete" in request.path
        if deletes and not may_delete.is_set():
            return s3_error(403, "AccessDenied")
        return forward(request, bucket.minio.address)

    pod = start_pod(bucket.archive(data=FAST | {"compression": "lz4"}))
    start_database(pod, new_database)
    backups, points = [], []
    for row in "abc":
        backups.append(pod.manager.back_up())
        points.append(insert(pod, row))
    ended = [make_older(bucket, backup, days) for backup, days in zip(backups, (20, 10, 1), strict=True)]
    spec = {"retentionPolicy": "7d", "instanceSidecarConfiguration": {"retentionPolicyIntervalSeconds": 1}}

    with answering(respond) as endpoint:
        pod.sidecar.kill()
        pod.manifest.write_text(json.dumps(bucket.archive(spec, endpoint)))
        pod.sidecar.start()
        wait_for(lambda: pod.manager.metrics()["retention_failing"], "the failure to be reported")
        may_delete.set()
        start = pytest.approx(ended[1].timestamp(), abs=1)
        wait_for(lambda: pod.manager.metrics()["first_recoverability_point"] == start, "the window to move")
        assert not pod.manager.metrics()["retention_failing"]
        assert not bucket.find(backups[0].backup_id) and not bucket.find(f"/{points[0].segment}")
        pod.postgres.destroy()
        pod.recover(recovering_cluster(targetLSN=points[1].lsn))

    assert rows(pod) == "ab"


@pytest.mark.parametrize("lost", ["WAL", "data"])
def test_retention_keeps_older_backups_while_their_successor_cannot_be_restored(
    engine_bucket, start_pod, new_database, lost
):
    bucket = engine_bucket
    pod = start_pod(bucket.archive(data=FAST | {"compression": "lz4"}))
    start_database(pod, new_database)
    good = pod.manager.back_up()
    point = insert(pod, "a")
    useless = pod.manager.back_up()
    pod.postgres.stop("immediate")
    pod.sidecar.kill()
    make_older(bucket, good, 20)
    make_older(bucket, useless, 10)
    name = useless.end_wal if lost == "WAL" else f"{useless.backup_id}/{bucket.first_tar}"
    for key in bucket.find(f"/{name}"):
        bucket.delete(key)

    pod.manifest.write_text(json.dumps(bucket.archive({"retentionPolicy": "7d"})))
    pod.sidecar.start()
    wait_for(lambda: pod.manager.metrics()["first_recoverability_point"], "a round of retention")

    assert pod.manager.metrics()["retention_failing"]
    missing = f"WAL segment {useless.end_wal}" if lost == "WAL" else r"(data\.tar|[\d,]+ bytes of tar_part)"
    assert re.search(f"without {missing}", pod.sidecar.log.read_text())
    pod.postgres.destroy()
    pod.recover(recovering_cluster(targetLSN=point.lsn))
    assert rows(pod) == "a"


@pytest.mark.wal_g
def test_a_backup_config_keeps_its_prefix_rule_and_encryption(bucket, start_pod, new_database, tmp_path):
    require_program("wal-g")
    key = "5a" * 32
    s3 = {"prefix": f"{bucket.destination}/", "endpointUrl": bucket.minio.endpoint, "forcePathStyle": True}
    config = {
        "kind": "BackupConfig",
        "metadata": {"name": "old"},
        "spec": {
            "storage": {"type": "s3", "s3": s3},
            "encryption": {"method": "libsodium"},
            "deltaMaxSteps": 2,
        },
    }
    secret = {"kind": "Secret", "metadata": {"name": "old-encryption"}, "stringData": {"libsodiumKey": key}}
    pod = start_pod(config, secret, cluster=running_cluster(backupConfig="old"))
    start_database(pod, new_database)
    pod.manager.back_up()
    segment = insert(pod, "a").segment
    delta = pod.manager.back_up()
    insert(pod, "b")

    assert "_D_" in delta.backup_id and delta.backup_label_file
    assert bucket.find(f"/{segment}") == [f"pre/17/wal_005/{segment}.br"]
    with pytest.raises(AssertionError):
        bucket.wal_g("wal-fetch", segment, tmp_path / "without-key", server="17")
    env = {"WALG_LIBSODIUM_KEY": key, "WALG_LIBSODIUM_KEY_TRANSFORM": "hex", "WALG_DOWNLOAD_CONCURRENCY": 1}
    bucket.wal_g("wal-fetch", segment, tmp_path / segment, server="17", env=env)
    pod.postgres.destroy()
    cluster = recovering_cluster()
    cluster["spec"]["imageName"] = "registry.example:5000/postgresql:17.2-bookworm"
    cluster["spec"]["externalClusters"][0]["plugin"]["parameters"] = {"backupConfig": "old"}
    pod.recover(cluster)
    assert rows(pod) == "ab"


@pytest.mark.wal_g
def test_a_wal_g_delta_is_only_as_whole_as_its_base(minio, start_pod, new_database):
    require_program("wal-g")
    bucket = Bucket(minio, "wal-g")
    pod = start_pod(bucket.archive(), env={"WALG_DELTA_MAX_STEPS": "1"})
    start_database(pod, new_database)
    ids = []
    for row in "abc":
        ids.append(pod.manager.back_up().backup_id)
        insert(pod, row)

    def states():
        verify = "cnpg", "verify", "--archive", pod.manifest, "--server-name=pg", "--output=json"
        return [each["state"] for each in json.loads(podgraft(*verify, env=CREDENTIALS).stdout)["backups"]]

    assert ["_D_" in each for each in ids] == [False, True, False] and states() == ["recoverable"] * 3
    bucket.delete(*bucket.find(f"/{ids[0]}/{bucket.first_tar}"))
    assert states() == ["lacks-data", "lacks-data", "recoverable"]


@pytest.mark.wal_g
def test_a_wal_g_backup_that_was_made_without_a_file_list_lacks_nothing(minio, start_pod, new_database):
    require_program("wal-g")
    bucket = Bucket(minio, "wal-g")
    pod = start_pod(bucket.archive(data={"additionalCommandArgs": ["--without-files-metadata"]}))
    start_database(pod, new_database)
    pod.manager.back_up()
    insert(pod, "a")
    pod.postgres.destroy()

    pod.recover(recovering_cluster())

    assert rows(pod) == "a" and not bucket.find("files_metadata.json")
