"""Asking the server which resources it has."""

from podgraft.cluster.client import Client
from podgraft.cluster.errors import NotFoundError
from podgraft.cluster.resources import Resource, api_path
from podgraft.cluster.transport import HttpRequest


async def serves(client: Client, resource: Resource) -> bool:
    """Whether the cluster has the resource at all. Every user may ask this."""
    version = resource.api_version
    request = HttpRequest(f"list the resources of {version}", "GET", api_path(version))
    try:
        entries = (await client.transport.json(request)).get("resources") or ()
    except NotFoundError:
        return False
    return any(entry["name"] == resource.plural for entry in entries)
