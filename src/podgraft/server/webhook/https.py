"""The HTTPS listener: uvicorn, embedded in our event loop."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import uvicorn

from podgraft.runtime.certificates import ServerTLS
from podgraft.runtime.tasks import background

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

# The API server drops an idle connection after 90 s. Were we to close it first, a review sent at that
# moment would be lost: it is a POST, and is not retried.
_KEEP_ALIVE_SECONDS = 120


class _Server(uvicorn.Server):
    """uvicorn, without its own signal handlers."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals, since it has more to stop than this."""
        yield


async def serve_https(
    app: App, listener: socket.socket, tls: ServerTLS, stop: asyncio.Event, drain_seconds: float = 0
) -> None:
    """Serve until `drain_seconds` after `stop`.

    Requests still arrive for a moment after a pod is told to stop. They are answered, and their clients
    are told to reconnect, which takes them to another replica.
    """
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=round(drain_seconds),
        timeout_graceful_shutdown=3,
        ssl_context_factory=lambda *_: tls.context,
    )
    server = _Server(config)

    async def exit_when_stopped() -> None:
        await stop.wait()
        server.should_exit = True

    async with background(exit_when_stopped()):
        await server.serve([listener])
