"""Kyverno's variables: what a rule can read, and how `{{ }}` is filled in."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from podgraft.convert.grafts.formula import Place
from podgraft.convert.grafts.terms import (
    NAMESPACE,
    POD,
    TEXT,
    WORKLOAD_NAME,
    Entries,
    Term,
    child,
    constant,
    metadata_map,
)
from podgraft.convert.kyverno.cases import ABSENT, FAILED, Case, Cases, always, combined, either, merged, then
from podgraft.convert.kyverno.expressions import MARK, Translator, field_of, mapping_of
from podgraft.convert.kyverno.images import images
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.objects import template_path

_VARIABLE = re.compile(r"(?<!\\)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}")
_REFERENCE = re.compile(r"(?<!\\)\$\(.[^ ]*\)")
_MOST_VARIABLES = 200
_LOOKUPS = {
    "apiCall": "asks the API server",
    "configMap": "reads a ConfigMap",
    "globalReference": "reads a GlobalContextEntry",
    "imageRegistry": "asks a registry",
}
_Members = Mapping[str, Callable[..., Cases]]


def workload_map(name: str) -> Term:
    """The workload's own labels or annotations."""
    return metadata_map(f"workload.metadata.{name}", frozenset({("workload", name)}))


@dataclass(frozen=True)
class VariableScope:
    """The variables at one place in a rule."""

    members: _Members
    # What the context variables that were loaded so far have read. Kyverno loads each once, on first use.
    loaded: set[Place]
    # The `foreach` lists around this place, outermost first, and whether each is gone through backwards.
    loops: tuple[tuple[Entries, bool], ...] = ()

    def with_element(self, entries: Entries, *, backwards: bool) -> "VariableScope":
        element = dict.fromkeys(("element", f"element{len(self.loops)}"), lambda: always(entries.item))
        index = Term(f"elementIndex{len(self.loops)}", TEXT, members={}, origin=("index", entries.item))
        indexes = dict.fromkeys(("elementIndex", index.text), lambda: always(index))
        return VariableScope(
            {**self.members, **element, **indexes}, self.loaded, (*self.loops, (entries, backwards))
        )

    def with_context(self, context: Cursor) -> "VariableScope":
        scope = self
        for entry in context.entries()[: _MOST_VARIABLES + 1]:
            loader = cache(partial(scope._load, entry))
            scope = replace(scope, members={**scope.members, entry.at("name").text(): loader})
        return scope

    def _load(self, entry: Cursor) -> Cases:
        for kind, action in _LOOKUPS.items():
            if entry.at(kind).value is not None:
                raise entry.at(kind).refuse(
                    f"its context {action} ({kind}), and a graft reads only the "
                    "pod, its workload and its namespace",
                    "write the value into the graft or take it from a param, or leave this rule in Kyverno",
                )
        variable = entry.only(("name", "variable")).at("variable").only(("jmesPath", "value", "default"))
        path, value, default = map(variable.at, ("jmesPath", "value", "default"))
        with variable.blamed():
            cases = always(FAILED) if value.value is None else self.value(value)
            if path.value and value.value is None:
                cases = self.expression(path.text())
            elif path.value:
                cases = then(cases, lambda term: self.expression(path.text(), term))
            fallback = always(FAILED) if default.value is None else self.value(default)
            if value.value is not None and default.value is not None:
                raise variable.refuse("a variable has both a value and a default")
            cases = merged(
                Case(condition & inner, FAILED if result.type == "null" else result)
                for condition, term in cases
                for inner, result in (fallback if term.type == "null" else always(term))
            )
        self.loaded.update(place for case in cases for each in case for place in each.reads)
        return cases

    def expression(self, source: str, current: Term | None = None) -> Cases:
        """A bare expression, as in `list`. It may hold variables itself."""
        marks: list[Cases] = []
        return Translator(marks).translate(
            self.marked(source, marks), current or mapping_of("", self.members)
        )

    def marked(self, text: str, marks: list[Cases]) -> str:
        """`text` with a mark for each variable, whose value is added to `marks`. The innermost go first."""
        if found := _REFERENCE.search(text):
            reason = f"Kyverno reads {found[0]} as a reference to another part of the policy"
            raise CannotImportError(reason, "write the value out, or \\$( for a variable of the container")

        def mark(found: re.Match[str]) -> str:
            if len(marks) > _MOST_VARIABLES or found[1].strip() == "@" or found[1].startswith("-"):
                raise CannotImportError(f"{MARK.sub('{{…}}', found[0])[:80]} has no counterpart here")
            cases = Translator(marks).translate(found[1], mapping_of("", self.members))
            marks.append(cases)
            return f"\ue000{len(marks) - 1}\ue001"

        while (changed := _VARIABLE.sub(mark, text)) != text:
            text = changed
        return text.replace("\\{{", "{{").replace("\\$(", "$(")

    def value(self, cursor: Cursor) -> Cases:
        """A value of the policy. A variable that is the whole of a text keeps its type."""
        with cursor.blamed():
            if isinstance(cursor.value, str):
                marks: list[Cases] = []
                return filled(self.marked(cursor.value, marks), marks)
            if "{{" not in repr(cursor.value):
                return always(constant(cursor.value))
            if isinstance(cursor.value, dict):
                raise cursor.refuse("a mapping with variables in it is used as a value")
            return combined([self.value(entry) for entry in cursor.entries()], _list_of_texts)


