"""Edits YAML mappings and lists in block style, whose entries are whole lines."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from podgraft.manifests.editing.edits import Changes, EditedText, entries
from podgraft.manifests.editing.writer import Style, block_lines, flow, value_lines
from podgraft.manifests.nodes import Collection, Node, Scalar

_LONGEST_FLOW_ITEM = 100


class BlockEditor:
    """Adds, replaces and removes the entries of one block mapping or list."""

    def __init__(self, draft: EditedText, ancestry: list[Collection], *, cautious: bool) -> None:
        """Edit the last of `ancestry`, in the layout that it and the collections around it use.

        A block scalar can take in the blank lines and comments that come to follow it. `cautious` rules
        that out at some cost in looks: it writes no block scalar, and removes an entry with the blank lines
        after it.
        """
        self.draft = draft
        self.collection = ancestry[-1]
        self.entries = entries(self.collection)
        self.is_list = isinstance(self.collection.value, list)
        self.first = _first_entry(draft, self.collection)
        self.column = draft.column(self.first)
        self.cautious = cautious
        self.style = _style(draft, ancestry, literals=not cautious)

    def can_replace(self, index: int) -> bool:
        key = self.entries[index][0]
        return key is None or self.draft.colon(key) is not None

    def replace(self, index: int, value: Any) -> None:
        """Write a new value for an entry, keeping its key and the comments beside and under the key."""
        draft, (key, old) = self.draft, self.entries[index]
        head = 1 + (self._start(index) if key is None else draft.skip_blank(key.end))
        inline = not (_is_block(old) or _is_block_scalar(old))
        content = _first_entry(draft, old) if isinstance(old, Collection) and not inline else old.start
        beside = re.match(r"(?:[ \t]+[&!|>][^ \t]*)*([ \t]+#.*)", draft.rest_of_line(head)[0])
        comment = beside[1] if beside else ""
        if inline and old.end >= draft.next_line(head):
            comment += draft.rest_of_line(old.end)[0]
        elif inline:
            comment = draft.rest_of_line(old.end)[0]
        if comment.startswith("#"):
            # Only after a bracket or a quote does a comment need no space.
            comment = f" {comment}"
        above = draft.text[draft.next_line(head) : content].splitlines()
        first, *rest = value_lines(value, self.column, self.style, after_dash=self.is_list)
        lines = [first + comment, *(line for line in above if line.lstrip().startswith("#")), *rest]
        draft.replace(head, self._content_end(index), self._joined(lines))

    def apply(self, changes: Changes) -> None:
        draft, start = self.draft, 0
        if not draft.starts_line(self.first) and (0 in changes.removed or 0 in changes.inserted):
            start = self._apply_beside_dash(changes)
        for index in sorted(changes.removed | changes.inserted.keys()):
            if index < start:
                continue
            if index in changes.inserted:
                offset = self._end(index - 1) if index else self._top()
                draft.replace(offset, offset, self._written(changes.inserted[index]))
            if index in changes.removed:
                end = self._end(index)
                if self.cautious:
                    end = draft.skip_blank_lines(end)
                draft.replace(draft.line_start(self._start(index)), end)

    def _apply_beside_dash(self, changes: Changes) -> int:
        """In `- name: a` the first entry shares its line. Whatever now comes first moves up to the dash."""
        draft, count = self.draft, len(self.entries)
        kept = next((index for index in range(count) if index not in changes.removed), count)
        text = ""
        for index in range(kept + 1):
            if index in changes.inserted:
                text += self._written(changes.inserted[index])
            if 0 < index < count:
                text += draft.text[self._end(index - 1) : draft.line_start(self._start(index))]
        if kept == count:
            draft.replace(self.first, self._end(count - 1), text.lstrip(" \r\n"))
        else:
            draft.replace(self.first, self._start(kept), (text + " " * self.column).lstrip(" \r\n"))
        return kept + 1

    def _written(self, new: Any) -> str:
        last = self.entries[-1][1]
        if self.is_list and isinstance(last, Collection) and last.flow and last.children:
            items = [flow(item) for item in new]
            if last.end < self.draft.next_line(last.start) and max(map(len, items)) <= _LONGEST_FLOW_ITEM:
                dash = " " * self.column + "-".ljust(self.style.item)
                return self._joined([dash + item for item in items])
        return self._joined(_cached_lines(msgspec.json.encode(new), self.column, self.style))

    def _joined(self, lines: list[str]) -> str:
        return self.draft.newline.join(lines) + self.draft.newline

    def _top(self) -> int:
        """The line ahead of the first entry and of the comments that introduce it."""
        draft = self.draft
        offset = draft.line_start(self.first)
        while offset:
            above = draft.line_start(offset - 1)
            if not draft.text.startswith(" " * self.column + "#", above):
                break
            offset = above
        return offset

    def _start(self, index: int) -> int:
        """Where the entry's key or dash is."""
        return self.draft.skip_blank(self._last_leaf(index - 1).end) if index else self.first

    def _last_leaf(self, index: int) -> Node:
        key, node = self.entries[index]
        while isinstance(node, Collection) and not node.flow:
            key, node = node.children[-2] if isinstance(node.value, dict) else None, node.children[-1]
        return key if key is not None and node.start == node.end and self.draft.colon(key) is None else node

    def _content_end(self, index: int) -> int:
        """The start of the line after the entry's last value."""
        draft, leaf = self.draft, self._last_leaf(index)
        if not _is_block_scalar(leaf):
            return draft.next_line(leaf.end)
        # libyaml counts the blank lines after a block scalar in. They are content only under `|+`.
        body = draft.text[leaf.start : leaf.end]
        if re.match(r"(?:[&!]\S*\s+)*[|>][0-9]?\+", body):
            return leaf.end
        end = draft.next_line(leaf.start + len(body.rstrip(" \r\n")))
        return leaf.end if leaf.value.rstrip("\n").endswith(" ") else end

    def _end(self, index: int) -> int:
        """The start of the line after the entry, and after the comments that are indented under it."""
        draft = self.draft
        end = offset = self._content_end(index)
        while offset < len(draft.text):
            line, line_break = draft.rest_of_line(offset)
            offset += len(line) + len(line_break)
            if visible := line.lstrip(" \t"):
                if visible[0] != "#" or len(line) - len(visible) <= self.column:
                    break
                end = offset
        return end


