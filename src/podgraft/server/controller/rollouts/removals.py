"""Stores how far the removal of each deleted graft has come, since it has no status left to hold that.

Any graft may be deleted while no leader runs, so the turns of the others are kept here too.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError, InvalidError, RejectedError
from podgraft.cluster.resources import CONFIG_MAPS
from podgraft.delivery.keys import stored_graft_id
from podgraft.delivery.state import Delivery, Failure
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import dig
from podgraft.runtime.informer import CacheKey
from podgraft.runtime.logs import Log
from podgraft.runtime.owned_objects import find_or_create

log = Log(__name__)

_KEY = "removals"
_PATIENCE_SECONDS, _RETRY_SECONDS = 20, 30


def halted_removal_finding(graft: CacheKey, failure: Failure) -> Finding:
    """For an event on the workload, which is the only place left to report it."""
    name = str(stored_graft_id(*graft))
    message = (
        f"It failed when the deleted {name} was taken back, so that removal has halted. {failure.message}"
    )
    fix = "mend this workload or scale it to zero, or create the graft again"
    return Finding(Code.STOPPED, Severity.ERROR, str(failure.workload), "", message, fix, (name,))


class RemovalStore:
    """One ConfigMap in podgraft's namespace.

    An API server that has just started refuses everyone for a moment, so a refusal is at first raised like
    any other error. One that lasts must not stop all rollouts: removals are then paced from memory only.
    """

    def __init__(
        self, client: Client, name: str, owner: str | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client, self._name, self._owner, self._clock = client, f"{name}-removals", owner, clock
        # None while it is not known what the ConfigMap holds.
        self._saved: dict[CacheKey, Delivery] | None = None
        self._refused_since: float | None = None
        self._retry_at = 0.0
        # Says that the refusal lasts.
        self.warning: Finding | None = None

    @property
    def wants_retry(self) -> bool:
        return self.warning is not None and self._clock() >= self._retry_at

    async def load(self) -> dict[CacheKey, Delivery]:
        with self._tolerating_lasting_refusal():
            stored = await self._client.find(CONFIG_MAPS, self._name, self._client.namespace)
            try:
                text = dig(stored, "data", _KEY) or "[]"
                self._saved = dict(msgspec.json.decode(text, type=list[tuple[CacheKey, Delivery]]))
            except msgspec.DecodeError as error:
                log.warning("cannot read the removals under way", reason=str(error))
        return self._saved or {}

    async def save(self, removals: dict[CacheKey, Delivery]) -> None:
        if removals == self._saved or (self.warning and not self.wants_retry):
            return
        namespace, text = self._client.namespace, msgspec.json.encode(list(removals.items())).decode()
        self._saved, self._retry_at = None, self._clock() + _RETRY_SECONDS
        with self._tolerating_lasting_refusal():
            await find_or_create(self._client, CONFIG_MAPS, self._name, namespace, self._owner)
            await self._client.patch(CONFIG_MAPS, self._name, namespace, {"data": {_KEY: text}})
            self._saved = removals

    @contextmanager
    def _tolerating_lasting_refusal(self) -> Iterator[None]:
        try:
            yield
        except (ForbiddenError, InvalidError, RejectedError) as error:
            if self._refused_since is None:
                self._refused_since = self._clock()
            if self._clock() - self._refused_since < _PATIENCE_SECONDS:
                raise
            if self.warning is None:
                log.warning("cannot store the removals under way", reason=str(error))
            message = (
                "If it is deleted and the leader changes, more than maxRollouts workloads may roll: "
                f"podgraft cannot use its ConfigMap {self._name}: {error.message}"
            )
            fix = "grant get, create and patch on that ConfigMap, as the chart does"
            self.warning = Finding(Code.NOT_CHECKED, Severity.WARNING, "", "", message, fix)
        else:
            self._refused_since = self.warning = None
