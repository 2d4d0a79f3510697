"""Undoing the edits in a record, which gives the template as it would be without any graft.

An edit is undone only if it still stands, so a field that someone has changed since is never touched.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from podgraft.engine.record.format import DIGEST_PATH, Edit, EditKind
from podgraft.kube.fields.compare import canonical, same
from podgraft.kube.fields.lists import insert_behind
from podgraft.kube.fields.paths import Key, Path, depth_present, get, put
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import Obj


class Undone(Struct):
    """A template with the recorded edits undone, and the edits that could not be."""

    template: Obj
    # What we made and could not take away, because it holds something that is not ours. Parents first.
    remnants: list[Path]
    # The paths of edits that the template no longer shows.
    stale: list[Path]


def undo(template: Obj, edits: Sequence[Edit]) -> Undone:
    remnants, stale = [], []
    for edit in reversed(edits):
        path, current = edit.path, get(template, edit.path)
        if edit.kind is EditKind.MADE:
            if current is None:
                stale.append(path)
            elif _is_hollow(current, path):
                template = put(template, path, None)
            else:
                remnants.append(path)
        elif not still_stands(template, edit):
            stale.append(path)
        elif edit.kind is EditKind.REMOVED and type(path[-1]) is Key:
            entries, shape = get(template, path[:-1]) or [], TEMPLATE.at(path[:-1])
            for ahead, entry in edit.original:
                entries = insert_behind(entries, entry, ahead, shape)
            template = put(template, path[:-1], entries)
        elif current is not None or edit.original is not None:
            template = put(template, path, edit.original)
    return Undone(template, remnants[::-1], stale)


def holds(template: Obj, path: Path, value: Any) -> bool:
    """Whether the template has this value at `path`, spelt out or by default. None means absent."""
    current = get(template, path)
    if current == value:
        return True
    if type(path[-1]) is Key:
        return same(current, value, TEMPLATE.at(path))
    # A default belongs to the mapping around the field, and a request's to the one around that.
    depth = -2 if path[-2:-1] == ("requests",) else -1
    parent, shape = get(template, path[:depth]), TEMPLATE.at(path[:depth])
    if parent is None:
        return value is None
    changed = put(parent, path[depth:], value, shape)
    if path == ("spec", "serviceAccountName"):
        # Its old alias would stand in for it.
        changed.pop("serviceAccount", None)
    return same(parent, changed, shape)


def has_entries_along(template: Obj, path: Path) -> bool:
    """Whether the list entries that `path` passes through are there. Mappings and lists can be made anew."""
    return Key not in map(type, path[depth_present(template, path[:-1]) : -1])


def is_unit(path: Path) -> bool:
    """Whether the part means nothing without the fields that we gave it."""
    shape = TEMPLATE.at(path)
    return type(path[-1]) is Key or bool(shape.one_of or shape.required)


def still_stands(template: Obj, edit: Edit) -> bool:
    """Whether the template has what the edit left there."""
    if edit.kind is EditKind.MADE or edit.path == DIGEST_PATH:
        # Any digest is podgraft's, also an older one that a rollback brought back.
        return get(template, edit.path) is not None
    return has_entries_along(template, edit.path) and holds(template, edit.path, edit.value)


def _is_hollow(value: Any, path: Path) -> bool:
    content = canonical(value, TEMPLATE.at(path))
    if content and type(path[-1]) is Key:
        return bool(content.keys() <= set(TEMPLATE.at(path[:-1]).keys))
    return not content
