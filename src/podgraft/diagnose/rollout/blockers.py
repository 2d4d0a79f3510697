"""Why a controller does not make or replace pods: one function per cause."""

from collections.abc import Iterator

from podgraft.diagnose.other_writers import writers_of
from podgraft.diagnose.rollout.evidence import Evidence, events_by_uid
from podgraft.diagnose.rollout.pod_revisions import PodRevisions, starts_in_order
from podgraft.diagnose.rollout.pod_status import (
    condition,
    created,
    is_ready,
    last_seen,
    moment,
    ordinal,
    unready_since,
)
from podgraft.diagnose.wording import (
    command,
    describe_command,
    kubectl,
    name_of,
    patch_command,
    pod_names,
    quoted,
    reference,
)
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name

# Quota is counted, and a new namespace gets its ServiceAccount, a moment late.
REFUSAL_SECONDS = 5
# A controller that was refused tries again after a delay that doubles each time.
RETRY_SECONDS = 90
# How long an old pod may be unready before it is taken to be holding a StatefulSet up.
UNREADY_SECONDS = 60


def holds(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    """Findings for all that keeps the workload's controller from making or replacing pods."""
    for rule in (_paused, _on_delete, _partition, pods_refused, waits_for_broken_pod):
        yield from rule(evidence, by_revision)


def _error(evidence: Evidence, code: Code, path: str, message: str, fix: str) -> Finding:
    return Finding(code, Severity.ERROR, display_name(evidence.workload), path, message, fix)


def replaces_on_delete(workload: Obj) -> bool:
    return bool(dig(workload, "spec", "updateStrategy", "type") == "OnDelete")


def partition_of(workload: Obj) -> int:
    """How many of a StatefulSet's lowest pods keep the old template."""
    return dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition") or 0


def _last_edit(workload: Obj) -> float:
    return max((moment(entry.get("time")) for entry in writers_of(workload, "f:spec")), default=0.0)


def _paused(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    workload = evidence.workload
    at_step = workload["kind"] == "Rollout" and dig(workload, "status", "pauseConditions")
    if not (dig(workload, "spec", "paused") or (at_step and _step_has_no_end(workload))):
        return
    if not by_revision.stale and (by_revision.current or not by_revision.desired):
        return
    by = "".join(f" by {entry['manager']}" for entry in writers_of(workload, "f:spec", "f:paused")[-1:])
    effect = (
        f"the old template stays in {pod_names(by_revision.stale)}"
        if by_revision.stale
        else "it makes no pods"
    )
    fix = kubectl(workload, "rollout", "resume", reference(workload))
    if workload["kind"] == "Rollout":
        fix = command("kubectl argo rollouts promote", workload, name_of(workload))
    yield _error(
        evidence, Code.PAUSED, "spec.paused", f"The {workload['kind']} was paused{by}, so {effect}.", fix
    )


def _step_has_no_end(rollout: Obj) -> bool:
    strategy = dig(rollout, "spec", "strategy")
    if dig(strategy, "blueGreen"):
        return dig(strategy, "blueGreen", "autoPromotionEnabled") is False
    index = dig(rollout, "status", "currentStepIndex") or 0
    steps = (dig(strategy, "canary", "steps") or [])[index : index + 1]
    return any("pause" in step and not dig(step, "pause", "duration") for step in steps)


def _on_delete(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    workload = evidence.workload
    if not by_revision.stale:
        return
    if replaces_on_delete(workload):
        path, cause = "spec.updateStrategy.type", "The update strategy is OnDelete"
    elif workload["kind"] in ("ReplicaSet", "ReplicationController"):
        path, cause = "", f"A {workload['kind']} never replaces a running pod"
    else:
        return
    message = f"{cause}, so the old template stays in {pod_names(by_revision.stale)} until deletion."
    fix = kubectl(workload, "delete", "pod", name_of(by_revision.stale[0]))
    if len(by_revision.stale) > 1:
        fix += "\nthen each of the others, once the one before is ready again"
    yield _error(evidence, Code.ON_DELETE, path, message, fix)


def _partition(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    workload = evidence.workload
    partition = partition_of(workload)
    if workload["kind"] != "StatefulSet" or not partition or replaces_on_delete(workload):
        return
    first = dig(workload, "spec", "ordinals", "start") or 0
    below = min(partition, by_revision.desired)
    if held := sorted((pod for pod in by_revision.stale if 0 <= ordinal(pod) - first < below), key=ordinal):
        message = f"Partition {partition} holds {pod_names(held)} at the old template, even if deleted."
        fix = patch_command(workload, {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
        yield _error(evidence, Code.PARTITION, "spec.updateStrategy.rollingUpdate.partition", message, fix)


def pods_refused(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    """Quota, Pod Security or a webhook turns the new pods away, so there is no pod to inspect."""
    workload = evidence.workload
    is_short = len(by_revision.current) < by_revision.desired
    if not is_short or not (refusal := _latest_refusal(evidence, by_revision)):
        return
    said, since = refusal
    patience = REFUSAL_SECONDS
    fix = "change the template, or the policy that refuses it"
    if "exceeded quota" in said:
        fix = f"raise the quota or free some of it: {kubectl(workload, 'describe', 'quota')}"
        # At the edge of its quota a rollout still advances: when an old pod has left, a new one fits.
        if by_revision.leaving or (by_revision.stale and by_revision.ready < len(by_revision.current)):
            return
        if by_revision.stale and len(by_revision.stale) + len(by_revision.current) < by_revision.desired:
            patience = RETRY_SECONDS
        progress = (moment(condition(pod, "Ready").get("lastTransitionTime")) for pod in by_revision.current)
        since = max([since, *progress])
    severity = Severity.ERROR if evidence.now - since >= patience else Severity.NOTE
    message = f"New pods are refused: {quoted(said.removeprefix('Error creating: '), 600)}."
    yield Finding(Code.ROLLOUT_STUCK, severity, display_name(workload), "", message, fix)


def _latest_refusal(evidence: Evidence, by_revision: PodRevisions) -> tuple[str, float] | None:
    """What the API server answered to the controller, and since when."""
    workload = evidence.workload
    failure = condition(workload, "ReplicaFailure")
    if failure.get("status") == "True" and failure.get("reason") == "FailedCreate":
        return failure.get("message", ""), moment(failure.get("lastTransitionTime"))
    if workload["kind"] not in ("StatefulSet", "DaemonSet", "Job"):
        return None
    if len(by_revision.current) + len(by_revision.stale) + len(by_revision.leaving) >= by_revision.desired:
        return None
    # Events outlive their cause: only those since the last edit and the last new pod count.
    cutoff = max([_last_edit(workload), *map(created, by_revision.current + by_revision.ended)])
    events = events_by_uid(evidence, "FailedCreate").get(dig(workload, "metadata", "uid"), ())
    latest = max((event for event in events if last_seen(event) >= cutoff), key=last_seen, default=None)
    return None if latest is None else (latest.get("message", ""), max(cutoff, created(latest)))


def waits_for_broken_pod(evidence: Evidence, by_revision: PodRevisions) -> Iterator[Finding]:
    """Mending a StatefulSet's template does not replace the pod that the bad template broke."""
    workload = evidence.workload
    if not starts_in_order(workload) or replaces_on_delete(workload) or by_revision.leaving:
        return
    if by_revision.stale and not is_ready(pod := by_revision.stale[0]):
        severity = Severity.ERROR if evidence.now - unready_since(pod) >= UNREADY_SECONDS else Severity.NOTE
        message = f"The old pod {name_of(pod)} is not ready, and a StatefulSet replaces none until all are."
        fix = kubectl(workload, "delete", "pod", name_of(pod))
        yield Finding(Code.ROLLOUT_STUCK, severity, display_name(workload), "", message, fix)


def past_deadline(evidence: Evidence) -> Iterator[Finding]:
    """The controller has itself given up. Asked last, since it names no cause."""
    workload = evidence.workload
    progress = condition(workload, "Progressing")
    gave_up = progress.get("reason") in ("ProgressDeadlineExceeded", "RolloutAborted")
    # The condition lingers for a moment after an edit that mends the template.
    if gave_up and moment(progress.get("lastUpdateTime")) >= _last_edit(workload):
        message = f"The controller has given up: {quoted(progress.get('message'))}."
        yield _error(evidence, Code.ROLLOUT_STUCK, "", message, describe_command(workload))
