"""Whatever stands in any field of a manifest, the commands that read files answer with words."""

import pytest
import yaml

from podgraft.cluster.resources import known_resource
from podgraft.diagnose.check.run import Check
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, NativeSidecars
from podgraft.kube.errors import PodgraftError
from podgraft.manifests.documents import split
from podgraft.render.stream import render
from tests.diagnose.check.helpers import codes, file_of

WRONG = (None, 7, "text", [{"a": [1]}], {"a": {"b": 1}})

POD = """
metadata: {labels: {app: web}, annotations: {note: a}}
spec:
  restartPolicy: Never
  serviceAccountName: web
  terminationGracePeriodSeconds: 5
  shareProcessNamespace: true
  os: {name: linux}
  nodeSelector: {pool: a}
  securityContext: {runAsUser: 1, runAsNonRoot: true}
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 1}, {key: a}]
  hostAliases: [{ip: 192.0.2.1, hostnames: [a]}]
  imagePullSecrets: [{name: pull}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}]
  volumes:
    - {name: a, configMap: {name: settings, items: [{key: A, path: a}]}}
    - {name: b, projected: {sources: [{secret: {name: keys}}]}}
  initContainers:
    - {name: first, image: "first:1", command: [sh, -c, "true"]}
    - name: proxy
      image: proxy:1
      restartPolicy: Always
      command: [proxy]
      ports: [{name: web, containerPort: 80, protocol: TCP}]
      resources: {limits: {cpu: 1}}
      startupProbe: {httpGet: {port: web, path: /, httpHeaders: [{name: A, value: b}]}, periodSeconds: 1}
      livenessProbe: {exec: {command: [alive]}, timeoutSeconds: 1}
      lifecycle: {preStop: {sleep: {seconds: 1}}, postStart: {exec: {command: [hello]}}}
  containers:
    - name: app
      image: kubectl:1
      command: [sh, -c]
      args: [kubectl rollout status deploy/web]
      env:
        - {name: OPTS, value: $(B)}
        - {name: B, valueFrom: {secretKeyRef: {name: keys, key: B, optional: true}}}
      envFrom: [{prefix: P_, configMapRef: {name: settings}}]
      resources: {requests: {cpu: 100m}, limits: {cpu: 1}}
      volumeMounts: [{name: a, mountPath: /a, subPath: a}]
"""
OBJECTS = """
- apiVersion: batch/v1
  kind: Job
  metadata: {name: web, namespace: shop, labels: {app: web}, annotations: {note: a}}
  spec: {completions: 1, selector: {matchLabels: {app: web}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {A: b}}
- {apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: shop}, data: {B: Yg==}, stringData: {C: d}}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a}}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: web, namespace: shop}
  rules: [{apiGroups: [apps], resources: [deployments], verbs: [get], resourceNames: [web]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: web, namespace: shop}
  roleRef: {kind: Role, name: web}
  subjects: [{kind: ServiceAccount, name: web, namespace: shop}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, ownerReferences: [{kind: Agent, name: a, controller: true}]}
  spec:
    updateStrategy: {type: OnDelete}
    selector: {matchExpressions: [{key: app, operator: In, values: [agent]}]}
    template: {spec: {containers: [{name: app, image: "agent:1"}]}}
"""
GRAFT = """
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: all}
spec:
  restartOnConfigChange: true
  sidecars: [{name: log, image: "log:1", command: [log], inherit: {from: app, env: true, volumeMounts: true}}]
  template:
    metadata: {labels: {team: a}}
    spec:
      tolerations: [{key: c, operator: Exists}]
      hostAliases: [{ip: 192.0.2.1, hostnames: [b]}]
      volumes: [{name: c, emptyDir: {}}]
      containers:
        - name: "*"
          env: [{name: OPTS, append: -x}, {name: B, value: c}]
          resources: {requests: {cpu: 200m}}
          volumeMounts: [{name: c, mountPath: /c}]
"""


def spoiled(node, path=()):
    """Each way to put one wrong value somewhere inside `node`, with its place."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        changes = [((*path, key, wrong), wrong) for wrong in WRONG]
        changes += spoiled(child, (*path, key)) if isinstance(child, dict | list) else ()
        for place, value in changes:
            copy = node.copy()
            copy[key] = value
            yield place, copy


SOUND = yaml.safe_load(OBJECTS)
SOUND[0]["spec"]["template"] = yaml.safe_load(POD)
GRAFTS = [parse_graft(yaml.safe_load(GRAFT))]


def check(file):
    old = [located for document in split(file_of(SOUND[0])) for located in document.objects()]
    checking = Check((1, 27), known_resource, old)
    checking.add(file)
    return checking.finish() and not checking.errors


def render_classic(file):
    rendering = render([file], GRAFTS, Facts(native_sidecars=NativeSidecars.NO, lower_sidecars=True))
    return rendering.files[0].edits and not rendering.refused


@pytest.mark.parametrize("command", [check, render_classic])
def test_a_value_of_the_wrong_type_gives_no_traceback(command):
    assert command(file_of(SOUND))
    crashes = []
    for place, objects in spoiled(SOUND):
        try:
            command(file_of(objects))
        except PodgraftError:
            pass
        except Exception as error:
            crashes.append(f"{place}: {error!r}")
    assert crashes == []


def test_a_wrong_type_in_the_old_version_is_named():
    def pod(key):
        spec = {"containers": [{"name": "app", "image": "app:1"}], "tolerations": [{"key": key}]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}

    with pytest.raises(PodgraftError, match=r"tolerations\[0\].key: expected text, found a list"):
        codes(pod("a"), against=pod(["a"]))
