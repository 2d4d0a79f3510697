"""Pairs the entries of an old list with those of a new one, so that an edit touches few lines."""

from collections.abc import Hashable
from typing import Any

from msgspec.json import Encoder

from podgraft.kube.objects import dig

_canonical = Encoder(order="sorted").encode


def identical(a: Any, b: Any) -> bool:
    """Whether two values are equal as JSON. With `==`, `1` would equal `True`."""
    return a is b or (a == b and _canonical(a) == _canonical(b))


def align(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Map the index of each old entry that stays to its new index. The entries keep their order."""
    pairs: dict[int, int] = {}
    start, old_end, new_end = 0, len(old), len(new)
    for alike in (identical, _same_name):
        while start < min(old_end, new_end) and alike(old[start], new[start]):
            pairs[start] = start
            start += 1
        while start < min(old_end, new_end) and alike(old[old_end - 1], new[new_end - 1]):
            old_end, new_end = old_end - 1, new_end - 1
            pairs[old_end] = new_end
    if start < min(old_end, new_end):
        for before, after in _align_middle(old[start:old_end], new[start:new_end]):
            pairs[start + before] = start + after
    return pairs


def _align_middle(old: list[Any], new: list[Any]) -> list[tuple[int, int]]:
    from difflib import SequenceMatcher

    old_keys, new_keys = ([_name(item) or _canonical(item) for item in items] for items in (old, new))
    pairs = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, old_keys, new_keys
    ).get_opcodes():
        for before, after in zip(range(old_start, old_end), range(new_start, new_end), strict=False):
            # An entry with another name is another entry, and must not inherit the comments.
            if change == "equal" or not (_name(old[before]) or _name(new[after])):
                pairs.append((before, after))
    return pairs


def _same_name(a: Any, b: Any) -> bool:
    name = _name(a)
    return name is not None and name == _name(b)


def _name(item: Any) -> Hashable:
    name = dig(item, "name") or dig(item, "metadata", "name")
    return (name, str(item.get("mountPath"))) if isinstance(name, str) else None
