"""Splits a file into its YAML or JSON documents. Their texts, joined, are the file again."""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.structure import FieldError
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig, template_path
from podgraft.manifests import limits
from podgraft.manifests.errors import Location, ManifestError, TextError, location_in
from podgraft.manifests.files import BOM, ManifestFile, read_files
from podgraft.manifests.nodes import Node, NodePath, find
from podgraft.manifests.yaml_reader import is_well_formed, parse_yaml

# Like kubectl, split on lines before parsing. A byte order mark is left over where files were concatenated.
_SEPARATOR = re.compile(
    r"---(?:(?<![^\r\n]---)|(?<=\ufeff---))(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n?|\n|\Z)\ufeff?|(?=[ \t]))"
)
_KIND = re.compile(r"\nkind: +([A-Za-z0-9]+) *\r?\n")
_UNUSUAL_KEY = re.compile(r"\n[\"'<?!&*{]")
_OBJECT_KEY = re.compile(r"(?m)^\ufeff?(apiVersion|kind|metadata):")
_TEMPLATE_ACTION = r"\{\{-?\s*(?:[.$(]|/\*|[a-z]\w*[\s}])"
_HELM_WORD = r"\b(?:include|required|template|tpl) |\.(?:Chart|Files|Release|Values)\b"
HELM_TEMPLATE = "this is an unrendered Helm template: pipe `helm template` into podgraft instead"


