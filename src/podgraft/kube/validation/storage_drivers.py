"""Rules for the volumes that a storage driver provides: CSI, and the older ones built into Kubernetes."""

from podgraft.kube.objects import Obj
from podgraft.kube.syntax import names
from podgraft.kube.validation.rules import (
    Reasons,
    StructRule,
    StructRules,
    at_least_one,
    at_most_one,
    between,
    forbid,
    matches,
)

_BYTE = between(0, 255)
_ISCSI_NAME = matches(
    r"(?a)(?=iqn)(.*iqn|iqn)\.\d{4}-\d{2}\.[-.a-zA-Z0-9]+:[^,;*&$|\s]+|eui.[a-zA-Z0-9]{16}|naa.[a-zA-Z0-9]{32}",
    "an iSCSI name such as iqn.2001-04.com.example:disk, or start with eui. or naa.",
    4096,
)
_HOST_AND_PORT = r"(\[[^\[\],]*\]|[^:\[\],]*):[^:\[\],]*"


def _named(field: str) -> StructRule:
    return forbid(field, lambda source: not source[field].get("name"), "name is required")


def _bad_driver(driver: str) -> str | None:
    if len(driver) <= 63 and not names.bad_subdomain(driver.lower()):
        return None
    return f"{driver!r} must be at most 63 letters, digits, '-' or '.', as in a host name"


def _csi_secret(source: Obj) -> Reasons:
    if name := source["nodePublishSecretRef"].get("name"):
        yield ("nodePublishSecretRef", "name"), names.bad_subdomain(name)


def _bad_flex_option(key: str) -> str | None:
    reserved = f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io"))
    return f"{key!r} must not be under kubernetes.io or k8s.io" if reserved else None


def _azure_uri(disk: Obj) -> Reasons:
    start = "/subscriptions/" if disk.get("kind") == "Managed" else "https://"
    if not disk["diskURI"].startswith(start):
        yield ("diskURI",), f"for the kind {disk.get('kind') or 'Shared'} it must start with {start}"


_CHAP = forbid(
    "secretRef",
    lambda disk: (
        (disk.get("chapAuthDiscovery") or disk.get("chapAuthSession")) and disk.get("secretRef") is None
    ),
    "CHAP authentication needs a secretRef",
)

RULES = {
    "AWSElasticBlockStoreVolumeSource": StructRules(values={"partition": _BYTE}),
    "AzureDiskVolumeSource": StructRules(never_empty=("cachingMode", "kind"), needs={"diskURI": _azure_uri}),
    "CSIVolumeSource": StructRules(
        values={"driver": _bad_driver},
        clashes={"nodePublishSecretRef": _csi_secret},
        needs={"nodePublishSecretRef": _named("nodePublishSecretRef")},
    ),
    "CinderVolumeSource": StructRules(needs={"secretRef": _named("secretRef")}),
    "FCVolumeSource": StructRules(
        clashes={"wwids": at_most_one("targetWWNs", "wwids")},
        needs={
            "": at_least_one("targetWWNs", "wwids"),
            "targetWWNs": forbid(
                "lun",
                lambda disk: disk.get("lun") is None or _BYTE(disk["lun"]),
                "targetWWNs needs a lun from 0 to 255",
            ),
        },
    ),
    "FlexVolumeSource": StructRules(keys={"options": _bad_flex_option}),
    "FlockerVolumeSource": StructRules(
        values={"datasetName": matches("[^/]*", "a name without '/'")},
        clashes={"": at_most_one("datasetName", "datasetUUID")},
        needs={"": at_least_one("datasetName", "datasetUUID")},
    ),
    "GCEPersistentDiskVolumeSource": StructRules(values={"partition": _BYTE}),
    "GitRepoVolumeSource": StructRules(values={"directory": names.bad_relative_path}),
    "ISCSIVolumeSource": StructRules(
        values={"iqn": _ISCSI_NAME, "initiatorName": _ISCSI_NAME, "lun": _BYTE},
        optional=("lun",),
        never_empty=("initiatorName",),
        needs={"": _CHAP},
    ),
    "NFSVolumeSource": StructRules(values={"path": matches("(?s)/.*", "an absolute path")}),
    "QuobyteVolumeSource": StructRules(
        values={
            "registry": matches(f"{_HOST_AND_PORT}(,{_HOST_AND_PORT})*", "HOST:PORT, or several with commas"),
            "tenant": matches("(?s).*", "at most 64 characters", 64),
        }
    ),
    "ScaleIOVolumeSource": StructRules(required=("volumeName",), optional=("secretRef",)),
    "StorageOSVolumeSource": StructRules(
        values=dict.fromkeys(("volumeName", "volumeNamespace"), names.bad_dns_label),
        required=("volumeName",),
        needs={"secretRef": _named("secretRef")},
    ),
}
