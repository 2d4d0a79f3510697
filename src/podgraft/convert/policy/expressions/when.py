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
    """The expression's text, with `dyn()` where the API server needs it. Raises CannotExportError.

    It wants one type for all entries of a list or map, and for both sides of `condition ? text : null`.
    Its `quantity` takes only text.
    """
    for construct in _uncovered(when):
        raise _refusal(construct)
    tokens = tokens_of(when.source)
    parts: list[_Tokens] = [[token] for token in tokens if token[0] == "null"]
    for entries in _literals(tokens):
        if any(entry[0][0] == "?" for entry in entries):
            raise _refusal("an optional entry of a list or map")
        if not all(map(_is_text, entries)):
            parts += entries
    wrapped = [("dyn", part) for part in parts]
    for function, arguments in _calls(tokens):
        _check_constants(when.source, function, arguments)
        if function in ("quantity", "isQuantity") and not _is_text(arguments[0]):
            wrapped.append(("string", arguments[0]))
    insertions = [(part[0].start(), f"{function}(") for function, part in wrapped]
    insertions += [(part[-1].end(), ")") for _, part in wrapped]
    text = when.source
    for position, inserted in sorted(insertions, reverse=True):
        text = text[:position] + inserted + text[position:]
    return text.strip()


def _is_text(tokens: _Tokens) -> bool:
    return len(tokens) == 1 and tokens[0][0][0] in "'\""


def _calls(tokens: _Tokens) -> Iterator[tuple[str, list[_Tokens]]]:
    """Each function or method, with its arguments."""
    for index, (name, after) in enumerate(pairwise(tokens)):
        if after[0] == "(" and name[0].isidentifier():
            yield name[0], list(_entries(tokens[index + 2 :]))


def _check_constants(source: str, function: str, arguments: list[_Tokens]) -> None:
    """The API server converts constants and compiles patterns at once. podgraft waits for a pod."""
    for argument in arguments if function in (*_CONVERSIONS, "matches", "find") else ():
        text = source[argument[0].start() : argument[-1].end()]
        try:
            constant = Expression(f"{function}({text})" if function in _CONVERSIONS else text, (), {})
        except ExpressionError:
            # It reads a variable.
            continue
        try:
            value = constant.evaluate({})
        except ExpressionError:
            raise CannotExportError(
                "match.when", f"{constant.source} fails for every pod", "correct it"
            ) from None
        if function not in _CONVERSIONS:
            check_pattern("match.when", str(value))


def _literals(tokens: _Tokens) -> Iterator[list[_Tokens]]:
    """The entries of each list, and the keys and values of each map."""
    for index, token in enumerate(tokens):
        if token[0] == "{" or (
            token[0] == "[" and not (index and _END_OF_VALUE.fullmatch(tokens[index - 1][0]))
        ):
            yield list(_entries(tokens[index + 1 :]))


def _entries(tokens: _Tokens) -> Iterator[_Tokens]:
    """Splits what follows an opening bracket, up to the one that closes it."""
    start = depth = open_conditions = 0
    for index, token in enumerate(tokens):
        word = token[0]
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0 or (depth == 0 and word in (",", ":") and not open_conditions):
            if index > start:
                yield tokens[start:index]
            if depth < 0:
                return
            start = index + 1
        elif depth == 0 and index > start:
            open_conditions += (word == "?") - (word == ":")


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
    for before, word in pairwise(["(", *words]):
        if word == "`":
            yield "a name in backticks"
        elif word == "." and not _END_OF_VALUE.fullmatch(before):
            yield "a name or number that starts with a dot"


def _refusal(construct: str) -> CannotExportError:
    return CannotExportError("match.when", f"a policy does not cover {construct} in when")
