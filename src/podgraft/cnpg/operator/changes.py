"""Makes CloudNativePG reconcile a Cluster again when a graft or store that it names changes.

The operator watches neither, and leaves a healthy Cluster alone. So each Cluster carries a digest of
their generations as an annotation. Every replica computes the same, and none needs to lead.
"""

import asyncio
import hashlib
from typing import Any, NamedTuple, NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ConflictError, NotFoundError
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS, Resource
from podgraft.cluster.retry import retry_delay
from podgraft.cnpg.operator.settings import read_settings
from podgraft.cnpg.stores import CLUSTERS, STORE_KINDS
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background, wait_for_event

log = Log(__name__)

INPUTS = "podgraft.dev/inputs"

# Lets the replicas' watches catch up with each other, and gathers the changes of one `kubectl apply`.
_SETTLE_SECONDS = 0.5


class _ClusterInputs(NamedTuple):
    """The grafts and stores that a Cluster names, and the digest of them that it carries now."""

    objects: tuple[tuple[Resource, CacheKey], ...]
    noted: str | None


def _inputs_of(cluster: Obj) -> _ClusterInputs | None:
    try:
        settings = read_settings(cluster)
    except InputError:
        # Mending it changes the Cluster, which the operator does notice.
        return None
    namespace = cluster["metadata"]["namespace"]
    objects = [(store.kind.resource, (namespace, store.name)) for store in settings.stores.values()]
    for name in settings.grafts:
        objects += [(GRAFTS, (namespace, name)), (CLUSTER_GRAFTS, ("", name))]
    return (
        _ClusterInputs(tuple(objects), dig(cluster, "metadata", "annotations", INPUTS)) if objects else None
    )


def _version(obj: Obj) -> str:
    """Unlike the resourceVersion, this stays when only the status changes."""
    return f"{obj['metadata']['uid']}/{obj['metadata'].get('generation')}"


class ChangeAnnouncer:
    """Watches Clusters, grafts and stores, and keeps each Cluster's digest up to date."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._changed = asyncio.Event()
        self._clusters = Informer(client, CLUSTERS, _inputs_of, optional=True, on_change=self._wake)
        self._versions = {
            resource: Informer(
                client, resource, _version, metadata_only=True, optional=True, on_change=self._wake
            )
            for resource in (GRAFTS, CLUSTER_GRAFTS, *(kind.resource for kind in STORE_KINDS))
        }

    async def run(self) -> NoReturn:
        caches: list[Informer[Any]] = [self._clusters, *self._versions.values()]
        async with background(*(cache.run() for cache in caches)):
            for cache in caches:
                await cache.synced.wait()
            failures = 0
            while True:
                await asyncio.sleep(_SETTLE_SECONDS)
                self._changed.clear()
                announced = [await self._announce(*item) for item in list(self._clusters.items.items())]
                failures = 0 if all(announced) else failures + 1
                await wait_for_event(self._changed, retry_delay(failures, 60) if failures else 3600)

    def _wake(self, *_: object) -> None:
        self._changed.set()

    async def _announce(self, cluster: CacheKey, uses: _ClusterInputs) -> bool:
        versions = [self._versions[resource].items.get(key, "") for resource, key in uses.objects]
        digest = hashlib.sha256(" ".join(versions).encode()).hexdigest()[:16]
        if digest == uses.noted:
            return True
        namespace, name = cluster
        try:
            await self._client.patch(
                CLUSTERS, name, namespace, {"metadata": {"annotations": {INPUTS: digest}}}
            )
        except (NotFoundError, ConflictError):
            return True
        except PodgraftError as error:
            log.warning("cannot announce a change", cluster=f"{namespace}/{name}", reason=str(error))
            return False
        return True
