"""Refusing a graft with `failurePolicy: Fail` that a pod's author could escape through a param.

The author may choose values. Choosing whether the graft applies, or what it applies to, would be a way out.
"""

from collections.abc import Iterable, Iterator, Mapping

from podgraft.engine.graft.cel.expressions import Expression
from podgraft.engine.graft.param_values import ParamUse
from podgraft.engine.graft.params import Param
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import Form, Shape

# Besides these, the fields that identify a list's entries, and those such as `secretName` and `topologyKey`.
_NAMING_FIELDS = ("name", "key", "except", "inherit", "position", "capabilities", "finalizers")


def check_no_escape(
    params: Iterable[Param],
    uses: Iterable[ParamUse],
    expressions: Iterable[Expression],
    parts: Mapping[str, Shape],
) -> None:
    """Raises GraftError at the first such param. `parts` has the shapes of the spec's fields."""
    from_pod = [param.name for param in params if "Pod" in param.sources]
    for name, position, choice in _choices(from_pod, uses, expressions, parts):
        if choice:
            raise GraftError(
                position,
                f"with failurePolicy: Fail, the param {name} cannot choose {choice}: a pod's author sets it, "
                "and could escape the graft that way. A param with from: [Namespace] is allowed here",
            )


def _choices(
    names: list[str], uses: Iterable[ParamUse], expressions: Iterable[Expression], parts: Mapping[str, Shape]
) -> Iterator[tuple[str, Position, str | None]]:
    """Each use of these params, with what it chooses if that is more than a value."""
    for use in uses:
        for name in filter(names.__contains__, use.names):
            yield name, use.position, _choice(use.position, parts, computed=False)
    for expression in expressions:
        position = expression.position
        for name in (name for name in names if expression.may_read("params", name)):
            if position[-1] == "cel":
                yield name, position, _choice(position[:-1], parts, computed=True)
            else:
                yield name, position, f"{'whether' if position[-1] == 'when' else 'where'} the graft applies"


def _choice(position: Position, parts: Mapping[str, Shape], *, computed: bool) -> str | None:
    """What a text at `position` chooses. Only an expression can give a flag's name as well as its value."""
    if position[1] == "remove":
        return "what is removed"
    shape, keys = parts[str(position[1])], tuple[str, ...]()
    for step in position[2:]:
        if shape.form is Form.STRUCT:
            if step in keys or step in _NAMING_FIELDS or str(step).endswith(("Name", "Key")):
                return "a name or a key"
            if step == "setArgs" and computed:
                return "a flag's name"
        shape, keys = shape.child(step), shape.keys
    return None
