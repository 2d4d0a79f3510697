"""One run of `apply` or `remove`: survey, check the rights, then change and prove a few at a time."""

import asyncio
import time
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, UnavailableError, UnreachableError
from podgraft.cluster.resources import resource_of
from podgraft.cluster.retry import Outage
from podgraft.diagnose.other_writers import other_manager
from podgraft.diagnose.wording import count, list_webhooks
from podgraft.kube.codes import Code
from podgraft.kube.errors import AccessError, PodgraftError
from podgraft.kube.findings import Action, Finding, Result, Severity, has_errors
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.live.discover import Discovery
from podgraft.live.options import ApplyRequest
from podgraft.live.planner import Planner, changes_pods
from podgraft.live.reporter import Reporter
from podgraft.live.rights import ROLLING, Right, require, rights_to_change
from podgraft.live.targets import Packed
from podgraft.live.wait import RolloutWait
from podgraft.live.write import WriteOutcome, graft_workload

T = TypeVar("T")

_ROLLOUTS_AT_ONCE = 3
_REQUESTS_AT_ONCE = 8


class Run:
    def __init__(self, client: Client, request: ApplyRequest, reporter: Reporter) -> None:
        self._client, self._request, self._reporter = client, request, reporter
        self._manner = request.options
        self._planner = Planner(client, request)
        self._failed: list[str] = []

    async def carry_out(self) -> None:
        survey = Discovery(self._client, self._request, self._planner, self._reporter)
        await survey.take()
        await require(self._client, self._rights(survey.pending))
        # Those that have the change come first. Else each rerun would take a bad change a few steps further.
        # Proving them disturbs no pod, unless stale ones are evicted.
        settled, pending = iter(survey.settled), iter(survey.pending)
        width = self._manner.parallel or (_ROLLOUTS_AT_ONCE if self._manner.wait else _REQUESTS_AT_ONCE)
        evicts = self._manner.restart_stale
        await self._work_through(settled, width if evicts else _REQUESTS_AT_ONCE, stoppable=evicts)
        await self._work_through(pending, width, stoppable=True)
        self._report_stop([*settled, *pending])

    def _rights(self, workloads: Sequence[Packed]) -> Iterator[Right]:
        for workload in workloads:
            yield from rights_to_change(workload.resource, workload.namespace, workload.name, self._manner)

    async def _work_through(self, queue: Iterator[Packed], width: int, *, stoppable: bool) -> None:
        async def work() -> None:
            while not (stoppable and self._stopped()) and (packed := next(queue, None)):
                await self._change(packed.unpack())

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(width):
                    workers.create_task(work())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    def _stopped(self) -> bool:
        return bool(self._failed) and not self._manner.keep_going

    async def _change(self, workload: Obj) -> None:
        deadline, outage = time.monotonic() + self._manner.timeout, Outage()
        while True:
            try:
                outcome = await _to_the_end(self._write(workload))
                break
            except AccessError as error:
                # Trying again is safe: a write whose answer was lost comes back as a conflict.
                if not outage.explains(error) or time.monotonic() > deadline:
                    raise
                if isinstance(error, UnavailableError | UnreachableError):
                    self._reporter.waiting(display_name(workload), "the API server is away, still trying")
                await outage.pause()
        self._reporter.waited(display_name(workload), "")
        if outcome and self._manner.wait and resource_of(workload) in ROLLING:
            await self._prove(outcome)

    async def _write(self, workload: Obj) -> WriteOutcome | None:
        """Write and report. Gives the outcome if there is something for the pods to prove."""
        name = display_name(workload)
        try:
            outcome = await graft_workload(
                self._client, workload, self._planner.plan, dry_run=self._manner.dry_run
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
        if self._manner.dry_run and action is Action.CHANGED:
            self._reporter.diff(outcome.before, outcome.after)
        self._reporter.findings([*outcome.findings, *_manager_warning(outcome), *lost])
        # A graft that names only containers which the pod lacks has asked for nothing.
        asked = self._request.retract or any(c.graft in outcome.plan.matched for c in outcome.plan.claims)
        provable = action is Action.CHANGED or (action is Action.UNCHANGED and asked)
        return outcome if provable and not lost else None

    async def _lost_at_admission(self, outcome: WriteOutcome) -> list[Finding]:
        stored = outcome.after
        if outcome.action is not Action.CHANGED or pod_template(stored) == pod_template(outcome.plan.result):
            return []
        if not await self._is_undone(stored):
            return []
        message = "The API server took the write, but did not store all of it: a webhook edits this workload."
        fix = f"find that webhook: {list_webhooks()}"
        return [Finding(Code.CHANGED_AT_ADMISSION, Severity.ERROR, display_name(stored), "", message, fix)]

    async def _is_undone(self, workload: Obj) -> bool:
        return changes_pods(workload, await self._planner.preview(workload))

    async def _prove(self, outcome: WriteOutcome) -> None:
        name = display_name(outcome.after)
        wait = RolloutWait(
            self._client,
            outcome.after,
            outcome.plan.claims,
            lambda news: self._reporter.waiting(name, news),
            self._is_undone,
            before=outcome.before,
            restart_stale=self._manner.restart_stale,
        )
        findings = await wait.run(self._manner.timeout)
        if has_errors(findings):
            self._failed.append(name)
        self._reporter.waited(name, f"{'not ' * has_errors(findings)}rolled out: {wait.summary}")
        self._reporter.findings(findings)

    def _report_stop(self, left: Sequence[Packed]) -> None:
        for packed in left:
            self._reporter.result(Result(packed.label, Action.SKIPPED))
        if left:
            message = f"It did not roll out, so {count(len(left), 'more workload')} stayed untouched."
            fix = "mend it and run the command again, or pass --keep-going"
            self._reporter.findings(
                [Finding(Code.STOPPED, Severity.ERROR, self._failed[0], "", message, fix)]
            )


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
