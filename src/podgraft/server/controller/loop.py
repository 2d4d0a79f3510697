"""The leader's main loop: it looks at a workload or pod again whenever something it depends on changes."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.retry import retry_delay
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.state import Delivery
from podgraft.kube.config import ConfigRef
from podgraft.kube.errors import PodgraftError
from podgraft.kube.packed import unpack
from podgraft.runtime.events import Events
from podgraft.runtime.informer import CacheKey
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background
from podgraft.server.controller.caches import ObjectCaches
from podgraft.server.controller.object_states import ByGraft, ObjectState
from podgraft.server.controller.reconciler import Reconciler
from podgraft.server.controller.reports import Report, report_on_job, report_on_pod
from podgraft.server.controller.rollouts.deliveries import ControllerHooks, Deliveries
from podgraft.server.controller.rollouts.health_monitor import HealthMonitor
from podgraft.server.controller.rollouts.removals import RemovalStore, halted_removal_finding
from podgraft.server.controller.rollouts.stuck_pods import StuckPods
from podgraft.server.controller.status.inputs import StatusInputs
from podgraft.server.controller.status.writer import StatusWriter
from podgraft.server.controller.workqueue import WorkQueue
from podgraft.server.registration.sync import RegistrationSync
from podgraft.server.state.watched import ClusterView, Listener

log = Log(__name__)

_WORKERS = 4
_LONGEST_RETRY_SECONDS = 300


class ControllerSettings(NamedTuple):
    """`name` and `owner` are the installation's."""

    name: str
    owner: str | None
    max_rollouts: int
    evicts_stuck_pods: bool


