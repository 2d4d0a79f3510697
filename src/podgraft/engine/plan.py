"""The one function behind every entry point: grafts and an object in, a patch and findings out."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import structs

from podgraft.engine.additions.add import add_directly
from podgraft.engine.attempt import GraftSelection
from podgraft.engine.checks.errors import matching
from podgraft.engine.context import read_context, record_in_force, replays_job
from podgraft.engine.findings import about, finding
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import (
    MatchInput,
    fits_workload,
    in_scope,
    is_undecidable,
    match_input,
    matches,
    why_untouchable,
)
from podgraft.engine.merge.to_record import whole_patch
from podgraft.engine.other_kinds import plan_other_kind
from podgraft.engine.record.format import EMPTY, RECORD, Record, RecordError, read_record, record_text
from podgraft.engine.refusals import FailureHandler, best_attempt
from podgraft.engine.result import Plan as Plan
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.fields.paths import IndexedLists, format_path, put
from podgraft.kube.fields.structure import check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template, template_path

# What Python raises when an object is not shaped like a workload. Checking first would tax every good one.
_MISSHAPEN = (AttributeError, KeyError, IndexError, TypeError, ValueError)
_NO_FACTS = Facts()
# Each pass is for a graft that waited for the work of another. Real chains of those have two links.
_MOST_PASSES = 8


def plan(
    grafts: Iterable[Graft],
    target: Target,
    facts: Facts = _NO_FACTS,
    *,
    retract: Iterable[GraftId | str] = (),
    find_grafts: Callable[[MatchInput], Iterable[Graft]] | None = None,
    on_failure: FailureHandler | None = None,
) -> Plan:
    """What it takes to bring one object in line with all the grafts. Changes nothing, and does no I/O.

    `retract` names recorded grafts to take back; a plain name means one applied from the command line.
    A caller with many grafts may give only the likely ones, and `find_grafts` to look up those that match
    the result. With `on_failure`, a graft on which planning raises is refused, and the others go on.
    Raises FieldError for an object that is not shaped like a workload.
    """
    if not isinstance(target.object, dict):
        # Operator frameworks hand out a view of the object, such as kopf's Body.
        target = structs.replace(target, object=dict(target.object))
    grafts, retract = tuple(grafts), _ids(retract)
    if template_path(target.object) is None:
        return plan_other_kind(
            grafts,
            target,
            facts,
            retract,
            lambda some, view, going: plan(some, view, facts, retract=going, on_failure=on_failure),
        )
    try:
        with IndexedLists():
            result = _settled_plan(grafts, target, facts, retract, on_failure)
            # A graft that makes another one match is refused, which takes knowing the other one.
            for _ in range(_MOST_PASSES) if find_grafts and _may_change_matches(result) else ():
                known = {graft.id for graft in grafts}
                found = find_grafts(match_input(result.result, facts)) if find_grafts else ()
                if not (more := [graft for graft in found if graft.id not in known]):
                    break
                grafts += tuple(more)
                result = _settled_plan(grafts, target, facts, retract, on_failure)
            return result
    except RecordError as error:
        return _unreadable_record(grafts, target, facts, retract, error)
    except _MISSHAPEN:
        # Broken structure first: a mistyped scalar elsewhere may well be innocent.
        for strict in (False, True):
            check_workload(target.object, strict=strict)
        raise


def _may_change_matches(result: Plan) -> bool:
    parts = ("/metadata", "/nodeSelector", "/affinity", "/spec/os")
    return any(part in operation["path"] for operation in result.patch for part in parts)


def _settled_plan(
    grafts: Sequence[Graft],
    target: Target,
    facts: Facts,
    retract: Collection[GraftId],
    on_failure: FailureHandler | None,
) -> Plan:
    """One graft's work can clear the way for a refused one. That must not be left for the next plan."""
    obj = target.object
    result, settled = _plan_once(grafts, target, facts, retract, on_failure)
    for _ in () if settled else range(_MOST_PASSES):
        further, settled = _plan_once(
            grafts,
            structs.replace(target, object=result.result),
            facts,
            retract,
            on_failure,
            pod_template(obj),
        )
        if not further.patch:
            break
        changes = diff(pod_template(obj), pod_template(further.result), derived=True)
        patch = whole_patch(obj, changes, record_text(further.result))
        earlier = [found for found in result.findings if found.severity is not Severity.ERROR]
        findings = tuple(dict.fromkeys((*earlier, *further.findings)))
        result = structs.replace(further, patch=patch, result=apply_patch(obj, patch), findings=findings)
        if settled:
            break
    return result


