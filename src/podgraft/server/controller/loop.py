"""The leader's work: look at each workload and pod again whenever something it depends on changes."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.resources import PODS, ROLLOUTS, Resource
from podgraft.cluster.retry import retry_delay
from podgraft.kube.config import ConfigRef
from podgraft.kube.errors import PodgraftError
from podgraft.runtime.events import Events
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background
from podgraft.server.controller.object_states import ObjectStates, graft_key
from podgraft.server.controller.pod_state import judge_pod
from podgraft.server.controller.rate_limits import RolloutLimiter
from podgraft.server.controller.reconciler import Reconciler, Report
from podgraft.server.controller.snapshots import ObjectKey, Snapshot, snapshot_of_pod, snapshot_of_workload
from podgraft.server.controller.status import StatusInputs
from podgraft.server.controller.status_writer import StatusWriter
from podgraft.server.controller.workqueue import WorkQueue
from podgraft.server.registration.sync import RegistrationSync
from podgraft.server.state.planning import recorded_by
from podgraft.server.state.watched import ClusterView, Listener

log = Log(__name__)

# A Job's template is frozen, so only the webhook grafts one. Pods come last, behind the work that writes.
FOLLOWED = (*(target for target in resources.TARGETS if target not in (resources.JOBS, PODS)), PODS)

_WORKERS = 4
_LONGEST_RETRY_SECONDS = 300


class Controller(Listener):
    """Good for one term as the leader."""

    def __init__(
        self, client: Client, view: ClusterView, registrar: RegistrationSync, max_rollouts: int
    ) -> None:
        self._client, self._view, self._registrar = client, view, registrar
        events = Events(client)
        self._queue: WorkQueue[ObjectKey] = WorkQueue()
        self._rollouts = RolloutLimiter(max_rollouts)
        self._reconciler = Reconciler(client, view, self._rollouts, events)
        self._statuses = StatusWriter(client, view, registrar, events, self._tally)
        self._object_states = ObjectStates(self._statuses.refresh)
        self._caches = {resource.kind: self._cache(resource) for resource in FOLLOWED}
        self._configs: dict[ObjectKey, frozenset[ConfigRef]] = {}
        self._failures: dict[ObjectKey, int] = {}
        # Namespaces to go through, and for each that was, the ticket that ends its turn. "" stands for all.
        self._unswept: set[str] = set()
        self._sweeps: dict[str, int] = {}
        self._sweep_wanted = asyncio.Event()

    async def run(self, bundle: Callable[[], bytes]) -> NoReturn:
        jobs = [
            *(cache.run() for cache in self._caches.values()),
            self._work(),
            self._registrar.keep(bundle, self._statuses.refresh_all),
            self._statuses.run(),
            self._sweep(),
        ]
        self._view.listeners.append(self)
        try:
            async with background(*jobs):
                while True:
                    await asyncio.sleep(1)
                    self._advance_rollouts()
        finally:
            self._view.listeners.remove(self)

    def graft_changed(self, key: CacheKey) -> None:
        self.facts_changed(key[0])
        self._statuses.refresh(key)

    def status_changed(self, key: CacheKey) -> None:
        self._statuses.refresh(key)

    def facts_changed(self, namespace: str) -> None:
        self._unswept.add(namespace)
        self._sweep_wanted.set()

    def config_changed(self, namespace: str, ref: ConfigRef | None) -> None:
        for key, followed in self._configs.items():
            if namespace in ("", key.namespace) and (ref is None or ref in followed):
                self._queue.add(key)

    def _cache(self, resource: Resource) -> Informer[Snapshot]:
        fields = [f"metadata.namespace!={namespace}" for namespace in sorted(self._view.excluded)]
        if resource is PODS:
            fields += ["status.phase!=Succeeded", "status.phase!=Failed"]
        return Informer(
            self._client,
            resource,
            snapshot_of_pod if resource is PODS else snapshot_of_workload,
            fields=",".join(fields),
            optional=resource is ROLLOUTS,
            on_change=partial(self._object_changed, resource.kind),
        )

    def _object_changed(self, kind: str, key: CacheKey, old: Snapshot | None, new: Snapshot | None) -> None:
        if old and new and old.packed == new.packed:
            self._advance_rollouts()
        else:
            self._queue.add(ObjectKey(kind, *key))

    def _look_up(self, key: ObjectKey) -> Snapshot | None:
        return self._caches[key.kind].items.get((key.namespace, key.name))

    async def _work(self) -> None:
        # Any write before this could be one rollout too many.
        for kind, cache in self._caches.items():
            if cache.resource is not PODS:
                await cache.synced.wait()
                self._inherit_rollouts(kind, cache)
        async with asyncio.TaskGroup() as group:
            for _ in range(_WORKERS):
                group.create_task(self._queue.work(self._handle))

    def _inherit_rollouts(self, kind: str, cache: Informer[Snapshot]) -> None:
        """Nothing says who began a rollout, so it counts for every graft that its workload carries."""
        for (namespace, name), snapshot in cache.items.items():
            if not snapshot.settled:
                grafts = [graft_key(graft, namespace) for graft in recorded_by(self._view, snapshot.unpack())]
                self._rollouts.inherit(grafts, ObjectKey(kind, namespace, name), snapshot.generation)

    async def _sweep(self) -> NoReturn:
        """One pass for all the changes of a moment."""
        for cache in self._caches.values():
            await cache.synced.wait()
        self._sweeps[""] = self._queue.last_ticket
        while True:
            await self._sweep_wanted.wait()
            self._sweep_wanted.clear()
            namespaces, self._unswept = self._unswept, set()
            for kind, cache in self._caches.items():
                for namespace, name in cache.items:
                    if "" in namespaces or namespace in namespaces:
                        self._queue.add(ObjectKey(kind, namespace, name))
            self._sweeps = {n: t for n, t in self._sweeps.items() if not n or not self._queue.has_passed(t)}
            self._sweeps |= dict.fromkeys(namespaces, self._queue.last_ticket)
            await asyncio.sleep(0.1)

    def _tally(self, graft: CacheKey) -> StatusInputs:
        scopes = {"", graft[0]}
        swept = "" in self._sweeps and not scopes & self._unswept
        complete = swept and all(self._queue.has_passed(self._sweeps.get(scope, 0)) for scope in scopes)
        return StatusInputs(self._object_states.marks(graft), self._rollouts.under_way(graft), complete)

    async def _handle(self, key: ObjectKey) -> None:
        try:
            report = await self._examine(key)
        except Exception as error:
            self._retry(key, error)
        else:
            self._object_states.enter(key, report.marks)
            self._configs.pop(key, None)
            if report.configs:
                self._configs[key] = report.configs
            if report.again_in is not None:
                self._queue.add_later(key, report.again_in)
            if report.error:
                self._retry(key, report.error)
            else:
                self._failures.pop(key, None)
        self._advance_rollouts()

    def _retry(self, key: ObjectKey, error: Exception) -> None:
        tell = log.warning if isinstance(error, PodgraftError) else log.exception
        tell("cannot reconcile", object=str(key), reason=str(error))
        self._failures[key] = self._failures.get(key, 0) + 1
        self._queue.add_later(key, retry_delay(self._failures[key], _LONGEST_RETRY_SECONDS))

    async def _examine(self, key: ObjectKey) -> Report:
        if (snapshot := self._look_up(key)) is None:
            return Report({})
        if key.kind == "Pod":
            return Report(judge_pod(self._view, snapshot.unpack()))
        return await self._reconciler.reconcile(key, snapshot.unpack())

    def _advance_rollouts(self) -> None:
        for key in self._rollouts.advance(self._look_up):
            self._queue.add(key)
