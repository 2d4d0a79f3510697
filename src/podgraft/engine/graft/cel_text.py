"""Reading the text of a CEL expression: which fields it reads, and whether they exist.

The CEL library sees a pod as untyped maps, so to it `has(entry.hostpath)` is merely false. Following each
chain of field names through the pod's shapes finds such typos. It also tells which parts of a pod the
library must be given, and converting the others would be most of an evaluation's time.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from podgraft.engine.graft.validate import unknown
from podgraft.kube.shapes import Form, Shape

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
_BINDERS = (*_SCANS, "filter", "sortBy", "optMap", "optFlatMap", "bind")


class _Place(NamedTuple):
    """What a name stands for: the way to it from a variable, and its shape."""

    path: tuple[str, ...]
    shape: Shape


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
    words = words_of(source) + [""] * 3
    scopes: list[dict[str, _Place | None]] = [{name: _Place((name,), s) for name, s in variables.items()}]
    reads: dict[str, Reads] = {}
    # The entries that the macro about to open goes through.
    entries: _Place | None = None
    index = 0
    while word := words[index]:
        if word == "(":
            scopes.append(scopes[-1])
            if words[index - 1] in _BINDERS and words[index - 2] in _DOTS and words[index + 2] == ",":
                name = words[index + 1]
                # The value that `cel.bind` gives to a name may use the name's outer meaning.
                if words[index - 1] == "bind" and (outer := scopes[-1].get(name)):
                    _note(reads, outer.path, whole=True)
                scopes[-1] = {**scopes[-1], name: entries}
                index += 2
            entries = None
        elif word == ")":
            scopes.pop()
        elif (place := scopes[-1].get(word)) and words[index - 1] not in _DOTS and words[index + 1] != "(":
            while words[index + 1] in _DOTS and words[index + 2].isidentifier() and words[index + 3] != "(":
                index += 2
                place = _field(place, words[index], strict)
            method = words[index + 2] if words[index + 1] == "." else ""
            if place.shape.form is Form.LIST and method in (*_SCANS, "filter"):
                entries = _Place((*place.path, EACH), place.shape.item)
            if entries and method in _SCANS:
                _note(reads, entries.path, whole=False)
            else:
                _note(reads, place.path, whole=True)
        index += 1
    return reads


def words_of(source: str) -> list[str]:
    """The expression's names, texts and signs, without its comments."""
    return [token[0] for token in tokens_of(source)]


def tokens_of(source: str) -> list[re.Match[str]]:
    """As `words_of`, each with its place in the text."""
    return [token for token in _TOKEN.finditer(source) if not token[0].startswith("//")]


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
