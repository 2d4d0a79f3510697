"""What the sidecar promises about WAL, with either engine."""

import os
import shutil
import signal

import pytest

from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.pod import Pod, plugin, recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.segments import MIB, SYSTEM_ID, content_of, name_of, write_ready
from tests.support.commands import podgraft
from tests.support.requirements import require_program
from tests.support.waiting import wait_for

FIRST, SECOND, THIRD = (name_of(number) for number in (1, 2, 3))
MARKER = ".check-empty-wal-archive"


@pytest.fixture(scope="module")
def shared(minio, engine):
    bucket = Bucket(minio, engine)
    with Pod([bucket.archive(wal={"compression": "lz4", "maxParallel": 2})], running_cluster()) as pod:
        yield pod, bucket


@pytest.fixture
def pod(shared, request):
    """One sidecar for many tests, each with an empty data directory and a serverName of its own."""
    pod, _ = shared
    pod.server = f"s{abs(hash(request.node.name))}"
    pod.manager.cluster = running_cluster(serverName=pod.server)
    shutil.rmtree(pod.pgdata, ignore_errors=True)
    pod.pg_wal.mkdir(parents=True)
    return pod


@pytest.fixture
def stored(shared, pod):
    return lambda: sorted(
        key.rpartition("/")[2].removesuffix(".lz4") for key in shared[1].find(f"/{pod.server}/")
    )


def restored(pod, name):
    pod.manager.restore_wal(name, pod.pg_wal / "RECOVERYXLOG")
    return (pod.pg_wal / "RECOVERYXLOG").read_bytes()


def written_by_another_pod(pod, bucket, name, content, tmp_path):
    path = write_ready(tmp_path / "pg_wal", name, content)
    if bucket.engine == "barman":
        bucket.barman("wal-archive", path, options=("--gzip",), server=pod.server)
    else:
        bucket.wal_g("wal-push", path, server=pod.server)


def test_all_four_kinds_of_file_come_back(pod, stored):
    files = {
        FIRST: content_of(1),
        f"{FIRST}.00000028.backup": b"START WAL LOCATION: 0/100028\n",
        f"{SECOND}.partial": content_of(2),
        "00000002.history": b"1\t0/200000\tno recovery target specified\n",
    }
    for name, content in files.items():
        pod.manager.archive(write_ready(pod.pg_wal, name, content))

    assert stored() == sorted(files)
    assert {name: restored(pod, name) for name in files} == files


def test_the_same_content_again_succeeds_and_other_content_is_refused(pod, stored):
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    pod.manager.archive(pod.pg_wal / FIRST)

    other = write_ready(pod.pg_wal, FIRST, content_of("other"))
    message = refusal("FAILED_PRECONDITION", pod.manager.archive, other)

    assert FIRST in message and pod.server in message
    assert restored(pod, FIRST) == content_of(FIRST)


def test_a_file_stored_under_another_compression_is_compared_too(pod, shared, stored, tmp_path):
    written_by_another_pod(pod, shared[1], FIRST, content_of(FIRST), tmp_path)

    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    refusal("FAILED_PRECONDITION", pod.manager.archive, write_ready(pod.pg_wal, FIRST, content_of("other")))

    assert len(stored()) == 1


def test_ready_segments_go_ahead_across_the_wrap_of_their_names(pod, stored):
    names = [name_of(number, 2 * MIB) for number in range(2046, 2052)]
    assert names[1:3] == ["0000000100000000000007FF", "000000010000000100000000"]
    for name in names:
        write_ready(pod.pg_wal, name, content_of(name, 2 * MIB))
    (pod.pg_wal / "archive_status" / f"{names[4]}.ready").unlink()

    pod.manager.archive(pod.pg_wal / names[0])
    wait_for(lambda: stored() == names[:4], "the uploads ahead")
    for name in names[1:4]:
        pod.manager.archive(pod.pg_wal / name)

    assert stored() == names[:4]


def test_an_upload_ahead_does_not_stand_for_a_file_that_changed(pod, stored):
    write_ready(pod.pg_wal, SECOND)
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    wait_for(lambda: SECOND in stored())

    refusal("FAILED_PRECONDITION", pod.manager.archive, write_ready(pod.pg_wal, SECOND, content_of("other")))


