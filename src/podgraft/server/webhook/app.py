"""The webhook as a bare ASGI application: bytes in, bytes out, and limits on both."""

import asyncio
import re
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec
from prometheus_client import Counter, Histogram

from podgraft.kube.fields.structure import FieldError
from podgraft.kube.objects import Obj, display_name
from podgraft.runtime.logs import Log
from podgraft.server.registration.build import MUTATE, VALIDATE
from podgraft.server.state.static import View
from podgraft.server.webhook.https import Message, Receive, Send
from podgraft.server.webhook.mutation import mutate
from podgraft.server.webhook.namespace_limits import Backlog
from podgraft.server.webhook.review import AdmissionRequest, AdmissionResponse
from podgraft.server.webhook.validation import validate

T = TypeVar("T")

log = Log(__name__)
REVIEWS = Counter("podgraft_reviews", "Admission reviews, by how they ended.", ["result"])
SECONDS = Histogram(
    "podgraft_review_seconds",
    "Time to decide a review.",
    buckets=(0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
)
_COUNTS = {
    result: REVIEWS.labels(result) for result in ("patched", "unchanged", "refused", "malformed", "failed")
}

# The API server takes objects of 3 MiB, and a review holds two.
MAX_REVIEW_BYTES = 8 * 2**20
_HEAD_BYTES = 2048
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_CATCH_UP_SECONDS = 1.0
_FOR_ONE_GRAFT = re.compile(rf"{MUTATE}/([0-9a-f-]+)/([0-9]{{1,18}})")
_VERSIONS = ("admission.k8s.io/v1", "admission.k8s.io/v1beta1")


class _Review(msgspec.Struct, rename="camel"):
    """An AdmissionReview as it arrives."""

    request: AdmissionRequest
    api_version: str = _VERSIONS[0]


class _Origin(msgspec.Struct):
    """The namespace of a request."""

    namespace: str | None = None


class _Envelope(msgspec.Struct):
    """As little of a review as tells whose it is. The rest is read in that namespace's turn."""

    request: _Origin


class _HTTPError(Exception):
    """Ends a request with this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


_decode = msgspec.json.Decoder(_Review).decode
_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_encode = msgspec.json.Encoder().encode


class Webhook:
    """Answers admission reviews. Each namespace's are decided in turn, so that none holds up the others."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._backlog = Backlog()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        status, kind = 200, b"text/plain; charset=utf-8"
        try:
            if scope["path"] == "/healthz":
                body = b"ok\n"
            else:
                body, kind = await self._answer(scope, receive), b"application/json"
        except _HTTPError as error:
            status, body = error.status, f"{error}\n".encode(errors="replace")
            _COUNTS["malformed" if status < 500 else "failed"].inc()
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Message, receive: Receive) -> bytes:
        path, spec_version = scope["path"], None
        if path != MUTATE and path != VALIDATE:
            if not (found := _FOR_ONE_GRAFT.fullmatch(path)):
                raise _HTTPError(404, f"not found: reviews go to {MUTATE}")
            spec_version = found[1], int(found[2])
        if scope["method"] != "POST":
            raise _HTTPError(405, "POST an AdmissionReview")
        body, view = await _read(scope, receive), self._view
        namespace = _namespace_of(body)
        if not self._backlog.enter(namespace, len(body)):
            raise _HTTPError(
                503, "this namespace has too many reviews waiting: its grafts or pods are very large"
            )
        try:
            if view.is_behind(namespace, spec_version):
                await self._catch_up(namespace, spec_version)
            started = time.perf_counter()
            review, verdict = await view.in_turn(namespace, partial(self._decide, path, spec_version, body))
        finally:
            self._backlog.leave(namespace, len(body))
        SECONDS.observe(time.perf_counter() - started)
        response = _response(review.request, verdict)
        return _encode({"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response})

    def _decide(
        self, path: str, spec_version: tuple[str, int] | None, body: bytes
    ) -> tuple[_Review, AdmissionResponse]:
        review = _parse(_decode, body)
        if review.api_version not in _VERSIONS:
            raise _HTTPError(400, f"not an AdmissionReview: apiVersion must be {_VERSIONS[0]}")
        request, view = review.request, self._view
        try:
            if path == VALIDATE:
                return review, validate(view, request)
            return review, mutate(view, request, view.graft_at(spec_version) if spec_version else None)
        except FieldError as error:
            raise _HTTPError(400, f"malformed object: {error}") from None
        except RecursionError:
            raise _HTTPError(400, "malformed object: it is nested too deeply") from None
        except Exception:
            # The API server then does what the failure policy says.
            log.exception("cannot answer a review", object=display_name(request.object or {}))
            raise _HTTPError(500, "podgraft failed on this review, and its log has the details") from None

    async def _catch_up(self, namespace: str, spec_version: tuple[str, int] | None) -> None:
        """A namespace or graft made an instant ago can reach us here before its watch event does."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while self._view.is_behind(namespace, spec_version) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        if self._view.is_behind(None, spec_version):
            raise _HTTPError(503, "this replica has not yet loaded the graft that the review is for")


async def _read(scope: Message, receive: Receive) -> bytes:
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > MAX_REVIEW_BYTES:
            raise _too_large()
    chunks, size = [], 0
    while True:
        message = await receive()
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > MAX_REVIEW_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            return b"".join(chunks)


def _too_large() -> _HTTPError:
    return _HTTPError(413, f"the review is larger than {MAX_REVIEW_BYTES // 2**20} MiB, which is the limit")


def _namespace_of(body: bytes) -> str:
    """The API server writes it ahead of the operation and the objects, so those need not be scanned."""
    if (end := body.find(b',"operation":', 0, _HEAD_BYTES)) > 0:
        try:
            # This parses only if the cut fell between two fields of the request.
            if namespace := _decode_envelope(body[:end] + b"}}").request.namespace:
                return namespace
        except _UNREADABLE:
            pass
    return _parse(_decode_envelope, body).request.namespace or ""


def _parse(decode: Callable[[bytes], T], body: bytes) -> T:
    try:
        return decode(body)
    except _UNREADABLE as error:
        raise _HTTPError(400, f"not an AdmissionReview: {error}") from None


def _response(request: AdmissionRequest, verdict: AdmissionResponse) -> Obj:
    response: Obj = {"uid": request.uid, "allowed": not verdict.refusal}
    if verdict.refusal:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": verdict.refusal}
        log.info("refused", object=display_name(request.object or {}), reason=verdict.refusal)
    elif verdict.patch:
        # Bytes are encoded as base64.
        response["patchType"], response["patch"] = "JSONPatch", _encode(verdict.patch)
    if verdict.warnings:
        response["warnings"] = verdict.warnings
    _COUNTS["refused" if verdict.refusal else "patched" if verdict.patch else "unchanged"].inc()
    return response
