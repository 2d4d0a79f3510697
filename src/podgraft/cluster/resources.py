"""The resources podgraft uses. Knowing them here spares most commands a round of discovery."""

from typing import NamedTuple
from urllib.parse import quote

from podgraft.engine.graft.model import API_VERSION
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, qualified_kind


class Resource(NamedTuple):
    """A collection in the Kubernetes API, such as `deployments.apps`, and the URL paths of its objects."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        parts = [api_path(self.api_version)]
        if namespace and self.namespaced:
            parts += ["namespaces", _segment(namespace)]
        parts.append(self.plural)
        if name is not None:
            parts.append(_segment(name))
        if subresource:
            parts.append(subresource)
        return "/".join(parts)


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _segment(name: str) -> str:
    # Such a name would send the request to another object, or to a whole collection.
    if name in ("", ".", "..") or "/" in name:
        raise InputError(f"{name!r} cannot be the name of a Kubernetes object")
    return quote(name, safe=":@")


PODS = Resource("v1", "Pod", "pods")
POD_TEMPLATES = Resource("v1", "PodTemplate", "podtemplates")
REPLICATION_CONTROLLERS = Resource("v1", "ReplicationController", "replicationcontrollers")
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets")
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets")
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets")
JOBS = Resource("batch/v1", "Job", "jobs")
CRON_JOBS = Resource("batch/v1", "CronJob", "cronjobs")
ROLLOUTS = Resource("argoproj.io/v1alpha1", "Rollout", "rollouts")

CONTROLLER_REVISIONS = Resource("apps/v1", "ControllerRevision", "controllerrevisions")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SECRETS = Resource("v1", "Secret", "secrets")
EVENTS = Resource("v1", "Event", "events")
SERVICES = Resource("v1", "Service", "services")
LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges")
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
RESOURCE_QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas")
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")
NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
NODES = Resource("v1", "Node", "nodes", namespaced=False)
CRDS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
MUTATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False
)
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
GRAFTS = Resource(API_VERSION, "Graft", "grafts")
CLUSTER_GRAFTS = Resource(API_VERSION, "ClusterGraft", "clustergrafts", namespaced=False)
ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False
)
# What decides whether a namespace takes a pod: see kube/admission/namespace_rules.py.
NAMESPACE_RULES = (LIMIT_RANGES, RESOURCE_QUOTAS, SERVICE_ACCOUNTS, PRIORITY_CLASSES, RUNTIME_CLASSES)

_TARGET_SHORT_NAMES = {
    DEPLOYMENTS: "deploy",
    STATEFUL_SETS: "sts",
    DAEMON_SETS: "ds",
    CRON_JOBS: "cj",
    ROLLOUTS: "ro",
    REPLICA_SETS: "rs",
    REPLICATION_CONTROLLERS: "rc",
    POD_TEMPLATES: "",
    JOBS: "",
    PODS: "po",
}
_SHORT_NAMES = _TARGET_SHORT_NAMES | {CONFIG_MAPS: "cm", SECRETS: "", NAMESPACES: "ns", NODES: "no"}
TARGETS = tuple(_TARGET_SHORT_NAMES)
BY_KIND = {resource.kind: resource for resource in _SHORT_NAMES}
# Other projects' kinds, by `Kind.group`. Discovery adds each before any of its objects is read.
DISCOVERED: dict[str, Resource] = {}


def _is_spelling_of(text: str, resource: Resource, short_name: str) -> bool:
    """Whether kubectl would read `text` as this resource: `deploy`, `Deployment`, `deployments.v1.apps`."""
    name, _, qualifier = text.lower().partition(".")
    version = resource.api_version.rpartition("/")[2]
    return (
        bool(name)
        and name in (resource.plural, resource.kind.lower(), short_name)
        and qualifier in ("", resource.group, f"{version}.{resource.group}")
    )


def known_resource(text: str) -> Resource | None:
    return next((found for found, short in _SHORT_NAMES.items() if _is_spelling_of(text, found, short)), None)


def resource_of(obj: Obj) -> Resource:
    """The resource of an object that was read from a cluster."""
    return BY_KIND.get(kind := qualified_kind(obj)) or DISCOVERED[kind]
