"""Writing conditions and edits as a graft's spec: plain fields where they will do, and CEL for the rest."""

import re
from collections.abc import Sequence
from typing import Any

from podgraft.convert.grafts.comparisons import as_glob, has_wildcard
from podgraft.convert.grafts.edits import ListEntry, Picked, PodEdit, Step, Verb
from podgraft.convert.grafts.formula import TRUE, Formula, PlainTest, all_of
from podgraft.convert.grafts.terms import NAMESPACE, Term
from podgraft.convert.source import CannotImportError
from podgraft.engine.graft.model import SIDECARS
from podgraft.engine.graft.validation.rules import OPERATING_SYSTEMS
from podgraft.kube.objects import CONTAINER_LISTS, Obj

_SELECTORS = ("selector", "namespaceSelector")
_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')


class _Branch(dict[Step, Any]):
    """A level of a graft's part while it is built, as opposed to a value that is a mapping."""


def spec_of(kinds: Sequence[str], when: Formula, edits: Sequence[PodEdit], *, cluster: bool) -> Obj:
    """`edits` are bound, and `when` stands for their own conditions too."""
    match = ({"kinds": list(kinds)} if kinds else {}) | _match(when, edits, cluster)
    spec: Obj = {"match": match}
    trees = {verb: _Branch() for verb in (Verb.REMOVE, Verb.DEFAULT, Verb.SET)}
    for edit in edits:
        if edit.verb is Verb.APPEND_ARGUMENTS:
            _holder(trees[Verb.SET], edit.path).setdefault("appendArgs", []).extend(edit.value)
        elif edit.verb is Verb.REMOVE:
            _holder(trees[Verb.REMOVE], edit.path)[edit.path[-1]] = True if edit.value is None else edit.value
        elif edit.verb is not Verb.ADD_CONTAINER:
            _holder(trees[edit.verb], edit.path)[edit.path[-1]] = edit.value
    spec |= {verb.value: _finished(tree) for verb, tree in trees.items() if tree}
    if added := [edit for edit in edits if edit.verb is Verb.ADD_CONTAINER]:
        # Left to itself, a graft adds no container to a Windows pod.
        match["os"] = list(OPERATING_SYSTEMS)
        spec |= _new_containers(added)
    return spec if match else {key: value for key, value in spec.items() if key != "match"}


def _holder(tree: _Branch, path: Sequence[Step]) -> _Branch:
    for step in path[:-1]:
        if tree.get(step) is True:
            # The parent is removed whole, so what is written to this one does not matter.
            return _Branch()
        if not isinstance(tree.setdefault(step, _Branch()), _Branch):
            if tree[step] != {}:
                raise CannotImportError("it edits a value that it has just written", "write that value once")
            tree[step] = _Branch()
        tree = tree[step]
    return tree


