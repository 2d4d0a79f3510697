"""Placeholders such as `$(podgraft.workload)`: finding them in a graft's text, and filling them in."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

NAMES = ("workload", "kind", "namespace", "container")

_MARK = "$(podgraft."
# Params, and the numbered places of expressions. `engine/binding` fills these in.
_PARAM, _EXPRESSION = "params.", "cel."
# `$$` is matched first, so that an escaped placeholder is passed over.
_PLACEHOLDER = re.compile(r"\$\$(\(podgraft\.)?|\$\(podgraft\.([^)]*)\)")
# Kubernetes unescapes `$$(` in these itself. Doing it for it would turn the text into a reference.
_EXPANDED_BY_KUBERNETES = frozenset({"env", "command", "args", "appendArgs", "setArgs", "subPathExpr"})


def names_in(text: str) -> list[str]:
    return (
        [found[2] for found in _PLACEHOLDER.finditer(text) if found[2] is not None] if _MARK in text else []
    )


def has_placeholders(value: Any) -> bool:
    return _MARK in repr(value)


def is_dynamic(name: str) -> bool:
    """Whether the placeholder stands for a param or an expression."""
    return name.startswith((_PARAM, _EXPRESSION))


def expression_placeholder(number: int) -> str:
    return f"{_MARK}{_EXPRESSION}{number})"


def expression_number(text: str) -> int | None:
    """Which expression the whole text stands for, if any."""
    number = text.removeprefix(_MARK + _EXPRESSION)
    return int(number[:-1]) if len(number) < len(text) else None


def has_expressions(value: Any) -> bool:
    return _MARK + _EXPRESSION in repr(value)


def fill_some(text: str, values: Mapping[str, str]) -> str:
    """`text` with only these placeholders filled in, and its escapes left as they are."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[2], found[0]), text)


def fill(value: Any, values: Mapping[str, str], fields: tuple[str, ...] = ()) -> Any:
    """`value` with the placeholders in all its strings and keys filled in. `fields` lead to it."""
    if isinstance(value, dict):
        return {fill(key, values): fill(child, values, (*fields, key)) for key, child in value.items()}
    if isinstance(value, list):
        return [fill(entry, values, fields) for entry in value]
    if not isinstance(value, str) or _MARK not in value:
        return value

    def replace(found: re.Match[str]) -> str:
        if found[2] is None:
            return _MARK if found[1] and not is_expanded(fields) else found[0]
        return values[found[2]]

    return _PLACEHOLDER.sub(replace, value)


def is_expanded(fields: Iterable[str | int]) -> bool:
    """Whether Kubernetes expands `$(NAME)` in the text at this path."""
    steps = set(fields)
    # The kubelet expands the command of a probe, but not that of a hook.
    return "lifecycle" not in steps and not steps.isdisjoint(_EXPANDED_BY_KUBERNETES)
