"""Serves a bootstrap that runs in the instance's own pod, where CloudNativePG up to 1.30 runs a Job.

Such a pod has one more init container, which is not part of what the operator compares later on. So what is
added here for its sake causes no rollout once the database runs.
"""

from podgraft.cnpg.operator.archiver import SIDECAR, SOCKET_MOUNT
from podgraft.kube.objects import Obj, dig

BOOTSTRAP_CONTAINER = "bootstrap-instance"


def _init_containers(obj: Obj) -> list[Obj]:
    return dig(obj, "spec", "initContainers") or []


def bootstraps(obj: Obj) -> bool:
    return any(container.get("name") == BOOTSTRAP_CONTAINER for container in _init_containers(obj))


def recovers_in_pod(cluster: Obj, obj: Obj) -> bool:
    """Whether this is the first pod of a Cluster that is bootstrapped by recovery, and does that itself."""
    is_recovered = dig(cluster, "spec", "bootstrap", "recovery") is not None
    return is_recovered and not dig(cluster, "status", "currentPrimary") and bootstraps(obj)


def reach_sidecar(pod: Obj) -> list[Obj]:
    """The JSON patch that starts the bootstrap container after the sidecar, and gives it the socket."""
    containers = _init_containers(pod)
    names = [container["name"] for container in containers]
    if BOOTSTRAP_CONTAINER not in names or SIDECAR not in names:
        return []
    place, sidecar = names.index(BOOTSTRAP_CONTAINER), names.index(SIDECAR)
    path, mounts = f"/spec/initContainers/{place}", containers[place].get("volumeMounts") or []
    patch: list[Obj] = []
    if all(mount["mountPath"] != SOCKET_MOUNT["mountPath"] for mount in mounts):
        patch.append({"op": "add", "path": f"{path}/volumeMounts", "value": [*mounts, SOCKET_MOUNT]})
    if place < sidecar:
        patch.append({"op": "move", "from": path, "path": f"/spec/initContainers/{sidecar}"})
    return patch
