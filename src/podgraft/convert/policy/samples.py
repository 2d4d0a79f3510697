"""Judging a graft's settings by themselves, in a pod that has nothing else."""

from typing import Any

from podgraft.convert.policy.marks import is_computed
from podgraft.convert.policy.settings import CannotExportError, Settings, built
from podgraft.engine.graft.claims import Leaf
from podgraft.engine.graft.model import NewContainer
from podgraft.kube.fields.paths import format_path
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation import REFUSED, FaultKind, faults, path_of

SECCOMP: Obj = {"seccompProfile": {"type": "RuntimeDefault"}}
NON_ROOT: Obj = {"runAsNonRoot": True}
RESTRICTED: Obj = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    **SECCOMP,
    **NON_ROOT,
}


def sample(settings: Settings, start: Obj) -> Obj:
    """A pod with only these settings. A container starts as `start`, and a computed value is left valid."""
    leaves: list[Leaf] = []
    for path, value, op in settings.leaves:
        if not (is_computed(value) and "resources" in path[:1]):
            leaves.append((path, _filled(value), op))
    container = {"name": "any", "image": "any", **start}
    if settings.container is None:
        return dict(built(leaves, settings.shape, {"spec": {"containers": [container]}}))
    container = built(leaves, settings.shape, container)
    volumes = [{"name": name} for name in {mount.get("name") for mount in container.get("volumeMounts", ())}]
    if isinstance(settings.container, NewContainer):
        app = {"name": "app", "image": "any", "securityContext": RESTRICTED}
        return {"spec": {"initContainers": [container], "containers": [app], "volumes": volumes}}
    return {"spec": {"containers": [container], "volumes": volumes}}


def _filled(value: Any) -> Any:
    if not is_computed(value):
        return value
    if isinstance(value, dict):
        return {key: _filled(child) for key, child in value.items()}
    return ["any"] if isinstance(value, list) else "any"


def check_valid(settings: Settings, version: Version) -> None:
    """Raises CannotExportError for values that only the pod's own could make valid."""
    pod = sample(settings, {})
    for fault in faults({"kind": "Pod"}, pod, version):
        if fault.kind in (*REFUSED, FaultKind.UNKNOWN_FIELD):
            path = path_of(pod, fault.position)
            place = settings.place(path[3:]) if settings.container else format_path(path)
            if any(is_computed(value) and settings.place(at) == place for at, value, _ in settings.leaves):
                raise CannotExportError(place, "a policy does not cover a placeholder in this value")
            raise CannotExportError(
                place, f"it is not valid by itself: {fault.reason}", "give the whole value"
            )
