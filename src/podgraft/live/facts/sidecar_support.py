"""Asking a cluster whether it runs native sidecars. Nothing here writes: the rest is dry runs."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, UnauthorizedError, UnavailableError
from podgraft.cluster.resources import NODES, PODS, resource_of
from podgraft.engine.classic import MARKER
from podgraft.engine.classic.support import DryRun, SidecarSupport, cluster_support
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE, NativeSidecars
from podgraft.kube.fields.patch import format_pointer
from podgraft.kube.objects import TARGET_KINDS, Obj, dig, display_name, pod_template, template_path

T = TypeVar("T")

_PROBE = "podgraft-sidecar-probe"
# Their pods cannot be changed, so a dry run of a change shows nothing.
_PATCHABLE_KINDS = frozenset(TARGET_KINDS) - {"Pod", "Job"}
_AMOUNTS = {"cpu": "100m", "memory": "64Mi"}
# For a namespace whose workloads we don't know: it passes a quota and the `restricted` level.
_PLAIN_CONTAINER = {
    "name": "app",
    "image": DEFAULT_HELPER_IMAGE,
    "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS},
    "securityContext": {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


class _Versions(NamedTuple):
    """The API server's version, each node's kubelet version, and what could not be read."""

    server: str | None
    kubelets: dict[str, str]
    unchecked: list[str]


async def probe_sidecar_support(
    client: Client, workload: Obj | None = None, *, namespace: str | None = None
) -> SidecarSupport:
    """The verdict for one workload, for any pod in a namespace or, with neither, from versions alone."""
    return await SidecarProber(client).support(workload, namespace=namespace)


def is_probe_pod(obj: Obj) -> bool:
    """Whether a Pod under admission is our own question. Believe it only of a dry run."""
    return bool(dig(obj, "metadata", "generateName") == f"{_PROBE}-")


class SidecarProber:
    """Keeps the verdicts of one command. Callers who ask at the same time share one probe."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._probes: dict[Hashable, asyncio.Task[Any]] = {}

    async def support(self, workload: Obj | None = None, *, namespace: str | None = None) -> SidecarSupport:
        """A check that is denied is reported in the verdict. A cluster out of reach raises AccessError."""
        if workload is not None:
            namespace = dig(workload, "metadata", "namespace") or namespace or self._client.namespace
        key = (namespace, display_name(workload) if workload else None)
        return await self._shared(key, lambda: self._probe(workload, namespace))

    async def _shared(self, key: Hashable, probe: Callable[[], Awaitable[T]]) -> T:
        if key not in self._probes:
            self._probes[key] = asyncio.ensure_future(probe())
            self._probes[key].add_done_callback(lambda done: self._forget_failure(key, done))
        # One caller that gives up must not cancel the probe for the others.
        result: T = await asyncio.shield(self._probes[key])
        return result

    def _forget_failure(self, key: Hashable, task: asyncio.Future[Any]) -> None:
        if task.cancelled() or task.exception():
            del self._probes[key]

    async def _probe(self, workload: Obj | None, namespace: str | None) -> SidecarSupport:
        server, kubelets, unread = await self._shared("versions", self._versions)
        by_version = cluster_support(server, kubelets, unchecked=unread)
        if namespace is None or by_version.native is NativeSidecars.NO:
            return by_version
        unchecked = [*unread]
        of_workload = of_pod = None
        # Another project's kind is not asked: if its schema drops the field, the strict write fails.
        if workload and dig(workload, "metadata", "uid") and workload["kind"] in _PATCHABLE_KINDS:
            question = "whether the workload keeps restartPolicy"
            of_workload = await _ask(question, self._try_workload(workload, namespace), unchecked)
        if of_workload is not DryRun.LOST:
            question = "whether a webhook strips restartPolicy from Pods"
            of_pod = await _ask(question, self._try_pod(workload, namespace), unchecked)
        unknown = DryRun.UNKNOWN
        return cluster_support(server, kubelets, of_workload or unknown, of_pod or unknown, unchecked)

    async def _versions(self) -> _Versions:
        unchecked: list[str] = []
        version = await _ask("the API server's version", self._client.version(), unchecked)
        kubelets = await _ask("whether every kubelet is 1.29 or later", self._kubelets(), unchecked)
        return _Versions(dig(version, "gitVersion"), kubelets or {}, unchecked)

    async def _kubelets(self) -> dict[str, str]:
        return {
            node["metadata"]["name"]: dig(node, "status", "nodeInfo", "kubeletVersion") or ""
            async for page in self._client.pages(NODES)
            for node in page.items
        }

    async def _try_workload(self, workload: Obj, namespace: str) -> DryRun:
        spec = dig(pod_template(workload), "spec") or {}
        pointer = format_pointer((*(template_path(workload) or ()), "spec", "initContainers"))
        patch = [
            {"op": "add", "path": pointer, "value": [*(spec.get("initContainers") or ()), _sidecar(spec)]}
        ]
        resource, name = resource_of(workload), workload["metadata"]["name"]
        return await _fate(self._client.patch(resource, name, namespace, patch, dry_run=True, warnings=[]))

    async def _try_pod(self, workload: Obj | None, namespace: str) -> DryRun:
        return await _fate(self._client.create(PODS, _pod(workload), namespace, dry_run=True, warnings=[]))


async def _ask(question: str, answer: Awaitable[T], unchecked: list[str]) -> T | None:
    try:
        return await answer
    except (UnauthorizedError, UnavailableError):
        raise
    except ApiError as error:
        unchecked.append(f"could not check {question}: {error.message}")
        return None


async def _fate(dry_run: Awaitable[Obj]) -> DryRun:
    try:
        admitted = await dry_run
    except ApiError as error:
        # A native sidecar that the workload has already: its probe is invalid once the field is gone.
        if "without restartPolicy=Always" in error.message:
            return DryRun.LOST
        raise
    for container in dig(pod_template(admitted), "spec", "initContainers") or ():
        if container["name"] == _PROBE:
            return DryRun.KEPT if container.get("restartPolicy") == "Always" else DryRun.LOST
    return DryRun.UNKNOWN


def _sidecar(spec: Obj) -> Obj:
    """Modelled on the app, so that it passes the quotas and policies that the app passes."""
    app = (spec.get("containers") or [_PLAIN_CONTAINER])[0]
    borrowed = {field: app[field] for field in ("image", "resources", "securityContext") if field in app}
    return {"name": _PROBE, **borrowed, "restartPolicy": "Always"}


def _pod(workload: Obj | None) -> Obj:
    """Like the workload's own pods, since webhooks go by labels, annotations and the service account."""
    template = (pod_template(workload) if workload else None) or {}
    spec = {"containers": [_PLAIN_CONTAINER], **(template.get("spec") or {})}
    spec.pop("ephemeralContainers", None)
    claims = [dig(claim, "metadata", "name") for claim in dig(workload, "spec", "volumeClaimTemplates") or ()]
    volumes = [volume for volume in spec.get("volumes") or () if volume["name"] not in claims]
    volumes += [{"name": name, "emptyDir": {}} for name in claims]
    annotations = dig(template, "metadata", "annotations") or {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": f"{_PROBE}-",
            "labels": dig(template, "metadata", "labels"),
            "annotations": {key: value for key, value in annotations.items() if key != MARKER},
        },
        "spec": {
            **spec,
            "initContainers": [*(spec.get("initContainers") or ()), _sidecar(spec)],
            "volumes": volumes,
        },
    }
