"""JMESPath, as Kyverno evaluates it, translated to CEL. The `jmespath` library does the parsing."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from podgraft.convert.grafts.formula import FALSE, TRUE, any_of, atom, shortened
from podgraft.convert.grafts.terms import (
    Entries,
    Term,
    child,
    concatenated,
    constant,
    entries_of,
    entry_at,
    list_of,
    maybe,
)
from podgraft.convert.kyverno import functions
from podgraft.convert.kyverno.cases import (
    ABSENT,
    FAILED,
    NULL,
    Case,
    Cases,
    always,
    as_one,
    combined,
    either,
    flag,
    holds,
    is_true,
    lenient,
    merged,
    then,
)
from podgraft.convert.source import CannotImportError
from podgraft.kube.fields.shapes import ANY, Form

MAX_LENGTH = 2000
# Stands for a variable inside a text, between two characters that Unicode keeps for private use.
MARK = re.compile("\ue000([0-9]+)\ue001")
# The members of a mapping that stand for any key that is not fixed text, and for all of its values.
ANY_KEY, ALL_VALUES = "{{}}", "*"

_MAX_DEPTH = 40
_SIGNS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_Node = dict[str, Any]


def mapping_of(name: str, members: Mapping[str, Callable[..., Cases]]) -> Term:
    """A mapping that only Kyverno has, such as `request`."""
    return Term(name, ANY, members=members)


class Translator:
    """Translates one expression. `marks` are the values of the variables that were nested in it."""

    def __init__(self, marks: list[Cases]) -> None:
        self._marks, self._depth = marks, 0

    def translate(self, source: str, root: Term) -> Cases:
        if len(source) > MAX_LENGTH:
            raise CannotImportError(
                f"an expression is longer than {MAX_LENGTH} characters, which is the limit"
            )
        try:
            tree = jmespath.compile(source.strip()).parsed
        except (JMESPathError, RecursionError):
            shown = MARK.sub("{{…}}", source.strip())
            raise CannotImportError(f"cannot read the expression {shown}", "correct or simplify it") from None
        return self._visit(dict(tree), root)

    def text(self, text: str) -> Cases:
        """A text with marks in it."""
        pieces = [
            self._marks[int(p)] if n % 2 else always(constant(p)) for n, p in enumerate(MARK.split(text))
        ]
        return combined(pieces, lambda *terms: always(concatenated(terms)))

    def _visit(self, node: _Node, current: Term) -> Cases:
        method = getattr(self, f"_{node['type']}", None)
        if method is None or self._depth > _MAX_DEPTH:
            raise CannotImportError(f"JMESPath's {node['type'].replace('_', ' ')} has no counterpart here")
        self._depth += 1
        cases: Cases = method(node, current)
        self._depth -= 1
        return cases

    def _current(self, node: _Node, current: Term) -> Cases:
        return always(current)

    _identity = _current

    def _literal(self, node: _Node, current: Term) -> Cases:
        if isinstance(node["value"], str):
            return self.text(node["value"])
        if "\\ue000" in ascii(node["value"]):
            raise CannotImportError("a variable stands inside a JSON literal")
        return always(constant(node["value"]))

    def _field(self, node: _Node, current: Term) -> Cases:
        return then(self.text(node["value"]), lambda key: field_of(current, key))

    def _subexpression(self, node: _Node, current: Term) -> Cases:
        cases = always(current)
        for step in node["children"]:
            cases = then(cases, lambda term: self._visit(step, term))  # noqa: B023
        return cases

    _index_expression = _subexpression

    def _pipe(self, node: _Node, current: Term) -> Cases:
        left, right = node["children"]
        return lenient(then(lenient(self._visit(left, current)), lambda term: self._visit(right, term)))

    def _index(self, node: _Node, current: Term) -> Cases:
        if current.type != "list":
            return always(NULL)
        if node["value"] < 0:
            raise CannotImportError("an index from the end has no counterpart here")
        entry = entry_at(entries_of(current), node["value"])
        # Splitting gives at least one part.
        is_first_part = node["value"] == 0 and current.origin is not None and current.origin[0] == "split"
        return always(entry) if is_first_part else either(entry.present, entry, NULL)

    def _or_expression(self, node: _Node, current: Term) -> Cases:
        return self._short_circuit(node, current, stops_at=True)

    def _and_expression(self, node: _Node, current: Term) -> Cases:
        return self._short_circuit(node, current, stops_at=False)

    def _short_circuit(self, node: _Node, current: Term, *, stops_at: bool) -> Cases:
        left, right = (
            lenient(self._visit(node["children"][0], current)),
            self._visit(node["children"][1], current),
        )
        right = lenient(right) if stops_at else right

        def step(term: Term) -> Cases:
            stops = is_true(term) if stops_at else ~is_true(term)
            return [Case(stops, term), *(Case(~stops & condition, other) for condition, other in right)]

        return then(left, step)

    def _not_expression(self, node: _Node, current: Term) -> Cases:
        return then(lenient(self._visit(node["children"][0], current)), lambda term: flag(~is_true(term)))

    def _comparator(self, node: _Node, current: Term) -> Cases:
        def compare(left: Term, right: Term) -> Cases:
            if node["value"] in ("eq", "ne"):
                same = functions.is_same(left, right)
                return flag(same if node["value"] == "eq" else ~same)
            if (left.type, right.type) != ("integer", "integer"):
                return always(NULL)
            return flag(functions.ordered(left, _SIGNS[node["value"]], right))

        return combined([lenient(self._visit(side, current)) for side in node["children"]], compare)

    def _function_expression(self, node: _Node, current: Term) -> Cases:
        function = functions.by_name(node["value"], len(node["children"]))
        return combined([lenient(self._visit(argument, current)) for argument in node["children"]], function)

    def _projection(self, node: _Node, current: Term) -> Cases:
        left, right, *test = node["children"]

        def project(term: Term) -> Cases:
            return always(
                list_of(self._each(entries_of(term), right, *test)) if term.type == "list" else NULL
            )

        cases = self._visit(left, current)
        return then(_without_errors(cases) if test else lenient(cases), project)

    _filter_projection = _projection

    def _value_projection(self, node: _Node, current: Term) -> Cases:
        def project(term: Term) -> Cases:
            if term.type != "map":
                return always(NULL)
            if not term.members or ALL_VALUES not in term.members:
                raise CannotImportError("* over the values of a mapping has no counterpart here")
            values = term.members[ALL_VALUES]()[0].term
            return always(list_of(self._each(entries_of(values), node["children"][1])))

        return then(_without_errors(self._visit(node["children"][0], current)), project)

    def _each(self, entries: Entries, projected: _Node, test: _Node | None = None) -> Entries:
        tested = self._visit(test, entries.item) if test else always(constant(True))
        results = lenient(self._visit(projected, entries.item))
        keep = entries.keep & holds(tested)
        fails = [entries.keep & condition for condition, term in tested if term == FAILED]
        if shortened(any_of(*fails, *(keep & c for c, term in results if term == FAILED))) != FALSE:
            raise CannotImportError(
                "a filter fails on entries that lack a field", "give that field a fallback with ||"
            )
        values = [case for case in results if case.term not in (NULL, FAILED)]
        keep = shortened(keep & any_of(*(condition for condition, _ in values)))
        return entries._replace(item=as_one(values), keep=keep)

    def _flatten(self, node: _Node, current: Term) -> Cases:
        inner, holder = node["children"][0], always(current)
        if inner["type"] == "subexpression" and inner["children"][-1]["type"] == "multi_select_list":
            holder, inner = (
                self._subexpression({"children": inner["children"][:-1]}, current),
                inner["children"][-1],
            )
        if inner["type"] == "multi_select_list":
            return _without_errors(then(holder, lambda term: self._joined(inner["children"], term)))
        return then(_without_errors(self._visit(inner, current)), _flattened)

    def _joined(self, nodes: list[_Node], current: Term) -> Cases:
        """`[a, b][]`: the entries of several lists of one type."""
        # A pod has no ephemeral containers when it is created.
        cases = [case for node in nodes for case in self._visit(node, current) if case.term.type != "null"]
        if not cases or not all(t.type == "list" and t.is_field and c == t.present for c, t in cases):
            raise CannotImportError("[…][] can only join lists of the pod")
        lists = [entries_of(term) for _, term in cases]
        if len({each.item.shape.name for each in lists}) > 1:
            raise CannotImportError("[…][] joins lists of different types")
        source = lists[0].source if len(lists) == 1 else f"({' + '.join(each.source for each in lists)})"
        item = replace(lists[0].item, reads=frozenset().union(*(each.item.reads for each in lists)))
        places = tuple(place for each in lists for place in each.lists)
        reads = frozenset().union(*(each.reads for each in lists))
        return always(list_of(Entries(source, lists[0].variable, item, TRUE, places, reads)))


def _without_errors(cases: Cases) -> Cases:
    return merged(Case(condition, NULL if term.type == "null" else term) for condition, term in cases)


def _flattened(term: Term) -> Cases:
    if term.type != "list":
        return always(NULL)
    outer = entries_of(term)
    if outer.item.type != "list":
        return always(term)
    inner = entries_of(outer.item)
    if inner.keep != TRUE or inner.item.text != inner.variable:
        inner = entries_of(Term(outer.item.text, outer.item.shape, outer.item.reads))
    source = f"{list_of(outer).text}.flatten()"
    return always(
        list_of(
            Entries(source, inner.variable, inner.item, reads=outer.reads | outer.keep.reads | inner.reads)
        )
    )


def field_of(term: Term, key: Term) -> Cases:
    if term.members is not None:
        if not key.is_constant and ANY_KEY in term.members:
            return term.members[ANY_KEY](key)
        if key.is_constant and key.constant in term.members:
            return term.members[key.constant]()
        if key.is_constant and ANY_KEY in term.members:
            return term.members[ANY_KEY](key)
        if key.constant == "":
            # As in `|| ""`, where an empty text was meant.
            return always(ABSENT)
        name = ".".join(filter(None, [term.text, key.constant if key.is_constant else "{{…}}"]))
        raise CannotImportError(f"a graft has nothing like the variable {name}")
    if term.type != "map":
        return always(NULL)
    if term.is_constant and key.is_constant:
        return always(constant(term.constant[key.constant]) if key.constant in term.constant else ABSENT)
    if not key.is_constant:
        if term.shape.form is not Form.MAP:
            raise CannotImportError("a variable stands for the name of a field")
        optional, reads = f"{term.text}[?{key.text}]", term.reads | key.reads
        found = maybe(optional, term.shape.item, reads, atom(f"{optional}.hasValue()", reads))
    elif key.constant == "ephemeralContainers":
        return always(ABSENT)
    else:
        found = child(term, key.constant)
    return either(found.present, found, ABSENT)
