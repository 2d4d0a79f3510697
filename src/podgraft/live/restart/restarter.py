"""Restarts one workload, and proves that its new pods have the graft.

It is a change of `apply` that only sets the annotation of `kubectl rollout restart`. So it has the same wait,
and the same write, which gives the field up to the workload's owner.
"""

from datetime import UTC, datetime
from functools import partial

from podgraft.cluster.client import Client
from podgraft.delivery.pod_state import SyncState
from podgraft.diagnose.rollout.evidence import Evidence, own_pods
from podgraft.diagnose.rollout.pod_status import is_active
from podgraft.diagnose.wording import command, count, namespace_of, reference
from podgraft.engine.merge.to_record import whole_patch
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import record_text
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.fields.paths import put
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.live.apply.change import Changer
from podgraft.live.apply.options import ApplyRequest
from podgraft.live.apply.planner import Planner
from podgraft.live.apply.reporter import Reporter
from podgraft.live.pods import selected_pods
from podgraft.live.status.plans import pod_states
from podgraft.live.status.read import GraftReader
from podgraft.live.write import WriteOutcome

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


async def grafts_lacking(grafts: GraftReader, wanted: set[str], pods: list[Obj]) -> dict[str, int]:
    """For each wanted graft that some of the pods lack, how many do."""
    lacking: dict[str, int] = {}
    for pod in pods:
        context = await grafts.context(namespace_of(pod))
        states = await grafts.configs.supply(namespace_of(pod), partial(pod_states, context, pod))
        for graft, state in states.items():
            if str(graft) in wanted and state.sync is not SyncState.CURRENT:
                lacking[str(graft)] = lacking.get(str(graft), 0) + 1
    return lacking


class _RestartPlanner(Planner):
    """Plans the annotation alone. Nothing counts as undone: the new pods themselves are checked."""

    async def preview(self, workload: Obj) -> Plan:
        return Plan([], (), (), workload)

    async def plan(self, workload: Obj) -> Plan:
        # With fractions of a second, so that no earlier restart has the same value.
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        template = pod_template(workload)
        changes = diff(template, put(template, ("metadata", "annotations", RESTARTED_AT), now))
        patch = whole_patch(workload, changes, record_text(workload))
        return Plan(patch, (), (), apply_patch(workload, patch))


class Restarter(Changer):
    """Also proves that the new pods have the graft, which no template shows."""

    def __init__(
        self, client: Client, request: ApplyRequest, reporter: Reporter, grafts: GraftReader
    ) -> None:
        super().__init__(client, request, _RestartPlanner(client, request), reporter)
        self._grafts = grafts

    async def prove(self, outcome: WriteOutcome, soak: float, *, rolled_back: bool = False) -> bool:
        if not await super().prove(outcome, soak, rolled_back=rolled_back):
            return False
        if not self._options.wait:
            return True
        workload = outcome.after
        listed = await selected_pods(self._client, workload)
        pods = list(filter(is_active, own_pods(Evidence(workload=workload, now=0, pods=listed))))
        lacking = await grafts_lacking(self._grafts, {str(graft.id) for graft in self._request.grafts}, pods)
        for graft, number in lacking.items():
            message = f"It was restarted, and {graft} is still missing from {count(number, 'pod')}."
            why = command("podgraft why", workload, reference(workload))
            self._reporter.findings(
                [
                    Finding(
                        Code.STALE_GRAFT, Severity.ERROR, display_name(workload), "", message, why, (graft,)
                    )
                ]
            )
        return not lacking
