"""A kustomization's patches, one by one.

The grafts are meant for the output of the build without those patches. So they match the final names, and a
patch is refused if a later step of the build would change what it writes.
"""

import os
from collections.abc import Iterator

from podgraft.convert.grafts.comparisons import fits
from podgraft.convert.grafts.edits import PodEdit
from podgraft.convert.grafts.rules import Draft, SourceRule, drafts_of
from podgraft.convert.grafts.sequence import put_in_order
from podgraft.convert.grafts.terms import WORKLOAD_NAME
from podgraft.convert.kustomize.later_steps import OPAQUE_STEPS, LaterSteps
from podgraft.convert.kustomize.readers import KustomizeJsonPatch, KustomizeMerge
from podgraft.convert.kustomize.resources import PATCH_FIELDS, BuiltObject, FileOpener, Inventory, final_name
from podgraft.convert.kustomize.targets import own_target, selected, unseen_object
from podgraft.convert.patches.workload import template_part
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.objects import template_path
from podgraft.manifests.documents import Located, split
from podgraft.manifests.files import STDIN, ManifestFile


def kustomization_rules(located: Located, open_file: FileOpener) -> list[SourceRule]:
    if not any(located.object.get(field) for field in PATCH_FIELDS):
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
        for field in PATCH_FIELDS:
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
                        or position[0] in OPAQUE_STEPS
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
        if self._spec.at("kind").value == "Component":
            raise entry.refuse(
                "a Component patches the objects of whichever kustomization uses it",
                "move the patch into that kustomization",
            )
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
            each.relabelled |= _edits_metadata(patch)
            if edits := self._edits(rule, patch, each):
                key = (each.kind, each.namespace, edits)
                group = next((g for g, found in groups if (g[0].kind, g[0].namespace, found) == key), None)
                if group:
                    group.append(each)
                else:
                    groups.append(([each], edits))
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
        LaterSteps(self._spec, self._inventory, self._objects).check(patch, edits)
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


def _edits_metadata(patch: Cursor) -> bool:
    """Whether a patch may change the object's own labels or annotations."""
    if isinstance(patch.value, list):
        return any(each.at("path").text().startswith("/metadata") for each in patch.entries())
    return not patch.at("metadata").fields().keys().isdisjoint(("labels", "annotations"))
