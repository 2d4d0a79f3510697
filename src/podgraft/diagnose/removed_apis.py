"""Finds objects written in an API version that Kubernetes has removed, or has announced that it will."""

from podgraft.kube.codes import Code
from podgraft.kube.fields.releases import NEWEST_MINOR
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.kube.syntax.versions import NEWEST, Version

_WORKLOADS = "DaemonSet Deployment ReplicaSet"
_RBAC = "ClusterRole ClusterRoleBinding Role RoleBinding"
_WEBHOOKS = "MutatingWebhookConfiguration ValidatingWebhookConfiguration"
_FLOW_CONTROL = "FlowSchema PriorityLevelConfiguration"
_VALIDATING_POLICY = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
_MUTATING_POLICY = "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"
_DEVICES = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"

# The old version, its kinds, the minor release that removed them, and what to use (`v1` of the same group).
_ROWS = [
    ("extensions/v1beta1", _WORKLOADS, 16, "apps/v1"),
    ("extensions/v1beta1", "NetworkPolicy", 16, "networking.k8s.io/v1"),
    ("extensions/v1beta1", "PodSecurityPolicy", 16, ""),
    ("extensions/v1beta1", "Ingress", 22, "networking.k8s.io/v1"),
    ("apps/v1beta1", "Deployment StatefulSet", 16, "v1"),
    ("apps/v1beta2", f"{_WORKLOADS} StatefulSet", 16, "v1"),
    ("admissionregistration.k8s.io/v1beta1", _WEBHOOKS, 22, "v1"),
    ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", 22, "v1"),
    ("apiregistration.k8s.io/v1beta1", "APIService", 22, "v1"),
    ("certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22, "v1"),
    ("coordination.k8s.io/v1beta1", "Lease", 22, "v1"),
    ("networking.k8s.io/v1beta1", "Ingress IngressClass", 22, "v1"),
    ("rbac.authorization.k8s.io/v1beta1", _RBAC, 22, "v1"),
    ("scheduling.k8s.io/v1beta1", "PriorityClass", 22, "v1"),
    ("storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", 22, "v1"),
    ("autoscaling/v2beta1", "HorizontalPodAutoscaler", 25, "autoscaling/v2"),
    ("batch/v1beta1", "CronJob", 25, "v1"),
    ("discovery.k8s.io/v1beta1", "EndpointSlice", 25, "v1"),
    ("node.k8s.io/v1beta1", "RuntimeClass", 25, "v1"),
    ("policy/v1beta1", "PodDisruptionBudget", 25, "v1"),
    ("policy/v1beta1", "PodSecurityPolicy", 25, ""),
    ("autoscaling/v2beta2", "HorizontalPodAutoscaler", 26, "autoscaling/v2"),
    ("flowcontrol.apiserver.k8s.io/v1beta1", _FLOW_CONTROL, 26, "v1"),
    ("storage.k8s.io/v1beta1", "CSIStorageCapacity", 27, "v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", _FLOW_CONTROL, 29, "v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", _FLOW_CONTROL, 32, "v1"),
    ("admissionregistration.k8s.io/v1alpha1", _VALIDATING_POLICY, 32, "v1"),
    ("authentication.k8s.io/v1beta1", "SelfSubjectReview", 33, "v1"),
    ("admissionregistration.k8s.io/v1beta1", _VALIDATING_POLICY, 34, "v1"),
    # From here on, these are the releases that Kubernetes' API definitions name.
    ("storage.k8s.io/v1alpha1", "VolumeAttributesClass", 35, "v1"),
    ("certificates.k8s.io/v1alpha1", "ClusterTrustBundle", 37, "v1"),
    ("networking.k8s.io/v1beta1", "IPAddress ServiceCIDR", 37, "v1"),
    ("storage.k8s.io/v1beta1", "VolumeAttributesClass", 37, "v1"),
    ("admissionregistration.k8s.io/v1alpha1", _MUTATING_POLICY, 38, "v1"),
    ("resource.k8s.io/v1beta1", _DEVICES, 38, "v1"),
    ("resource.k8s.io/v1beta2", _DEVICES, 39, "v1"),
    ("admissionregistration.k8s.io/v1beta1", _MUTATING_POLICY, 40, "v1"),
]
# (apiVersion, kind) -> the release that removed it, and its successor.
REMOVED = {
    (old, kind): ((1, minor), f"{old.partition('/')[0]}/v1" if new == "v1" else new)
    for old, kinds, minor, new in _ROWS
    for kind in kinds.split()
}


def removed_api(obj: Obj, version: Version) -> Finding | None:
    old, kind = str(obj.get("apiVersion")), obj["kind"]
    if (old, kind) not in REMOVED:
        return None
    since, successor = REMOVED[old, kind]
    fix = f"use {successor}" if successor else "use Pod Security admission: this kind has no successor"
    if successor == "apps/v1":
        fix += ", which needs a spec.selector"
    # A removal that is only announced is no error unless that very version is asked for.
    gone = ((1, NEWEST_MINOR) if version == NEWEST else version) >= since
    message = f"Kubernetes 1.{since[1]} and later do not serve {kind} in {old}."
    severity = Severity.ERROR if gone else Severity.NOTE
    return Finding(Code.REMOVED_API, severity, display_name(obj), "apiVersion", message, fix)
