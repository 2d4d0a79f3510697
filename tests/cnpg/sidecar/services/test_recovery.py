"""A real database is backed up, destroyed and brought back through the sidecar, with either engine."""

import json
import re
import sys
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.faults import answering, forward, s3_error
from tests.cnpg.rig.minio import CREDENTIALS
from tests.cnpg.rig.pod import Pod, recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.support.commands import PODGRAFT, run
from tests.support.waiting import wait_for

OPTIONS = {"wal": {"compression": "zstd"}, "data": {"compression": "lz4", "immediateCheckpoint": True}}


@pytest.fixture(scope="module")
def history(minio, engine, new_database):
    """Timeline 1: a, a backup, b, c, d, a second backup, e. Timeline 2 leaves it after c: x, y."""
    bucket = Bucket(minio, engine)
    with Pod([bucket.archive(**OPTIONS)], running_cluster()) as pod:
        start_database(pod, new_database)
        at = {"a": insert(pod, "a")}
        first = pod.manager.back_up()
        at |= {row: insert(pod, row) for row in "bcd"}
        second = pod.manager.back_up()
        at["e"] = insert(pod, "e")
        pod.postgres.destroy()

        pod.recover(recovering_cluster(targetTime=at["c"].time))
        recovered = rows(pod)
        pod.become_primary(running_cluster())
        at |= {row: insert(pod, row) for row in "xy"}
        pod.postgres.destroy()
        yield SimpleNamespace(bucket=bucket, pod=pod, at=at, first=first, second=second, recovered=recovered)


@pytest.fixture
def pod(history):
    yield history.pod
    history.pod.postgres.destroy()


def restored_backup(pod):
    return re.search(r"START WAL LOCATION: (\S+)", (pod.pgdata / "backup_label").read_text())[1]


def test_recovery_to_a_time_has_exactly_the_rows_up_to_then(history):
    assert history.recovered == "abc"


def test_every_field_of_a_backups_result_is_filled(history):
    result = history.first
    filled = {field.name for field, _ in result.ListFields()}

    # There is no map without tablespaces.
    assert filled == {field.name for field in result.DESCRIPTOR.fields} - {"tablespace_map_file"}
    assert f"{result.begin_lsn} (file {result.begin_wal})" in result.backup_label_file.decode()
    assert history.at["a"].segment < result.begin_wal <= result.end_wal < history.at["b"].segment
    assert result.started_at <= result.stopped_at <= history.second.started_at
    assert result.metadata["clusterUID"] == "uid-of-pg"


def test_recovery_crosses_a_timeline_switch_and_passes_over_a_backup_of_the_abandoned_one(history, pod):
    pod.recover(recovering_cluster(targetTime=history.at["x"].time))

    assert rows(pod) == "abcx"


def test_recovery_can_follow_the_abandoned_timeline_to_a_position(history, pod):
    pod.recover(recovering_cluster(targetTLI="1", targetLSN=history.at["d"].lsn))

    assert rows(pod) == "abcd"


def test_the_newest_backup_that_fits_is_chosen(history, pod):
    first, second = history.first, history.second
    for target, expected in [
        ({"targetTLI": "1"}, second),
        ({"targetTLI": "1", "backupID": first.backup_id}, first),
        ({"targetTLI": "current", "targetTime": history.at["e"].time}, second),
    ]:
        pod.manager.cluster = recovering_cluster(**target)
        pod.manager.restore()
        assert restored_backup(pod) == expected.begin_lsn
        pod.postgres.destroy()


def test_a_store_that_fails_during_replay_only_delays_it(history, start_pod):
    failed = []

    def respond(request):
        if history.at["x"].segment in request.path and len(failed) < 12:
            failed.append(request.path)
            return s3_error(500, "InternalError")
        return forward(request, history.bucket.minio.address)

    with answering(respond) as endpoint:
        pod = start_pod(history.bucket.archive(endpoint=endpoint, **OPTIONS))
        pod.recover(recovering_cluster())

    assert rows(pod) == "abcxy"
    assert pod.manager.metrics()["wal_restore_failures_total"] >= 1


def test_a_sidecar_that_dies_during_replay_stops_postgresql_from_promoting(history, start_pod):
    def respond(request):
        if history.at["y"].segment in request.path:
            return s3_error(500, "InternalError")
        return forward(request, history.bucket.minio.address)

    with answering(respond) as endpoint:
        pod = start_pod(history.bucket.archive(endpoint=endpoint, **OPTIONS))
        pod.recover(recovering_cluster(), wait=False)
        wait_for(lambda: pod.manager.metrics()["wal_restore_failures_total"], "replay to meet the fault")
        pod.sidecar.kill()
        wait_for(lambda: not pod.postgres.is_running(), "PostgreSQL to give up")

    assert "exit code 255" in pod.postgres.log.read_text()
    assert "selected new timeline" not in pod.postgres.log.read_text()


