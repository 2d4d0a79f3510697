"""The Pod Security levels, with the API server's own admission plugin as the judge."""

import pytest
import yaml

from podgraft.kube.admission.pod_security import (
    ENFORCE_LABEL,
    ENFORCE_VERSION_LABEL,
    policy_version,
    violations,
)
from podgraft.kube.fields.paths import put
from podgraft.kube.fields.shapes import ANY
from podgraft.kube.syntax.versions import parse_version
from tests.support.clusters import V1_25, V1_34
from tests.support.kube import ApiError

POD = yaml.safe_load("""
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
""")
APP = yaml.safe_load("""
name: app
image: app:1
securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
""")
# Each line sets one field of the pod or of its container. `both` stands for the securityContext of each.
EDITS = """
both.runAsUser: 0
both.runAsUser: 1
both.runAsNonRoot: false
both.runAsNonRoot: null
both.seccompProfile: {type: Unconfined}
both.seccompProfile: null
both.seLinuxOptions: {type: container_engine_t}
both.seLinuxOptions: {type: container_t, level: s0}
both.seLinuxOptions: {user: root}
pod.spec.securityContext.sysctls: [{name: kernel.shm_rmid_forced, value: '1'}]
pod.spec.securityContext.sysctls: [{name: net.ipv4.tcp_rmem, value: '1'}]
pod.spec.securityContext.sysctls: [{name: net.core.somaxconn, value: '1'}]
pod.spec.hostIPC: true
pod.spec.volumes: [{name: v, hostPath: {path: /v}}]
pod.spec.volumes: [{name: v, nfs: {server: s, path: /v}}]
pod.spec.volumes: [{name: v}]
pod.metadata.annotations: {container.apparmor.security.beta.kubernetes.io/app: unconfined}
pod.metadata.annotations: {container.apparmor.security.beta.kubernetes.io/app: localhost/p}
app.securityContext: {privileged: true}
app.securityContext.allowPrivilegeEscalation: null
app.securityContext.capabilities.add: [NET_BIND_SERVICE]
app.securityContext.capabilities.add: [CHOWN]
app.securityContext.capabilities.add: [NET_RAW]
app.securityContext.capabilities.drop: [all]
app.ports: [{containerPort: 80, hostPort: 80}]
app.livenessProbe: {tcpSocket: {port: 80, host: db}}
app.lifecycle: {preStop: {httpGet: {port: 80, host: db}}}
"""


def edited_pods():
    for line in EDITS.strip().splitlines():
        ((place, value),) = yaml.safe_load(line).items()
        for start in ("pod.spec.securityContext", "app.securityContext") if "both" in place else ("",):
            parts = put({"pod": POD, "app": APP}, tuple(place.replace("both", start).split(".")), value, ANY)
            yield put(parts["pod"], ("spec", "containers"), [parts["app"]])


@pytest.mark.parametrize("api", [V1_25, V1_34], indirect=True, ids=str)
@pytest.mark.parametrize("pinned", ["latest", "v1.21"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_a_pod_breaks_a_level_just_where_the_server_says_so(api, level, pinned):
    labels = {ENFORCE_LABEL: level, ENFORCE_VERSION_LABEL: pinned}
    namespace, version = api.new_namespace(labels), policy_version(labels, parse_version(api.version))
    refused = 0
    for pod in edited_pods():
        found = list(violations(pod, level, version))
        try:
            namespace.create(pod, dry_run=True)
        except ApiError as error:
            assert "violates PodSecurity" in str(error)
            assert found, error
            refused += 1
        else:
            assert not found, pod
    assert refused > 10
