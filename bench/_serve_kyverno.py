"""Kyverno's admission controller as a peer, run outside a pod and on loopback only.

It takes part if `kyverno` on PATH is that controller, and not Kyverno's command line tool.
PODGRAFT_BENCH_KYVERNO_CRDS must then name a folder with the CustomResourceDefinitions of its release.
Its log goes to build/bench-kyverno.log.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from bench._serve_peers import NATIVE_SIDECAR, PATCH, TOLERATION, VARIABLE
from tests.support.commands import ROOT
from tests.support.waiting import wait_for

CRDS = "PODGRAFT_BENCH_KYVERNO_CRDS"
POD_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
_LOG = ROOT / "build/bench-kyverno.log"
_SELECTOR = {"matchLabels": {"app": "app-0"}}


def find_kyverno():
    """The program, or None after saying why it is left out."""
    program = shutil.which("kyverno")
    usage = program and subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
    if not usage or "webhookServerHost" not in usage.stdout + usage.stderr:
        reason = "kyverno on PATH is not its admission controller" if program else "it is not on PATH"
    elif not any(_definitions()):
        reason = f"{CRDS} does not name a folder with its definitions"
    else:
        return program
    print(f"left out Kyverno: {reason}", file=sys.stderr)
    return None


def start_kyverno(program, kube):
    """Gives its process, and for each of its two kinds of policy a namespace in which one applies."""
    for path in _definitions():
        for document in filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader)):
            kube.create(document)
    home, classic, cel = (kube.new_namespace() for _ in range(3))
    # Without this, the other contenders' pods would be sent to it too.
    settings = {"webhooks": json.dumps({"namespaceSelector": only(classic, cel)})}
    home.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kyverno"}, "data": settings})
    # Its webhook configurations name this role as their owner.
    role = {"name": "kyverno:webhook", "labels": {"app.kubernetes.io/component": "kyverno"}}
    kube.create({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": role})
    for policy in (_cluster_policy(classic), _cel_policy(cel)):
        plural = policy["kind"].lower().removesuffix("y") + "ies"
        path = f"/apis/{policy['apiVersion']}/{plural}"
        wait_for(lambda path=path, policy=policy: kube.request("POST", path, policy), policy["kind"], 60)
    port = kube.free_port()
    flags = {
        "kubeconfig": kube.kubeconfig,
        "serverIP": f"127.0.0.1:{port}",
        "webhookServerHost": "127.0.0.1",
        "webhookServerPort": port,
        "disableMetrics": "true",
        "controllerRuntimeMetricsAddress": 0,
        "enableTracing": "false",
        "admissionReports": "false",
        "enableReporting": "",
        "omitEvents": "PolicyApplied,PolicySkipped",
        "caSecretName": "ca",
        "tlsSecretName": "tls",
        "backgroundServiceAccountName": "background",
        "reportsServiceAccountName": "reports",
        "v": 0,
    }
    argv = [program, *(f"--{name}={value}" for name, value in flags.items())]
    env = {"KYVERNO_NAMESPACE": home.namespace, "AWS_EC2_METADATA_DISABLED": "true"}
    env |= {
        "KYVERNO_SERVICEACCOUNT_NAME": "kyverno",
        "KYVERNO_DEPLOYMENT": "kyverno",
        "KYVERNO_POD_NAME": "kyverno",
    }
    env |= {"INIT_CONFIG": "kyverno", "METRICS_CONFIG": "kyverno-metrics"}
    _LOG.parent.mkdir(exist_ok=True)
    with _LOG.open("w") as log:
        process = kube.popen(argv, env=env, stdout=log, stderr=log)
    return process, {"Kyverno's ClusterPolicy": classic, "Kyverno's CEL policy": cel}


def only(*namespaces):
    names = [each.namespace for each in namespaces]
    return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]}


def _definitions():
    return sorted(Path(os.environ[CRDS]).rglob("*.yaml")) if os.environ.get(CRDS) else []


def _cluster_policy(namespace):
    merged = {"containers": [{"(name)": "*", "env": [VARIABLE]}], "initContainers": [NATIVE_SIDECAR]}
    match = {"any": [{"resources": {"kinds": ["Pod"], "operations": ["CREATE"], "selector": _SELECTOR}}]}
    # A merge would replace the tolerations, and this patch must not add its own twice.
    tolerate = [{"op": "add", "path": "/spec/tolerations/-", "value": TOLERATION}]
    absent = {
        "key": TOLERATION["key"],
        "operator": "AnyNotIn",
        "value": "{{ request.object.spec.tolerations[].key }}",
    }
    rules = [
        {"name": "merge", "match": match, "mutate": {"patchStrategicMerge": {"spec": merged}}},
        {
            "name": "tolerate",
            "match": match,
            "preconditions": {"all": [absent]},
            "mutate": {"patchesJson6902": json.dumps(tolerate)},
        },
    ]
    here = {"name": "here", "expression": f"request.namespace == '{namespace.namespace}'"}
    return {
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {
            "name": "classic",
            "annotations": {"pod-policies.kyverno.io/autogen-controllers": "none"},
        },
        "spec": {"background": False, "webhookConfiguration": {"matchConditions": [here]}, "rules": rules},
    }


def _cel_policy(namespace):
    operations = (
        f"JSONPatch{{op: 'add', path: '{op['path']}', value: {json.dumps(op['value'])}}}" for op in PATCH
    )
    expression = f"has(object.spec.initContainers) ? [] : [{', '.join(operations)}]"
    constraints = {
        "resourceRules": [POD_RULE],
        "namespaceSelector": only(namespace),
        "objectSelector": _SELECTOR,
    }
    return {
        "apiVersion": "policies.kyverno.io/v1",
        "kind": "MutatingPolicy",
        "metadata": {"name": "cel"},
        "spec": {
            "autogen": {"podControllers": {"controllers": []}},
            "matchConstraints": constraints,
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
        },
    }
