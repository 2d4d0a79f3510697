"""Drives every graft's delivery: asks the policy for the next step, stores it, and then lets it happen."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS
from podgraft.cluster.retry import retry_delay
from podgraft.delivery.fleet import Fleet
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.progress import advance, inherit_rollouts
from podgraft.delivery.state import Delivery, Outcome, as_removal, in_case_of_deletion, with_spec
from podgraft.delivery.stored import read_stored
from podgraft.delivery.turns import Need, Work
from podgraft.engine.graft.model import Graft
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding
from podgraft.runtime.informer import CacheKey, key_of
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import wait_for_event
from podgraft.server.controller.decision import GraftsNow
from podgraft.server.controller.gate import Gate
from podgraft.server.controller.object_states import ByGraft
from podgraft.server.controller.rollouts.health_monitor import HealthMonitor
from podgraft.server.controller.rollouts.removals import RemovalStore
from podgraft.server.controller.rollouts.stuck_pods import StuckPods
from podgraft.server.state.watched import ClusterView

log = Log(__name__)

_TICK_SECONDS, _IDLE_TICK_SECONDS, _GATHER_SECONDS = 0.5, 5.0, 0.05
_CATCH_UP_SECONDS = 30


class ControllerHooks(NamedTuple):
    """What the deliveries need from the rest of the controller."""

    # Whether every object has been looked at since the graft last changed.
    is_complete: Callable[[CacheKey], bool]
    # When the watches last failed.
    failed_at: Callable[[], float]
    reconcile: Callable[[ObjectKey], None]
    # Look at all of a namespace again. "" stands for all.
    sweep: Callable[[str], None]
    refresh_status: Callable[[CacheKey], None]
    write_status: Callable[[CacheKey], Awaitable[object]]
    # Tell a workload's owner that a removal has halted on it.
    report_halted_removal: Callable[[CacheKey, Delivery], Awaitable[None]]


class Deliveries:
    """Holds a gate for each graft, and for each deleted one that workloads still carry."""

    def __init__(
        self,
        view: ClusterView,
        monitor: HealthMonitor,
        removals: RemovalStore,
        stuck_pods: StuckPods,
        hooks: ControllerHooks,
        width: int,
    ) -> None:
        self._view, self._monitor, self._removals, self._stuck_pods = view, monitor, removals, stuck_pods
        self._hooks, self._width = hooks, width
        self.gates: dict[CacheKey, Gate] = {}
        self.needs: ByGraft[Need] = ByGraft(self._need_changed)
        self.current: ByGraft[bool] = ByGraft(self.wake)
        # The StatefulSets that need a hand, by graft.
        self.stuck: dict[CacheKey, list[Finding]] = {}
        self._rolling_back: dict[CacheKey, Graft] = {}
        self._due: dict[CacheKey, float] = {}
        self._woken = asyncio.Event()

    def grafts_now(self) -> GraftsNow:
        return GraftsNow(self._view.newest, self.gates, tuple(self._rolling_back.values()))

    def wake(self, graft: CacheKey) -> None:
        gate = self.gates.get(graft)
        self._due[graft] = gate.stepped_at + _TICK_SECONDS / 2 if gate else 0
        self._woken.set()

    async def load(self, client: Client) -> None:
        """Read what the last leader stored. A watch may lag, so the API server itself is asked."""
        failures = 0
        while True:
            try:
                objects = [
                    obj for resource in (GRAFTS, CLUSTER_GRAFTS) for obj in await client.list(resource)
                ]
                removals = await self._removals.load()
                break
            except PodgraftError as error:
                log.warning("cannot read the deliveries under way", reason=str(error))
                await asyncio.sleep(retry_delay(failures := failures + 1))
        self.gates |= {key: Gate(None, delivery, self._width) for key, delivery in removals.items()}
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                for metadata in (obj["metadata"] for obj in objects):
                    while self._view.is_behind(None, (metadata["uid"], metadata["generation"])):
                        await asyncio.sleep(_GATHER_SECONDS)
        for obj in objects:
            known, lenient = self._view.stored.get(key_of(obj)), self._view.allow_unknown_fields
            stored = read_stored(
                obj, known, allow_unknown_fields=lenient, namespaced_cel=self._view.namespaced_cel
            )
            if stored.status or key_of(obj) not in removals:
                gate = self.gates[key_of(obj)] = Gate(stored, stored.delivery, self._width)
                gate.inherits = "rollout" not in stored.status
        for key in {*self.gates, *self._view.stored}:
            self.graft_changed(key)

    def graft_changed(self, key: CacheKey) -> None:
        stored, old = self._view.stored.get(key), self.gates.get(key)
        if old is None:
            delivery = stored.delivery if stored else as_removal(Delivery())
        elif old.stored is None or (stored and stored.uid == old.stored.uid):
            delivery = old.delivery
        else:
            delivery = as_removal(old.delivery)
        if stored and stored.graft:
            delivery = with_spec(delivery, stored.graft.raw.get("spec") or {})
        gate = self.gates[key] = Gate(stored, delivery, self._width)
        gate.saved, gate.inherits = (old.saved, old.inherits) if old else (Delivery(), True)
        self._note_rollback(key, gate)
        self.wake(key)

    async def run(self) -> NoReturn:
        while True:
            soon = min(self._due.values(), default=float("inf")) < time.time() + _TICK_SECONDS
            await wait_for_event(self._woken, _GATHER_SECONDS if soon else _TICK_SECONDS)
            # One step for all that happens in a moment.
            await asyncio.sleep(_GATHER_SECONDS)
            self._woken.clear()
            now = time.time()
            due = [key for key, at in self._due.items() if at <= now and self._hooks.is_complete(key)]
            # All are decided before any wait, so that several grafts reach a workload in one write.
            ready = [workload for key in due for workload in self._step(key, now)]
            for key in due:
                ready += await self._store(key)
            for workload in ready:
                self._hooks.reconcile(workload)
            if self._removals.wants_retry:
                with suppress(PodgraftError):
                    await self._save_removals()

    def _need_changed(self, graft: CacheKey) -> None:
        self.wake(graft)
        self._hooks.refresh_status(graft)

    def _step(self, key: CacheKey, now: float) -> list[ObjectKey]:
        """Advance one delivery in memory. Gives the workloads without pods that may now be written."""
        if key not in self.gates:
            self.graft_changed(key)
        del self._due[key]
        gate, needs = self.gates[key], self.needs.of(key)
        if gate.is_frozen:
            return []
        blind_at = max(self._view.failed_at, self._hooks.failed_at())
        reserved = self._reserved(key) if needs else ()
        fleet = Fleet(
            needs, self.current.of(key), self._monitor.observe, gate.is_excluded, reserved, blind_at
        )
        before, halt, phase = gate.delivery, gate.halt, gate.phase
        delivery = inherit_rollouts(before, fleet, now) if gate.inherits else before
        delivery, gate.phase = advance(delivery, gate.policy, fleet, now)
        gate.inherits, gate.stepped_at = False, now
        gate.update(delivery)
        if gate.halt != halt:
            self._note_rollback(key, gate)
            self._hooks.sweep(key[0])
        if (delivery, gate.phase) != (before, phase):
            self._hooks.refresh_status(key)
        if delivery.rolling or gate.halt != halt:
            self._due[key] = now + _TICK_SECONDS / 2
        elif needs or delivery.turns or delivery.failures or not delivery.good:
            self._due[key] = now + (
                1 if any(t.outcome is Outcome.PASSED for t in delivery.turns) else _IDLE_TICK_SECONDS
            )
        if gate.phase is phase and now - gate.queued_at < _IDLE_TICK_SECONDS:
            return []
        gate.queued_at = now
        return [
            w
            for w, need in needs.items()
            if need.work is Work.DELIVER and gate.permits(w, need.work, runs_pods=False)
        ]

    async def _store(self, key: CacheKey) -> list[ObjectKey]:
        """Store what must not be lost. Gives the workloads whose new turn may now be used."""
        gate = self.gates[key]
        delivery, saved = gate.delivery, gate.saved
        known = {(turn.workload, turn.revision, turn.purpose, turn.started) for turn in saved.rolling}
        new = [
            t.workload
            for t in delivery.rolling
            if (t.workload, t.revision, t.purpose, t.started) not in known
        ]
        if not gate.is_frozen and self.stuck.get(key, []) != (stuck := await self._stuck_pods.free(delivery)):
            self.stuck[key] = stuck
            self._hooks.refresh_status(key)
        if self.gates[key] is not gate:
            return []
        # A graft that was deleted a moment ago has no phase: its workloads have yet to be looked at.
        has_work = gate.phase is None or self.needs.of(key) or delivery.rolling or self.stuck.get(key)
        if gate.stored is None and not has_work:
            del self.gates[key]
            self._due.pop(key, None)
            self.stuck.pop(key, None)
        try:
            if gate.stored and (new or delivery.failures != saved.failures):
                await self._hooks.write_status(key)
            await self._save_removals()
        except PodgraftError as error:
            log.warning("cannot store a delivery", graft="/".join(key), reason=str(error))
            self._due[key] = time.time() + 1
            return []
        gate.saved = delivery
        if gate.stored is None and gate.halt:
            await self._hooks.report_halted_removal(key, delivery)
        return new

    async def _save_removals(self) -> None:
        removals = {
            key: in_case_of_deletion(gate.delivery) if gate.stored else gate.delivery
            for key, gate in self.gates.items()
            if gate.delivery.turns or gate.delivery.failures
        }
        warning = self._removals.warning
        await self._removals.save(
            {key: each for key, each in removals.items() if each.turns or each.failures}
        )
        for key in self.gates if self._removals.warning != warning else ():
            self._hooks.refresh_status(key)

    def _note_rollback(self, key: CacheKey, gate: Gate) -> None:
        self._rolling_back.pop(key, None)
        if gate.graft and gate.halt.rolls_back:
            self._rolling_back[key] = gate.graft

    def _reserved(self, key: CacheKey) -> set[ObjectKey]:
        """The workloads that another graft is soaking, or rolling where either of the two has canaries."""
        careful = self.gates[key].policy.has_canaries
        return {
            turn.workload
            for other, gate in self.gates.items()
            if other != key and gate.delivery.turns and not gate.is_frozen
            for turn in gate.delivery.rolling
            if careful or gate.policy.has_canaries or turn.first_well
        }
