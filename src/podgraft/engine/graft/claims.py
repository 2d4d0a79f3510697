"""Claims: what one graft wants of one field. All that a graft says is reduced to them before merging."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from msgspec import Struct

from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.shapes import ATOMIC_ENTRY_KEYS, Form, Shape
from podgraft.kube.objects import CONTAINER_LISTS


class Source(StrEnum):
    """Who applied a graft. Neither takes back what the other applied."""

    CLI = "cli"
    CONTROLLER = "controller"


class GraftId(Struct, frozen=True):
    """What identifies a graft within one namespace, in plans and in records."""

    name: str
    source: Source = Source.CLI
    # A ClusterGraft may share its name with a Graft.
    cluster: bool = False

    def __str__(self) -> str:
        return f"{'ClusterGraft' if self.cluster else 'Graft'}/{self.name}"


class Op(StrEnum):
    """What a claim does to its field. Records store these values."""

    SET = "set"
    # Make a mapping or a list entry if it is absent. The value is what identifies it.
    ENSURE = "ensure"
    # As ENSURE, for a container. The value is its position.
    INSERT = "insert"
    REMOVE = "remove"
    # Set, unless anything else gives the entry.
    INHERIT = "inherit"
    # Set, if the field is absent once all other claims are met.
    DEFAULT = "default"
    # The rest work on the value that is there, and add up.
    APPEND = "append"
    APPEND_ARGS = "append-args"
    # For one argument. The value is `{"argument": "--flag=value"}`, with `"append": true` on the list that
    # gets a missing flag, and `"exact": true` to remove that very text and no value behind it.
    SET_ARG = "set-arg"
    REMOVE_ARG = "remove-arg"
    NARROW = "narrow"
    REWRITE = "rewrite"


ARGUMENT_OPS = frozenset({Op.SET_ARG, Op.REMOVE_ARG})
# These depend on what all other claims leave.
LATE_OPS = frozenset({Op.DEFAULT, *ARGUMENT_OPS})
FOLDING = frozenset({Op.APPEND, Op.APPEND_ARGS, Op.NARROW, Op.REWRITE, *ARGUMENT_OPS})
MAKING = frozenset({Op.ENSURE, Op.INSERT})


class Claim(Struct, frozen=True):
    """One operation that one graft wants on one field."""

    # Inside the pod template, with every sidecar in its native place.
    path: Path
    value: Any
    graft: GraftId
    op: Op = Op.SET


Leaf = tuple[Path, Any, Op]


def is_container_path(path: Path) -> bool:
    return len(path) == 3 and path[1] in CONTAINER_LISTS


def wanted_leaves(value: Any, shape: Shape, path: Path = ()) -> Iterator[Leaf]:
    """The leaves of part of a template, parents first."""
    if shape.name == "NodeSelector":
        yield path, value["nodeSelectorTerms"][0], Op.NARROW
    elif shape.whole or not isinstance(value, dict | list) or _repeats_a_key(value, shape):
        yield path, value, Op.SET
    elif isinstance(value, list):
        for entry in value:
            yield from _entry_leaves(entry, shape, (*path, Key(identity(entry, shape))))
    else:
        for key, child in value.items():
            inner = shape.child(key)
            # `emptyDir: {}` says something by being there; `labels: {}` does not.
            if key in shape.one_of or (
                child == {} and inner.form is not Form.MAP and key not in shape.defaults
            ):
                yield (*path, key), {}, Op.ENSURE
            yield from wanted_leaves(child, inner, (*path, key))


def _repeats_a_key(entries: Any, shape: Shape) -> bool:
    """Such as one HTTP header given twice. Entries cannot be paired then, so the list is set as a whole."""
    if shape.form is not Form.LIST or shape.item.name not in ATOMIC_ENTRY_KEYS:
        return False
    return len({identity(e, shape) for e in entries}) < len(entries)


def _entry_leaves(entry: Any, shape: Shape, path: Path) -> Iterator[Leaf]:
    if shape.item.name == "EnvVar" and "append" in entry:
        yield path, {"separator": ",", **entry}, Op.APPEND
    elif shape.item.whole or not shape.keys:
        yield path, entry, Op.SET
    else:
        yield path, {key: value for key, value in entry.items() if key in shape.keys}, Op.ENSURE
        # The name first: if a mount's volume is kept, none of its other fields may change.
        rest = {key: entry[key] for key in ("name", *entry) if key in entry and key not in shape.keys}
        yield from wanted_leaves(rest, shape.item, path)


def default_leaves(value: Any, shape: Shape, path: Path = ()) -> Iterator[Leaf]:
    """The leaves of part of `defaults`. A list entry, a list without keys and a handler are each one leaf."""
    if isinstance(value, list) and shape.keys:
        for entry in value:
            yield (*path, Key(identity(entry, shape))), entry, Op.DEFAULT
    elif isinstance(value, dict) and not shape.whole and shape.one_of.isdisjoint(value):
        for key, child in value.items():
            yield from default_leaves(child, shape.child(key), (*path, key))
    elif value != []:
        yield path, value, Op.DEFAULT


def removed_leaves(value: Any, shape: Shape, path: Path = ()) -> Iterator[Leaf]:
    """The leaves of part of `remove`."""
    if value is True:
        yield path, None, Op.REMOVE
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from removed_leaves(child, shape.child(key), (*path, key))
    else:
        for entry in value:
            inside = {key: entry[key] for key in entry if key not in shape.keys} if shape.keys else None
            place = (*path, Key(identity(entry, shape)))
            if inside and shape.item.name in ATOMIC_ENTRY_KEYS:
                # Named with its content, it goes only if it has that content.
                yield place, entry, Op.REMOVE
            else:
                yield from removed_leaves(inside or True, shape.item, place)
