"""Parses the unified diff of JSON with which Kubernetes 1.34 refuses a pod update.

A hunk has three lines of context and does not say where in the pod it is. Its place is found by trying
which mapping or list of a pod spec its fields fit in.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from podgraft.diagnose.explain.partial_spec import HOST_SETTINGS, PartialSpec, Sides, Way, field_of
from podgraft.kube.fields.shapes import POD_SPEC, Form, Shape
from podgraft.kube.objects import CONTAINER_LISTS

_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_LINE = re.compile(
    r'([-+]?)\s*+(?:"([^"\\]*+)": ?)?(?:([{\[])|([}\]])|("(?:[^"\\]++|\\.)*+"|[-\w.]++|\{\}|\[\])),?'
)
# Two hidden lines cannot hold both the end of one entry and the start and name of another.
_SAME_ENTRY = 2
# Enough of a hunk to tell its place, since only what closes tells anything.
_TELLING_LINES = 60


class _Line(NamedTuple):
    """One line of the diff. `marker` says which side has it."""

    marker: str
    key: str | None
    bracket: str
    value: Any


class _Hunk(NamedTuple):
    """One `@@` section of the diff. `whole` is false if the text ends inside it."""

    start: int
    length: int
    lines: list[_Line]
    whole: bool


def read_json_diff(lines: Sequence[str]) -> Sides:
    old, new = PartialSpec(), PartialSpec()
    end, whole = 0, False
    guessed: set[str] = set()
    for hunk in _hunks(lines):
        if not hunk.lines:
            whole = False
            break
        if hunk.start == 1:
            # The spec's own brace.
            del hunk.lines[:1]
        ways: list[Way] = _places(tuple(_outline(hunk.lines))[:_TELLING_LINES]) if hunk.start > 1 else [()]
        way, shared = _continued(old.way, ways, hunk.start - end)
        if not shared:
            guessed |= {step for index, step in enumerate(way) if step and _varies(ways, index - len(way))}
        for side, other in ((old, "+"), (new, "-")):
            side.move_to(way, shared, hunk.start, hunk.start - end)
            for line in hunk.lines:
                if line.marker != other:
                    _feed(side, line)
        end, whole = hunk.start + hunk.length, hunk.whole
    last_open = frozenset(filter(None, old.way))
    for side in (old, new):
        side.move_to((), 0, end)
    return Sides(old.spec, new.spec, cut_short=not whole, guessed=frozenset(guessed), last_open=last_open)


def _hunks(lines: Sequence[str]) -> Iterator[_Hunk]:
    index = 0
    while index < len(lines) and (header := _HEADER.fullmatch(lines[index].strip())):
        length, found = int(header[2] or 1), []
        owed_old, owed_new = length, int(header[3] or 1)
        index += 1
        while owed_old + owed_new > 0 and index < len(lines) and (line := _parse(lines[index])):
            found.append(line)
            owed_old -= line.marker != "+"
            owed_new -= line.marker != "-"
            index += 1
        whole = owed_old == owed_new == 0
        yield _Hunk(int(header[1]), length, found, whole)
        if not whole:
            return
    if index < len(lines) and lines[index].lstrip().startswith("@"):
        yield _Hunk(0, 0, [], whole=False)


@lru_cache(maxsize=4096)
def _parse(text: str) -> _Line | None:
    found = _LINE.fullmatch(text.strip())
    if found is None:
        return None
    try:
        value = msgspec.json.decode(found[5]) if found[5] else None
    except (msgspec.DecodeError, UnicodeError):
        return None
    return _Line(found[1], found[2], found[3] or found[4] or "", value)


def _feed(side: PartialSpec, line: _Line) -> None:
    if line.bracket in ("{", "["):
        side.open(line.key)
    elif line.bracket:
        side.close()
    else:
        side.put(line.key, line.value)


def _outline(lines: list[_Line]) -> Iterator[tuple[str | None, str]]:
    """The keys and brackets of the side that has more of them."""
    side = max(([line for line in lines if line.marker != other] for other in "+-"), key=len)
    return ((line.key, line.bracket) for line in side)


@lru_cache(maxsize=1024)
def _places(outline: tuple[tuple[str | None, str], ...]) -> list[Way]:
    """The composites in which a hunk can start with the fewest fields that do not belong."""
    fewest = len(outline)
    best: list[Way] = []
    for way, shapes in _composites():
        misfits = _misfits(outline, list(shapes), fewest)
        if misfits < fewest:
            fewest, best = misfits, []
        if misfits == fewest:
            best.append(way)
    return best or [()]


def _misfits(outline: tuple[tuple[str | None, str], ...], stack: list[Shape], limit: int) -> int:
    misfits = 0
    for key, bracket in outline:
        if misfits > limit or not stack:
            return limit + 1
        shape = stack[-1]
        if bracket in ("}", "]"):
            misfits += stack.pop().form is (Form.LIST if bracket == "}" else Form.STRUCT)
            continue
        child = shape.child(field_of(shape, key) if key else 0)
        if shape.form is Form.STRUCT:
            misfits += child.form is Form.ANY and key not in HOST_SETTINGS
        elif shape.form is not Form.ANY:
            misfits += (key is None) != (shape.form is Form.LIST)
            misfits += bool(bracket) == (child.form is Form.SCALAR)
            # A label or a resource may be spelt like a field, but seldom is.
            misfits += bool(key and key[0].isupper())
        if bracket:
            stack.append(child)
    return misfits


@cache
def _composites() -> list[tuple[Way, tuple[Shape, ...]]]:
    """Each place in a pod spec with the shapes that lead to it, the shallow ones first."""
    found: list[tuple[Way, tuple[Shape, ...]]] = [((), (POD_SPEC,))]
    for way, shapes in found:
        shape = shapes[-1]
        children = {None: shape.item} if shape.form is Form.LIST else shape.fields
        for field, child in children.items():
            if child.form not in (Form.SCALAR, Form.ANY) and field != "ephemeralContainers":
                found.append(((*way, field), (*shapes, child)))
    return found


def _continued(open_way: Way, ways: list[Way], hidden: int) -> tuple[Way, int]:
    """The place to take, and how many of the composites that the last hunk left open it lies in."""

    def shared(way: Way) -> int:
        common = next(
            (i for i, (a, b) in enumerate(zip(way, open_way, strict=False)) if a != b),
            min(len(way), len(open_way)),
        )
        if hidden <= _SAME_ENTRY:
            return common
        # Only a list is taken up again after a longer gap, as when a variable moved a long way.
        lists = [
            i for i in range(1, common + 1) if way[i - 1] and POD_SPEC.at(_steps(way[:i])).form is Form.LIST
        ]
        inner = [i for i in lists if way[i - 1] not in CONTAINER_LISTS]
        return inner[0] if inner else 0

    way = max(ways, key=shared)
    return way, shared(way)


def _steps(way: Way) -> list[str | int]:
    return [step or 0 for step in way]


def _varies(ways: list[Way], index: int) -> bool:
    return len({way[index] if len(way) >= -index else "" for way in ways}) > 1
