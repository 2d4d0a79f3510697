"""Waits until a workload's pods prove that they have a change, or show that they never will.

It polls. A watch would add a verb to every Role, and some causes count only once they have lasted a while.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import structs

from podgraft.cluster.client import FIELD_MANAGER, Client
from podgraft.cluster.errors import ApiError, ForbiddenError, UnreachableError
from podgraft.cluster.resources import EVENTS, resource_of
from podgraft.cluster.retry import Outage
from podgraft.delivery.policy import SOAK_SECONDS
from podgraft.diagnose.other_writers import manager_of, remedy, writers_of
from podgraft.diagnose.rollout.evidence import TELLING_EVENTS, Evidence
from podgraft.diagnose.rollout.pod_revisions import left_behind
from podgraft.diagnose.rollout.pod_status import last_seen
from podgraft.diagnose.rollout.status import RolloutState, RolloutStatus, judge_rollout
from podgraft.diagnose.wording import command, name_of, reference
from podgraft.engine.graft.claims import Claim
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, generation, qualified_kind, template_path
from podgraft.live.apply.evictions import Evictions
from podgraft.live.apply.other_kind_rollout import OtherKindRollout
from podgraft.live.pods import selected_pods

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0
# Conditions and statuses lag behind an edit that mends them, so a cause must be seen twice.
_CONFIRM_SECONDS = 1.0
_EVENTS_SECONDS = 4.0


class Clock:
    """The time, and waiting for it to pass. A test gives one of its own."""

    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class RolloutWait:
    """The wait for one workload.

    `tell` gets one line whenever there is news. `undone` says whether a later edit took the change back.
    `before` is the workload as it was before the change. New pods must stay well for `soak` seconds.
    """

    def __init__(
        self,
        client: Client,
        workload: Obj,
        claims: Sequence[Claim],
        tell: Callable[[str], None],
        undone: Callable[[Obj], Awaitable[bool]],
        *,
        before: Obj,
        restart_stale: bool = False,
        soak: float = SOAK_SECONDS,
        clock: Clock | None = None,
    ) -> None:
        self._client, self._workload, self._claims, self._tell = client, workload, claims, tell
        self._undone, self._restart_stale = undone, restart_stale
        self._before, self._soak, self._clock = before, soak, clock or Clock()
        self._evictions = Evictions(client, before, workload, tell)
        self._other_kind = OtherKindRollout(client, before, claims)
        self._outdated: frozenset[str] | None = None
        self._namespace: str = workload["metadata"]["namespace"]
        self._began = self._events_read = self._clock.now()
        self._events: list[Obj] | None = []
        self._last = RolloutStatus(RolloutState.PROGRESSING, "waiting for the controller")
        self._unreachable: Exception | None = None

    @property
    def summary(self) -> str:
        return "; ".join(filter(None, (self._last.summary, self._evictions.obstacle)))

    async def run(self, timeout: float) -> list[Finding]:
        """The findings at the end. There is an error among them unless the pods have the change."""
        try:
            async with asyncio.timeout(timeout + max(self._soak - SOAK_SECONDS, 0)):
                return await self._poll()
        except TimeoutError:
            if self._unreachable:
                raise self._unreachable from None
        fix = command("podgraft why", self._workload, reference(self._workload))
        late = self._error(Code.TIMED_OUT, f"Not rolled out after {timeout:g} s: {self.summary}.", fix)
        return [late, *(finding for finding in self._last.findings if not self._handles(finding))]

    async def _poll(self) -> list[Finding]:
        outage, pause, stuck_since = Outage(), _FIRST_PAUSE, None
        # Stays None if the rollout is over at the first look.
        unsteady_at: float | None = None
        # The copy in hand is fresh enough to prove that nothing is left to do, and spares a request.
        workload: Obj | None = self._workload
        while True:
            started = self._clock.monotonic()
            try:
                workload = workload or await self._read_again()
                if workload is None:
                    message = "The workload was deleted, or replaced, during the wait."
                    return [self._error(Code.NOT_APPLIED, message, "run the command again")]
                if generation(workload) != generation(self._workload):
                    if await self._undone(workload):
                        return [self._taken_back(workload)]
                    self._workload = workload
                evidence, rollout = await self._judge(workload)
                errors = [found for found in rollout.findings if found.severity is Severity.ERROR]
                stuck = not all(map(self._handles, errors))
                if errors and not stuck:
                    refusal = await self._evictions.replace_stale(rollout)
                else:
                    refusal = await self._evictions.replace_stuck(evidence)
                if refusal:
                    self._last = rollout
                    return [refusal]
            except (ApiError, UnreachableError) as error:
                if not outage.explains(error):
                    raise
                self._unreachable = error
                self._tell("the API server is away, still waiting")
                await outage.pause()
                continue
            finally:
                workload = None
            outage.over()
            restarted = unsteady_at is not None and rollout.restarts != self._last.restarts
            if rollout.state is not RolloutState.DONE or restarted:
                unsteady_at = started
            steady = unsteady_at is None or not rollout.ready or started - unsteady_at >= self._soak
            done = rollout.state is RolloutState.DONE and steady
            self._unreachable, self._last = None, rollout
            stuck_since = (stuck_since or started) if stuck else None
            if done or (stuck_since and started - stuck_since >= _CONFIRM_SECONDS):
                # A rerun could not tell the outdated pods, so it is no remedy for them.
                return [found if self._outdated else _with_our_fix(found) for found in rollout.findings]
            soaking = rollout.state is RolloutState.DONE and self._soak > SOAK_SECONDS
            self._tell(self.summary + f"; they must stay well for {self._soak:g} s" * soaking)
            # A workload with thousands of pods is asked about less often.
            await self._clock.sleep(max(pause, 3 * min(self._clock.monotonic() - started, 5)))
            pause = min(pause * 1.3, _LONGEST_PAUSE)

    async def _read_again(self) -> Obj | None:
        known = self._workload
        found = await self._client.find(resource_of(known), name_of(known), self._namespace)
        return found if found and found["metadata"]["uid"] == known["metadata"]["uid"] else None

    async def _judge(self, workload: Obj) -> tuple[Evidence, RolloutStatus]:
        if template_path(workload) is None:
            unmistakable = workload | {"kind": qualified_kind(workload)}
            return Evidence(workload=unmistakable, now=self._clock.now()), await self._other_kind.judge(
                workload
            )
        evidence = await self._gather(workload)
        return evidence, judge_rollout(evidence, self._claims)

    async def _gather(self, workload: Obj) -> Evidence:
        pods = await selected_pods(self._client, workload)
        if self._events is not None and self._clock.now() - self._events_read >= _EVENTS_SECONDS:
            await self._read_events()
        evidence = Evidence(workload=workload, now=self._clock.now(), pods=pods, events=self._events)
        # Asked once: a later pod that has the same got it from a webhook, and evicting it would never end.
        if self._outdated is None:
            self._outdated = left_behind(self._before, evidence)
        return structs.replace(evidence, outdated=self._outdated)

    async def _read_events(self) -> None:
        try:
            events = await self._client.list(EVENTS, self._namespace, fields=TELLING_EVENTS)
        except ForbiddenError:
            # They only shorten a wait that would fail anyway, so no Role has to grant them.
            self._events = None
        else:
            self._events = [event for event in events if last_seen(event) >= self._began - _EVENTS_SECONDS]
            self._events_read = self._clock.now()

    def _handles(self, finding: Finding) -> bool:
        return self._restart_stale and finding.code == Code.ON_DELETE

    def _taken_back(self, workload: Obj) -> Finding:
        manager = manager_of(workload)
        writers = [entry.get("manager") for entry in writers_of(workload, "f:spec", "f:template")]
        others = [f"the field manager {writer}" for writer in writers if writer != FIELD_MANAGER]
        who = manager.name if manager else others[-1] if others else "someone else"
        fix = remedy(manager, workload) if manager else "graft the pods with the webhook (`podgraft serve`)"
        return self._error(
            Code.OTHER_MANAGER, f"The change was taken back during the wait, likely by {who}.", fix
        )

    def _error(self, code: Code, message: str, fix: str) -> Finding:
        return Finding(code, Severity.ERROR, display_name(self._workload), "", message, fix)


def _with_our_fix(finding: Finding) -> Finding:
    if finding.code != Code.ON_DELETE:
        return finding
    fix = f"run this again with --restart-stale, which evicts one pod at a time,\nor {finding.fix}"
    return structs.replace(finding, fix=fix)
