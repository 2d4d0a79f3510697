"""Evaluating a graft's `where` and `{cel: ...}` for one object."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from podgraft.engine.binding.variables import Variables, image_parts
from podgraft.engine.graft.cel.expressions import Expression, ExpressionError
from podgraft.engine.graft.claims import Leaf, Op, default_leaves
from podgraft.engine.graft.model import ContainerEdit, Fragment, Graft, NewContainer
from podgraft.engine.graft.param_values import literal, typed
from podgraft.engine.graft.params import as_text
from podgraft.engine.graft.parts import LEAVES_OF
from podgraft.engine.graft.placeholders import expression_number, fill, has_expressions
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.limits import ValueCounter, cost_of_reading, size_of
from podgraft.engine.merge.expand import ContainerIndex
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Form, Shape
from podgraft.kube.fields.structure import type_mismatch
from podgraft.kube.objects import Obj
from podgraft.kube.pod.arguments import read_argument

# What a pod's author writes freely. Text made from it must not refer to a variable.
_DATA = (("params",), ("pod", "metadata"), ("workload",), ("namespaceObject",))


class _Scope(NamedTuple):
    """What the expressions and placeholders at one place in the graft stand for."""

    variables: Mapping[str, Any]
    placeholders: Mapping[str, str]
    # The container that is being edited, or nothing for the pod's own fields.
    root: Path = ()

    def with_variables(self, **more: Any) -> "_Scope":
        return self._replace(variables=ChainMap(more, self.variables))  # type: ignore[arg-type]


class _Pick(NamedTuple):
    """A list entry of the graft that has `where`. `path` leads to the list."""

    path: Path
    shape: Shape
    entry: Obj


class Evaluator:
    """Makes an ordinary graft from one with expressions. Raises ExpressionError or Refusal."""

    def __init__(
        self,
        graft: Graft,
        expressions: Sequence[Expression],
        variables: Variables,
        placeholders: Mapping[str, str],
        templates: Sequence[Obj],
        counter: ValueCounter,
    ) -> None:
        """`templates` has the object's own, then perhaps one that shows what the other grafts add to it."""
        self._graft, self._expressions, self._templates = graft, expressions, templates
        self._scope, self._counter = _Scope(variables, placeholders), counter
        # The results of the expressions that are the same for every container and entry.
        self._results: dict[Expression, Any] = {}
        self._index = ContainerIndex(templates[-1], {})
        self._index.include(templates[0])
        self._own_containers = [fill(new.name, placeholders) for new in graft.new_containers]
        # Entries that the graft names are not picked by its `where`, or a second pass would differ.
        self._named: set[Path] = set()
        self._picked: set[Path] = set()
        self._removed_volumes: set[str] = set()

    def graft(self) -> Graft:
        graft = self._evaluated()
        if self._picked.isdisjoint(self._named):
            return graft
        # A `where` picked an entry that a later part of the graft names. Now all the names are known.
        self._removed_volumes.clear()
        return self._evaluated()

    def _evaluated(self) -> Graft:
        graft = self._graft
        pod = [
            leaf
            for part, value in graft.pod.raw.items()
            for leaf in self._leaves(part, {part: value}, graft.pod, self._scope)
        ]
        edits = [resolved for edit in graft.edits for resolved in self._edits(edit)]
        return structs.replace(
            graft,
            pod=Fragment.of_leaves(pod),
            edits=(*edits, *self._unmounts()),
            new_containers=tuple(map(self._new_container, graft.new_containers)),
        )

    def _new_container(self, new: NewContainer) -> NewContainer:
        if not has_expressions(new.body.raw):
            return new
        scope = self._inside(("spec", new.field, Key(fill(new.name, self._scope.placeholders))))
        leaves = self._leaves("template", new.body.raw, new.body, scope)
        image = next((value for path, value, _ in leaves if path == ("image",)), "")
        return structs.replace(new, image=image.replace("$(", "$$("), body=Fragment.of_leaves(leaves))

    def _edits(self, edit: ContainerEdit) -> Iterator[ContainerEdit]:
        """One edit for each container that the graft's edit picks."""
        body, values = edit.body, self._scope.placeholders
        pattern = fill(edit.pattern, values)
        if is_glob(pattern):
            excepted = (*self._own_containers, *fill(list(edit.excepted), values))
            paths = self._index.glob(edit.field, pattern, excepted)
        else:
            paths = list(filter(None, [self._index.find(pattern)]))
        if not edit.where and not (body and has_expressions(body.raw)):
            for path in paths if body and edit.part != "remove" else ():
                self._note_named(body.leaves(self._inside(path).placeholders), path)  # type: ignore[union-attr]
            yield edit
            return
        if not paths and not is_glob(pattern):
            # The merge reports the container that is missing.
            yield structs.replace(edit, body=Fragment.of_leaves([]), where=None)
        for path in paths:
            container = self._first(path)
            image = image_parts(str(container.get("image") or ""))
            scope = self._inside(path).with_variables(container=container, image=image)
            if not edit.where or self._holds(edit.where, scope):
                leaves = body and Fragment.of_leaves(self._leaves(edit.part, body.raw, body, scope))
                yield structs.replace(edit, body=leaves, where=None, only=str(path[-1]))

    def _unmounts(self) -> Iterator[ContainerEdit]:
        """A volume that `where` removes takes its mounts along."""
        for name, path in self._index.paths.items() if self._removed_volumes else ():
            leaves: list[Leaf] = [
                ((field, Key(key)), None, Op.REMOVE)
                for field in ("volumeMounts", "volumeDevices")
                for key, use in self._entries((*path, field), CONTAINER.child(field)).items()
                if use.get("name") in self._removed_volumes
            ]
            if leaves:
                yield ContainerEdit(path[1], name, (), Fragment.of_leaves(leaves), "remove", only=name)

    def _inside(self, container: Path) -> _Scope:
        placeholders = {**self._scope.placeholders, "container": str(container[-1])}
        return _Scope(self._scope.variables, placeholders, container)

    def _leaves(self, part: str, raw: Obj, fragment: Fragment, scope: _Scope) -> list[Leaf]:
        picks: list[_Pick] = []
        if scope.root:
            value = self._filled(raw, CONTAINER, (), scope, picks) or {}
        else:
            value = {part: self._filled(raw[part], TEMPLATE, (), scope, picks) or {}}
        leaves = fragment.flatten(value)
        if part != "remove":
            self._note_named(leaves, scope.root)
        return leaves + [leaf for pick in picks for leaf in self._picked_leaves(part, pick, scope)]

    def _note_named(self, leaves: list[Leaf], root: Path) -> None:
        self._named.update(root + path for path, _, _ in leaves if type(path[-1]) is Key)

    def _picked_leaves(self, part: str, pick: _Pick, scope: _Scope) -> Iterator[Leaf]:
        shape, fields = pick.shape, {key: value for key, value in pick.entry.items() if key != "where"}
        for key, entry in self._entries(scope.root + pick.path, shape).items():
            path, inner = (*pick.path, Key(key)), scope.with_variables(entry=entry)
            if scope.root + path in self._named or not self._holds(pick.entry["where"], inner):
                continue
            self._picked.add(scope.root + path)
            if not fields and shape.whole:
                yield pick.path, {"argument": key, "exact": True}, Op.REMOVE_ARG
            elif not fields:
                self._removed_volumes.update([key] if pick.path == ("spec", "volumes") else ())
                yield path, None, Op.REMOVE
            elif not (value := self._filled(fields, shape.item, path, inner, [])):
                continue
            elif part == "template" and shape.item.whole:
                rivals = ("value", "valueFrom") if value.keys() & {"value", "valueFrom"} else ()
                yield path, {**{k: v for k, v in entry.items() if k not in rivals}, **value}, Op.SET
            elif part == "defaults":
                for field, child in value.items():
                    if field != "value" or not entry.get("valueFrom"):
                        yield from default_leaves(child, shape.item.child(field), (*path, field))
            else:
                yield from LEAVES_OF[part](value, shape.item, path)

    def _filled(self, value: Any, shape: Shape, path: Path, scope: _Scope, picks: list[_Pick]) -> Any:
        """`value` with its expressions evaluated, or None if that leaves nothing. Fills `picks`."""
        if isinstance(value, str):
            number = expression_number(value)
            if number is None:
                return fill(value, scope.placeholders, path)
            return self._scalar(self._expressions[number], shape, path, scope)
        if isinstance(value, list):
            entries = (self._filled_entry(entry, shape, path, scope, picks) for entry in value)
            return [entry for entry in entries if entry is not None] or (None if value else [])
        if not isinstance(value, dict):
            return value
        fields = {}
        for key, child in value.items():
            key = fill(key, scope.placeholders)
            child = self._filled(child, shape.child(key), (*path, key), scope, picks)
            # `emptyDir: {}` still says which kind of volume this is.
            if child is not None or (shape.name == "Volume" and key == "emptyDir"):
                fields[key] = {} if child is None else child
        return fields or (None if value else {})

    def _filled_entry(self, entry: Any, shape: Shape, path: Path, scope: _Scope, picks: list[_Pick]) -> Any:
        if not isinstance(entry, dict):
            return self._filled(entry, shape.item, path, scope, picks)
        if "where" in entry:
            picks.append(_Pick(path, shape, entry))
            return None
        keys = {key: entry[key] for key in shape.keys if key in entry}
        named = self._filled(keys, shape.item, path, scope, picks) or {}
        others = {key: child for key, child in entry.items() if key not in keys}
        rest = self._filled(others, shape.item, (*path, Key(identity(named, shape))), scope, picks)
        # Without its identity an entry is no entry, and a variable without its value would be set to "".
        if (
            len(named) < len(keys)
            or rest is None
            or (shape.item.name == "EnvVar" and rest.keys() == {"separator"})
        ):
            return None
        return {key: {**named, **rest}[key] for key in entry if key in named or key in rest} | rest

    def _scalar(self, expression: Expression, shape: Shape, path: Path, scope: _Scope) -> Any:
        value = self._result(expression, scope)
        if value is None:
            return None
        if not isinstance(value, str | int | float):
            raise ExpressionError(expression.position, "it must give text, a number, a boolean or null")
        if shape.name == "string" or shape.form is Form.ANY:
            value = as_text(value)
        if isinstance(value, str):
            is_data = any(expression.may_read(*source) for source in _DATA)
            value = typed(literal(value, path) if is_data else value, shape)
        if type_mismatch(value, shape) or (shape.choices and value not in shape.choices):
            expected = f"one of {', '.join(shape.choices)}" if shape.choices else f"of the type {shape.name}"
            raise ExpressionError(expression.position, f"its result is not {expected}")
        if path[-1] == "setArgs" and read_argument(value).flag is None:
            raise ExpressionError(expression.position, "its result is not of the form --flag=value")
        return value

    def _holds(self, where: str, scope: _Scope) -> bool:
        expression = self._expressions[expression_number(where) or 0]
        return expression.as_condition(self._result(expression, scope))

    def _result(self, expression: Expression, scope: _Scope) -> Any:
        if expression in self._results:
            return self._results[expression]
        inputs = expression.inputs(scope.variables)
        self._counter.add(self._graft.id, cost_of_reading(inputs))
        result = expression.evaluate(inputs)
        self._counter.add(self._graft.id, size_of([result]) - 1 if isinstance(result, str) else 0)
        if inputs.keys().isdisjoint(("container", "image", "entry")):
            self._results[expression] = result
        return result

    def _first(self, path: Path) -> Any:
        return next(filter(None, (get(template, path) for template in self._templates)))

    def _entries(self, path: Path, shape: Shape) -> dict[str, Any]:
        """A list's entries by identity: the object's own, and those that other grafts add."""
        found: dict[str, Any] = {}
        for template in self._templates:
            entries = {identity(entry, shape): entry for entry in get(template, path) or ()}
            found |= {key: entry for key, entry in entries.items() if key not in found}
        return found
