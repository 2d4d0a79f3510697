"""The view that every replica keeps of its cluster, by watches."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any, NoReturn

from msgspec import structs
from prometheus_client import Gauge

from podgraft.cluster.client import Client
from podgraft.cluster.resources import NAMESPACES
from podgraft.engine.graft.model import Graft, Source, TargetMode
from podgraft.engine.inputs import Facts
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.objects import Obj
from podgraft.runtime.grafts import CLUSTER_GRAFTS, GRAFTS
from podgraft.runtime.informer import CacheKey, Informer, key_of
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background
from podgraft.server.state.config_digests import ConfigWatches
from podgraft.server.state.features import Features, follow_features
from podgraft.server.state.grafts import StoredGraft, read_stored
from podgraft.server.state.static import View

log = Log(__name__)
LOADED = Gauge("podgraft_grafts", "Grafts and ClusterGrafts in the cluster.", ["state"])


class Listener:
    """Told what changed. A namespace of "" stands for all."""

    def graft_changed(self, key: CacheKey) -> None:
        """Its spec: it is new, edited or gone."""

    def status_changed(self, key: CacheKey) -> None: ...

    def facts_changed(self, namespace: str) -> None: ...

    def config_changed(self, namespace: str, ref: ConfigRef | None) -> None:
        """None stands for any."""


class ClusterView(View):
    source = Source.CONTROLLER

    def __init__(
        self,
        client: Client,
        facts: Facts,
        excluded: Collection[str],
        *,
        allow_unknown_fields: bool,
        read_secrets: bool,
    ) -> None:
        super().__init__((), facts, excluded, allow_unknown_fields=allow_unknown_fields)
        self.reads_secrets = read_secrets
        self.stored: dict[CacheKey, StoredGraft] = {}
        self.listeners: list[Listener] = []
        self._client = client
        self._by_uid: dict[str, StoredGraft] = {}
        # A registration can name a graft for a moment after it is gone.
        self._deleted: deque[str] = deque(maxlen=1000)
        graft_caches = [
            Informer(client, resource, self._read, on_change=self._store)
            for resource in (GRAFTS, CLUSTER_GRAFTS)
        ]
        self._namespaces: Informer[dict[str, str]] = Informer(
            client,
            NAMESPACES,
            lambda namespace: namespace["metadata"].get("labels") or {},
            metadata_only=True,
            on_change=lambda key, *_: self._tell(lambda listener: listener.facts_changed(key[1])),
        )
        self._caches: list[Informer[Any]] = [*graft_caches, self._namespaces]
        self._configs = ConfigWatches(
            client,
            read_secrets,
            lambda namespace, ref: self._tell(lambda listener: listener.config_changed(namespace, ref)),
        )
        self._features_known = asyncio.Event()

    async def run(self) -> NoReturn:
        caches = [cache.run() for cache in self._caches]
        async with background(*caches, follow_features(self._client, self._learn)):
            await self._configs.run()

    async def loaded(self) -> None:
        """Wait until a review can be answered as every other replica would."""
        for cache in self._caches:
            await cache.synced.wait()
        await self._features_known.wait()
        await self._configs.caught_up()

    def configs(self, namespace: str, refs: Collection[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
        return self._configs.look_up(namespace, refs)

    def has_configs_of(self, namespace: str) -> bool:
        return self._configs.has_listed(namespace)

    def is_behind(self, namespace: str | None, revision: tuple[str, int] | None) -> bool:
        if namespace and ("", namespace) not in self._namespaces.items:
            return True
        if revision is None:
            return False
        known = self._by_uid.get(revision[0])
        return known.generation < revision[1] if known else revision[0] not in self._deleted

    def graft_at(self, revision: tuple[str, int]) -> Graft | None:
        known = self._by_uid.get(revision[0])
        return known.graft if known and known.revision == revision else None

    def grafts_in(self, namespace: str) -> list[Graft]:
        # Copied in one step, as the caller may be in a thread while the watch goes on.
        stored = list(self.stored.values())
        return [item.graft for item in stored if item.graft and item.namespace == namespace]

    def _grafts(self) -> list[Graft]:
        return [
            item.graft for item in self.stored.values() if item.graft and item.namespace not in self.excluded
        ]

    def _labels(self, namespace: str | None) -> Mapping[str, str] | None:
        return self._namespaces.items.get(("", namespace or ""))

    def _read(self, obj: Obj) -> StoredGraft:
        return read_stored(obj, self.stored.get(key_of(obj)), allow_unknown_fields=self.allow_unknown_fields)

    def _store(self, key: CacheKey, old: StoredGraft | None, new: StoredGraft | None) -> None:
        for item, change in ((old, -1), (new, 1)):
            if item:
                LOADED.labels("valid" if item.graft else "invalid").inc(change)
        if old and (new is None or new.uid != old.uid):
            del self.stored[key], self._by_uid[old.uid]
            self._deleted.append(old.uid)
        if new:
            self.stored[key] = self._by_uid[new.uid] = new
        if old and new and old.revision == new.revision:
            self._tell(lambda listener: listener.status_changed(key))
            return
        self._catalog_is_stale = True
        graft = new.graft if new and new.namespace not in self.excluded else None
        needs_configs = graft and graft.target is not TargetMode.ON_REQUEST and reads_configs(graft)
        self._configs.want(key, bool(needs_configs))
        self._tell(lambda listener: listener.graft_changed(key))

    def _learn(self, features: Features) -> None:
        sidecars = features.sidecars
        known = (self._facts.native_sidecars, self._facts.kube_version)
        changed = (sidecars.native, features.version) != known
        self._facts = structs.replace(
            self._facts,
            native_sidecars=sidecars.native,
            sidecar_reason=sidecars.reason,
            kube_version=features.version,
        )
        self.match_conditions = features.match_conditions
        if changed or not self._features_known.is_set():
            log.info("looked at the cluster", native_sidecars=sidecars.native, reason=sidecars.reason)
            self._features_known.set()
            self._tell(lambda listener: listener.facts_changed(""))

    def _tell(self, message: Callable[[Listener], None]) -> None:
        for listener in self.listeners:
            message(listener)
