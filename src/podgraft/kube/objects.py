"""Reads the parts of a Kubernetes object: its pod template, containers, controller and name.

Objects stay raw mappings, so that fields which podgraft does not know survive.
"""

from collections.abc import Iterator
from typing import Any

Obj = dict[str, Any]

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
CONTAINER_LISTS = ("initContainers", "containers")

_DEFAULT_GRACE_SECONDS = 30
_TEMPLATE = ("spec", "template")
_APPS = ("apps", "extensions")
# Kind: the API groups it has lived in, and the way to its pod template.
_TARGETS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Pod": (("",), ()),
    "PodTemplate": (("",), ("template",)),
    "ReplicationController": (("",), _TEMPLATE),
    "ReplicaSet": (_APPS, _TEMPLATE),
    "Deployment": (_APPS, _TEMPLATE),
    "StatefulSet": (_APPS, _TEMPLATE),
    "DaemonSet": (_APPS, _TEMPLATE),
    "Job": (("batch", "extensions"), _TEMPLATE),
    "CronJob": (("batch",), ("spec", "jobTemplate", *_TEMPLATE)),
    "Rollout": (("argoproj.io",), _TEMPLATE),
}
TARGET_KINDS = tuple(_TARGETS)
# From `Deployment.apps` to `Deployment`.
BUILT_IN_KINDS = {
    f"{kind}.{group}": kind for kind, (groups, _) in _TARGETS.items() for group in groups if group
}
# The key under which a view (see `other_kinds.py`) has the path to its template. It holds a tuple, which no
# parsed document can.
VIEW_PATH = "podgraft.dev/view-path"


def dig(value: Any, *keys: str) -> Any:
    """The value under `keys`, or None where a step is absent, null or not a mapping."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def qualified_kind(obj: Obj) -> str:
    """The kind of an object or owner reference as `match.kinds` has it: `Kind.group`, unless built in."""
    kind, group = str(obj.get("kind")), str(obj.get("apiVersion") or "").rpartition("/")[0]
    if kind == "DeploymentConfig" and not group:
        # OpenShift's older manifests say `apiVersion: v1`.
        group = "apps.openshift.io"
    if not group or "." in kind:
        return kind
    return BUILT_IN_KINDS.get(qualified := f"{kind}.{group}", qualified)


def shown_kind(obj: Obj) -> str:
    """The kind for messages and commands: with its group only where it would pass for a built-in one."""
    kind = str(obj.get("kind") or "").partition(".")[0]
    return qualified_kind(obj) if kind in _TARGETS or kind == "Service" else kind


def display_name(obj: Obj) -> str:
    """How every message names an object: `Deployment/shop/web`."""
    name = dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")
    parts = (shown_kind(obj), dig(obj, "metadata", "namespace"), name)
    # In a file a name can hold anything, and must not start a line of its own in a message.
    return "/".join([str(part) for part in parts if part]).replace("\n", "\\n")


def template_path(obj: Obj) -> tuple[str, ...] | None:
    """The way to the pod template: empty for a Pod, None for a kind that is not a target."""
    kind = obj.get("kind")
    if not isinstance(kind, str) or kind not in _TARGETS:
        return viewed if isinstance(viewed := obj.get(VIEW_PATH), tuple) else None
    groups, path = _TARGETS[kind]
    version = obj.get("apiVersion")
    # Other projects reuse these kind names (Volcano's Job, OpenKruise's StatefulSet).
    return path if not version or str(version).rpartition("/")[0] in groups else None


def pod_template(obj: Obj) -> Obj | None:
    """The mapping that holds the pod's `metadata` and `spec`. A Pod is its own template."""
    path = template_path(obj)
    if not path:
        return None if path is None else obj
    template = dig(obj, *path)
    return template if isinstance(template, dict) else None


def generation(obj: Obj) -> int:
    """0 for an object that has none."""
    return int(dig(obj, "metadata", "generation") or 0)


def controller_of(obj: Obj) -> Obj | None:
    """The owner reference that controls the object."""
    for owner in dig(obj, "metadata", "ownerReferences") or ():
        if isinstance(owner, dict) and owner.get("controller"):
            return owner
    return None


def workload_of(obj: Obj) -> tuple[str, str]:
    """Kind and name of the workload that an object stands for, told without asking the cluster."""
    owner = controller_of(obj) if obj.get("kind") == "Pod" else None
    if owner is None:
        name = dig(obj, "metadata", "name") or str(dig(obj, "metadata", "generateName") or "").rstrip("-")
        return qualified_kind(obj), str(name)
    kind, name = qualified_kind(owner), str(owner.get("name"))
    if kind == "ReplicaSet":
        for parent, key in (("Rollout", "rollouts-pod-template-hash"), ("Deployment", "pod-template-hash")):
            digest = dig(obj, "metadata", "labels", key)
            if digest and name.endswith(f"-{digest}"):
                return parent, name.removesuffix(f"-{digest}")
    return kind, name


def containers(template: Obj) -> Iterator[tuple[str, Obj]]:
    """Each container with the name of its list, in the order they start."""
    spec = template.get("spec") or {}
    for field in CONTAINER_LISTS:
        for container in spec.get(field) or ():
            yield field, container


def is_native_sidecar(field: str, container: Obj) -> bool:
    return field == "initContainers" and container.get("restartPolicy") == "Always"


def default_container(template: Obj) -> Obj | None:
    """The regular container that `kubectl logs` picks."""
    regular: list[Obj] = dig(template, "spec", "containers") or []
    chosen = dig(template, "metadata", "annotations", DEFAULT_CONTAINER)
    for container in regular:
        if container.get("name") == chosen:
            return container
    return regular[0] if regular else None


def grace_period(spec: Obj) -> int:
    """How many seconds the pod's containers get to stop."""
    seconds = spec.get("terminationGracePeriodSeconds")
    return seconds if type(seconds) is int else _DEFAULT_GRACE_SECONDS
