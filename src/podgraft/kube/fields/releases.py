"""The pod's fields and enum values in every supported Kubernetes, and the releases that have each.

`field_table` is generated from a 1.34 API server. This module adds what that server's schema lacks: the
fields of other releases, and the enums that only its validation knows. The tests compare it with servers of
1.25, 1.29 and 1.34. What it says of other releases was read from Kubernetes' API definitions and proposals.
"""

from msgspec import Struct

from podgraft.kube.fields import table
from podgraft.kube.syntax.versions import Version

OLDEST_MINOR = 25
NEWEST_MINOR = 37
# Stands for every release after those described here. It is taken to have all feature gates on.
LATER = NEWEST_MINOR + 1


class Lifetime(Struct, frozen=True):
    """The minor releases that have a field or a value."""

    since: int
    # The first release that needs no feature gate for it.
    on_by_default: int = 0
    gate: str = ""
    # With the gate off, the API server refuses the pod. Otherwise it drops the field and says nothing.
    refused_without_gate: bool = False
    # The first release that no longer has it.
    until: int = LATER + 1


def minor_of(version: Version | None) -> int:
    """The release whose rules hold for a version. A development build calls itself 0.0."""
    return min(max(version[1], OLDEST_MINOR), LATER) if version and version[0] == 1 else LATER


_FILES = "ClusterTrustBundleProjection DownwardAPIVolumeFile KeyToPath PodCertificateProjection"
_OWNED_FILES = (*_FILES.split(), "ServiceAccountTokenProjection")
_OWNED_VOLUMES = [f"{kind}VolumeSource" for kind in ("ConfigMap", "DownwardAPI", "Projected", "Secret")]
_CLAIM_SOURCE = {"resourceClaimName": "string", "resourceClaimTemplateName": "string"}
_OTHER_FIELDS: dict[str, dict[str, str]] = {
    **{name: {"user": "integer"} for name in _OWNED_FILES},
    **{name: {"defaultUser": "integer"} for name in _OWNED_VOLUMES},
    "ClaimSource": _CLAIM_SOURCE,
    "EmptyDirVolumeSource": {"mode": "integer"},
    "EvictionResponder": {"name": "string", "priority": "integer"},
    "GRPCAction": {"mode": "string"},
    "HTTPGetAction": {"protocol": "string"},
    "PodCertificateProjection": {"user": "integer", "userAnnotations": "{}string"},
    "PodResourceClaim": {"source": "ClaimSource"},
    "PodSchedulingGroup": {"podGroupName": "string"},
    "PodSpec": {
        "evictionResponders": "[]EvictionResponder",
        "schedulingGroup": "PodSchedulingGroup",
        "workloadRef": "WorkloadReference",
    },
    "VolumeMount": {"bindMountOptions": "[]string"},
    "WorkloadReference": {"name": "string", "podGroup": "string", "podGroupReplicaKey": "string"},
}
_OTHER_CHOICES = {
    "Container.restartPolicy": "Always Never OnFailure",
    "ContainerResizePolicy.resourceName": "cpu memory",
    "ContainerResizePolicy.restartPolicy": "NotRequired RestartContainer",
    "ContainerRestartRule.action": "Restart RestartAllContainers",
    "ContainerRestartRuleOnExitCodes.operator": "In NotIn",
    "GRPCAction.mode": "Plaintext TLS",
    "HTTPGetAction.protocol": "HTTP1 HTTP2",
    "LabelSelectorRequirement.operator": "DoesNotExist Exists In NotIn",
    "PodCertificateProjection.keyType": "ECDSAP256 ECDSAP384 ECDSAP521 ED25519 RSA3072 RSA4096",
    "PodOS.name": "linux windows",
    "PodSecurityContext.seLinuxChangePolicy": "MountOption Recursive",
    "Toleration.operator": "Equal Exists Gt Lt",
    "VolumeMount.bindMountOptions": "nodev noexec nosuid",
    "VolumeMount.recursiveReadOnly": "Disabled Enabled IfPossible",
}

FIELDS = table.FIELDS | {name: table.FIELDS.get(name, {}) | fields for name, fields in _OTHER_FIELDS.items()}
CHOICES = table.CHOICES | {place: tuple(values.split()) for place, values in _OTHER_CHOICES.items()}
LIST_KEYS = table.LIST_KEYS | {"PodSpec.evictionResponders": ("name",)}
REQUIRED = table.REQUIRED | {
    "EvictionResponder": ("name", "priority"),
    "WorkloadReference": ("name", "podGroup"),
}

_CLAIMS = Lifetime(26, 34, "DynamicResourceAllocation")
_AFFINITY_KEYS = Lifetime(29, 31, "MatchLabelKeysInPodAffinity")
_INCLUSION = Lifetime(25, 26, "NodeInclusionPolicyInPodTopologySpread")
_RESTART_RULES = Lifetime(34, 35, "ContainerRestartRules")
_COMPARISON = Lifetime(35, LATER, "TaintTolerationComparisonOperators", refused_without_gate=True)
_FILE_OWNER = Lifetime(37, LATER, "AtomicWriteVolumeUserFields")

