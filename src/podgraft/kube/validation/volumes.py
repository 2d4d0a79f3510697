"""Rules for the volumes that Kubernetes fills or claims itself. `storage_drivers` has the others."""

from collections.abc import Iterator

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.validation.env import FOR_FILES, readable_field
from podgraft.kube.validation.resources import bad_amount
from podgraft.kube.validation.rules import (
    USER_ID,
    Changed,
    Reasons,
    StructRules,
    at_least_one,
    at_most_one,
    between,
    entries,
    forbid,
    repeats,
)

_OCTAL = ": write octal with a leading zero, up to 0"
_MODE = between(0, 0o777, f"{_OCTAL}777")
_FILES = {"defaultMode": _MODE, "defaultUser": USER_ID}
_OWNED_PATH = {"path": names.bad_file_path, "user": USER_ID}
_FILE = {**_OWNED_PATH, "mode": _MODE}
_PROJECTIONS = (
    *("clusterTrustBundle", "configMap", "downwardAPI"),
    *("podCertificate", "secret", "serviceAccountToken"),
)
_CERTIFICATE_PATHS = ("credentialBundlePath", "keyPath", "certificateChainPath")


def _projected_paths(volume: Obj) -> Iterator[tuple[Position, str | None]]:
    """A service account token is left out: the API server lets it share a path."""
    for index, source in entries(volume, "sources"):
        for kind in ("secret", "configMap", "downwardAPI"):
            for number, item in entries(source.get(kind), "items"):
                yield ("sources", index, kind, "items", number), item.get("path")
        yield ("sources", index), dig(source, "clusterTrustBundle", "path")
        for field in _CERTIFICATE_PATHS:
            yield ("sources", index), dig(source, "podCertificate", field)


def _distinct_paths(volume: Obj) -> Reasons:
    files = list(_projected_paths(volume))
    for index, path in repeats(path for _, path in files):
        yield files[index][0], f"the path {path!r} is used twice"


def _bad_signer(signer: str) -> str | None:
    domain, _, path = signer.partition("/")
    if "." in domain and not names.bad_subdomain(domain) and not names.bad_subdomain(path):
        return None
    return f"{signer!r} must be a domain, '/' and a name, such as example.com/signer"


def _bad_bundle_name(name: str) -> str | None:
    """The bundle of a signer is named `domain:signer:name`."""
    return names.bad_subdomain(name.rpartition(":")[2])


def _claim_metadata(template: Obj) -> Reasons:
    for field, value in template["metadata"].items():
        if value and field not in ("labels", "annotations"):
            yield ("metadata", field), "a claim template has only labels and annotations"


def _storage(claim: Obj) -> Reasons:
    storage = dig(claim, "resources", "requests", "storage")
    if storage is not None and (millis(storage) or 0) <= 0:
        yield ("resources", "requests", "storage"), f"{storage} must be more than 0"


def _data_sources(claim: Obj) -> Reasons:
    source, reference = claim["dataSource"], claim.get("dataSourceRef")
    if reference and reference.get("namespace"):
        yield ("dataSource",), "it cannot be combined with a dataSourceRef that has a namespace"
    elif reference and any(
        source.get(field) != reference.get(field) for field in ("apiGroup", "kind", "name")
    ):
        yield ("dataSource",), "it must equal dataSourceRef"


_DATA_SOURCE = StructRules(
    values={"apiGroup": Changed(28, None, names.bad_subdomain), "namespace": names.bad_dns_label},
    needs={
        "kind": forbid(
            "kind",
            lambda source: not source.get("apiGroup") and source["kind"] != "PersistentVolumeClaim",
            "without an apiGroup the kind must be PersistentVolumeClaim",
        )
    },
)

RULES = {
    "ClusterTrustBundleProjection": StructRules(
        values={**_OWNED_PATH, "name": _bad_bundle_name, "signerName": _bad_signer},
        never_empty=("name", "signerName"),
        clashes={
            "signerName": at_most_one("name", "signerName"),
            "name": at_most_one("name", "labelSelector"),
        },
        needs={"": at_least_one("name", "signerName")},
    ),
    "ConfigMapProjection": StructRules(required=("name",)),
    "ConfigMapVolumeSource": StructRules(values=_FILES, required=("name",)),
    "DownwardAPIVolumeFile": StructRules(
        values=_FILE,
        clashes={
            "fieldRef": readable_field(FOR_FILES, "a file"),
            "resourceFieldRef": at_most_one("fieldRef", "resourceFieldRef"),
        },
        needs={
            "": at_least_one("fieldRef", "resourceFieldRef"),
            "resourceFieldRef": forbid(
                "resourceFieldRef",
                lambda file: not file["resourceFieldRef"].get("containerName"),
                "in a volume, containerName is required",
            ),
        },
    ),
    "DownwardAPIVolumeSource": StructRules(values=_FILES),
    "EmptyDirVolumeSource": StructRules(
        values={"sizeLimit": bad_amount, "mode": between(0, 0o1777, f"{_OCTAL}1777")}
    ),
    "EphemeralVolumeSource": StructRules(required=("volumeClaimTemplate",)),
    "HostPathVolumeSource": StructRules(values={"path": names.bad_backstep}),
    "ImageVolumeSource": StructRules(required=("reference",)),
    "KeyToPath": StructRules(values=_FILE),
    "PersistentVolumeClaimSpec": StructRules(
        values=dict.fromkeys(("storageClassName", "volumeAttributesClassName"), names.bad_subdomain),
        required=("accessModes",),
        never_empty=("volumeMode",),
        clashes={
            "accessModes": forbid(
                "accessModes",
                lambda claim: "ReadWriteOncePod" in claim["accessModes"] and len({*claim["accessModes"]}) > 1,
                "ReadWriteOncePod cannot be combined with another mode",
            ),
            "resources": _storage,
        },
        needs={
            "": forbid(
                "resources",
                lambda claim: dig(claim, "resources", "requests", "storage") is None,
                "resources.requests.storage is required",
            ),
            "dataSource": _data_sources,
        },
    ),
    "PersistentVolumeClaimTemplate": StructRules(clashes={"metadata": _claim_metadata}),
    "PodCertificateProjection": StructRules(
        values={
            **dict.fromkeys(_CERTIFICATE_PATHS, names.bad_file_path),
            "signerName": _bad_signer,
            "maxExpirationSeconds": between(3600, 91 * 86400),
            "user": USER_ID,
        },
        needs={"": at_least_one(*_CERTIFICATE_PATHS)},
    ),
    "ProjectedVolumeSource": StructRules(values=_FILES, clashes={"sources": _distinct_paths}),
    "SecretProjection": StructRules(required=("name",)),
    "SecretVolumeSource": StructRules(values=_FILES, required=("secretName",)),
    "ServiceAccountTokenProjection": StructRules(
        values={
            "expirationSeconds": between(600, 2**32),
            "path": Changed(30, None, names.bad_file_path),
            "user": USER_ID,
        }
    ),
    "TypedLocalObjectReference": _DATA_SOURCE,
    "TypedObjectReference": _DATA_SOURCE,
    "Volume": StructRules(
        values={"name": names.bad_dns_label},
        clashes={
            "iscsi": forbid(
                "name",
                lambda volume: (
                    volume["iscsi"].get("initiatorName")
                    and len(f"{volume.get('name')}:{volume['iscsi'].get('targetPortal') or ''}") > 64
                ),
                "with an initiatorName, the name and the targetPortal may have 63 characters together",
            )
        },
    ),
    "VolumeProjection": StructRules(clashes={"": at_most_one(*_PROJECTIONS)}),
}
