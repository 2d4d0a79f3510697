"""Comparing parts of a pod as Kubernetes would, and telling list entries apart by their identity.

`0.5` equals `500m`, and a field that holds its default equals one that is absent. Defaults serve only for
comparing: they are never written.
"""

from typing import Any

import msgspec

from podgraft.kube.config import env_source
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.images import is_floating
from podgraft.kube.syntax.quantities import millis

# By struct, the field that the API server fills in from another field when it is absent.
DERIVED = {
    "Container": "imagePullPolicy",
    "ImageVolumeSource": "pullPolicy",
    "PodSpec": "serviceAccount",
    "ResourceRequirements": "requests",
}
# The fields that those are filled in from.
DERIVED_FROM = ("limits", "image", "reference", "serviceAccountName")
_READ_FOR_DERIVED = frozenset({*DERIVED.values(), *DERIVED_FROM})


def same(left: Any, right: Any, shape: Shape = TEMPLATE) -> bool:
    if left is right or left == right:
        return True
    if type(left) is dict and type(right) is dict:
        # One side is often an edited copy of the other, and the fields that they share can be large.
        shared = {key for key, value in left.items() if right.get(key) is value} - _READ_FOR_DERIVED
        left, right = ({key: side[key] for key in side.keys() - shared} for side in (left, right))
    return bool(canonical(left, shape) == canonical(right, shape))


def canonical(value: Any, shape: Shape = TEMPLATE) -> Any:
    """A form without defaults or spellings, for comparing only. None stands for absent."""
    if isinstance(value, dict):
        fields = {}
        for key, child in value.items():
            if (child := canonical_field(child, shape, key)) is not None:
                fields[key] = child
        if shape.name in DERIVED:
            _drop_derived(fields, shape.name)
        return fields if fields or shape.form is not Form.MAP else None
    if isinstance(value, list):
        return [canonical(entry, shape.item) for entry in value] or None
    if shape.name == "quantity" and (amount := millis(value)) is not None:
        return amount
    return value


def canonical_field(value: Any, parent: Shape, key: str) -> Any:
    """The canonical form of one field, None where it holds its fixed default."""
    value = canonical(value, parent.child(key))
    return None if value in parent.defaults.get(key, ()) else value


def _drop_derived(fields: Obj, struct: str) -> None:
    key = DERIVED[struct]
    if key == "requests":
        limits, requests = fields.get("limits"), fields.get(key)
        if isinstance(limits, dict) and isinstance(requests, dict):
            fields[key] = {name: amount for name, amount in requests.items() if limits.get(name) != amount}
            if not fields[key]:
                del fields[key]
    elif key == "serviceAccount":
        if key in fields:
            fields.setdefault("serviceAccountName", fields.pop(key))
    elif isinstance(image := fields.get("image") or fields.get("reference"), str):
        default = "Always" if is_floating(image) else "IfNotPresent"
        if fields.get(key) == default:
            del fields[key]


def whole_identity(value: Any, shape: Shape) -> str:
    """A text that two values share only if they mean the same in every field."""
    return msgspec.json.encode(canonical(value, shape), order="sorted").decode()


def identity(entry: Any, shape: Shape) -> str:
    """What tells an entry from the others in a list of this shape."""
    keys = shape.keys
    if not keys or not isinstance(entry, dict):
        if isinstance(entry, str):
            return entry
        return whole_identity(entry, shape.item)
    if len(keys) == 1:
        return str(entry.get(keys[0]))
    if shape.item.name == "Toleration":
        value = "" if entry.get("operator") == "Exists" else f"={entry.get('value') or ''}"
        return f"{entry.get('key') or ''}{value}:{entry.get('effect') or ''}"
    if shape.item.name == "EnvFromSource":
        ref, prefix = env_source(entry)
        return f"{ref.kind}/{ref.name}/{prefix}".rstrip("/")
    return "/".join(str(entry.get(key) or shape.item.defaults.get(key, ("",))[0]) for key in keys)


def identities(entries: list[Any], shape: Shape) -> list[str]:
    if len(shape.keys) == 1:
        field = shape.keys[0]
        return [f"{e.get(field)}" if type(e) is dict else identity(e, shape) for e in entries]
    return [identity(entry, shape) for entry in entries]