def _finished(value: Any) -> Any:
    if isinstance(value, _Branch):
        if any(
            isinstance(step, ListEntry) or (isinstance(step, Picked) and not step.lists) for step in value
        ):
            return [_entry(step, child) for step, child in value.items()]
        fields: Obj = {}
        for step, child in value.items():
            if isinstance(step, Picked):
                for field, choice in _container_choices(step):
                    fields.setdefault(field, []).append(choice | ({} if child is True else _finished(child)))
            else:
                fields[str(step)] = _finished(child)
        return fields
    if isinstance(value, dict):
        return {key: _finished(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_finished(entry) for entry in value]
    if isinstance(value, Term):
        if value.origin and value.origin[0] == "placeholders":
            return value.origin[1].constant
        return "$(podgraft.namespace)" if value == NAMESPACE else {"cel": _cel(_without_brackets(value.text))}
    if isinstance(value, str) and "$(podgraft." in value:
        raise CannotImportError("a graft would take the text $(podgraft.…) for a placeholder")
    return value


def _cel(text: str) -> str:
    """With single quotes where they will do, since YAML would escape double ones."""
    return _TEXT.sub(lambda found: found[0] if {"'", "\\"} & set(found[0]) else f"'{found[0][1:-1]}'", text)


def _without_brackets(text: str) -> str:
    """A term's text is bracketed so that it fits anywhere. Standing alone it need not be."""
    depth, in_text, escaped = 0, False, False
    for index, character in enumerate(text):
        if in_text:
            in_text, escaped = escaped or character != '"', not escaped and character == "\\"
        else:
            in_text, depth = character == '"', depth + (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < index == len(text) - 1 else text
    return text


def _entry(step: Step, child: Any) -> Any:
    rest = {} if child is True else _finished(child)
    if isinstance(step, Picked):
        return {"where": _cel(step.where.text), **rest}
    if not isinstance(step, ListEntry):
        raise CannotImportError(f"it uses a list as a mapping, at {step}", "correct it")
    return _finished(dict(step.keys)) | rest if step.keys else rest


def _container_choices(step: Picked) -> list[tuple[str, Obj]]:
    """A graft counts native sidecars among `containers`. Other tools count them among `initContainers`."""
    if step.name:
        where = {} if step.where == TRUE else {"where": _cel(step.where.text)}
        return [(step.lists[0], {"name": step.name, **where})]
    choice: Obj = {"name": "*"}
    excepted, rest = [], []
    for part in step.where.conjuncts():
        plain = _plain(part)
        names = list(map(as_glob, plain[0].values or ())) if plain and plain[0].subject == "container" else []
        if plain and names and plain[1]:
            excepted += names
        elif (
            len(names) == 1
            and has_wildcard(names[0])
            and choice["name"] == "*"
            and step.lists != ("initContainers",)
        ):
            choice["name"] = names[0]
        else:
            rest.append(part)

    def chosen(*more: str, **changes: str) -> Obj:
        but = {"except": [*excepted, *more]} if excepted or more else {}
        return choice | changes | but | ({"where": _cel(all_of(*rest).text)} if rest else {})

    if step.lists == ("containers",):
        return [("containers", chosen(SIDECARS))]
    if step.lists == ("initContainers",):
        return [("initContainers", chosen()), ("containers", chosen(name=SIDECARS))]
    return [(field, chosen()) for field in CONTAINER_LISTS]


def _new_containers(edits: list[PodEdit]) -> Obj:
    spec: Obj = {}
    for edit in edits:
        container, field = _finished(edit.value), "initContainers"
        plain = next(edit.places())[1] == "containers"
        if plain or container.get("restartPolicy") == "Always":
            mode, field = "Plain" if plain else "Native", "sidecars"
            if spec.setdefault("sidecarMode", mode) != mode:
                raise CannotImportError("it adds both a container and a native sidecar", "split it in two")
            if plain and "restartPolicy" in container:
                raise CannotImportError("a graft cannot add a container with its own restartPolicy")
            container.pop("restartPolicy", None)
        spec.setdefault(field, []).append(container)
    return spec


def _plain(formula: Formula) -> tuple[PlainTest, bool] | None:
    """The test without CEL that says the same, and whether it is negated."""
    if formula.operator != "||":
        return formula.plain and (formula.plain, formula.negated)
    tests = [part.plain for part in formula.parts if part.plain and part.plain.values and not part.negated]
    if len(tests) < len(formula.parts) or len({test[:2] for test in tests}) != 1:
        return None
    return tests[0]._replace(values=tuple(value for test in tests for value in test.values or ())), False


def _match(when: Formula, edits: Sequence[PodEdit], cluster: bool) -> Obj:
    match: Obj = {}
    # A graft may not change what its plain `match` tests. `when` may be made false by its own graft.
    own = {place for edit in edits for place in edit.places() if place[0] == "metadata"}
    rest = []
    for part in when.conjuncts():
        plain = _plain(part)
        changes = any(read[: len(place)] == place for read in part.reads for place in own)
        if (
            not plain
            or changes
            or (plain[0].subject.startswith("namespace") and not cluster)
            or not _lift(match, *plain)
        ):
            rest.append(part)
    return match | ({"when": _cel(all_of(*rest).text)} if rest else {})


def _lift(match: Obj, test: PlainTest, negated: bool) -> bool:
    """Add the test to `match`, if it has a field for that."""
    subject, key, values = test
    globs = list(map(as_glob, values or ()))
    if subject in ("names", "namespaces") and values:
        if negated:
            match.setdefault("exclude", {}).setdefault(subject, []).extend(globs)
        return negated or match.setdefault(subject, globs) == globs
    if subject == "annotations" and key and not negated and len(globs) < 2:
        glob = globs[0] if globs else "*"
        return bool(match.setdefault(subject, {}).setdefault(key, glob) == glob)
    if subject not in _SELECTORS or not key or any(map(has_wildcard, values or ())):
        return False
    selector = match.setdefault(subject, {})
    if values and len(values) == 1 and not negated and key not in selector.get("matchLabels", ()):
        selector.setdefault("matchLabels", {})[key] = values[0]
    else:
        operator = (("Exists", "DoesNotExist"), ("In", "NotIn"))[bool(values)][negated]
        listed = {"values": list(values)} if values else {}
        selector.setdefault("matchExpressions", []).append({"key": key, "operator": operator, **listed})
    return True
