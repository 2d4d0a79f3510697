"""Which grafts a running pod carries. Pods are only ever read."""

from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import MAKING
from podgraft.engine.graft.model import GraftId
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input
from podgraft.engine.plan import Plan
from podgraft.kube.diff import diff
from podgraft.kube.objects import TARGET_KINDS, Obj
from podgraft.kube.paths import is_under
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.object_states import ObjectState, SyncState, findings_about, graft_key
from podgraft.server.controller.snapshots import ObjectKey
from podgraft.server.state.planning import plan_with, pod_grafts
from podgraft.server.state.static import View

# A Job's pods may be a CronJob's, and no pod of either is ever replaced for a graft.
_KEPT_UP = frozenset(TARGET_KINDS) - {"Pod", "Job"}


def judge_pod(view: View, pod: Obj) -> dict[CacheKey, ObjectState]:
    """By planning as if the pod were being created now."""
    namespace, catalog = pod["metadata"]["namespace"], view.catalog
    facts = view.facts(namespace)
    subject = match_input(pod, facts)
    workload = ObjectKey(subject.kind, namespace, subject.name)
    marks = {}
    for index in (catalog.pods, catalog.workloads) if subject.kind in _KEPT_UP else (catalog.pods,):
        if not (matched := index.matching(subject)):
            continue
        on_pods = index is catalog.pods
        planned = plan_with(
            view, pod_grafts(catalog, subject) if on_pods else matched, Target(pod), facts, index
        )
        lacking = _with_work_to_do(pod, planned) if planned.patch else set()
        for graft in (graft.id for graft in matched):
            standing = SyncState.STALE if graft in lacking or graft in planned.refused else SyncState.CURRENT
            if on_pods and graft in planned.refused:
                standing = SyncState.REFUSED
            # A template's findings are told once, for its workload.
            findings = findings_about(graft, planned.findings) if on_pods else ()
            marks[graft_key(graft, namespace)] = ObjectState(standing, workload, findings)
    return marks


def _with_work_to_do(pod: Obj, planned: Plan) -> set[GraftId]:
    changed = [change.path for change in diff(lift(pod)[0], lift(planned.result)[0])]
    return {
        claim.graft
        for claim in planned.claims
        for path in changed
        # What another graft puts into a sidecar is not the sidecar's graft's to do.
        if is_under(claim.path, path) or (claim.op not in MAKING and is_under(path, claim.path))
    }
