"""Places in a file, and errors that name one."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from podgraft.kube.errors import InputError


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class ManifestError(InputError):
    """Bad input at a known place. It never quotes the text there, which could be a Secret's."""

    def __init__(self, location: Location, cause: str) -> None:
        super().__init__(f"{location}: {cause}")
        self.location = location
        self.cause = cause


class TextError(Exception):
    """Bad input at an offset in one document's text, raised by code that does not know the file."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(cause)
        self.offset = offset
        self.cause = cause


def location_in(name: str, text: str, offset: int) -> Location:
    starts = _line_starts(text)
    line = bisect_right(starts, offset)
    return Location(name, line, offset - starts[line - 1] + 1)


def line_in(text: str, number: int) -> str:
    """The line with that number, or nothing if there is none."""
    starts = _line_starts(text)
    if not 0 < number <= len(starts):
        return ""
    return text[starts[number - 1] : starts[number] if number < len(starts) else None]


@lru_cache(maxsize=1)
def _line_starts(text: str) -> Sequence[int]:
    """The offset of each line. Cached, since a large file can have a finding for each of its objects."""
    from array import array

    # A search for one character is several times as fast.
    line_break = r"\r\n?|\n" if "\r" in text else "\n"
    return array("q", chain([0], map(re.Match.end, re.finditer(line_break, text))))
