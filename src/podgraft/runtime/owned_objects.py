"""Objects that a server makes for itself, and that must go when it is uninstalled."""

from podgraft.cluster.client import Client
from podgraft.cluster.resources import CLUSTER_ROLES, Resource
from podgraft.kube.objects import Obj


async def find_or_create(
    client: Client, resource: Resource, name: str, namespace: str | None, owner: str | None = None
) -> Obj:
    """The object, made empty if it is absent.

    `owner` names a ClusterRole of the installation. When that is deleted, the garbage collector deletes
    this too, with no hook or finalizer that could get stuck.
    """
    if found := await client.find(resource, name, namespace):
        return found
    metadata: Obj = {"name": name, "labels": {"app.kubernetes.io/managed-by": "podgraft"}}
    if namespace:
        metadata["namespace"] = namespace
    if owner:
        uid = (await client.get(CLUSTER_ROLES, owner))["metadata"]["uid"]
        reference = {"apiVersion": CLUSTER_ROLES.api_version, "kind": CLUSTER_ROLES.kind}
        metadata["ownerReferences"] = [reference | {"name": owner, "uid": uid}]
    # Unlike a POST, an apply carries the name, so RBAC can grant `create` for this one object.
    empty = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return await client.apply(resource, empty)
