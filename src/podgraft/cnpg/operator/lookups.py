"""Reads the stores and grafts that a Cluster names from the API server.

Each is read afresh: two replicas with caches of different ages would answer differently, and
CloudNativePG would restart a database back and forth between them.
"""

from podgraft.cluster.client import Client
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS
from podgraft.cnpg.archive import Archive, read_archive
from podgraft.cnpg.stores import StoreRef
from podgraft.delivery.stored import refuse_namespaced_cel
from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.engine.graft.parse import parse_stored_graft
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.errors import InputError
from podgraft.kube.objects import display_name


class MissingError(InputError):
    """A Cluster names an object that does not exist."""


async def fetch_archive(client: Client, namespace: str, store: StoreRef) -> Archive:
    found = await client.find(store.kind.resource, store.name, namespace)
    if found is None:
        raise MissingError(
            f"{store.kind.kind}/{namespace}/{store.name} does not exist: "
            f"create it, or correct the plugin parameter {store.kind.parameter}"
        )
    return read_archive(found)


async def fetch_graft(client: Client, namespace: str, name: str, *, namespaced_cel: bool = False) -> Graft:
    found = await client.find(GRAFTS, name, namespace) or await client.find(CLUSTER_GRAFTS, name)
    if found is None:
        raise MissingError(
            f"neither Graft/{namespace}/{name} nor ClusterGraft/{name} exists: "
            "create one, or correct the plugin parameter grafts"
        )
    try:
        graft = parse_stored_graft({"spec": {}} | found)
        if not namespaced_cel:
            refuse_namespaced_cel(graft)
    except GraftError as error:
        raise InputError(f"{display_name(found)}: {error}") from error
    if graft.target is not TargetMode.ON_REQUEST:
        raise InputError(
            f"{display_name(found)} is named in the plugin parameter grafts: give it target: OnRequest"
        )
    return graft
