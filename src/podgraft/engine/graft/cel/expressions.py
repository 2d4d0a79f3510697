"""A CEL expression of a graft: compiled once when the graft is read, and evaluated for each object."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from podgraft.engine.graft.cel.text import EACH, Reads, fields_read, prepared
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape, shape_of
from podgraft.kube.fields.structure import unknown
from podgraft.kube.objects import Obj

MAX_EXPRESSION_LENGTH = 4096

_INSTALL = "this needs CEL, which is the extra cel: pip install '.[cel]' in a clone"
_ONLY_INSIDE = {
    "container": "an entry of containers or initContainers under template, defaults or remove",
    "image": "an entry of containers or initContainers under template, defaults or remove",
    "entry": "a list entry that has where",
}
_COMPILE_ERROR = re.compile(r"<input>:-?\d+:-?\d+: (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '([^']*)'")
_encode = msgspec.json.Encoder().encode


class ExpressionError(Exception):
    """An expression cannot be compiled, or fails on an object. `position` is its place in the graft."""

    def __init__(self, position: Position, reason: str) -> None:
        super().__init__(reason)
        self.position = position


def _struct(name: str, texts: Iterable[str], **others: Shape) -> Shape:
    shape = Shape(f"Cel{name}", Form.STRUCT)
    shape.fields = {**dict.fromkeys(texts, shape_of("string")), **others}
    return shape


IMAGE = _struct("Image", ("registry", "repository", "tag", "digest", "rest"))


def common_variables(params: Iterable[str]) -> dict[str, Shape]:
    """The variables that every expression has, with their shapes."""
    maps = dict.fromkeys(("labels", "annotations"), shape_of("{}string"))
    return {
        "pod": TEMPLATE,
        "workload": _struct(
            "Workload", ["kind"], metadata=_struct("Metadata", ["name", "namespace"], **maps)
        ),
        "namespaceObject": _struct("Namespace", [], metadata=_struct("Metadata", ["name"], **maps)),
        "params": _struct("Params", params),
    }


class Expression:
    """One compiled expression. Both compiling and evaluating raise ExpressionError."""

    def __init__(
        self, source: str, position: Position, variables: Mapping[str, Shape], *, strict: bool = True
    ) -> None:
        """Without `strict`, it may name pod fields that podgraft's table lacks."""
        self.source, self.position = source, position
        if len(source) > MAX_EXPRESSION_LENGTH:
            raise ExpressionError(position, f"an expression has at most {MAX_EXPRESSION_LENGTH} characters")
        try:
            from podgraft.engine.graft.cel import functions
        except ImportError:
            raise ExpressionError(position, _INSTALL) from None
        self._library = functions
        try:
            self._program = functions.environment(tuple(variables)).compile(prepared(source))
        except (RuntimeError, TypeError) as error:
            raise ExpressionError(position, _compile_error(str(error), source, variables)) from None
        try:
            self.reads = fields_read(source, variables, strict=strict)
        except ValueError as error:
            raise ExpressionError(position, str(error)) from None
        # "DYN" where only the object can tell.
        self.result_type = self._program.return_type().name()

    def may_read(self, *path: str) -> bool:
        """Whether the result can depend on what is at `path`, which starts with a variable's name."""
        node: Reads = self.reads
        for step in path:
            if node is None:
                return True
            if step not in node:
                return False
            node = node[step]
        return True

    def inputs(self, variables: Mapping[str, Any]) -> Obj:
        """The parts of the variables that it reads. Equal inputs give equal results."""
        return {name: _select(variables[name], reads) for name, reads in self.reads.items()}

    def evaluate(self, inputs: Obj) -> Any:
        try:
            result = self._program.eval(data=inputs)
            failed, value = result.type() == self._library.ERROR, result.plain_value()
        except (RuntimeError, TypeError, ValueError) as error:
            failed, value = True, str(error)
        if failed:
            raise ExpressionError(self.position, _runtime_error(str(value)))
        return self._library.plain(value)

    def holds(self, inputs: Obj) -> bool:
        return self.as_condition(self.evaluate(inputs))

    def as_condition(self, result: Any) -> bool:
        if not isinstance(result, bool):
            raise ExpressionError(self.position, "a condition must give true or false")
        return result


def _select(value: Any, reads: Reads) -> Any:
    """The parts of `value` that are read. A null counts as absent, as it does to the API server."""
    if reads is None:
        return _without_nulls(value) if type(value) is not str and b"null" in _encode(value) else value
    if isinstance(value, dict):
        return {
            key: _select(child, inner)
            for key, inner in reads.items()
            if (child := value.get(key)) is not None
        }
    return [_select(entry, reads.get(EACH)) for entry in value] if isinstance(value, list) else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(child) for key, child in value.items() if child is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value


def _compile_error(text: str, source: str, variables: Mapping[str, Shape]) -> str:
    reason = found[1] if (found := _COMPILE_ERROR.search(text)) else "it is not valid CEL"
    if not (undeclared := _UNDECLARED.match(reason)):
        return reason
    name = undeclared[1].partition(".")[0]
    if re.search(rf"\b{re.escape(name)}\s*\(", source):
        return f"unknown function {name!r}"
    if name in _ONLY_INSIDE:
        return f"{name} is known only inside {_ONLY_INSIDE[name]}"
    return unknown(name, variables, "variable")


def _runtime_error(text: str) -> str:
    """The library's message without its status code, and without the values that some messages quote."""
    reason = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", text.partition("\n")[0]).partition(" for '")[0]
    if reason.startswith("Key not found in map : "):
        return f"there is no {reason.partition(' : ')[2][:80]}: test for it with has() or .?"
    if reason.startswith("Unimplemented type"):
        return "it gives an optional: end it with .orValue(...)"
    return reason[:200]
