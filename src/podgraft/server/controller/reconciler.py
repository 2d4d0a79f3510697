"""Brings one workload in line with the grafts, by the same write as `podgraft apply`."""

from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import NamedTuple

from prometheus_client import Counter

from podgraft.cluster.client import FIELD_MANAGER, Client
from podgraft.cluster.errors import ApiError, UnavailableError
from podgraft.cluster.resources import BY_KIND
from podgraft.delivery.health import runs_pods
from podgraft.delivery.keys import ObjectKey, graft_key
from podgraft.delivery.pod_state import SyncState
from podgraft.delivery.turns import Work
from podgraft.diagnose.other_writers import manager_of, remedy, writers_of
from podgraft.diagnose.wording import namespace_of
from podgraft.engine.findings import about
from podgraft.engine.inputs import Facts
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import DIGEST_PATH
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.fields.paths import get
from podgraft.kube.findings import Action, Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.kube.packed import unpack
from podgraft.live.facts.owners import OwnerFacts
from podgraft.live.write import WriteOutcome, graft_workload
from podgraft.runtime.events import Events
from podgraft.server.controller.decision import GraftsNow, WriteDecision, work_out
from podgraft.server.controller.reports import FailedWrite, Report, report_on_workload
from podgraft.server.controller.revert_backoff import RevertBackoff
from podgraft.server.controller.rollbacks import OwnerRollbacks
from podgraft.server.controller.snapshots import WorkloadSnapshot
from podgraft.server.state.watched import ClusterView

WRITES = Counter("podgraft_workload_writes", "The controller's attempts to change a workload.", ["action"])

# The API server's refusal may be a policy's or a quota's, and those change without telling us.
_REJECTED_RETRY_SECONDS = 300
# A write that a webhook undid on its way changes nothing, so no watch event follows it.
_CONFIRM_SECONDS = 5


class _Attempt(NamedTuple):
    """What came of trying to write."""

    failed_write: FailedWrite | None = None
    again_in: float | None = None
    error: PodgraftError | None = None


