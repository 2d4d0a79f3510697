"""What an object says about who deploys it and what they declared: last-applied and `managedFields`."""

from enum import Enum, auto
from typing import Any

import msgspec

from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.releases import LIST_KEYS
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape
from podgraft.kube.objects import VIEW_PATH, Obj, dig, template_path
from podgraft.kube.other_kinds import as_viewed

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HELM_RELEASE = "meta.helm.sh/release-name"

# Server-side apply manages each of these as one value. So it does any list without keys, and `nodeSelector`.
_ATOMIC_STRUCTS = frozenset(
    {"ConfigMapKeySelector", "FileKeySelector", "LabelSelector", "LocalObjectReference", "NodeSelector"}
    | {"ObjectFieldSelector", "ResourceFieldSelector", "SecretKeySelector", "TypedLocalObjectReference"}
)


def is_deployed_by_merging(obj: Obj) -> bool:
    """Whether someone deploys it with `kubectl apply`, server-side apply or Helm."""
    annotations = dig(obj, "metadata", "annotations") or {}
    entries = dig(obj, "metadata", "managedFields") or ()
    return LAST_APPLIED in annotations or HELM_RELEASE in annotations or any(map(is_apply_entry, entries))


def is_apply_entry(entry: Obj) -> bool:
    """Whether a `managedFields` entry is that of a server-side apply to the object itself."""
    return dig(entry, "operation") == "Apply" and not entry.get("subresource")


def last_applied(obj: Obj) -> Obj | None:
    """The manifest of the last client-side `kubectl apply`. None if there is none, or it is not JSON."""
    text = dig(obj, "metadata", "annotations", LAST_APPLIED)
    try:
        return (
            as_viewed(msgspec.json.decode(text, type=dict[str, Any]), obj) if isinstance(text, str) else None
        )
    except (msgspec.DecodeError, RecursionError):
        return None


def template_managers(obj: Obj) -> dict[int, Obj]:
    """By index, the `managedFields` entries that list part of the pod template."""
    steps = [f"f:{step}" for step in template_path(obj) or ()]
    entries = dig(obj, "metadata", "managedFields") or ()
    return {
        index: entry
        for index, entry in enumerate(entries)
        if isinstance(dig(entry, "fieldsV1", *steps), dict)
    }


def template_appliers(obj: Obj) -> dict[int, Obj]:
    """Those of `template_managers` who apply server-side."""
    return {index: entry for index, entry in template_managers(obj).items() if is_apply_entry(entry)}


def is_rollback_entry(entry: Obj) -> bool:
    """Whether it is the entry of `kubectl rollout undo`. kubectl's other commands add their name to it."""
    return (entry.get("manager"), entry.get("operation")) == ("kubectl", "Update")


class Managed(Enum):
    """Whether a field manager has a path among its fields."""

    NO = auto()
    YES = auto()
    # It has a list or mapping around the path, as one value.
    AS_A_WHOLE = auto()


class FieldSet:
    """The fields of the pod template that one `managedFields` entry lists."""

    def __init__(self, obj: Obj, entry: Obj) -> None:
        self._root = dig(entry, "fieldsV1", *(f"f:{step}" for step in template_path(obj) or ()))
        self._is_custom = VIEW_PATH in obj
        self._lists: dict[int, Obj] = {}

    def find(self, path: Path) -> tuple[Managed, Path]:
        """Whether the manager has `path`, and the part of `path` that it has."""
        node, parent, shape = self._root, TEMPLATE, TEMPLATE
        for depth, step in enumerate(path):
            if depth and not node and _is_atomic(parent, path[depth - 1], shape):
                return Managed.AS_A_WHOLE, path[:depth]
            # In a custom resource, any list is atomic unless its schema gives it keys.
            if self._is_custom and type(step) is Key and not node:
                return Managed.AS_A_WHOLE, path[:depth]
            node = self._entries(node, shape).get(step) if type(step) is Key else node.get(f"f:{step}")
            if not isinstance(node, dict):
                return Managed.NO, ()
            parent, shape = shape, shape.child(step)
        return Managed.YES, path

    def _entries(self, node: Obj, shape: Shape) -> Obj:
        """A list's entries by identity. `managedFields` spells one as `k:{"name":"app"}`."""
        if id(node) not in self._lists:
            entries = self._lists[id(node)] = {}
            for key, inner in node.items():
                try:
                    entries[identity(msgspec.json.decode(key.removeprefix("k:")), shape)] = inner
                except msgspec.DecodeError:
                    continue
        return self._lists[id(node)]


def _is_atomic(parent: Shape, field: str, shape: Shape) -> bool:
    if shape.form is Form.LIST:
        return f"{parent.name}.{field}" not in LIST_KEYS
    return shape.name in _ATOMIC_STRUCTS or (parent.name, field) == ("PodSpec", "nodeSelector")