class Document:
    """One YAML or JSON document, parsed on first use."""

    __slots__ = ("_root", "_value", "file", "has_aliases", "is_json", "lead", "offset", "text")

    def __init__(
        self, file: ManifestFile, offset: int, lead: str, text: str, *, is_json: bool = False
    ) -> None:
        self.file = file
        # Where `text` starts in the file. `lead` is the separator before it.
        self.offset = offset
        self.lead = lead
        self.text = text
        self.is_json = is_json
        self.has_aliases = False
        self._root: Node | None = None
        self._value: Any = ...
        if len(text) > limits.MAX_DOCUMENT_CHARACTERS:
            size = limits.MAX_DOCUMENT_CHARACTERS // limits.MIB
            raise self.error_at(0, f"the document is larger than {size} MiB, which is the limit: split it")

    @property
    def value(self) -> Any:
        """What kubectl would read: None for an empty document. Aliases share values, so never change it."""
        if self._value is ...:
            try:
                if self.is_json:
                    from podgraft.manifests.json_reader import read_json

                    self._value = read_json(self.text, 0)[0]
                else:
                    self._root, self.has_aliases = parse_yaml(self._yaml())
                    self._value = None if self._root is None else self._root.value
            except TextError as error:
                raise self._explained(error) from None
        return self._value

    @property
    def root(self) -> Node | None:
        if self.value is not None and self._root is None:
            from podgraft.manifests.json_reader import json_tree

            self._root = json_tree(self.text)
        return self._root

    def _yaml(self) -> str:
        """The text for libyaml, with every offset kept."""
        text = self.text
        if "%YAML" in text:
            # The directive belongs to the next document, and kubectl's reading has no versions.
            text = re.sub(r"(?m)^%(?=YAML[ \t])", "#", text)
        if text.startswith(BOM):
            raise TextError(0, "there is more than one byte order mark")
        # kubectl ends the last line, which shows in a block scalar.
        return text if text.endswith(("\n", "\r")) else text + "\n"

    def _explained(self, error: TextError) -> ManifestError:
        # A quoted `{{ }}`, as in an alert rule, is fine: blame one only if it is at or before the fault.
        for action in re.finditer(rf"(?m)^(?:[^\n#'\"]*[ :-])?({_TEMPLATE_ACTION})", self.text):
            lines_after = self.text.count("\n", action.end(), error.offset)
            starts_line = not self.text[action.start() : action.start(1)].strip()
            if action.start() <= error.offset and lines_after <= starts_line:
                return self.error_at(action.start(1), HELM_TEMPLATE)
        if (start := _action_around(self.text, error.offset)) is not None:
            return self.error_at(start, HELM_TEMPLATE)
        return self.error_at(error.offset, error.cause)

    def may_hold(self, kinds: Container[str]) -> bool:
        """False if a glance at the text shows another kind. It saves parsing what is passed through."""
        text = "\n" + self.text
        found = _KIND.search(text)
        if found is None or found[1] in kinds or found[1].endswith("List") or self.is_json:
            return True
        # A second kind, or a way to spell one at the top level, could override the one that was found.
        return text.count("\nkind") > 1 or _UNUSUAL_KEY.search(text) is not None

    def check(self) -> None:
        """Raise if the document is malformed, building its value only if the syntax alone cannot tell."""
        text = self.text
        suspect = "*" in text or "{{" in text or text.count("[") + text.count("{") > limits.MAX_DEPTH // 2
        if self.is_json or suspect or not is_well_formed(text):
            _ = self.value

    def with_text(self, text: str) -> "Document":
        return Document(self.file, self.offset, self.lead, text, is_json=self.is_json)

    def locate(self, path: NodePath = (), *, key: bool = False) -> Location:
        """Where the value at `path` is written, or its key, or else the nearest parent that is there."""
        return self._location(0 if self.root is None else find(self.root, path, key=key).start)

    def error_at(self, offset: int, cause: str) -> ManifestError:
        return ManifestError(self._location(offset), cause)

    def _location(self, offset: int) -> Location:
        return location_in(self.file.name, self.file.text, self.offset + min(offset, len(self.text)))

    def objects(self) -> Iterator["Located"]:
        """The document's object, or those of a `List`. Only in a directory may there be other things."""
        has_braces = "{{" in self.text
        for located in self.contents():
            if fault := _why_no_object(located.object):
                if self.file.in_directory and not dig(located.object, "kind"):
                    continue
                raise ManifestError(located.locate(fault[0]), fault[1])
            if has_braces and (place := _template_action(located.object)):
                raise ManifestError(located.locate(place), HELM_TEMPLATE)
            yield located

    def contents(self) -> Iterator["Located"]:
        """As `objects`, but unchecked: a value may be anything but null."""
        return self._objects(self.value, ())

    def _objects(self, value: Any, path: Position) -> Iterator["Located"]:
        if value is None:
            return
        kind = dig(value, "kind")
        if not (isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items"), list)):
            yield Located(value, self, path)
            return
        for index, item in enumerate(value["items"]):
            if kind != "List" and isinstance(item, dict) and not item.keys() & {"kind", "apiVersion"}:
                # The API server leaves these out of the items of a DeploymentList.
                item = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List"), **item}
            yield from self._objects(item, (*path, "items", index))


def _action_around(text: str, offset: int) -> int | None:
    """Where the `{{ }}` template action that holds a fault starts. In quotes, only Helm's keywords count."""
    start = text.rfind("{{", 0, offset + 2)
    end = text.find("}}", max(start, 0))
    if start < 0 or end < offset or not re.match(_TEMPLATE_ACTION, action := text[start : end + 2]):
        return None
    before = text[text.rfind("\n", 0, start) + 1 : start]
    is_quoted = before.count('"') % 2 or before.count("'") % 2
    return None if is_quoted and not re.search(_HELM_WORD, action) else start


def _why_no_object(value: Any) -> tuple[Position, str] | None:
    if not isinstance(value, dict):
        found = (
            "a list: put its objects under the items of a List" if isinstance(value, list) else "a bare value"
        )
        return (), f"expected a Kubernetes object, found {found}"
    kind = value.get("kind")
    if not kind or not isinstance(kind, str):
        return ("kind",), "not a Kubernetes object: kind is missing, or is not text"
    if not isinstance(metadata := value.get("metadata"), dict | None):
        return ("metadata",), "metadata must be a mapping"
    for field in ("name", "namespace") if metadata else ():
        if not isinstance(dig(metadata, field), str | None):
            return ("metadata", field), f"metadata.{field} must be text: put it in quotes"
    return None


def _template_action(obj: Obj) -> Position | None:
    """Find a `{{ }}` action in a name or an image, which shows an unrendered template that is valid YAML."""
    places: dict[Position, Any] = {
        ("metadata", key): dig(obj, "metadata", key) for key in ("name", "namespace")
    }
    for field in CONTAINER_LISTS if (path := template_path(obj)) is not None else ():
        position = (*(path or ()), "spec", field)
        for index, container in enumerate(found if isinstance(found := dig(obj, *position), list) else ()):
            places[*position, index, "image"] = dig(container, "image")
    return next((place for place, text in places.items() if re.search(_TEMPLATE_ACTION, str(text))), None)


class Located(NamedTuple):
    """An object and where it came from."""

    object: Obj
    document: Document
    # The way to it inside a `List`.
    path: Position

    def locate(self, path: NodePath = (), *, key: bool = False) -> Location:
        return self.document.locate((*self.path, *path), key=key)

    def node(self) -> Node | None:
        root = self.document.root
        return None if root is None else find(root, self.path)

    def error(self, error: FieldError) -> ManifestError:
        """A fault in one of the object's fields, placed at that field."""
        return ManifestError(self.locate(error.path, key=True), str(error))


def split(file: ManifestFile) -> Iterator[Document]:
    """Every document of the file, empty ones included."""
    if re.match(r"\s*[{\[]", file.text):
        try:
            return iter(_json_documents(file))
        except TextError as error:
            # As for kubectl, it may still be YAML in flow style. If it is neither, say what it was meant as.
            if re.match(r'\s*\{\s*"', file.text) and not _SEPARATOR.search(file.text):
                try:
                    _ = Document(file, 0, "", file.text).value
                except ManifestError as yaml_error:
                    if yaml_error.cause != HELM_TEMPLATE:
                        raise ManifestError(
                            location_in(file.name, file.text, error.offset), error.cause
                        ) from None
    return _yaml_documents(file)


def _json_documents(file: ManifestFile) -> list[Document]:
    from podgraft.manifests.json_reader import read_json

    text, documents, end = file.text, [], 0
    visible = re.compile(r"[^ \t\r\n]")
    found = visible.search(text)
    while found:
        start = found.start()
        if found[0] not in "{[":
            raise TextError(start, "not valid JSON: there is more text after the end of the object")
        lead = text[end:start]
        found = visible.search(text, read_json(text, start)[1])
        end = found.start() if found else len(text)
        documents.append(Document(file, start, lead, text[start:end], is_json=True))
    return documents


def _yaml_documents(file: ManifestFile) -> Iterator[Document]:
    text, lead, start = file.text, "", 0
    for separator in _SEPARATOR.finditer(text):
        end = separator.start()
        if end > start and text[end - 1] == BOM:
            end -= 1
        if lead or end > start:
            yield Document(file, start, lead, text[start:end])
        lead, start = text[end : separator.end()], separator.end()
    yield Document(file, start, lead, text[start:])


def missing_separators(file: ManifestFile) -> Iterator[ManifestError]:
    """An error for each document that is several objects run together, as `cat *.yaml` leaves them.

    Of a repeated key the last counts, so all objects but the last would vanish without a word.
    """
    for document in _yaml_documents(file) if _OBJECT_KEY.search(file.text) else ():
        seen: set[str] = set()
        again: dict[str, int] = {}
        for key in _OBJECT_KEY.finditer(document.text):
            if key[1] in seen:
                again.setdefault(key[1], key.start())
            seen.add(key[1])
        if {"kind", "metadata"} <= again.keys():
            cause = "another object starts here, and would replace the one above: put a line --- before it"
            yield document.error_at(min(again.values()), cause)


def read_objects(paths: Iterable[str]) -> Iterator[Located]:
    """Every object in files, directories or `-`, with `List` kinds opened."""
    for file in read_files(paths):
        for document in split(file):
            yield from document.objects()


def load(text: str, name: str = "<text>") -> Any:
    """The value of the only document, or None if there is none."""
    documents = split(ManifestFile(name, text.removeprefix(BOM)))
    filled = [document for document in documents if document.value is not None]
    if len(filled) > 1:
        raise ManifestError(filled[1].locate(), "a second document starts here, but only one is expected")
    return filled[0].value if filled else None
