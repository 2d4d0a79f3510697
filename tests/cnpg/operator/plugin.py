"""`podgraft cnpg operator` with the chart's rights, and a caller that stands in for CloudNativePG."""

import base64
import json
import subprocess
import urllib.request
from contextlib import suppress

import grpc
import jsonpatch
import yaml

from podgraft.cnpg.protocol import identity_pb2, operator_lifecycle_pb2, reconciler_pb2
from podgraft.cnpg.rpc import call
from podgraft.kube.codes import Code
from tests.cnpg.operator import shapes
from tests.support import commands, images, network
from tests.support.waiting import wait_for

CHART = commands.ROOT / "charts/podgraft"
SIDECAR_IMAGE = "example.com/podgraft-sidecar:1"
Operation = operator_lifecycle_pb2.OperatorOperationType


def chart_objects(kube, **values):
    """The plugin's part of the chart, under a name that no other test uses."""
    values = {"cnpg.enabled": "true", "cnpg.namespace": kube.namespace} | values
    settings = [f"--set={key}={value}" for key, value in values.items()]
    text = kube.helm(
        "template", f"podgraft-{kube.namespace}", CHART, "--show-only=templates/cnpg/*", *settings
    ).stdout
    return list(filter(None, yaml.safe_load_all(text)))


def install(kube, kinds=None, **values):
    """Returns the name of the Service, the ServiceAccount and the ClusterRole."""
    definitions = [shapes.CLUSTER_CRD, *yaml.safe_load_all(commands.podgraft("crds", "--cnpg").stdout)]
    for definition in filter(None, definitions):
        kube.apply(definition)
        kube.wait_ready(definition["kind"], definition["metadata"]["name"])
        wait_for(lambda kind=definition["spec"]["names"]["kind"]: kube.path(kind), "discovery")
    for obj in chart_objects(kube, **values):
        if obj["kind"] != "CustomResourceDefinition" and obj["kind"] in (kinds or [obj["kind"]]):
            kube.apply(obj)
            if obj["kind"].startswith("Cluster"):
                kube.on_exit(lambda obj=obj: kube.delete(obj["kind"], obj["metadata"]["name"]))
    return f"podgraft-{kube.namespace}-cnpg"


def install_rights(kube, **values):
    return install(
        kube, ["ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"], **values
    )


class Plugin:
    """One replica, on this machine."""

    def __init__(self, kube, name, *flags, sidecar_image=SIDECAR_IMAGE, podgraft=commands.PODGRAFT):
        self.kube, self.name = kube, name
        self.address = f"127.0.0.1:{network.free_port()}"
        self._status = f"127.0.0.1:{network.free_port()}"
        argv = [podgraft, "cnpg", "operator", "--host=127.0.0.1", f"--service={name}", *flags]
        argv += [f"--port={self.address.split(':')[1]}", f"--metrics-port={self._status.split(':')[1]}"]
        argv += [f"--sidecar-image={sidecar_image}", f"--helper-image={images.BUSYBOX}", f"--owner={name}"]
        argv += [f"--as=system:serviceaccount:{kube.namespace}:{name}"]
        self.process = subprocess.Popen(argv, env=kube.env)
        kube.on_exit(self.process.wait)
        kube.on_exit(self.process.kill)
        wait_for(self._is_ready, "the plugin to be ready")

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the plugin exited {self.process.returncode}")
        with suppress(OSError):
            return self.status("/readyz")

    def status(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{self._status}{path}", timeout=30).read().decode()

    def secret(self):
        data = self.kube.get("Secret", f"{self.name}-tls")["data"]
        return {name: base64.b64decode(content) for name, content in data.items()}

    def channel(self, client=None):
        """As the operator: it trusts `tls.crt` alone, and expects the Service's bare name."""
        secret = self.secret()
        key, certificate = client or (secret["tls.key"], secret["tls.crt"])
        options = [("grpc.ssl_target_name_override", self.name), ("grpc.enable_http_proxy", 0)]
        credentials = grpc.ssl_channel_credentials(secret["tls.crt"], key, certificate)
        return grpc.secure_channel(self.address, credentials, options)

    def call(self, protocol, method, client=None, **fields):
        with self.channel(client) as channel:
            return call(channel, protocol, method, timeout=60, **fields)

    def probe(self, client=None):
        return self.call(identity_pb2, "Probe", client).ready

    def pre(self, cluster):
        definition = _as_sent(cluster)
        return self.call(reconciler_pb2, "Pre", cluster_definition=definition, resource_definition=definition)

    def patch(self, cluster, obj, operation="EVALUATE"):
        return self.call(
            operator_lifecycle_pb2,
            "LifecycleHook",
            operation_type=Operation(type=f"TYPE_{operation}"),
            cluster_definition=_as_sent(cluster),
            object_definition=json.dumps(obj).encode(),
        ).json_patch

    def grafted(self, cluster, obj):
        """What the operator would send to the API server."""
        self.pre(cluster)
        for operation in ("EVALUATE", "CREATE") if obj["kind"] == "Pod" else ("CREATE",):
            obj = jsonpatch.apply_patch(obj, json.loads(self.patch(cluster, obj, operation) or "[]"))
        return obj


def _as_sent(cluster):
    return json.dumps({key: cluster[key] for key in cluster if key not in ("apiVersion", "kind")}).encode()


def reason_of(code):
    """The reason of the events that tell a finding with this code."""
    return Code(code).title().replace("-", "")


def events(kube, code):
    return [event for event in kube.list("Event") if event["reason"] == reason_of(code)]
