"""Whether a workload or a pod is well, in the few words that the rollout policy needs.

The causes come from `diagnose/rollout`, so a status, `apply` and `why` name the same ones.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from podgraft.diagnose.rollout.blockers import pods_refused, replaces_on_delete, waits_for_broken_pod
from podgraft.diagnose.rollout.evidence import Evidence, own_pods
from podgraft.diagnose.rollout.pod_failures import CRASHES, pod_findings
from podgraft.diagnose.rollout.pod_revisions import (
    desired_pods,
    is_observed,
    revision_of,
    sort_pods,
    starts_in_order,
)
from podgraft.diagnose.rollout.pod_status import (
    condition,
    container_statuses,
    is_active,
    is_ready,
    moment,
    ordinal,
    unready_since,
)
from podgraft.diagnose.rollout.status import RolloutState, judge_rollout, judge_sorted_pods
from podgraft.diagnose.wording import kubectl, name_of, reference, span
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import (
    Obj,
    containers,
    dig,
    display_name,
    grace_period,
    pod_template,
    qualified_kind,
)

# A Deployment's default `progressDeadlineSeconds`. It also serves for kinds that have no such field.
PROGRESS_SECONDS = 600
# For how long a workload may be short of ready pods before it counts as unwell, not as starting.
UNWELL_SECONDS = 30
# Between two crashes a container without a probe is called ready. For this long after one, it is not trusted.
_DISTRUST_SECONDS, _DISTRUST_ONE_CRASH_SECONDS = 60, 10
# The kinds whose controller keeps pods running from the template.
KINDS_WITH_PODS = (
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Rollout",
    "ReplicaSet",
    "ReplicationController",
)
_ON_PURPOSE = (Code.PAUSED, Code.ON_DELETE, Code.PARTITION)


class HealthState(Enum):
    """How a workload stands with its present template."""

    # It wants no pods, or no controller has ever looked at it.
    NO_PODS = auto()
    WELL = auto()
    ROLLING = auto()
    # Its old pods stay until somebody acts: it is paused, say.
    HELD = auto()
    FAILING = auto()
    # The API server refuses its new pods.
    REFUSED = auto()


class Health(NamedTuple):
    """A workload's state, the finding that explains it, and a line that changes when it makes progress."""

    state: HealthState
    cause: Finding | None = None
    summary: str = ""
    # Whether a pod has been starting for longer than most do, though not yet for too long.
    has_long_been_unready: bool = False

    @property
    def is_broken(self) -> bool:
        return self.state in (HealthState.FAILING, HealthState.REFUSED)

    @property
    def is_starting(self) -> bool:
        """It rolls, and nothing suggests yet that it will not finish."""
        return self.state is HealthState.ROLLING and not self.has_long_been_unready


def runs_pods(workload: Obj) -> bool:
    """Whether the workload keeps pods running. One that no controller has looked at has none yet."""
    observed = dig(workload, "status", "observedGeneration")
    return bool(qualified_kind(workload) in KINDS_WITH_PODS and observed and desired_pods(workload))


def reports_done(workload: Obj) -> bool:
    """Whether the workload's own status says that all its pods are updated and available."""
    return judge_rollout(Evidence(workload=workload, now=0)).state is RolloutState.DONE


def replaces_pods(workload: Obj) -> bool:
    """Whether a change of the template reaches all of the workload's pods with nobody's help."""
    held = dig(workload, "spec", "paused") or dig(
        workload, "spec", "updateStrategy", "rollingUpdate", "partition"
    )
    bare = workload["kind"] in ("ReplicaSet", "ReplicationController")
    return not (held or bare or replaces_on_delete(workload))


def progress_seconds(workload: Obj) -> int:
    """For how long the workload may make no progress before it counts as failed."""
    if deadline := dig(workload, "spec", "progressDeadlineSeconds"):
        return int(deadline)
    # What the owner allows for a slow start or a slow shutdown must not be taken for a stall.
    template = pod_template(workload) or {}
    probes = (container.get("startupProbe") for _, container in containers(template))
    starting = sum(
        probe.get("initialDelaySeconds", 0)
        + probe.get("failureThreshold", 3) * probe.get("periodSeconds", 10)
        for probe in filter(None, probes)
    )
    allowed = (
        starting + grace_period(template.get("spec") or {}) + (dig(workload, "spec", "minReadySeconds") or 0)
    )
    return max(PROGRESS_SECONDS, int(allowed) + UNWELL_SECONDS)


