"""A store that fails, lies or is misnamed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cnpg.rig.faults import Answer, answering, forward, s3_error
from tests.cnpg.rig.minio import ACCESS_KEY, SECRET_KEY
from tests.cnpg.rig.pod import archive, recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.segments import content_of, name_of, write_ready
from tests.support.network import free_port
from tests.support.waiting import wait_for

FIRST, SECOND = name_of(1), name_of(2)


@pytest.fixture
def faulty(bucket, start_pod):
    """A pod whose requests pass `pod.fault` on their way to MinIO. It may answer in MinIO's place."""

    def respond(request):
        return pod.fault(request) or forward(request, bucket.minio.address)

    with answering(respond) as endpoint:
        pod = start_pod(
            bucket.archive(endpoint=endpoint, tags={"team": "a+b=c"}, historyTags={"keep": "yes"})
        )
        pod.fault = lambda request: None
        yield pod


def test_no_failure_is_taken_for_an_absent_file_and_a_recovery_waits_them_out(faulty, bucket):
    pod, target = faulty, faulty.pg_wal / "RECOVERYXLOG"
    pod.manager.archive(write_ready(pod.pg_wal, FIRST))

    def cut_off(request):
        return forward(request, bucket.minio.address)._replace(cut=True) if "?" not in request.path else None

    faults = [
        cut_off,
        lambda request: s3_error(503, "SlowDown"),
        lambda request: s3_error(403, "AccessDenied"),
        lambda request: Answer(200, b"<html>Please log in</html>"),
    ]
    for pod.fault in faults:
        refusal("UNAVAILABLE", pod.manager.restore_wal, FIRST, target)
        assert not target.exists()

    pod.manager.cluster = recovering_cluster()
    failures = pod.manager.metrics()["wal_restore_failures_total"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(pod.manager.restore_wal, FIRST, target)
        wait_for(lambda: pod.manager.metrics()["wal_restore_failures_total"] >= failures + 3)
        pod.fault = lambda request: None
        waiting.result()
    assert target.read_bytes() == content_of(FIRST)


def test_a_proxys_404_in_an_outage_is_not_an_absent_file(engine_bucket, start_pod):
    outage = threading.Event()

    def respond(request):
        return Answer(404, b"no route") if outage.is_set() else forward(request, engine_bucket.minio.address)

    with answering(respond) as endpoint:
        pod = start_pod(engine_bucket.archive(endpoint=endpoint))
        pod.manager.archive(write_ready(pod.pg_wal, FIRST))
        refusal("NOT_FOUND", pod.manager.restore_wal, SECOND, pod.pg_wal / "RECOVERYXLOG")
        outage.set()
        refusal("UNAVAILABLE", pod.manager.restore_wal, FIRST, pod.pg_wal / "RECOVERYXLOG")


def test_a_writer_that_gets_in_between_the_look_and_the_write_is_not_overwritten(faulty, bucket):
    key = f"pre/pg/wals/{FIRST[:16]}/{FIRST}"
    faulty.fault = lambda request: (
        bucket.write(key, content_of("theirs")) if request.method == "PUT" else None
    )

    refusal("FAILED_PRECONDITION", faulty.manager.archive, write_ready(faulty.pg_wal, FIRST))

    assert bucket.read(key) == content_of("theirs")


def test_a_store_without_conditional_writes_or_new_checksums_takes_files_and_tags(faulty, bucket):
    def plain_store(request):
        newer = any(name.lower().startswith(("if-none-match", "x-amz-checksum")) for name in request.headers)
        return s3_error(501, "NotImplemented") if newer else None

    faulty.fault = plain_store
    faulty.manager.archive(write_ready(faulty.pg_wal, FIRST))
    faulty.manager.archive(write_ready(faulty.pg_wal, "00000002.history", b"1\t0/200000\treason\n"))

    tags = [
        bucket.minio.s3.get_object_tagging(Bucket=bucket.name, Key=key)["TagSet"] for key in bucket.find()
    ]
    assert tags == [[{"Key": "team", "Value": "a+b=c"}], [{"Key": "keep", "Value": "yes"}]]


def test_prefetched_segments_are_served_without_the_store_but_a_rewind_prefetches_nothing(faulty, bucket):
    pod, target, asked = faulty, faulty.pg_wal / "RECOVERYXLOG", []
    for name in (FIRST, SECOND):
        pod.manager.archive(write_ready(pod.pg_wal, name))
    pod.fault = lambda request: asked.append(request.path)

    pod.manager.restore_wal(FIRST, target, mode="MODE_REWIND")
    refusal("NOT_FOUND", pod.manager.restore_wal, "00000002.history", target)
    assert not any(SECOND in path for path in asked)

    pod.manager.restore_wal(FIRST, target)
    wait_for(lambda: any(path.endswith(f"/{SECOND}") for path in asked), "the prefetch")
    pod.fault = lambda request: s3_error(503, "SlowDown")
    pod.manager.restore_wal(SECOND, target)
    assert target.read_bytes() == content_of(SECOND)


def test_a_wrong_bucket_key_or_endpoint_is_named_and_no_credential_is(engine_bucket, start_pod):
    bucket, nowhere = engine_bucket, f"http://127.0.0.1:{free_port()}"
    keys = {"accessKeyId": {"name": "s3", "key": "id"}, "secretAccessKey": {"name": "s3", "key": "secret"}}
    secret = {
        "kind": "Secret",
        "metadata": {"name": "s3"},
        "stringData": {"id": ACCESS_KEY, "secret": "mistyped"},
    }
    stores = {
        "bucket": archive("s3://no-such-bucket/pre", bucket.minio.endpoint, {"engine": bucket.engine}),
        "key": bucket.archive(s3Credentials=keys),
        "endpoint": bucket.archive(endpoint=nowhere),
    }
    pod = start_pod(secret, *(store | {"metadata": {"name": name}} for name, store in stores.items()))
    path = write_ready(pod.pg_wal, FIRST)

    for name, named in {
        "bucket": "no-such-bucket",
        # WAL-G may ask by HEAD, whose answer gives no reason.
        "key": "SignatureDoesNotMatch" if bucket.engine == "barman" else "status code: 403",
        "endpoint": nowhere,
    }.items():
        pod.manager.cluster = running_cluster(archive=name)
        for message in (
            refusal("UNAVAILABLE", pod.manager.archive, path),
            refusal("UNAVAILABLE", pod.manager.restore_wal, FIRST, pod.pg_wal / "RECOVERYXLOG"),
        ):
            assert named in message and f"Archive/{name}" in message
            assert name != "key" or "Secret s3" in message
    for credential in (ACCESS_KEY, SECRET_KEY, "mistyped"):
        assert credential not in pod.sidecar.log.read_text()
