"""The CustomResourceDefinitions of Graft and ClusterGraft."""

from podgraft.cluster.resources import CLUSTER_GRAFTS, CRDS, GRAFTS, Resource
from podgraft.engine.graft.json_schema import crd_spec_schema
from podgraft.kube.objects import Obj

_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}


def graft_crds() -> list[Obj]:
    return [
        _definition(GRAFTS, "Pod settings to add to the workloads of this namespace."),
        _definition(CLUSTER_GRAFTS, "Pod settings to add to workloads in any namespace."),
    ]


def _definition(resource: Resource, description: str) -> Obj:
    schema = {
        "type": "object",
        "description": description,
        "properties": {"spec": crd_spec_schema(not resource.namespaced), "status": _status_schema()},
    }
    version = {
        "name": resource.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _columns(),
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": resource.kind, "plural": resource.plural, "singular": resource.kind.lower()}
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {"name": str(resource)},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": names | {"categories": ["podgraft"]},
            "versions": [version],
        },
    }


def _columns() -> list[Obj]:
    columns = [
        ("Target", "string", ".status.target"),
        ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
        ("Workloads", "integer", ".status.workloads"),
        ("Current", "integer", ".status.currentPods"),
        ("Stale", "integer", ".status.stalePods"),
        ("State", "string", '.status.conditions[?(@.type=="Applied")].reason'),
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    wide = [
        ("Degraded", "string", '.status.conditions[?(@.type=="Degraded")].status'),
        ("Pending", "integer", ".status.pendingWorkloads"),
        ("Failing", "integer", ".status.failingPods"),
        ("Revision", "string", ".status.rollout.revision"),
        ("Message", "string", '.status.conditions[?(@.type=="Applied")].message'),
    ]
    return [
        {"name": name, "type": kind, "jsonPath": path}
        | ({"priority": 1} if (name, kind, path) in wide else {})
        for name, kind, path in columns + wide
    ]


def _status_schema() -> Obj:
    condition = {
        "type": "object",
        "required": ["type", "status"],
        "properties": dict.fromkeys(("type", "status", "reason", "message"), _TEXT)
        | {"lastTransitionTime": _TEXT | {"format": "date-time"}, "observedGeneration": _NUMBER},
    }
    finding = {
        "type": "object",
        "properties": dict.fromkeys(("code", "severity", "object", "path", "message", "fix"), _TEXT),
    }
    conditions = {
        "type": "array",
        "description": "Ready: the graft is valid and in force. Applied: all that it matches has it. "
        "Degraded: workloads or pods fail with it. Stalled: its rollout has halted.",
        "items": condition,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    return {
        "type": "object",
        "properties": {
            "observedGeneration": _NUMBER,
            "target": _TEXT | {"description": "spec.target, or its default."},
            "conditions": conditions,
            "workloads": _NUMBER | {"description": "How many workloads and lone pods the graft matches."},
            "matches": {"type": "array", "description": "The first of them, by name.", "items": _TEXT},
            "currentPods": _NUMBER | {"description": "Matching pods that have all that the graft asks for."},
            "stalePods": _NUMBER | {"description": "Matching pods that lack some of it."},
            "pendingWorkloads": _NUMBER | {"description": "Workloads that it would still change."},
            "failingPods": _NUMBER | {"description": "Pods that have it and fail."},
            "rollout": {
                "type": "object",
                "description": "The controller's notes: the revision, the last good one, and who is rolling.",
                "x-kubernetes-preserve-unknown-fields": True,
            },
            "findings": {"type": "array", "description": "The gravest findings.", "items": finding},
        },
    }
