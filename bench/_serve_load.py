"""Reviews of pods, and a client that costs less than any server it is pointed at."""

import base64
import json
import re
import socket
import ssl
import time
from contextlib import ExitStack

import jsonpatch

_CONNECTIONS = 8
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def pod(number):
    """No two have the same labels, image or variables, so no cache could help."""
    container = {
        "name": "app",
        "image": f"example.com/shop/web:{number}",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": f"SETTING_{n}", "value": f"{n}-{number}"} for n in range(8)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    }
    metadata = {"generateName": f"web-{number}-", "labels": {"app": "app-0", "build": f"b{number}"}}
    spec = {"containers": [container], "volumes": [{"name": "cache", "emptyDir": {}}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


class Reviews:
    """`stored` is a `pod("serial")` as the API server defaults it."""

    def __init__(self, stored):
        self._pod = stored
        request = {
            "uid": "review-serial",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "namespace": stored["metadata"]["namespace"],
            "operation": "CREATE",
            "userInfo": {"username": "admin", "groups": ["system:authenticated"]},
            "object": stored,
            "oldObject": None,
            "dryRun": False,
        }
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        self._body = json.dumps(review, separators=(",", ":")).encode()
        self._token_volume = re.search(rb"kube-api-access-\w+", self._body)[0]
        self._sent = 0

    def patched_spec(self, port, certificate):
        with _connect(port, certificate) as connection:
            connection.sendall(self._request(b"serial"))
            patch = json.loads(_receive(connection))["response"].get("patch", "W10=")
        return jsonpatch.apply_patch(self._pod, json.loads(base64.b64decode(patch)))["spec"]

    def per_second(self, port, certificate, count):
        requests = [self._request(b"%d" % (self._sent + n)) for n in range(count)]
        self._sent += count
        with ExitStack() as stack:
            connections = [stack.enter_context(_connect(port, certificate)) for _ in range(_CONNECTIONS)]
            start = time.perf_counter()
            for turn in range(count + _CONNECTIONS):
                connection = connections[turn % _CONNECTIONS]
                if turn >= _CONNECTIONS:
                    _receive(connection)
                if turn < count:
                    connection.sendall(requests[turn])
            return count / (time.perf_counter() - start)

    def _request(self, number):
        body = self._body.replace(b"serial", number)
        if number.isdigit():
            body = body.replace(self._token_volume, b"kube-api-access-%05d" % (int(number) % 100_000))
        head = b"POST /mutate HTTP/1.1\r\nHost: webhook\r\nContent-Type: application/json\r\n"
        return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


def _connect(port, certificate):
    plain = socket.create_connection(("127.0.0.1", port))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return ssl.create_default_context(cafile=certificate).wrap_socket(plain, server_hostname="127.0.0.1")


def _receive(connection):
    data = b""
    while chunk := connection.recv(65536):
        data += chunk
        head, complete, body = data.partition(b"\r\n\r\n")
        if complete and len(body) >= int(_LENGTH.search(head)[1]):
            assert head.startswith(b"HTTP/1.1 200"), data
            return body
    raise ConnectionError("the server hung up")
