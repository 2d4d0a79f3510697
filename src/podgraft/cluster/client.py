"""Gets, lists, writes and deletes Kubernetes objects, which stay raw mappings."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple, Self

import msgspec

from podgraft.cluster.errors import ApiError, ForbiddenError, GoneError, NotFoundError, UnreachableError
from podgraft.cluster.kubeconfig import Connection
from podgraft.cluster.resources import ACCESS_REVIEWS, PODS, Resource
from podgraft.cluster.transport import JSON, HttpRequest, Transport
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax.versions import Version, parse_version

FIELD_MANAGER = "podgraft"
PAGE_SIZE = 250
_EXEC_OUTPUT_LIMIT = 4 * 2**20
_STDOUT, _STDERR, _STATUS = b"\x01", b"\x02", b"\x03"

Warnings = list[str] | None


class Page(NamedTuple):
    """One page of a list, and the resourceVersion from which a watch can follow it."""

    items: list[Obj]
    resource_version: str


class ExecResult(NamedTuple):
    """The exit status and output of a command that ran in a container."""

    status: int
    stdout: bytes
    stderr: bytes


def request_for(
    verb: str, resource: Resource, namespace: str | None, name: str | None = None, subresource: str = ""
) -> HttpRequest:
    """A GET whose description names the verb and the resource as a Role would."""
    what = f"{resource}/{subresource}" if subresource else str(resource)
    namespace = namespace if resource.namespaced else None
    if name is not None:
        what += f" {namespace}/{name}" if namespace else f" {name}"
    elif resource.namespaced:
        what += f" in namespace {namespace}" if namespace else " in all namespaces"
    return HttpRequest(f"{verb} {what}", "GET", resource.path(namespace, name, subresource))


def accept(metadata_only: bool, suffix: str = "") -> str:
    return f"{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1" if metadata_only else JSON


def with_kind(obj: Obj, resource: Resource) -> Obj:
    """Fill in `kind` and `apiVersion`, which list items lack and metadata-only answers give as another."""
    obj["apiVersion"], obj["kind"] = resource.api_version, resource.kind
    return obj


class Client:
    """Calls the Kubernetes API, with one method for each verb.

    A namespace of None means cluster-scoped or, in a list, all namespaces. Where a method takes `warnings`,
    the server's warnings are appended to it and not sent to `on_warning`.
    """

    def __init__(
        self, connection: Connection, on_warning: Callable[[str], None] | None = None, timeout: float = 30.0
    ) -> None:
        self.connection = connection
        self.namespace = connection.namespace
        self.transport = Transport(connection, on_warning, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.transport.close()

    async def get(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        subresource: str = "",
        metadata_only: bool = False,
    ) -> Obj:
        request = request_for("get", resource, namespace, name, subresource)
        obj = await self.transport.json(request._replace(accept=accept(metadata_only)))
        return with_kind(obj, resource) if metadata_only else obj

    async def find(
        self, resource: Resource, name: str, namespace: str | None = None, *, metadata_only: bool = False
    ) -> Obj | None:
        try:
            return await self.get(resource, name, namespace, metadata_only=metadata_only)
        except NotFoundError:
            return None

    async def pages(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        limit: int = PAGE_SIZE,
    ) -> AsyncIterator[Page]:
        """Each object once, a page at a time. Every page has the first one's resourceVersion."""
        request = request_for("list", resource, namespace)._replace(accept=accept(metadata_only, "List"))
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": limit, "continue": ""}
        version = ""
        while True:
            try:
                body = await self.transport.json(request._replace(params=params))
            except GoneError as error:
                # The snapshot expired under a slow reader. The server offers to go on from a newer one.
                if error.continuation in ("", params["continue"]):
                    raise
                params["continue"] = error.continuation
                continue
            version = version or dig(body, "metadata", "resourceVersion") or ""
            params["continue"] = dig(body, "metadata", "continue")
            yield Page([with_kind(item, resource) for item in body.pop("items", None) or ()], version)
            if not params["continue"]:
                return

    async def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> builtins.list[Obj]:
        pages = self.pages(resource, namespace, labels=labels, fields=fields, metadata_only=metadata_only)
        return [item async for page in pages for item in page.items]

    async def create(
        self,
        resource: Resource,
        obj: Obj,
        namespace: str | None = None,
        *,
        dry_run: bool = False,
        warnings: Warnings = None,
    ) -> Obj:
        namespace = namespace or dig(obj, "metadata", "namespace") or self.namespace
        request = request_for("create", resource, namespace)
        return await self.transport.json(_write(request, "POST", obj, dry_run), warnings)

    async def update(
        self,
        resource: Resource,
        obj: Obj,
        *,
        subresource: str = "",
        dry_run: bool = False,
        warnings: Warnings = None,
    ) -> Obj:
        request = self._request_about("update", resource, obj, subresource)
        return await self.transport.json(_write(request, "PUT", obj, dry_run), warnings)

    async def patch(
        self,
        resource: Resource,
        name: str,
        namespace: str | None,
        patch: Sequence[Obj] | Obj,
        *,
        subresource: str = "",
        dry_run: bool = False,
        warnings: Warnings = None,
        manager: str = FIELD_MANAGER,
        strict: bool = False,
    ) -> Obj:
        """A sequence is a JSON patch, and a mapping a merge patch.

        With `strict`, a field that the server does not know is an error, where it would be dropped.
        """
        request = request_for("patch", resource, namespace, name, subresource)
        style = "merge" if isinstance(patch, dict) else "json"
        request = request._replace(content_type=f"application/{style}-patch+json")
        params = {"fieldManager": manager, "fieldValidation": "Strict" if strict else ""}
        return await self.transport.json(_write(request, "PATCH", patch, dry_run, **params), warnings)

    async def apply(
        self, resource: Resource, obj: Obj, *, subresource: str = "", manager: str = FIELD_MANAGER
    ) -> Obj:
        """Server-side apply, forced: for objects that are podgraft's own."""
        request = self._request_about("patch", resource, obj, subresource)
        request = request._replace(content_type="application/apply-patch+yaml")
        return await self.transport.json(
            _write(request, "PATCH", obj, False, fieldManager=manager, force="true")
        )

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        uid: str | None = None,
        dry_run: bool = False,
    ) -> None:
        options = {"preconditions": {"uid": uid}, "dryRun": ["All"] if dry_run else []}
        request = request_for("delete", resource, namespace, name)
        await self.transport.read(request._replace(method="DELETE", body=options))

    async def evict(self, pod: Obj) -> None:
        """Raises TooManyRequestsError while a disruption budget does not allow it."""
        metadata = pod["metadata"]
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
            # A StatefulSet's next pod has the same name.
            "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
        }
        request = self._request_about("create", PODS, pod, "eviction")
        await self.transport.read(request._replace(method="POST", body=eviction, patient=False))

    async def exec(
        self, name: str, namespace: str, container: str, command: Sequence[str], *, timeout: float = 20
    ) -> ExecResult:
        params = {"container": container, "command": command, "stdout": "true", "stderr": "true"}
        request = request_for("get", PODS, namespace, name, "exec")._replace(params=params)
        size = 0

        def is_last(frame: bytes) -> bool:
            nonlocal size
            size += len(frame)
            return size > _EXEC_OUTPUT_LIMIT or (frame[:1] == _STATUS and len(frame) > 1)

        try:
            async with asyncio.timeout(timeout):
                frames = await self.transport.frames(request, "v4.channel.k8s.io", is_last)
        except TimeoutError:
            raise UnreachableError(f"cannot {request.description}: no answer in {timeout:g} s") from None
        stdout, stderr, status = (
            b"".join(frame[1:] for frame in frames if frame[:1] == channel)
            for channel in (_STDOUT, _STDERR, _STATUS)
        )
        return ExecResult(_exit_status(request, status), stdout, stderr)

    async def version(self) -> Obj:
        return await self.transport.json(HttpRequest("get the server's version", "GET", "/version"))

    async def kube_version(self) -> Version | None:
        """The API server's major and minor version. None if it may not be read, or is not a version."""
        try:
            return parse_version(str((await self.version()).get("gitVersion")))
        except (ForbiddenError, InputError):
            return None

    async def allowed(
        self,
        verb: str,
        resource: Resource,
        namespace: str | None = None,
        *,
        name: str = "",
        subresource: str = "",
    ) -> bool:
        attributes = {
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "subresource": subresource,
            "namespace": namespace or "",
            "name": name,
        }
        review = with_kind({"spec": {"resourceAttributes": attributes}}, ACCESS_REVIEWS)
        return bool(dig(await self.create(ACCESS_REVIEWS, review), "status", "allowed"))

    def _request_about(self, verb: str, resource: Resource, obj: Obj, subresource: str) -> HttpRequest:
        namespace = obj["metadata"].get("namespace") or self.namespace
        return request_for(verb, resource, namespace, obj["metadata"]["name"], subresource)


def _write(request: HttpRequest, method: str, body: Any, dry_run: bool, **params: str) -> HttpRequest:
    query = {"fieldManager": FIELD_MANAGER, "dryRun": dry_run and "All", **params}
    return request._replace(method=method, body=body, params=query)


def _exit_status(request: HttpRequest, frame: bytes) -> int:
    if not frame:
        raise UnreachableError(f"cannot {request.description}: the output was cut, or is over 4 MiB")
    status = msgspec.json.decode(frame)
    if status.get("status") == "Success":
        return 0
    for cause in dig(status, "details", "causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise ApiError(request.description, status.get("code") or 500, status)
