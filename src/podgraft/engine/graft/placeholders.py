"""`$(podgraft.workload)` and its kin."""

import re
from collections.abc import Mapping
from typing import Any

NAMES = ("workload", "kind", "namespace", "container")

_MARK = "$(podgraft."
# `$$` is matched first, so that an escaped placeholder is passed over.
_PLACEHOLDER = re.compile(r"\$\$(\(podgraft\.)?|\$\(podgraft\.([^)]*)\)")
# Kubernetes unescapes `$$(` in these itself. Doing it for it would turn the text into a reference.
_EXPANDED_BY_KUBERNETES = frozenset({"env", "command", "args", "appendArgs", "subPathExpr"})


def names_in(text: str) -> list[str]:
    return (
        [found[2] for found in _PLACEHOLDER.finditer(text) if found[2] is not None] if _MARK in text else []
    )


def has_placeholders(value: Any) -> bool:
    return _MARK in repr(value)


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
            return _MARK if found[1] and not _is_expanded(fields) else found[0]
        return values[found[2]]

    return _PLACEHOLDER.sub(replace, value)


def _is_expanded(fields: tuple[str, ...]) -> bool:
    # The kubelet expands the command of a probe, but not that of a hook.
    return "lifecycle" not in fields and not _EXPANDED_BY_KUBERNETES.isdisjoint(fields)
