"""Terminal output: colour, width, and escaping the control characters in text from files and clusters."""

import os
from typing import TextIO

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def safe(text: str, *, lines: bool = False) -> str:
    """`text` with control and invisible characters spelt out. `lines` keeps line breaks and tabs."""
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)


def uses_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def paint(text: str, style: str, stream: TextIO) -> str:
    """`text` in a style (bold, dim, red, green, yellow or cyan), if `stream` shows colour."""
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if uses_colour(stream) else text


def columns_of(stream: TextIO) -> int | None:
    """How wide the terminal is. None for a pipe or a log, where one long line is easier to search."""
    return (os.get_terminal_size(stream.fileno()).columns or 80) if stream.isatty() else None


def width(stream: TextIO) -> int | None:
    """The columns to wrap prose at."""
    columns = columns_of(stream)
    return columns and min(columns, 120)
