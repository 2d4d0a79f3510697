"""Hiding the values of Secrets before text or objects are shown."""

import re
from collections.abc import Iterator

from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import Document, split
from podgraft.manifests.edits import TextEdit, apply_edits
from podgraft.manifests.files import ManifestFile
from podgraft.manifests.nodes import Alias, Collection, Node, find

MASK = "***"
_DATA = ("data", "stringData")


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
        for start, end in sorted({(node.start, node.end) for node in _secret_nodes(document)}):
            start, end = start + document.offset, end + document.offset
            if not edits or start >= edits[-1][1]:
                edits.append((start, end, re.sub(r"\S[^\r\n]*", MASK, text[start:end])))
    return apply_edits(text, edits)


def _secret_nodes(document: Document) -> Iterator[Node]:
    for secret, _, path in document.contents():
        if dig(secret, "kind") != "Secret" or document.root is None:
            continue
        for field in (("metadata", "annotations"), *((name,) for name in _DATA)):
            if dig(secret, *field):
                yield from _values(find(document.root, (*path, *field)))


def _values(node: Node) -> Iterator[Node]:
    if isinstance(node, Alias):
        yield from _values(node.target)
    elif isinstance(node, Collection):
        for child in node.children[1::2] if isinstance(node.value, dict) else node.children:
            yield from _values(child)
    else:
        yield node
