"""Canaries, halts, rollbacks and removals end the same though the leader dies and the API server restarts.

PODGRAFT_TEST_OUTAGES sets how many outages there are. Each one hits all three grafts.
"""

import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.server.controller.fleets import FAULTS, app, staged, start, wait_at_rest, wait_reason, wait_well
from tests.server.harness import Server, install_rights
from tests.support import workloads
from tests.support.kube import ApiError
from tests.support.waiting import wait_for

OUTAGES = int(os.environ.get("PODGRAFT_TEST_OUTAGES", "2"))
MAX_ROLLOUTS, WORKLOADS = 2, 3
# The graft, the condition and reason that it ends with, how many workloads it touches, and how many keep it.
SCENARIOS = {
    "canary": (
        staged(env={"MODE": "good"}, rollout={"canary": 1, "soak": "4s"}),
        "Applied",
        WORKLOADS,
        WORKLOADS,
    ),
    "halt": (staged(**FAULTS["pull"]), "Halted", MAX_ROLLOUTS, MAX_ROLLOUTS),
    "rollback": (
        staged(**FAULTS["pull"], rollout={"canary": 1, "onFailure": "Rollback"}),
        "RolledBack",
        1,
        0,
    ),
}


def deployments(kube):
    return wait_for(lambda: kube.list("Deployment"), "the API server", timeout=500)


def carrying(kube):
    return sum("podgraft.dev/record" in each["metadata"].get("annotations", {}) for each in deployments(kube))


def is_rolling(deployment):
    status = deployment["status"]
    counts = [status.get(field) for field in ("replicas", "updatedReplicas")]
    return status["observedGeneration"] != deployment["metadata"]["generation"] or counts != [1, 1]


def test_the_outcome_is_the_same_and_no_more_roll_at_once(private_cluster, tmp_path):
    admin, over, finished = private_cluster, threading.Event(), threading.Event()
    server = Server(install_rights(admin), tmp_path, f"--max-rollouts={MAX_ROLLOUTS}", "--lease-duration=6")
    kubes = {name: admin.new_namespace() for name in SCENARIOS}
    stage, hits, cycles, most_rolling = dict.fromkeys(SCENARIOS, "idle"), Counter(), Counter(), Counter()

    def deliver_and_remove(name):
        kube, (document, reason, touched, kept) = kubes[name], SCENARIOS[name]
        before = [each["metadata"]["generation"] for each in deployments(kube)]
        stage[name] = "delivery"
        wait_for(lambda: kube.apply(document), "the graft to be stored", timeout=500)
        if reason == "Applied":
            wait_reason(kube, document, "Applied", "Applied")
        else:
            wait_at_rest(kube, document, reason)
        writes = [
            each["metadata"]["generation"] - old for each, old in zip(deployments(kube), before, strict=True)
        ]
        assert (sum(map(bool, writes)), sum(writes), carrying(kube)) == (touched, 2 * touched - kept, kept), (
            name
        )
        stage[name] = "removal"
        wait_for(lambda: not kube.delete("Graft", "g"), "the graft to be deleted", timeout=500)
        wait_for(lambda: not carrying(kube), f"the removal in {name}", timeout=500)
        wait_well(kube)
        cycles[name] += 1

    def repeat(name):
        try:
            deliver_and_remove(name)
            while not over.is_set() and OUTAGES > 2:
                deliver_and_remove(name)
        except BaseException:
            over.set()
            raise

    def versions():
        return [each["metadata"]["resourceVersion"] for kube in kubes.values() for each in deployments(kube)]

    def count_rolling():
        while not finished.wait(0.3):
            for name, kube in kubes.items():
                with suppress(ApiError, ConnectionError):
                    rolling = list(filter(is_rolling, kube.list("Deployment")))
                    most_rolling[name] = max(most_rolling[name], len(rolling))
                    if len(rolling) > MAX_ROLLOUTS:
                        print(f"too many roll in {name}: {rolling}; pods: {kube.list('Pod')}", flush=True)

    server.start(wait=False)
    for kube in kubes.values():
        start(kube, [app(workloads.deployment, f"web-{n}") for n in range(WORKLOADS)])
    moments = random.Random(0)
    with ThreadPoolExecutor(len(SCENARIOS) + 1) as pool:
        counter, runs = pool.submit(count_rolling), [pool.submit(repeat, name) for name in SCENARIOS]
        try:
            for number in range(OUTAGES):
                wait_for(lambda: server.metric("podgraft_leader"), "a leader", timeout=500)
                # Without progress in between, all outages would hit the same moment.
                seen = versions()
                wait_for(
                    lambda seen=seen: over.is_set() or versions() != seen or all(r.done() for r in runs),
                    timeout=500,
                )
                if over.wait(moments.uniform(0, 6)):
                    break
                hits.update(f"{name} {now}" for name, now in stage.items())
                print(f"outage {number + 1}: {stage}, cycles {dict(cycles)}", flush=True)
                if number % 3 == 1:
                    admin.restart_apiserver()
                else:
                    server.process.kill()
                    server.process.wait()
                    server.start(wait=False)
            over.set()
            for run in runs:
                run.result()
        finally:
            over.set()
            finished.set()
        counter.result()
    print(f"outages by stage: {dict(hits)}; cycles: {dict(cycles)}; most rolling: {dict(most_rolling)}")
    assert max(most_rolling.values()) == MAX_ROLLOUTS, most_rolling
    assert [line for line in server.logs() if line["level"] == "error"] == []
