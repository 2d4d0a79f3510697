"""One attempt: merge a set of grafts into the template, and check the result."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from podgraft.engine.checks.errors import errors
from podgraft.engine.checks.warnings import advise
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import GraftId, Op
from podgraft.engine.graft.model import Graft
from podgraft.engine.limits import ValueCounter
from podgraft.engine.merge import to_record
from podgraft.engine.merge.sidecar_form import in_final_form
from podgraft.engine.merge.template import MergedTemplate, merge_template
from podgraft.engine.merge.undo_findings import report_undo
from podgraft.engine.record.format import record_text, same_claims
from podgraft.engine.selection import GraftSelection
from podgraft.kube.fields.diff import Change, diff
from podgraft.kube.fields.paths import Path
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj

# Each further merge is for recorded claims that lapsed in the one before. Real chains of those have one link.
_MOST_MERGES = 4


class Attempt(Struct, frozen=True):
    """The template that a set of grafts gives. It may be used only if there are no `errors`."""

    merged: MergedTemplate
    template: Obj
    changes: list[Change]
    record_text: str | None
    findings: list[Finding]
    errors: list[Finding]


def attempt(
    context: PlanContext,
    selection: GraftSelection,
    grafts: Sequence[Graft],
    unwanted: Sequence[GraftId],
    counter: ValueCounter,
) -> Attempt:
    """Apply `grafts` and take back `unwanted`. Any other graft stays as the record has it. Raises Refusal."""
    tried = _attempt(context, selection, grafts, unwanted, counter, ())
    if tried.errors and (defaults := [claim for claim in tried.merged.satisfied if claim.op is Op.DEFAULT]):
        from podgraft.engine.attempts.unfit_defaults import find_unfit
        from podgraft.engine.merge.defaults import left_out

        size = counter.of_grafts + counter.of_cluster_grafts

        def without(unfit: Collection[Path]) -> Attempt:
            counter.merged_again += size
            return _attempt(context, selection, grafts, unwanted, ValueCounter(), unfit)

        if found := find_unfit(defaults, tried.errors, lambda unfit: without(unfit).errors, size):
            tried = without({claim.path for claim, _ in found})
            tried.findings.extend(left_out(claim, reason) for claim, reason in found)
    if selection.recheck and tried.changes and not tried.errors:
        tried.errors.extend(selection.recheck(tried.template, tried.merged.template, grafts))
    return tried


def _attempt(
    context: PlanContext,
    selection: GraftSelection,
    grafts: Sequence[Graft],
    unwanted: Sequence[GraftId],
    counter: ValueCounter,
    unfit: Collection[Path],
) -> Attempt:
    retained: frozenset[GraftId] = frozenset()
    if recorded := context.record.grafts:
        retained = frozenset(each.id for each in recorded).difference((g.id for g in grafts), unwanted)
    merged, collector = _merge(context, grafts, retained, counter, unfit)
    template, against = in_final_form(context, merged, collector)
    changes = diff(context.template, template, derived=True)
    if changes:
        against += errors(context, selection.given, template, collector)
    obj = context.target.object
    text = record_text(obj)
    if selection.keeps_record:
        text = to_record.text_to_store(context, to_record.record_of(merged), template_changed=bool(changes))
        report_undo(context, merged.template, merged.edits, collector)
        against += to_record.too_large(obj, text)
    advise(
        context,
        merged.template,
        [claim for claim in merged.satisfied if claim.graft not in retained],
        collector,
    )
    collector.attribute(merged.satisfied)
    return Attempt(merged, template, changes, text, collector.findings, against)


def _merge(
    context: PlanContext,
    grafts: Sequence[Graft],
    retained: frozenset[GraftId],
    counter: ValueCounter,
    unfit: Collection[Path],
) -> tuple[MergedTemplate, FindingCollector]:
    """Merge with only those recorded claims that stay on record, as the next plan will know no others."""
    before: tuple[MergedTemplate, FindingCollector] | None = None
    for _ in range(_MOST_MERGES):
        collector = FindingCollector(silent=retained)
        merged = merge_template(context, grafts, retained, collector, counter, unfit)
        if not retained:
            break
        if before and _is_same_outcome(before[0], merged):
            # The lapsed claims changed nothing, so the record keeps its order.
            return before
        before = merged, collector
        replayed = context.recorded_claims(retained)
        lasting = to_record.still_recorded(replayed, merged)
        if len(lasting) == len(replayed):
            break
        context = structs.replace(context, record=structs.replace(context.record, claims=tuple(lasting)))
        # The same values are merged again, and must not count twice towards the limit.
        counter = ValueCounter()
    return merged, collector


def _is_same_outcome(left: MergedTemplate, right: MergedTemplate) -> bool:
    claims = (to_record.record_of(merged).claims for merged in (left, right))
    return left.template == right.template and same_claims(*claims)
