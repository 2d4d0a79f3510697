"""Listing the differences between two pod templates, and turning them into a JSON patch.

List entries are paired by identity, and what Kubernetes would not see, such as a default, is ignored.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from msgspec import Struct

from podgraft.kube.fields.compare import DERIVED, DERIVED_FROM, canonical, canonical_field, identity, same
from podgraft.kube.fields.patch import Patch, format_pointer
from podgraft.kube.fields.paths import Key, Path, Position
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape
from podgraft.kube.objects import Obj


class ChangeKind(StrEnum):
    """How a value differs between the two sides."""

    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    # Entries that both lists have stand in another order. The path, `old` and `new` are the list's.
    REORDERED = "reordered"


class Change(Struct, frozen=True):
    """One difference: its path, and the value on each side."""

    kind: ChangeKind
    path: Path
    old: Any
    new: Any
    # Valid once the changes before it are made. None inside a reordered list, which is replaced whole.
    position: Position | None


def diff(old: Any, new: Any, shape: Shape = TEMPLATE, *, derived: bool = False) -> list[Change]:
    """What differs. A subtree that only one side has is one change, at its top.

    `derived` also counts the spelling out of a default that follows another field, such as a request that
    equals its limit. It means the same today, and something else once that other field changes.
    """
    comparison = _Comparison(derived)
    comparison.compare(old, new, shape, (), ())
    return comparison.changes


def json_patch(changes: Iterable[Change], prefix: Position = ()) -> Patch:
    patch = []
    for change in changes:
        if change.position is not None:
            pointer = format_pointer((*prefix, *change.position))
            if change.kind is ChangeKind.REMOVED:
                patch.append({"op": "remove", "path": pointer})
            else:
                operation = "add" if change.kind is ChangeKind.ADDED else "replace"
                patch.append({"op": operation, "path": pointer, "value": change.new})
    return patch


class _Comparison:
    """Walks both sides together and collects the changes."""

    def __init__(self, derived: bool) -> None:
        self.changes: list[Change] = []
        self._derived = derived

    def compare(self, old: Any, new: Any, shape: Shape, path: Path, at: Position | None) -> None:
        if old is new or old == new:
            return
        if isinstance(old, dict) and isinstance(new, dict):
            self._fields(old, new, shape, path, at)
        elif isinstance(old, list) and isinstance(new, list) and not (shape.whole and new[: len(old)] != old):
            self._entries(old, new, shape, path, at)
        elif _differ(old, new, shape):
            kind = (
                ChangeKind.ADDED if old is None else ChangeKind.REMOVED if new is None else ChangeKind.CHANGED
            )
            self.changes.append(Change(kind, path, old, new, at))

    def _fields(self, old: Obj, new: Obj, shape: Shape, path: Path, at: Position | None) -> None:
        for key, after in (dict.fromkeys(old) | new).items():
            before = old.get(key)
            if before is after or before == after:
                continue
            if key in shape.defaults and not _counts_anyway(old, new, key):
                fields = canonical_field(before, shape, key), canonical_field(after, shape, key)
                if fields[0] == fields[1]:
                    continue
            if key == DERIVED.get(shape.name) and not self._derived and _is_implied(old, new, key, shape):
                continue
            self.compare(before, after, shape.child(key), (*path, key), _below(at, key))

    def _entries(self, old: list[Any], new: list[Any], shape: Shape, path: Path, at: Position | None) -> None:
        if len(new) > len(old) and new[: len(old)] == old:
            # The usual change, which needs no pairing.
            for index in range(len(old), len(new)):
                step = Key(identity(new[index], shape))
                self.compare(None, new[index], shape.item, (*path, step), _below(at, index))
            return
        before, after = _numbered(old, shape), _numbered(new, shape)
        if [name for name in before if name in after] != [name for name in after if name in before]:
            self.changes.append(Change(ChangeKind.REORDERED, path, old, new, at))
            at = None
        for name, index in reversed(before.items()):
            if name not in after:
                removal = Change(
                    ChangeKind.REMOVED, (*path, Key(name[0])), old[index], None, _below(at, index)
                )
                self.changes.append(removal)
        for name, index in after.items():
            entry = old[before[name]] if name in before else None
            if entry is not new[index]:
                self.compare(entry, new[index], shape.item, (*path, Key(name[0])), _below(at, index))


def _counts_anyway(old: Obj, new: Obj, key: str) -> bool:
    """Whether a field must be looked at even if both sides hold its default."""
    if key in ("priority", "preemptionPolicy"):
        # Admission refuses the old class's values beside a new class.
        return old.get("priorityClassName") != new.get("priorityClassName")
    return isinstance(new.get(key), dict) and bool(old.get(key) and new[key])


def _differ(old: Any, new: Any, shape: Shape) -> bool:
    # A struct or a filled list that only one side has needs no closer look, however large it is.
    if (old is None or new is None) and (
        shape.form is Form.STRUCT or (shape.form is Form.LIST and (old or new))
    ):
        return True
    return bool(canonical(old, shape) != canonical(new, shape))


def _is_implied(old: Obj, new: Obj, key: str, shape: Shape) -> bool:
    """Whether a derived field differs only in being spelt out. One written along with its source counts."""
    unmoved = all(same(old.get(field), new.get(field), shape.child(field)) for field in DERIVED_FROM)
    return (unmoved or new.get(key) is None) and same({**new, key: old.get(key)}, new, shape)


def _numbered(entries: list[Any], shape: Shape) -> dict[tuple[str, int], int]:
    """Each entry's index by its identity and, to tell duplicates apart, its occurrence."""
    seen: dict[str, int] = {}
    indexes = {}
    for index, entry in enumerate(entries):
        key = identity(entry, shape)
        occurrence = seen[key] = seen.get(key, 0) + 1
        indexes[key, occurrence] = index
    return indexes


def _below(position: Position | None, step: str | int) -> Position | None:
    return None if position is None else (*position, step)
