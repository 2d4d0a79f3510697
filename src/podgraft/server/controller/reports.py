"""Turns the plan for a workload or pod into what the grafts' statuses and deliveries need to know of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import structs

from podgraft.delivery.graft_warnings import too_late_for_daemon_set
from podgraft.delivery.keys import ObjectKey, graft_key
from podgraft.delivery.pod_state import SyncState, findings_about, judge_pod
from podgraft.delivery.stored import Catalog
from podgraft.delivery.turns import Need, Work
from podgraft.engine.graft.model import GraftId
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.engine.plan import Plan
from podgraft.kube.config import ConfigRef, config_uses
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, pod_template
from podgraft.kube.packed import unpack
from podgraft.live.preflight import config_findings, uses_by_grafts
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.decision import GraftsNow, WriteDecision
from podgraft.server.controller.object_states import ObjectState
from podgraft.server.controller.snapshots import PodSnapshot
from podgraft.server.state.planning import plan_with, recorded_by
from podgraft.server.state.static import View


class FailedWrite(NamedTuple):
    """A write for these grafts that did not go through, or does not last."""

    grafts: frozenset[GraftId]
    sync: SyncState
    findings: tuple[Finding, ...]
    # A new one ends the workload's turn. An old one is only still reported.
    is_new: bool = True


class Report(NamedTuple):
    """All that one look at a workload or pod has shown. The mappings are by graft."""

    states: Mapping[CacheKey, ObjectState] = {}
    needs: Mapping[CacheKey, Need] = {}
    # The template grafts that it has, each with whether it fits `canarySelector`.
    current: Mapping[CacheKey, bool] = {}
    # The sources whose change calls for another look.
    configs: frozenset[ConfigRef] = frozenset()
    # What the workload's owner should hear of.
    events: Sequence[Finding] = ()
    again_in: float | None = None
    # Why a write failed, if it is worth trying again soon.
    error: PodgraftError | None = None


def report_on_pod(view: View, catalog: Catalog, snapshot: PodSnapshot) -> Report:
    pod, namespace = unpack(snapshot.packed), snapshot.workload.namespace
    facts = view.facts(namespace)
    states = judge_pod(
        pod, catalog, facts, lambda grafts, index: plan_with(view, grafts, Target(pod), facts, index)
    ).items()
    return Report(
        {graft_key(g, namespace): ObjectState(s.sync, snapshot.workload, s.findings) for g, s in states}
    )


def report_on_job(view: View, catalog: Catalog, key: ObjectKey, job: Obj, source: Obj) -> Report:
    """`source` has the record of the grafts in the Job's template: it is its CronJob, or the Job itself."""
    states, configs = _with_pod_grafts(view, catalog, key, job)
    for graft in recorded_by(view, source):
        states[graft_key(graft, key.namespace)] = ObjectState(SyncState.CURRENT, key)
    return Report(states, configs=configs)


def report_on_workload(
    view: View,
    grafts: GraftsNow,
    key: ObjectKey,
    workload: Obj,
    decision: WriteDecision,
    failed_write: FailedWrite | None,
) -> Report:
    newest, needs, catalog = decision.newest, dict(decision.needs), grafts.catalog
    in_cache = partial(graft_key, namespace=key.namespace)
    findings = [*newest.findings, *decision.findings, *(failed_write.findings if failed_write else ())]
    states, configs = _with_pod_grafts(view, catalog, key, workload)
    applied = list(filter(None, (catalog.stored_as(in_cache(graft)) for graft in newest.matched)))
    if any(catalog.names_configs(graft) or reads_configs(graft) for graft in applied):
        findings += _missing_configs(view, key, newest)
        configs |= _sources_of(newest)
    current = {}
    for graft in dict.fromkeys((*newest.matched, *needs)):
        sync = SyncState.PENDING if graft in needs else SyncState.CURRENT
        if failed_write and graft in failed_write.grafts:
            sync = failed_write.sync
            if failed_write.is_new and graft in needs:
                needs[graft] = needs[graft]._replace(work=Work.BLOCKED)
        elif graft in newest.refused:
            sync = SyncState.REFUSED
        elif graft not in needs and (gate := grafts.gates.get(in_cache(graft))):
            current[in_cache(graft)] = gate.policy.may_be_canary(workload)
        if graft in newest.matched or sync is not SyncState.PENDING:
            states[in_cache(graft)] = ObjectState(sync, key, findings_about(graft, dict.fromkeys(findings)))
    # A suspended graft writes nothing, not even events.
    audited = {str(graft.id) for graft in applied if graft.suspend}
    events = [
        f
        for f in findings
        if f.severity is not Severity.NOTE and not (f.grafts and audited.issuperset(f.grafts))
    ]
    return Report(states, {in_cache(graft): need for graft, need in needs.items()}, current, configs, events)


def _with_pod_grafts(
    view: View, catalog: Catalog, key: ObjectKey, workload: Obj
) -> tuple[dict[CacheKey, ObjectState], frozenset[ConfigRef]]:
    """The states for grafts with `target: Pods`, which match a workload even while it has no pods."""
    facts = view.facts(key.namespace)
    grafts = (
        [] if key.kind in ("CronJob", "PodTemplate") else catalog.pods.matching(match_input(workload, facts))
    )
    if conditional := [graft for graft in grafts if graft.dynamic and graft.dynamic.when]:
        holding = plan_with(view, conditional, Target(workload), facts, catalog.pods).matched
        left_out = {graft.id for graft in conditional}.difference(holding)
        grafts = [graft for graft in grafts if graft.id not in left_out]
    findings, configs = [], frozenset[ConfigRef]()
    if naming := list(filter(catalog.names_configs, grafts)):
        planned = plan_with(view, naming, Target(workload), facts, catalog.pods)
        findings, configs = _missing_configs(view, key, planned), _sources_of(planned)
    states = {}
    for graft in grafts:
        late = too_late_for_daemon_set(graft, str(key)) if key.kind == "DaemonSet" else ()
        about = (*late, *findings_about(graft.id, findings))
        states[graft_key(graft.id, key.namespace)] = ObjectState(SyncState.CURRENT, key, about)
    return states, configs


def _missing_configs(view: View, key: ObjectKey, planned: Plan) -> list[Finding]:
    found = config_findings(planned, uses_by_grafts(planned), partial(view.configs, key.namespace))
    return [
        structs.replace(f, severity=Severity.WARNING) if f.severity is Severity.NOTE else f for f in found
    ]


def _sources_of(planned: Plan) -> frozenset[ConfigRef]:
    return frozenset(use.ref for use in config_uses(pod_template(planned.result) or {}))
