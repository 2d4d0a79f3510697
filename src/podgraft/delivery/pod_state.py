"""Whether a running pod has the grafts that match it, told by planning as if it were created now."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from podgraft.delivery.graft_choice import pod_grafts
from podgraft.delivery.graft_index import GraftIndex
from podgraft.delivery.stored import Catalog
from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import MAKING, Claim
from podgraft.engine.graft.model import Graft, GraftId, TargetMode
from podgraft.engine.inputs import Facts
from podgraft.engine.match import match_input
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import read_record, same_claims
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.paths import is_under
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS, Obj, pod_template

# A Job's pods may be a CronJob's, and no pod of either is ever replaced for a graft.
_KEPT_UP = frozenset(TARGET_KINDS) - {"Pod", "Job"}


class SyncState(StrEnum):
    """Whether a pod or a workload has a graft."""

    CURRENT = "current"
    # A pod that was made without it.
    STALE = "stale"
    # A workload that the controller has yet to write.
    PENDING = "pending"
    REFUSED = "refused"
    # A workload that another manager keeps taking it from.
    REVERTED = "reverted"


class PodState(NamedTuple):
    """How one pod stands with one graft."""

    sync: SyncState
    findings: tuple[Finding, ...] = ()


def judge_pod(
    pod: Obj, catalog: Catalog, facts: Facts, plan_pod: Callable[[Sequence[Graft], GraftIndex], Plan]
) -> dict[GraftId, PodState]:
    """The pod's state for each of the grafts that matches it.

    `plan_pod` plans the pod with some grafts of one target, and is given the index of all of that target.
    """
    subject = match_input(pod, facts)
    states = {}
    for index in (catalog.pods, catalog.workloads) if subject.kind in _KEPT_UP else (catalog.pods,):
        if not (matched := index.matching(subject)):
            continue
        on_pods = index is catalog.pods
        planned = plan_pod(pod_grafts(catalog, subject) if on_pods else matched, index)
        lacking = grafts_with_work(pod, planned)
        for graft in (graft.id for graft in matched if _can_be_judged(graft, planned)):
            sync = SyncState.STALE if graft in lacking else SyncState.CURRENT
            if graft in planned.refused:
                sync = SyncState.REFUSED if on_pods else SyncState.STALE
            # A template's findings are reported once, for its workload.
            states[graft] = PodState(sync, findings_about(graft, planned.findings) if on_pods else ())
    return states


def _can_be_judged(graft: Graft, planned: Plan) -> bool:
    """Whether the plan for a pod tells anything about this graft.

    It does not if the graft's condition is false for the pod. Nor does it if the expressions of a graft for
    templates fail on the pod, which has neither its workload's labels nor a record of what was there before.
    """
    if graft.dynamic is None or not graft.dynamic.uses_cel:
        return True
    return graft.id in planned.matched and (
        graft.target is TargetMode.PODS or graft.id not in planned.refused
    )


def grafts_with_work(obj: Obj, planned: Plan) -> set[GraftId]:
    """The grafts whose claims the plan had to change the pod or its template for."""
    if not planned.patch:
        return set()
    before, after = (lift(pod_template(each) or {})[0] for each in (obj, planned.result))
    changed = [change.path for change in diff(before, after)]
    return {
        claim.graft
        for claim in planned.claims
        for path in changed
        # What another graft puts into a sidecar is not work for the sidecar's graft.
        if is_under(claim.path, path) or (claim.op not in MAKING and is_under(path, claim.path))
    }


def claims_of(graft: GraftId, claims: Iterable[Claim]) -> tuple[Claim, ...]:
    return tuple(claim for claim in claims if claim.graft == graft)


def findings_about(graft: GraftId, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The warnings and errors that are about this graft, or about the object as a whole."""
    return tuple(
        found
        for found in findings
        if found.severity is not Severity.NOTE and (not found.grafts or str(graft) in found.grafts)
    )


def grafts_to_write(workload: Obj, planned: Plan) -> list[GraftId]:
    """The grafts that a plan's write is for: those whose claims change, or else those that it repairs."""
    if not planned.patch:
        return []
    before, after = (read_record(obj).claims for obj in (workload, planned.result))
    changed = [
        graft
        for graft in dict.fromkeys(claim.graft for claim in (*before, *after))
        if not same_claims(claims_of(graft, before), claims_of(graft, after))
    ]
    if changed:
        return changed
    applied = [graft for graft in planned.matched if graft not in planned.refused]
    repaired = grafts_with_work(workload, planned)
    return [graft for graft in applied if graft in repaired] or applied
