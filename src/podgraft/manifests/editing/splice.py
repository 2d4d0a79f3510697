"""Change a document's value by editing its text, leaving every other character alone.

The old tree and the wanted value are walked together in the order of the text, so every anchor is settled
before its aliases are met. An alias stays if it still stands for the right value, and is written out if not:
an edit to a shared node never leaks to its other users.
"""

import re
from collections.abc import Mapping
from typing import Any

from podgraft.kube.errors import PodgraftError
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.objects import Obj
from podgraft.manifests.documents import Document
from podgraft.manifests.editing.alignment import align, identical
from podgraft.manifests.editing.block_edits import BlockEditor
from podgraft.manifests.editing.edits import Changes, EditedText, TextEdit, apply_edits
from podgraft.manifests.editing.flow_edits import FlowEditor, as_json, is_bare_pair
from podgraft.manifests.editing.writer import scalar
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.nodes import MERGE, Alias, Collection, Node, Scalar, merge_sources, walk

_GONE: Any = object()


class SpliceError(PodgraftError):
    """The edited text would not read as the wanted value."""


def patched(value: Any, patches: Mapping[tuple[str | int, ...], list[Obj]]) -> Any:
    """A document's value with JSON patches applied, each to the object at its path (see `Located`)."""
    if () in patches:
        return apply_patch(value, patches[()])
    below: dict[str | int, dict[tuple[str | int, ...], list[Obj]]] = {}
    for path, patch in patches.items():
        below.setdefault(path[0], {})[path[1:]] = patch
    copy = value.copy()
    for step, inner in below.items():
        copy[step] = patched(value[step], inner)
    return copy


def splice(document: Document, wanted: Obj) -> list[TextEdit]:
    """The edits that make the document's text read as `wanted`. The result is parsed again to prove it."""
    for cautious in (False, True):
        draft = EditedText(document.text)
        if document.root is not None:
            _Splicer(draft, document, cautious).update(document.root, wanted)
        edits = draft.edits()
        try:
            if identical(document.with_text(apply_edits(document.text, edits)).value, wanted):
                return edits
        except ManifestError:
            continue
    raise SpliceError(
        f"{document.locate()}: cannot edit this document without changing its meaning, so wrote nothing. "
        "--patch prints the change. Please report this as a bug, with the document if you can share it"
    )


