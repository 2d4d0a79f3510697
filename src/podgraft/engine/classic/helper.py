"""Builds what the helper needs in a pod: its volume, its two containers, and the calls of `helper.sh`."""

import os
import re
from functools import cache

from podgraft.engine.graft.model import HELPER_CONTAINERS as HELPER_CONTAINERS
from podgraft.kube.objects import Obj, dig

# The first is the name of both the init container and the volume.
HELPER, WATCHER = HELPER_CONTAINERS
# In a wrapped command, the container's own words follow this one.
END_OF_WRAPPER = "--"

_ROOT = "/.podgraft"
_NOBODY = 65534
_WATCHER_RESOURCES = {"cpu": "100m", "memory": "64Mi"}


def busybox(container: str) -> str:
    return f"{_ROOT}/{container}/busybox"


def call(container: str, *words: str) -> list[str]:
    """The command line that runs a verb of the helper inside `container`."""
    return [busybox(container), "sh", f"{_ROOT}/{container}/helper.sh", *words]


def volume() -> Obj:
    return {"name": HELPER, "emptyDir": {}}


def mount(container: str, *, writable: bool = True) -> Obj:
    return {"name": HELPER, "mountPath": f"{_ROOT}/{container}"} | ({} if writable else {"readOnly": True})


def creation_mount(container: str) -> Obj:
    """A mount that shows the watcher when a container starts: the kubelet makes its subPath just before."""
    folder = f"{container}.created"
    return {"name": HELPER, "mountPath": f"{_ROOT}/{folder}", "subPath": folder, "readOnly": True}


def installer(image: str, sidecar: Obj, spec: Obj) -> Obj:
    script = f"{_ROOT}/{HELPER}/helper.sh"
    write_and_run = f'printf %s "$2" >{script} && exec /bin/busybox sh {script} install "$1"'
    return {
        "name": HELPER,
        "image": image,
        "command": ["/bin/busybox", "sh", "-c", write_and_run, HELPER, "$(PODGRAFT_POD_IP)"],
        "args": [_script()],
        "env": [{"name": "PODGRAFT_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        # What passes a quota and a LimitRange for the sidecar does so here, and an init container's
        # share is not added to the pod's.
        **_resources(sidecar, {}),
        "securityContext": _security_context(sidecar, spec),
        "volumeMounts": [mount(HELPER)],
    }


def watcher(image: str, sidecar: Obj, spec: Obj, apps: list[str]) -> Obj:
    verb = "watch" if spec.get("restartPolicy") == "Never" else "watch_success"
    return {
        "name": WATCHER,
        "image": image,
        "command": call(WATCHER, verb, " ".join(apps)),
        **_resources(sidecar, _WATCHER_RESOURCES),
        "securityContext": _security_context(sidecar, spec),
        "volumeMounts": [mount(WATCHER)],
    }


@cache
def _script() -> str:
    # Without pathlib, whose import would slow every command's start.
    with open(os.path.join(os.path.dirname(__file__), "helper.sh"), encoding="ascii") as file:
        lines = file.read().splitlines()
    code = "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))
    # The kubelet would expand `$(` and `$$` in an argument.
    return re.sub(r"\$\$|\$(?=\()", lambda found: found[0] * 2, code)


def _resources(sidecar: Obj, amounts: dict[str, str]) -> Obj:
    """Requests and limits for only the resources that the sidecar sets, so the pod keeps its QoS class."""
    resources = {}
    for kind in ("requests", "limits"):
        given = dig(sidecar, "resources", kind) or {}
        if chosen := {name: amounts.get(name, given[name]) for name in ("cpu", "memory") if name in given}:
            resources[kind] = chosen
    return {"resources": resources} if resources else {}


def _security_context(sidecar: Obj, spec: Obj) -> Obj:
    """Enough for the `restricted` level. The image's own user is root, so one has to be named."""
    user = dig(sidecar, "securityContext", "runAsUser") or dig(spec, "securityContext", "runAsUser")
    return {
        "runAsNonRoot": True,
        "runAsUser": user or _NOBODY,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
