"""Editing collections in brackets: YAML's flow style, and all of JSON."""

import json
import re
from typing import Any

from podgraft.manifests.editing.edits import Changes, EditedText, entries
from podgraft.manifests.editing.writer import flow
from podgraft.manifests.nodes import Collection, Node


class FlowEditor:
    """Adds, replaces and removes the entries of one mapping or list that is written in brackets."""

    def __init__(self, draft: EditedText, ancestry: list[Collection], *, is_json: bool) -> None:
        self.draft = draft
        self.collection = ancestry[-1]
        self.entries = entries(self.collection)
        self.is_json = is_json
        # An empty collection has no layout of its own, and follows its parent.
        model = next((parent for parent in reversed(ancestry) if parent.children), self.collection)
        first = draft.skip_blank(model.body)
        self.spread = draft.starts_line(first)
        self.step = self._indent(first).removeprefix(self._indent(model.body - 1))
        self.space = "" if is_json and re.match(r'\s*\{"[^"]*":\S', draft.text) else " "

    def can_replace(self, index: int) -> bool:
        value = self.entries[index][1]
        return value.start < value.end

    def replace(self, index: int, value: Any) -> None:
        old = self.entries[index][1]
        self.draft.replace(old.start, old.end, self._value(value, self._indent(self._start(index))))

    def apply(self, changes: Changes) -> None:
        count = len(self.entries)
        last = next((index for index in reversed(range(count)) if index not in changes.removed), None)
        if last is None:
            self._refill([changes.inserted[index] for index in sorted(changes.inserted)])
            return
        tail: list[Any] = []
        for index in sorted(changes.inserted):
            if index > last:
                tail.append(changes.inserted[index])
            else:
                kept = next(other for other in range(index, count) if other not in changes.removed)
                self._insert_before(kept, changes.inserted[index])
        for index in sorted(changes.removed):
            self._remove(index, from_the_end=index > last)
        self._finish(last, tail)

    def _refill(self, groups: list[Any]) -> None:
        """No entry stays, so write all that is between the brackets."""
        draft, collection = self.draft, self.collection
        outer = self._indent(collection.body - 1)
        items = [item for group in groups for item in self._items(group, outer + self.step)]
        if items and self.spread:
            line = draft.newline + outer + self.step
            text = line + f",{line}".join(items) + draft.newline + outer
        else:
            text = f",{self.space}".join(items)
        draft.replace(collection.body, collection.end - 1, text)

    def _insert_before(self, index: int, new: Any) -> None:
        start = self._start(index)
        indent = self._indent(start)
        gap = self.draft.newline + indent if self.draft.starts_line(start) else self.space
        self.draft.replace(start, start, "".join(f"{item},{gap}" for item in self._items(new, indent)))

    def _remove(self, index: int, *, from_the_end: bool) -> None:
        draft, start, comma = self.draft, self._start(index), self._comma(index)
        end = self._end(index) if comma is None else comma + 1
        if draft.starts_line(start) and draft.ends_line(end):
            start, end = draft.line_start(start), draft.next_line(end)
        elif from_the_end and not draft.starts_line(start):
            start = draft.skip_spaces_back(start)
        elif draft.text[draft.skip_spaces(end)] != "#":
            end = draft.skip_spaces(end)
        draft.replace(start, end)

    def _finish(self, last: int, groups: list[Any]) -> None:
        """Add entries after the last one that stays, and end with a comma only if the collection did."""
        draft, start, end, comma = self.draft, self._start(last), self._end(last), self._comma(last)
        closing = "" if self._comma(len(self.entries) - 1) is None else ","
        indent, own_line = self._indent(start), draft.starts_line(start)
        items = [item for group in groups for item in self._items(group, indent)]
        if items and draft.text[end - 1] == ":":
            # In `{a: }`, the colon needs its space before a comma.
            draft.replace(end, end, " ")
        past = end if comma is None else comma + 1
        if items and own_line and draft.ends_line(past):
            line, rest = draft.newline + indent, draft.rest_of_line(past)[0]
            draft.replace(past, past, "," if comma is None else "")
            draft.replace(past + len(rest), past + len(rest), line + f",{line}".join(items) + closing)
            return
        gap = draft.newline + indent if own_line else self.space
        draft.replace(end, end, "".join(f",{gap}{item}" for item in items))
        if comma is not None and not closing:
            draft.replace(comma, comma + 1)

    def _items(self, new: Any, indent: str) -> list[str]:
        if isinstance(new, list):
            return [self._value(item, indent) for item in new]
        return [
            f"{self._value(key, '')}:{self.space}{self._value(item, indent)}" for key, item in new.items()
        ]

    def _value(self, value: Any, indent: str) -> str:
        if not self.is_json:
            return flow(value)
        if self.spread:
            return as_json(value, indent=self.step).replace("\n", self.draft.newline + indent)
        return as_json(value, separators=(f",{self.space}", f":{self.space}"))

    def _indent(self, offset: int) -> str:
        """The indent for new entries. Empty if none is needed: finding the start of a long line is slow."""
        return self.draft.indent(offset) if self.spread or self.draft.starts_line(offset) else ""

    def _start(self, index: int) -> int:
        comma = self._comma(index - 1) if index else None
        return self.draft.skip_blank(self.collection.body if comma is None else comma + 1)

    def _end(self, index: int) -> int:
        key, value = self.entries[index]
        if key is None or value.start < value.end:
            return self._written_end(value)
        colon = self.draft.colon(key)
        return key.end if colon is None else colon + 1

    def _written_end(self, node: Node) -> int:
        if isinstance(node, Collection) and is_bare_pair(self.draft, node):
            return FlowEditor(self.draft, [node], is_json=False)._end(0)
        return node.end

    def _comma(self, index: int) -> int | None:
        offset = self.draft.skip_blank(self._end(index))
        return offset if self.draft.text.startswith(",", offset) else None


def as_json(value: Any, **layout: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, **layout)
    # JSON allows these as they are, but it may end up in a YAML stream, which does not.
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def is_bare_pair(draft: EditedText, node: Collection) -> bool:
    """Whether this is a mapping without braces, as in `[a: b]`, which has no room for a second entry."""
    return node.flow and isinstance(node.value, dict) and draft.text[node.body - 1 : node.body] != "{"
