"""`serve -g`: a real process with no cluster, sent reviews as the API server would send them."""

import base64
import http.client
import json
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager

import jsonpatch
import pytest

from tests.server.harness import env_of, graft, http_get, labelled, metric_in
from tests.support import commands, workloads
from tests.support.certificates import self_signed
from tests.support.network import free_port
from tests.support.waiting import wait_for

LIMIT = 8 * 2**20
SIDECAR = {"name": "shipper", "image": "shipper"}
GRAFTS = [
    graft("env", env={"A": "$(podgraft.namespace)"}, match=labelled(app="web")),
    graft("sidecar", namespace="shop", sidecars=[SIDECAR]),
    graft("templates", env={"T": "1"}, target="Workloads"),
    graft("asked-for", env={"NEVER": "1"}, target="OnRequest"),
]


def review(obj, operation="CREATE", namespace="shop", **fields):
    request = {"uid": "u-1", "operation": operation, "namespace": namespace, "object": obj, **fields}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class Served:
    def __init__(self, folder):
        self.port, self.metrics_port = free_port(), free_port()
        self.certificate, self.key = self_signed(folder)
        self.trusted = self.certificate.read_text()

    def connect(self):
        context = ssl.create_default_context(cadata=self.trusted)
        return closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60))

    def send(self, body, path="/mutate", method="POST", **options):
        with self.connect() as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, **options)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def admit(self, obj, **options):
        status, text = self.send(review(obj, **options))
        assert status == 200, text
        response = json.loads(text)["response"]
        assert (response["uid"], response["allowed"]) == ("u-1", True)
        return jsonpatch.apply_patch(obj, json.loads(base64.b64decode(response.get("patch", "W10="))))


