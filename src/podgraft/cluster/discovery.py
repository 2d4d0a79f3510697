"""Asks the server which resources it has."""

from podgraft.cluster.client import Client
from podgraft.cluster.errors import NotFoundError
from podgraft.cluster.resources import Resource, api_path
from podgraft.cluster.transport import HttpRequest
from podgraft.kube.objects import Obj


async def serves(client: Client, resource: Resource) -> bool:
    """Whether the cluster has the resource at all. Every user may ask this."""
    entries = await api_resources(client, resource.api_version)
    return any(entry["name"] == resource.plural for entry in entries)


async def api_groups(client: Client) -> list[Obj]:
    answer = await client.transport.json(HttpRequest("list the API groups", "GET", "/apis"))
    return answer.get("groups") or []


async def api_resources(client: Client, api_version: str) -> list[Obj]:
    """The server's entries for one version of a group, or none if it lacks that."""
    request = HttpRequest(f"list the resources of {api_version}", "GET", api_path(api_version))
    try:
        return (await client.transport.json(request)).get("resources") or []
    except NotFoundError:
        return []
