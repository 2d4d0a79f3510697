"""What the leader keeps of each workload and pod: enough to plan with and to judge its health, compressed."""

import time
import zlib
from typing import NamedTuple

import msgspec

from podgraft.delivery.health import is_steady, progress_seconds, replaces_pods, reports_done, runs_pods
from podgraft.delivery.keys import ObjectKey
from podgraft.diagnose.rollout.pod_status import has_ended
from podgraft.engine.match import why_untouchable
from podgraft.kube.objects import Obj, dig, pod_template, workload_of
from podgraft.kube.packed import pack, unpack

_KEPT_METADATA = (
    *("name", "generateName", "namespace", "uid", "ownerReferences", "labels", "annotations"),
    *("generation", "creationTimestamp", "deletionTimestamp"),
)


class WorkloadSnapshot(NamedTuple):
    """A workload. All but `packed` is left at its default for one that runs no pods."""

    # Without the status, so that it changes only when a plan might.
    packed: bytes
    status: bytes = b""
    # A digest of the pod template.
    template: str = ""
    # Whether its own status says that every pod is updated and available.
    reports_done: bool = True
    replaces_pods: bool = True
    surges: bool = False
    progress_seconds: int = 0
    pod_revision: str = ""

    @property
    def runs_pods(self) -> bool:
        return bool(self.status)


class PodSnapshot(NamedTuple):
    """A pod that is running, leaving, or was turned away by its kubelet."""

    packed: bytes
    workload: ObjectKey
    # Empty for a pod that no kubelet or scheduler has said anything about.
    status: bytes
    is_active: bool
    is_steady: bool


def snapshot_of_workload(workload: Obj) -> WorkloadSnapshot | None:
    """None for one that is not ours to change."""
    metadata, template = workload["metadata"], pod_template(workload)
    if "deletionTimestamp" in metadata or why_untouchable(workload) or not template:
        return None
    # Taking a graft back reads what the owner has declared. A status writer's entry would only add churn.
    managers = [entry for entry in metadata.get("managedFields") or () if not entry.get("subresource")]
    packed = _without_status(workload, {"managedFields": managers})
    if not runs_pods(workload):
        return WorkloadSnapshot(packed)
    return WorkloadSnapshot(
        packed,
        pack(workload["status"]),
        f"{zlib.crc32(msgspec.json.encode(template)):08x}",
        reports_done(workload),
        replaces_pods(workload),
        workload["kind"] == "Deployment" and dig(workload, "spec", "strategy", "type") != "Recreate",
        progress_seconds(workload),
        dig(workload, "status", "updateRevision") or "",
    )


def snapshot_of_pod(pod: Obj) -> PodSnapshot | None:
    status, ended = pod.get("status") or {}, has_ended(pod)
    # Of the pods that have ended, only those that a kubelet refused say anything about their template.
    if why_untouchable(pod) or (ended and status.get("reason") in (None, "Evicted")):
        return None
    kind, name = workload_of(pod)
    return PodSnapshot(
        _without_status(pod, {}),
        ObjectKey(kind, pod["metadata"]["namespace"], name),
        pack(status) if status.get("conditions") or ended else b"",
        not ended and "deletionTimestamp" not in pod["metadata"],
        is_steady(pod, time.time()),
    )


def with_status(snapshot: WorkloadSnapshot | PodSnapshot) -> Obj:
    return unpack(snapshot.packed) | {"status": unpack(snapshot.status) if snapshot.status else {}}


def _without_status(obj: Obj, more_metadata: Obj) -> bytes:
    metadata = {key: obj["metadata"][key] for key in _KEPT_METADATA if key in obj["metadata"]} | more_metadata
    # A list and a watch give these keys in different orders.
    rest = {key: obj[key] for key in sorted(obj) if key not in ("metadata", "status")}
    return pack(rest | {"metadata": metadata})