def _plan_once(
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
    matched = _matched(grafts, target, subject, retract)
    obstacle = why_untouchable(obj) if template else "it has no pod template of its own"
    if obstacle or not template:
        check_workload(obj)
        left_alone = finding(Code.NO_MATCH, Severity.NOTE, (), f"It is left alone, as {obstacle}")
        notes = [about(left_alone, (graft.id for graft in matched))] if matched else []
        return Plan([], _located(notes, obj), (), obj), True

    holder = _record_holder(target) if _keeps_record(target) else None
    stored = read_record(holder) if holder else EMPTY
    record = record_in_force(obj, template, stored, facts) if _keeps_record(target) else EMPTY
    unwanted = _unwanted(grafts, target, subject, record, retract)
    if record is not stored:
        # A graft that a rollback has taken out of the template must leave the stored record too.
        unwanted = list(dict.fromkeys((*unwanted, *_unwanted(grafts, target, subject, stored, retract))))
    findings = [
        _undecidable(graft)
        for graft in grafts
        if is_undecidable(graft, subject) and fits_workload(graft, subject)
    ]
    restores = holder is not None and (holder is not obj or replays_job(target))
    if not (matched or unwanted or restores or facts.lower_sidecars):
        return Plan([], _located(findings, obj), (), obj), True

    context = read_context(target, facts, subject, template, record, stored)
    context = structs.replace(context, received=received) if received else context
    selection = GraftSelection(grafts, matched, unwanted, _keeps_record(target))
    if any(graft.dynamic for graft in matched):
        from podgraft.engine.binding.selection import bind

        selection, about_params = bind(context, selection, on_failure)
        matched, unwanted = list(selection.matched), list(selection.unwanted)
        findings += about_params
    ids = tuple([graft.id for graft in matched])
    try:
        added = add_directly(context, selection)
    except Exception:
        # The general merge finds out which graft it is.
        if on_failure is None:
            raise
        added = None
    if added:
        patched = put(obj, template_path(obj) or (), added.template) if added.patch else obj
        return Plan(
            added.patch, _located(findings + added.findings, obj), tuple(added.claims), patched, ids
        ), True
    attempt, refused, faults = best_attempt(context, selection, on_failure)
    findings += [found for reasons in refused.values() for found in reasons] + faults
    if attempt is None:
        return Plan([], _located(findings, obj), (), obj, ids, (*ids, *unwanted)), True
    patch = whole_patch(obj, attempt.changes, attempt.record_text)
    result = Plan(
        patch,
        _located(findings + attempt.findings, obj),
        tuple(attempt.merged.satisfied),
        apply_patch(obj, patch),
        ids,
        tuple(graft for graft in (*ids, *unwanted) if graft in refused) if refused else (),
        attempt.merged.unseen_configs,
    )
    rematched = bool(record.edits) and matching(context, grafts, attempt.template) != matching(
        context, grafts, template
    )
    return result, not (attempt.changes and (refused or rematched))


def _ids(retract: Iterable[GraftId | str]) -> list[GraftId]:
    ids = []
    for graft in (retract,) if isinstance(retract, str) else retract:
        ids += [GraftId(graft), GraftId(graft, cluster=True)] if isinstance(graft, str) else [graft]
    return ids


def _matched(
    grafts: Sequence[Graft], target: Target, subject: MatchInput, retract: Collection[GraftId]
) -> list[Graft]:
    if replays_job(target):
        return []
    matched: dict[GraftId, Graft] = {}
    for graft in grafts:
        if (
            matches(graft, subject)
            and graft.id not in retract
            and matched.setdefault(graft.id, graft).raw != graft.raw
        ):
            raise InputError(
                f"{display_name(target.object)}: two different grafts named {graft.name} match it"
            )
    return sorted(matched.values(), key=Graft.rank)


def _unwanted(
    grafts: Sequence[Graft], target: Target, subject: MatchInput, record: Record, retract: Collection[GraftId]
) -> list[GraftId]:
    """The recorded grafts that we are told to retract, or that were given and no longer match."""
    if not record.grafts or replays_job(target):
        return []
    near = [graft for graft in grafts if in_scope(graft, subject)]
    staying = {
        graft.id
        for graft in near
        if matches(graft, subject) or (fits_workload(graft, subject) and is_undecidable(graft, subject))
    }
    going = {graft.id for graft in near} - staying | set(retract)
    return [precedence.id for precedence in record.grafts if precedence.id in going]


def _keeps_record(target: Target) -> bool:
    return target.object["kind"] != "Pod" and (target.live if target.recorded is None else target.recorded)


def _record_holder(target: Target) -> Obj | None:
    """An operator that rewrites the whole object loses the record, which the stored one still has."""
    return next((obj for obj in (target.object, target.previous) if record_text(obj) is not None), None)


def _undecidable(graft: Graft) -> Finding:
    message = f"{graft.id} depends on the namespace, which is not known well enough, so it is not applied"
    fix = "name the namespace, and let podgraft see its Namespace object"
    return about(finding(Code.NOT_CHECKED, Severity.WARNING, (), message, fix), [graft.id])


def _unreadable_record(
    grafts: Sequence[Graft], target: Target, facts: Facts, retract: Collection[GraftId], error: RecordError
) -> Plan:
    obj = target.object
    ids = tuple(graft.id for graft in _matched(grafts, target, match_input(obj, facts), retract))
    severity = Severity.ERROR if ids or retract else Severity.WARNING
    path = format_path(("metadata", "annotations", RECORD))
    damage = Finding(
        Code.DAMAGED_RECORD, severity, display_name(obj), path, f"Nothing is changed: {error}", error.fix
    )
    return Plan([], (about(damage, (*ids, *retract)),), (), obj, ids, (*ids, *retract))


def _located(findings: Sequence[Finding], obj: Obj) -> tuple[Finding, ...]:
    """With the object's name, and paths from its root."""
    if not findings:
        return ()
    name, prefix = display_name(obj), template_path(obj) or ()
    return tuple(
        structs.replace(found, object=name, path=found.path and ".".join((*prefix, found.path)))
        for found in dict.fromkeys(findings)
    )
