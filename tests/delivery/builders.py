"""A StatefulSet and its pods as a cluster would show them, for tests that need no cluster."""

from datetime import UTC, datetime

from tests.support import workloads


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def pod_status(ready, since=1, **container):
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(since)}]
    containers = [{"name": "app", "restartCount": 0, "state": {"running": {}}, **container}]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": containers}


def crash(at):
    return {
        "terminated": {"exitCode": 1, "reason": "Error", "startedAt": stamp(at - 1), "finishedAt": stamp(at)}
    }


READY, STARTING = pod_status(True), pod_status(False)
CRASHING = pod_status(
    False, restartCount=2, state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=crash(2)
)


def running_stateful_set(**spec):
    workload = workloads.stateful_set()
    workload["metadata"] |= {"namespace": "shop", "uid": "w", "generation": 1}
    workload["spec"] |= spec
    return workload | {"status": {"observedGeneration": 1, "updateRevision": "new"}}


def pod_of(workload, status, revision="new"):
    owner = {"kind": "StatefulSet", "name": "web", "uid": workload["metadata"]["uid"], "controller": True}
    labels = {"app": "web", "controller-revision-hash": revision}
    metadata = {
        "name": "web-0",
        "namespace": "shop",
        "uid": "p",
        "labels": labels,
        "ownerReferences": [owner],
    }
    return workloads.pod() | {"metadata": metadata, "status": status}
