"""The syntax tree of a document: each value with the place where it is written."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

NodePath = Sequence[str | int]

# The value of a `<<` key. No string can be mistaken for it.
MERGE: Any = object()


class Node(Struct, gc=False, eq=False):
    """A value and where it is written.

    Offsets count characters. `start` includes an anchor or tag, and `end` excludes trailing comments.
    """

    value: Any
    start: int
    end: int


class Scalar(Node):
    """A string, number, boolean or null, and how it is quoted."""

    # Empty for a plain scalar, else one of ' " | >
    style: str


class Alias(Node):
    """A `*name`, which stands for the node with that anchor."""

    target: Node


class Collection(Node):
    """A mapping or a list.

    A mapping's children are its keys and values in turn, as written: duplicates and merges included.
    """

    flow: bool
    # Where the entries start: after the anchor, the tag and the opening bracket.
    body: int
    children: list[Node]

    def pairs(self) -> Iterator[tuple[Node, Node]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


def walk(node: Node) -> Iterator[Node]:
    """The node and all that is written inside it, in the order of the text."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Collection):
            pending += reversed(node.children)


def repeated_key(root: Node) -> Node | None:
    """The first key that its mapping already has."""
    for node in walk(root):
        if isinstance(node, Collection) and isinstance(node.value, dict):
            seen = set()
            for key, _ in node.pairs():
                if key.value in seen and key.value is not MERGE:
                    return key
                seen.add(key.value)
    return None


def find(root: Node, path: NodePath, *, key: bool = False) -> Node:
    """The node at `path`, or its key. Where a step is missing, the key of the last one found."""
    name = node = root
    for step in path:
        found = _child(node, step)
        if found is None:
            return name
        name, node = found
    return name if key else node


def _child(node: Node, step: str | int) -> tuple[Node, Node] | None:
    if isinstance(node, Alias):
        node = node.target
    if not isinstance(node, Collection):
        return None
    if isinstance(node.value, list):
        index = int(step) if str(step).isdecimal() else len(node.children)
        return (node.children[index],) * 2 if index < len(node.children) else None
    for name, child in reversed(list(node.pairs())):
        if name.value == step:
            return name, child
        if name.value is MERGE:
            for source in merge_sources(child):
                if step in source.value:
                    return _child(source, step)
    return None


def merge_sources(node: Node) -> list[Node]:
    """The mappings that the value of a `<<` names. The first wins."""
    return node.children if isinstance(node, Collection) and isinstance(node.value, list) else [node]