def test_a_target_out_of_reach_is_refused_with_the_window_before_anything_is_written(history, pod):
    for target in (
        {"targetTime": "2001-01-01 00:00:00"},
        {"targetTime": history.at["a"].time},
        {"targetLSN": "0/10"},
        {"targetLSN": "FF/0"},
        {"targetTLI": "9"},
        {"backupID": "--help; $(reboot)"},
        {"backupID": history.second.backup_id},
    ):
        pod.manager.cluster = recovering_cluster(**target)
        message = refusal("FAILED_PRECONDITION", pod.manager.restore)
        assert "The recovery window starts at 20" in message and history.first.backup_id in message
        assert not pod.pgdata.exists()
    pod.manager.cluster = recovering_cluster("misspelt")
    assert "check serverName" in refusal("FAILED_PRECONDITION", pod.manager.restore)


@pytest.fixture
def lose(history):
    bucket, lost = history.bucket, {}

    def lose(name, suffix=".zst"):
        (key,) = bucket.find(f"/{name}{suffix}")
        lost[key] = bucket.read(key)
        bucket.delete(key)

    yield lose
    for key, content in lost.items():
        bucket.write(key, content)


def test_a_missing_segment_is_refused_unless_the_loss_is_accepted(history, pod, lose):
    lose(history.at["d"].segment)
    cluster = pod.manager.cluster = recovering_cluster(targetTLI="1", backupID=history.first.backup_id)

    message = refusal("FAILED_PRECONDITION", pod.manager.restore)

    assert f"{history.at['d'].segment} is missing" in message and "The recovery window starts" in message
    assert not pod.pgdata.exists()
    cluster["metadata"]["annotations"] = {"podgraft.dev/allow-wal-gap": "true"}
    pod.recover(cluster)
    assert rows(pod) == "abc"


def inspect(history, command, *options, program=(PODGRAFT,)):
    store = ["--archive", history.pod.manifest, "--server-name", "pg"]
    return run([*program, "cnpg", command, *store, *options], env=CREDENTIALS, check=False)


def test_status_shows_backups_timelines_and_the_window_from_a_file(history):
    shown = inspect(history, "status")

    assert shown.returncode == 0, shown.stdout + shown.stderr
    row = r" +\S+ \S+ +0:\d\d:\d\d +\d\d\.\d MiB +\d+\.\d MiB +1 +"
    assert re.search(f"{history.first.backup_id}{row}recoverable", shown.stdout)
    assert re.search(f"{history.second.backup_id}{row}other-timeline", shown.stdout)
    assert re.search(rf"\n  2 +1 at 0/\w+ +00000002\w+ +{history.at['y'].segment}", shown.stdout)
    assert re.search(r"window +20\S+ \S+ to 20", shown.stdout)


def test_verify_follows_timelines_and_names_the_backup_that_a_recovery_takes(history):
    done = inspect(history, "verify", "--target-time", history.at["x"].time, "-o", "json")

    report = json.loads(done.stdout)
    assert (done.returncode, report["findings"]) == (0, [])
    assert report["recovery"]["backup"] == history.first.backup_id
    assert [backup["timelines"] for backup in report["backups"]] == [[1, 2], [1]]
    assert report["window"]["lastWal"] == history.at["y"].segment
    assert 0 <= datetime.fromisoformat(report["window"]["start"]).timestamp() - history.first.stopped_at <= 1
    late = inspect(history, "verify", "--target-time", "2999-01-01")
    assert late.returncode == 1 and "error[recovery-refused]" in late.stdout


def test_verify_agrees_with_postgresql_on_either_side_of_the_last_commit(history, pod):
    late = inspect(history, "verify", "--target-time", "2999-01-01").stdout
    last = datetime.fromisoformat(re.search(r"replay reaches is at (\S+Z)", late)[1])
    just_before = str(last - timedelta(microseconds=1))

    assert inspect(history, "verify", "--target-time", just_before).returncode == 0
    pod.recover(recovering_cluster(targetTime=just_before))
    assert rows(pod) == "abcxy"
    pod.postgres.destroy()

    refused = inspect(history, "verify", "--target-time", last)
    assert refused.returncode == 1 and "error[recovery-refused]" in refused.stdout
    pod.recover(recovering_cluster(targetTime=str(last)), wait=False)
    wait_for(lambda: "ended before configured recovery target" in pod.postgres.log.read_text(), "the failure")


