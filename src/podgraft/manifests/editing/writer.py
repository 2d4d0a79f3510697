"""Values as YAML text. A string is left bare only if no YAML 1.1, 1.2 or Go parser could misread it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from podgraft.manifests.scalars import NUMBER_STARTS, WORDS

_RESERVED = frozenset(word.lower() for word in WORDS) | {"=", "<<", ".nan", ".inf", "+.inf", "-.inf"}
# All that a number, a date or a time can be made of, in any dialect.
_NUMERIC = frozenset("0123456789abcdefABCDEFxXoO_.,:+- tTZ")
_INDICATORS = frozenset("?:,[]{}#&*!|>'\"%@` ")
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}


class Style(Struct, frozen=True):
    """How block collections are laid out."""

    # How far a nested mapping is indented from its key, a dash from its key, and an item from its dash.
    mapping: int = 2
    dash: int = 2
    item: int = 2
    # Whether text of several lines may be a `|` block.
    literals: bool = True


def dump(value: Any) -> str:
    """One document in block style, with keys in the order given."""
    lines = block_lines(value, 0, Style()) if is_block(value) else [flow(value)]
    return "\n".join(lines) + "\n"


def dump_all(values: Iterable[Any]) -> str:
    return "---\n".join(map(dump, values))


def is_block(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) and bool(value)


def block_lines(collection: Any, column: int, style: Style) -> list[str]:
    lines: list[str] = []
    pad = " " * column
    if isinstance(collection, dict):
        for key, value in collection.items():
            first, *rest = value_lines(value, column, style, after_dash=False)
            lines += (f"{pad}{scalar(key)}:{first}", *rest)
    else:
        for value in collection:
            first, *rest = value_lines(value, column, style, after_dash=True)
            lines += (f"{pad}-{first}", *rest)
    return lines


def value_lines(value: Any, column: int, style: Style, *, after_dash: bool) -> list[str]:
    """What follows the colon or dash of an entry at `column`: the rest of that line, then whole lines."""
    if is_block(value):
        if after_dash:
            lines = block_lines(value, column + style.item, style)
            lines[0] = lines[0][column + 1 :]
            return lines
        return [
            "",
            *block_lines(value, column + (style.mapping if isinstance(value, dict) else style.dash), style),
        ]
    gap = " " * (style.item - 1) if after_dash else " "
    if style.literals and isinstance(value, str) and "\n" in value and _fits_literal(value):
        pad = " " * (column + style.mapping)
        lines = [line and pad + line for line in value.removesuffix("\n").split("\n")]
        return [gap + ("|" if value.endswith("\n") else "|-"), *lines]
    return [gap + (flow(value) if isinstance(value, dict | list | tuple) else scalar(value))]


def _fits_literal(text: str) -> bool:
    # Space at the ends would need indicators, and is what editors strip.
    ragged = text[0] in " \n" or text.endswith(("\n\n", " ")) or " \n" in text
    return not ragged and text.replace("\n", "").isprintable()


def flow(value: Any) -> str:
    """The value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join([f"{flow(key)}: {flow(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalar(value, in_flow=True)


def scalar(value: Any, *, in_flow: bool = False, quote: str = "") -> str:
    """`quote` asks for a kind of quotes around a string, even if it needs none."""
    if isinstance(value, str):
        return _string(str(value), in_flow, quote)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        # YAML 1.1 knows a float only by its dot.
        return re.sub(r"^(-?[0-9]+)e", r"\1.0e", repr(value))
    raise TypeError(f"cannot write a {type(value).__name__} as YAML")


@lru_cache(maxsize=1024)
def _string(text: str, in_flow: bool, quote: str) -> str:
    printable = text.isprintable()
    if printable and quote == "'":
        return "'" + text.replace("'", "''") + "'"
    if printable and not quote and _can_be_bare(text, in_flow):
        return text
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + (text if printable else "".join(map(_escaped, text))) + '"'


def _can_be_bare(text: str, in_flow: bool) -> bool:
    if text.lower() in _RESERVED or text[0] in _INDICATORS or text.startswith(("- ", "---", "...")):
        return False
    if text[0] in NUMBER_STARTS and _NUMERIC.issuperset(text):
        return False
    if text[-1] in ": " or ": " in text or " #" in text or "{{" in text:
        return False
    return not in_flow or set(text).isdisjoint(",[]{}:?")


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return _ESCAPES.get(character) or (f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}")
