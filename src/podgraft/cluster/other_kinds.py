"""Asks the API server for the resources of other projects' kinds, whose plural and version only it knows."""

import asyncio
from collections.abc import Callable

from podgraft.cluster.client import Client
from podgraft.cluster.discovery import api_groups, api_resources
from podgraft.cluster.errors import ApiError
from podgraft.cluster.resources import DISCOVERED, Resource
from podgraft.kube.objects import Obj
from podgraft.kube.other_kinds import KNOWN_KINDS

_GROUPS_AT_ONCE = 8


def unresolved(text: str) -> Resource | None:
    """A placeholder for `trainer.example.com` or `ksvc`, to give to `resolve`. None if it names no group."""
    for kind, known in KNOWN_KINDS.items():
        name = kind.partition(".")[0].lower()
        # Bare, these mean Kubernetes' own.
        own = () if name in ("service", "statefulset", "daemonset") else (name, f"{name}s")
        if text.lower() in (known.short_name, *own):
            text = kind
    name, _, group = text.partition(".")
    return Resource(f"{group.lower()}/", name, "") if name and "." in group else None


async def resolve(client: Client, resource: Resource) -> Resource | None:
    """The served resource that a placeholder stands for, by kind, plural or short name. Others stay."""
    if resource.plural:
        return resource
    # kubectl also takes a version ahead of the group.
    groups = (resource.group, resource.group.partition(".")[2])
    for group in await api_groups(client):
        if group["name"] in groups:
            for found, names in await _resources_of(client, group):
                if resource.kind.lower() in names:
                    return found
    return None


async def custom_resources(client: Client, on_failure: Callable[[str], None]) -> list[Resource]:
    """Every namespaced resource that is not Kubernetes' own. `on_failure` gets a group that is down."""
    limit = asyncio.Semaphore(_GROUPS_AT_ONCE)

    async def read(group: Obj) -> list[Resource]:
        try:
            async with limit:
                return [resource for resource, _ in await _resources_of(client, group)]
        except ApiError:
            on_failure(group["name"])
            return []

    groups = [g for g in await api_groups(client) if "." in g["name"] and not g["name"].endswith(".k8s.io")]
    return [resource for found in await asyncio.gather(*map(read, groups)) for resource in found]


async def _resources_of(client: Client, group: Obj) -> list[tuple[Resource, set[str]]]:
    """The resources that can be grafted, each with its names, in the most preferred version that has it."""
    found: dict[str, tuple[Resource, set[str]]] = {}
    for version in (entry["groupVersion"] for entry in group["versions"]):
        for entry in await api_resources(client, version):
            usable = entry["namespaced"] and {"list", "patch"} <= set(entry.get("verbs") or ())
            if usable and "/" not in entry["name"]:
                names = {entry["name"], entry["kind"].lower(), *(entry.get("shortNames") or ())}
                found.setdefault(entry["kind"], (Resource(version, entry["kind"], entry["name"]), names))
    DISCOVERED.update({f"{kind}.{group['name']}": resource for kind, (resource, _) in found.items()})
    return list(found.values())
