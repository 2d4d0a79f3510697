"""A Deployment with more pods than a test machine can run.

The API server is real. This stands in for the controllers and the kubelet, which it must not have.
"""

from tests.support.pod_identity import add_pod_identity
from tests.support.workloads import container, deployment


def _owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    return [reference | {key: owner["metadata"][key] for key in ("name", "uid")} | {"controller": True}]


def crowd(kube, name, pods):
    """Every pod is ready, and was edited at admission, which is the most work for `why`."""
    variables = [{"name": f"VAR_{number}", "value": str(number)} for number in range(10)]
    app = container(env=variables, envFrom=[{"configMapRef": {"name": name}}])
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"A": "1"}})
    workload = kube.create(deployment(name, pods, containers=[app]))
    spec, labels = workload["spec"]["template"]["spec"], {"app": name, "pod-template-hash": "abc"}
    revision = kube.create(
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": f"{name}-abc", "labels": labels, "ownerReferences": _owned_by(workload)},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        }
    )
    running = {"running": {"startedAt": "2100-01-01T00:00:00Z"}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{"name": "app", "ready": True, "image": app["image"], "state": running}],
    }
    for number in range(pods):
        metadata = {"name": f"{name}-abc-{number}", "labels": labels, "ownerReferences": _owned_by(revision)}
        kube.create(add_pod_identity({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        kube.patch("Pod", metadata["name"], {"status": status}, subresource="status")
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), pods)
    kube.patch("Deployment", name, {"status": {"observedGeneration": 1, **counts}}, subresource="status")
