"""Reads what a namespace demands of new pods, for one command. Every right that this takes is optional."""

import asyncio
from collections.abc import Collection

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import NAMESPACE_RULES, Resource
from podgraft.diagnose.wording import some
from podgraft.kube.admission.namespace_rules import KNOWN_BY_NAME, NamespaceRules, demands_of, rules_from
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj


class NamespaceRulesReader:
    """Lists each kind once for each namespace."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # The specs by name, or None where the list is forbidden.
        self._listed: dict[tuple[Resource, str | None], dict[str, Obj] | None] = {}
        self._reported: set[Resource] = set()
        self._lock = asyncio.Lock()

    async def read(self, namespace: str, kinds: Collection[str]) -> tuple[NamespaceRules, list[Finding]]:
        """The rules that objects of these kinds make, and a note the first time that a kind is forbidden."""
        async with self._lock:
            found = {
                each: await self._list(each, namespace) for each in NAMESPACE_RULES if each.kind in kinds
            }
        rules = rules_from({each.kind: specs for each, specs in found.items() if specs is not None})
        unread = [each for each, specs in found.items() if specs is None and each not in self._reported]
        self._reported.update(unread)
        message = f"Whether the new pods fit was not checked: that takes `list` on {some(map(str, unread))}."
        return rules, [Finding(Code.NOT_CHECKED, Severity.NOTE, "", "", message)] * bool(unread)

    async def _list(self, resource: Resource, namespace: str) -> dict[str, Obj] | None:
        key = resource, namespace if resource.namespaced else None
        if key not in self._listed:
            try:
                objects = await self._client.list(*key, metadata_only=resource.kind in KNOWN_BY_NAME)
            except ForbiddenError:
                self._listed[key] = None
            else:
                self._listed[key] = {obj["metadata"]["name"]: demands_of(obj) for obj in objects}
        return self._listed[key]
