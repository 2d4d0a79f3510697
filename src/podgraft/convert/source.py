"""Reading another tool's rule while keeping track of the place, so that a refusal can give its line."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from podgraft.engine.graft.validation.size import MAX_GRAFT_BYTES, spec_bytes
from podgraft.kube.fields.paths import Position

BY_HAND = "write the graft by hand, or leave this rule where it is"


class CannotImportError(Exception):
    """No graft would give the same pod as this rule. `position` is the construct's place in its document."""

    def __init__(self, reason: str, fix: str = BY_HAND, position: Position | None = None) -> None:
        super().__init__(reason)
        self.fix, self.position = fix, position


class Cursor(NamedTuple):
    """A value and its position. Asking for a type that the value lacks raises CannotImportError."""

    value: Any
    position: Position = ()

    def refuse(self, reason: str, fix: str = BY_HAND) -> CannotImportError:
        return CannotImportError(reason, fix, self.position)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this position to a refusal that has none."""
        try:
            yield
        except CannotImportError as error:
            error.position = self.position if error.position is None else error.position
            raise

    def at(self, key: str) -> "Cursor":
        """A field of this mapping. Its value is None if it is absent."""
        return Cursor(self._typed(dict, "a mapping").get(key), (*self.position, key))

    def fields(self) -> dict[str, "Cursor"]:
        return {str(key): self.at(key) for key in self._typed(dict, "a mapping")}

    def only(self, known: Collection[str]) -> "Cursor":
        """Refuse a field that the importer would otherwise pass over."""
        for key, child in self.fields().items():
            if key not in known and not child.is_blank():
                raise child.refuse(f"{key} has no counterpart in a graft")
        return self

    def without(self, *keys: str) -> "Cursor":
        return self._replace(
            value={key: each.value for key, each in self.fields().items() if key not in keys}
        )

    def is_blank(self) -> bool:
        """Whether it says nothing. Older versions of Kyverno store `generate: {clone: {}}` in every rule."""
        if isinstance(self.value, dict):
            return all(child in (None, {}, [], "") for child in self.value.values())
        return self.value in (None, [], "")

    def entries(self) -> list["Cursor"]:
        return [Cursor(entry, (*self.position, n)) for n, entry in enumerate(self._typed(list, "a list"))]

    def text(self) -> str:
        return str(self._typed(str, "text"))

    def texts(self) -> list[str]:
        return [entry.text() for entry in self.entries()]

    def check_size(self) -> None:
        if spec_bytes(self.value) > MAX_GRAFT_BYTES:
            raise self.refuse(
                f"it is larger than {MAX_GRAFT_BYTES >> 10} KiB, which is the limit", "split it"
            )

    def _typed(self, kind: type, name: str) -> Any:
        if self.value is None:
            return kind()
        if not isinstance(self.value, kind):
            field = next((step for step in reversed(self.position) if isinstance(step, str)), "the document")
            raise self.refuse(f"expected {name} in {field}", "correct it")
        return self.value
