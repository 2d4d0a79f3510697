"""Chooses the grafts for one object and plans with them, for the webhook and the controller alike."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec import structs

from podgraft.engine.graft.model import Graft, GraftId, Match, OnConflict
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput, matches
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.format import RecordError, recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS, Obj, display_name
from podgraft.live.preflight import plan_with_configs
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
    known = (catalog.workload_graft(subject, graft) for graft in recorded)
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
    plan_given = partial(
        plan,
        list(filter(usable, grafts)),
        target,
        retract=retract,
        find_grafts=lambda subject: filter(usable, index.matching(subject)),
        on_failure=partial(_log_failure, target.object),
    )
    secrets: list[str] = []

    def look_up(refs: Collection[ConfigRef]) -> Mapping[ConfigRef, ConfigData | None]:
        configs = view.configs(facts.namespace or "", refs)
        secrets.extend(ref.name for ref in configs if ref.kind == "Secret" and not view.reads_secrets)
        return configs

    planned = plan_with_configs(plan_given, facts, look_up)
    restarting = (graft for graft in grafts if graft.restart_on_config_change and graft.id in planned.matched)
    if secrets and target.object["kind"] != "Pod" and any(restarting):
        return structs.replace(planned, findings=(*planned.findings, _unread(target.object, secrets)))
    return planned


def _joined(grafts: list[Graft], others: Sequence[Graft]) -> list[Graft]:
    present = {graft.id for graft in grafts}
    return grafts + [graft for graft in others if graft.id not in present]


def _log_failure(obj: Obj, graft: GraftId, error: Exception) -> None:
    log.exception("cannot plan a graft", graft=str(graft), object=display_name(obj))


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
