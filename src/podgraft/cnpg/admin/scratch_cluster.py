"""Builds the Cluster that a drill recovers into: like the original, but cut off from all that it could harm.

Only named fields are copied. It has no entry in `spec.plugins` and no `spec.backup`, so nothing in it knows
of a store to write to.
"""

from datetime import UTC, datetime

from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.stores import CLUSTERS, DRILL_LABEL, own_store, plugin_entry
from podgraft.kube.objects import Obj, dig

# What decides whether the database can run, and where.
_COPIED = (
    "affinity",
    "env",
    "envFrom",
    "ephemeralVolumeSource",
    "ephemeralVolumesSizeLimit",
    "imageCatalogRef",
    "imageName",
    "imagePullPolicy",
    "imagePullSecrets",
    "podSecurityContext",
    "postgresGID",
    "postgresUID",
    "projectedVolumeTemplate",
    "resources",
    "schedulerName",
    "seccompProfile",
    "securityContext",
    "serviceAccountTemplate",
    "startDelay",
)
_COPIED_SETTINGS = ("extensions", "shared_preload_libraries")
# The copy must not act on the world as the original does. A subscription would take the original's
# changes from its publisher, and scheduled jobs would run twice.
_QUIET = {"max_logical_replication_workers": "0", "cron.launch_active_jobs": "off"}
# Other labels stay behind, since a Service that selects by them would send clients to the copy.
_IDENTITY_LABELS = ("azure.workload.identity/use",)
_LONGEST_PREFIX = 28


def application_database(cluster: Obj) -> Obj:
    """`database` and `owner`, however the Cluster was bootstrapped."""
    ways = (dig(cluster, "spec", "bootstrap") or {}).values()
    way: Obj = next((way for way in ways if dig(way, "database")), {})
    return {key: way[key] for key in ("database", "owner") if way.get(key)}


def scratch_cluster(cluster: Obj, suffix: str, target_time: datetime | None, account: str | None) -> Obj:
    """`account` is the ServiceAccount to share, where the store goes by the pod's identity."""
    name, spec, ref = cluster["metadata"]["name"], cluster["spec"], own_store(cluster)
    parameters = dig(plugin_entry(cluster), "parameters") | {"serverName": ref.server_name}
    recovery = {"source": "origin", **application_database(cluster)}
    if target_time:
        recovery["recoveryTarget"] = {"targetTime": f"{target_time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}+00"}
    scratch = {key: spec[key] for key in _COPIED if key in spec} | {
        "instances": 1,
        "enablePDB": False,
        "smartShutdownTimeout": 1,
        "stopDelay": 30,
        "postgresql": _postgresql(spec.get("postgresql") or {}),
        "inheritedMetadata": _inherited(spec.get("inheritedMetadata") or {}),
        "bootstrap": {"recovery": recovery},
        "externalClusters": [{"name": "origin", "plugin": {"name": PLUGIN_NAME, "parameters": parameters}}],
        **{key: _new_volume(spec[key]) for key in ("storage", "walStorage") if key in spec},
    }
    if spaces := spec.get("tablespaces"):
        scratch["tablespaces"] = [space | {"storage": _new_volume(space["storage"])} for space in spaces]
    if account:
        scratch.pop("serviceAccountTemplate", None)
        scratch["serviceAccountName"] = account
    metadata = {
        "name": f"{name[:_LONGEST_PREFIX]}-drill-{suffix}",
        "namespace": cluster["metadata"]["namespace"],
        "labels": {DRILL_LABEL: name},
        # This also turns archive_mode off.
        "annotations": {"cnpg.io/skipWalArchiving": "enabled"},
    }
    return {"apiVersion": CLUSTERS.api_version, "kind": CLUSTERS.kind, "metadata": metadata, "spec": scratch}


def _postgresql(original: Obj) -> Obj:
    # CloudNativePG itself fills in archive_mode, and refuses a value other than its own.
    settings = {
        key: value for key, value in (original.get("parameters") or {}).items() if key != "archive_mode"
    }
    return {key: original[key] for key in _COPIED_SETTINGS if key in original} | {
        "parameters": settings | _QUIET
    }


def _inherited(original: Obj) -> Obj:
    labels = {key: value for key, value in (original.get("labels") or {}).items() if key in _IDENTITY_LABELS}
    return {"labels": labels, "annotations": original.get("annotations") or {}}


def _new_volume(storage: Obj) -> Obj:
    """Without what would bind the claim to a volume that exists, or fill it from one."""
    template = storage.get("pvcTemplate")
    if not template:
        return storage
    existing = ("volumeName", "dataSource", "dataSourceRef")
    return storage | {"pvcTemplate": {key: value for key, value in template.items() if key not in existing}}
