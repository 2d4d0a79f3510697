"""Takes a graft's `when` to the API server's CEL, which has other functions and stricter types.

One expression that does not compile makes the API server refuse the whole policy.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.expressions.conditions import check_pattern
from podgraft.convert.policy.settings import CannotExportError, PolicyGraft
from podgraft.engine.graft.cel.expressions import Expression, ExpressionError
from podgraft.engine.graft.cel.text import tokens_of, words_of
from podgraft.engine.match_cel import literal

# What `when` may read of the pod's metadata, besides its labels and annotations.
_POD_METADATA = ("name", "generateName", "namespace", "ownerReferences")

# What means the same to podgraft's CEL library and to the API server's.
_FUNCTIONS = frozenset(
    [
        *("all", "exists", "exists_one", "filter", "map", "has", "in", "size", "contains", "startsWith"),
        *("endsWith", "matches", "find", "split", "trim", "replace", "lowerAscii", "upperAscii"),
        *("substring", "int", "string", "double", "dyn", "orValue", "hasValue", "value", "quantity"),
        *("isQuantity", "isGreaterThan", "isLessThan", "compareTo"),
    ]
)
_CONVERSIONS = ("int", "double", "string")
# After such a token, `[` is an index and not a list.
_END_OF_VALUE = re.compile(r"""(?!in$).*[\w)\]}"']""", re.DOTALL)

_Tokens = Sequence[re.Match[str]]


def when_test(exported: PolicyGraft, when: Expression) -> str:
    """The graft's own text, inside the variables that it reads. Raises CannotExportError."""

    def only_if_there(holder: str, field: str) -> str:
        # An optional entry that is merely `dyn` crashes the request in which the API server compiles it.
        return cel.only_if(f"{literal(field)} in {holder}", f"{holder}[{literal(field)}]")

    def metadata(source: str, fields: tuple[str, ...]) -> str:
        maps = {field: f"{source}.metadata.?{field}.orValue({{}})" for field in ("labels", "annotations")}
        return cel.mapping(
            maps | {field: only_if_there(f"dyn({source}).metadata", field) for field in fields}
        )

    named = {"name": "variables.workload[1]", "namespace": "request.namespace"}
    variables = {
        "pod": cel.mapping({"metadata": metadata("object", _POD_METADATA), "spec": "object.spec"}),
        "workload": cel.mapping({"kind": "variables.workload[0]", "metadata": cel.mapping(named)}),
        "params": f"variables.{exported.name}_params",
        "namespaceObject": cel.mapping({"metadata": metadata("namespaceObject", ("name",))}),
    }
    # The line breaks keep a comment at its end from swallowing the brackets.
    test = f"\n  {_for_the_api_server(when)}\n"
    for name in reversed([name for name in variables if name in when.reads]):
        test = f"{cel.laid_out(f'[dyn({variables[name]})]')}.all({name}, {test})"
    return f"({test})"


def _for_the_api_server(when: Expression) -> str:
    """The expression's text, with conversions where the API server needs them. Raises CannotExportError."""
    for construct in _uncovered(when):
        raise _refusal(construct)
    tokens = tokens_of(when.source)
    for opener, whole, entries in _brackets(tokens):
        if opener in ("{", *_CONVERSIONS):
            _constant(whole)
        for pattern in map(_constant, entries) if opener in ("matches", "find") else ():
            if isinstance(pattern, str):
                check_pattern("match.when", pattern)
    # At one place, the longer part's bracket opens first.
    insertions = [
        insertion
        for function, part in _conversions(tokens)
        for insertion in ((part[0].start(), -len(part), f"{function}("), (part[-1].end(), 0, ")"))
    ]
    text = when.source
    for position, _, inserted in sorted(insertions, reverse=True):
        text = text[:position] + inserted + text[position:]
    return text.strip()


def _conversions(tokens: _Tokens) -> Iterator[tuple[str, _Tokens]]:
    """Each is a function, and the part to wrap in it.

    The API server wants one type for all entries of a list or map, and for both sides of `c ? text : null`.
    Its `quantity` takes only text, and gives a type of its own where podgraft's gives a map.
    """
    yield from (("dyn", [token]) for token in tokens if token[0] == "null")
    for opener, whole, entries in _brackets(tokens):
        are_texts = all(len(entry) == 1 and entry[0][0][0] in "'\"" for entry in entries)
        if opener in ("[", "{") and not are_texts:
            if any(entry[0][0] == "?" for entry in entries):
                raise _refusal("an optional entry of a list or map")
            yield from (("dyn", entry) for entry in entries)
        elif opener in ("quantity", "isQuantity") and not are_texts:
            yield "string", entries[0]
        if opener in ("{", "quantity"):
            yield "dyn", whole


def _constant(part: _Tokens) -> object:
    """The part's value, or None if it reads a variable. Raises CannotExportError if it fails.

    The API server works out constants and compiles patterns at once, where podgraft waits for a pod.
    """
    text = part[0].string[part[0].start() : part[-1].end()]
    try:
        expression = Expression(text, (), {})
    except ExpressionError:
        return None
    try:
        return expression.evaluate({})
    except ExpressionError:
        raise CannotExportError("match.when", f"{text} fails for every pod", "correct it") from None


def _brackets(tokens: _Tokens) -> Iterator[tuple[str, _Tokens, list[_Tokens]]]:
    """Each call, list and map: its function or opening bracket, all of its tokens, and its entries."""
    for index, token in enumerate(tokens):
        before = tokens[index - 1][0] if index else ""
        is_call = token[0] == "(" and before.isidentifier()
        if is_call or token[0] == "{" or (token[0] == "[" and not _END_OF_VALUE.fullmatch(before)):
            entries, length = _entries(tokens[index + 1 :])
            start = index - is_call
            yield tokens[start][0], tokens[start : index + 1 + length], entries


def _entries(tokens: _Tokens) -> tuple[list[_Tokens], int]:
    """Splits what follows an opening bracket, and counts the tokens up to and with the closing one."""
    entries: list[_Tokens] = []
    start = depth = open_conditions = 0
    for index, token in enumerate(tokens):
        word = token[0]
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0 or (depth == 0 and word in (",", ":") and not open_conditions):
            entries += [tokens[start:index]] * (index > start)
            start = index + 1
            if depth < 0:
                break
        elif depth == 0 and index > start:
            open_conditions += (word == "?") - (word == ":")
    return entries, start


def _uncovered(when: Expression) -> Iterator[str]:
    words = words_of(when.source)
    for word, after in pairwise(words):
        if after == "(" and word.isidentifier() and word not in _FUNCTIONS:
            yield f"{word}()"
    for field in ("labels", "annotations"):
        if when.may_read("workload", "metadata", field):
            yield f"workload.metadata.{field}"
    pod = when.reads.get("pod", {})
    if pod is None or (read := pod.get("metadata", {})) is None:
        yield "all of pod.metadata"
    else:
        yield from (f"pod.metadata.{f}" for f in read if f not in (*_POD_METADATA, "labels", "annotations"))
    text = " ".join(words)
    if re.search(r"\b(labels|annotations|nodeSelector|limits|requests) \. (map|filter) \(", text):
        yield "map and filter on a map, whose order differs,"
    for before, word, after in zip(["(", *words], words, words[1:], strict=False):
        if word == "`":
            yield "a name in backticks"
        elif word == "." and after.isidentifier() and not _END_OF_VALUE.fullmatch(before):
            yield "a name that starts with a dot"


def _refusal(construct: str) -> CannotExportError:
    return CannotExportError("match.when", f"a policy does not cover {construct} in when")
