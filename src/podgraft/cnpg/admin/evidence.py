"""Reads a Cluster, its store object and its events from the API server."""

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import EVENTS, PODS
from podgraft.cnpg.admin.archiving_rules import ArchivingEvidence
from podgraft.cnpg.stores import CLUSTERS, Role, stores_of
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.kube.syntax.names import bad_subdomain

CLUSTER_LABEL = "cnpg.io/cluster"
_KIND_NAMES = ("cluster", "clusters", "cluster.postgresql.cnpg.io", "clusters.postgresql.cnpg.io")


def cluster_named_by(target: str) -> str | None:
    """NAME, if `target` is `cluster/NAME`."""
    kind, slash, name = target.partition("/")
    return name if slash and kind.lower() in _KIND_NAMES else None


async def read_cluster(client: Client, target: str) -> Obj:
    """`target` is NAME or cluster/NAME."""
    name = cluster_named_by(target) or target
    if problem := bad_subdomain(name):
        raise InputError(f"the Cluster's name {problem}")
    cluster = await client.find(CLUSTERS, name, client.namespace)
    if cluster is None:
        listing = kubectl(None, "get", "clusters.postgresql.cnpg.io", "-A")
        raise InputError(f"there is no CloudNativePG Cluster {client.namespace}/{name}; see {listing}")
    return cluster


async def pods_of(client: Client, cluster: Obj) -> list[Obj]:
    """Its instances, and the pods of its Jobs."""
    metadata = cluster["metadata"]
    return await client.list(PODS, metadata["namespace"], labels=f"{CLUSTER_LABEL}={metadata['name']}")


async def events_of(client: Client, cluster: Obj) -> tuple[Obj, ...]:
    metadata = cluster["metadata"]
    return tuple(
        await client.list(EVENTS, metadata["namespace"], fields=f"involvedObject.uid={metadata['uid']}")
    )


async def read_evidence(client: Client, cluster: Obj) -> ArchivingEvidence:
    evidence = ArchivingEvidence(cluster)
    try:
        if ref := stores_of(cluster).get(Role.OWN):
            evidence = evidence._replace(ref=ref)
            store = await client.find(ref.kind.resource, ref.name, cluster["metadata"]["namespace"])
            if store is None:
                raise InputError(f"{ref.kind.kind} {ref.name} does not exist, so no WAL can be archived")
            evidence = evidence._replace(store=store)
        if not dig(cluster, "status", "currentPrimary"):
            evidence = evidence._replace(events=await events_of(client, cluster))
    except InputError as error:
        found = Finding(
            Code.ARCHIVING_FAILING, Severity.ERROR, display_name(cluster), "spec.plugins", str(error)
        )
        return evidence._replace(read_findings=(found,))
    except ForbiddenError as error:
        return evidence._replace(read_findings=(_not_checked(cluster, error),))
    return evidence


async def read_evidence_for_pod(client: Client, pod: Obj) -> ArchivingEvidence | None:
    """None unless the pod belongs to a Cluster."""
    name, namespace = dig(pod, "metadata", "labels", CLUSTER_LABEL), pod["metadata"]["namespace"]
    # A Pooler's pods carry the label too.
    if not name or dig(pod, "metadata", "labels", "cnpg.io/poolerName"):
        return None
    try:
        cluster = await client.find(CLUSTERS, name, namespace)
    except ForbiddenError as error:
        unread = {"kind": CLUSTERS.kind, "metadata": {"name": name, "namespace": namespace}}
        return ArchivingEvidence(unread, read_findings=(_not_checked(unread, error),))
    return await read_evidence(client, cluster) if cluster else None


def _not_checked(cluster: Obj, error: ForbiddenError) -> Finding:
    message = f"archiving was not wholly checked: {error}"
    return Finding(Code.NOT_CHECKED, Severity.NOTE, display_name(cluster), "", message)
