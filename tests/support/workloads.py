"""Small workloads that run on the test clusters and stop the moment they are told to."""

from typing import Any

from tests.support.images import BUSYBOX

Obj = dict[str, Any]

IDLE = "trap 'exit 0' TERM; sleep 86400 & wait"


def container(name: str = "app", script: str | None = None, **fields: Any) -> Obj:
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script or IDLE], **fields}


def template(name: str, **spec: Any) -> Obj:
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container()], **spec}}


def pod(name: str = "web", **spec: Any) -> Obj:
    made = template(name, **spec)
    return {"apiVersion": "v1", "kind": "Pod", **made, "metadata": {"name": name, **made["metadata"]}}


def unscheduled_pod(app: str) -> Obj:
    """It can be created any number of times, and never runs."""
    return pod(schedulerName="nobody") | {"metadata": {"generateName": f"{app}-", "labels": {"app": app}}}


def deployment(name: str = "web", replicas: int = 1, **spec: Any) -> Obj:
    return _workload("Deployment", name, spec, replicas=replicas)


def stateful_set(name: str = "web", replicas: int = 1, **spec: Any) -> Obj:
    return _workload("StatefulSet", name, spec, replicas=replicas, serviceName=name)


def daemon_set(name: str = "web", **spec: Any) -> Obj:
    return _workload("DaemonSet", name, spec)


def job(name: str = "work", **spec: Any) -> Obj:
    spec = {"restartPolicy": "Never", "containers": [container(script="true")], **spec}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": template(name, **spec)},
    }


def _workload(kind: str, name: str, pod_spec: Obj, **spec: Any) -> Obj:
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {**spec, "selector": {"matchLabels": {"app": name}}, "template": template(name, **pod_spec)},
    }