class Controller(Listener):
    """Wires the parts of the controller together, and feeds them. It lasts for one term as the leader."""

    def __init__(
        self, client: Client, view: ClusterView, registrar: RegistrationSync, settings: ControllerSettings
    ) -> None:
        self._client, self._view, self._registrar = client, view, registrar
        self._events = events = Events(client)
        self._queue: WorkQueue[ObjectKey] = WorkQueue()
        self._caches = ObjectCaches(client, view.excluded, self._object_changed)
        self._monitor = HealthMonitor(self._caches, self._health_changed)
        self._statuses = StatusWriter(client, view, registrar, events, self._status_inputs)
        self._states: ByGraft[ObjectState] = ByGraft(self._statuses.refresh)
        hooks = ControllerHooks(
            is_complete=self._is_complete,
            failed_at=lambda: self._caches.failed_at,
            reconcile=self._queue.add,
            sweep=self.facts_changed,
            refresh_status=self._statuses.refresh,
            write_status=self._statuses.write_now,
            report_halted_removal=self._report_halted_removal,
        )
        removals = RemovalStore(client, settings.name, settings.owner)
        stuck_pods = StuckPods(client, self._monitor, events, may_evict=settings.evicts_stuck_pods)
        self._deliveries = Deliveries(view, self._monitor, removals, stuck_pods, hooks, settings.max_rollouts)
        self._reconciler = Reconciler(client, view, self._deliveries.grafts_now, events)
        self._configs: dict[ObjectKey, frozenset[ConfigRef]] = {}
        self._failures: dict[ObjectKey, int] = {}
        # A sweep queues every object of a namespace, or of all for "". It is over once the queue has passed
        # the ticket that it had reached by then.
        self._unswept: set[str] = set()
        self._sweep_tickets: dict[str, int] = {}
        self._sweep_wanted = asyncio.Event()

    async def run(self, bundle: Callable[[], bytes]) -> NoReturn:
        async with background(self._registrar.keep(bundle, self._statuses.refresh_all)):
            await self._deliveries.load(self._client)
            self._view.listeners.append(self)
            self._statuses.refresh_all()
            jobs = [self._monitor.run(), self._statuses.run(), self._deliveries.run(), self._sweep()]
            jobs += [self._queue.work(self._handle) for _ in range(_WORKERS)]
            try:
                async with background(*(cache.run() for cache in self._caches.all), *jobs):
                    await asyncio.Future()
            finally:
                self._view.listeners.remove(self)
        raise AssertionError("the controller ends only by being cancelled")

    def graft_changed(self, key: CacheKey) -> None:
        self._deliveries.graft_changed(key)
        self.facts_changed(key[0])
        self._statuses.refresh(key)

    def status_changed(self, key: CacheKey) -> None:
        self._statuses.refresh(key)

    def facts_changed(self, namespace: str) -> None:
        self._unswept.add(namespace)
        self._sweep_wanted.set()
        if not namespace:
            self._statuses.refresh_all()

    def config_changed(self, namespace: str, ref: ConfigRef | None) -> None:
        if ref is None:
            self.facts_changed(namespace)
            return
        for key, followed in self._configs.items():
            if key.namespace == namespace and ref in followed:
                self._queue.add(key)

    def _object_changed(self, key: ObjectKey, replan: bool) -> None:
        self._monitor.changed(key)
        if replan:
            self._queue.add(key)

    def _health_changed(self, key: ObjectKey) -> None:
        if key.kind == "Job":
            self._queue.add(key)
        for graft in self._states.grafts_of(key):
            self._statuses.refresh(graft)

    async def _sweep(self) -> NoReturn:
        """Queue the objects that changes of grafts and facts bear on, in one pass for those of a moment."""
        for cache in self._caches.all:
            await cache.answered.wait()
        await self._monitor.catch_up()
        self._sweep_tickets[""] = self._queue.last_ticket
        while True:
            await self._sweep_wanted.wait()
            self._sweep_wanted.clear()
            namespaces, self._unswept = self._unswept, set()
            for key in self._caches.keys():  # noqa: SIM118
                if "" in namespaces or key.namespace in namespaces:
                    self._queue.add(key)
            tickets = self._sweep_tickets.items()
            self._sweep_tickets = {n: t for n, t in tickets if not n or not self._queue.has_passed(t)}
            self._sweep_tickets |= dict.fromkeys(namespaces, self._queue.last_ticket)
            await asyncio.sleep(0.1)

    def _is_complete(self, graft: CacheKey) -> bool:
        """Whether every object has been looked at since the graft last changed."""
        scopes, tickets = {"", graft[0]}, self._sweep_tickets
        queued = "" in tickets and not scopes & self._unswept and not self._view.awaits_configs(graft)
        return queued and all(self._queue.has_passed(tickets.get(scope, 0)) for scope in scopes)

    def _status_inputs(self, graft: CacheKey) -> StatusInputs:
        gate, monitor = self._deliveries.gates[graft], self._monitor
        return StatusInputs(
            states=self._states.of(graft),
            needs=self._deliveries.needs.of(graft),
            delivery=gate.delivery,
            halt=gate.halt,
            phase=gate.phase,
            complete=self._is_complete(graft) and (gate.is_frozen or gate.phase is not None),
            stuck=self._deliveries.stuck.get(graft, ()),
            failing_pods=monitor.failing_pods,
            unready_pods=monitor.unready_pods,
            refused=monitor.refused,
            unreadable=self._view.unreadable,
        )

    async def _report_halted_removal(self, graft: CacheKey, delivery: Delivery) -> None:
        for failure in delivery.failures:
            if snapshot := self._caches.workload(failure.workload):
                await self._events.tell(unpack(snapshot.packed), [halted_removal_finding(graft, failure)])

    async def _handle(self, key: ObjectKey) -> None:
        try:
            report = await self._examine(key)
        except Exception as error:
            self._retry(key, error)
            return
        self._states.enter(key, report.states)
        self._deliveries.needs.enter(key, report.needs)
        self._deliveries.current.enter(key, report.current)
        self._configs.pop(key, None)
        if report.configs:
            self._configs[key] = report.configs
        self._queue.add_later(key, report.again_in)
        if report.error:
            self._retry(key, report.error)
        elif not report.needs:
            self._failures.pop(key, None)

    def _retry(self, key: ObjectKey, error: Exception) -> None:
        tell = log.warning if isinstance(error, PodgraftError) else log.exception
        tell("cannot reconcile", object=str(key), reason=str(error))
        self._failures[key] = self._failures.get(key, 0) + 1
        self._queue.add_later(key, retry_delay(self._failures[key], _LONGEST_RETRY_SECONDS))

    async def _examine(self, key: ObjectKey) -> Report:
        if key.kind == "Job":
            return await self._examine_job(key)
        if key.kind != "Pod":
            return await self._reconciler.reconcile(key, self._caches.workload(key))
        pod = self._caches.pod(key)
        if pod is None or not pod.is_active:
            return Report()
        return await self._view.in_turn(
            key.namespace, partial(report_on_pod, self._view, self._view.newest, pod)
        )

    async def _examine_job(self, key: ObjectKey) -> Report:
        """A Job counts for a graft through its pods, and by itself only while those are refused."""
        job = self._caches.job(key)
        if job is None or key not in self._monitor.refused:
            return Report()
        source = (self._caches.workload(job.cron_job) if job.cron_job else None) or job
        report = partial(
            report_on_job, self._view, self._view.newest, key, unpack(job.packed), unpack(source.packed)
        )
        return await self._view.in_turn(key.namespace, report)