@lru_cache(maxsize=256)
def _cached_lines(as_json: bytes, column: int, style: Style) -> list[str]:
    """The lines for new entries. Cached, since a graft adds the same ones to one workload after another."""
    return block_lines(msgspec.json.decode(as_json), column, style)


def _is_block(node: Node) -> bool:
    return isinstance(node, Collection) and not node.flow


def _is_block_scalar(node: Node) -> bool:
    return isinstance(node, Scalar) and node.style in ("|", ">")


def _first_entry(draft: EditedText, collection: Collection) -> int:
    # For a list that is not indented under its key, libyaml points just past the dash.
    past_dash = isinstance(collection.value, list) and draft.text[collection.body] != "-"
    return collection.body - past_dash


def _style(draft: EditedText, ancestry: list[Collection], *, literals: bool) -> Style:
    """The layout of the nearest mapping and the nearest list."""
    found: dict[str, int] = {}
    for parent in reversed(ancestry):
        if isinstance(parent.value, list):
            if "item" not in found:
                found["item"] = _item_offset(draft, parent)
            continue
        for child in parent.children[1::2]:
            name = "mapping" if isinstance(child.value, dict) else "dash"
            if name not in found and isinstance(child, Collection) and not child.flow:
                found[name] = draft.column(_first_entry(draft, child)) - draft.column(parent.body)
                if name == "dash" and "item" not in found:
                    found["item"] = _item_offset(draft, child)
        if len(found) == 3:
            break
    return Style(found.get("mapping", 2), found.get("dash", 2), found.get("item", 2), literals)


def _item_offset(draft: EditedText, sequence: Collection) -> int:
    dash, item = _first_entry(draft, sequence), sequence.children[0].start
    return item - dash if draft.text[dash:item].rstrip(" ") == "-" and item - dash > 1 else 2
