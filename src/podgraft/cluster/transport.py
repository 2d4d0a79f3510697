"""HTTP to the API server: credentials, retries, warnings and errors. The only user of the HTTP library."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlencode

import httpx2 as httpx
import msgspec

from podgraft import __version__
from podgraft.cluster.credentials import Credential, Credentials, impersonation_headers
from podgraft.cluster.errors import ApiError, UnreachableError, api_error
from podgraft.cluster.kubeconfig import Connection
from podgraft.cluster.proxy import proxy_from_environment
from podgraft.cluster.tls import tls_context
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj

JSON = "application/json"
_RETRIES = 10
_LONGEST_RETRY_SECONDS = 30
_CONNECT_SECONDS = 10.0
# A read that takes longer than this had to wait for the server.
_WAITED_SECONDS = 0.001
_CUT = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class HttpRequest(NamedTuple):
    """One request to the API server, with the words that name it in an error."""

    # How errors name it: "patch deployments.apps shop/web".
    description: str
    method: str
    path: str
    # Those with a false value are left out.
    params: Mapping[str, Any] = {}
    body: Any = None
    content_type: str = JSON
    accept: str = JSON
    # Whether to wait and ask again when the server answers with Retry-After.
    patient: bool = True


class Transport:
    """Sends requests with the user's credential, and turns failures into the errors of `errors.py`."""

    def __init__(
        self, connection: Connection, on_warning: Callable[[str], None] | None, timeout: float
    ) -> None:
        self._connection = connection
        self._on_warning = on_warning
        self._timeout = timeout
        self._credentials = Credentials(connection)
        # A plugin may hand out a new client certificate, which needs new connections.
        self._pools: dict[bytes, httpx.AsyncClient] = {}
        self._headers = [("User-Agent", f"podgraft/{__version__}"), *impersonation_headers(connection.user)]
        name = connection.cluster.tls_server_name
        self._extensions: dict[str, Any] = {"sni_hostname": name} if name else {}

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def read(self, request: HttpRequest, warnings: list[str] | None = None) -> bytes:
        async with self._open(request, self._timeout, warnings) as response:
            return await response.aread()

    async def json(self, request: HttpRequest, warnings: list[str] | None = None) -> Obj:
        return self._decode(request, await self.read(request, warnings))

    async def json_lines(
        self, request: HttpRequest, *, silence: float, batch_seconds: float = 0
    ) -> AsyncGenerator[Obj, None]:
        """The objects of a stream, which counts as cut after `silence` seconds without a byte.

        Whenever it has caught up with the server, it lets objects collect for `batch_seconds`. Waking for
        each one costs over twice the processor time. It never pauses while the socket holds a backlog.
        """
        async with self._open(request, silence, None) as response:
            socket_info = response.extensions["network_stream"].get_extra_info
            pending, asked = b"", time.monotonic()
            # Not aiter_lines: it also breaks at Unicode line separators, which JSON strings may hold.
            async with aclosing(response.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    waited = time.monotonic() - asked > _WAITED_SECONDS
                    *lines, pending = (pending + chunk).split(b"\n")
                    for line in lines:
                        yield self._decode(request, line)
                    if batch_seconds and waited and not socket_info("is_readable"):
                        await asyncio.sleep(batch_seconds)
                    asked = time.monotonic()

    async def frames(
        self, request: HttpRequest, protocol: str, last: Callable[[bytes], bool]
    ) -> Sequence[bytes]:
        """The messages of a WebSocket, up to the one for which `last` is true or until it closes."""
        from httpx2.websockets import HTTPXWSException, WebSocketUpgradeError

        credential = await self._credentials.get()
        frames: list[bytes] = []
        with self._reaching(request):
            try:
                async with self._pool(credential).websocket(
                    self._url(request),
                    subprotocols=[protocol],
                    headers=self._headers_for(credential),
                    extensions=self._extensions,
                    keepalive_ping_interval_seconds=None,
                ) as socket:
                    try:
                        while not frames or not last(frames[-1]):
                            frames.append(await socket.receive_bytes())
                    except HTTPXWSException:
                        return frames
            except WebSocketUpgradeError as error:
                status = error.response.status_code
                raise api_error(request.description, status, {"message": f"HTTP status {status}"}) from None
        return frames

    @asynccontextmanager
    async def _open(
        self, request: HttpRequest, timeout: float, warnings: list[str] | None
    ) -> AsyncIterator[httpx.Response]:
        with self._reaching(request):
            response = await self._send(request, timeout)
            try:
                self._tell_warnings(response, warnings)
                if not response.is_success:
                    raise _refusal(request, response.status_code, await response.aread())
                yield response
            finally:
                await response.aclose()

    async def _send(self, request: HttpRequest, timeout: float) -> httpx.Response:
        credential = await self._credentials.get()
        may_renew, retries = self._credentials.renewable, _RETRIES if request.patient else 0
        may_resend = True
        headers = [(b"Accept", request.accept.encode()), (b"Content-Type", request.content_type.encode())]
        limits = httpx.Timeout(timeout, connect=min(self._timeout, _CONNECT_SECONDS)).as_dict()
        while True:
            message = httpx.Request(
                request.method,
                self._url(request),
                headers=[*headers, *self._headers_for(credential), (b"Accept-Encoding", b"gzip")],
                content=None if request.body is None else msgspec.json.encode(request.body),
                extensions={"timeout": limits, **self._extensions},
            )
            try:
                response = await self._pool(credential).send(message, stream=True)
            except _CUT:
                # A load balancer may drop a kept connection at any time. Only a read is safe to repeat.
                if request.method != "GET" or not may_resend:
                    raise
                may_resend = False
                continue
            delay = _retry_delay(response)
            if response.status_code == 401 and may_renew:
                await response.aclose()
                credential, may_renew = await self._credentials.get(rejected=credential), False
            elif delay is not None and retries:
                await response.aclose()
                retries -= 1
                await asyncio.sleep(delay)
            else:
                return response

    def _url(self, request: HttpRequest) -> str:
        query = urlencode({key: value for key, value in request.params.items() if value}, doseq=True)
        return self._connection.server.rstrip("/") + request.path + (query and f"?{query}")

    def _headers_for(self, credential: Credential) -> list[tuple[bytes, bytes]]:
        headers = [*self._headers, ("Authorization", credential.authorization)]
        return [(name.encode(), value.encode()) for name, value in headers if value]

    def _pool(self, credential: Credential) -> httpx.AsyncClient:
        if credential.certificate not in self._pools:
            cluster = self._connection.cluster
            try:
                self._pools[credential.certificate] = httpx.AsyncClient(
                    verify=tls_context(cluster, credential.certificate),
                    proxy=cluster.proxy_url or proxy_from_environment(self._connection.server),
                    trust_env=False,
                    timeout=self._timeout,
                    # Each watch holds a connection, so a cap could starve the other requests.
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
                )
            except (ImportError, ValueError) as error:
                raise InputError(f"the proxy for context {self._connection.context!r}: {error}") from None
        return self._pools[credential.certificate]

    @contextmanager
    def _reaching(self, request: HttpRequest) -> Iterator[None]:
        try:
            yield
        except httpx.InvalidURL as error:
            raise InputError(f"cannot {request.description} at {self._connection.server}: {error}") from None
        except (httpx.HTTPError, OSError) as error:
            cause = "no answer in time" if isinstance(error, httpx.TimeoutException) else _root_cause(error)
            raise self._unreachable(request, cause) from error
        except AttributeError as error:
            # On uvloop, anyio raises this for a connection that is reset the moment it is made.
            if error.obj is not None or error.name not in ("getpeername", "getsockname", "family"):
                raise
            raise self._unreachable(request, "the connection was reset") from error

    def _unreachable(self, request: HttpRequest, cause: str) -> UnreachableError:
        return UnreachableError(f"cannot reach {self._connection.server} to {request.description}: {cause}")

    def _decode(self, request: HttpRequest, content: bytes) -> Obj:
        try:
            value: Obj = msgspec.json.decode(content, type=dict)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._unreachable(request, "what answers there is not a Kubernetes API server") from None
        return value

    def _tell_warnings(self, response: httpx.Response, warnings: list[str] | None) -> None:
        tell = self._on_warning if warnings is None else warnings.append
        if tell is not None:
            for quoted in _WARNING.findall(response.headers.get("Warning", "")):
                tell(re.sub(r"\\(.)", r"\1", quoted))


def _retry_delay(response: httpx.Response) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    if seconds.isdecimal() and (response.status_code == 429 or response.is_server_error):
        return min(int(seconds), _LONGEST_RETRY_SECONDS)
    return 1 if response.status_code == 429 else None


def _refusal(request: HttpRequest, status: int, content: bytes) -> ApiError:
    try:
        body = msgspec.json.decode(content, type=dict)
    except (msgspec.DecodeError, UnicodeDecodeError):
        body = {"message": f"HTTP status {status} {content[:200].decode(errors='replace')}".strip()}
    return api_error(request.description, status, body)


def _root_cause(error: BaseException) -> str:
    text = str(error) or "the connection was cut"
    while cause := error.__cause__ or error.__context__:
        error = cause
        if isinstance(error, ConnectionRefusedError):
            return "connection refused"
    return text
