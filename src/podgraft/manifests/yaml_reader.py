"""One YAML document to a syntax tree, with the values that kubectl would send.

It reads libyaml's events rather than its composed nodes. Only the events tell where an alias is written,
allow an anchor to be redefined, and let the depth be bounded before the C stack overflows.
"""

import re
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)
from yaml._yaml import CParser

from podgraft.manifests import limits
from podgraft.manifests.errors import TextError
from podgraft.manifests.nodes import MERGE, Alias, Collection, Node, Scalar, merge_sources
from podgraft.manifests.scalars import NUMBER_STARTS, WORDS, key_text, resolve_plain, resolve_tagged


def parse_yaml(text: str) -> tuple[Node | None, bool]:
    """The root (None for an empty document), and whether the document uses aliases."""
    anchors = _Anchors(len(text))
    try:
        return _compose(CParser(text), anchors), anchors.used
    except yaml.YAMLError as error:
        raise _explained(error, text) from None


def is_well_formed(text: str) -> bool:
    """A syntax check that builds nothing, and so is several times faster than parsing."""
    parser: Any = CParser(text)
    try:
        parser.raw_parse()
    except yaml.YAMLError:
        return False
    return True


def _compose(parser: Any, anchors: "_Anchors") -> Node | None:
    # The hottest loop of `render`: one pass, no recursion, and no call for a common scalar.
    roots: list[Node] = []
    siblings = roots
    parents: list[tuple[Collection, list[Node]]] = []
    node: Node
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            node = Scalar(value, event.start_mark.index, event.end_mark.index, event.style)
            if event.tag or ((value in WORDS or value[0] in NUMBER_STARTS) and not event.style):
                try:
                    node.value = resolve_tagged(value, event.tag) if event.tag else resolve_plain(value)
                except ValueError as error:
                    raise TextError(node.start, str(error)) from None
            siblings.append(node)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            start, body = event.start_mark.index, event.end_mark.index
            node = Collection(None, start, body, bool(event.flow_style), body, [])
            if len(parents) >= limits.MAX_DEPTH:
                raise TextError(start, limits.TOO_DEEP)
            siblings.append(node)
            parents.append((node, siblings))
            siblings = node.children
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            children = siblings
            node, siblings = parents.pop()
            # libyaml's end of a block collection lies past the comments that follow it.
            node.end = event.end_mark.index if node.flow else children[-1].end
            node.value = _mapping(children) if kind is MappingEndEvent else [item.value for item in children]
            continue
        elif kind is AliasEvent:
            siblings.append(anchors.alias(event, len(parents)))
            continue
        else:
            continue
        if event.anchor:
            anchors.nodes[event.anchor] = node
    if len(roots) > 1:
        raise TextError(roots[1].start, "a second document starts here: put --- on a line of its own")
    return roots[0] if roots else None


def _mapping(children: list[Node]) -> dict[str, Any]:
    """A later entry wins, as in kubectl, even if it is a merge and the earlier one is explicit."""
    mapping: dict[str, Any] = {}
    nodes = iter(children)
    for key in nodes:
        name = key.value
        if type(name) is str and name != "<<":
            mapping[name] = next(nodes).value
        elif name == "<<" and isinstance(key, Scalar) and not key.style:
            key.value = MERGE
            for source in reversed(merge_sources(next(nodes))):
                if not isinstance(source.value, dict):
                    raise TextError(source.start, "<< takes a mapping or a list of mappings")
                mapping.update(source.value)
        else:
            try:
                key.value = key_text(name)
            except ValueError as error:
                raise TextError(key.start, str(error)) from None
            mapping[key.value] = next(nodes).value
    return mapping


