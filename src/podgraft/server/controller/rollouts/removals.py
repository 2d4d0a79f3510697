"""Stores how far the removal of each deleted graft has come, since it has no status left to hold that.

Any graft may be deleted while no leader runs, so the workloads that the others are rolling are kept here too.
"""

import msgspec

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError, InvalidError
from podgraft.cluster.resources import CONFIG_MAPS
from podgraft.delivery.state import Delivery, Failure
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import dig
from podgraft.runtime.informer import CacheKey
from podgraft.runtime.logs import Log
from podgraft.runtime.owned_objects import find_or_create

log = Log(__name__)

_KEY = "removals"


def halted_removal_finding(graft: CacheKey, failure: Failure) -> Finding:
    """For an event on the workload, which is the only place left to report it."""
    name = f"{'Graft' if graft[0] else 'ClusterGraft'}/{graft[1]}"
    message = (
        f"It failed when the deleted {name} was taken back, so that removal has halted. {failure.message}"
    )
    fix = "mend this workload or scale it to zero, or create the graft again"
    return Finding(Code.STOPPED, Severity.ERROR, str(failure.workload), "", message, fix, (name,))


class RemovalStore:
    """One ConfigMap in podgraft's namespace. Without the right to it, a removal is paced from memory only."""

    def __init__(self, client: Client, name: str, owner: str | None) -> None:
        self._client, self._name, self._owner = client, f"{name}-removals", owner
        self._saved: dict[CacheKey, Delivery] = {}

    async def load(self) -> dict[CacheKey, Delivery]:
        try:
            stored = await self._client.find(CONFIG_MAPS, self._name, self._client.namespace)
            text = dig(stored, "data", _KEY) or "[]"
            self._saved = dict(msgspec.json.decode(text, type=list[tuple[CacheKey, Delivery]]))
        except (ForbiddenError, msgspec.DecodeError) as error:
            log.warning("cannot read the removals under way", reason=str(error))
        return self._saved

    async def save(self, removals: dict[CacheKey, Delivery]) -> None:
        if removals == self._saved:
            return
        namespace, text = self._client.namespace, msgspec.json.encode(list(removals.items())).decode()
        try:
            await find_or_create(self._client, CONFIG_MAPS, self._name, namespace, self._owner)
            await self._client.patch(CONFIG_MAPS, self._name, namespace, {"data": {_KEY: text}})
        except (ForbiddenError, InvalidError) as error:
            log.warning("cannot store the removals under way", reason=str(error))
        self._saved = removals
