"""Writing the grafts' statuses, and only those that changed."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.errors import InvalidError, NotFoundError
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.runtime.events import Events, timestamp
from podgraft.runtime.grafts import CLUSTER_GRAFTS, GRAFTS
from podgraft.runtime.informer import CacheKey
from podgraft.runtime.logs import Log
from podgraft.server.controller.status import StatusInputs, status_of
from podgraft.server.registration.sync import RegistrationSync
from podgraft.server.state.grafts import StoredGraft
from podgraft.server.state.watched import ClusterView

log = Log(__name__)

# Pods come and go all the time, and each status is a write to etcd.
_PAUSE_SECONDS = 1.0
# Lets the registration and a short look at the pods finish first, so that one write tells it all.
_SETTLE_SECONDS = 0.1


class StatusWriter:
    def __init__(
        self,
        client: Client,
        view: ClusterView,
        registrar: RegistrationSync,
        events: Events,
        inputs: Callable[[CacheKey], StatusInputs],
    ) -> None:
        self._client, self._view, self._registrar, self._events = client, view, registrar, events
        self._tally = inputs
        self._due: set[CacheKey] = set()
        self._changed = asyncio.Event()

    def refresh(self, graft: CacheKey) -> None:
        self._due.add(graft)
        self._changed.set()

    def refresh_all(self) -> None:
        for graft in self._view.stored:
            self.refresh(graft)

    async def run(self) -> NoReturn:
        while True:
            await self._changed.wait()
            await asyncio.sleep(_SETTLE_SECONDS)
            self._changed.clear()
            due, self._due = self._due, set()
            wrote = False
            for key in sorted(due):
                try:
                    if stored := self._view.stored.get(key):
                        wrote |= await self._write(key, stored)
                except (NotFoundError, InvalidError) as error:
                    log.debug("dropped the status of a graft that was replaced", reason=str(error))
                except PodgraftError as error:
                    log.warning("cannot write a status", reason=str(error))
                    self.refresh(key)
                    await asyncio.sleep(_PAUSE_SECONDS)
                await asyncio.sleep(0)
            if wrote:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _write(self, key: CacheKey, stored: StoredGraft) -> bool:
        inputs, in_force = self._tally(key), self._registrar.in_force
        if not inputs.complete:
            self.refresh(key)
        # A new leader knows less than the status that it finds, until it has looked.
        learning = not inputs.complete or not (in_force.error or stored.revision in in_force.revisions)
        if learning and stored.status.get("observedGeneration") == stored.generation and _is_ready(stored):
            return False
        status = status_of(stored, inputs, in_force, self._view.excluded, timestamp())
        if status == stored.status:
            return False
        resource = GRAFTS if stored.namespace else CLUSTER_GRAFTS
        patch: list[Obj] = [
            {"op": "test", "path": "/metadata/uid", "value": stored.uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        written = await self._client.patch(
            resource, stored.name, stored.namespace, patch, subresource="status"
        )
        if stored.problem:
            await self._events.tell(written, [Finding(Code.INVALID, Severity.ERROR, "", "", stored.problem)])
        return True


def _is_ready(stored: StoredGraft) -> bool:
    conditions = stored.status.get("conditions") or ()
    return any((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)
