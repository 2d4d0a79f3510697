"""Reading and writing a value in a pod template by a path such as `spec.containers[app].env[FOO]`.

A path names a list entry by its identity, so it holds when entries move. A write returns a copy.
"""

from collections.abc import Container, Iterable
from contextvars import ContextVar
from typing import Any

from podgraft.kube.fields.compare import identities, identity
from podgraft.kube.fields.shapes import TEMPLATE, Shape


class Key(str):
    """A step that names a list entry by its identity. A plain string names a field."""

    __slots__ = ()


Path = tuple[str, ...]
# A path that names list entries by index, as JSON patches and source lines do.
Position = tuple[str | int, ...]


def format_path(path: Iterable[str | int]) -> str:
    """`spec.containers[app].env[FOO]`."""
    text = ""
    for step in path:
        if isinstance(step, Key | int) or "." in step or "/" in step:
            text += f"[{step}]"
        else:
            text += f".{step}" if text else step
    return text.replace("\n", "\\n")


# By the id of a list: the list, which keeps that id its own, and the index of each identity in it.
_Tables = dict[int, tuple[list[Any], dict[str, int]]]
_tables: ContextVar[_Tables | None] = ContextVar("tables", default=None)
# A shorter list is searched faster than it is indexed.
_LONG = 24
_MOST_TABLES = 64


class IndexedLists:
    """Inside this block `index_of` indexes each long list once. No list may change in place meanwhile."""

    def __enter__(self) -> None:
        self._token = _tables.set({})

    def __exit__(self, *_: object) -> None:
        _tables.reset(self._token)


def _table_of(entries: list[Any], shape: Shape, tables: _Tables) -> dict[str, int]:
    known = tables.pop(id(entries), None)
    if known is None:
        known = entries, {key: index for index, key in enumerate(identities(entries, shape))}
        if len(tables) >= _MOST_TABLES:
            del tables[next(iter(tables))]
    tables[id(entries)] = known
    return known[1]


def _pass_on_table(old: list[Any], new: list[Any], index: int, key: str, shape: Shape) -> None:
    """Give the index of `old` to its copy `new`, if the entry `key` changed and no other entry moved."""
    tables = _tables.get()
    if not tables or id(old) not in tables:
        return
    table = tables[id(old)][1]
    if len(new) >= len(old) and identity(new[index], shape) == key:
        table[key] = index
    elif index == len(new) == len(table) - 1:
        del table[key]
    else:
        return
    del tables[id(old)]
    tables[id(new)] = new, table


def index_of(entries: list[Any], key: str, shape: Shape) -> int | None:
    """Where the entry with this identity is. Of duplicates the last counts."""
    index = len(entries)
    if index > _LONG and (tables := _tables.get()) is not None:
        return _table_of(entries, shape, tables).get(key)
    field = shape.keys[0] if len(shape.keys) == 1 else None
    while index:
        index -= 1
        found = entries[index].get(field) if field else identity(entries[index], shape)
        if found == key or (type(found) is not str and str(found) == key):
            return index
    return None


def get(value: Any, path: Path, shape: Shape = TEMPLATE) -> Any:
    """The value at `path`, or None."""
    for step in path:
        if not value:
            return None
        if type(step) is Key:
            index = index_of(value, step, shape)
            value, shape = None if index is None else value[index], shape.item
        else:
            value, shape = value.get(step), shape.fields.get(step, shape.otherwise)
    return value


def depth_present(value: Any, path: Path, shape: Shape = TEMPLATE) -> int:
    """How many steps of `path` lead to something."""
    for depth, step in enumerate(path):
        if type(step) is Key:
            index = index_of(value, step, shape)
            value = None if index is None else value[index]
        else:
            value = value.get(step)
        if value is None:
            return depth
        shape = shape.fields.get(step, shape.otherwise)
    return len(path)


def locate(value: Any, path: Path, shape: Shape = TEMPLATE) -> Position:
    """The position of `path`, or of as much of it as exists."""
    position: list[str | int] = []
    for step in path:
        if isinstance(value, list) and (index := index_of(value, step, shape)) is not None:
            position.append(index)
        elif isinstance(value, dict) and step in value:
            position.append(step)
        else:
            break
        value, shape = value[position[-1]], shape.child(step)
    return tuple(position)


def position_of(value: Any, path: str, shape: Shape) -> Position:
    """The position of a path as `format_path` spells it, as far as it exists."""
    if isinstance(value, list):
        steps: list[tuple[str | int, str]] = [*enumerate(identities(value, shape))]
        steps.reverse()
    else:
        steps = [(key, key) for key in value] if isinstance(value, dict) else []
    for step, name in steps:
        for spelling in (f"[{name}]", name):
            if path.startswith(spelling) and path[len(spelling) : len(spelling) + 1] in ("", ".", "["):
                rest = path[len(spelling) :].removeprefix(".")
                return (step, *(position_of(value[step], rest, shape.child(step)) if rest else ()))
    return ()


def put(root: Any, path: Path, value: Any, shape: Shape = TEMPLATE) -> Any:
    """A copy of `root` with `value` at `path`; None removes. Parents are made, and new entries go last."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if type(step) is Key:
        entries = [*root] if root else []
        index = index_of(root, step, shape) if root else None
        if rest:
            value = put(None if index is None else entries[index], rest, value, shape.item)
        if index is None:
            index = len(entries)
        entries[index : index + 1] = () if value is None else (value,)
        if len(entries) > _LONG:
            _pass_on_table(root, entries, index, step, shape)
        return entries
    fields = {**root} if root else {}
    if rest:
        value = put(fields.get(step), rest, value, shape.fields.get(step, shape.otherwise))
    if value is None:
        fields.pop(step, None)
    else:
        fields[step] = value
    return fields


def is_under(path: Path, ancestor: Path) -> bool:
    """Whether `path` is `ancestor` or lies inside it."""
    return path[: len(ancestor)] == ancestor


def is_under_any(path: Position, ancestors: Container[Position]) -> bool:
    """Whether `path` is one of `ancestors` or lies inside one. With a set, their number does not matter."""
    return any(path[:depth] in ancestors for depth in range(len(path), 0, -1))
