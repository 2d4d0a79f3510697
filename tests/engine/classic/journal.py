"""A server that containers tell what they do, so that the order survives the pod."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_for


class Journal(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self._entries = defaultdict(list)

    def record(self, scene, event):
        self._entries[scene].append((event, time.monotonic()))

    def tell(self, scene, event):
        """A shell command that records the event."""
        return f"wget -qO /dev/null {self.url}/{scene}/{event}"

    def events(self, scene):
        return [event for event, _ in self._entries[scene]]

    def time_of(self, scene, event):
        """When the event first came. Waits for it."""
        what = f"{event} in {scene}"
        return wait_for(
            lambda: next((at for name, at in self._entries[scene] if name == event), None), what, 400
        )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.record(*self.path[1:].split("/", 1))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def journal_on(kube):
    with kube.network():
        journal = Journal(kube.host_ip)
    with journal:
        threading.Thread(target=journal.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield journal
        finally:
            journal.shutdown()
