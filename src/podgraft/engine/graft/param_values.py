"""Putting values into a graft's spec as data: with the field's type, and never as a reference."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from podgraft.engine.graft import placeholders
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import Shape
from podgraft.kube.objects import Obj

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")
# Below these, a key called `env` or `args` is not the field of a container.
_NEVER_EXPANDED = frozenset({"metadata", "nodeSelector", "valueFrom", "volumes"})
_BOOLEANS = {"true": True, "false": False}


class ParamUse(NamedTuple):
    """One text of the spec that holds params. `position` starts with `spec`."""

    position: Position
    text: str
    shape: Shape
    names: tuple[str, ...]


def with_params(spec: Obj, uses: Iterable[ParamUse], values: Mapping[str, str]) -> Obj:
    """A copy of the spec with the params filled in. A text that needs one without a value stays as it is.

    Raises GraftError where a value would read as a placeholder.
    """
    filled: Obj = _copy(spec)
    for use in uses:
        if all(name in values for name in use.names):
            holder: Any = filled
            for step in use.position[1:-1]:
                holder = holder[step]
            holder[use.position[-1]] = typed(_fill(use, values), use.shape)
    return filled


def typed(text: str, shape: Shape) -> Any:
    """The text as the number or boolean that the field takes, if it spells one."""
    if shape.name in ("integer", "int-or-string") and _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return _BOOLEANS.get(text, text) if shape.name == "boolean" else text


def literal(text: str, position: Position) -> str:
    """Text that reaches the container as it is, also from a field in which Kubernetes expands `$(NAME)`."""
    expanded = "$" in text and placeholders.is_expanded(position) and _NEVER_EXPANDED.isdisjoint(position)
    return text.replace("$", "$$") if expanded else text


def _fill(use: ParamUse, values: Mapping[str, str]) -> str:
    given = {f"params.{name}": literal(values[name], use.position) for name in use.names}
    text = placeholders.fill_some(use.text, given)
    # The other placeholders are filled in later, and must be the graft's own.
    if placeholders.names_in(text) != [name for name in placeholders.names_in(use.text) if name not in given]:
        raise GraftError(use.position, "a param cannot hold a placeholder")
    return text


def _copy(value: Any) -> Any:
    """Unlike `deepcopy`, this separates parts that a YAML anchor shares."""
    if isinstance(value, dict):
        return {key: _copy(child) for key, child in value.items()}
    return [_copy(entry) for entry in value] if isinstance(value, list) else value
