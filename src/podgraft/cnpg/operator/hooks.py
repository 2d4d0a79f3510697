"""The two services that the CloudNativePG operator calls while it reconciles a Cluster."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

import grpc
import msgspec
from prometheus_client import Counter

from podgraft.cluster.client import Client, with_kind
from podgraft.cluster.errors import ConflictError
from podgraft.cluster.resources import NAMESPACES
from podgraft.cnpg.operator import rbac
from podgraft.cnpg.operator.archiver import archiver_graft
from podgraft.cnpg.operator.bootstrap import reach_sidecar, recovers_in_pod
from podgraft.cnpg.operator.lifecycle import graft_object, is_evaluated, job_role, main_container
from podgraft.cnpg.operator.lookups import MissingError, fetch_archive, fetch_graft
from podgraft.cnpg.operator.settings import read_settings, warnings
from podgraft.cnpg.operator.sidecar_mode import pinned_mode
from podgraft.cnpg.protocol import operator_lifecycle_pb2 as lifecycle_pb
from podgraft.cnpg.protocol import reconciler_pb2 as reconciler_pb
from podgraft.cnpg.stores import CLUSTERS, Role
from podgraft.engine.graft.model import SidecarMode
from podgraft.engine.inputs import Facts, NativeSidecars
from podgraft.kube.codes import Code
from podgraft.kube.errors import AccessError, InputError, PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.runtime.events import Events
from podgraft.runtime.logs import Log

log = Log(__name__)
CALLS = Counter("podgraft_cnpg_lifecycle_calls", "Lifecycle hook calls, by how they ended.", ["result"])

Operation = lifecycle_pb.OperatorOperationType
Context = grpc.aio.ServicerContext[Any, Any]

_SUBSCRIPTIONS = {
    ("", "Pod"): (Operation.TYPE_EVALUATE, Operation.TYPE_CREATE),
    ("batch", "Job"): (Operation.TYPE_CREATE,),
}
# The operator gives up on a call after 30 s. Every reconcile waits for Pre, a failover too.
_LIFECYCLE_SECONDS = 25
_PRE_SECONDS = 5


class Images(NamedTuple):
    """The default images: of the sidecar, and of the helper that classic sidecars need."""

    sidecar: str
    helper: str


class LifecycleService:
    """Patches the Pods and Jobs that the operator is about to create, or to compare with running ones."""

    def __init__(
        self, client: Client, events: Events, images: Images, *, namespaced_cel: bool = False
    ) -> None:
        self._namespaced_cel = namespaced_cel
        self._client, self._events, self._images = client, events, images

    async def GetCapabilities(
        self, request: object, context: Context
    ) -> lifecycle_pb.OperatorLifecycleCapabilitiesResponse:
        reply = lifecycle_pb.OperatorLifecycleCapabilitiesResponse()
        for (group, kind), operations in _SUBSCRIPTIONS.items():
            types = [Operation(type=operation) for operation in operations]
            reply.lifecycle_capabilities.add(group=group, kind=kind, operation_types=types)
        return reply

    async def LifecycleHook(
        self, request: lifecycle_pb.OperatorLifecycleRequest, context: Context
    ) -> lifecycle_pb.OperatorLifecycleResponse:
        try:
            async with asyncio.timeout(_LIFECYCLE_SECONDS):
                patch = await self._patch(request)
        except (PodgraftError, TimeoutError) as error:
            # Never an empty patch: the operator would restart the database without its sidecar.
            reason = str(error) or f"the API server did not answer in {_LIFECYCLE_SECONDS} s"
            CALLS.labels("error").inc()
            log.warning("cannot graft", reason=reason)
            passing = isinstance(error, AccessError | TimeoutError)
            code = grpc.StatusCode.UNAVAILABLE if passing else grpc.StatusCode.FAILED_PRECONDITION
            await context.abort(code, reason)
        CALLS.labels("patched" if patch else "unchanged").inc()
        return lifecycle_pb.OperatorLifecycleResponse(json_patch=msgspec.json.encode(patch) if patch else b"")

    async def _patch(self, request: lifecycle_pb.OperatorLifecycleRequest) -> list[Obj]:
        obj = _decode(request.object_definition, "object_definition")
        kind = str(obj.get("apiVersion")).rpartition("/")[0], str(obj.get("kind"))
        # The operator caches subscriptions, and may still act on those of an earlier plugin version.
        if request.operation_type.type not in _SUBSCRIPTIONS.get(kind, ()):
            return []
        if dig(obj, "metadata", "uid"):
            return []
        cluster = _decode_cluster(request.cluster_definition)
        if is_evaluated(obj) and not recovers_in_pod(cluster, obj):
            return reach_sidecar(obj)
        try:
            return await self._graft(cluster, obj)
        except PodgraftError as error:
            # In its rollout check the operator only logs an error.
            await self._events.tell(cluster, [_cannot_graft(cluster, error)])
            raise

    async def _graft(self, cluster: Obj, obj: Obj) -> list[Obj]:
        client, namespace = self._client, cluster["metadata"]["namespace"]
        settings = read_settings(cluster)
        recovers = recovers_in_pod(cluster, obj)
        stores = settings.stores_for_recovering_pod() if recovers else settings.stores_for(job_role(obj))
        archives = [await fetch_archive(client, namespace, store) for store in stores or ()]
        grafts = [
            await fetch_graft(client, namespace, name, namespaced_cel=self._namespaced_cel)
            for name in settings.grafts
        ]
        mode, findings = SidecarMode.NATIVE, list[Finding]()
        if stores is not None or any(graft.has_sidecars for graft in grafts):
            mode, findings = await pinned_mode(client, cluster, settings.sidecar_mode, obj)
        classic = mode is SidecarMode.CLASSIC
        if classic and recovers and Role.RECOVERY in settings.stores:
            raise InputError(
                f"{display_name(cluster)}: this CloudNativePG recovers in an init container, which only a "
                "native sidecar can serve; mend what loses restartPolicy, and set sidecarMode: Native"
            )
        if stores is not None:
            image = settings.sidecar_image or self._images.sidecar
            grafts.append(archiver_graft(main_container(obj), archives, image, classic=classic))
        labels = annotations = None
        if any(graft.match.namespace_selector or graft.reads_namespace for graft in grafts):
            metadata = (await client.get(NAMESPACES, namespace))["metadata"]
            labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        facts = Facts(
            namespace=namespace,
            namespace_labels=labels,
            namespace_annotations=annotations,
            native_sidecars=NativeSidecars.NO if classic else NativeSidecars.YES,
            sidecar_reason=f"this Cluster's sidecarMode is pinned to {mode}",
            helper_image=self._images.helper,
            # The archiver's own graft fits every version.
            kube_version=await client.kube_version() if settings.grafts else None,
        )
        grafted = graft_object(obj, grafts, facts)
        # A graft written for the container postgres finds none in a Job, and that is no news.
        if job_role(obj) is None:
            findings += [found for found in grafted.findings if found.severity is Severity.WARNING]
        await self._events.tell(cluster, findings)
        return grafted.patch


class ReconcilerService:
    """Checks a Cluster's settings and keeps its Role. CloudNativePG calls no plugin's validation methods."""

    def __init__(self, client: Client, events: Events, *, namespaced_cel: bool = False) -> None:
        self._namespaced_cel = namespaced_cel
        self._client, self._events = client, events

    async def GetCapabilities(
        self, request: object, context: Context
    ) -> reconciler_pb.ReconcilerHooksCapabilitiesResult:
        reply = reconciler_pb.ReconcilerHooksCapabilitiesResult()
        reply.reconciler_capabilities.add(kind=reconciler_pb.ReconcilerHooksCapability.KIND_CLUSTER)
        return reply

    async def Pre(
        self, request: reconciler_pb.ReconcilerHooksRequest, context: Context
    ) -> reconciler_pb.ReconcilerHooksResult:
        """Always lets the reconcile go on, since any other answer would also hold up a failover."""
        try:
            cluster = _decode_cluster(request.cluster_definition)
            if not dig(cluster, "metadata", "deletionTimestamp"):
                async with asyncio.timeout(_PRE_SECONDS):
                    await self._events.tell(cluster, await self._prepare(cluster))
        except TimeoutError:
            log.warning("the API server is slow; the Cluster's Role may be out of date")
        except Exception:
            log.exception("cannot check a Cluster")
        return await self.Post(request, context)

    async def Post(self, request: object, context: Context) -> reconciler_pb.ReconcilerHooksResult:
        result = reconciler_pb.ReconcilerHooksResult
        return result(behavior=result.BEHAVIOR_CONTINUE)

    async def _prepare(self, cluster: Obj) -> list[Finding]:
        client, namespace = self._client, cluster["metadata"]["namespace"]
        findings = warnings(cluster)
        try:
            settings = read_settings(cluster)
        except InputError as error:
            return [*findings, _cannot_graft(cluster, error)]
        archives, whole = [], True
        for role, store in settings.stores.items():
            try:
                archives.append(await fetch_archive(client, namespace, store))
            except PodgraftError as error:
                # The store that a Cluster once came from may be gone. A recovery Job would report that.
                if not (role is Role.RECOVERY and isinstance(error, MissingError)):
                    findings.append(_cannot_graft(cluster, error))
                    whole = False
        for name in settings.grafts:
            try:
                await fetch_graft(client, namespace, name, namespaced_cel=self._namespaced_cel)
            except PodgraftError as error:
                findings.append(_cannot_graft(cluster, error))
        try:
            # On a conflict, another replica has just done the same.
            with suppress(ConflictError):
                await rbac.grant(client, cluster, settings.stores, archives, whole=whole)
        except PodgraftError as error:
            fix = "the sidecars may be unable to read their store"
            findings.append(
                Finding(Code.MISSING_RBAC, Severity.ERROR, display_name(cluster), "", str(error), fix)
            )
        return findings


def _cannot_graft(cluster: Obj, error: Exception) -> Finding:
    consequence = "no instance is created or rolled out meanwhile"
    return Finding(
        Code.CANNOT_GRAFT, Severity.ERROR, display_name(cluster), "spec.plugins", str(error), consequence
    )


def _decode(data: bytes, field: str) -> Obj:
    try:
        return msgspec.json.decode(data, type=Obj)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{field} is not a JSON object: {error}") from error


def _decode_cluster(data: bytes) -> Obj:
    cluster = _decode(data, "cluster_definition")
    for key in ("name", "namespace", "uid"):
        if not isinstance(dig(cluster, "metadata", key), str):
            raise InputError(f"cluster_definition has no metadata.{key}")
    # The operator's client leaves the kind out of what it has read.
    return with_kind(cluster, CLUSTERS)
