"""Telling which recorded edits the workload's owner has since made their own.

An edit whose result is what the owner now declares is no longer podgraft's to undo: a value that the manifest
has adopted stays, and a removed one that the manifest has dropped does not return. What the owner declares is
known from the last-applied annotation, the Helm release, and the `managedFields` of server-side apply.
"""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from podgraft.engine.classic import lift
from podgraft.engine.record.apply_marker import has_marker
from podgraft.engine.record.format import RECORD, Edit, EditKind, Record, record_text
from podgraft.engine.record.undo import is_unit, still_stands
from podgraft.kube.config import short_digest
from podgraft.kube.fields.compare import canonical_field
from podgraft.kube.fields.paths import Key, Path, get, is_under_any
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.fields.structure import FieldError, check_structure
from podgraft.kube.objects import Obj, dig, pod_template
from podgraft.kube.other_kinds import as_viewed
from podgraft.kube.ownership.declared import (
    HELM_RELEASE,
    FieldSet,
    Managed,
    is_apply_entry,
    is_rollback_entry,
    last_applied,
    template_managers,
)


class _Manager(Struct, frozen=True):
    """One field manager of the template."""

    fields: FieldSet
    # It applies server-side.
    applies: bool
    rolls_back: bool
    # It has not applied since podgraft's last write, so its fields tell nothing new.
    has_marker: bool


