"""Values in CEL: constants, the fields of a pod, and lists of them.

The text of a term never fails. For an absent field it gives an empty value, and `present` tells the
two apart.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from podgraft.convert.grafts.formula import (
    ANY_ENTRY,
    FALSE,
    TRUE,
    Formula,
    Place,
    PlainTest,
    atom,
    check_length,
    shortened,
)
from podgraft.convert.source import CannotImportError
from podgraft.kube.fields.shapes import ANY, TEMPLATE, Form, Shape, shape_of

TEXT, NUMBER, FLAG = shape_of("string"), shape_of("integer"), shape_of("boolean")
# Marks the name of a variable that is not bound yet. `quoted` escapes it, so no user's text holds it.
UNBOUND = "\0"

_EMPTY = {"string": '""', "integer": "0", "boolean": "false", "quantity": '"0"', "list": "[]", "map": "{}"}
_ALWAYS_SET = {
    "Container": ("name", "image"),
    "EnvVar": ("name",),
    "PodSpec": ("containers",),
    "PodTemplateSpec": ("metadata", "spec"),
    "Volume": ("name",),
    "VolumeMount": ("name", "mountPath"),
}
_CEL_WORDS = frozenset({"in", "namespace", "null", "true", "false"})
_numbers = count()


class Entries(NamedTuple):
    """A list: `item` for each `variable` in `source` for which `keep` holds."""

    source: str
    variable: str
    item: "Term"
    keep: Formula = TRUE
    # The pod's lists that `source` joins.
    lists: tuple[Place, ...] = ()
    reads: frozenset[Place] = frozenset()
    # What holds wherever the list has an entry.
    present: Formula = TRUE


@dataclass(frozen=True)
class Term:
    """One value. Two terms with the same text are the same."""

    text: str
    shape: Shape = field(compare=False)
    reads: frozenset[Place] = field(default=frozenset(), compare=False)
    # The value itself, or `...` if it depends on the pod.
    constant: Any = field(default=..., compare=False)
    # For a field that may be absent: the CEL optional, and the condition that it has a value.
    optional: str = field(default="", compare=False)
    present: Formula = field(default=TRUE, compare=False)
    never_empty: bool = field(default=False, compare=False)
    # Whether it is a field of the pod, and so `reads` says which.
    is_field: bool = field(default=False, compare=False)
    plain: PlainTest | None = field(default=None, compare=False)
    entries: Entries | None = field(default=None, compare=False)
    # What it is derived from, and how, where that allows a shorter test.
    origin: "tuple[str, Term] | None" = field(default=None, compare=False)
    # For a mapping that CEL does not have as such: how to get each of its fields.
    members: Mapping[str, Callable[..., Sequence[Any]]] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        check_length(self.text)

    @property
    def type(self) -> str:
        """`null`, `list`, `map`, or the name of a scalar shape."""
        if self.constant is None:
            return "null"
        return {Form.LIST: "list", Form.SCALAR: self.shape.name}.get(self.shape.form, "map")

    @property
    def is_constant(self) -> bool:
        return self.constant is not ...


POD = Term("pod", TEMPLATE, frozenset({()}), is_field=True)
NAMESPACE = Term("namespaceObject.metadata.name", TEXT, never_empty=True, plain=PlainTest("namespaces"))
WORKLOAD_NAME = Term("workload.metadata.name", TEXT, never_empty=True, plain=PlainTest("names"))


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def constant(value: Any) -> Term:
    shapes = {str: TEXT, int: NUMBER, float: NUMBER, bool: FLAG, list: shape_of("[]any")}
    return Term(quoted(value), shapes.get(type(value), ANY), constant=value)


def derived(text: str, shape: Shape, *sources: Term | Formula) -> Term:
    return Term(text, shape, frozenset().union(*(source.reads for source in sources)))


def new_variable() -> str:
    return f"{UNBOUND}{next(_numbers)}{UNBOUND}"


def child(term: Term, key: str) -> Term:
    """A field of a struct, or a key of a map."""
    shape, base = term.shape.child(key), term.optional or term.text
    reads = frozenset((*place, key) for place in term.reads) if term.is_field else term.reads
    plain = term.plain and term.plain._replace(key=key)
    if term.shape.form is Form.MAP:
        optional, inside = f"{base}[?{quoted(key)}]", f"{quoted(key)} in {base}"
        text, opposite = (f"{optional}.hasValue()", "") if term.optional else (inside, f"!({inside})")
        present = atom(text, reads, opposite=opposite, needs=term.present, plain=plain)
        return maybe(optional, shape, reads, present, is_field=term.is_field, plain=plain)
    if key not in term.shape.fields:
        raise CannotImportError(f"podgraft knows no field {key} in a {term.shape.name}", "check its spelling")
    if term.text == "pod.metadata" and key in ("labels", "annotations"):
        return metadata_map(f"{base}.{key}", reads, "selector" if key == "labels" else key)
    if key in _ALWAYS_SET.get(term.shape.name, ()) and not term.optional:
        plain = PlainTest("container") if (term.shape.name, key) == ("Container", "name") else None
        return Term(f"{base}.{key}", shape, reads, never_empty=True, is_field=term.is_field, plain=plain)
    optional = f"{base}[?{quoted(key)}]" if key in _CEL_WORDS else f"{base}.?{key}"
    text = f"{optional}.hasValue()" if term.optional or key in _CEL_WORDS else f"has({base}.{key})"
    present = atom(text, _membership(reads, shape) if term.is_field else reads, needs=term.present)
    return maybe(optional, shape, reads, present, is_field=term.is_field)


def metadata_map(text: str, reads: frozenset[Place], subject: str = "") -> Term:
    """Labels or annotations, which CEL always has. `subject` is the field of `match` that tests them."""
    present = atom(f"size({text}) > 0", reads, opposite=f"size({text}) == 0")
    plain = PlainTest(subject) if subject else None
    return Term(text, shape_of("{}string"), reads, present=present, is_field=True, plain=plain)


def maybe(optional: str, shape: Shape, reads: frozenset[Place], present: Formula, **more: Any) -> Term:
    empty = _EMPTY.get(Term("", shape).type, '""')
    return Term(f"{optional}.orValue({empty})", shape, reads, optional=optional, present=present, **more)


def _membership(reads: frozenset[Place], shape: Shape) -> frozenset[Place]:
    """What tells which entries a list has. A change inside an entry does not."""
    if shape.form is not Form.LIST:
        return reads
    return frozenset((*place, ANY_ENTRY, *shape.keys[:1]) for place in reads)


def entries_of(term: Term) -> Entries:
    if term.entries:
        return term.entries
    variable = new_variable()
    if not term.is_field:
        shape = term.shape.item
        if term.is_constant:
            if len({type(entry) for entry in term.constant}) > 1:
                raise CannotImportError("a list of values of several types cannot be gone through")
            shape = constant(term.constant[0]).shape if term.constant else TEXT
        return Entries(term.text, variable, Term(variable, shape, term.reads), reads=term.reads)
    places = frozenset((*place, ANY_ENTRY) for place in term.reads)
    item = Term(variable, term.shape.item, places, is_field=True)
    lists = tuple(sorted(term.reads))
    return Entries(term.text, variable, item, TRUE, lists, _membership(term.reads, term.shape), term.present)


def macro(source: str, name: str, variable: str, body: str) -> str:
    """`source.name(x, body)`, with a short name for the variable that the body does not use yet."""
    words = set(re.findall(r"\w+", body))
    short = next(
        letter for letter in (*"xyzuvw", *(f"x{n}" for n in range(len(words) + 1))) if letter not in words
    )
    return f"{source}.{name}({short}, {body.replace(variable, short)})"


def list_of(entries: Entries) -> Term:
    source, variable, item, keep, _, reads, _ = entries
    text = source if keep == TRUE else macro(source, "filter", variable, keep.text)
    text = text if item.text == variable else macro(text, "map", variable, item.text)
    return Term(text, Shape("list", Form.LIST, item.shape), reads | keep.reads | item.reads, entries=entries)


def exists(entries: Entries, test: Formula, needs: Formula = TRUE) -> Formula:
    """Whether `test` holds for some entry. That can be so only if `needs` holds."""
    body, source = shortened(entries.keep & test, entries.present), entries.source
    needs &= entries.present if test == TRUE else entries.present & exists(entries, TRUE)
    if body == FALSE:
        return FALSE
    if body == TRUE:
        if source == "pod.spec.containers":
            return TRUE
        return atom(f"size({source}) > 0", entries.reads, opposite=f"size({source}) == 0", needs=needs)
    text = macro(source, "exists", entries.variable, body.text)
    # A test for the entry with a certain key does not depend on which other entries there are.
    keyed = not (body.operator or body.negated) and all(place[-2:-1] != (ANY_ENTRY,) for place in body.reads)
    keyed = keyed and {place[:-2] for place in body.reads} == set(entries.lists)
    return atom(text, body.reads if keyed else body.reads | entries.reads, needs=needs)


def entry_at(entries: Entries, index: int) -> Term:
    """The entry at an index from the start. It is absent past the end."""
    whole = list_of(entries)
    item, reads = entries.item, entries.reads | entries.keep.reads
    if whole.text == "pod.spec.containers" and index == 0:
        return replace(item, text=f"{whole.text}[0]")
    size = f"size({whole.text})"
    present = (
        exists(entries, TRUE)
        if index == 0
        else atom(f"{size} > {index}", reads, opposite=f"{size} <= {index}")
    )
    is_field = item.is_field and entries.keep == TRUE
    reads = item.reads if is_field else whole.reads
    return maybe(f"{whole.text}[?{index}]", item.shape, reads, present, is_field=is_field)


def as_text(term: Term) -> Term:
    if term.type == "string":
        return term
    if term.is_constant:
        return constant(json.dumps(term.constant, separators=(",", ":"), sort_keys=True))
    if term.type in ("list", "map"):
        raise CannotImportError("a list or a mapping is used as text")
    return derived(f"string({term.text})", TEXT, term)


def concatenated(pieces: Iterable[Term]) -> Term:
    terms = [as_text(piece) for piece in pieces if piece.constant != ""]
    if all(term.is_constant for term in terms):
        return constant("".join(term.constant for term in terms))
    if len(terms) == 1:
        return terms[0]
    joined = derived(f"({' + '.join(term.text for term in terms)})", TEXT, *terms)
    if all(term.is_constant or term == NAMESPACE for term in terms):
        plain = "".join(term.constant if term.is_constant else "$(podgraft.namespace)" for term in terms)
        return replace(joined, origin=("placeholders", constant(plain)))
    return joined
