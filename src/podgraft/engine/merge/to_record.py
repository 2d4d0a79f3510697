"""Making the record from a merged template, and the patch that stores the two."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import finding
from podgraft.engine.graft.claims import ARGUMENT_OPS, Claim, Op
from podgraft.engine.graft.model import GraftPrecedence
from podgraft.engine.merge.conflicts import is_mount_volume
from podgraft.engine.merge.template import MergedTemplate
from podgraft.engine.record.apply_marker import marker_patch
from podgraft.engine.record.format import (
    RECORD,
    Edit,
    EditKind,
    Record,
    is_marked,
    record_text,
    same_claims,
    write_record,
)
from podgraft.engine.record.rollback import KEEPS_EARLIER, earlier_records
from podgraft.kube.codes import Code
from podgraft.kube.fields.compare import same
from podgraft.kube.fields.diff import Change, json_patch
from podgraft.kube.fields.patch import Patch, annotation_operation
from podgraft.kube.fields.paths import Path, get
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, template_path
from podgraft.kube.ownership.declared import template_appliers
from podgraft.kube.validation.metadata import has_room_for_annotation


def record_of(merged: MergedTemplate) -> Record:
    """A claim that the object met by itself is left out, so that nothing to do means no write."""
    edits = list(merged.edits)
    edited = {edit.path for edit in edits}
    # A container that lost was never filled in, so it could not be made from the record.
    lost = [(loser, winner) for loser, winner in merged.lost if loser.op is not Op.INSERT]
    satisfied = set(map(id, merged.satisfied)) if lost else ()
    for _, winner in lost:
        # A winner must be on record, or the loser would have its way in the next plan that sees it alone.
        if winner.path not in edited and winner.op in (Op.SET, Op.REMOVE) and id(winner) in satisfied:
            value = get(merged.template, winner.path)
            edits.append(Edit(winner.path, EditKind.SET, value, value))
            edited.add(winner.path)
    for path in _cancelled_lists(merged.satisfied):
        if path not in edited:
            value = get(merged.template, path)
            edits.append(Edit(path, EditKind.SET, value, value))
            edited.add(path)
    # A mount that gets another volume loses its subPath, unless that is claimed too.
    remounted = {path[:-1] for path in edited if is_mount_volume(path)}
    claims = [claim for claim in merged.satisfied if claim.path in edited or claim.path[:-1] in remounted]
    claims += _losers([(loser, winner) for loser, winner in lost if winner.path in edited], claims)
    owners = {claim.graft for claim in claims}
    precedences = [
        GraftPrecedence(s.id, s.priority, s.on_conflict, s.enforced)
        for s in merged.precedences
        if s.id in owners
    ]
    return Record(tuple(precedences), tuple(edits), tuple(claims))


def _losers(lost: Sequence[tuple[Claim, Claim]], recorded: Sequence[Claim]) -> list[Claim]:
    """The claims that lost, so recorded that they lose again when the record is replayed."""
    if not lost:
        return []
    known = {*map(_identity, recorded), *(_identity(loser) for loser, _ in lost)}
    claims = []
    for loser, winner in lost:
        if winner.op in ARGUMENT_OPS and _identity(winner) not in known:
            # The winner left the object's argument as it was, so neither has changed anything.
            continue
        parents = (loser.path[:depth] for depth in range(2, len(loser.path) + 1))
        is_above = winner.op is Op.REMOVE and loser.path[: len(winner.path)] == winner.path
        if is_above and known.isdisjoint((winner.graft, Op.REMOVE, path) for path in parents):
            # A removal that found nothing to remove is on record only for what it holds back.
            known.add(_identity(winner))
            claims.append(winner)
        claims.append(loser)
    return claims


def still_recorded(claims: Iterable[Claim], merged: MergedTemplate) -> list[Claim]:
    """Those of the claims that the record of `merged` has too."""
    kept = set(map(_identity, record_of(merged).claims))
    return [claim for claim in claims if _identity(claim) in kept]


def _identity(claim: Claim) -> tuple[object, ...]:
    """A claim on one argument is the same claim in `command` as in `args`."""
    if claim.op in ARGUMENT_OPS:
        return claim.graft, claim.op, claim.path[:-1], claim.value["argument"]
    return claim.graft, claim.op, claim.path


def _cancelled_lists(claims: Sequence[Claim]) -> list[Path]:
    """Where one graft gives arguments and another edits them, which may add up to no change at all."""
    editors = {claim.path: claim.graft for claim in claims if claim.op in ARGUMENT_OPS}
    givers = [claim for claim in claims if claim.op not in ARGUMENT_OPS] if editors else ()
    return [claim.path for claim in givers if editors.get(claim.path, claim.graft) != claim.graft]


def text_to_store(context: PlanContext, new: Record, *, template_changed: bool) -> str | None:
    """The annotation's value, which stays as it is where it still tells the truth."""
    obj, old = context.target.object, context.stored
    text = record_text(obj)
    if not new.claims:
        return None
    unchanged = not (text is None or template_changed or context.rolled_back or context.adopted)
    if unchanged and old.grafts == new.grafts and _mean_the_same(old.claims, new.claims):
        return text
    new = _with_owners_state(context, new)
    if obj["kind"] in KEEPS_EARLIER and (earlier := earlier_records(old, new)):
        text = write_record(structs.replace(new, earlier=earlier))
        if not any(too_large(obj, text)):
            return text
    return write_record(new)


def _mean_the_same(old: Sequence[Claim], new: Sequence[Claim]) -> bool:
    """An inherited entry is spelt as its source is, which may have gained or lost a default since."""
    if same_claims(old, new):
        return True
    inherited = {_identity(claim): claim for claim in old if claim.op is Op.INHERIT}

    def as_recorded(claim: Claim) -> Claim:
        before = inherited.get(_identity(claim))
        return before if before and same(before.value, claim.value, TEMPLATE.at(claim.path)) else claim

    return bool(inherited) and same_claims(old, map(as_recorded, new))


def _with_owners_state(context: PlanContext, new: Record) -> Record:
    """The record with what a later plan needs to tell whether the owner has adopted an edit."""
    owner, old = context.owner, context.record
    if not (old.drifted or owner.is_known):
        return new
    # An edit that is only made again stays as it was judged when it was first made.
    stale = set(context.undone.stale)
    standing = {edit.path: edit for edit in old.edits if edit.path not in stale}
    drifted = tuple(
        edit.path
        for edit in new.edits
        if (edit.path in old.drifted if standing.get(edit.path) == edit else owner.agrees_with(edit))
    )
    digest = owner.manifest_digest or old.manifest_digest if drifted else ""
    return structs.replace(
        new, drifted=frozenset(drifted), manifest_digest=digest, marked=owner.needs_marker(new.edits)
    )


def too_large(obj: Obj, text: str | None) -> Iterator[Finding]:
    if text and text != record_text(obj) and not has_room_for_annotation(obj, RECORD, text):
        reason = "with its record, the workload's annotations would pass the limit of 256 KiB"
        yield finding(Code.INVALID_RESULT, Severity.ERROR, (), reason, "move large values into a ConfigMap")


def whole_patch(obj: Obj, changes: Iterable[Change], text: str | None) -> Patch:
    """The patch that changes the template, stores the record, and marks the appliers if that needs it."""
    patch = json_patch(changes, template_path(obj) or ())
    if text != record_text(obj):
        patch.append(annotation_operation(obj, RECORD, text))
    if patch and (text is not None or record_text(obj) is not None) and template_appliers(obj):
        patch += marker_patch(obj, wanted=is_marked(text))
    return patch