def judge_health(evidence: Evidence) -> Health:
    """Judge one moment of a workload, from its pods. Only pods of the present template can fail it."""
    workload = evidence.workload
    if not runs_pods(workload):
        return Health(HealthState.NO_PODS)
    if not is_observed(workload):
        return Health(HealthState.ROLLING, summary="waiting for the controller")
    by_revision = sort_pods(evidence)
    rollout = judge_sorted_pods(evidence, by_revision)
    errors = [found for found in rollout.findings if found.severity is Severity.ERROR]
    if refusal := next((found for found in pods_refused(evidence, by_revision) if found in errors), None):
        return Health(HealthState.REFUSED, refusal, rollout.summary)
    behind_old_pod = list(waits_for_broken_pod(evidence, by_revision))
    faults = [found for found in errors if found.code not in _ON_PURPOSE and found not in behind_old_pod]
    for pod in by_revision.current:
        faults += _slow_failures(pod, evidence.now, progress_seconds(workload), workload)
    if faults:
        return Health(HealthState.FAILING, faults[0], rollout.summary)
    if errors:
        return Health(HealthState.HELD, errors[0], rollout.summary)
    if dig(workload, "status", "pauseConditions"):
        # An Argo Rollout rests between two steps for as long as its owner has said.
        return Health(HealthState.HELD, None, rollout.summary)
    slow = any(
        not is_ready(pod) and evidence.now - unready_since(pod) >= UNWELL_SECONDS
        for pod in by_revision.current
    )
    well = rollout.state is RolloutState.DONE and all(
        is_steady(pod, evidence.now) for pod in by_revision.current
    )
    return Health(HealthState.WELL if well else HealthState.ROLLING, None, rollout.summary, slow)


def pod_failure(pod: Obj, now: float, events: Collection[Obj] = ()) -> Finding | None:
    """Why one pod is failing, if it is and will not get over it by itself."""
    found = pod_findings(Evidence(workload=pod, now=now, events=list(events)), [pod])
    lasting = [each for each in found if each.severity is Severity.ERROR]
    return next(iter(lasting or _slow_failures(pod, now, progress_seconds(pod), pod)), None)


def is_steady(pod: Obj, now: float) -> bool:
    """Whether the pod is ready, and not merely between two crashes."""
    return is_ready(pod) and not any(_recent_crashes(pod, now))


def stuck_pod(evidence: Evidence, taken_back: Collection[str]) -> Obj | None:
    """The unready pod of a revision in `taken_back` that an ordered StatefulSet will never replace itself."""
    workload = evidence.workload
    if not (starts_in_order(workload) and is_observed(workload) and replaces_pods(workload)):
        return None
    gone = set(taken_back) - {dig(workload, "status", "updateRevision")}
    stuck = (pod for pod in own_pods(evidence) if revision_of(workload, pod) in gone)
    return min((pod for pod in stuck if is_active(pod) and not is_ready(pod)), key=ordinal, default=None)


def stuck_pod_finding(workload: Obj, pod: Obj) -> Finding:
    """Tells the user to replace a `stuck_pod`."""
    message = (
        f"Pod {name_of(pod)} is not ready and has the template that was taken back. "
        "A StatefulSet does not replace such a pod."
    )
    fix = kubectl(pod, "delete", "pod", name_of(pod))
    return Finding(Code.ROLLOUT_STUCK, Severity.ERROR, display_name(workload), "", message, fix)


def _recent_crashes(pod: Obj, now: float) -> Iterator[Obj]:
    """The statuses of containers that were restarted a moment ago, after a short run."""
    for status in container_statuses(pod):
        ended = dig(status, "lastState", "terminated")
        if not ended or dig(status, "state", "terminated", "exitCode") == 0:
            continue
        finished = moment(ended.get("finishedAt"))
        distrust = (
            _DISTRUST_SECONDS if status.get("restartCount", 0) >= CRASHES else _DISTRUST_ONE_CRASH_SECONDS
        )
        if now - finished < distrust and finished - moment(ended.get("startedAt")) < PROGRESS_SECONDS:
            yield status


def _slow_failures(pod: Obj, now: float, patience: int, subject: Obj) -> Iterator[Finding]:
    """Failures that no single look at a container's state shows: it keeps crashing, or never gets ready."""

    def failure(what: str, fix: str) -> Finding:
        message = f"In pod {name_of(pod)}, {what}."
        return Finding(Code.ROLLOUT_STUCK, Severity.ERROR, display_name(subject), "", message, fix)

    for status in _recent_crashes(pod, now):
        if status.get("restartCount", 0) >= CRASHES:
            ended = status["lastState"]["terminated"]
            how = f"exit status {ended.get('exitCode')}, {ended.get('reason')}"
            logs = kubectl(pod, "logs", name_of(pod), "-c", status["name"], "--previous")
            yield failure(f"container {status['name']} is in a crash loop ({how})", logs)
    if condition(pod, "Ready") and not is_ready(pod) and now - unready_since(pod) >= patience:
        yield failure(
            f"the containers are not ready after {span(patience)}", kubectl(pod, "describe", reference(pod))
        )
