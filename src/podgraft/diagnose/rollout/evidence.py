"""What was read from the cluster about one workload. Any part but the workload may be missing."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.objects import Obj, controller_of, dig, workload_of
from podgraft.kube.syntax.selectors import format_selector, workload_selector

# The field selector for events that can explain a failure. It has no "or", so it excludes the routine ones.
TELLING_EVENTS = ",".join(
    f"reason!={reason}"
    for reason in ("Created", "Killing", "Pulled", "Pulling", "Scheduled", "Started", "SuccessfulCreate")
)


class Evidence(Struct, frozen=True, kw_only=True):
    """A workload and the objects around it. None means unread, and the lists may hold others' objects."""

    workload: Obj
    # Seconds since the epoch. Some causes count only once they have lasted a while.
    now: float
    pods: Sequence[Obj] | None = None
    # ReplicaSets of a Deployment, ControllerRevisions of a DaemonSet, Jobs of a CronJob.
    revisions: Sequence[Obj] | None = None
    events: Sequence[Obj] | None = None
    nodes: Sequence[Obj] | None = None
    # None means known to be absent; a source left out was not seen.
    configs: Mapping[ConfigRef, ConfigData | None] = {}
    # The uids of pods known to be of an earlier template, where the controller keeps no revisions.
    outdated: frozenset[str] = frozenset()


def pod_selector(workload: Obj) -> str | None:
    """The label selector, as the API takes it, for the workload's pods and revisions."""
    return format_selector(workload_selector(workload)) or None


def own_revisions(evidence: Evidence) -> list[Obj]:
    uid = dig(evidence.workload, "metadata", "uid")
    return [revision for revision in evidence.revisions or () if dig(controller_of(revision), "uid") == uid]


def own_pods(evidence: Evidence) -> list[Obj]:
    """The pods that the workload controls, itself or through its revisions. Labels alone can overlap."""
    workload = evidence.workload
    if workload.get("kind") == "Pod":
        return [workload]
    metadata = workload["metadata"]
    owners = {dig(owner, "metadata", "uid") for owner in (workload, *own_revisions(evidence))}
    # Without the ReplicaSets, a pod still names its Deployment through its ReplicaSet's name.
    by_name = workload.get("kind") in ("Deployment", "Rollout")

    def owned(pod: Obj) -> bool:
        if (owner := controller_of(pod)) is None:
            return False
        if owner.get("uid") in owners:
            return True
        nearby = dig(pod, "metadata", "namespace") == metadata.get("namespace")
        return by_name and nearby and workload_of(pod) == (workload["kind"], metadata["name"])

    return [pod for pod in evidence.pods or () if owned(pod)]


def events_by_uid(evidence: Evidence, reason: str) -> dict[str, list[Obj]]:
    """The events with that reason, by the uid of the object they are about."""
    found: dict[str, list[Obj]] = {}
    for event in evidence.events or ():
        if event.get("reason") == reason:
            found.setdefault(dig(event, "involvedObject", "uid"), []).append(event)
    return found
