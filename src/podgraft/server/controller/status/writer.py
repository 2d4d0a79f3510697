"""Writes each graft's status when it changes, with the events and metrics that go along."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.errors import InvalidError, NotFoundError
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS
from podgraft.delivery.state import Purpose, read_delivery
from podgraft.delivery.stored import StoredGraft
from podgraft.diagnose.rollout.pod_status import condition
from podgraft.diagnose.wording import some
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.runtime.events import Events, timestamp
from podgraft.runtime.informer import CacheKey
from podgraft.runtime.logs import Log
from podgraft.server.controller.status.build import status_of
from podgraft.server.controller.status.inputs import StatusInputs
from podgraft.server.controller.status.metrics import GRAFT_METRICS
from podgraft.server.registration.sync import RegistrationSync
from podgraft.server.state.watched import ClusterView

log = Log(__name__)

# Pods come and go all the time, and each status is a write to etcd.
_PAUSE_SECONDS = 1.0
# Lets the registration and a short look at the pods finish first, so that one write tells it all.
_SETTLE_SECONDS = 0.25


class StatusWriter:
    """The only writer of statuses, one at a time, so that an older one can never overtake a newer."""

    def __init__(
        self,
        client: Client,
        view: ClusterView,
        registrar: RegistrationSync,
        events: Events,
        inputs: Callable[[CacheKey], StatusInputs],
    ) -> None:
        self._client, self._view, self._registrar, self._events = client, view, registrar, events
        self._inputs = inputs
        self._due: set[CacheKey] = set()
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()
        # The uid and status of our last write to each graft, which the watch may not show yet.
        self._written: dict[CacheKey, tuple[str, Obj]] = {}

    def refresh(self, graft: CacheKey) -> None:
        self._due.add(graft)
        self._changed.set()

    def refresh_all(self) -> None:
        for graft in self._view.stored:
            self.refresh(graft)

    async def write_now(self, graft: CacheKey) -> None:
        """Store the graft's delivery before anything is done on the strength of it."""
        await self._write(graft, urgent=True)

    async def run(self) -> NoReturn:
        try:
            while True:
                await self._changed.wait()
                await asyncio.sleep(_SETTLE_SECONDS)
                self._changed.clear()
                due, self._due = self._due, set()
                if any([await self._try_to_write(key) for key in sorted(due)]):
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            GRAFT_METRICS.known.clear()

    async def _try_to_write(self, key: CacheKey) -> bool:
        await asyncio.sleep(0)
        try:
            return await self._write(key, urgent=False)
        except (NotFoundError, InvalidError) as error:
            log.debug("dropped the status of a graft that was replaced", reason=str(error))
        except PodgraftError as error:
            log.warning("cannot write a status", reason=str(error))
            self.refresh(key)
            await asyncio.sleep(_PAUSE_SECONDS)
        return False

    async def _write(self, key: CacheKey, *, urgent: bool) -> bool:
        async with self._lock:
            stored, in_force = self._view.stored.get(key), self._registrar.in_force
            if stored is None:
                GRAFT_METRICS.known.pop(key, None)
                self._written.pop(key, None)
                return False
            inputs = self._inputs(key)
            if not inputs.complete:
                self.refresh(key)
            # A new leader knows less than the status that it finds, until it has looked.
            learning = not inputs.complete or not (
                in_force.error or stored.spec_version in in_force.spec_versions
            )
            if learning and not urgent and _is_up_to_date(stored):
                return False
            status, counts = status_of(stored, inputs, in_force, self._view.excluded, timestamp())
            GRAFT_METRICS.known[key] = counts, condition({"status": status}, "Degraded")["reason"]
            uid, last = self._written.get(key, ("", {}))
            last = last if uid == stored.uid else stored.status
            if status == stored.status == last:
                return False
            patch: list[Obj] = [
                {"op": "test", "path": "/metadata/uid", "value": stored.uid},
                {"op": "add", "path": "/status", "value": status},
            ]
            resource = GRAFTS if stored.namespace else CLUSTER_GRAFTS
            written = await self._client.patch(
                resource, stored.name, stored.namespace, patch, subresource="status"
            )
            self._written[key] = stored.uid, status
        await self._announce(written, stored, last, status)
        return True

    async def _announce(self, graft: Obj, stored: StoredGraft, before: Obj, after: Obj) -> None:
        if stored.problem:
            await self._events.tell(graft, [Finding(Code.INVALID, Severity.ERROR, "", "", stored.problem)])
        if "rollout" not in graft.get("status", {}):
            message = "The Graft definitions are older than podgraft, so a halt would not outlast this leader"
            fix = "run: podgraft crds | kubectl apply --server-side -f -"
            await self._events.tell(
                graft, [Finding(Code.NOT_CHECKED, Severity.WARNING, "", "", message, fix)]
            )
        old, new = (read_delivery(status, stored.generation) for status in (before, after))
        tried = {(turn.workload, turn.revision) for turn in old.turns}
        trials = [
            t for t in new.rolling if t.purpose is Purpose.TRIAL and (t.workload, t.revision) not in tried
        ]
        if trials:
            names = some(str(turn.workload) for turn in trials)
            await self._events.write(graft, "TrialStarted", f"Revision {new.revision} goes first to {names}")
        if new.good and new.tried and not (old.good and old.revision == new.revision):
            await self._events.write(graft, "RevisionGood", f"Revision {new.revision} has passed its trial")
        was, now = (condition({"status": status}, "Degraded") for status in (before, after))
        if now["status"] == "True" and now["reason"] != was.get("reason"):
            await self._events.write(graft, now["reason"], now["message"], warning=True)
        elif was.get("status") == "True" != now["status"]:
            await self._events.write(graft, "Recovered", f"It is no longer {was['reason']}")


def _is_up_to_date(stored: StoredGraft) -> bool:
    """Whether the stored status speaks of this spec, and of a graft that is in force."""
    ready = condition({"status": stored.status}, "Ready").get("status") == "True"
    return ready and stored.status.get("observedGeneration") == stored.generation
