"""Checks that a value has the types that its shape asks for, and words the error when it has not."""

from collections.abc import Collection
from typing import Any

from podgraft.kube.errors import InputError
from podgraft.kube.fields.paths import Position, format_path
from podgraft.kube.fields.shapes import METADATA, STRUCTS, TEMPLATE, Form, Shape
from podgraft.kube.objects import Obj, dig, template_path
from podgraft.kube.syntax.quantities import millis

_EXPECTED = {
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
    "int-or-string": "a number or a name",
    "quantity": "a quantity such as 500m or 1Gi",
}
_TYPES = {"string": (str,), "integer": (int,), "boolean": (bool,), "int-or-string": (int, str)}


class FieldError(InputError):
    """A bad value. `path` is its position, so that a caller who has the source can name the line."""

    def __init__(self, path: Position, reason: str) -> None:
        super().__init__(f"{format_path(path)}: {reason}" if path else reason)
        self.path = path
        self.reason = reason


def type_mismatch(value: Any, shape: Shape) -> str | None:
    """Why `value` itself, leaving its inside apart, is not of this shape."""
    if shape.form is Form.ANY:
        return None
    if shape.form is Form.SCALAR:
        fits = millis(value) is not None if shape.name == "quantity" else type(value) in _TYPES[shape.name]
        expected = _EXPECTED[shape.name]
    else:
        fits = isinstance(value, list if shape.form is Form.LIST else dict)
        expected = "a list" if shape.form is Form.LIST else "a mapping"
    if fits:
        return None
    if shape.name == "quantity" and isinstance(value, str):
        return f"expected {expected}, found {value[:40]!r}"
    hint = ": put it in quotes" if shape.name == "string" and isinstance(value, int | float) else ""
    return f"expected {expected}, found {_describe(value)}{hint}"


def closest(word: str, known: Collection[str]) -> str | None:
    """The known word that `word` is probably a misspelling of."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:100], spellings, 1, 0.75)
    return spellings[close[0]] if close else None


def unknown(word: str, known: Collection[str], what: str) -> str:
    """The message for a field or a value that is not among the `known`, with the likely remedy."""
    if close := closest(word, known):
        return f"unknown {what} {word!r}: did you mean {close!r}?"
    choices = f": use one of {', '.join(filter(None, known))}" if len(known) <= 12 else ""
    return f"unknown {what} {word!r}{choices}"


def check_structure(
    value: Any, shape: Shape = TEMPLATE, path: Position = (), *, strict: bool = False
) -> None:
    """Raise FieldError where a list, a mapping or a name is needed and something else stands.

    `strict` asks the same of every other value.
    """
    if not strict and shape.form is Form.SCALAR and path[-1] not in ("name", "image", "mountPath"):
        return
    if reason := type_mismatch(value, shape):
        raise FieldError(path, reason)
    if shape.form is Form.LIST:
        for index, entry in enumerate(value):
            check_structure(entry, shape.item, (*path, index), strict=strict)
    elif shape.form is Form.STRUCT or (strict and shape.form is Form.MAP):
        for key, child in value.items():
            if child is not None or (strict and key in shape.required):
                check_structure(child, shape.child(key), (*path, key), strict=strict)
        if shape.name in ("Container", "EnvVar", "Volume") and not value.get("name"):
            raise FieldError(path, "this entry needs a name")
        for field in shape.required if strict else ():
            if field not in value:
                raise FieldError(path, f"{field} is required")


def check_workload(obj: Obj, *, strict: bool = False) -> None:
    """`check_structure` for an object of a kind that has a pod template."""
    if obj.get("metadata") is not None:
        check_structure(obj["metadata"], METADATA, ("metadata",), strict=strict)
    holder, path = obj, template_path(obj) or ()
    for depth, step in enumerate(path, 1):
        if holder.get(step) is None:
            return
        if reason := type_mismatch(holder := holder[step], TEMPLATE):
            raise FieldError(path[:depth], reason)
    check_structure(holder, TEMPLATE, path, strict=strict)
    if path and obj["kind"] != "ReplicationController" and (selector := dig(obj, "spec", "selector")):
        check_structure(selector, STRUCTS["LabelSelector"], ("spec", "selector"), strict=True)


def _describe(value: Any) -> str:
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    names: dict[type, str] = {str: "text", list: "a list", dict: "a mapping"}
    # Only a caller of the Python API can bring another type, such as a client library's model.
    return "null" if value is None else names.get(type(value), f"a Python {type(value).__name__}")
