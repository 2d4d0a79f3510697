"""From a draft to the record that lets a later plan undo it, and to the patch that stores that record."""

from collections.abc import Iterator

from podgraft.engine.findings import finding
from podgraft.engine.graft.claims import Op
from podgraft.engine.graft.model import GraftPrecedence
from podgraft.engine.merge.conflicts import is_mount_volume
from podgraft.engine.merge.template import MergedTemplate
from podgraft.engine.record.format import (
    RECORD,
    Edit,
    EditKind,
    Record,
    record_text,
    same_claims,
    write_record,
)
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig
from podgraft.kube.patch import Patch, format_pointer
from podgraft.kube.paths import get
from podgraft.kube.validation.metadata import MAX_ANNOTATION_BYTES, annotation_bytes

_POINTER = format_pointer(("metadata", "annotations", RECORD))


def record_of(merged: MergedTemplate) -> Record:
    """A claim that the object met by itself is left out, so that nothing to do means no write."""
    edits = list(merged.edits)
    journaled = {edit.path for edit in edits}
    # A container that lost was never filled in, so it could not be made from the record.
    lost = [(loser, winner) for loser, winner in merged.lost if loser.op is not Op.INSERT]
    for _, winner in lost:
        # A winner must be on record, or the loser would have its way in the next plan that sees it alone.
        if winner.path not in journaled and winner.op in (Op.SET, Op.REMOVE) and winner in merged.satisfied:
            value = get(merged.template, winner.path)
            edits.append(Edit(winner.path, EditKind.SET, value, value))
            journaled.add(winner.path)
    # A mount that gets another volume loses its subPath, unless that is claimed too.
    remounted = {path[:-1] for path in journaled if is_mount_volume(path)}
    claims = [claim for claim in merged.satisfied if claim.path in journaled or claim.path[:-1] in remounted]
    claims += [loser for loser, winner in lost if winner.path in journaled]
    owners = {claim.graft for claim in claims}
    precedences = [
        GraftPrecedence(s.id, s.priority, s.on_conflict, s.enforced)
        for s in merged.precedences
        if s.id in owners
    ]
    return Record(tuple(precedences), tuple(edits), tuple(claims))


def text_to_store(obj: Obj, old: Record, new: Record, *, template_changed: bool) -> str | None:
    """The annotation's value, which stays as it is where it still tells the truth."""
    text = record_text(obj)
    if not new.claims:
        return None
    if (
        text is not None
        and not template_changed
        and old.grafts == new.grafts
        and same_claims(old.claims, new.claims)
    ):
        return text
    return write_record(new)


def too_large(obj: Obj, text: str | None) -> Iterator[Finding]:
    annotations = dig(obj, "metadata", "annotations") or {}
    if (
        text
        and text != record_text(obj)
        and annotation_bytes({**annotations, RECORD: text}) > MAX_ANNOTATION_BYTES
    ):
        reason = "with its record, the workload's annotations would pass the limit of 256 KiB"
        yield finding(Code.INVALID_RESULT, Severity.ERROR, (), reason, "move large values into a ConfigMap")


def record_patch(obj: Obj, text: str | None) -> Patch:
    if text == record_text(obj):
        return []
    if text is None:
        return [{"op": "remove", "path": _POINTER}]
    if obj.get("metadata") is None:
        return [{"op": "add", "path": "/metadata", "value": {"annotations": {RECORD: text}}}]
    if obj["metadata"].get("annotations") is None:
        return [{"op": "add", "path": "/metadata/annotations", "value": {RECORD: text}}]
    return [{"op": "add", "path": _POINTER, "value": text}]
