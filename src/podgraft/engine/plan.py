"""The one function behind every entry point: grafts and an object in, a patch and findings out."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import structs

from podgraft.engine.attempts.refusals import FailureHandler
from podgraft.engine.findings import about, finding
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import (
    MatchInput,
    match_input,
)
from podgraft.engine.merge.to_record import whole_patch
from podgraft.engine.one_pass import located, plan_once
from podgraft.engine.other_kinds import plan_other_kind
from podgraft.engine.record.format import RECORD, RecordError, record_text
from podgraft.engine.result import Plan as Plan
from podgraft.engine.selection import matching_grafts
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.fields.paths import IndexedLists, format_path
from podgraft.kube.fields.structure import check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template, template_path

# What Python raises when an object is not shaped like a workload. Checking first would tax every good one.
_MISSHAPEN = (AttributeError, KeyError, IndexError, TypeError, ValueError)
_NO_FACTS = Facts()
# Each pass is for a graft that waited for the work of another. Real chains of those have two links.
_MOST_PASSES = 8
_READ_BY_MATCH = ("/metadata", "/nodeSelector", "/affinity", "/spec/os")

GraftFinder = Callable[[MatchInput], Iterable[Graft]]


def plan(
    grafts: Iterable[Graft],
    target: Target,
    facts: Facts = _NO_FACTS,
    *,
    retract: Iterable[GraftId | str] = (),
    find_grafts: GraftFinder | None = None,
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
            for _ in range(_MOST_PASSES):
                if not (find_grafts and (more := _newly_matching(grafts, result, facts, find_grafts))):
                    break
                grafts += more
                result = _settled_plan(grafts, target, facts, retract, on_failure)
            return result
    except RecordError as error:
        return _unreadable_record(grafts, target, facts, retract, error)
    except _MISSHAPEN:
        # Broken structure first: a mistyped scalar elsewhere may well be innocent.
        for strict in (False, True):
            check_workload(target.object, strict=strict)
        raise


def _newly_matching(
    known: Sequence[Graft], result: Plan, facts: Facts, find_grafts: GraftFinder
) -> tuple[Graft, ...]:
    """The grafts that match the result, and are not among those known."""
    paths = " ".join([operation["path"] for operation in result.patch])
    if not (paths and any(part in paths for part in _READ_BY_MATCH)):
        return ()
    ids = {graft.id for graft in known}
    return tuple(graft for graft in find_grafts(match_input(result.result, facts)) if graft.id not in ids)


def _settled_plan(
    grafts: Sequence[Graft],
    target: Target,
    facts: Facts,
    retract: Collection[GraftId],
    on_failure: FailureHandler | None,
) -> Plan:
    """Plan the result again until nothing changes, since one graft can clear the way for a refused one."""
    obj = target.object
    result, settled = plan_once(grafts, target, facts, retract, on_failure)
    if settled:
        return result
    for _ in range(_MOST_PASSES):
        again = structs.replace(target, object=result.result)
        further, settled = plan_once(grafts, again, facts, retract, on_failure, pod_template(obj))
        if not further.patch:
            return result
        result = _joined(obj, result, further)
        if settled:
            return result
    message = (
        f"The grafts still change each other's results after {_MOST_PASSES} passes, so the next run may too"
    )
    unsettled = finding(
        Code.CONFLICT, Severity.WARNING, (), message, "mend or delete the grafts that are refused"
    )
    return structs.replace(
        result, findings=result.findings + located([about(unsettled, result.matched)], obj)
    )


def _joined(obj: Obj, first: Plan, further: Plan) -> Plan:
    """One plan for `obj` that does both. `further` is a plan for the result of `first`."""
    changes = diff(pod_template(obj), pod_template(further.result), derived=True)
    patch = whole_patch(obj, changes, record_text(further.result))
    earlier = [found for found in first.findings if found.severity is not Severity.ERROR]
    findings = tuple(dict.fromkeys((*earlier, *further.findings)))
    return structs.replace(further, patch=patch, result=apply_patch(obj, patch), findings=findings)


def _ids(retract: Iterable[GraftId | str]) -> list[GraftId]:
    ids = []
    for graft in (retract,) if isinstance(retract, str) else retract:
        ids += [GraftId(graft), GraftId(graft, cluster=True)] if isinstance(graft, str) else [graft]
    return ids


def _unreadable_record(
    grafts: Sequence[Graft], target: Target, facts: Facts, retract: Collection[GraftId], error: RecordError
) -> Plan:
    obj = target.object
    ids = tuple(graft.id for graft in matching_grafts(grafts, target, match_input(obj, facts), retract))
    severity = Severity.ERROR if ids or retract else Severity.WARNING
    path = format_path(("metadata", "annotations", RECORD))
    damage = Finding(
        Code.DAMAGED_RECORD, severity, display_name(obj), path, f"Nothing is changed: {error}", error.fix
    )
    return Plan([], (about(damage, (*ids, *retract)),), (), obj, ids, (*ids, *retract))
