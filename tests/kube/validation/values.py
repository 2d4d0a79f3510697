"""The values that generated pods are made of: good ones for each field, and near misses for any.

Keys are `Struct.field`, or a field's name alone. Nothing here is taken from the validator's tables.
"""

import yaml

GOOD = yaml.safe_load(r"""
name: [data, one, two]
Volume.name: [one, two, extra, data]
Container.image: ["app:2", "example.com/a/b:1"]
ContainerPort.name: [http, metrics]
EnvVar.name: [A, b.c, _D]
HTTPHeader.name: [X-Token]
PodReadinessGate.conditionType: [example.com/ready]
EvictionResponder.name: [example.com/drain]
ResourceClaim.name: [gpu]
PodResourceClaim.name: [gpu, one]
Sysctl.name: [net.core.somaxconn, kernel.shm_rmid_forced, kernel/sem, fs.mqueue.msg_max, vm.swappiness]
VolumeDevice.name: [disk, data]
VolumeMount.name: [data, disk]
FileKeySelector.volumeName: [data, disk]
NFSVolumeSource.path: [/export]
HostPathVolumeSource.path: [/var/log]
path: [a, b/c, d.txt]
mountPath: [/a, /b]
devicePath: [/dev/x, /a]
key: [app, zone, tier, app, zone, metadata.name]
topologyKey: [zone, kubernetes.io/hostname]
matchLabelKeys: [app, zone, pod-template-hash]
mismatchLabelKeys: [app, tier]
value: ["3", "on"]
values: [a, "5"]
ContainerRestartRuleOnExitCodes.values: [1, 42]
apiVersion: [v1]
apiGroup: [snapshot.storage.k8s.io]
kind: [PersistentVolumeClaim, VolumeSnapshot]
fieldPath: [metadata.name, metadata.uid, "metadata.labels['app']", "metadata.annotations['A.b/c']",
  metadata.labels, status.podIP, status.hostIPs, spec.nodeName, spec.host]
resource: [limits.cpu, requests.memory, limits.hugepages-2Mi, requests.ephemeral-storage]
divisor: ["1", 1m, 1Mi, 1k, 1024Ki, 1000m, "1024", "1e3"]
ip: [10.0.0.1, "fd00::1"]
hostIP: [10.0.0.1]
nameservers: [10.0.0.1, 10.0.0.2, 10.0.0.3, "fd00::1"]
searches: [example.com, svc.cluster.local., _a.b]
finalizers: [example.com/keep, orphan, foregroundDeletion]
add: [NET_ADMIN, CAP_SYS_ADMIN]
containerPort: [80, 8080]
hostPort: [80, 8080]
port: [80, 8080]
successThreshold: [1]
seconds: [0, 5, 31]
terminationGracePeriodSeconds: [3, 60]
expirationSeconds: [600, 3600]
maxExpirationSeconds: [3600]
priority: [0, 1000]
priorityClassName: [system-node-critical]
serviceAccount: [default]
serviceAccountName: [default]
signerName: [example.com/signer]
driver: [csi.example.com]
diskURI: ["https://example.com/d", /subscriptions/d]
iqn: ["iqn.2001-04.com.example:a", eui.0123456789abcdef]
initiatorName: ["iqn.2001-04.com.example:b"]
registry: ["a:1", "a:1,[::1]:2"]
runAsUserName: [app, 'NT AUTHORITY\SYSTEM', 'example.com\app']
""")
_AMOUNTS = {
    "cpu": ["50m", "1", 2],
    "memory": ["32Mi", "128Mi", "1Gi"],
    "ephemeral-storage": ["1Gi"],
    "example.com/gpu": [1, 2],
    "kubernetes.io/slots": ["500m", 1],
    "hugepages-2Mi": ["4Mi", "8Mi"],
}
_PROFILES = ["runtime/default", "unconfined", "localhost/data", "docker/default"]
# The keys of maps, each with its values.
MAPS = {
    "ResourceRequirements.limits": _AMOUNTS,
    "ResourceRequirements.requests": _AMOUNTS,
    "overhead": _AMOUNTS,
    "limits": {"storage": ["1Gi"]},
    "requests": {"storage": ["1Gi"]},
    "matchLabels": {"app": ["web"], "zone": ["a"]},
    "options": {"a": ["b"], "k8s.io/a": ["b"], "x.Kubernetes.io": ["b"]},
    "annotations": {
        "Example.com/Note": ["any text"],
        "container.apparmor.security.beta.kubernetes.io/app": _PROFILES,
        "container.apparmor.security.beta.kubernetes.io/gone": _PROFILES,
        "container.seccomp.security.alpha.kubernetes.io/app": _PROFILES,
        "seccomp.security.alpha.kubernetes.io/pod": _PROFILES,
        "controller.kubernetes.io/pod-deletion-cost": ["5", "-5", "+5", "05"],
        "scheduler.alpha.kubernetes.io/tolerations": ['[{"operator": "Exists"}]', '[{"key": "a b"}]'],
    },
}
OTHER_MAP = {"tier": ["a", ""], "example.com/team": ["b"]}
# Fields that a mapping usually has, beside those that the schema requires. Of a tuple, one is taken.
USUAL = {
    "ClusterTrustBundleProjection": [("name", "signerName")],
    "ConfigMapEnvSource": ["name"],
    "ConfigMapKeySelector": ["name"],
    "ConfigMapProjection": ["name"],
    "ConfigMapVolumeSource": ["name"],
    "ContainerRestartRule": ["exitCodes"],
    "DownwardAPIVolumeFile": [("fieldRef", "resourceFieldRef")],
    "EphemeralVolumeSource": ["volumeClaimTemplate"],
    "ExecAction": ["command"],
    "FCVolumeSource": [("targetWWNs", "wwids"), "lun"],
    "FlockerVolumeSource": [("datasetName", "datasetUUID")],
    "ImageVolumeSource": ["reference"],
    "LabelSelectorRequirement": ["values"],
    "LocalObjectReference": ["name"],
    "NodeSelectorRequirement": ["values"],
    "NodeSelectorTerm": ["matchExpressions"],
    "PersistentVolumeClaimSpec": ["accessModes", "resources"],
    "PodAffinityTerm": ["labelSelector"],
    "PodCertificateProjection": ["keyPath"],
    "PodDNSConfigOption": ["name"],
    "PodResourceClaim": [("resourceClaimName", "resourceClaimTemplateName")],
    "ResourceFieldSelector": ["containerName"],
    "ScaleIOVolumeSource": ["volumeName"],
    "SecretEnvSource": ["name"],
    "SecretKeySelector": ["name"],
    "SecretProjection": ["name"],
    "SecretVolumeSource": ["secretName"],
    "StorageOSVolumeSource": ["volumeName"],
    "Toleration": ["key"],
    "TopologySpreadConstraint": ["labelSelector"],
    "VolumeResourceRequirements": ["requests"],
}

