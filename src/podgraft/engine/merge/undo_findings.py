"""Findings about taking edits back: what stays although no graft wants it, and what could not be told."""

from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import ClaimOwners, FindingCollector
from podgraft.engine.graft.claims import FOLDING, Claim, Op
from podgraft.engine.merge.additive import FoldError, fold
from podgraft.engine.record.format import DIGEST_PATH, Edit, EditKind
from podgraft.engine.record.owner import is_change
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path, get, is_under_any
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj


def report_undo(
    context: PlanContext, result: Obj, edits: Sequence[Edit], collector: FindingCollector
) -> None:
    """`result` is the new template, and `edits` are those of its record."""
    record = context.record
    if not (record.claims or context.rolled_back):
        return
    if context.rolled_back:
        message = "The template is that of an earlier revision, so the record from that time is used"
        grafts = [graft.id for graft in (*record.grafts, *context.stored.grafts)]
        collector.add(Code.CHANGED_SINCE, Severity.NOTE, (), message, grafts=grafts)
    stale = set(context.undone.stale)
    _report_second_removals(context, result, stale, collector)
    _report_fields_of_rollback(context, result, edits, collector)
    settled = {DIGEST_PATH, *stale, *(edit.path for edit in edits)}
    dropped = [edit for edit in record.edits if edit.path not in settled]
    if not (dropped or stale or context.adopted):
        return
    owners = ClaimOwners(record.claims)
    whole = {edit.path for edit in context.adopted if edit.kind is EditKind.MADE}
    for edit in context.adopted:
        if not is_under_any(edit.path[:-1], whole):
            if edit.kind is EditKind.REMOVED:
                message = "The owner no longer declares this, so taking the graft back does not restore it"
            else:
                message = "The owner now declares this too, so taking the graft back leaves it"
            collector.add(
                Code.CHANGED_SINCE, Severity.NOTE, edit.path, message, grafts=owners.nearest(edit.path)
            )
    _report_doubts(context, dropped, owners, collector)
    _report_additions_that_stay(context, stale, collector)


def _report_doubts(
    context: PlanContext, dropped: list[Edit], owners: ClaimOwners, collector: FindingCollector
) -> None:
    told: set[str] = set()
    for edit in dropped:
        grafts = owners.nearest(edit.path)
        if edit.path in context.record.drifted:
            message = "This goes back to what it was before the graft, which is not what the owner declares"
            fix = "deploy the owner's manifest again if that should hold"
            collector.add(Code.CHANGED_SINCE, Severity.WARNING, edit.path, message, fix, grafts=grafts)
        elif (reason := context.owner.why_unknown(edit, context.record)) and reason not in told:
            told.add(reason)
            message = f"The graft's changes are taken back, even any that the owner has adopted: {reason}"
            fix = "deploy the owner's manifest again"
            collector.add(Code.NOT_CHECKED, Severity.WARNING, (), message, fix, grafts=grafts)


def _report_second_removals(
    context: PlanContext, result: Obj, stale: set[Path], collector: FindingCollector
) -> None:
    """What a graft had removed comes back, although someone else has removed it too."""
    record = context.record
    returning = [
        edit.path
        for edit in record.edits
        if edit.kind is EditKind.REMOVED
        and edit.path not in stale
        and get(result, edit.path) is not None
        and context.owner.was_removed_again(edit)
    ]
    if returning and not context.rolled_back:
        owners = ClaimOwners(record.claims)
        message = "This comes back as the owner declares it, but a hand edit or rollback had removed it too"
        fix = "take it out of the owner's manifest if it should go"
        for path in returning:
            collector.add(
                Code.CHANGED_SINCE, Severity.WARNING, path, message, fix, grafts=owners.nearest(path)
            )


def _report_fields_of_rollback(
    context: PlanContext, result: Obj, edits: Sequence[Edit], collector: FindingCollector
) -> None:
    """Rolling a graft in or out made kubectl a manager of its fields, which outlasts the graft."""
    edited = {DIGEST_PATH, *(edit.path for edit in edits)}
    released = dict.fromkeys(
        edit.path
        for edit in (*context.record.edits, *context.stored.edits)
        if edit.path not in edited and is_change(edit)
    )
    if held := [
        path for path in released if get(result, path) is not None and context.owner.cannot_drop(path)
    ]:
        owners = ClaimOwners((*context.record.claims, *context.stored.claims))
        message = (
            "Since a rollback kubectl manages this field, so the owner's server-side apply cannot drop it"
        )
        fix = "delete it by hand when it should go"
        for path in held:
            severity = Severity.NOTE if context.owner.declares(path) else Severity.WARNING
            collector.add(Code.CHANGED_SINCE, severity, path, message, fix, grafts=owners.nearest(path))


def _report_additions_that_stay(context: PlanContext, stale: set[Path], collector: FindingCollector) -> None:
    """Someone changed a value and kept what a graft had added to it. Whether they meant to cannot be told."""
    edits = {edit.path: edit for edit in context.record.edits if edit.path in stale}
    for claim in context.record.claims:
        edit = edits.get(claim.path) if claim.op in FOLDING and claim.op is not Op.REMOVE_ARG else None
        current = edit and get(context.lifted, claim.path)
        if not (edit and current and _is_left_in(claim, edit.original, current)):
            continue
        if not context.owner.declares_result(Edit(claim.path, EditKind.SET, None, current)):
            message = f"Someone has changed this value. What {claim.graft} added is now part of it, and stays"
            fix = "take it out by hand when it should go"
            collector.add(
                Code.CHANGED_SINCE, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft]
            )


def _is_left_in(claim: Claim, original: object, current: object) -> bool:
    """Whether `current` has a part of what the claim adds, which `original` lacked."""
    if claim.op is Op.REWRITE:
        return any(str(current).startswith(rule["to"]) for rule in claim.value)
    parts = [claim.value]
    if claim.op is Op.APPEND:
        parts = [
            {**claim.value, "append": token}
            for token in claim.value["append"].split(claim.value["separator"])
        ]
    elif isinstance(claim.value, list):
        parts += [[argument] for argument in claim.value]

    def has(value: object, part: object) -> bool:
        try:
            return bool(fold(value, [Claim(claim.path, part, claim.graft, claim.op)]) == value)
        except FoldError:
            return False

    return any(has(current, part) and not has(original, part) for part in parts)