class Reconciler:
    """Plans a workload from its snapshot, and writes what the grafts' gates permit."""

    def __init__(
        self, client: Client, view: ClusterView, grafts: Callable[[], GraftsNow], events: Events
    ) -> None:
        self._client, self._view, self._grafts, self._events = client, view, grafts, events
        self._backoff = RevertBackoff()
        self._rollbacks = OwnerRollbacks(client, events)
        # Why the last write failed. The status keeps saying so while the workload waits for its next turn.
        self._failed_writes: dict[ObjectKey, FailedWrite] = {}

    async def reconcile(self, key: ObjectKey, snapshot: WorkloadSnapshot | None) -> Report:
        """The API server is asked only if there is something to write."""
        earlier = self._failed_writes.pop(key, None)
        if snapshot is None:
            self._rollbacks.forget(key)
            return Report()
        workload, grafts = unpack(snapshot.packed), self._grafts()
        knew = self._view.knows(key.namespace)
        job = partial(work_out, self._view, grafts, key, workload, runs_pods=snapshot.runs_pods)
        decision, attempt = await self._view.in_turn(key.namespace, job), _Attempt()
        # Whatever fails here, there is a report. Without one, the delivery would take the workload for done.
        try:
            await self._rollbacks.check(key, workload)
            decision = await self._with_helm_release(decision, job, workload)
            if decision.writing:
                attempt = await self._attempt(key, workload, decision)
        except PodgraftError as error:
            attempt = _Attempt(_failed(workload, decision, error), error=error)
        if earlier and not decision.writing and earlier.grafts <= decision.needs.keys():
            attempt = attempt._replace(failed_write=earlier._replace(is_new=False))
        if attempt.failed_write:
            self._failed_writes[key] = attempt.failed_write
        report = await self._view.in_turn(
            key.namespace,
            partial(report_on_workload, self._view, grafts, key, workload, decision, attempt.failed_write),
        )
        # A watch that is only starting has not been denied. Once it has listed, we look again.
        knows = knew and self._view.knows(key.namespace)
        events = [found for found in report.events if knows or found.code is not Code.NOT_CHECKED]
        await self._events.tell(workload, events)
        return report._replace(again_in=attempt.again_in, error=attempt.error)

    async def _with_helm_release(
        self, decision: WriteDecision, job: Callable[..., WriteDecision], workload: Obj
    ) -> WriteDecision:
        """The decision that `job` comes to once it knows the owner's manifest."""
        # Reading the release is costly. It bears only on a write, and on the warning that it was not read.
        in_doubt = any(
            found.code is Code.NOT_CHECKED and not found.path for found in decision.newest.findings
        )
        if (decision.writing or in_doubt) and self._view.reads_secrets:
            facts = await OwnerFacts(self._client).with_helm_manifest(Facts(), workload)
            if facts.helm_manifest:
                knowing = partial(job, helm_manifest=facts.helm_manifest)
                return await self._view.in_turn(namespace_of(workload), knowing)
        return decision

    async def _attempt(self, key: ObjectKey, workload: Obj, decision: WriteDecision) -> _Attempt:
        live = await self._client.find(BY_KIND[key.kind], key.name, key.namespace)
        if live is None:
            return _Attempt()
        desired_hash = self._desired_hash(key, decision)
        if pause := self._backoff.pause(key, desired_hash):
            return _Attempt(
                _failed_write(SyncState.REVERTED, decision, [_reverted(live, decision.write)]), pause
            )

        async def planner(fresh: Obj) -> Plan:
            nonlocal decision
            # The grafts may have changed, or been halted, while we waited for the API server.
            job = partial(work_out, self._view, self._grafts(), key, fresh, runs_pods=runs_pods(fresh))
            decision = await self._with_helm_release(await self._view.in_turn(key.namespace, job), job, fresh)
            return decision.write

        outcome = await graft_workload(self._client, live, planner)
        WRITES.labels(outcome.action).inc()
        if outcome.action is Action.CHANGED:
            self._backoff.wrote(key, desired_hash)
            await self._announce(outcome, decision)
        elif outcome.action is Action.REFUSED and outcome.plan.patch:
            rejection = [found for found in outcome.findings if found not in outcome.plan.findings]
            return _Attempt(_failed_write(SyncState.REFUSED, decision, rejection), _REJECTED_RETRY_SECONDS)
        return _Attempt(again_in=_CONFIRM_SECONDS)

    async def _announce(self, outcome: WriteOutcome, decision: WriteDecision) -> None:
        back = [graft for graft in decision.writing if decision.needs[graft].work is Work.ROLL_BACK]
        forward = [graft for graft in decision.writing if graft not in back]
        for reason, verb, grafts in (
            ("Grafted", "Applied", [graft for graft in forward if graft in outcome.plan.matched]),
            ("GraftRemoved", "Took back", [graft for graft in forward if graft not in outcome.plan.matched]),
            ("GraftRolledBack", "Rolled back", back),
        ):
            if grafts:
                await self._events.write(outcome.before, reason, f"{verb} {', '.join(map(str, grafts))}")

    def _desired_hash(self, key: ObjectKey, decision: WriteDecision) -> Hashable:
        """Changes when what we want of the workload does, so that only writing the same again is a fight."""
        stored = (self._view.stored.get(graft_key(graft, key.namespace)) for graft in decision.newest.matched)
        digest = get(pod_template(decision.write.result) or {}, DIGEST_PATH)
        return hash((digest, *decision.writing, *(item.spec_version for item in stored if item)))


def _failed_write(sync: SyncState, decision: WriteDecision, findings: Collection[Finding]) -> FailedWrite:
    return FailedWrite(
        frozenset(decision.writing), sync, tuple(about(found, decision.writing) for found in findings)
    )


def _failed(workload: Obj, decision: WriteDecision, error: PodgraftError) -> FailedWrite | None:
    """A write failed: another webhook is down, say. None if it may have landed, so that it keeps its turn."""
    if not (decision.writing and isinstance(error, ApiError)):
        return None
    message = f"The API server did not take the change: {error.message}"
    failed_write = _failed_write(
        SyncState.REFUSED,
        decision,
        [Finding(Code.REJECTED, Severity.ERROR, display_name(workload), "", message)],
    )
    return failed_write._replace(is_new=not isinstance(error, UnavailableError))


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
