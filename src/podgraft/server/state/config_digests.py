"""Key names and digests of ConfigMaps and Secrets, for the grafts that depend on them.

Every replica keeps them, so that a new workload gets its digest at admission and does not roll twice. Only
the namespaces of the grafts that ask are watched, and no value is kept.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.resources import CONFIG_MAPS, SECRETS, Resource
from podgraft.kube.config import UNREADABLE, ConfigData, ConfigRef, config_data
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.runtime.tasks import background

# Helm keeps whole releases in Secrets, and no pod mounts one.
_FIELDS = {CONFIG_MAPS: "", SECRETS: "type!=helm.sh/release.v1"}
# Without the right to read them this would be for ever, and pods matter more than a spare rollout.
_PATIENCE_SECONDS = 10


class ConfigWatches:
    """Watches ConfigMaps and Secrets where grafts ask. In `on_change`, "" and None stand for all."""

    def __init__(
        self, client: Client, read_secrets: bool, on_change: Callable[[str, ConfigRef | None], None]
    ) -> None:
        self._client, self._on_change = client, on_change
        self._resources = (CONFIG_MAPS, SECRETS) if read_secrets else (CONFIG_MAPS,)
        self._asking: set[CacheKey] = set()
        self._caches: dict[str, dict[str, Informer[ConfigData]]] = {}
        self._changed = asyncio.Event()

    def want(self, graft: CacheKey, wanted: bool) -> None:
        (self._asking.add if wanted else self._asking.discard)(graft)
        scopes = {namespace for namespace, _ in self._asking}
        self._caches = {
            scope: self._caches.get(scope) or {r.kind: self._cache(r, scope) for r in self._resources}
            for scope in ({""} if "" in scopes else scopes)
        }
        self._changed.set()

    def is_listing(self, namespace: str) -> bool:
        """Whether a watch that covers the namespace has begun, and has no answer yet."""
        return not all(cache.answered.is_set() for cache in self._caches_of(namespace).values())

    def look_up(self, namespace: str, refs: Collection[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
        """Without `readSecrets` a Secret counts as never changing, so that ConfigMaps still count."""
        caches = self._caches_of(namespace)
        return {
            ref: caches[ref.kind].items.get((namespace, ref.name)) if ref.kind in caches else UNREADABLE
            for ref in refs
            if caches and (ref.kind not in caches or caches[ref.kind].synced.is_set())
        }

    async def caught_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for cache in [cache for caches in self._caches.values() for cache in caches.values()]:
                    await cache.answered.wait()

    async def run(self) -> NoReturn:
        tasks: dict[Informer[ConfigData], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                await self._changed.wait()
                self._changed.clear()
                wanted = {cache: scope for scope, caches in self._caches.items() for cache in caches.values()}
                for cache in tasks.keys() - wanted.keys():
                    tasks.pop(cache).cancel()
                for cache in wanted.keys() - tasks.keys():
                    tasks[cache] = group.create_task(self._follow(cache, wanted[cache]))

    async def _follow(self, cache: Informer[ConfigData], scope: str) -> None:
        async with background(cache.run()):
            await cache.answered.wait()
            self._on_change(scope, None)
            await asyncio.Future()

    def _caches_of(self, namespace: str) -> dict[str, Informer[ConfigData]]:
        return self._caches.get("") or self._caches.get(namespace) or {}

    def _cache(self, resource: Resource, scope: str) -> Informer[ConfigData]:
        def changed(key: CacheKey, *_: object) -> None:
            if cache.synced.is_set():
                self._on_change(key[0], ConfigRef(resource.kind, key[1]))

        cache = Informer(
            self._client,
            resource,
            config_data,
            namespace=scope or None,
            fields=_FIELDS[resource],
            on_change=changed,
            on_denied=lambda: self._on_change(scope, None),
        )
        return cache
