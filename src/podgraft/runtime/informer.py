"""A copy of some of the cluster's objects, kept current by a watch."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Generic, NoReturn, TypeVar

from prometheus_client import Counter

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError, NotFoundError
from podgraft.cluster.resources import Resource
from podgraft.cluster.retry import retry_delay
from podgraft.cluster.watch import EventType, watch
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj
from podgraft.runtime.logs import Log
from podgraft.runtime.scheduler import FairScheduler

T = TypeVar("T")
# Namespace (empty for none) and name.
CacheKey = tuple[str, str]

log = Log(__name__)
WATCH_ERRORS = Counter("podgraft_watch_errors", "Lists and watches that failed.", ["resource"])

_OBJECTS_PER_TURN = 10
_ABSENT_RECHECK_SECONDS = 60


def key_of(obj: Obj) -> CacheKey:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Informer(Generic[T]):
    """Caches one resource from a watch.

    It keeps only `reduce(object)`, to save memory, and nothing where that is None. `on_change(key, old, new)`
    is called when the kept value changes. An `optional` resource that the cluster does not serve counts as
    having no objects. Give a `scheduler` where `reduce` can take long.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        reduce: Callable[[Obj], T | None],
        *,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        batch_seconds: float = 0,
        optional: bool = False,
        on_change: Callable[[CacheKey, T | None, T | None], object] | None = None,
        on_denied: Callable[[], object] | None = None,
        scheduler: FairScheduler | None = None,
    ) -> None:
        self.resource = resource
        self.items: dict[CacheKey, T] = {}
        # Set once the first list is complete. It stays set while the API server is away.
        self.synced = asyncio.Event()
        # Set once the first list is complete or forbidden.
        self.answered = asyncio.Event()
        # Whether the last list or watch was forbidden, so that `items` cannot be relied on.
        self.denied = False
        # When a list or watch last failed, in seconds since the epoch.
        self.failed_at = 0.0
        self._on_denied = on_denied
        self._reduce = reduce
        self._scheduler = scheduler
        self._optional = optional
        self._on_change = on_change
        self._events = partial(
            watch,
            client,
            resource,
            namespace,
            labels=labels,
            fields=fields,
            metadata_only=metadata_only,
            batch_seconds=batch_seconds,
            on_error=self._complain,
        )

    async def run(self) -> NoReturn:
        failures = 0
        while True:
            try:
                await self._follow()
            except PodgraftError as error:
                if self._optional and isinstance(error, NotFoundError):
                    self._keep_only(set())
                    await asyncio.sleep(_ABSENT_RECHECK_SECONDS)
                    continue
                # Rights and definitions often arrive a moment after the pod does.
                failures += 1
                if self._on_denied and isinstance(error, ForbiddenError):
                    if not self.denied:
                        self._complain(error)
                        self.denied = True
                        self.answered.set()
                        self._on_denied()
                    await asyncio.sleep(retry_delay(failures, _ABSENT_RECHECK_SECONDS))
                    continue
                self._complain(error)
                await asyncio.sleep(retry_delay(failures))

    async def _follow(self) -> None:
        listed: set[CacheKey] | None = set()
        count = 0
        async with aclosing(self._events()) as events:
            async for change, obj in events:
                if change is EventType.SYNCED:
                    if listed is not None:
                        self._keep_only(listed)
                    listed = None
                    continue
                key = key_of(obj)
                if listed is not None:
                    listed.add(key)
                try:
                    if change is EventType.DELETED:
                        self._store(key, None)
                    elif self._scheduler:
                        job = partial(self._reduce, obj)
                        self._store(key, await self._scheduler.run(str(self.resource), job))
                    else:
                        self._store(key, self._reduce(obj))
                except Exception:
                    self._log_failure(key)
                count += 1
                if count % _OBJECTS_PER_TURN == 0:
                    # A long list must not hold up the requests that share this event loop.
                    await asyncio.sleep(0)

    def _keep_only(self, keys: set[CacheKey]) -> None:
        for key in self.items.keys() - keys:
            try:
                self._store(key, None)
            except Exception:
                self._log_failure(key)
        self.synced.set()
        self.answered.set()
        if self.denied and self._on_denied:
            self.denied = False
            self._on_denied()

    def _store(self, key: CacheKey, new: T | None) -> None:
        old = self.items.get(key)
        if new is None:
            self.items.pop(key, None)
        else:
            self.items[key] = new
        if self._on_change and new != old:
            self._on_change(key, old, new)

    def _log_failure(self, key: CacheKey) -> None:
        """One odd object must not end the watch of all the others."""
        log.exception("cannot take in an object", resource=str(self.resource), object="/".join(key))

    def _complain(self, error: Exception) -> None:
        self.failed_at = time.time()
        WATCH_ERRORS.labels(str(self.resource)).inc()
        log.warning("watch failed; retrying", resource=str(self.resource), reason=str(error))
