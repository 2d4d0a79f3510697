"""Reading the text of a CEL expression: which fields it reads, and whether they exist.

The CEL library sees a pod as untyped maps, so to it `has(entry.hostpath)` is merely false. Following each
chain of field names through the pod's shapes finds such typos. It also tells which parts of a pod the
library must be given, and converting the others would be most of an evaluation's time.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from podgraft.kube.fields.shapes import Form, Shape
from podgraft.kube.fields.structure import unknown

# The fields that are read below a value, as a tree. None means all of it.
Reads = dict[str, "Reads"] | None
# The step to every entry of a list.
EACH = "*"
# The function that gives a list as it is, and a map's keys sorted.
IN_ORDER = "podgraftInOrder"

_TOKEN = re.compile(
    r"""
    //[^\n]*
    | (?i:b?r|rb)(?:\"{3}.*?\"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')
    | [bB]?(?:\"{3}(?:\\.|[^\\])*?\"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | \w+ | \.\?? | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_DOTS = (".", ".?")
# Macros that use the entries of a list only through their variable.
_SCANS = ("all", "exists", "exists_one", "map")
# Macros whose variable is the content of an optional.
_UNWRAPS = ("optMap", "optFlatMap")
_BINDERS = (*_SCANS, *_UNWRAPS, "filter", "sortBy", "bind")
# Methods that give a list of entries of the list that they are called on.
_SAME_ENTRIES = ("filter", "sortBy", "slice", "reverse", "distinct")
_OPENERS = ("(", "[", "{")
_ENDS = (")", "]", "}", ",", "")
_QUOTED_NAME = re.compile(r"""(["'])([\w-]+)\1""")


class _Place(NamedTuple):
    """What a name stands for: the way to it from a variable, and its shape."""

    path: tuple[str, ...]
    shape: Shape


# The names in force. None is for a value of unknown shape.
_Scope = Mapping[str, _Place | None]


def prepared(source: str) -> str:
    """The expression as it is given to the library.

    `map` and `filter` go through a map's keys in sorted order, which the library would vary from one
    process to the next. `null` is made dynamic, so that `condition ? "text" : null` passes the type check.
    """
    tokens = tokens_of(source)
    words = [token[0] for token in tokens]
    pieces, done = [], 0
    for index, token in enumerate(tokens):
        after_dot = index > 0 and words[index - 1] in _DOTS
        if token[0] == "null" and not after_dot:
            pieces += [source[done : token.start()], "dyn(null)"]
            done = token.end()
        elif token[0] in ("map", "filter") and after_dot and words[index + 1 : index + 2] == ["("]:
            pieces += [source[done : token.start()], f"{IN_ORDER}()."]
            done = token.start()
    return "".join(pieces) + source[done:]


def fields_read(source: str, variables: Mapping[str, Shape], *, strict: bool) -> dict[str, Reads]:
    """What a valid expression reads of each variable.

    Raises ValueError for a field that the variable's shape lacks. Without `strict`, a pod may have any.
    """
    reader = _FieldReader(words_of(source), strict)
    reader.arguments({name: _Place((name,), shape) for name, shape in variables.items()})
    return reader.reads


class _FieldReader:
    """Goes through an expression's words once, knowing the shape of each value that comes from a variable.

    A value that is used in any way but by a field's name or a scan is read whole. What is made from it is
    still followed, to check the names.
    """

    def __init__(self, words: list[str], strict: bool) -> None:
        self.reads: dict[str, Reads] = {}
        self._words, self._at, self._strict = [*words, "", "", ""], 0, strict

    def arguments(self, scope: _Scope) -> _Place | None:
        """Read up to and with the closing bracket. Gives the place of the last argument."""
        place = self._expression(scope)
        while self._take() == ",":
            place = self._expression(scope)
        return place

    def _peek(self, ahead: int = 0) -> str:
        return self._words[self._at + ahead]

    def _take(self) -> str:
        self._at += 1
        return self._words[self._at - 1]

    def _expression(self, scope: _Scope) -> _Place | None:
        """Its place is known if it is one value, or a sum of lists of one kind."""
        places: list[_Place | None] = []
        while (word := self._peek()) not in _ENDS:
            if word in _OPENERS or (word != "in" and (len(word) > 1 or word.isalnum() or word == "_")):
                places.append(self._value(scope))
            elif self._take() != "+":
                places.append(None)
        kinds = {place and place.shape.name for place in places}
        return places[0] if len(kinds) == 1 else None

    def _value(self, scope: _Scope) -> _Place | None:
        """A name, a literal, a call or a bracket, with all the fields, indexes and methods behind it."""
        word, place = self._take(), None
        if word in _OPENERS:
            inner = self.arguments(scope)
            place = inner if word == "(" else None
        elif self._peek() == "(":
            self._take()
            self.arguments(scope)
        else:
            place = scope.get(word)
        while True:
            if self._peek() == "[":
                place = self._index(place, scope)
            elif self._peek() not in _DOTS or not self._peek(1).isidentifier():
                self._use(place)
                return place
            elif self._peek(2) == "(":
                place = self._method(place, scope)
            else:
                place = place and _field(place, self._peek(1), self._strict)
                self._at += 2

    def _index(self, place: _Place | None, scope: _Scope) -> _Place | None:
        self._at += 2 if self._peek(1) == "?" else 1
        name = _QUOTED_NAME.fullmatch(self._peek()) if self._peek(1) == "]" else None
        self.arguments(scope)
        if place and name and place.shape.form is Form.STRUCT:
            return _field(place, name[2], self._strict)
        self._use(place)
        return _entry(place) if place and place.shape.form in (Form.LIST, Form.MAP) else None

    def _method(self, place: _Place | None, scope: _Scope) -> _Place | None:
        method = self._peek(1)
        self._at += 3
        entry = _entry(place) if place and place.shape.form is Form.LIST else None
        if entry and method in _SCANS:
            _note(self.reads, entry.path, whole=False)
        else:
            self._use(place)
        if method in _BINDERS and self._peek(1) == ",":
            name, _ = self._take(), self._take()
            bound = self._expression(scope) if method == "bind" else place if method in _UNWRAPS else entry
            scope = {**scope, name: bound}
        last = self.arguments(scope)
        if method == "map" and last:
            return _Place(last.path, Shape(f"[]{last.shape.name}", Form.LIST, last.shape))
        if method in (*_UNWRAPS, "bind"):
            return last
        if method in ("orValue", "value") or (entry and method in _SAME_ENTRIES):
            return place
        return entry if method in ("first", "last") else None

    def _use(self, place: _Place | None) -> None:
        if place:
            _note(self.reads, place.path, whole=True)


def words_of(source: str) -> list[str]:
    """The expression's names, texts and signs, without its comments."""
    return [token[0] for token in tokens_of(source)]


def tokens_of(source: str) -> list[re.Match[str]]:
    """As `words_of`, each with its place in the text."""
    return [token for token in _TOKEN.finditer(source) if not token[0].startswith("//")]


def _entry(place: _Place) -> _Place:
    return _Place((*place.path, EACH), place.shape.item)


def _field(place: _Place, name: str, strict: bool) -> _Place:
    shape = place.shape
    if shape.form is Form.STRUCT and name not in shape.fields and (strict or shape.name.startswith("Cel")):
        raise ValueError(unknown(name, shape.fields, "param" if place.path == ("params",) else "name"))
    if shape.form in (Form.LIST, Form.SCALAR):
        kind = "a list" if shape.form is Form.LIST else "a single value"
        holder = next(step for step in reversed(place.path) if step != EACH)
        raise ValueError(f"{holder} is {kind}, and has no field {name!r}")
    return _Place((*place.path, name), shape.child(name))


def _note(reads: dict[str, Reads], path: tuple[str, ...], *, whole: bool) -> None:
    node: Reads = reads
    for step in path[:-1] if whole else path:
        if node is not None:
            node = node.setdefault(step, {})
    if whole and node is not None:
        node[path[-1]] = None
