"""A store that accepts a request and never answers, beside one that is only slow."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc

from tests.cnpg.rig.faults import answering, forward
from tests.cnpg.rig.pod import recovering_cluster, running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.segments import content_of, name_of, write_ready
from tests.support.waiting import wait_for

FIRST, SECOND, THIRD = (name_of(number) for number in (1, 20, 40))


def test_a_standby_gives_up_and_then_fails_fast_while_a_recovery_waits(engine_bucket, start_pod):
    thawed, asked = threading.Event(), []

    def respond(request):
        asked.append(request.path)
        thawed.wait(300)
        return forward(request, engine_bucket.minio.address)

    with answering(respond) as endpoint, ThreadPoolExecutor(1) as pool:
        thawed.set()
        pod = start_pod(engine_bucket.archive(endpoint=endpoint))
        for name in (FIRST, SECOND, THIRD):
            pod.manager.archive(write_ready(pod.pg_wal, name))
        target, recovered = pod.pg_wal / "RECOVERYXLOG", pod.pg_wal / "RECOVERED"
        thawed.clear()
        asked.clear()

        # The call's deadline is far below the two minutes that the store's client would wait.
        assert "had no answer" in refusal("UNAVAILABLE", pod.manager.restore_wal, FIRST, target, timeout=50)
        assert "had no answer" in refusal("UNAVAILABLE", pod.manager.restore_wal, SECOND, target)
        assert not any(SECOND in path for path in asked)

        pod.manager.cluster = recovering_cluster()
        recovery = pool.submit(pod.manager.restore_wal, THIRD, recovered)
        wait_for(lambda: any(THIRD in path for path in asked), "the recovery to ask the store")
        thawed.set()
        recovery.result()
        pod.manager.cluster = running_cluster()

        def restores():
            with suppress(grpc.RpcError):
                pod.manager.restore_wal(SECOND, target)
                return True

        wait_for(restores, "the standby to use the store again", timeout=25)
    assert (recovered.read_bytes(), target.read_bytes()) == (content_of(THIRD), content_of(SECOND))


def test_a_download_that_is_slow_but_moving_is_not_cut(engine_bucket, start_pod):
    def respond(request):
        answer = forward(request, engine_bucket.minio.address)
        is_download = request.method == "GET" and answer.status == 200 and "?" not in request.path
        return answer._replace(trickle=6) if is_download and FIRST in request.path else answer

    with answering(respond) as endpoint:
        pod = start_pod(engine_bucket.archive(endpoint=endpoint, wal={"compression": "lz4"}))
        pod.manager.archive(write_ready(pod.pg_wal, FIRST))
        pod.manager.restore_wal(FIRST, pod.pg_wal / "RECOVERYXLOG")

    assert (pod.pg_wal / "RECOVERYXLOG").read_bytes() == content_of(FIRST)
