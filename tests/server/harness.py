"""Grafts to test with, and `podgraft serve --url` running with no more rights than the chart gives it."""

import http.client
import json
import subprocess
from pathlib import Path

from tests.support import commands
from tests.support.images import BUSYBOX
from tests.support.kube import ApiError
from tests.support.waiting import wait_for

CHART = commands.ROOT / "charts/podgraft"
HOME = "podgraft"
REGISTRATION = "MutatingWebhookConfiguration"


def graft(name="g", *, kind="Graft", namespace=None, env=None, **spec):
    """`env` is set in every container."""
    if env:
        variables = [{"name": key, "value": value} for key, value in env.items()]
        spec["template"] = {"spec": {"containers": [{"name": "*", "env": variables}]}}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "podgraft.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}


def labelled(**labels):
    return {"selector": {"matchLabels": labels}}


def pod_spec(obj):
    spec = obj["spec"]
    return spec.get("jobTemplate", obj)["spec"].get("template", obj)["spec"]


def env_of(obj, container=0):
    return {
        entry["name"]: entry.get("value") for entry in pod_spec(obj)["containers"][container].get("env", [])
    }


def condition(stored, kind):
    """Empty until it speaks of the graft's latest spec."""
    for entry in stored.get("status", {}).get("conditions", []):
        if entry["type"] == kind and entry["observedGeneration"] == stored["metadata"]["generation"]:
            return entry
    return {}


def wait_status(kube, document, kind="Applied", reason="Applied", **fields):
    def reached():
        stored = kube.get(document["kind"], document["metadata"]["name"])
        status = stored.get("status", {})
        assert condition(stored, kind).get("reason") == reason, status
        assert {key: status.get(key) for key in fields} == fields, status
        return stored

    return wait_for(reached, f"the graft's {kind} condition to be {reason}")


def put_in_force(kube, document):
    """Store the graft, and wait until the registration has it. The API server learns that a moment later."""
    kube.apply(document)
    return wait_status(kube, document, "Ready", "Registered")


def wait_grafted(kube, obj, **env):
    """Until a dry run of `obj` gets these variables."""
    wait_for(lambda: env.items() <= env_of(kube.create(obj, dry_run=True)).items(), f"{env} at admission")


def wait_refusal(kube, obj):
    """Why a dry run of `obj` is refused, once it is."""

    def refusal():
        try:
            kube.create(obj, dry_run=True)
        except ApiError as error:
            return "denied the request" in error.message and error.message

    return wait_for(refusal, "the webhook to refuse it")


def install_rights(kube, *settings):
    """Apply the chart's definitions and RBAC, and return a handle that acts as its ServiceAccount."""
    kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}})
    home = kube.in_namespace(HOME)
    home.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    parts = ["--show-only=templates/crds.yaml", "--show-only=templates/serve/rbac.yaml"]
    home.apply(kube.helm("template", "podgraft", CHART, "-n", HOME, *parts, *settings).stdout)
    for plural in ("grafts", "clustergrafts"):
        kube.wait_ready("CustomResourceDefinition", f"{plural}.podgraft.dev")
    return home


class Server:
    """One replica. Replicas that share `url_port` stand for those behind one Service."""

    def __init__(self, home, folder: Path, *flags, url_port=None, source=None):
        """`source` is the `src` folder of another version to run."""
        self._env = {"PYTHONPATH": source} if source else {}
        self.port, self.metrics_port = home.free_port(), home.free_port()
        self.log_file = folder / f"serve-{self.port}.log"
        self._home = home
        self._argv = [
            *(commands.PODGRAFT, "serve", "-n", HOME, f"--as=system:serviceaccount:{HOME}:podgraft"),
            *(f"--url=https://127.0.0.1:{url_port or self.port}", f"--port={self.port}"),
            *(f"--metrics-port={self.metrics_port}", "--webhook-timeout=30", f"--helper-image={BUSYBOX}"),
            # A busy machine must not end the leader's term, or keep it from handing the Lease back.
            "--lease-duration=90",
            *flags,
        ]

    def start(self, wait=True):
        with self.log_file.open("a") as log:
            self.process = self._home.popen(self._argv, env=self._env, stdout=log, stderr=subprocess.STDOUT)
        if wait:
            wait_for(self.is_ready, "the server to be ready")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log_file.read_text()

    def is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"podgraft serve exited:\n{self.log_file.read_text()}")
        with self._home.network():
            return http_get(self.metrics_port, "/readyz")[0] == 200

    def metric(self, name):
        with self._home.network():
            return metric_in(http_get(self.metrics_port, "/metrics")[1], name)

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]


def http_get(port, path, host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def metric_in(text, name):
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(f"{name} "))