def test_a_segment_that_a_prefetch_missed_is_found_once_it_is_there(pod):
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    assert restored(pod, FIRST) == content_of(FIRST)
    refusal("NOT_FOUND", restored, pod, SECOND)

    for name in (SECOND, THIRD):
        pod.manager.archive(write_ready(pod.pg_wal, name))

    assert [restored(pod, name) for name in (THIRD, SECOND)] == [content_of(THIRD), content_of(SECOND)]


def test_a_partial_segment_serves_another_cluster_and_only_without_the_whole_one(pod):
    pod.manager.archive(write_ready(pod.pg_wal, f"{FIRST}.partial", content_of("partial")))
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    pod.manager.archive(write_ready(pod.pg_wal, f"{SECOND}.partial", content_of("partial")))
    refusal("NOT_FOUND", restored, pod, SECOND)

    replica = recovering_cluster(pod.server) | {"status": {"currentPrimary": "pg-1"}}
    replica["spec"]["replica"] = {"source": "origin"}

    for cluster in (recovering_cluster(pod.server), replica):
        pod.manager.cluster = cluster
        assert [restored(pod, name) for name in (FIRST, SECOND)] == [content_of(FIRST), content_of("partial")]


def test_another_databases_archive_is_refused_by_name(pod, shared, stored, tmp_path):
    written_by_another_pod(pod, shared[1], THIRD, content_of(THIRD, system_id=42), tmp_path)
    path = write_ready(pod.pg_wal, FIRST)

    message = refusal("FAILED_PRECONDITION", pod.manager.archive, path)

    for part in (f"{shared[1].destination}/{pod.server}", THIRD, "system 42", str(SYSTEM_ID), "serverName"):
        assert part in message
    assert len(stored()) == 1
    pod.manager.cluster["metadata"]["annotations"] = {"cnpg.io/skipEmptyWalArchiveCheck": "enabled"}
    pod.manager.archive(path)


def test_a_clone_is_kept_out_of_its_sources_archive_but_a_promoted_replica_is_not(pod, shared, tmp_path):
    written_by_another_pod(pod, shared[1], FIRST, content_of(FIRST), tmp_path)
    (pod.pgdata / MARKER).touch()
    path = write_ready(pod.pg_wal, name_of(2, timeline=2))
    pod.manager.cluster["spec"]["bootstrap"] = {"recovery": {"volumeSnapshots": {}}}
    assert "is in use" in refusal("FAILED_PRECONDITION", pod.manager.archive, path)

    # The pod, pg-1, is no longer the Cluster's first instance.
    pod.manager.cluster["metadata"]["name"] = "other"
    pod.manager.archive(path)

    assert not (pod.pgdata / MARKER).exists()


def test_each_role_reads_its_own_store(pod):
    for server in ("own", "source"):
        pod.manager.cluster = running_cluster(serverName=f"{pod.server}-{server}")
        pod.manager.archive(write_ready(pod.pg_wal, FIRST, content_of(server)))
    cluster = pod.manager.cluster = running_cluster(serverName=f"{pod.server}-own")
    cluster["spec"] |= recovering_cluster(f"{pod.server}-source")["spec"]

    def read_as(primary, **spec):
        cluster["status"]["currentPrimary"] = primary
        cluster["spec"] |= spec
        return next(server for server in ("own", "source") if restored(pod, FIRST) == content_of(server))

    assert read_as("") == "source"
    assert read_as("pg-1") == "own"
    assert read_as("pg-1", replica={"enabled": True, "source": "origin"}) == "source"
    assert read_as("pg-2") == "own"


def test_names_and_paths_outside_the_expected_form_are_refused(pod, stored, tmp_path):
    outside = write_ready(tmp_path, FIRST)
    (pod.pg_wal / SECOND).symlink_to(outside)
    write_ready(pod.pg_wal, "notes.txt")
    climbing = f"{pod.pg_wal}/{'../' * len(pod.pg_wal.parts)}{outside}"
    for source in (
        outside,
        climbing,
        pod.pg_wal / SECOND,
        pod.pg_wal / "notes.txt",
        pod.pg_wal / THIRD,
        "",
        "a\0b",
    ):
        refusal("INVALID_ARGUMENT", pod.manager.archive, source)
    for name in ("", "../x", f"{FIRST}\n", FIRST[1:], "00000001000000000000000a", "--help", "A" * 100_000):
        refusal("INVALID_ARGUMENT", pod.manager.restore_wal, name, pod.pg_wal / "RECOVERYXLOG")
    for target in (
        outside,
        pod.pgdata / "postgresql.conf",
        pod.pg_wal / THIRD,
        pod.pg_wal / "archive_status",
        "",
    ):
        refusal("INVALID_ARGUMENT", pod.manager.restore_wal, FIRST, target)
    for server in ("../other", "--help", "a b; rm"):
        pod.manager.cluster = running_cluster(serverName=server)
        assert "serverName" in refusal(
            "INVALID_ARGUMENT", pod.manager.archive, write_ready(pod.pg_wal, THIRD)
        )
    assert stored() == []