def check_no_marks(rule: Cursor) -> None:
    """Refuse the character that marks a variable, also where a patch's text spells it as an escape."""
    if re.search(r"\\u(0000)?e000", ascii(rule.value), re.IGNORECASE):
        raise rule.refuse("it holds the character U+E000")


def filled(text: str, marks: list[Cases]) -> Cases:
    whole = MARK.fullmatch(text)
    return marks[int(whole[1])] if whole else Translator(marks).text(text)


def _list_of_texts(*terms: Term) -> Cases:
    if all(term.is_constant for term in terms):
        return always(constant([term.constant for term in terms]))
    raise CannotImportError("a list holds values that depend on the pod", "write one condition for each")


def root_scope(kind: str, operation: str, *, mutates_existing: bool) -> VariableScope:
    """The variables of a rule that has matched an object of this kind."""
    obj = _object(kind)
    request = {
        "object": lambda: always(obj),
        "namespace": lambda: always(NAMESPACE),
        "operation": lambda: always(constant(operation)),
        "kind": _only("request.kind", kind=constant(kind)),
    }
    members = {"request": lambda: always(mapping_of("request", request)), "images": lambda: always(images())}
    return VariableScope(members | ({"target": request["object"]} if mutates_existing else {}), set())


def _only(name: str, **members: Term) -> Callable[[], Cases]:
    return partial(always, mapping_of(name, {key: partial(always, term) for key, term in members.items()}))


def _object(kind: str) -> Term:
    """`request.object`, of which a graft sees the pod template and the name, labels and annotations."""
    members: dict[str, Callable[[], Cases]] = {"kind": partial(always, constant(kind))}
    metadata: dict[str, Callable[[], Cases]] = {"namespace": partial(always, NAMESPACE)}
    if kind == "Pod":
        own = child(POD, "metadata")
        for name in ("name", "generateName", "labels", "annotations", "ownerReferences", "finalizers"):
            metadata[name] = partial(field_of, own, constant(name))
        members["spec"] = partial(always, child(POD, "spec"))
    else:
        metadata["name"] = partial(always, WORKLOAD_NAME)
        for name in ("labels", "annotations"):
            metadata[name] = partial(either, workload_map(name).present, workload_map(name), ABSENT)
        path, inner = template_path({"kind": kind}) or (), POD
        for depth in range(len(path) - 1, 0, -1):
            inner = mapping_of(
                ".".join(("request.object", *path[:depth])), {path[depth]: partial(always, inner)}
            )
        members[path[0]] = partial(always, inner)
    members["metadata"] = partial(always, mapping_of("request.object.metadata", metadata))
    return mapping_of("request.object", members)
