"""Checking that the paths and values in a record fit a pod template.

Anyone who can edit a workload can edit its record. It is checked once, when it is read, so that the engine
can trust it, and an exception further on is a bug of podgraft's and not a damaged record.
"""

from typing import Any

import msgspec

from podgraft.engine.graft.claims import Claim, Op, is_container_path
from podgraft.engine.record.atomic_entries import is_atomic_entry
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path, format_path
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape
from podgraft.kube.fields.structure import check_structure


def check_value(path: Path, value: Any, *, required: bool = False) -> None:
    """Raise ValueError or FieldError unless `value` can stand at `path`. None stands for absent."""
    shape = _shape_at(path)
    if value is None and not required:
        return
    check_structure(value, shape, path)
    holder = TEMPLATE.at(path[:-1])
    if type(path[-1]) is Key and len(holder.keys) == 1 and identity(value, holder) != path[-1]:
        raise ValueError(f"{format_path(path)} holds another entry")


def check_claim(claim: Claim) -> None:
    """Raise ValueError or FieldError unless the claim's operation can work with its path and value."""
    path, value, shape = claim.path, claim.value, _shape_at(claim.path)
    match claim.op:
        case Op.REMOVE:
            fits = value is None or (isinstance(value, dict) and is_atomic_entry(path))
        case Op.INSERT:
            msgspec.convert(value, str | dict[str, str])
            fits = is_container_path(path) and bool(value)
        case Op.APPEND:
            entry = msgspec.convert(value, dict[str, str])
            fits = shape.name == "EnvVar" and entry.get("name") == path[-1]
            fits = fits and "append" in entry and bool(entry.get("separator"))
        case Op.APPEND_ARGS:
            msgspec.convert(value, list[str])
            fits = shape.name == "[]string"
        case Op.SET_ARG | Op.REMOVE_ARG:
            argument = msgspec.convert(value, dict[str, str | bool]).get("argument")
            fits = (
                isinstance(argument, str) and is_container_path(path[:-1]) and path[-1] in ("command", "args")
            )
        case Op.NARROW:
            msgspec.convert(value, dict[str, list[dict[str, Any]]])
            fits = shape.name == "NodeSelector"
        case Op.REWRITE:
            rules = msgspec.convert(value, list[dict[str, str]])
            fits = shape.name == "string" and all(rule.keys() >= {"from", "to"} for rule in rules)
        case Op.SET | Op.ENSURE | Op.INHERIT | Op.DEFAULT:
            check_value(path, value, required=True)
            fits = claim.op is not Op.INHERIT or (len(path) == 5 and is_container_path(path[:3]))
        case _:
            fits = True
    if not fits:
        raise ValueError(f"{claim.op} cannot apply to {format_path(path)}")


def _shape_at(path: Path) -> Shape:
    if len(path) < 1 or path[0] not in ("metadata", "spec"):
        raise ValueError("a path leads outside the pod template")
    shape = TEMPLATE
    for step in path:
        is_entry = type(step) is Key
        if shape.form is Form.SCALAR or (
            shape.form is not Form.ANY and is_entry != (shape.form is Form.LIST)
        ):
            raise ValueError(f"a pod has no {format_path(path)}")
        shape = shape.child(step)
    return shape
