"""Bringing one workload in line with the grafts, by the same step as `podgraft apply`."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from prometheus_client import Counter

from podgraft.cluster.client import FIELD_MANAGER, Client
from podgraft.cluster.errors import ApiError, UnavailableError, UnreachableError
from podgraft.cluster.resources import BY_KIND
from podgraft.diagnose.other_writers import manager_of, remedy, writers_of
from podgraft.engine.graft.model import GraftId
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input
from podgraft.engine.merge.config_digest import DIGEST_PATH
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import read_record, same_claims
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, config_uses
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Action, Finding, Severity
from podgraft.kube.objects import Obj, display_name, generation, pod_template
from podgraft.kube.paths import get
from podgraft.live.write import WriteOutcome, graft_workload
from podgraft.runtime.events import Events
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.object_states import ObjectState, SyncState, findings_about, graft_key
from podgraft.server.controller.rate_limits import (
    ROLLOUT_SECONDS,
    UNWELL_ROLLOUT_SECONDS,
    RevertBackoff,
    RolloutLimiter,
)
from podgraft.server.controller.snapshots import ObjectKey, is_settled, runs_pods
from podgraft.server.state.graft_warnings import too_late_for_daemon_set
from podgraft.server.state.planning import plan_with, recorded_by, workload_grafts
from podgraft.server.state.watched import ClusterView

WRITES = Counter("podgraft_workload_writes", "The controller's attempts to change a workload.", ["action"])

# The API server's refusal may be a policy's or a quota's, and those change without telling us.
_REJECTED_RETRY_SECONDS = 300
# A write that a webhook undid on its way changes nothing, so no watch event follows it.
_CONFIRM_SECONDS = 5


class Report(NamedTuple):
    marks: dict[CacheKey, ObjectState]
    # The sources whose change must bring the workload back here.
    configs: frozenset[ConfigRef] = frozenset()
    again_in: float | None = None
    # Why a write failed, if it is worth trying again soon.
    error: PodgraftError | None = None


class _Progress(NamedTuple):
    """What became of the grafts that had work to do."""

    unfinished: dict[GraftId, SyncState]
    findings: tuple[Finding, ...] = ()
    again_in: float | None = None


class Reconciler:
    def __init__(self, client: Client, view: ClusterView, rollouts: RolloutLimiter, events: Events) -> None:
        self._client, self._view, self._rollouts, self._events = client, view, rollouts, events
        self._backoff = RevertBackoff()

    async def reconcile(self, key: ObjectKey, workload: Obj) -> Report:
        """`workload` is a snapshot. The API server is asked only if there is something to write."""
        planned = self._plan(workload)
        error = None
        try:
            progress = await self._pursue(key, workload, planned) if planned.patch else _Progress({})
        except PodgraftError as failure:
            progress, error = _failed(workload, planned, failure), failure
        findings = (*planned.findings, *progress.findings)
        await self._events.tell(
            workload, [found for found in findings if found.severity is not Severity.NOTE]
        )
        marks = self._marks_of_pod_grafts(key, workload)
        for graft in planned.matched:
            standing = SyncState.REFUSED if graft in planned.refused else progress.unfinished.get(graft)
            about = findings_about(graft, findings if standing else planned.findings)
            marks[graft_key(graft, key.namespace)] = ObjectState(standing or SyncState.CURRENT, key, about)
        return Report(marks, self._followed_configs(key, planned), progress.again_in, error)

    def _plan(self, workload: Obj, held: Collection[GraftId] = ()) -> Plan:
        """Grafts that are `held` stay as the record has them."""
        view, namespace = self._view, workload["metadata"]["namespace"]
        catalog, facts, recorded = view.catalog, view.facts(namespace), recorded_by(view, workload)
        grafts = workload_grafts(catalog, match_input(workload, facts), recorded)
        retract = [graft for graft in recorded if graft not in held and self._is_withdrawn(graft, namespace)]
        return plan_with(
            view,
            grafts,
            Target(workload, live=True),
            facts,
            catalog.workloads,
            retract=retract,
            usable=lambda graft: graft.id not in held,
        )

    def _is_withdrawn(self, graft: GraftId, namespace: str) -> bool:
        """Deleted, or given another target. One that no longer parses stays: its author did not mean that."""
        stored = self._view.stored.get(graft_key(graft, namespace))
        broken = stored is not None and stored.graft is None
        return not broken and self._view.catalog.workload_graft(namespace, graft) is None

    async def _pursue(self, key: ObjectKey, workload: Obj, planned: Plan) -> _Progress:
        moving = _moving_grafts(workload, planned)
        unready = self._view.facts(key.namespace).namespace_labels is None or (
            planned.unseen_configs and not self._view.has_configs_of(key.namespace)
        )
        # Until our watches have caught up, a write would only have to be followed by another.
        if unready:
            return _Progress(dict.fromkeys(moving, SyncState.PENDING), again_in=_CONFIRM_SECONDS)
        rolls = pod_template(planned.result) != pod_template(workload)
        held = [g for g in moving if rolls and not self._rollouts.admits(graft_key(g, key.namespace), key)]
        waiting = dict.fromkeys(held, SyncState.PENDING)
        if held:
            planned, moving = self._plan(workload, held), [graft for graft in moving if graft not in held]
            if not (moving and planned.patch):
                return _Progress(waiting)
        desired_hash = self._wish(key, planned)
        if pause := self._backoff.pause(key, desired_hash):
            live = await self._client.find(BY_KIND[key.kind], key.name, key.namespace)
            reverted = _reverted(live or workload, planned)
            return _Progress(waiting | dict.fromkeys(moving, SyncState.REVERTED), (reverted,), pause)
        outcome = await self._write(key, moving if rolls else [], held)
        if outcome and outcome.action is Action.CHANGED:
            self._backoff.wrote(key, desired_hash)
            await self._announce(outcome, moving)
            return _Progress(waiting | dict.fromkeys(moving, SyncState.PENDING), again_in=_CONFIRM_SECONDS)
        if outcome and outcome.action is Action.REFUSED and outcome.plan.patch:
            rejection = tuple(found for found in outcome.findings if found not in outcome.plan.findings)
            return _Progress(
                waiting | dict.fromkeys(moving, SyncState.REFUSED), rejection, _REJECTED_RETRY_SECONDS
            )
        return _Progress(waiting)

    async def _write(
        self, key: ObjectKey, rolling: Collection[GraftId], held: Collection[GraftId]
    ) -> WriteOutcome | None:
        async def planner(workload: Obj) -> Plan:
            return self._plan(workload, held)

        # Taken before the first wait, since other workloads are worked on meanwhile.
        slots = [graft_key(graft, key.namespace) for graft in rolling]
        with self._rollouts.reserve(slots, key):
            live = await self._client.find(BY_KIND[key.kind], key.name, key.namespace)
            if live is None:
                return None
            try:
                outcome = await graft_workload(self._client, live, planner)
            except (UnreachableError, UnavailableError):
                # The write may have landed all the same.
                self._rollouts.hold(slots, key, generation(live) + 1, _patience(live))
                raise
            if generation(outcome.after) != generation(live):
                self._rollouts.hold(slots, key, generation(outcome.after), _patience(live))
        WRITES.labels(outcome.action).inc()
        return outcome

    async def _announce(self, outcome: WriteOutcome, moving: Collection[GraftId]) -> None:
        for reason, verb, grafts in (
            ("Grafted", "Applied", [graft for graft in moving if graft in outcome.plan.matched]),
            ("GraftRemoved", "Took back", [graft for graft in moving if graft not in outcome.plan.matched]),
        ):
            if grafts:
                await self._events.write(outcome.before, reason, f"{verb} {', '.join(map(str, grafts))}")

    def _wish(self, key: ObjectKey, planned: Plan) -> Hashable:
        """Changes when what we want of the workload does, so that only writing the same again is a fight."""
        stored = (self._view.stored.get(graft_key(graft, key.namespace)) for graft in planned.matched)
        digest = get(pod_template(planned.result) or {}, DIGEST_PATH)
        return hash((digest, *(item.revision for item in stored if item)))

    def _followed_configs(self, key: ObjectKey, planned: Plan) -> frozenset[ConfigRef]:
        grafts = (self._view.catalog.workload_graft(key.namespace, graft) for graft in planned.matched)
        if not any(graft and reads_configs(graft) for graft in grafts):
            return frozenset()
        return frozenset(use.ref for use in config_uses(pod_template(planned.result) or {}))

    def _marks_of_pod_grafts(self, key: ObjectKey, workload: Obj) -> dict[CacheKey, ObjectState]:
        """A workload counts as matched even while it has no pods."""
        if key.kind in ("CronJob", "PodTemplate"):
            return {}
        grafts = self._view.catalog.pods.matching(match_input(workload, self._view.facts(key.namespace)))
        return {
            graft_key(graft.id, key.namespace): ObjectState(
                SyncState.CURRENT,
                key,
                tuple(too_late_for_daemon_set(graft, str(key))) if key.kind == "DaemonSet" else (),
            )
            for graft in grafts
        }


def _moving_grafts(workload: Obj, planned: Plan) -> list[GraftId]:
    """The grafts that a write is for: those whose claims change or, when it repairs the template, all."""
    before, after = (read_record(obj).claims for obj in (workload, planned.result))
    grafts = dict.fromkeys(claim.graft for claim in (*before, *after))
    changed = [
        graft
        for graft in grafts
        if not same_claims((c for c in before if c.graft == graft), (c for c in after if c.graft == graft))
    ]
    return changed or [graft for graft in planned.matched if graft not in planned.refused]


def _failed(workload: Obj, planned: Plan, error: PodgraftError) -> _Progress:
    """Such as another webhook that is down, or a right that we lack."""
    moving = _moving_grafts(workload, planned)
    if not isinstance(error, ApiError):
        return _Progress(dict.fromkeys(moving, SyncState.PENDING))
    message = f"The API server did not take the change: {error.message}"
    finding = Finding(Code.REJECTED, Severity.ERROR, display_name(workload), "", message)
    return _Progress(dict.fromkeys(moving, SyncState.REFUSED), (finding,))


def _patience(before: Obj) -> float:
    """How long the rollout that a write began may keep others waiting."""
    if not runs_pods(before):
        return 0
    return ROLLOUT_SECONDS if is_settled(before) else UNWELL_ROLLOUT_SECONDS


def _reverted(workload: Obj, planned: Plan) -> Finding:
    manager = manager_of(workload)
    writers = [
        entry["manager"] for entry in writers_of(workload, "f:spec") if entry.get("manager") != FIELD_MANAGER
    ]
    if manager:
        who, fix = manager.name, remedy(manager, workload, planned.patch)
    else:
        who = f"another manager (the last to set a field was {writers[-1]})" if writers else "another manager"
        fix = "make the change at its source, or set target: Pods"
    message = f"The change keeps being taken back by {who}. Each round restarts pods, so podgraft backs off."
    return Finding(Code.OTHER_MANAGER, Severity.ERROR, display_name(workload), "", message, fix)
