"""Changes one workload for `apply` or `remove`: writes, reports, waits for the pods, and can roll back."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, UnavailableError, UnreachableError
from podgraft.cluster.resources import resource_of
from podgraft.cluster.retry import Outage
from podgraft.delivery.health import Health, judge_health
from podgraft.diagnose.other_writers import other_manager
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.other_kinds import NOT_PROVED
from podgraft.diagnose.wording import command, list_webhooks, reference
from podgraft.engine.plan import Plan
from podgraft.kube.codes import Code
from podgraft.kube.errors import AccessError, PodgraftError
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.findings import Action, Finding, Result, Severity, has_errors
from podgraft.kube.objects import Obj, display_name, pod_template, template_path
from podgraft.live.apply.options import ApplyRequest
from podgraft.live.apply.planner import Planner
from podgraft.live.apply.reporter import Reporter
from podgraft.live.apply.rights import ROLLING
from podgraft.live.apply.rollback import restoring_patch, same_templates
from podgraft.live.apply.wait import RolloutWait
from podgraft.live.pods import selected_pods
from podgraft.live.preflight import changes_pods
from podgraft.live.write import WriteOutcome, graft_workload

T = TypeVar("T")


class Changer:
    """The steps that a run takes on each of its workloads."""

    def __init__(self, client: Client, request: ApplyRequest, planner: Planner, reporter: Reporter) -> None:
        self._client, self._request, self._planner, self._reporter = client, request, planner, reporter
        self._options = request.options

    async def write(self, workload: Obj) -> WriteOutcome | None:
        """Write and report. Gives the outcome if there is something for the pods to prove."""
        return await self._despite_outages(workload, lambda: self._write(workload))

    async def prove(self, outcome: WriteOutcome, soak: float, *, rolled_back: bool = False) -> bool:
        """Wait for the pods, report, and tell whether they have the change and are well."""
        is_other_kind = template_path(outcome.after) is None
        if not (self._options.wait and (is_other_kind or resource_of(outcome.after) in ROLLING)):
            return True
        name = display_name(outcome.after)
        wait = RolloutWait(
            self._client,
            outcome.after,
            outcome.plan.claims,
            lambda news: self._reporter.waiting(name, news),
            _never if rolled_back else self._is_undone,
            before=outcome.before,
            restart_stale=self._options.restart_stale,
            soak=soak,
        )
        findings = await wait.run(self._options.timeout)
        verdict = f"{'not ' * has_errors(findings)}rolled {'back' if rolled_back else 'out'}"
        if is_other_kind and wait.summary == NOT_PROVED:
            verdict = "stored"
        self._reporter.waited(name, f"{verdict}: {wait.summary}")
        self._reporter.findings(findings)
        return not has_errors(findings)

    async def roll_back(self, before: Obj, after: Obj) -> None:
        """Give a workload the template and record that it had `before` our write, and wait for its pods."""

        async def restore(live: Obj) -> Plan:
            patch = restoring_patch(live, before, after)
            return Plan(patch, (), (), apply_patch(live, patch))

        name = display_name(after)
        try:
            outcome = await self._despite_outages(after, lambda: graft_workload(self._client, after, restore))
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            self._reporter.findings(
                [Finding(Code.REJECTED, Severity.ERROR, name, "", f"Not rolled back: {error.message}")]
            )
            return
        self._reporter.findings(outcome.findings)
        if outcome.action is Action.CHANGED:
            message = "It has been returned to what it had before this run."
            self._reporter.findings([Finding(Code.ROLLED_BACK, Severity.WARNING, name, "", message)])
            await self.prove(outcome, 0, rolled_back=True)
        elif outcome.action is not Action.REFUSED and not same_templates(outcome.after, before):
            message = "Not rolled back: someone else has edited its template since this run did."
            fix = (
                f"apply the earlier graft, or: {command('podgraft remove', after, 'GRAFT', reference(after))}"
            )
            self._reporter.findings([Finding(Code.CHANGED_SINCE, Severity.ERROR, name, "", message, fix)])

    async def health(self, workload: Obj) -> Health | None:
        """How the workload is with this template now. None if it has another, or that cannot be read."""
        metadata = workload["metadata"]
        with suppress(ApiError, UnreachableError):
            live = await self._client.find(resource_of(workload), metadata["name"], metadata["namespace"])
            if live and pod_template(live) == pod_template(workload):
                pods = await selected_pods(self._client, live)
                return judge_health(Evidence(workload=live, now=time.time(), pods=pods))
        return None

    async def _despite_outages(self, workload: Obj, write: Callable[[], Awaitable[T]]) -> T:
        deadline, outage = time.monotonic() + self._options.timeout, Outage()
        while True:
            try:
                result = await _to_the_end(write())
            except AccessError as error:
                # Trying again is safe: a write whose answer was lost comes back as a conflict.
                if not outage.explains(error) or time.monotonic() > deadline:
                    raise
                if isinstance(error, UnavailableError | UnreachableError):
                    self._reporter.waiting(display_name(workload), "the API server is away, still trying")
                await outage.pause()
            else:
                self._reporter.waited(display_name(workload), "")
                return result

    async def _write(self, workload: Obj) -> WriteOutcome | None:
        name = display_name(workload)
        try:
            outcome = await graft_workload(
                self._client, workload, self._planner.plan, dry_run=self._options.dry_run
            )
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            # Such as a webhook that is down, which may hold for some workloads only.
            self._reporter.result(Result(name, Action.REFUSED))
            self._reporter.findings([Finding(Code.REJECTED, Severity.ERROR, name, "", error.message)])
            return None
        action = outcome.action
        if action is Action.SKIPPED and self._request.retract and not outcome.plan.patch:
            action = Action.UNCHANGED
        lost = await self._lost_at_admission(outcome)
        self._reporter.result(Result(name, action))
        if self._options.dry_run and action is Action.CHANGED:
            self._reporter.diff(outcome.before, outcome.after)
        self._reporter.findings([*outcome.findings, *_manager_warning(outcome), *lost])
        # A graft that names only containers which the pod lacks has asked for nothing.
        asked = self._request.retract or any(c.graft in outcome.plan.matched for c in outcome.plan.claims)
        provable = action is Action.CHANGED or (action is Action.UNCHANGED and asked)
        return outcome if provable and not lost else None

    async def _lost_at_admission(self, outcome: WriteOutcome) -> list[Finding]:
        stored = outcome.after
        if outcome.action is not Action.CHANGED or same_templates(stored, outcome.plan.result):
            return []
        if not await self._is_undone(stored):
            return []
        message = "The API server took the write, but did not store all of it: a webhook edits this workload."
        fix = f"find that webhook: {list_webhooks()}"
        return [Finding(Code.CHANGED_AT_ADMISSION, Severity.ERROR, display_name(stored), "", message, fix)]

    async def _is_undone(self, workload: Obj) -> bool:
        return changes_pods(workload, await self._planner.preview(workload))


async def _never(workload: Obj) -> bool:
    return False


def _manager_warning(outcome: WriteOutcome) -> Iterator[Finding]:
    grafted = outcome.action is Action.CHANGED and outcome.plan.matched
    if grafted and changes_pods(outcome.before, outcome.plan):
        yield from filter(None, [other_manager(outcome.before, outcome.plan.patch)])


async def _to_the_end(work: Awaitable[T]) -> T:
    """Even when cancelled. A write that has begun is finished, handed back to its owner, and reported."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(PodgraftError):
            await task
        raise
