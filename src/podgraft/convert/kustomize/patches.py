"""A kustomization's patches, one by one.

The grafts are meant for the output of the build without those patches. So they match the final names, and a
patch is refused if a later step of the build would change what it writes.
"""

import os
from collections.abc import Collection, Iterator
from typing import Any

from podgraft.convert.grafts.comparisons import fits
from podgraft.convert.grafts.edits import ListEntry, PodEdit
from podgraft.convert.grafts.rules import Draft, SourceRule, drafts_of
from podgraft.convert.grafts.sequence import put_in_order
from podgraft.convert.grafts.terms import WORKLOAD_NAME
from podgraft.convert.kustomize.readers import KustomizeJsonPatch, KustomizeMerge
from podgraft.convert.kustomize.resources import BuiltObject, FileOpener, Inventory, common_labels, final_name
from podgraft.convert.kustomize.targets import own_target, selected, unseen_object
from podgraft.convert.patches.workload import template_part
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.objects import template_path
from podgraft.manifests.documents import Located, split
from podgraft.manifests.files import STDIN, ManifestFile

# In the order in which kustomize applies them.
_FIELDS = ("patchesStrategicMerge", "patches", "patchesJson6902")
# They run after the patches, and can read or change anything.
_LATER_STEPS = ("replacements", "transformers", "vars", "openapi")
# The fields that name another object, by the field above them or by their own name.
_REFERENCES = {
    "ConfigMap": ("configMap", "configMapKeyRef", "configMapRef"),
    "Secret": ("secret", "secretKeyRef", "secretRef", "imagePullSecrets", "secretName"),
    "PersistentVolumeClaim": ("claimName",),
    "ServiceAccount": ("serviceAccountName",),
    "PriorityClass": ("priorityClassName",),
}


def kustomization_rules(located: Located, open_file: FileOpener) -> list[SourceRule]:
    if not any(located.object.get(field) for field in _FIELDS):
        return []
    rules = list(_Kustomization(located, open_file).rules())
    put_in_order(rules)
    return rules


