"""Parses the diff of Go structs with which Kubernetes 1.25 to 1.33 refuse a pod update.

It starts at the spec, and marks what it leaves out.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from podgraft.diagnose.explain.partial_spec import PartialSpec, Sides, Truncated

_TOKEN = re.compile(
    r"""(?P<hidden>\.\.\.(?:[ ]//.*)?)
    |(?:s?(?P<quoted_key>"[^"\\]*+")|(?P<key>\w++)):
    |(?P<open>(?:[\w.&*\[\]]++)?[{(])
    |(?P<close>[})])
    |&?s?(?P<string>"(?:[^"\\]++|\\.)*+"?|`[^`]*+`?)
    |(?P<word>[-\w.&*\[\]]++)""",
    re.VERBOSE,
)
_WHOLE_LINE = re.compile(r'(?:[,{(]|"""|^\}|// [\w ,]{1,80}s|// 1 [\w ]{1,30})$')
_WHOLE_FIELD = re.compile(r"\w++: ++&?\{.*\},$")
# After 32 differing entries the rest are only counted.
_UNSHOWN_CHANGES = re.compile(r"\.\.\. // .{0,80}(?:removed|inserted|modified)")
_ELIDED = re.compile(r"\.\.\. // \d+ elided lines?")
_WORDS = {"nil": None, "true": True, "false": False}


def read_go_diff(lines: Iterable[str]) -> Sides:
    old, new = _Side(), _Side()
    lossy = abridged = False
    lines = iter(lines)
    next(lines)
    for number, raw in enumerate(lines):
        line = raw.strip()
        sides = (old,) if line[:1] == "-" else (new,) if line[:1] == "+" else (old, new)
        line = line[1:].lstrip() if len(sides) == 1 else line
        if line[:1] == "}" and not old.partial.way and not new.partial.way:
            return Sides(old.partial.spec, new.partial.spec, lossy, abridged)
        if not (old.in_text or new.in_text or _WHOLE_LINE.search(line[-100:])):
            break
        # Most of a diff's text is the spec's unchanged fields, each on one long line.
        if len(sides) == 2 and _WHOLE_FIELD.match(line) and not old.partial.way and not new.partial.way:
            continue
        lossy |= bool(_UNSHOWN_CHANGES.match(line))
        abridged |= len(sides) == 1 and "..." in line
        for side in sides:
            side.read(line, number)
    return Sides(old.partial.spec, new.partial.spec, cut_short=True)


class _Side:
    """Rebuilds the old or the new spec from the lines of the diff that belong to it."""

    def __init__(self) -> None:
        self.partial = PartialSpec()
        # Between the triple quotes around a string of several lines.
        self.in_text = False

    def read(self, line: str, number: int) -> None:
        if line == '"""':
            self.in_text = not self.in_text
        elif self.in_text and _ELIDED.fullmatch(line):
            self.partial.hide(number)
        elif self.in_text:
            self.partial.put(None, line)
        else:
            self._read_code(line, number)

    def _read_code(self, line: str, number: int) -> None:
        key = None
        for token in _TOKEN.finditer(line):
            match token.lastgroup:
                case "key" | "quoted_key":
                    key = token["key"] or token["quoted_key"][1:-1]
                    continue
                case "hidden":
                    self.partial.hide(number)
                case "open":
                    self.partial.open(key)
                case "close":
                    self.partial.close()
                case "string":
                    text = _string(token["string"])
                    self.partial.put(key, Truncated(text) if line.startswith("...", token.end()) else text)
                case _:
                    self.partial.put(key, _word(token[0].lstrip("&")))
            key = None


def _string(literal: str) -> str:
    if "\\" in literal and literal[0] == '"':
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(literal, type=str)
    return literal[1:-1]


def _word(word: str) -> Any:
    return int(word) if re.fullmatch(r"-?[0-9]{1,19}", word) else _WORDS.get(word, word)
