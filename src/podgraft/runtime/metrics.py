"""The plain HTTP port for Prometheus and the kubelet's probes."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from podgraft.kube.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. An empty `host` means every address, of both families where there is IPv6."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from error


@contextmanager
def status_server(host: str, port: int, ready: Callable[[], bool] = lambda: True) -> Iterator[int]:
    """Serve /metrics, /healthz and /readyz from a thread, and yield the port (useful when `port` is 0)."""

    class Handler(BaseHTTPRequestHandler):
        """Answers a scrape or a probe."""

        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, generate_latest(), CONTENT_TYPE_LATEST)
            elif path == "/readyz" and not ready():
                self._answer(503, b"not ready\n")
            elif path in ("/healthz", "/readyz"):
                self._answer(200, b"ok\n")
            else:
                self._answer(404, b"not found: try /metrics, /healthz or /readyz\n")

        def _answer(self, status: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Log nothing, since probes would fill the log."""

    class Server(ThreadingTCPServer):
        """Gives each connection a thread that does not hold up the exit."""

        daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            """Print nothing: a scraper that hangs up is not worth a traceback."""

    with Server((host, port), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listen(host, port)
        threading.Thread(target=server.serve_forever, name="status", daemon=True).start()
        try:
            yield server.socket.getsockname()[1]
        finally:
            server.shutdown()
