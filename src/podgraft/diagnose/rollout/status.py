"""Whether a rollout is done, under way or cannot finish. The workload and its pods are enough to tell."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from podgraft.diagnose.rollout.blockers import holds, partition_of, past_deadline, replaces_on_delete
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_failures import pod_findings
from podgraft.diagnose.rollout.pod_revisions import (
    PodRevisions,
    desired_pods,
    ended_of_template,
    is_observed,
    next_to_replace,
    sort_pods,
    updated_by_status,
)
from podgraft.diagnose.rollout.pod_status import container_statuses
from podgraft.diagnose.template_drift import claims_lacking
from podgraft.diagnose.wording import count, list_webhooks, pod_names, some
from podgraft.engine.graft.claims import Claim
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity, has_errors
from podgraft.kube.objects import Obj, dig, display_name


class RolloutState(StrEnum):
    """Whether a rollout has finished, is under way, or cannot finish without help."""

    DONE = "done"
    PROGRESSING = "progressing"
    STUCK = "stuck"


class RolloutStatus(Struct, frozen=True):
    """Where a rollout stands."""

    state: RolloutState
    # One line, which changes only when there is progress.
    summary: str
    desired: int = 0
    updated: int = 0
    # Updated and ready.
    ready: int = 0
    # Old pods that are not yet terminating, in the order to replace them.
    stale: tuple[Obj, ...] = ()
    # Errors if it is stuck; otherwise notes.
    findings: tuple[Finding, ...] = ()
    # Of all containers in the updated pods.
    restarts: int = 0
    # The one of `stale` that can be evicted now.
    replaceable: Obj | None = None


def judge_rollout(evidence: Evidence, claims: Sequence[Claim] = ()) -> RolloutStatus:
    """Judge one moment of a rollout. Every updated pod must also carry `claims`."""
    workload = evidence.workload
    if workload["kind"] in ("CronJob", "Job", "PodTemplate", "Pod"):
        return RolloutStatus(RolloutState.DONE, "nothing to roll out")
    if not is_observed(workload):
        return RolloutStatus(RolloutState.PROGRESSING, "waiting for the controller", desired_pods(workload))
    if evidence.pods is None:
        return _from_status(evidence)
    return judge_sorted_pods(evidence, sort_pods(evidence), claims)


def judge_sorted_pods(
    evidence: Evidence, by_revision: PodRevisions, claims: Sequence[Claim] = ()
) -> RolloutStatus:
    workload = evidence.workload
    findings = list(_claims_undone(workload, by_revision.current, claims))
    done = (
        not by_revision.stale
        and by_revision.ready >= by_revision.desired
        and _status_agrees(workload, by_revision)
    )
    if not done:
        findings += holds(evidence, by_revision)
        findings += pod_findings(evidence, by_revision.current + _refused_by_nodes(evidence, by_revision))
        if not has_errors(findings):
            findings += past_deadline(evidence)
    elif workload["kind"] == "DaemonSet" and not by_revision.desired:
        message = "The DaemonSet wants no pods: its node selector, affinity and tolerations fit no node."
        findings.append(Finding(Code.NO_PODS, Severity.NOTE, display_name(workload), "", message))
    state = _state(findings, done=done)
    counts = by_revision.desired, len(by_revision.current), by_revision.ready
    summary = _summary(*counts, len(by_revision.stale))
    restarts = sum(
        each.get("restartCount", 0) for pod in by_revision.current for each in container_statuses(pod)
    )
    replaceable = next_to_replace(workload, by_revision)
    return RolloutStatus(
        state, summary, *counts, tuple(by_revision.stale), tuple(findings), restarts, replaceable
    )


def _summary(desired: int, updated: int, ready: int, stale: int) -> str:
    if not (desired or updated or stale):
        return "no pods wanted"
    left = f", {count(stale, 'old pod')} left" if stale else ""
    return f"{updated} of {count(desired, 'pod')} updated, {ready} ready{left}"


def _available(workload: Obj) -> int:
    return int(
        dig(workload, "status", "numberAvailable") or dig(workload, "status", "availableReplicas") or 0
    )


def _status_agrees(workload: Obj, by_revision: PodRevisions) -> bool:
    """The pods and the status are read at different moments, so both must say that it is done."""
    if workload["kind"] == "DaemonSet":
        if len({dig(pod, "spec", "nodeName") for pod in by_revision.current}) < by_revision.desired:
            return False
    elif workload["kind"] == "Deployment" and updated_by_status(workload) < by_revision.desired:
        return False
    return not dig(workload, "spec", "minReadySeconds") or _available(workload) >= by_revision.desired


def _refused_by_nodes(evidence: Evidence, by_revision: PodRevisions) -> list[Obj]:
    """A pod that its kubelet turned away has ended; it matters while no new pod is ready."""
    return [] if by_revision.ready else ended_of_template(evidence, by_revision)


def _claims_undone(workload: Obj, pods: list[Obj], claims: Sequence[Claim]) -> Iterator[Finding]:
    if not claims:
        return
    lacking = [(pod, paths) for pod in pods if (paths := claims_lacking(workload, pod, claims))]
    if lacking:
        paths = lacking[0][1]
        names = pod_names(pod for pod, _ in lacking)
        message = f"The template has {some(paths)}, but admission changed that in {names}."
        fix = f"find the webhook that edits these pods: {list_webhooks()}"
        yield Finding(
            Code.CHANGED_AT_ADMISSION, Severity.ERROR, display_name(workload), paths[0], message, fix
        )


def _from_status(evidence: Evidence) -> RolloutStatus:
    """Judge by the workload's status alone, when the pods cannot be listed."""
    workload = evidence.workload
    desired, updated = desired_pods(workload), updated_by_status(workload)
    total = dig(workload, "status", "currentNumberScheduled") or dig(workload, "status", "replicas") or 0
    stale = max(total - updated, 0)
    ready = min(updated, max(_available(workload) - stale, 0))
    message = "The pods could not be read, so this rests on the workload's status."
    findings = [
        Finding(Code.NOT_CHECKED, Severity.NOTE, display_name(workload), "", message, "grant `list` on pods")
    ]
    done = ready >= desired and not stale
    partition = partition_of(workload)
    for code, applies, cause in (
        (Code.PAUSED, dig(workload, "spec", "paused"), "The workload is paused"),
        (Code.ON_DELETE, replaces_on_delete(workload), "The update strategy is OnDelete"),
        (Code.PARTITION, partition and stale <= partition, f"The partition is {partition}"),
    ):
        if applies and stale:
            message = f"{cause}, so the old template stays in {count(stale, 'pod')}."
            findings.append(Finding(code, Severity.ERROR, display_name(workload), "", message))
    if not done:
        findings += past_deadline(evidence)
    state = _state(findings, done=done)
    return RolloutStatus(
        state, _summary(desired, updated, ready, stale), desired, updated, ready, (), tuple(findings)
    )


def _state(findings: list[Finding], *, done: bool) -> RolloutState:
    if has_errors(findings):
        return RolloutState.STUCK
    return RolloutState.DONE if done else RolloutState.PROGRESSING
