"""Watches what each namespace demands of new pods, so that a review can ask without an API call."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.resources import NAMESPACE_RULES, Resource
from podgraft.kube.admission.namespace_rules import KNOWN_BY_NAME, NamespaceRules, demands_of, rules_from
from podgraft.kube.objects import Obj
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.runtime.tasks import background


class NamespaceRuleWatches:
    """`on_change(namespace)` gets "" for all. A kind that podgraft may not read demands nothing."""

    def __init__(self, client: Client, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._caches: list[Informer[Obj]] = [
            Informer(
                client,
                resource,
                demands_of,
                metadata_only=resource.kind in KNOWN_BY_NAME,
                on_change=partial(self._changed, resource),
                on_denied=self._rebuild_all,
            )
            for resource in NAMESPACE_RULES
        ]
        # By kind, then by namespace ("" for a kind that has none), then by name.
        self._specs: dict[str, dict[str, dict[str, Obj]]] = {each.kind: {} for each in NAMESPACE_RULES}
        # Worked out ahead, for each namespace that has objects, and under "" for any other.
        self._rules: dict[str, NamespaceRules] = {"": NamespaceRules()}
        self.loaded = asyncio.Event()

    @property
    def unreadable(self) -> list[str]:
        return [cache.resource.kind for cache in self._caches if cache.denied]

    def of(self, namespace: str) -> NamespaceRules:
        return self._rules.get(namespace) or self._rules[""]

    async def run(self) -> NoReturn:
        async with background(*(cache.run() for cache in self._caches)):
            for cache in self._caches:
                await cache.answered.wait()
            self.loaded.set()
            self._rebuild_all()
            await asyncio.Future()
        raise AssertionError("the watches end only by being cancelled")

    def _changed(self, resource: Resource, key: CacheKey, old: Obj | None, new: Obj | None) -> None:
        namespace, name = key
        by_namespace = self._specs[resource.kind]
        if new is None:
            del by_namespace[namespace][name]
            if not by_namespace[namespace]:
                del by_namespace[namespace]
        else:
            by_namespace.setdefault(namespace, {})[name] = new
        if not namespace:
            self._rebuild_all()
        elif self.loaded.is_set():
            self._rules[namespace] = self._build(namespace)
            if not any(namespace in each for each in self._specs.values()):
                del self._rules[namespace]
            self._on_change(namespace)

    def _rebuild_all(self) -> None:
        if self.loaded.is_set():
            namespaces = {"", *(namespace for each in self._specs.values() for namespace in each)}
            self._rules = {namespace: self._build(namespace) for namespace in namespaces}
            self._on_change("")

    def _build(self, namespace: str) -> NamespaceRules:
        readable = (cache.resource for cache in self._caches if not cache.denied)
        return rules_from(
            {r.kind: self._specs[r.kind].get(namespace if r.namespaced else "", {}) for r in readable}
        )
