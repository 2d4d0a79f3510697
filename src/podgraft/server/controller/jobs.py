"""Finds the Jobs whose pods the API server refuses. Only an Event says so: a Job has no such condition."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from podgraft.delivery.keys import ObjectKey
from podgraft.diagnose.rollout.blockers import REFUSAL_SECONDS, pods_refused
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import sort_pods
from podgraft.diagnose.rollout.pod_status import condition, last_seen, moment
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, dig, qualified_kind
from podgraft.kube.packed import pack, unpack

_ENDING_CONDITIONS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
# The controller writes a new Job's status just after its first try.
_STATUS_LAG_SECONDS = 2


class JobSnapshot(NamedTuple):
    """A Job that wants a pod and has none. The leader keeps no others."""

    # Without its owner, so that it can be planned like a Job that stands alone.
    packed: bytes
    cron_job: ObjectKey | None
    # Its last write. Each pod that starts or ends causes one, so an earlier refusal is over.
    written_at: float


def snapshot_of_job(job: Obj) -> JobSnapshot | None:
    metadata, spec = job["metadata"], job["spec"]
    ended = any(condition(job, name).get("status") == "True" for name in _ENDING_CONDITIONS)
    resting = spec.get("suspend") or spec.get("parallelism") == 0 or "deletionTimestamp" in metadata
    if ended or resting or dig(job, "status", "active"):
        return None
    owner, cron_job = controller_of(job), None
    if owner and qualified_kind(owner) == "CronJob":
        cron_job = ObjectKey("CronJob", metadata["namespace"], owner["name"])
    written_at = max((moment(entry.get("time")) for entry in metadata.get("managedFields") or ()), default=0)
    kept = {key: value for key, value in metadata.items() if key not in ("managedFields", "ownerReferences")}
    return JobSnapshot(pack(job | {"metadata": kept}), cron_job, written_at)


def job_refusal(snapshot: JobSnapshot, events: Iterable[Obj], now: float) -> Finding | None:
    """Why the Job gets no pod, once that has lasted a moment. `events` are those about the Job."""
    recent = [event for event in events if last_seen(event) >= snapshot.written_at - _STATUS_LAG_SECONDS]
    if not recent or now - snapshot.written_at < REFUSAL_SECONDS:
        return None
    evidence = Evidence(workload=unpack(snapshot.packed), now=now, pods=[], events=recent)
    refusal = next(pods_refused(evidence, sort_pods(evidence)), None)
    # Each try makes a new Event, which alone would look like a refusal that has only just begun.
    return structs.replace(refusal, severity=Severity.ERROR) if refusal else None
