"""Choosing the grafts for one object and planning with them, for the webhook and the controller alike."""

import re
from collections.abc import Callable, Collection, Sequence

from msgspec import structs

from podgraft.engine.graft.model import Graft, GraftId, Match, OnConflict
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput, match_input, matches
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.format import RecordError, recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS, Obj, display_name
from podgraft.kube.structure import FieldError
from podgraft.runtime.logs import Log
from podgraft.server.state.graft_index import GraftIndex
from podgraft.server.state.grafts import Catalog
from podgraft.server.state.static import View

log = Log(__name__)

# A CronJob names each Job after itself and the minute it was due.
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,}")


def pod_grafts(catalog: Catalog, subject: MatchInput) -> list[Graft]:
    """The grafts to plan a new Pod with."""
    grafts = catalog.pods.candidates(subject)
    if catalog.enforced_on_workloads and any(not g.id.cluster and matches(g, subject) for g in grafts):
        grafts += _guards(catalog.enforced_on_workloads, subject)
    return grafts


def _guards(enforced: GraftIndex, subject: MatchInput) -> list[Graft]:
    """The enforced grafts of the pod's template, which a namespace's own Graft must not undo in the pod.

    They keep what the pod has, since its template has settled that, and reach the containers that are new.
    """
    if subject.kind == "Pod" or subject.kind not in TARGET_KINDS:
        return []
    guards = {graft.id: graft for graft in enforced.matching(subject)}
    if subject.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(subject.name)):
        for graft in enforced.matching(structs.replace(subject, kind="CronJob", name=scheduled[1])):
            guards.setdefault(graft.id, structs.replace(graft, match=Match(os=graft.match.os)))
    return [structs.replace(graft, on_conflict=OnConflict.KEEP) for graft in guards.values()]


def recorded_by(view: View, workload: Obj | None) -> list[GraftId]:
    """The grafts of our own in the workload's record. The plan reports a damaged one."""
    try:
        return [graft for graft in recorded_grafts(workload or {}) if graft.source is view.source]
    except RecordError:
        return []


def workload_grafts(catalog: Catalog, subject: MatchInput, recorded: Collection[GraftId]) -> list[Graft]:
    """With the recorded ones, so that those that no longer match are taken back."""
    grafts = catalog.workloads.candidates(subject)
    known = (catalog.workload_graft(subject.namespace, graft) for graft in recorded)
    return _joined(grafts, [graft for graft in known if graft])


def plan_with(
    view: View,
    grafts: Sequence[Graft],
    target: Target,
    facts: Facts,
    index: GraftIndex,
    *,
    retract: Collection[GraftId] = (),
    usable: Callable[[Graft], bool] | None = None,
) -> Plan:
    """The plan that all the grafts of `index` would give, made with the few that can matter."""
    grafts = list(filter(usable, grafts))
    planned = _plan_despite_faults(grafts, target, facts, retract)
    if _may_change_matches(planned):
        # A graft that makes another one match is refused, which takes knowing the other one.
        newcomers = filter(usable, index.matching(match_input(planned.result, facts)))
        if len(more := _joined(grafts, list(newcomers))) > len(grafts):
            return plan_with(view, more, target, facts, index, retract=retract, usable=usable)
    wanted = planned.unseen_configs
    if wanted and (configs := view.configs(facts.namespace or "", wanted)):
        planned = _plan_despite_faults(grafts, target, structs.replace(facts, configs=configs), retract)
        if secrets := [ref.name for ref in wanted if ref.kind == "Secret" and not view.reads_secrets]:
            planned = structs.replace(planned, findings=(*planned.findings, _unread(target.object, secrets)))
    return planned


def _may_change_matches(planned: Plan) -> bool:
    parts = ("/metadata", "/nodeSelector", "/affinity", "/spec/os")
    return any(part in operation["path"] for operation in planned.patch for part in parts)


def _joined(grafts: list[Graft], others: Sequence[Graft]) -> list[Graft]:
    present = {graft.id for graft in grafts}
    return grafts + [graft for graft in others if graft.id not in present]


def _plan_despite_faults(
    grafts: Sequence[Graft], target: Target, facts: Facts, retract: Collection[GraftId]
) -> Plan:
    """A graft on which planning fails is refused, and the others go on."""
    try:
        return plan(grafts, target, facts, retract=retract)
    except FieldError:
        raise
    except Exception:
        faults = {graft.id: fault for graft in grafts if (fault := _fault(graft, target, facts))}
        if not faults:
            raise
    planned = plan([graft for graft in grafts if graft.id not in faults], target, facts, retract=retract)
    return structs.replace(
        planned,
        findings=(*planned.findings, *faults.values()),
        matched=(*planned.matched, *faults),
        refused=(*planned.refused, *faults),
    )


def _fault(graft: Graft, target: Target, facts: Facts) -> Finding | None:
    try:
        plan([graft], target, facts)
    except PodgraftError as error:
        cause = str(error)
    except Exception:
        log.exception("cannot plan a graft", graft=str(graft.id), object=display_name(target.object))
        cause = "podgraft failed on it, and its log has the details"
    else:
        return None
    return Finding(
        Code.INVALID_RESULT,
        Severity.ERROR,
        display_name(target.object),
        "",
        f"{graft.id} is refused: {cause}",
    )


def _unread(workload: Obj, secrets: Sequence[str]) -> Finding:
    message = f"podgraft may not read Secrets, so a change of {', '.join(secrets)} will not restart the pods"
    return Finding(
        Code.NOT_CHECKED,
        Severity.WARNING,
        display_name(workload),
        "",
        message,
        "set readSecrets in the chart",
    )
