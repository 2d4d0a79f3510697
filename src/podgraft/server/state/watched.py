"""The view that every replica keeps of its cluster, by watches."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from msgspec import structs
from prometheus_client import Gauge

from podgraft.cluster.client import Client
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS, NAMESPACES
from podgraft.delivery.stored import Catalog, StoredGraft, names_configs, parse_revision, read_stored
from podgraft.engine.graft.model import FailurePolicy, Graft, Source, TargetMode
from podgraft.engine.inputs import Facts
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.kube.admission.namespace_rules import NamespaceRules
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.objects import Obj
from podgraft.kube.ownership.declared import LAST_APPLIED
from podgraft.runtime.informer import CacheKey, Informer, key_of
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background
from podgraft.server.state.config_digests import ConfigWatches
from podgraft.server.state.features import Features, follow_features
from podgraft.server.state.namespace_rules import NamespaceRuleWatches
from podgraft.server.state.static import NamespaceMetadata, View

log = Log(__name__)
LOADED = Gauge("podgraft_grafts", "Grafts and ClusterGrafts in the cluster.", ["state"])


class Listener:
    """Is called when something in the view changes. A namespace of "" stands for all."""

    def graft_changed(self, key: CacheKey) -> None:
        """Its spec: it is new, edited or gone."""

    def status_changed(self, key: CacheKey) -> None: ...

    def serving_changed(self, key: CacheKey) -> None:
        """Admission now serves other revisions of it, though its spec is the same."""

    def facts_changed(self, namespace: str) -> None: ...

    def config_changed(self, namespace: str, ref: ConfigRef | None) -> None:
        """None stands for any."""


class ClusterView(View):
    """The stored grafts, and the facts about namespaces and the cluster that plans need."""

    source = Source.CONTROLLER

    def __init__(
        self,
        client: Client,
        facts: Facts,
        excluded: Collection[str],
        *,
        allow_unknown_fields: bool,
        read_secrets: bool,
        namespaced_cel: bool = False,
    ) -> None:
        super().__init__((), facts, excluded, allow_unknown_fields=allow_unknown_fields)
        self.reads_secrets = read_secrets
        self.namespaced_cel = namespaced_cel
        self.stored: dict[CacheKey, StoredGraft] = {}
        self.listeners: list[Listener] = []
        self._client = client
        self._by_uid: dict[str, StoredGraft] = {}
        # A registration can name a graft for a moment after it is gone.
        self._deleted: deque[str] = deque(maxlen=1000)
        graft_caches = [
            Informer(client, resource, self._read, on_change=self._store, scheduler=self.scheduler)
            for resource in (GRAFTS, CLUSTER_GRAFTS)
        ]
        self._namespaces: Informer[NamespaceMetadata] = Informer(
            client,
            NAMESPACES,
            _read_namespace,
            metadata_only=True,
            on_change=lambda key, *_: self._tell(lambda listener: listener.facts_changed(key[1])),
        )
        self._caches: list[Informer[Any]] = [*graft_caches, self._namespaces]
        self._configs = ConfigWatches(
            client,
            read_secrets,
            lambda namespace, ref: self._tell(lambda listener: listener.config_changed(namespace, ref)),
        )
        self._namespace_rules = NamespaceRuleWatches(
            client, lambda namespace: self._tell(lambda listener: listener.facts_changed(namespace))
        )
        self._features_known = asyncio.Event()
        self._newest: Catalog | None = None

    @property
    def newest(self) -> Catalog:
        """Every graft as its spec is now, whatever admission serves. Not for use inside a job."""
        if self._newest is None:
            self._newest = Catalog(item.graft for item in self._in_scope() if item.graft)
        return self._newest

    @property
    def failed_at(self) -> float:
        """When a watch of grafts or namespaces last failed, in seconds since the epoch."""
        return max(cache.failed_at for cache in self._caches)

    @property
    def unreadable(self) -> list[str]:
        """The kinds of namespace rules that podgraft may not watch."""
        return self._namespace_rules.unreadable

    async def run(self) -> NoReturn:
        caches = [cache.run() for cache in self._caches]
        async with background(
            *caches, self._namespace_rules.run(), follow_features(self._client, self._learn)
        ):
            await self._configs.run()

    async def loaded(self) -> None:
        """Wait until a review can be answered as every other replica would."""
        for cache in self._caches:
            await cache.synced.wait()
        await self._features_known.wait()
        await self._namespace_rules.loaded.wait()
        await self._configs.caught_up()

    def configs(self, namespace: str, refs: Collection[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
        return self._configs.look_up(namespace, refs)

    def awaits_configs(self, graft: CacheKey) -> bool:
        return self._configs.is_listing(graft[0])

    def knows(self, namespace: str) -> bool:
        """Whether the watches have all that a plan for this namespace reads."""
        return ("", namespace) in self._namespaces.items and not self._configs.is_listing(namespace)

    def is_invalid(self, key: CacheKey) -> bool:
        stored = self.stored.get(key)
        return stored is not None and stored.graft is None

    def is_behind(self, namespace: str | None, spec_version: tuple[str, int] | None) -> bool:
        if namespace and ("", namespace) not in self._namespaces.items:
            return True
        if spec_version is None:
            return False
        known = self._by_uid.get(spec_version[0])
        return known.generation < spec_version[1] if known else spec_version[0] not in self._deleted

    def graft_at(self, spec_version: tuple[str, int]) -> Graft | None:
        known = self._by_uid.get(spec_version[0])
        served = known.served.values() if known and known.spec_version == spec_version else ()
        return next((graft for graft in served if graft.failure_policy is FailurePolicy.FAIL), None)

    def grafts_in(self, namespace: str) -> list[Graft]:
        # Copied in one step, as the caller may be in a thread while the watch goes on.
        stored = list(self.stored.values())
        return [item.graft for item in stored if item.graft and item.namespace == namespace]

    def _in_scope(self) -> list[StoredGraft]:
        return [item for item in self.stored.values() if item.namespace not in self.excluded]

    def _build_catalog(self) -> Catalog:
        stored = self._in_scope()
        staged = (item for item in stored if item.serving.is_staged)
        return Catalog((graft for item in stored for graft in item.served.values()), staged)

    def _rules(self, namespace: str | None) -> NamespaceRules:
        return self._namespace_rules.of(namespace or "")

    def _namespace(self, namespace: str | None) -> NamespaceMetadata | None:
        return self._namespaces.items.get(("", namespace or ""))

    def _read(self, obj: Obj) -> StoredGraft:
        return read_stored(
            obj,
            self.stored.get(key_of(obj)),
            allow_unknown_fields=self.allow_unknown_fields,
            namespaced_cel=self.namespaced_cel,
        )

    def _store(self, key: CacheKey, old: StoredGraft | None, new: StoredGraft | None) -> None:
        for item, change in ((old, -1), (new, 1)):
            if item:
                LOADED.labels("valid" if item.graft else "invalid").inc(change)
        if old and (new is None or new.uid != old.uid):
            del self.stored[key], self._by_uid[old.uid]
            self._deleted.append(old.uid)
        if new:
            self.stored[key] = self._by_uid[new.uid] = new
        if old and new and old.spec_version == new.spec_version:
            self._tell(lambda listener: listener.status_changed(key))
            if old.serving != new.serving:
                self._catalog_is_stale = True
                self._tell(lambda listener: listener.serving_changed(key))
            return
        self._catalog_is_stale, self._newest = True, None
        self._configs.want(
            key, new is not None and new.namespace not in self.excluded and _needs_configs(new)
        )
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


def _needs_configs(stored: StoredGraft) -> bool:
    """Whether the newest revision, or one that may be served or rolled back to, depends on configuration."""
    if stored.graft is None:
        return False
    earlier = (
        parse_revision(stored, stored.delivery, name)
        for name in stored.delivery.specs
        if name not in stored.served
    )
    grafts = filter(None, (stored.graft, *stored.served.values(), *earlier))
    return any(
        g.target is not TargetMode.ON_REQUEST and (reads_configs(g) or names_configs(g)) for g in grafts
    )


def _read_namespace(namespace: Obj) -> NamespaceMetadata:
    metadata = namespace["metadata"]
    annotations = metadata.get("annotations") or {}
    return metadata.get("labels") or {}, {
        key: text for key, text in annotations.items() if key != LAST_APPLIED
    }
