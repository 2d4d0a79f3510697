"""Small pieces of CEL, and laying out an expression so that a person can read it.

The API server's CEL has no `let` and cannot add maps. It also wants all entries of a literal to be of one
type, hence the many `dyn()`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from podgraft.engine.match_cel import literal

_WIDTH = 100
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|, | (?:&&|\|\||[?:+]) |\w+|.""", re.DOTALL)
# Where a line is broken, the weakest bond first.
_BREAKS = ((", ",), (" ? ", " : "), (" || ",), (" && ",), (" + ",))


def let(name: str, value: str, body: str) -> str:
    return f"[{value}].map({name}, {body})[0]"


def all_of(tests: Iterable[str]) -> str:
    return " && ".join(dict.fromkeys(filter(None, tests))) or "true"


def any_of(tests: Iterable[str]) -> str:
    return f"({' || '.join(tests) or 'false'})"


def lookup(holder: str, key: str) -> str:
    """A field or a map's entry, as an optional."""
    return (
        f"{holder}.?{key}"
        if re.fullmatch("[a-z][A-Za-z]{2,}", key) and key not in _RESERVED
        else f"{holder}[?{literal(key)}]"
    )


def unless_null(optional: str) -> str:
    """For a field that the API server hands over as null when it is empty, as it does projected sources."""
    return f"{optional}.optFlatMap(found, optional.ofNonZeroValue(found))"


_RESERVED = frozenset(
    [
        *("true", "false", "null", "break", "const", "continue", "else", "for", "function", "import", "let"),
        *("loop", "package", "namespace", "return", "var", "void", "while"),
    ]
)


def mapping(values: Mapping[str, str]) -> str:
    """A key's value may start with `?`, to say that it is an optional."""
    entries = (
        f"?{literal(key)}: {value[1:]}" if value.startswith("?") else f"{literal(key)}: {dyn(value)}"
        for key, value in values.items()
    )
    return f"{{{', '.join(entries)}}}"


def only_if(test: str, value: str) -> str:
    """A value for `mapping` that is there only if the test holds."""
    return f"?{test} ? optional.of({dyn(value)}) : optional.none()"


def dyn(value: str) -> str:
    return f"dyn({value})"


def updated(old: str, values: Mapping[str, str], kept: str = "") -> str:
    """The map `old` with these values. Of its other keys `k`, those stay for which `kept` holds."""
    keys = f"{old}.filter(k, {all_of(['!(k in new)', kept])}) + new.map(k, k)"
    return let(
        "new", mapping(values), f"({keys}).transformMapEntry(n, k, {{k: k in new ? new[k] : {old}[k]}})"
    )


def exceeds(left: str, right: str) -> str:
    return f"quantity({left}).isGreaterThan(quantity({right}))"


def laid_out(expression: str) -> str:
    """The expression over several lines, indented by its brackets. No break falls inside a text."""
    return "\n".join(_lines(_TOKEN.findall(expression), ""))


def _lines(tokens: Sequence[str], indent: str) -> list[str]:
    flat = indent + "".join(tokens).strip()
    if len(flat) <= _WIDTH:
        return [flat]
    outer: list[int] = []
    groups, depth = [], 0
    for index, token in enumerate(tokens):
        depth -= token in (")", "]", "}")
        if depth == 0:
            if token in (")", "]", "}"):
                groups.append((outer[-1] + 1, index))
            outer.append(index)
        depth += token in ("(", "[", "{")
    for breaks in _BREAKS:
        if cuts := [index + (breaks == (", ",)) for index in outer[1:-1] if tokens[index] in breaks]:
            pieces = zip([0, *cuts], [*cuts, len(tokens)], strict=True)
            return [line for start, end in pieces for line in _lines(tokens[start:end], indent)]
    start, end = max(groups, key=lambda group: group[1] - group[0], default=(0, 0))
    if end - start < 2:
        return [flat]
    before = tokens[: start - 1]
    # A long chain of calls gets a line for each.
    calls = [index for index in outer[1:-2] if tokens[index - 1] == ")" and tokens[index] == "."]
    if calls and len(indent + "".join(before)) > _WIDTH:
        pieces = zip([0, *calls], [*calls, len(tokens)], strict=True)
        return [line for at, to in pieces for line in _lines(tokens[at:to], indent + "  " * bool(at))]
    # The variables of a macro stay on its line.
    while end - start > 2 and tokens[start].isidentifier() and tokens[start + 1] == ", ":
        start += 2
    head, tail = _lines(before, indent), _lines(tokens[end + 1 :], indent)
    gap = " " if head[-1].strip() and before[-1].endswith(" ") else ""
    head[-1] += gap + "".join(tokens[len(before) : start]).rstrip()
    tail[0] = indent + tokens[end] + tail[0].removeprefix(indent)
    return [*head, *_lines(tokens[start:end], indent + "  "), *tail]