# Fields that bear on each other. Picked from all fields, they would seldom meet.
THEMES = [
    tuple(text.split())
    for text in (
        "ResourceRequirements.limits ResourceRequirements.requests",
        "ResourceClaim.name ResourceClaim.request PodSpec.resourceClaims",
        "ContainerPort.hostPort ContainerPort.hostIP ContainerPort.name PodSpec.hostNetwork",
        "WindowsSecurityContextOptions.hostProcess PodSpec.hostNetwork PodOS.name",
        "PodSpec.hostUsers PodSpec.hostIPC PodSpec.hostPID PodSpec.shareProcessNamespace Sysctl.name"
        " SecurityContext.procMount Container.volumeDevices PodSpec.hostNetwork",
        "SecurityContext.privileged SecurityContext.allowPrivilegeEscalation Capabilities.add"
        " VolumeMount.mountPropagation",
        "ObjectMeta.annotations SeccompProfile.type AppArmorProfile.type PodOS.name",
        "VolumeMount.subPath VolumeMount.recursiveReadOnly VolumeMount.readOnly VolumeDevice.name"
        " Volume.image Volume.ephemeral EnvVarSource.fileKeyRef",
        "PodSpec.restartPolicy PodSpec.activeDeadlineSeconds Container.resizePolicy Container.restartPolicy"
        " Container.restartPolicyRules",
        "SleepAction.seconds PodSpec.terminationGracePeriodSeconds Lifecycle.stopSignal PodOS.name",
        "PodSpec.nodeName PodSpec.schedulingGates PodSpec.priority PodSpec.preemptionPolicy PodSpec.overhead",
        "PodSpec.hostnameOverride PodSpec.setHostnameAsFQDN PodSpec.dnsPolicy PodDNSConfig.nameservers",
        "PodAffinityTerm.matchLabelKeys TopologySpreadConstraint.matchLabelKeys LabelSelector.matchLabels"
        " LabelSelector.matchExpressions",
    )
]

TEXTS = [
    *yaml.safe_load(r"""
["", " ", " a", "a b", A, a_b, _a, a.b, a., a-, -a, a--b, 1a, "80", ".", "..", ..a, ../a, a/../b, /a, a/b,
 a/b/c, "a:b", a=b, "*", é, "a\n", 'a\b', 'a\b\c', a@b, Always, always, None, Localhost, Exists,
 metadata.name, memory, requests.a/b, hugepages-1x, "metadata.labels['a b']", "spec.nodeName['a']", 10.0.0.1,
 "10.0.0.1:53", 010.0.0.1, 10.0.0.256, 10.0.0.0/8, "::ffff:10.0.0.1", "fe80::1%eth0", localhost/../a, iqn.a,
 "[]", "99999999999"]
"""),
    *("a" * length for length in (15, 16, 63, 64, 65, 253, 254)),
]
NUMBERS = [-1, 0, 1, 2, 100, 101, 255, 256, 511, 512, 599, 65535, 65536, 2**31 - 1, 2**31, 2**32 + 1, 2**63]
QUANTITIES = ["0", "-1", "1m", "0.5", "3Mi", "1Ei", "1K", "1 Gi", "1e3", 1.5, "100Gi"]
