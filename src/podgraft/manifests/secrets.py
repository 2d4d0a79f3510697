"""Hiding the values of Secrets before text or objects are shown."""

import re
from collections.abc import Iterator

from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import Document, split
from podgraft.manifests.editing.edits import TextEdit, apply_edits
from podgraft.manifests.files import ManifestFile
from podgraft.manifests.nodes import Alias, Collection, Node, find

MASK = "***"
_DATA = ("data", "stringData")
_COMMENT = re.compile(r"#([^\r\n]*)")
_BLANKS_AND_COMMENTS = re.compile(r"(?:[\s:,{}\[\]]|#[^\r\n]*)*+")


def masked_object(obj: Obj, *, differs_from: Obj | None = None) -> Obj:
    """`obj`, with its values hidden if it is a Secret. Those that `differs_from` lacks are marked."""
    if obj.get("kind") != "Secret":
        return obj
    masked = dict(obj)
    # Tools keep a copy of the whole Secret in an annotation.
    if dig(obj, "metadata", "annotations"):
        annotations = dict.fromkeys(obj["metadata"]["annotations"], MASK)
        masked["metadata"] = obj["metadata"] | {"annotations": annotations}
    for field in _DATA:
        if isinstance(obj.get(field), dict):
            masked[field] = {
                key: MASK if value == dig(differs_from or obj, field, key) else f"{MASK} (changed)"
                for key, value in obj[field].items()
            }
        elif field in obj:
            masked[field] = MASK
    return masked


def masked_text(text: str) -> str:
    """Valid manifests with the values of every Secret hidden. Each line keeps its number."""
    if "Secret" not in text:
        return text
    edits: list[TextEdit] = []
    for document in split(ManifestFile("", text)):
        if "Secret" not in document.text:
            continue
        for start, end in sorted(set(_secret_spans(document))):
            start, end = start + document.offset, end + document.offset
            if not edits or start >= edits[-1][1]:
                edits.append((start, end, re.sub(r"\S[^\r\n]*", MASK, text[start:end])))
    return apply_edits(text, edits)


def _secret_spans(document: Document) -> Iterator[tuple[int, int]]:
    """Where the values are, and the comments among them, which often hold an old value."""
    for secret, _, path in document.contents():
        if dig(secret, "kind") != "Secret" or document.root is None:
            continue
        for field in (("metadata", "annotations"), *((name,) for name in _DATA)):
            holder = (
                find(document.root, (*path, *field[:-1]))
                if field[-1] in (dig(secret, *field[:-1]) or ())
                else None
            )
            if holder is None:
                continue
            node = find(document.root, (*path, *field))
            if dig(secret, *field):
                yield from ((value.start, value.end) for value in _values(node))
            # From the field's key to whatever follows its last line.
            children = holder.children if isinstance(holder, Collection) else []
            key = next((children[index - 1] for index, child in enumerate(children) if child is node), node)
            yield from _comments(document.text, key.end, node)


def _comments(text: str, start: int, node: Node) -> Iterator[tuple[int, int]]:
    """The text of each comment from `start` to the first token behind `node`."""
    for token in _tokens(node):
        if token.start >= start:
            yield from (found.span(1) for found in _COMMENT.finditer(text, start, token.start))
            start = max(start, token.end)
    trailing = _BLANKS_AND_COMMENTS.match(text, start)
    yield from (
        found.span(1) for found in _COMMENT.finditer(text, start, trailing.end() if trailing else start)
    )


def _tokens(node: Node) -> Iterator[Node]:
    if isinstance(node, Collection):
        for child in node.children:
            yield from _tokens(child)
    else:
        yield node


def _values(node: Node) -> Iterator[Node]:
    if isinstance(node, Alias):
        yield from _values(node.target)
    elif isinstance(node, Collection):
        for child in node.children[1::2] if isinstance(node.value, dict) else node.children:
            yield from _values(child)
    else:
        yield node
