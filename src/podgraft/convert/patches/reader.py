"""What the readers of both kinds of patch share: values, and the notes on a patch's traps."""

from collections.abc import Iterator
from typing import Any

from podgraft.convert.grafts.edits import PodEdit, Steps, replaced
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.engine.graft.validation.spec import unknown
from podgraft.kube.fields.shapes import Form, Shape
from podgraft.kube.objects import CONTAINER_LISTS


class PatchReader:
    """Reads one patch of `rule`, and adds remarks to it. Raises CannotImportError."""

    def __init__(self, rule: SourceRule) -> None:
        self.rule = rule

    def key(self, key: str) -> str:
        """A key of the patch, as the pod gets it."""
        return key

    def scalar(self, patch: Cursor, path: Steps, shape: Shape) -> Any:
        """A single value of the patch, as the pod gets it."""
        if isinstance(patch.value, dict | list):
            raise patch.refuse(f"expected a single value in {path[-1]}", "correct it")
        return patch.value

    def value(self, patch: Cursor, path: Steps, shape: Shape) -> Any:
        """A value that is written whole. A null in it means that the field is absent."""
        with patch.blamed():
            if shape.form is Form.LIST:
                return [self.value(entry, path, shape.item) for entry in patch.entries()]
            if shape.form is Form.SCALAR:
                return self.scalar(patch, path, shape)
        fields = {}
        for key, child in patch.fields().items():
            with child.blamed():
                if child.value is not None:
                    fields[self.key(key)] = self.value(child, (*path, key), field_shape(shape, self.key(key)))
        return fields

    def replace(self, path: Steps, value: Any, shape: Shape) -> Iterator[PodEdit]:
        if value and not shape.whole:
            self.rule.note(
                f"It replaces all of {path[-1]}, so what a pod had there is lost. The graft does the same.",
                f"to add to them instead, delete {path[-1]} from the graft's remove",
            )
        return replaced(path, value, shape)

    def remark_on_entry(self, path: Steps) -> None:
        if path[-1] == "volumeMounts":
            self.rule.note(
                "Where another volume is mounted at the same path, the original keeps that mount's subPath, "
                "which means nothing in the new volume. The graft drops it."
            )


def is_container_list(path: Steps) -> bool:
    return len(path) == 2 and path[1] in CONTAINER_LISTS


def field_shape(parent: Shape, key: str) -> Shape:
    if parent.form is Form.STRUCT and key not in parent.fields:
        raise CannotImportError(unknown(key, parent.fields, "field"), "correct it")
    return parent.child(key)
