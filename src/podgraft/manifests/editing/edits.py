"""Collects edits to a document's text, and finds lines, indents and colons in that text."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from podgraft.manifests.nodes import Collection, Node

_BLANK = re.compile(r"(?:[ \t\r\n]+|#[^\r\n]*)*")
_REST_OF_LINE = re.compile(r"([^\r\n]*)(\r\n?|\n|\Z)")

# Start, end, and the text that takes their place.
TextEdit = tuple[int, int, str]


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """`edits` must be in order, and must not overlap."""
    pieces: list[str] = []
    position = 0
    for start, end, new in edits:
        pieces += (text[position:start], new)
        position = end
    pieces.append(text[position:])
    return "".join(pieces)


class Changes(Struct):
    """What happens to the entries of one collection, by their index in the text."""

    removed: set[int] = set()
    # A mapping or list of new entries, to go ahead of the entry with that index, or last.
    inserted: dict[int, Any] = {}


class EditedText:
    """A document's original text, and the replacements to be made in it."""

    def __init__(self, text: str) -> None:
        self.text = self._original = text
        self.newline = self.rest_of_line(0)[1] or "\n"
        self._edits: list[TextEdit] = []
        if not text.endswith(("\n", "\r")):
            # The editors rely on a final line break. `edits` removes the one that is added here.
            self.text += self.newline

    def replace(self, start: int, end: int, text: str = "") -> None:
        """Offsets are those of the original. Insertions at one place keep the order of the calls."""
        if start < end or text:
            self._edits.append((start, end, text))

    def edits(self) -> list[TextEdit]:
        """In order and without overlap, for the text as it was given."""
        edits, position = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            # Two neighbours that are removed may both claim the space between them.
            edits.append((max(start, position), position := max(end, position), text))
        size = len(self._original)
        if position <= size:
            return edits
        inside = [edit for edit in edits if edit[1] < size]
        start = min(edits[len(inside)][0], size)
        tail = apply_edits(self.text[start:], [(a - start, b - start, t) for a, b, t in edits[len(inside) :]])
        if not tail.endswith(self.newline * 2):
            tail = tail.removesuffix(self.newline)
        return [*inside, (start, size, tail)]

    def skip_blank(self, offset: int) -> int:
        """The next offset that is not space or comment."""
        found = _BLANK.match(self.text, offset)
        return found.end() if found else offset

    def skip_blank_lines(self, offset: int) -> int:
        while offset < len(self.text) and not self.rest_of_line(offset)[0].strip(" \t"):
            offset = self.next_line(offset)
        return offset

    def line_start(self, offset: int) -> int:
        start = self.text.rfind("\n", 0, offset) + 1
        # A carriage return alone ends a line too.
        return self.text.rfind("\r", start, offset - self.text.startswith("\n", offset)) + 1 or start

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)

    def indent(self, offset: int) -> str:
        """That of the line which holds `offset`."""
        start = self.line_start(offset)
        return self.text[start : self.skip_spaces(start)]

    # These four look only nearby, since compact JSON is one line of any length.

    def skip_spaces(self, offset: int) -> int:
        while self.text[offset] in " \t":
            offset += 1
        return offset

    def skip_spaces_back(self, offset: int) -> int:
        while offset and self.text[offset - 1] in " \t":
            offset -= 1
        return offset

    def starts_line(self, offset: int) -> bool:
        offset = self.skip_spaces_back(offset)
        return offset == 0 or self.text[offset - 1] in "\r\n"

    def ends_line(self, offset: int) -> bool:
        """Whether at most a comment follows."""
        return self.text[self.skip_spaces(offset)] in "#\r\n"

    def rest_of_line(self, offset: int) -> tuple[str, str]:
        """The text up to the line break, and the break."""
        found = _REST_OF_LINE.match(self.text, offset)
        return (found[1], found[2]) if found else ("", "")

    def next_line(self, offset: int) -> int:
        rest, line_break = self.rest_of_line(offset)
        return offset + len(rest) + len(line_break)

    def colon(self, key: Node) -> int | None:
        """Where the colon after a key is. In `{a}` and `? a` there is none."""
        offset = self.skip_blank(key.end)
        starts_next_key = self.text[offset + 1 : offset + 2].strip() and "\n" in self.text[key.end : offset]
        return offset if self.text.startswith(":", offset) and not starts_next_key else None


def entries(collection: Collection) -> list[tuple[Node | None, Node]]:
    """Key and value of each entry. A list's entries have no key."""
    if isinstance(collection.value, dict):
        return list(collection.pairs())
    return [(None, child) for child in collection.children]