def test_verify_says_so_when_it_finds_no_commit_in_the_wal_that_it_reads(
    engine_bucket, start_pod, new_database
):
    pod = start_pod(engine_bucket.archive(**OPTIONS))
    start_database(pod, new_database)
    pod.manager.back_up()
    point = insert(pod, "a")
    no_commit = "select from pg_logical_emit_message(false, 'test', '')", "select pg_switch_wal()"
    pod.postgres.sql(*no_commit * 17)
    wait_for(lambda: not any((pod.pg_wal / "archive_status").glob("*.ready")), "the archiver")

    done = inspect(SimpleNamespace(pod=pod), "verify", "--target-time", point.time)

    assert done.returncode == 1 and "warning[not-checked]" in done.stdout and "may fail" in done.stdout


def test_verify_reports_a_gap_and_ends_the_window_there(history, lose):
    lose(history.at["b"].segment)

    done = inspect(history, "verify", "-o", "json")

    report = json.loads(done.stdout)
    assert (done.returncode, [found["code"] for found in report["findings"]]) == (1, ["wal-gap"])
    assert report["backups"][0]["missingWal"] == history.at["b"].segment
    assert not report["window"]["current"] and report["window"]["lastWal"] < history.at["b"].segment


def test_a_misspelt_server_name_is_not_taken_for_wal_without_a_backup(history):
    done = inspect(history, "verify", "--server-name=misspelt")

    assert done.returncode == 1 and "/misspelt holds no backup and no WAL" in done.stdout


def test_a_backup_whose_files_are_gone_opens_no_window_and_is_passed_over(history, pod, lose):
    barman = history.bucket.engine == "barman"
    lose(f"{history.second.backup_id}/{history.bucket.first_tar}", ".lz4")
    pod.manager.cluster = recovering_cluster(targetTLI="1")
    pod.manager.restore()
    assert restored_backup(pod) == history.first.begin_lsn

    lose(f"{history.first.backup_id}/", "data.tar" if barman else "files_metadata.json")
    report = json.loads(inspect(history, "verify", "-o", "json").stdout)

    assert [backup["state"] for backup in report["backups"]] == ["lacks-data"] * 2 and not report["window"]
    assert [found["code"] for found in report["findings"]] == ["no-base-backup", *["backup-damaged"] * 2]


def test_a_plain_install_reads_a_wal_g_store_and_says_what_barmans_needs(history):
    hide = "import sys; sys.modules.update(dict.fromkeys(['boto3', 'grpc', 'pg8000', 'zstandard']))"
    plain = sys.executable, "-c", f"{hide}; from podgraft.cli.main import run; run()"

    done = inspect(history, "status", program=plain)

    if history.bucket.engine == "wal-g":
        assert done.returncode == 0 and history.first.backup_id in done.stdout
    else:
        assert done.returncode == 2 and "pip install '.[cnpg]'" in done.stderr


def test_a_backup_without_its_own_wal_is_refused(history, pod, lose):
    lose(history.first.begin_wal)
    pod.manager.cluster = recovering_cluster()

    assert history.first.begin_wal in refusal("FAILED_PRECONDITION", pod.manager.restore)
    assert not pod.pgdata.exists()


def test_a_new_cluster_whose_own_archive_is_in_use_is_refused_early(history, pod):
    cluster = pod.manager.cluster = recovering_cluster()
    cluster["spec"] |= running_cluster(archive="store", serverName="pg")["spec"]

    message = refusal("FAILED_PRECONDITION", pod.manager.restore)

    assert f"{history.bucket.destination}/pg" in message and "another serverName" in message
    assert not pod.pgdata.exists()
    cluster["spec"]["plugins"][0]["enabled"] = False
    pod.manager.restore()
    assert "not empty" in refusal("FAILED_PRECONDITION", pod.manager.restore)
    assert (pod.pgdata / "PG_VERSION").exists()


def test_the_engines_own_program_restores_our_backup(history, tmp_path):
    bucket, backup = history.bucket, history.first
    if bucket.engine == "barman":
        bucket.barman("restore", backup.backup_id, tmp_path / "restored")
    else:
        bucket.wal_g("backup-fetch", tmp_path / "restored", backup.backup_id)

    assert (tmp_path / "restored/backup_label").read_bytes() == backup.backup_label_file
