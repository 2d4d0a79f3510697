"""One run of `apply` or `remove`: find the workloads, check the rights, and roll them by the policy."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine, Iterable, Iterator
from typing import Any

from podgraft.cluster.client import Client
from podgraft.delivery.health import replaces_pods, reports_done, runs_pods
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import Candidate, Halt, Phase, RolloutProgress, decide, halt_of
from podgraft.delivery.turns import WATCH_SECONDS
from podgraft.diagnose.wording import count
from podgraft.engine.graft.rollout import OnFailure, RolloutSpec
from podgraft.engine.record.format import RecordError, recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.findings import Action, Finding, Result, Severity
from podgraft.kube.objects import Obj
from podgraft.live.apply.change import Changer
from podgraft.live.apply.discover import Discovery
from podgraft.live.apply.options import REQUESTS_AT_ONCE, ApplyRequest
from podgraft.live.apply.planner import Planner
from podgraft.live.apply.reporter import Reporter
from podgraft.live.apply.rights import Right, require, rights_to_change
from podgraft.live.targets import Packed

# While a run goes on, it looks again at one workload that has passed in each such time.
_RECHECK_SECONDS = 1.0


class Run:
    """Carries out one request, and reports all that happens. `restart` brings its own `changer`."""

    def __init__(
        self, client: Client, request: ApplyRequest, reporter: Reporter, changer: Changer | None = None
    ) -> None:
        self._client, self._request, self._reporter = client, request, reporter
        self._planner = Planner(client, request)
        self._changer = changer or Changer(client, request, self._planner, reporter)
        self._policy = request.policy(0)
        self._failed: list[ObjectKey] = []
        self._tried = 0
        # Each workload before and after our write, kept for a rollback until it is made.
        self._written: dict[ObjectKey, tuple[Packed, Packed]] = {}
        # Those that were well before and after our write, with when they passed.
        self._passed: deque[tuple[Packed, float]] = deque()

    async def carry_out(self) -> None:
        found = Discovery(self._client, self._request, self._planner, self._reporter)
        await found.find()
        await self.roll(found.pending, found.settled)

    async def roll(self, pending: list[Packed], settled: list[Packed], failed: Iterable[Packed] = ()) -> None:
        """Change those that are `pending`, and prove the `settled`. `failed` have failed with the change."""
        self._failed += (each.key for each in failed)
        await require(self._client, self._rights(pending))
        self._policy = self._request.policy(len(settled) + len(pending))
        self._warn_of_no_wait()
        try:
            async with asyncio.TaskGroup() as tasks:
                rechecks = tasks.create_task(self._recheck())
                # Those that have the change come first, or each rerun would take a bad change further.
                unproved = await self._prove_settled(settled)
                untouched, phase = await self._roll(tasks, pending, settled)
                rechecks.cancel()
        except ExceptionGroup as group:
            raise _first_error(group) from None
        self._report_stop([*unproved, *untouched], phase)

    def _rights(self, workloads: Iterable[Packed]) -> Iterator[Right]:
        for each in workloads:
            yield from rights_to_change(each.resource, each.namespace, each.name, self._request.options)

    def _warn_of_no_wait(self) -> None:
        options = self._request.options
        for graft in self._request.grafts if not (options.wait or options.dry_run) else ():
            if graft.rollout != RolloutSpec():
                message = "With --no-wait its `rollout` has no effect: all its workloads roll at once."
                name = str(graft.id)
                self._reporter.findings(
                    [Finding(Code.NOT_CHECKED, Severity.WARNING, name, "", message, grafts=(name,))]
                )

    def _halt(self) -> Halt:
        return halt_of(self._policy, self._failed, good=False)

    async def _prove_settled(self, settled: list[Packed]) -> list[Packed]:
        """Gives those that were left out. Proving disturbs no pod, unless stale ones are evicted."""
        queue, evicts = iter(settled), self._request.options.restart_stale

        async def work() -> None:
            while not (evicts and self._halt()) and (packed := next(queue, None)):
                await self._change(packed, on_trial=False)

        async with asyncio.TaskGroup() as workers:
            for _ in range(self._policy.width if evicts else REQUESTS_AT_ONCE):
                workers.create_task(work())
        return list(queue)

    async def _roll(
        self, tasks: asyncio.TaskGroup, pending: list[Packed], settled: list[Packed]
    ) -> tuple[list[Packed], Phase]:
        """Do what the policy says until nothing rolls. Gives the workloads that were never begun."""
        packed = {each.key: each for each in pending}
        waiting = {each.key: Candidate(each.key, self._can_be_tried(each)) for each in pending}
        progress = RolloutProgress(
            len(settled) + len(pending), has_well_canary=any(map(self._can_be_tried, settled))
        )
        # Whether each is on trial.
        rolling: dict[ObjectKey, bool] = {}
        ended = asyncio.Event()

        async def take_turn(key: ObjectKey, work: Coroutine[Any, Any, None]) -> None:
            await work
            del rolling[key]
            ended.set()

        while True:
            halt = self._halt()
            progress = progress._replace(
                rolling=rolling, on_trial=sum(rolling.values()), tried=self._tried, halt=halt
            )
            failed_first = dict.fromkeys((*self._failed, *self._written)) if halt.rolls_back else ()
            returning = [key for key in failed_first if key in self._written and key not in rolling]
            phase, start, roll_back = decide(self._policy, progress, waiting.values(), returning)
            progress = progress._replace(trial_over=progress.trial_over or phase is Phase.REST)
            for key in roll_back:
                before, after = self._written.pop(key)
                rolling[key] = False
                tasks.create_task(take_turn(key, self._changer.roll_back(before.unpack(), after.unpack())))
            for key in start:
                del waiting[key]
                rolling[key] = phase is Phase.TRIAL
                tasks.create_task(take_turn(key, self._change(packed.pop(key), on_trial=rolling[key])))
            if not rolling:
                return list(packed.values()), phase
            await ended.wait()
            ended.clear()

    def _can_be_tried(self, packed: Packed) -> bool:
        if not self._policy.has_canaries:
            return False
        workload = packed.unpack()
        well = runs_pods(workload) and (reports_done(workload) or self._carries_graft(workload))
        return well and replaces_pods(workload) and self._policy.may_be_canary(workload)

    def _carries_graft(self, workload: Obj) -> bool:
        """If it is unwell then, an earlier revision may be why, and staying so counts against this one."""
        names = {*self._request.retract, *(graft.name for graft in self._request.grafts)}
        try:
            return any(graft.name in names for graft in recorded_grafts(workload))
        except RecordError:
            return False

    async def _was_failing(self, workload: Obj) -> bool:
        if not (self._request.options.wait and runs_pods(workload)) or self._carries_graft(workload):
            return False
        health = None if reports_done(workload) else await self._changer.health(workload)
        return health is not None and (health.is_broken or health.has_long_been_unready)

    async def _change(self, packed: Packed, *, on_trial: bool) -> None:
        workload = packed.unpack()
        was_failing = await self._was_failing(workload)
        if (outcome := await self._changer.write(workload)) is None:
            return
        changed = outcome.action is Action.CHANGED
        if changed and self._policy.on_failure is OnFailure.ROLLBACK:
            self._written[packed.key] = Packed.of(outcome.before), Packed.of(outcome.after)
        passed = await self._changer.prove(outcome, self._policy.soak(on_trial=on_trial))
        self._tried += on_trial
        if not passed and not was_failing:
            self._failed.append(packed.key)
        elif passed and changed and self._request.options.wait and runs_pods(workload):
            self._passed.append((Packed.of(outcome.after), time.monotonic()))

    async def _recheck(self) -> None:
        """A workload that fails after its soak halts the run too."""
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            if not self._passed or self._halt():
                continue
            packed, passed_at = self._passed.popleft()
            health = await self._changer.health(packed.unpack())
            if health and health.is_broken and health.cause:
                self._failed.append(packed.key)
                self._reporter.findings([health.cause])
            elif time.monotonic() - passed_at < WATCH_SECONDS:
                self._passed.append((packed, passed_at))

    def _report_stop(self, left: list[Packed], phase: Phase) -> None:
        for packed in left:
            self._reporter.result(Result(str(packed.key), Action.SKIPPED))
        if not left:
            return
        if phase is Phase.NO_CANARY:
            message = "`canarySelector` picks no workload that is well and has pods, so none was begun."
            name, fix = "", "correct the selector, or pass --canary=0"
        else:
            message = f"It did not roll out, so {count(len(left), 'more workload')} stayed untouched."
            name, fix = str(self._failed[0]), "mend it and run the command again, or pass --keep-going"
        self._reporter.findings([Finding(Code.STOPPED, Severity.ERROR, name, "", message, fix)])


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
