"""Reads JSON into values and a syntax tree. libyaml cannot: it refuses surrogate pairs and long keys."""

import json
import re
from typing import Any

from podgraft.manifests import limits
from podgraft.manifests.errors import TextError
from podgraft.manifests.nodes import Collection, Node, Scalar
from podgraft.manifests.scalars import as_json_number

_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}]+'
_LONE_SURROGATE = "[\ud800-\udfff]"


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(
    parse_float=lambda text: as_json_number(float(text)), parse_constant=_refuse_constant
)


def read_json(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise TextError(error.pos, f"not valid JSON: {error.msg.removesuffix(' at').lower()}") from None
    except RecursionError:
        raise TextError(start, limits.TOO_DEEP) from None
    except ValueError:
        raise TextError(
            start, "not valid JSON: it holds NaN, Infinity or a number that is too large"
        ) from None
    if text.count("{", start, end) + text.count("[", start, end) > limits.MAX_DEPTH:
        _check_depth(value, start)
    if text.find("\\ud", start, end) >= 0 or text.find("\\uD", start, end) >= 0:
        value = json.loads(_whole_characters(json.dumps(value, ensure_ascii=False)))
    return value, end


def _whole_characters(text: str) -> str:
    """Replace each half of a surrogate pair that stands alone with U+FFFD, as Go does."""
    return re.sub(_LONE_SURROGATE, "\ufffd", text)


def _check_depth(value: Any, start: int) -> None:
    level = [value]
    for _ in range(limits.MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise TextError(start, limits.TOO_DEEP)


def json_tree(text: str) -> Node:
    """The tree of a text that `read_json` has accepted."""
    roots: list[Node] = []
    siblings = roots
    parents: list[tuple[Collection, list[Node]]] = []
    for found in re.finditer(_TOKEN, text):
        token, (start, end) = found[0], found.span()
        if token in "{[":
            node = Collection(None, start, end, True, end, [])
            siblings.append(node)
            parents.append((node, siblings))
            siblings = node.children
        elif token in "}]":
            values = [child.value for child in siblings]
            node, siblings = parents.pop()
            node.end = end
            node.value = values if token == "]" else dict(zip(values[::2], values[1::2], strict=True))
        elif token[0] == '"':
            value = _whole_characters(json.loads(token)) if "\\" in token else token[1:-1]
            siblings.append(Scalar(value, start, end, '"'))
        else:
            siblings.append(Scalar(_DECODER.decode(token), start, end, ""))
    return roots[0]
