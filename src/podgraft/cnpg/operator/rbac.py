"""Keeps a Role and RoleBinding for each Cluster, with only the rights that its sidecars need."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from podgraft.cluster.client import Client
from podgraft.cluster.resources import Resource
from podgraft.cnpg.archive import Archive
from podgraft.cnpg.stores import ARCHIVE, CLUSTERS, DRILL_LABEL, Role, StoreRef
from podgraft.kube.objects import Obj, dig

_GROUP = "rbac.authorization.k8s.io"
ROLES = Resource(f"{_GROUP}/v1", "Role", "roles")
ROLE_BINDINGS = Resource(f"{_GROUP}/v1", "RoleBinding", "rolebindings")


def rules(
    stores: Mapping[Role, StoreRef],
    archives: Iterable[Archive],
    kept: Iterable[Obj] = (),
    drill: bool = False,
) -> list[Obj]:
    # A rule comes into being with its first name, since one without names would reach every object.
    names: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for rule in kept:
        for name in rule.get("resourceNames") or ():
            names[rule["apiGroups"][0], rule["resources"][0], rule["verbs"][0]].add(name)
    for role, store in stores.items():
        resource = store.kind.resource
        names[resource.group, resource.plural, "get"].add(store.name)
        # A recovery notes in its source's conditions whether it was refused. A drill leaves no trace.
        if role is Role.OWN or (role is Role.RECOVERY and store.kind == ARCHIVE and not drill):
            names[resource.group, f"{resource.plural}/status", "patch"].add(store.name)
    for archive in archives:
        for reference in archive.references:
            if reference.name:
                names["", f"{reference.kind.lower()}s", "get"].add(reference.name)
    return [
        {"apiGroups": [group], "resources": [plural], "verbs": [verb], "resourceNames": sorted(found)}
        for (group, plural, verb), found in sorted(names.items())
    ]


async def grant(
    client: Client, cluster: Obj, stores: Mapping[Role, StoreRef], archives: Iterable[Archive], *, whole: bool
) -> None:
    """`whole` says that every store could be read. If not, no right is taken away: it may still be in use."""
    role = await read_owned(client, ROLES, cluster)
    current = role.get("rules") or []
    drill = bool(dig(cluster, "metadata", "labels", DRILL_LABEL))
    wanted = rules(stores, archives, () if whole else current, drill)
    if wanted != current:
        await write_owned(client, ROLES, role | {"rules": wanted})
    binding = await read_owned(client, ROLE_BINDINGS, cluster)
    account = dig(cluster, "spec", "serviceAccountName") or cluster["metadata"]["name"]
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": cluster["metadata"]["namespace"]}]
    if wanted and binding.get("subjects") != subjects:
        reference = {"apiGroup": _GROUP, "kind": ROLES.kind, "name": role["metadata"]["name"]}
        await write_owned(client, ROLE_BINDINGS, binding | {"roleRef": reference, "subjects": subjects})


async def read_owned(client: Client, resource: Resource, cluster: Obj) -> Obj:
    """The Cluster's Role or RoleBinding. Blank if absent, or left by an earlier Cluster of that name."""
    name, namespace, uid = (cluster["metadata"][key] for key in ("name", "namespace", "uid"))
    owner = {"apiVersion": CLUSTERS.api_version, "kind": CLUSTERS.kind, "name": name, "uid": uid}
    metadata = {
        # CloudNativePG names a Role after each Cluster. No such name has a colon, so these never collide.
        "name": f"podgraft:cnpg:{name}",
        "namespace": namespace,
        "labels": {"app.kubernetes.io/managed-by": "podgraft"},
        "ownerReferences": [owner | {"controller": True}],
    }
    if found := await client.find(resource, metadata["name"], namespace):
        if any(other["uid"] == uid for other in found["metadata"].get("ownerReferences", ())):
            return found
        metadata["resourceVersion"] = found["metadata"]["resourceVersion"]
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}


async def write_owned(client: Client, resource: Resource, obj: Obj) -> None:
    """Raises ConflictError if another replica wrote since `read_owned`."""
    exists = "resourceVersion" in obj["metadata"]
    await (client.update(resource, obj) if exists else client.create(resource, obj))