class Owner:
    """What the owner of a live workload declares. Nothing is read until it is asked for."""

    def __init__(self, obj: Obj, helm_manifest: Obj | None, template: Obj, classic: frozenset[str]) -> None:
        """`template` has its sidecars in their native place. `classic` were moved there."""
        self._obj, self._helm_manifest = obj, helm_manifest and as_viewed(helm_manifest, obj)
        self._template, self._classic = template, classic

    def adopted(self, record: Record, *, rolled_back: bool) -> list[Edit]:
        """The edits that still stand, and whose result the owner has declared since they were made.

        `rolled_back` says that the record is older than any marker, which then tells nothing about it.
        """
        if not self.is_known:
            return []
        made = {edit.path for edit in record.edits if edit.kind is EditKind.MADE}
        # If the record's manifest is not today's, the owner has deployed since.
        redeployed = (
            bool(record.drifted and self._manifests) and record.manifest_digest != self.manifest_digest
        )
        applied = self._applied_since(record)
        unmarked = [applier for applier in self._appliers if rolled_back or not applier.has_marker]
        adopted: list[Edit] = []
        disputed: set[Path] = set()
        for edit in record.edits:
            if not (is_change(edit) and still_stands(self._template, edit)):
                continue
            if self._has_adopted(edit, edit.path in record.drifted, redeployed, applied, unmarked, made):
                adopted.append(edit)
            elif edit.original is None and self.declares(edit.path):
                disputed.update(edit.path[:depth] for depth in range(len(edit.path)))
        # After a rollback, the owner may declare another container or volume by the name of ours.
        not_theirs = {edit.path for edit in adopted if edit.kind is EditKind.MADE} & disputed
        return [edit for edit in adopted if not is_under_any(edit.path, not_theirs)]

    def agrees_with(self, edit: Edit) -> bool:
        """Whether the owner declares this new edit's result already, so that it replaces a hand edit."""
        if not (self.is_known and is_change(edit)):
            return False
        if _erases(edit) and not self.declares(edit.path):
            return True
        return self._manifest_has(edit)

    def declares_result(self, edit: Edit) -> bool:
        """Whether the owner has the field as this edit leaves it, no matter since when."""
        if _erases(edit):
            return self.is_known and not self.declares(edit.path)
        return self._manifest_has(edit) or any(
            self._manages(a, edit) is not Managed.NO for a in self._appliers
        )

    def needs_marker(self, edits: Iterable[Edit]) -> bool:
        """Whether the owner could adopt one of these edits by a server-side apply that leaves no trace."""
        return bool(self._appliers) and any(
            is_change(edit) and (edit.original is not None or self._has(self._appliers, edit.path))
            for edit in edits
        )

    def why_unknown(self, edit: Edit, record: Record) -> str | None:
        """Why it cannot be told whether the owner has adopted this edit, if it cannot."""
        if self._manifests or not is_change(edit):
            return None
        if not self._appliers:
            release = dig(self._obj, "metadata", "annotations", HELM_RELEASE)
            return f"the Helm release {release} could not be read" if release else None
        unmarked = [applier for applier in self._appliers if not applier.has_marker]
        if edit.original is not None and unmarked and not self._applied_since(record):
            return "the record does not show whether the owner has applied the workload since"
        return None

    def declares(self, path: Path) -> bool:
        """Whether the owner has any value at `path`."""
        written = any(get(manifest, path) is not None for manifest in self._manifests)
        return written or self._has(self._appliers, path)

    def was_removed_again(self, edit: Edit) -> bool:
        """Whether a deploy brought back what this edit had removed, and someone else then deleted it.

        podgraft hands what it removes back to its manager. Any other deletion leaves it with none.
        """
        return (
            edit.kind is EditKind.REMOVED
            and bool(self._managers)
            and self.declares(edit.path)
            and not self._has(self._managers, edit.path)
        )

    def cannot_drop(self, path: Path) -> bool:
        """Whether a rollback manages the field. A server-side apply drops only what no one else manages."""
        return bool(self._appliers) and self._has((m for m in self._managers if m.rolls_back), path)

    @cached_property
    def is_known(self) -> bool:
        return bool(self._manifests or self._appliers)

    @cached_property
    def manifest_digest(self) -> str:
        return short_digest(self._manifests) if self._manifests else ""

    def _has_adopted(
        self,
        edit: Edit,
        drifted: bool,
        redeployed: bool,
        applied: list[_Manager],
        unmarked: list[_Manager],
        made: set[Path],
    ) -> bool:
        if _erases(edit):
            # A field that is managed and stands all the same was applied so: a default, or a list without it.
            wanted = (
                (Managed.AS_A_WHOLE,) if edit.kind is EditKind.REMOVED else (Managed.AS_A_WHOLE, Managed.YES)
            )
            if any(self._find(applier, edit.path)[0] in wanted for applier in applied):
                return True
            if not drifted and any(
                get(m, edit.path) is not None and still_stands(m, edit) for m in self._manifests
            ):
                return True
            return bool(self._manifests or applied) and not drifted and not self.declares(edit.path)
        if self._manifest_has(edit) and (redeployed or not drifted):
            return True
        if any(self._manages(applier, edit) is not Managed.NO for applier in applied):
            return True
        # What podgraft added was nobody's before, so a manager has it only by applying it.
        return edit.original is None and any(
            managed is Managed.YES
            or (managed is Managed.AS_A_WHOLE and self._find(applier, edit.path)[1] in made)
            for applier in unmarked
            if (managed := self._manages(applier, edit))
        )

    def _applied_since(self, record: Record) -> list[_Manager]:
        """The appliers that are known to have applied since the record was written."""
        # A rollback that restores an older record brings it back without its marker.
        restored = any(
            dig(entry, "manager") != "podgraft"
            and dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{RECORD}") is not None
            for entry in dig(self._obj, "metadata", "managedFields") or ()
        )
        return [a for a in self._appliers if not a.has_marker] if record.marked and not restored else []

    def _manifest_has(self, edit: Edit) -> bool:
        if edit.kind is EditKind.MADE:
            return any(get(manifest, edit.path) is not None for manifest in self._manifests)
        return any(still_stands(manifest, edit) for manifest in self._manifests)

    def _has(self, managers: Iterable[_Manager], path: Path) -> bool:
        return any(self._find(manager, path)[0] is not Managed.NO for manager in managers)

    def _manages(self, applier: _Manager, edit: Edit) -> Managed:
        """For a value with several fields, such as a variable, it takes all of them."""
        managed = self._find(applier, edit.path)[0]
        fields = edit.value if managed is Managed.YES and isinstance(edit.value, dict) else {}
        lacking = (
            field
            for field, value in fields.items()
            if value and self._find(applier, (*edit.path, field))[0] is Managed.NO
        )
        return Managed.NO if any(lacking) else managed

    def _find(self, applier: _Manager, path: Path) -> tuple[Managed, Path]:
        if len(path) > 2 and path[1] == "initContainers" and path[2] in self._classic:
            path = ("spec", "containers", *path[2:])
        return applier.fields.find(path)

    @cached_property
    def _manifests(self) -> list[Obj]:
        templates = []
        for manifest in (self._helm_manifest, last_applied(self._obj)):
            # One with a record is a copy of the live object, grafts and all, and not the owner's own.
            if manifest and record_text(manifest) is None and (template := pod_template(manifest)):
                try:
                    check_structure(template)
                except FieldError:
                    continue
                templates.append(lift(template)[0])
        return templates

    @cached_property
    def _appliers(self) -> list[_Manager]:
        return [manager for manager in self._managers if manager.applies]

    @cached_property
    def _managers(self) -> list[_Manager]:
        return [
            _Manager(
                FieldSet(self._obj, entry), is_apply_entry(entry), is_rollback_entry(entry), has_marker(entry)
            )
            for entry in template_managers(self._obj).values()
        ]


def is_change(edit: Edit) -> bool:
    """False for a list or mapping that was made only to hold something, and for a value that stayed."""
    return is_unit(edit.path) if edit.kind is EditKind.MADE else edit.original != edit.value


def _erases(edit: Edit) -> bool:
    """Whether the edit leaves the field as if nobody had set it: absent, or at its default."""
    if edit.kind is EditKind.SET and edit.original is not None and not isinstance(edit.path[-1], Key):
        return canonical_field(edit.value, TEMPLATE.at(edit.path[:-1]), edit.path[-1]) is None
    return edit.kind is EditKind.REMOVED
