"""What the leader keeps of each workload and pod: enough to plan with, and packed, since there are many."""

import time
from typing import NamedTuple

from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import desired_pods
from podgraft.diagnose.rollout.status import RolloutState, judge_rollout
from podgraft.engine.match import why_untouchable
from podgraft.engine.record.format import RECORD
from podgraft.kube.objects import Obj, dig, generation, pod_template
from podgraft.kube.packed import pack, unpack

_IDENTITY = ("name", "generateName", "namespace", "uid", "ownerReferences")


class ObjectKey(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Snapshot(NamedTuple):
    packed: bytes
    generation: int = 0
    # Whether its pods are as its template says, or will not get any closer by themselves.
    settled: bool = True

    def unpack(self) -> Obj:
        return unpack(self.packed)


def snapshot_of_workload(workload: Obj) -> Snapshot | None:
    """None for one that is not ours to change."""
    metadata = workload["metadata"]
    if "deletionTimestamp" in metadata or why_untouchable(workload) or not pod_template(workload):
        return None
    record = dig(metadata, "annotations", RECORD)
    packed = _pack(workload, {} if record is None else {"annotations": {RECORD: record}})
    return Snapshot(packed, generation(workload), is_settled(workload))


def snapshot_of_pod(pod: Obj) -> Snapshot | None:
    metadata = pod["metadata"]
    if "deletionTimestamp" in metadata or why_untouchable(pod):
        return None
    return Snapshot(_pack(pod, {key: metadata[key] for key in ("labels", "annotations") if key in metadata}))


def runs_pods(workload: Obj) -> bool:
    """One that no controller has ever looked at has none to replace."""
    return bool(desired_pods(workload) and dig(workload, "status", "observedGeneration"))


def is_settled(workload: Obj) -> bool:
    if not runs_pods(workload):
        return True
    return judge_rollout(Evidence(workload=workload, now=time.time())).state is not RolloutState.PROGRESSING


def _pack(obj: Obj, more_metadata: Obj) -> bytes:
    kept = {key: value for key, value in obj.items() if key != "status"}
    kept["metadata"] = {
        key: obj["metadata"][key] for key in _IDENTITY if key in obj["metadata"]
    } | more_metadata
    return pack(kept)
