"""The part of JSON Patch (RFC 6902) that plans use: add, remove and replace."""

from collections.abc import Iterable, Sequence
from typing import Any

from podgraft.kube.objects import Obj, dig

Patch = list[Obj]


def escaped(step: str | int) -> str:
    """One step of a JSON pointer."""
    return str(step).replace("~", "~0").replace("/", "~1")


def format_pointer(position: Iterable[str | int]) -> str:
    return "".join([f"/{escaped(step)}" for step in position])


def parse_pointer(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def annotation_operation(obj: Obj, key: str, text: str | None) -> Obj:
    """The operation that sets one of the object's annotations, or for None removes it."""
    path: tuple[str, ...] = ("metadata", "annotations", key)
    if text is None:
        return {"op": "remove", "path": format_pointer(path)}
    value: object = text
    while dig(obj, *path[:-1]) is None:
        path, value = path[:-1], {path[-1]: value}
    return {"op": "add", "path": format_pointer(path), "value": value}


def apply_patch(obj: Obj, patch: Iterable[Obj]) -> Obj:
    """The patched object. `obj` is left as it is, and shares the untouched parts."""
    for operation in patch:
        obj = _apply(obj, parse_pointer(operation["path"]), operation)
    return obj


def _apply(node: Any, steps: Sequence[str], operation: Obj) -> Any:
    node = node.copy()
    key: Any = steps[0]
    if isinstance(node, list):
        key = len(node) if key == "-" else int(key)
    if len(steps) > 1:
        node[key] = _apply(node[key], steps[1:], operation)
    elif operation["op"] == "remove":
        del node[key]
    elif operation["op"] == "add" and isinstance(node, list):
        node.insert(key, operation["value"])
    else:
        node[key] = operation["value"]
    return node
