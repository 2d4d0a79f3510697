"""Unified diffs, in colour on a terminal, that never show a Secret's values."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from podgraft.cli.output.terminal import paint, safe, uses_colour
from podgraft.kube.objects import Obj, display_name
from podgraft.manifests.editing.edits import TextEdit, apply_edits
from podgraft.manifests.editing.writer import dump
from podgraft.manifests.files import BOM, ManifestFile
from podgraft.manifests.secrets import masked_object, masked_text

_CONTEXT = 3
_STYLES = {"-": "red", "+": "green", "@": "cyan"}


class _Change(NamedTuple):
    """One changed run of lines: the numbers of the removed ones, and of the added ones."""

    old: range
    new: range


def print_object_diff(before: Obj, after: Obj, stream: TextIO | None = None) -> None:
    from difflib import SequenceMatcher

    old = _lines(dump(masked_object(before)))
    new = _lines(dump(masked_object(after, differs_from=before)))
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    changes = [_Change(range(a, b), range(c, d)) for kind, a, b, c, d in opcodes if kind != "equal"]
    _print(old, new, changes, display_name(after), stream or sys.stdout)


def print_edits(file: ManifestFile, edits: Sequence[TextEdit], stream: TextIO | None = None) -> None:
    """Print a file's edits as a diff. The edits say what changed, so even a long file needs no comparing."""
    if not edits:
        return
    mark = BOM if file.bom and file.encoding == "utf-8" else ""
    old, new = (_lines(mark + masked_text(text)) for text in (file.text, apply_edits(file.text, edits)))
    changes = [change for change in _changed_lines(file.text, edits) if change.old or change.new]
    _print(old, new, changes, file.name, stream or sys.stdout)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _changed_lines(text: str, edits: Sequence[TextEdit]) -> Iterator[_Change]:
    line = growth = position = 0
    for start, end, inside in _by_whole_lines(text, edits):
        line += text.count("\n", position, start)
        position = start
        old, new = _lines(text[start:end]), _lines(apply_edits(text[start:end], inside))
        while old and new and old[-1] == new[-1]:
            del old[-1], new[-1]
        same = 0
        while same < min(len(old), len(new)) and old[same] == new[same]:
            same += 1
        yield _Change(
            range(line + same, line + len(old)), range(line + growth + same, line + growth + len(new))
        )
        growth += len(new) - len(old)


def _by_whole_lines(text: str, edits: Sequence[TextEdit]) -> Iterator[tuple[int, int, list[TextEdit]]]:
    """Runs of whole lines, each with the edits inside it, counted from its start."""
    first = last = 0
    inside: list[TextEdit] = []
    for start, end, new in edits:
        line_start = text.rfind("\n", 0, start) + 1
        if line_start >= last:
            if inside:
                yield first, last, inside
            first, inside = line_start, []
        whole_lines = start == line_start and text[end - 1 : end] == "\n" and new[-1:] in ("", "\n")
        last = end if whole_lines else text.find("\n", end) + 1 or len(text)
        inside.append((start - first, end - first, new))
    if inside:
        yield first, last, inside


def _print(old: list[str], new: list[str], changes: list[_Change], name: str, stream: TextIO) -> None:
    if not changes:
        return
    for mark in ("---", "+++"):
        print(paint(f"{mark} {safe(name)}", "bold", stream), file=stream)
    # A file or a pipe gets the exact characters, so that `patch` can apply them.
    for_eyes = uses_colour(stream) or stream.isatty()
    for hunk in _hunks(changes):
        for line in _hunk_lines(old, new, hunk):
            text = line.removesuffix("\n")
            if for_eyes:
                text = safe(text.removesuffix("\r"), lines=True)
                text = paint(text, _STYLES[text[0]], stream) if text[0] in _STYLES else text
            stream.write(text + ("\n" if line.endswith("\n") else "\n\\ No newline at end of file\n"))


def _hunks(changes: list[_Change]) -> list[list[_Change]]:
    hunks = [changes[:1]]
    for change in changes[1:]:
        if change.old.start - hunks[-1][-1].old.stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(change)
    return hunks


def _hunk_lines(old: list[str], new: list[str], hunk: list[_Change]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    above, below = min(first.old.start, _CONTEXT), min(len(old) - last.old.stop, _CONTEXT)
    old_span = _span(first.old.start - above, last.old.stop + below)
    yield f"@@ -{old_span} +{_span(first.new.start - above, last.new.stop + below)} @@\n"
    position = first.old.start - above
    for change in hunk:
        yield from (" " + line for line in old[position : change.old.start])
        yield from ("-" + old[number] for number in change.old)
        yield from ("+" + new[number] for number in change.new)
        position = change.old.stop
    yield from (" " + line for line in old[position : position + below])


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"
