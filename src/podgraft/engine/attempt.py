"""One attempt: merge a set of grafts into the template, and check the result."""

from collections.abc import Sequence

from msgspec import Struct

from podgraft.engine.checks.errors import errors
from podgraft.engine.checks.warnings import advise
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.limits import ValueCounter
from podgraft.engine.merge import to_record
from podgraft.engine.merge.template import MergedTemplate, merge_template
from podgraft.engine.record.format import record_text
from podgraft.engine.sidecar_form import in_final_form
from podgraft.kube.diff import Change, diff
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj


class GraftSelection(Struct, frozen=True):
    """The grafts of one plan, by what is to happen to them."""

    # All that were given, whether they match or not.
    given: Sequence[Graft]
    # Strongest first.
    matched: Sequence[Graft]
    # Recorded grafts to take back.
    unwanted: Sequence[GraftId]
    keeps_record: bool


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
    retained: frozenset[GraftId] = frozenset()
    if recorded := context.record.grafts:
        retained = frozenset(each.id for each in recorded).difference((g.id for g in grafts), unwanted)
    notes = FindingCollector(silent=retained, count=counter.add)
    merged = merge_template(context, grafts, retained, notes)
    template, against = in_final_form(context, merged, notes)
    changes = diff(context.template, template, derived=True)
    if changes:
        against += errors(context, selection.given, template, notes)
    obj = context.target.object
    text = record_text(obj)
    if selection.keeps_record:
        text = to_record.text_to_store(
            obj, context.record, to_record.record_of(merged), template_changed=bool(changes)
        )
        against += to_record.too_large(obj, text)
    advise(
        context, merged.template, [claim for claim in merged.satisfied if claim.graft not in retained], notes
    )
    notes.attribute(merged.satisfied)
    return Attempt(merged, template, changes, text, notes.findings, against)
