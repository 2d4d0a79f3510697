"""Reading the parts of a graft that differ from object to object: params and CEL expressions.

Each expression is compiled and replaced by a numbered placeholder, `$(podgraft.cel.0)`. The spec then holds
only text in their places, so the usual checks run on it, and `engine/binding` fills it in for each object.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from podgraft.engine.graft import placeholders
from podgraft.engine.graft.cel.expressions import IMAGE, Expression, ExpressionError, common_variables
from podgraft.engine.graft.model import DynamicSpec, FailurePolicy
from podgraft.engine.graft.param_values import ParamUse, with_params
from podgraft.engine.graft.params import (
    DEFAULT_PATTERN,
    MAX_PARAMS,
    PARAM_SOURCES,
    Param,
    as_text,
    compile_pattern,
)
from podgraft.engine.graft.shape import GRAFT_TEMPLATE, TEMPLATE_PARTS, spec_shape
from podgraft.engine.graft.validation.param_escapes import check_no_escape
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.engine.graft.validation.spec import MAX_DEPTH, unknown
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import CONTAINER, STRUCTS, Form, Shape
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names

MAX_EXPRESSIONS = 256

_FILLED_PARTS = (*TEMPLATE_PARTS, "sidecars", "initContainers", "images")
# These decide which containers are meant, before any expression about one can be evaluated.
_CHOOSE_CONTAINERS = ("name", "except", "inherit", "position")
_PARAM_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,62}")
# An open `$(NAME` that is not escaped, right before a param.
_INSIDE_REFERENCE = re.compile(r"(?<!\$)(?:\$\$)*\$\([-.\w]*\$\(podgraft\.params\.")
# A param written as other tools would have it, such as `${podgraft.params.tag}` or `{{ params.tag }}`.
_MISWRITTEN_PARAM = re.compile(r"(?<!\$)(?:\$\(|\$?\{\{? ?\.?)(?:podgraft\.)?(params\.[\w-]+)")
_NOT_SCALARS = ("LIST", "BYTES", "DURATION", "TIMESTAMP", "TYPE", "optional")


def read_dynamic(spec: Obj, check: Callable[[Obj], None], *, cluster: bool, strict: bool) -> DynamicSpec:
    """Check a spec that may have params or expressions. Raises GraftError at the first mistake.

    `check` holds the rules for any spec. Without `strict`, expressions may name pod fields that are unknown.
    """
    check({"params": spec.get("params", {})})
    fails_closed = spec.get("failurePolicy") == FailurePolicy.FAIL
    params = _read_params(spec.get("params", {}), fails_closed)
    reader = _Reader(params, strict=strict)
    fields = {**spec_shape(cluster=cluster).fields, "remove": GRAFT_TEMPLATE}
    marked = dict(spec)
    for part, value in spec.items():
        if part in _FILLED_PARTS:
            marked[part] = reader.mark(value, fields[part], ("spec", part), reader.variables)
        elif any(map(placeholders.is_dynamic, placeholders.names_in(repr(value)))):
            raise GraftError(("spec", part), f"params are not filled in under {part}")
    when = dig(spec, "match", "when")
    condition = None if when is None else reader.condition(when, ("spec", "match", "when"), reader.variables)
    check(marked)
    if fails_closed:
        check_no_escape(params, reader.uses, filter(None, [condition, *reader.expressions]), fields)
    defaults = {param.name: param.default for param in params if param.default is not None}
    if defaults and reader.uses:
        try:
            check(with_params(marked, reader.uses, defaults))
        except GraftError as error:
            raise GraftError(error.path, f"with the params' defaults, {error.reason}") from None
    return DynamicSpec(marked, params, tuple(reader.uses), condition, tuple(reader.expressions), check)


def _read_params(raw: Obj, fails_closed: bool) -> tuple[Param, ...]:
    if len(raw) > MAX_PARAMS:
        raise GraftError(("spec", "params"), f"a graft has at most {MAX_PARAMS} params")
    return tuple(_read_param(name, param, fails_closed) for name, param in raw.items())


def _read_param(name: str, raw: Obj, fails_closed: bool) -> Param:
    path = ("spec", "params", name)
    if not _PARAM_NAME.fullmatch(name):
        raise GraftError(path, "a param's name is a letter, then letters, digits, _ or -")
    fields = [field for field in ("annotation", "label") if field in raw]
    if len(fields) != 1:
        raise GraftError(path, "give either annotation or label: the key that holds the value")
    field, default = fields[0], raw.get("default")
    if reason := names.bad_key(raw[field].lower() if field == "annotation" else raw[field]):
        raise GraftError((*path, field), reason)
    if raw.get("from") == []:
        raise GraftError((*path, "from"), "name Pod, Namespace or both")
    if not isinstance(default, str | int | None):
        hint = ": put it in quotes" if isinstance(default, float) else ""
        raise GraftError((*path, "default"), f"expected text, a whole number, true or false{hint}")
    if default is None and fails_closed:
        reason = "with failurePolicy: Fail it needs a default, or a pod could escape by leaving it out"
        raise GraftError(path, reason)
    try:
        fullmatch = compile_pattern(raw.get("pattern", DEFAULT_PATTERN))
    except ValueError as error:
        raise GraftError((*path, "pattern"), f"not a pattern that RE2 takes: {error}") from None
    text = None if default is None else as_text(default)
    if text and "pattern" in raw and fullmatch(text) is None:
        raise GraftError((*path, "default"), "the default does not match the pattern")
    return Param(name, field, raw[field], tuple(raw.get("from", PARAM_SOURCES)), text, fullmatch)


class _Reader:
    """Walks an unchecked spec, and collects its expressions and the places where it uses params."""

    def __init__(self, params: tuple[Param, ...], *, strict: bool) -> None:
        self.variables = common_variables(param.name for param in params)
        self.expressions: list[Expression] = []
        self.uses: list[ParamUse] = []
        self._names = [f"params.{param.name}" for param in params]
        self._strict = strict

    def mark(self, value: Any, shape: Shape, path: Position, variables: Mapping[str, Shape]) -> Any:
        """`value` with a placeholder for each expression. What is misshapen is left to the checker."""
        if len(path) > MAX_DEPTH:
            return value
        if isinstance(value, str):
            self._note_params(value, shape, path)
        elif isinstance(value, list):
            return [self._entry(entry, shape, (*path, n), variables) for n, entry in enumerate(value)]
        elif isinstance(value, dict) and "cel" in value and shape.form is Form.SCALAR:
            return self._value(value, path, variables)
        elif isinstance(value, dict):
            if value.keys() == {"cel"} and shape.form in (Form.LIST, Form.STRUCT):
                raise GraftError(path, "cel stands for one text, number or boolean, not a list or a mapping")
            return {key: self._field(key, child, shape, path, variables) for key, child in value.items()}
        return value

    def condition(self, source: Any, path: Position, variables: Mapping[str, Shape]) -> Expression:
        expression = self._compile(source, path, variables)
        if expression.result_type not in ("BOOL", "DYN"):
            raise GraftError(path, "a condition must give true or false")
        return expression

    def _field(
        self, key: Any, value: Any, shape: Shape, path: Position, variables: Mapping[str, Shape]
    ) -> Any:
        path = (*path, key)
        if any(map(placeholders.is_dynamic, placeholders.names_in(str(key)))):
            raise GraftError(path, "a param stands in a value, never in a key")
        expressions = len(self.expressions)
        marked = self.mark(value, shape.child(key), path, variables)
        chooses = shape.name in ("ContainerEdit", "NewContainer") and key in _CHOOSE_CONTAINERS
        if len(self.expressions) > expressions and (chooses or shape.name == "ImageRule"):
            raise GraftError(path, "an expression cannot stand here")
        return marked

    def _entry(self, entry: Any, shape: Shape, path: Position, variables: Mapping[str, Shape]) -> Any:
        is_container = shape.item.name == "ContainerEdit"
        if is_container:
            variables = {**variables, "container": CONTAINER, "image": IMAGE}
        if not isinstance(entry, dict) or "where" not in entry or shape.form is not Form.LIST:
            return self.mark(entry, shape.item, path, variables)
        rest = {key: child for key, child in entry.items() if key != "where"}
        if is_container:
            rest = {"name": "*", **rest}
        else:
            _check_picked_entry(rest, shape, path, variables)
            item = STRUCTS["EnvVar"] if shape.item.name == "GraftEnvVar" else shape.item
            variables = {**variables, "entry": item}
        where = self._placeholder(self.condition(entry["where"], (*path, "where"), variables))
        return {**self.mark(rest, shape.item, path, variables), "where": where}

    def _value(self, value: Obj, path: Position, variables: Mapping[str, Shape]) -> str:
        if len(value) > 1:
            raise GraftError(path, "cel stands alone: write {cel: EXPRESSION}")
        expression = self._compile(value["cel"], (*path, "cel"), variables)
        if expression.result_type.startswith(_NOT_SCALARS):
            hint = ": end it with .orValue(...)" if expression.result_type.startswith("optional") else ""
            raise GraftError((*path, "cel"), f"it must give text, a number, a boolean or null{hint}")
        return self._placeholder(expression)

    def _compile(self, source: Any, path: Position, variables: Mapping[str, Shape]) -> Expression:
        if not isinstance(source, str):
            raise GraftError(path, "expected a CEL expression, as text: put it in quotes")
        if placeholders.names_in(source):
            raise GraftError(path, "placeholders are not filled in here: use a variable, such as params.NAME")
        if len(self.expressions) >= MAX_EXPRESSIONS:
            raise GraftError(path, f"a graft has at most {MAX_EXPRESSIONS} expressions")
        try:
            return Expression(source, path, variables, strict=self._strict)
        except ExpressionError as error:
            raise GraftError(path, str(error)) from None

    def _placeholder(self, expression: Expression) -> str:
        self.expressions.append(expression)
        return placeholders.expression_placeholder(len(self.expressions) - 1)

    def _note_params(self, text: str, shape: Shape, path: Position) -> None:
        used = list(filter(placeholders.is_dynamic, placeholders.names_in(text)))
        for name in used:
            if name not in self._names:
                raise GraftError(path, unknown(name, [*placeholders.NAMES, *self._names], "placeholder"))
        for name in _MISWRITTEN_PARAM.findall(placeholders.fill_some(text, dict.fromkeys(used, ""))):
            if name in self._names:
                raise GraftError(path, f"this would stay as text: write $(podgraft.{name})")
        if used and placeholders.is_expanded(path) and _INSIDE_REFERENCE.search(text):
            raise GraftError(path, "a param cannot choose the variable that $(...) refers to")
        if used:
            self.uses.append(ParamUse(path, text, shape, tuple(name.partition(".")[2] for name in used)))


def _check_picked_entry(rest: Obj, shape: Shape, path: Position, variables: Mapping[str, Shape]) -> None:
    """The rules for a list entry with `where`. `rest` is what it has besides."""
    removes = path[1] == "remove"
    if path[1] not in TEMPLATE_PARTS:
        raise GraftError((*path, "where"), "where goes under template, defaults or remove")
    if "entry" in variables:
        raise GraftError((*path, "where"), "where cannot stand inside an entry that has where")
    if named := [key for key in rest if key in shape.keys]:
        raise GraftError((*path, named[0]), f"where picks the entries: test entry.{named[0]} in it instead")
    if rest and (not shape.keys or (removes and shape.item.whole)):
        raise GraftError(path, "entries of this list can only be removed whole: give where alone, in remove")
    if not rest and not removes:
        raise GraftError(path, "give the fields that the picked entries get")
    if "append" in rest:
        raise GraftError((*path, "append"), "append needs the variable's name, not where")
