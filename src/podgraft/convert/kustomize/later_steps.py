"""Refusing a kustomize patch if a later step of the build changes what it writes.

A graft runs after the whole build, so it would write the value as the patch spells it.
"""

from collections.abc import Collection, Iterator
from typing import Any

from podgraft.convert.grafts.edits import ListEntry, PodEdit
from podgraft.convert.kustomize.resources import (
    BuiltObject,
    Inventory,
    common_labels,
    final_name,
    labels_selectors,
)
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.engine.graft.params import compile_pattern

# They run after the patches, and can read or change anything.
OPAQUE_STEPS = ("replacements", "transformers", "vars", "openapi")
_TAG_AND_DIGEST = r"(:[-\w.{}]*)?(@\w+:[-\w.{}]*)?"
# The fields that name another object, by the field above them or by their own name.
_REFERENCES = {
    "ConfigMap": ("configMap", "configMapKeyRef", "configMapRef"),
    "Secret": ("secret", "secretKeyRef", "secretRef", "imagePullSecrets", "secretName"),
    "PersistentVolumeClaim": ("claimName",),
    "ServiceAccount": ("serviceAccountName",),
    "PriorityClass": ("priorityClassName",),
}


class LaterSteps:
    """What one kustomization does after its patches."""

    def __init__(self, spec: Cursor, inventory: Inventory, objects: list[BuiltObject]) -> None:
        self._spec, self._inventory, self._objects = spec, inventory, objects

    def check(self, patch: Cursor, edits: list[PodEdit]) -> None:
        """Raises CannotImportError."""
        for step in OPAQUE_STEPS:
            if self._spec.at(step).value:
                raise self._spec.at(step).refuse(f"{step} can change what the patch writes, or read it")
        with patch.blamed():
            for edit in edits:
                self._check_edit(edit)

    def _check_edit(self, edit: PodEdit) -> None:
        spec, place = self._spec, next(edit.places())
        later: dict[str, Collection[str]] = {
            "labels": common_labels(spec),
            "annotations": spec.at("commonAnnotations").fields(),
        }
        if place[0] == "metadata" and (keys := later.get(place[1])) and (len(place) == 2 or place[2] in keys):
            raise CannotImportError(f"the kustomization sets the same {place[1]} after the patch")
        if labels_selectors(spec) and "labelSelector" in f"{place}{edit.value}":
            raise CannotImportError(
                "the kustomization adds its labels to the selectors that the patch writes"
            )
        step = edit.path[-1]
        value = (
            dict(step.keys) if isinstance(step, ListEntry) and step.keys and not edit.value else edit.value
        )
        for path, text in _texts(value, tuple(step for step in edit.path if isinstance(step, str))):
            if path[-1] == "image" and any(_changes(each, text) for each in spec.at("images").entries()):
                raise CannotImportError(
                    f"the kustomization's images change {text} after the patch", "write the final image"
                )
            if name := next((name for name in self._inventory.variables if f"$({name})" in text), None):
                raise CannotImportError(
                    f"kustomize fills in $({name}) after the patch", "write its value out"
                )
            for kind, fields in _REFERENCES.items():
                if (path[-2] if path[-1] == "name" else path[-1]) in fields and self._is_renamed(kind, text):
                    reason = f"kustomize renames the {kind} {text}, and with it the reference in the patch"
                    raise CannotImportError(reason, "give it a fixed name, and write that")

    def _is_renamed(self, kind: str, name: str) -> bool:
        found = [each for each in self._objects if each.kind == kind and name in each.names]
        if not found:
            return bool(self._inventory.unseen) and final_name(self._spec, name) != name
        return any(each.hashed or final_name(self._spec, each.name) != name for each in found)


def _texts(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else ((None, each) for each in value):
            yield from _texts(each, path if key is None else (*path, key))


def _changes(entry: Cursor, image: str) -> bool:
    """kustomize takes the name in an entry of `images` for a regular expression, which may include a tag."""
    try:
        fits = compile_pattern(entry.at("name").text() + _TAG_AND_DIGEST)
    except ValueError:
        raise entry.at("name").refuse("the image's name is no regular expression", "correct it") from None
    return bool(fits(image))
