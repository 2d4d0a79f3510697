"""Reading the state of pods, conditions and events."""

from collections.abc import Iterator
from datetime import datetime

from podgraft.kube.objects import Obj, dig


def moment(timestamp: object) -> float:
    """Seconds since the epoch, or 0 for a time that is not set."""
    try:
        return datetime.fromisoformat(str(timestamp)).timestamp()
    except ValueError:
        return 0.0


def created(obj: Obj) -> float:
    return moment(dig(obj, "metadata", "creationTimestamp"))


def last_seen(event: Obj) -> float:
    times = (event.get("lastTimestamp"), event.get("eventTime"), dig(event, "series", "lastObservedTime"))
    return max(map(moment, times))


def condition(obj: Obj, name: str) -> Obj:
    """The status condition of that type, or an empty mapping."""
    return next((entry for entry in dig(obj, "status", "conditions") or () if entry.get("type") == name), {})


def is_ready(pod: Obj) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def unready_since(pod: Obj) -> float:
    return moment(condition(pod, "Ready").get("lastTransitionTime")) or created(pod)


def has_ended(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_terminating(pod: Obj) -> bool:
    return bool(dig(pod, "metadata", "deletionTimestamp")) and not has_ended(pod)


def is_active(pod: Obj) -> bool:
    """Whether a controller counts the pod among its replicas."""
    return not has_ended(pod) and not is_terminating(pod)


def container_statuses(pod: Obj) -> Iterator[Obj]:
    for field in ("initContainerStatuses", "containerStatuses"):
        yield from dig(pod, "status", field) or ()


def running_since(pod: Obj, container: str) -> float | None:
    """When the container last started, if it is running now."""
    for status in container_statuses(pod):
        if status.get("name") == container and (started := dig(status, "state", "running", "startedAt")):
            return moment(started)
    return None


def ordinal(pod: Obj) -> int:
    """A StatefulSet pod's number."""
    suffix = str(dig(pod, "metadata", "name")).rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0