class _Anchors:
    """Resolves aliases, and refuses a document that they would make too large or too deep.

    An alias shares its anchor's value and costs nothing here. The limits protect the code that walks it.
    """

    def __init__(self, document_size: int) -> None:
        self.nodes: dict[str, Node] = {}
        self.used = False
        self._limit = self._allowance = max(
            limits.MAX_ALIAS_CHARACTERS, document_size * limits.MAX_ALIAS_RATIO
        )
        self._extents: dict[int, tuple[int, int]] = {}

    def alias(self, event: Any, depth: int) -> Alias:
        start = event.start_mark.index
        target = self.nodes.get(event.anchor)
        if target is None:
            raise TextError(start, "no anchor above has this alias's name: if it is text, put it in quotes")
        if target.value is MERGE:
            raise TextError(start, "the alias stands for the merge key: write << itself")
        if isinstance(target, Collection) and target.value is None:
            raise TextError(start, "the alias is inside its own anchor, so the value would never end")
        size, height = self._extent(target)
        self._allowance -= size
        if self._allowance < 0:
            raise TextError(
                start, f"aliases expand to more than {self._limit:,} characters, which is the limit"
            )
        if depth + height > limits.MAX_DEPTH:
            raise TextError(start, limits.TOO_DEEP)
        self.used = True
        return Alias(target.value, start, event.end_mark.index, target)

    def _extent(self, node: Node) -> tuple[int, int]:
        """Size and height with all aliases written out."""
        if isinstance(node, Alias):
            node = node.target
        if not isinstance(node, Collection):
            return node.end - node.start + 1, 0
        if id(node) not in self._extents:
            size = height = 0
            for child in node.children:
                child_size, child_height = self._extent(child)
                size, height = size + child_size, max(height, child_height)
            self._extents[id(node)] = size + 2, height + 1
        return self._extents[id(node)]


_HINTS = {
    "mapping values are not allowed": "check the indentation, and put a value that holds ': ' in quotes",
    "did not find expected key": "check the indentation and the quotes",
    "did not find expected '-'": "check the indentation",
    "could not find expected ':'": "a key needs a colon and a space after it",
    "found character that cannot start": "put the value in quotes",
    "did not find expected alphabetic": "put a value that starts with * or & in quotes",
    "did not find expected ','": "a bracket is not closed, or a value with one needs quotes",
    "did not find expected node content": "a value is missing, or a bracket is not closed",
    "found unexpected end of stream": "a quote is not closed",
    "found unknown escape": "double the backslash, or use single quotes",
    "did not find expected <document start>": "check the indentation, or put --- between documents",
}
# libyaml notices these only later; the mistake is where the key or the quote starts.
_NOTICED_LATE = ("could not find expected ':'", "found unexpected end of stream")


def _explained(error: Any, text: str) -> TextError:
    if isinstance(error, yaml.reader.ReaderError):
        offset = len(text.encode()[: error.position].decode(errors="ignore"))
        cause = f"the control character U+{ord(text[offset]):04X} is not allowed in YAML"
        return TextError(offset, cause + (": save the file as UTF-8" if text[offset] == "\0" else ""))
    problem, offset = error.problem, error.problem_mark.index
    if "nesting depth" in problem:
        # libyaml looks ahead on a line, and may reach its own, higher limit before we reach ours.
        return TextError(offset, limits.TOO_DEEP)
    if error.context_mark and (problem.startswith(_NOTICED_LATE) or offset >= len(text)):
        offset = min(error.context_mark.index, len(text.rstrip()))
    line = text[text.rfind("\n", 0, offset) + 1 : offset + 1]
    hint = next((hint for start, hint in _HINTS.items() if problem.startswith(start)), "")
    if "\t" in line and (not line.strip() or "tab" in problem):
        problem, hint = "a tab is used for indentation", "YAML allows only spaces"
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")) or "\n<<<<<<< " in text:
        hint = "the file holds an unresolved merge conflict"
    elif line.lstrip(" ") == "`":
        hint = "remove the Markdown fence around the YAML"
    elif "\xa0" in text and (found := re.search(r"(?m)(?:^ *-?|:)\xa0", text)):
        offset, problem, hint = found.end() - 1, "this is a no-break space", "type a plain space instead"
    return TextError(offset, f"not valid YAML: {problem}" + (f": {hint}" if hint else ""))