@contextmanager
def serving(folder):
    served, grafts = Served(folder), folder / "grafts.yaml"
    grafts.write_text("\n---\n".join(map(json.dumps, GRAFTS)))
    flags = [f"--tls-cert={served.certificate}", f"--tls-key={served.key}", "--host=127.0.0.1"]
    flags += [f"--port={served.port}", f"--metrics-port={served.metrics_port}"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [commands.PODGRAFT, "serve", "-g", grafts, *flags], env=commands.clean_env(), stderr=log
        )
    try:
        wait_for(lambda: served.send(None, "/healthz", "GET"), "the server to listen")
        yield served
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
    lines = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
    assert lines[0]["message"] == "serving" and not [line for line in lines if line["level"] == "error"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as running:
        yield running


def test_a_new_pod_is_grafted_once(served):
    once = served.admit(workloads.pod())
    assert env_of(once) == {"A": "shop"}
    assert once["spec"]["initContainers"][0]["name"] == "shipper"
    assert served.admit(once) == once


def test_reinvocation_covers_a_container_that_another_webhook_added(served):
    pod = served.admit(workloads.pod())
    pod["spec"]["containers"].append({"name": "proxy", "image": "proxy"})
    assert env_of(served.admit(pod), 1) == {"A": "shop"}


def test_a_graft_stays_in_its_namespace(served):
    assert "initContainers" not in served.admit(workloads.pod(), namespace="bank")["spec"]


def test_templates_get_only_the_grafts_that_target_them(served):
    assert env_of(served.admit(workloads.deployment())) == {"T": "1"}


MIRROR = workloads.pod() | {"metadata": {"name": "web", "annotations": {"kubernetes.io/config.mirror": "x"}}}
LEAVING = workloads.deployment() | {"metadata": {"name": "web", "deletionTimestamp": "2026-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("obj", "options"),
    [
        (workloads.pod(), {"operation": "UPDATE", "oldObject": workloads.pod()}),
        (workloads.pod(), {"subResource": "status"}),
        (workloads.pod(), {"namespace": "kube-system"}),
        (None, {"operation": "DELETE", "oldObject": workloads.pod()}),
        (MIRROR, {}),
        ({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}, {}),
        (workloads.deployment(replicas=5), {"operation": "UPDATE", "oldObject": workloads.deployment()}),
        (LEAVING, {"operation": "UPDATE", "oldObject": workloads.deployment(hostname="old")}),
    ],
    ids=[
        "pod update",
        "subresource",
        "kube-system",
        "delete",
        "mirror",
        "service",
        "scaling",
        "being deleted",
    ],
)
def test_what_must_be_left_alone_is(served, obj, options):
    assert served.admit(obj, **options) == obj


def pod_with(**fields):
    return review(workloads.pod() | fields)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"kind: AdmissionReview", "malformed"),
        (json.dumps(review(workloads.pod())).encode()[:-20], "truncated"),
        (json.dumps(review(workloads.pod())).encode().replace(b"web", b"\xff"), "UTF-8"),
        (b"[]", "Expected `object`"),
        ({"kind": "AdmissionReview"}, "`request`"),
        ({"request": {"operation": "CREATE"}}, "`uid`"),
        (review(workloads.pod()) | {"apiVersion": "v2"}, "admission.k8s.io/v1"),
        (review("pod"), "$.request.object"),
        (review(None), "object: a CREATE needs one"),
        (pod_with(spec={"containers": "app"}), "spec.containers: expected a list"),
        (pod_with(spec={"containers": [{}]}), "needs a name"),
        (pod_with(spec=[1]), "spec: expected a mapping"),
        (pod_with(metadata={"labels": ["app"]}), "metadata.labels: expected a mapping"),
        (pod_with(metadata={"name": "web", "namespace": "bank"}), "not the request's namespace"),
        (b'{"request": {"object": {"a": ' + b"[" * 100_000, "recursion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_review_is_told_why(served, body, cause):
    status, text = served.send(body)
    assert status == 400 and cause in text, text
    assert env_of(served.admit(workloads.pod())) == {"A": "shop"}


def test_an_oversized_review_is_refused_before_it_is_read(served):
    assert served.send(None, headers={"Content-Length": str(2**40)})[0] == 413
    for body in (b" " * (LIMIT + 1), iter([b" " * 2**20] * 9)):
        status, text = served.send(body)
        assert status == 413 and "8 MiB" in text
    assert served.send(json.dumps(review(workloads.pod())).ljust(LIMIT))[0] == 200


def test_other_requests_and_other_protocols_do_no_harm(served):
    assert served.send(None, method="GET")[0] == 405
    assert served.send(review(workloads.pod()), "/other") == (404, "not found: reviews go to /mutate\n")
    with socket.create_connection(("127.0.0.1", served.port)) as plain:
        plain.sendall(b"POST /mutate HTTP/1.1\r\n\r\n")
    with served.connect() as abandoned:
        abandoned.request("POST", "/mutate", b"{", headers={"Content-Length": "100"})
    served.admit(workloads.pod())
    metrics = http_get(served.metrics_port, "/metrics")[1]
    assert metric_in(metrics, 'podgraft_reviews_total{result="malformed"}') >= 2
    assert metric_in(metrics, 'podgraft_reviews_total{result="patched"}') >= 1


def test_a_mounted_pair_is_reloaded_and_a_half_written_one_is_not(tmp_path):
    def presented():
        with served.connect() as connection:
            connection.connect()
            return ssl.DER_cert_to_PEM_cert(connection.sock.getpeercert(binary_form=True))

    with serving(tmp_path) as served, served.connect() as lasting:
        lasting.connect()
        old = served.trusted
        certificate, key = self_signed(tmp_path, stem="new")
        served.trusted += certificate.read_text()

        served.key.write_bytes(key.read_bytes())
        wait_for(lambda: "does not belong" in (tmp_path / "log").read_text(), "the mismatch to be noticed")
        assert presented() == old
        served.certificate.write_bytes(certificate.read_bytes())
        wait_for(lambda: presented() == certificate.read_text(), "the new certificate")
        lasting.request("GET", "/healthz")
        assert lasting.getresponse().status == 200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give --url"),
        ("-g GRAFT", "needs --tls-cert"),
        ("-g GRAFT --tls-cert CERT", "together"),
        ("-g GRAFT --tls-cert KEY --tls-key KEY", "not in PEM format"),
        ("-g GRAFT --tls-cert CERT --tls-key KEY", "cannot see a namespace's labels"),
        ("--url http://127.0.0.1:8443", "is not an address"),
        ("--port 70000", "from 0 to 65535"),
    ],
)
def test_bad_usage_is_named(tmp_path, flags, cause):
    certificate, key = self_signed(tmp_path)
    document = graft(kind="ClusterGraft", match={"namespaceSelector": {"matchLabels": {"a": "b"}}})
    (tmp_path / "graft.json").write_text(json.dumps(document))
    files = {"GRAFT": tmp_path / "graft.json", "CERT": certificate, "KEY": key}
    result = commands.podgraft(
        "serve", "--host=127.0.0.1", *(files.get(word, word) for word in flags.split())
    )
    assert result.returncode == 2 and cause in result.stderr, result.stderr
