"""Works out what to write to one workload now, and what has to wait. It does no I/O and changes nothing."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from msgspec import structs

from podgraft.delivery.graft_choice import workload_grafts
from podgraft.delivery.keys import ObjectKey, graft_key
from podgraft.delivery.pod_state import claims_of, grafts_to_write
from podgraft.delivery.stored import Catalog
from podgraft.delivery.turns import Need, Work
from podgraft.engine.graft.model import Graft, GraftId, TargetMode
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import DIGEST_PATH, read_record, same_claims
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.live.preflight import changes_pods, preflight
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.gate import Gate
from podgraft.server.state.planning import plan_with, recorded_by
from podgraft.server.state.watched import ClusterView


class WriteDecision(NamedTuple):
    """The controller's conclusion about one workload."""

    # With every graft at its newest revision. The status describes this one.
    newest: Plan
    # What to write now, and the grafts that this is for. The patch may be empty.
    write: Plan
    writing: list[GraftId]
    # For each graft that has not got what it wants.
    needs: dict[GraftId, Need]
    findings: tuple[Finding, ...]


class GraftsNow(NamedTuple):
    """The newest revision of every graft, and what each may write."""

    catalog: Catalog
    gates: Mapping[CacheKey, Gate]
    # They may have to restore a workload that their newest revision does not match.
    rolling_back: Collection[Graft]


def work_out(
    view: ClusterView,
    now: GraftsNow,
    key: ObjectKey,
    workload: Obj,
    *,
    runs_pods: bool,
    helm_manifest: Obj | None = None,
) -> WriteDecision:
    """Start from the newest revisions, and hold back each graft that is frozen, blocked or has no turn."""
    planner = _WorkloadPlanner(view, now.catalog, workload, helm_manifest)
    newest = planner.plan()
    wanted = grafts_to_write(workload, newest)
    near = (graft.id for graft in now.rolling_back if graft.namespace in (None, key.namespace))
    involved = dict.fromkeys((*newest.matched, *planner.recorded, *near))
    gates = {graft: gate for graft in involved if (gate := now.gates.get(graft_key(graft, key.namespace)))}

    stopped = [graft for graft, gate in gates.items() if gate.holds(key)]
    fallbacks = {
        g: gates[g].fallback(key) for g in stopped if gates[g].rolls_back(key, has_newest=g not in wanted)
    }
    held = {graft for graft in stopped if graft not in fallbacks}
    works = dict.fromkeys(newest.refused, Work.BLOCKED) | {g: Work.HELD for g in stopped if g in wanted}
    aim = planner.plan(held, fallbacks) if fallbacks or (held and newest.patch) else newest

    findings = tuple(map(_under_the_webhook, preflight(workload, aim, partial(view.configs, key.namespace))))
    lacking = {name for found in findings if found.severity is Severity.ERROR for name in found.grafts}
    if blocked := {graft for graft in involved if str(graft) in lacking} - held:
        held |= blocked
        works |= dict.fromkeys(blocked, Work.BLOCKED)
        aim = planner.plan(held, fallbacks)

    moving = [
        graft for graft in (wanted if aim is newest else grafts_to_write(workload, aim)) if graft not in held
    ]
    if aim.patch and not view.knows(key.namespace):
        # Until our watches have caught up, a write would only have to be followed by another.
        works |= dict.fromkeys(moving, Work.HELD)
        moving = []
    works |= {graft: Work.ROLL_BACK if graft in fallbacks else Work.DELIVER for graft in moving}

    def may_roll(graft: GraftId) -> bool:
        gate = gates.get(graft)
        # A gate that is newer than the plan speaks of another revision.
        current = gate is not None and gate.graft is now.catalog.stored_as(graft_key(graft, key.namespace))
        return gate is not None and current and gate.permits(key, works[graft], runs_pods=runs_pods)

    writing = list(filter(may_roll, moving)) if changes_pods(workload, aim) else moving
    write = aim
    if writing and writing != moving:
        write = planner.plan(held | (set(moving) - set(writing)), fallbacks)
    if not (writing and write.patch):
        works = {graft: work for graft, work in works.items() if graft not in writing}
        write, writing = structs.replace(aim, patch=[], result=workload), []
    needs = {
        graft: Need(
            work,
            may_be_canary=graft not in gates or gates[graft].policy.may_be_canary(workload),
            by_revision=work is not Work.DELIVER or not _only_restarts(graft, workload, aim),
            carries_graft=graft in planner.recorded,
        )
        for graft, work in works.items()
    }
    return WriteDecision(newest, write, writing, needs, findings)


class _WorkloadPlanner:
    """Plans one workload, with some grafts held as its record has them and some at an earlier revision."""

    def __init__(self, view: ClusterView, catalog: Catalog, workload: Obj, helm_manifest: Obj | None) -> None:
        self._view, self._catalog, self._target = view, catalog, Target(workload, live=True)
        namespace = workload["metadata"]["namespace"]
        self._facts = structs.replace(view.facts(namespace), helm_manifest=helm_manifest)
        self.recorded = recorded_by(view, workload)
        subject = match_input(workload, self._facts)
        self._grafts = workload_grafts(catalog, subject, self.recorded)
        # Deleted, or given another target. One that no longer parses stays.
        self._withdrawn = [
            graft
            for graft in self.recorded
            if catalog.workload_graft(subject, graft) is None
            and not view.is_invalid(graft_key(graft, namespace))
        ]

    def plan(self, held: Collection[GraftId] = (), fallbacks: Mapping[GraftId, Graft | None] = {}) -> Plan:
        earlier = {g.id: g for g in fallbacks.values() if g and g.target is TargetMode.WORKLOADS}
        retract = [
            graft for graft in (*self._withdrawn, *fallbacks) if graft not in held and graft not in earlier
        ]
        return plan_with(
            self._view,
            [*self._grafts, *earlier.values()],
            self._target,
            self._facts,
            self._catalog.workloads,
            retract=retract,
            usable=lambda g: g.id not in held and (g.id not in fallbacks or g is earlier.get(g.id)),
        )


def _only_restarts(graft: GraftId, workload: Obj, planned: Plan) -> bool:
    """Whether all that changes is the digest of `restartOnConfigChange`."""
    before = claims_of(graft, read_record(workload).claims)
    if all(claim.path != DIGEST_PATH for claim in before):
        return False
    after = claims_of(graft, read_record(planned.result).claims)
    return same_claims(*((c for c in claims if c.path != DIGEST_PATH) for claims in (before, after)))


def _under_the_webhook(found: Finding) -> Finding:
    """A preflight finding as it holds in `serve`."""
    if found.code is Code.BREAKS_NEXT_DEPLOY:
        # The webhook grafts that deploy again before the API server validates it.
        message = f"If podgraft is down: {found.message}"
        return structs.replace(found, severity=Severity.WARNING, message=message, fix="")
    if found.code is Code.NOT_CHECKED:
        return structs.replace(found, severity=Severity.WARNING)
    return found