# `Struct.field`, or `Struct.field=value`. What is not listed is in every release, as is all inside a field.
LIFETIMES: dict[str, Lifetime] = {
    **{f"{name}.user": _FILE_OWNER for name in _OWNED_FILES},
    **{f"{name}.defaultUser": _FILE_OWNER for name in _OWNED_VOLUMES},
    "Container.resizePolicy": Lifetime(27, 33, "InPlacePodVerticalScaling"),
    # `Always` on an init container makes a native sidecar, which has rules and findings of its own.
    "Container.restartPolicy=Never": _RESTART_RULES,
    "Container.restartPolicy=OnFailure": _RESTART_RULES,
    "Container.restartPolicyRules": _RESTART_RULES,
    "ContainerRestartRule.action=RestartAllContainers": Lifetime(
        35, 36, "RestartAllContainersOnContainerExits", refused_without_gate=True
    ),
    "EmptyDirVolumeSource.mode": Lifetime(37, LATER, "EmptyDirVolumeMode"),
    "EnvVarSource.fileKeyRef": Lifetime(34, 35, "EnvFiles", refused_without_gate=True),
    "GRPCAction.mode": Lifetime(37, LATER, "GRPCContainerProbeTLS"),
    "HTTPGetAction.protocol": Lifetime(37, LATER, "H2CContainerProbe"),
    "Lifecycle.stopSignal": Lifetime(33, 37, "ContainerStopSignals"),
    "LifecycleHandler.sleep": Lifetime(29, 30, "PodLifecycleSleepAction", refused_without_gate=True),
    "ObjectFieldSelector.fieldPath=status.hostIPs": Lifetime(28, 29, "PodHostIPs", refused_without_gate=True),
    "PersistentVolumeClaimSpec.accessModes=ReadWriteOncePod": Lifetime(
        22, 27, "ReadWriteOncePod", refused_without_gate=True
    ),
    "PersistentVolumeClaimSpec.volumeAttributesClassName": Lifetime(29, 34, "VolumeAttributesClass"),
    "PodAffinityTerm.matchLabelKeys": _AFFINITY_KEYS,
    "PodAffinityTerm.mismatchLabelKeys": _AFFINITY_KEYS,
    "PodCertificateProjection.userAnnotations": Lifetime(35),
    "PodResourceClaim.resourceClaimName": Lifetime(31),
    "PodResourceClaim.resourceClaimTemplateName": Lifetime(31),
    "PodResourceClaim.source": Lifetime(26, until=31),
    "PodSecurityContext.appArmorProfile": Lifetime(30),
    "PodSecurityContext.seLinuxChangePolicy": Lifetime(32, 33, "SELinuxChangePolicy"),
    "PodSecurityContext.seLinuxChangePolicy=MountOption": Lifetime(
        32, 37, "SELinuxMount", refused_without_gate=True
    ),
    "PodSecurityContext.supplementalGroupsPolicy": Lifetime(31, 33, "SupplementalGroupsPolicy"),
    "PodSpec.evictionResponders": Lifetime(37, LATER, "EvictionRequestAPI"),
    "PodSpec.hostUsers": Lifetime(25, 33, "UserNamespacesSupport"),
    "PodSpec.hostnameOverride": Lifetime(34, 35, "HostnameOverride"),
    "PodSpec.resourceClaims": _CLAIMS,
    "PodSpec.resources": Lifetime(32, 34, "PodLevelResources"),
    "PodSpec.schedulingGates": Lifetime(26, 27, "PodSchedulingReadiness"),
    "PodSpec.schedulingGroup": Lifetime(36, LATER, "GenericWorkload"),
    "PodSpec.workloadRef": Lifetime(35, LATER, "GenericWorkload", until=36),
    "ResourceClaim.request": Lifetime(31),
    "ResourceRequirements.claims": _CLAIMS,
    "SecurityContext.appArmorProfile": Lifetime(30),
    "SecurityContext.procMount=Unmasked": Lifetime(12, 33, "ProcMountType"),
    "Toleration.operator=Gt": _COMPARISON,
    "Toleration.operator=Lt": _COMPARISON,
    "TopologySpreadConstraint.matchLabelKeys": Lifetime(25, 27, "MatchLabelKeysInPodTopologySpread"),
    "TopologySpreadConstraint.minDomains": Lifetime(24, 27, "MinDomainsInPodTopologySpread"),
    "TopologySpreadConstraint.nodeAffinityPolicy": _INCLUSION,
    "TopologySpreadConstraint.nodeTaintsPolicy": _INCLUSION,
    "TypedObjectReference.namespace": Lifetime(26, LATER, "CrossNamespaceVolumeDataSource"),
    "Volume.image": Lifetime(31, 35, "ImageVolume"),
    "VolumeMount.bindMountOptions": Lifetime(37, LATER, "VolumeBindMountOptions"),
    "VolumeMount.recursiveReadOnly": Lifetime(30, 31, "RecursiveReadOnlyMounts"),
    "VolumeProjection.clusterTrustBundle": Lifetime(29, 37, "ClusterTrustBundleProjection"),
    "VolumeProjection.podCertificate": Lifetime(34, 37, "PodCertificateRequest"),
}