class _Kustomization:
    """One kustomization with the objects that it builds."""

    def __init__(self, located: Located, open_file: FileOpener) -> None:
        self._located, self._spec = located, Cursor(located.object)
        self._inventory = Inventory(open_file)
        self._objects = self._inventory.before_patches(located)
        file = located.document.file.name
        self._name = "patch" if file == STDIN else os.path.basename(os.path.dirname(os.path.abspath(file)))

    def rules(self) -> Iterator[SourceRule]:
        for field in _FIELDS:
            for number, entry in enumerate(self._spec.at(field).entries()):
                rule = SourceRule(
                    f"Kustomization/{self._name}",
                    f"{field}[{number}]",
                    self._located.locate(entry.position),
                    self._name,
                )
                origin = self._located
                try:
                    file, place = self._text(entry, rule)
                    for document in split(file):
                        if document.value is not None:
                            origin = self._located if place else Located(document.value, document, ())
                            self._read(rule, Cursor(document.value, place), entry)
                    if not rule.drafts:
                        rule.stays = "It touches no pod template, so it stays in the kustomization."
                except CannotImportError as error:
                    position = error.position or ()
                    in_entry = (
                        not position
                        or position[: len(entry.position)] == entry.position
                        or position[0] in _LATER_STEPS
                    )
                    rule.refuse(
                        error,
                        (self._located if in_entry else origin).locate(position or entry.position, key=True),
                    )
                yield rule

    def _text(self, entry: Cursor, rule: SourceRule) -> tuple[ManifestFile, tuple[str | int, ...]]:
        """The patch, and for one that is written inline its position."""
        if isinstance(entry.value, str):
            inline, path = (
                (entry, Cursor(None))
                if "\n" in entry.value.strip() or entry.value[:1] == "{"
                else (Cursor(None), entry)
            )
        else:
            inline, path = entry.only(("patch", "path", "target", "options")).at("patch"), entry.at("path")
            if any(option.value for option in entry.at("options").fields().values()):
                raise entry.at("options").refuse("it may change an object's name or kind")
        if inline.text():
            return ManifestFile(f"{rule.location.file}: {rule.name}", inline.text()), inline.position
        file = self._inventory.open(self._located, path) if path.text() else None
        if file is None:
            raise (path if path.value else entry).refuse(
                "its file is not there", "run podgraft import on the kustomization's directory"
            )
        rule.graft_name += f"-{os.path.splitext(os.path.basename(path.text()))[0]}"
        return file, ()

    def _read(self, rule: SourceRule, patch: Cursor, entry: Cursor) -> None:
        patch.check_size()
        target = entry.at("target") if isinstance(entry.value, dict) else Cursor(None)
        if target.value is None:
            target = own_target(patch)
        objects = selected(target, self._objects)
        names_one = bool(objects) and any(
            target.at("name").text().replace("\\", "") in each.names for each in objects
        )
        if self._inventory.unseen and not names_one:
            objects = [*objects, unseen_object(target)]
        if not objects and not target.at("name").value:
            return
        if not objects:
            raise target.refuse(
                "its target is not among the kustomization's resources", "correct or delete the patch"
            )
        groups: list[tuple[list[BuiltObject], list[PodEdit]]] = []
        for each in objects:
            if edits := self._edits(rule, patch, each):
                key = (each.kind, each.namespace, edits)
                group = next((g for g, found in groups if (g[0].kind, g[0].namespace, found) == key), None)
                groups += [] if group else [([each], edits)]
                (group or []).append(each)
        for group, edits in groups:
            rule.drafts += self._drafts(group, edits, rule, patch)

    def _edits(self, rule: SourceRule, patch: Cursor, target: BuiltObject) -> list[PodEdit]:
        prefix = template_path(target.obj)
        if prefix is None:
            return []
        if isinstance(patch.value, list):
            return [edit.bound() for edit in KustomizeJsonPatch(rule, target).edits(patch, prefix)]
        template = template_part(patch, prefix, rule)
        if template.value and target.kind == "Rollout":
            raise patch.refuse(
                "kustomize does not know a Rollout's lists, and replaces them", "use a JSON patch"
            )
        return KustomizeMerge(rule, target).edits(template)

    def _drafts(
        self, group: list[BuiltObject], edits: list[PodEdit], rule: SourceRule, patch: Cursor
    ) -> list[Draft]:
        for step in _LATER_STEPS:
            if self._spec.at(step).value:
                raise self._spec.at(step).refuse(f"{step} can change what the patch writes, or read it")
        with patch.blamed():
            for edit in edits:
                self._check_survives(edit)
        if any("metadata" not in each.obj for each in group):
            rule.warn(
                f"podgraft cannot read {self._inventory.unseen[0]}, so it "
                "takes the target's name as written.",
                "check with `podgraft render --strict` that the graft matches",
            )
        names = [final_name(self._spec, each.name) for each in group]
        drafts = drafts_of((group[0].kind,), fits(WORKLOAD_NAME, names), edits)
        namespace = self._spec.at("namespace").text() or group[0].namespace
        for draft in drafts:
            draft.namespace = namespace
        if not namespace and any(
            o.kind == group[0].kind and o.namespace and o.name in [g.name for g in group]
            for o in self._objects
        ):
            raise patch.refuse("its target names no namespace, and has a namesake in another", "give it one")
        return drafts

    def _check_survives(self, edit: PodEdit) -> None:
        spec, place = self._spec, next(edit.places())
        later: dict[str, Collection[str]] = {
            "labels": common_labels(spec),
            "annotations": spec.at("commonAnnotations").fields(),
        }
        if place[0] == "metadata" and (keys := later.get(place[1])) and (len(place) == 2 or place[2] in keys):
            raise CannotImportError(f"the kustomization sets the same {place[1]} after the patch")
        if spec.at("commonLabels").value and "labelSelector" in f"{place}{edit.value}":
            raise CannotImportError("commonLabels adds to the label selectors that the patch writes")
        step = edit.path[-1]
        value = (
            dict(step.keys) if isinstance(step, ListEntry) and step.keys and not edit.value else edit.value
        )
        for path, text in _texts(value, tuple(step for step in edit.path if isinstance(step, str))):
            if path[-1] == "image" and any(
                _image_name(text) == each.at("name").text() for each in spec.at("images").entries()
            ):
                raise CannotImportError(
                    f"the kustomization's images change {text} after the patch", "write the final image"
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


def _image_name(image: str) -> str:
    head, slash, last = image.partition("@")[0].rpartition("/")
    return head + slash + last.partition(":")[0]
