"""One pass of a plan: choose the grafts, fill them in, and merge them by the short way or the general one."""

from collections.abc import Collection, Sequence

from msgspec import structs

from podgraft.engine.additions.add import Added, add_directly
from podgraft.engine.attempts.refusals import FailureHandler, best_attempt
from podgraft.engine.checks.errors import matching
from podgraft.engine.context import PlanContext, read_context, record_in_force, replays_job
from podgraft.engine.findings import about, finding
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import match_input, why_untouchable
from podgraft.engine.merge.to_record import whole_patch
from podgraft.engine.record.format import EMPTY, read_record, record_text
from podgraft.engine.result import Plan
from podgraft.engine.selection import GraftSelection, matching_grafts, undecided_matches, unwanted_grafts
from podgraft.kube.codes import Code
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.fields.structure import check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template, template_path


def plan_once(
    grafts: Sequence[Graft],
    target: Target,
    facts: Facts,
    retract: Collection[GraftId],
    on_failure: FailureHandler | None,
    received: Obj | None = None,
) -> tuple[Plan, bool]:
    """The plan, and whether it is sure to leave nothing to do. `received` is the first pass's template."""
    obj, template = target.object, pod_template(target.object)
    subject = match_input(obj, facts, template)
    matched = matching_grafts(grafts, target, subject, retract)
    obstacle = why_untouchable(obj) if template else "it has no pod template of its own"
    if obstacle or not template:
        check_workload(obj)
        note = finding(Code.NO_MATCH, Severity.NOTE, (), f"It is left alone, as {obstacle}")
        notes = [about(note, (graft.id for graft in matched))] if matched else []
        return Plan([], located(notes, obj), (), obj), True

    keeps_record = obj["kind"] != "Pod" and (target.live if target.recorded is None else target.recorded)
    stored = record = EMPTY
    unwanted: list[GraftId] = []
    restores = False
    if keeps_record:
        # An operator that rewrites the whole object loses the record, which the stored object still has.
        holder = next((each for each in (obj, target.previous) if record_text(each) is not None), None)
        restores = holder is not None and (holder is not obj or replays_job(target))
        stored = read_record(holder)
        record = record_in_force(obj, template, stored, facts)
        # A graft that a rollback has taken out of the template must leave the stored record too.
        unwanted = unwanted_grafts(grafts, target, subject, (*record.grafts, *stored.grafts), retract)
    findings = list(undecided_matches(grafts, subject)) if len(matched) < len(grafts) else []
    if not (matched or unwanted or restores or facts.lower_sidecars):
        return Plan([], located(findings, obj), (), obj), True

    context = read_context(target, facts, subject, template, record, stored, received)
    selection = GraftSelection(grafts, matched, unwanted, keeps_record)
    if any(graft.dynamic for graft in matched):
        from podgraft.engine.binding.bind import bind

        selection, about_params = bind(context, selection, on_failure)
        findings += about_params
    if added := _by_the_short_way(context, selection, on_failure):
        ids = tuple([graft.id for graft in selection.matched])
        return Plan(
            added.patch, located(findings + added.findings, obj), tuple(added.claims), added.result, ids
        ), True
    return _by_the_merge(context, selection, on_failure, findings)


def _by_the_short_way(
    context: PlanContext, selection: GraftSelection, on_failure: FailureHandler | None
) -> Added | None:
    try:
        return add_directly(context, selection)
    except Exception:
        if on_failure is None:
            raise
        # The general merge finds out which graft it is.
        return None


def _by_the_merge(
    context: PlanContext,
    selection: GraftSelection,
    on_failure: FailureHandler | None,
    findings: list[Finding],
) -> tuple[Plan, bool]:
    obj, ids = context.target.object, tuple([graft.id for graft in selection.matched])
    attempt, refused, faults = best_attempt(context, selection, on_failure)
    findings += [found for reasons in refused.values() for found in reasons] + faults
    if attempt is None:
        return Plan([], located(findings, obj), (), obj, ids, (*ids, *selection.unwanted)), True
    patch = whole_patch(obj, attempt.changes, attempt.record_text)
    result = Plan(
        patch,
        located(findings + attempt.findings, obj),
        tuple(attempt.merged.satisfied),
        apply_patch(obj, patch),
        ids,
        tuple(graft for graft in (*ids, *selection.unwanted) if graft in refused) if refused else (),
        attempt.merged.unseen_configs,
    )
    if not attempt.changes:
        return result, True
    # Taking back a recorded label can make other grafts match.
    states = (context.template, attempt.template) if context.record.edits else ()
    outcomes = {tuple(matching(context, selection.given, template)) for template in states}
    return result, not refused and len(outcomes) < 2


def located(findings: Sequence[Finding], obj: Obj) -> tuple[Finding, ...]:
    """The findings without repeats, with the object's name, and with paths from its root."""
    if not findings:
        return ()
    name, prefix = display_name(obj), template_path(obj) or ()
    return tuple(
        structs.replace(found, object=name, path=found.path and ".".join((*prefix, found.path)))
        for found in dict.fromkeys(findings)
    )
