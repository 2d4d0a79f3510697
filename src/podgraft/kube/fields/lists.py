"""Putting entries back into a list where they once stood, without moving any entry that is there."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

from podgraft.kube.fields.compare import identities
from podgraft.kube.fields.shapes import Shape

# Differs from every identity.
_UNNAMED: Any = object()


def insert_in_order(entries: list[Any], new: dict[str, Any], order: Sequence[str], shape: Shape) -> list[Any]:
    """Take from `new` each entry that `order` names, and put it right behind those ahead of it in `order`.

    `order` and the keys of `new` are identities.
    """
    if not new or new.keys().isdisjoint(order):
        return entries
    places: dict[str, list[int]] = {}
    for index, key in enumerate(identities(entries, shape)):
        places.setdefault(key, []).append(index)
    merged: list[Any] = []
    passed = copied = 0
    for key in order:
        if key in new:
            merged += entries[copied:passed]
            merged.append(new.pop(key))
            copied = passed
        elif (indexes := places.get(key)) and indexes[-1] >= passed:
            passed = indexes[bisect_left(indexes, passed)] + 1
    return merged + entries[copied:]


def insert_behind(entries: list[Any], entry: Any, ahead: Iterable[str], shape: Shape) -> list[Any]:
    """`entries` with `entry` right behind those of the identities `ahead`, which may include its own."""
    return insert_in_order(entries, {_UNNAMED: entry}, [*ahead, _UNNAMED], shape)
