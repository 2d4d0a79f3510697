"""HTTP servers on loopback that answer as a test says: a faulty way to the store, or a credential service."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: dict[str, str] = {}  # noqa: RUF012
    # Hang up after half of the body that was announced.
    cut: bool = False
    # Send the body in small pieces, over this many seconds.
    trickle: float = 0


def s3_error(status: int, code: str) -> Answer:
    return Answer(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())


def forward(request: Request, address: tuple[str, int]) -> Answer:
    connection = http.client.HTTPConnection(*address, timeout=120)
    try:
        connection.connect()
        # MinIO may refuse and hang up before it has read the body. Its answer is there all the same.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(request.method, request.path, request.body, dict(request.headers))
        response = connection.getresponse()
        kept = {name: value for name, value in response.getheaders() if name.lower() != "transfer-encoding"}
        return Answer(response.status, response.read(), kept)
    finally:
        connection.close()


@contextmanager
def answering(respond: Callable[[Request], Answer]) -> Iterator[str]:
    """Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = respond(Request(self.command, self.path, self.headers, body))
            self.send_response_only(answer.status)
            for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            body = answer.body[: len(answer.body) // 2] if answer.cut else answer.body
            for _ in range(pieces := int(answer.trickle * 10)):
                self.wfile.write(body[: (length := len(answer.body) // pieces)])
                body = body[length:]
                time.sleep(0.1)
            self.wfile.write(body)
            self.close_connection = answer.cut

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = answer

    class Quiet(ThreadingHTTPServer):
        def handle_error(self, request: object, client_address: object) -> None:
            """A killed sidecar hangs up."""

    with Quiet(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