class _Splicer:
    """Walks a syntax tree beside the wanted value, and collects the edits that make the two agree."""

    def __init__(self, draft: EditedText, document: Document, cautious: bool) -> None:
        self.draft = draft
        self.document = document
        self.cautious = cautious
        self.ancestry: list[Collection] = []
        # By node id: what an alias of an edited node would stand for now.
        self.now: dict[int, Any] = {}

    def update(self, node: Node, wanted: Any) -> bool:
        """Edit the node where it stands. False means that its parent must replace it."""
        if isinstance(node, Alias):
            return identical(self._current(node), wanted)
        if not self._is_stale(node) and identical(node.value, wanted):
            return True
        if isinstance(node, Scalar):
            done = self._update_scalar(node, wanted)
        else:
            done = isinstance(node, Collection) and self._update_collection(node, wanted)
        if done and self.document.has_aliases:
            self.now[id(node)] = wanted
        return done

    def _update_scalar(self, node: Scalar, wanted: Any) -> bool:
        several_lines = isinstance(wanted, str) and "\n" in wanted and not node.style
        if isinstance(wanted, dict | list) or node.style in ("|", ">") or node.value is None or several_lines:
            return False
        if self.document.is_json:
            self.draft.replace(node.start, node.end, as_json(wanted))
            return True
        anchor = re.match(r"&[\w-]+ +(?=[^\s#])", self.draft.text[node.start : node.end])
        text = scalar(wanted, in_flow=self.ancestry[-1].flow, quote=node.style)
        if self.draft.text.startswith("#", node.end):
            text += " "
        self.draft.replace(node.start + (anchor.end() if anchor else 0), node.end, text)
        return True

    def _update_collection(self, node: Collection, wanted: Any) -> bool:
        if type(wanted) is not type(node.value) or is_bare_pair(self.draft, node):
            return False
        if not node.flow and not wanted:
            return False
        if not node.children and self.ancestry and not self.ancestry[-1].flow:
            # Block style too writes an empty list as `[]`, so that does not ask for flow style.
            return False
        self.ancestry.append(node)
        changes = Changes()
        replaced: dict[int, Any] = {}
        if isinstance(wanted, dict):
            self._update_mapping(node, wanted, changes, replaced)
        else:
            self._update_list(node, wanted, changes, replaced)
        if replaced or changes.removed or changes.inserted:
            self._write(node, changes, replaced)
        self.ancestry.pop()
        return True

    def _write(self, node: Collection, changes: Changes, replaced: dict[int, Any]) -> None:
        editor: FlowEditor | BlockEditor
        if node.flow:
            editor = FlowEditor(self.draft, self.ancestry, is_json=self.document.is_json)
        else:
            editor = BlockEditor(self.draft, self.ancestry, cautious=self.cautious)
        for index, value in replaced.items():
            if editor.can_replace(index):
                editor.replace(index, value)
            else:
                changes.removed.add(index)
                changes.inserted[index] = {node.children[2 * index].value: value}
        if changes.removed or changes.inserted:
            editor.apply(changes)

    def _update_list(
        self, node: Collection, wanted: list[Any], changes: Changes, replaced: dict[int, Any]
    ) -> None:
        pairs = align(node.value, wanted)
        placed = 0
        for index, child in enumerate(node.children):
            if index not in pairs:
                changes.removed.add(index)
                self._forget(child)
                continue
            if pairs[index] > placed:
                changes.inserted[index] = wanted[placed : pairs[index]]
            placed = pairs[index] + 1
            if not self.update(child, wanted[pairs[index]]):
                replaced[index] = wanted[pairs[index]]
                self._forget(child)
        if placed < len(wanted):
            changes.inserted[len(node.children)] = wanted[placed:]

    def _update_mapping(
        self, node: Collection, wanted: Obj, changes: Changes, replaced: dict[int, Any]
    ) -> None:
        reads: Obj = {}
        for index, (key, child) in enumerate(node.pairs()):
            name = key.value
            if name is MERGE:
                merged = self._merged(child)
                if merged is not None and merged.keys() <= wanted.keys():
                    reads.update(merged)
                    continue
            elif name in wanted and not self._is_stale(key):
                # An entry that a later one overrides is left as it is, unless the key has to change.
                overridden = child.value is not node.value[name]
                if not overridden or identical(node.value[name], wanted[name]):
                    value = reads[name] = child.value if overridden else wanted[name]
                    if (self.now or child.value is not value) and not self.update(child, value):
                        replaced[index] = value
                        self._forget(child)
                    continue
            changes.removed.add(index)
            self._forget(key)
            self._forget(child)
        missing = {
            name: value for name, value in wanted.items() if not identical(reads.get(name, _GONE), value)
        }
        if missing:
            changes.inserted[len(node.children) // 2] = missing

    def _merged(self, node: Node) -> Obj | None:
        """What a `<<` brings in now, or None if it can no longer stand."""
        merged: Obj = {}
        for source in reversed(merge_sources(node)):
            value = self._current(source)
            if not isinstance(value, dict):
                return None
            merged.update(value)
        return merged

    def _current(self, node: Node) -> Any:
        if isinstance(node, Alias):
            return self.now.get(id(node.target), node.value)
        return _GONE if self._is_stale(node) else node.value

    def _is_stale(self, node: Node) -> bool:
        """Whether the node holds an alias of something that was edited."""
        return bool(self.now) and any(isinstance(n, Alias) and id(n.target) in self.now for n in walk(node))

    def _forget(self, node: Node) -> None:
        if self.document.has_aliases:
            self.now.update(dict.fromkeys(map(id, walk(node)), _GONE))
