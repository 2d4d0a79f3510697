"""Whole or not at all: try the grafts together, and leave out those that bring about an objection."""

from collections.abc import Sequence

from msgspec import Struct, structs

from podgraft.engine.checks.errors import errors
from podgraft.engine.checks.warnings import advise
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector, Refusal, about
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.merge import to_record
from podgraft.engine.merge.template import MergedTemplate, merge_template
from podgraft.engine.record.format import record_text
from podgraft.engine.sidecar_form import in_final_form
from podgraft.kube.diff import Change, diff
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj


class GraftSelection(Struct, frozen=True):
    # All that were given, whether they match or not.
    given: Sequence[Graft]
    # Strongest first.
    matched: Sequence[Graft]
    # Recorded grafts to take back.
    unwanted: Sequence[GraftId]
    keeps_record: bool


class Attempt(Struct, frozen=True):
    merged: MergedTemplate
    template: Obj
    changes: list[Change]
    record_text: str | None
    findings: list[Finding]
    errors: list[Finding]


def best_attempt(
    context: PlanContext, request: GraftSelection
) -> tuple[Attempt | None, dict[GraftId, list[Finding]], list[Finding]]:
    """The attempt that stands, the grafts refused on the way, and objections that are no graft's doing."""
    refused: dict[GraftId, list[Finding]] = {}
    while True:
        try:
            attempt = _attempt(context, request, frozenset(refused))
        except Refusal as refusal:
            if refusal.graft in refused or all(graft.id != refusal.graft for graft in request.matched):
                return None, refused, refusal.findings
            refused[refusal.graft] = refusal.findings
            continue
        if not attempt.errors:
            return attempt, refused, []
        culprit, reasons = _find_culprit(context, request, frozenset(refused), attempt.errors)
        if culprit is None:
            # No one graft is the cause, but this is why none of them is applied.
            held = (*(graft.id for graft in request.matched), *request.unwanted)
            return None, refused, [about(found, held) for found in reasons]
        lead = f"{culprit} {'cannot be taken back' if culprit in request.unwanted else 'is refused'}"
        refused[culprit] = [
            about(structs.replace(found, message=f"{lead}: {found.message}"), [culprit])
            for found in _merged(reasons)
        ]


def _attempt(context: PlanContext, request: GraftSelection, left_out: frozenset[GraftId]) -> Attempt:
    """A graft that is left out stays as the record has it."""
    grafts = [graft for graft in request.matched if graft.id not in left_out]
    moving = {*(graft.id for graft in grafts), *request.unwanted} - left_out
    retained = frozenset(precedence.id for precedence in context.record.grafts) - moving
    notes = FindingCollector(silent=retained)
    merged = merge_template(context, grafts, retained, notes)
    template, against = in_final_form(context, merged, notes)
    changes = diff(context.template, template, derived=True)
    if changes:
        against += errors(context, request.given, template, notes)
    obj = context.target.object
    text = record_text(obj)
    if request.keeps_record:
        text = to_record.text_to_store(
            obj, context.record, to_record.record_of(merged), template_changed=bool(changes)
        )
        against += to_record.too_large(obj, text)
    advise(
        context, merged.template, [claim for claim in merged.satisfied if claim.graft not in retained], notes
    )
    notes.attribute(merged.satisfied)
    return Attempt(merged, template, changes, text, notes.findings, against)


def _find_culprit(
    context: PlanContext, request: GraftSelection, left_out: frozenset[GraftId], against: list[Finding]
) -> tuple[GraftId | None, list[Finding]]:
    """Leave out one graft after another, weakest first, until the first objection falls."""
    weakest_first = sorted(
        request.matched, key=lambda graft: (not graft.enforced, graft.rank()), reverse=True
    )
    sought = against[0]
    for suspect in (*(graft.id for graft in weakest_first), *request.unwanted):
        if suspect in left_out:
            continue
        left_out |= {suspect}
        try:
            remaining = _attempt(context, request, left_out).errors
        except Refusal:
            continue
        if sought not in remaining:
            return suspect, [found for found in against if found not in remaining]
        against = remaining
    return None, against


def _merged(findings: list[Finding]) -> list[Finding]:
    """One finding for a reason that holds at several places."""
    paths: dict[Finding, list[str]] = {}
    for found in findings:
        paths.setdefault(structs.replace(found, path=""), []).append(found.path)
    return [
        structs.replace(
            found, path=first, message=found.message + (f" (also {', '.join(more)})" if more else "")
        )
        for found, (first, *more) in paths.items()
    ]