def test_a_cut_off_segment_is_not_acknowledged(pod, stored):
    path = write_ready(pod.pg_wal, FIRST, content_of(FIRST, 2 * MIB)[:MIB])

    assert "not a whole WAL segment" in refusal("DATA_LOSS", pod.manager.archive, path)
    assert stored() == []


def test_a_cut_off_object_never_reaches_postgresql(pod, shared):
    bucket = shared[1]
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))
    (key,) = bucket.find(f"/{pod.server}/")
    bucket.write(key, bucket.read(key)[:50_000])

    code = "DATA_LOSS" if bucket.engine == "barman" else "UNAVAILABLE"
    refusal(code, restored, pod, FIRST)

    assert [path.name for path in pod.pg_wal.iterdir() if path.is_file()] == [FIRST]


def test_metrics_show_the_backlog_and_the_last_success(pod):
    before = pod.manager.metrics()
    for number in (1, 5, 6):
        write_ready(pod.pg_wal, name_of(number))
    pod.manager.archive(pod.pg_wal / FIRST)
    (pod.pg_wal / "archive_status" / f"{FIRST}.ready").unlink()

    after = pod.manager.metrics()

    assert after["wal_backlog_files"] == 2
    assert after["wal_archived_total"] == before["wal_archived_total"] + 1
    assert after["last_archived_wal_timestamp"] > before["last_archived_wal_timestamp"]


def test_a_restore_crosses_from_one_file_system_to_another(bucket, start_pod, tmp_path):
    scratch = f"/dev/shm/{tmp_path.name}-{bucket.name}"
    try:
        pod = start_pod(bucket.archive(), env={"PODGRAFT_SCRATCH": scratch})
        pod.manager.archive(write_ready(pod.pg_wal, FIRST))
        assert restored(pod, FIRST) == content_of(FIRST)
        assert sorted(path.name for path in pod.pg_wal.iterdir()) == [FIRST, "RECOVERYXLOG", "archive_status"]
    finally:
        shutil.rmtree(scratch)


def test_the_socket_replaces_a_placeholder_and_stays_after_a_clean_stop(bucket):
    pod = Pod([bucket.archive(), bucket.archive() | {"metadata": {"name": "second"}}], running_cluster())
    pod.socket.parent.mkdir()
    pod.socket.touch()
    assert podgraft("cnpg", "sidecar", "--probe", "--socket", pod.socket).returncode == 1
    with pod:
        assert podgraft("cnpg", "sidecar", "--probe", "--socket", pod.socket).returncode == 0
        # A Cluster that lists the plugin only for its grafts.
        pod.manager.cluster["spec"]["plugins"] = [plugin(grafts="a")]
        pod.manager.archive(write_ready(pod.pg_wal, FIRST))
        refusal("NOT_FOUND", restored, pod, FIRST)
        pod.manager.cluster["spec"]["plugins"][0]["isWALArchiver"] = True
        assert "names no store" in refusal("INVALID_ARGUMENT", pod.manager.archive, pod.pg_wal / FIRST)

        pod.sidecar.process.send_signal(signal.SIGTERM)

        assert pod.sidecar.process.wait(60) == 0
        assert list(pod.socket.parent.iterdir()) == [pod.socket]
        assert bucket.find() == []


@pytest.mark.wal_g
def test_wal_g_works_as_a_user_that_the_image_does_not_list(minio, start_pod, tmp_path):
    launcher = tmp_path / "wal-g"
    launcher.write_text(f'#!/bin/sh\nexec unshare --map-user=424242 {require_program("wal-g")} "$@"\n')
    launcher.chmod(0o755)
    pod = start_pod(Bucket(minio, "wal-g").archive(), env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    path = write_ready(pod.pg_wal, name_of(1))
    pod.manager.archive(path)
    pod.manager.restore_wal(path.name, pod.pg_wal / "RECOVERYXLOG")
    assert (pod.pg_wal / "RECOVERYXLOG").read_bytes() == path.read_bytes()
