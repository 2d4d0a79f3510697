"""Says how far a workload's pods have got, and what holds them up.

It extends the rules in `diagnose.rollout` to Jobs and single pods, and to pods that are merely slow.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from podgraft.diagnose.endless_commands import MAKE_SIDECAR
from podgraft.diagnose.rollout.blockers import pods_refused
from podgraft.diagnose.rollout.evidence import own_revisions
from podgraft.diagnose.rollout.pod_failures import pod_findings
from podgraft.diagnose.rollout.pod_revisions import is_observed, sort_pods
from podgraft.diagnose.rollout.pod_status import (
    condition,
    container_statuses,
    created,
    has_ended,
    is_active,
    is_ready,
    running_since,
    unready_since,
)
from podgraft.diagnose.rollout.status import RolloutState, judge_rollout, judge_sorted_pods
from podgraft.diagnose.rollout.taints import nodes_left_out
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.wording import (
    count,
    describe_command,
    kubectl,
    name_of,
    patch_command,
    pod_names,
    quoted,
    reference,
    some,
    span,
)
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, is_native_sidecar
from podgraft.kube.other_kinds import is_known_to_roll

# A Deployment's default deadline. A restore in an init container may take longer, so `apply` does not
# give up on this ground, and `why` only warns.
SLOW_SECONDS = 600
# Well within the timeout of `apply`, which sends its user here.
_NOTABLE_SECONDS = 60
_RESUME = {"spec": {"suspend": False}}
_RUN_ONCE = ("Pod", "Job", "CronJob", "PodTemplate")


def progress(inputs: WhyInputs) -> tuple[str, bool, list[Finding]]:
    """A line on the pods, whether they are still on their way, and what holds them up."""
    if inputs.pod is not None or inputs.workload["kind"] in _RUN_ONCE:
        summary, waiting, findings = _without_rollout(inputs)
    else:
        can_count = inputs.evidence.pods is not None and is_observed(inputs.workload)
        rollout = (
            judge_sorted_pods(inputs.evidence, inputs.by_revision)
            if can_count
            else judge_rollout(inputs.evidence)
        )
        summary, waiting = rollout.summary, rollout.state is RolloutState.PROGRESSING
        findings = [found for found in rollout.findings if found.code != Code.NOT_CHECKED]
        findings += nodes_left_out(inputs.evidence)
        if waiting and inputs.by_revision.stale and not is_known_to_roll(inputs.workload["kind"]):
            message = (
                f"The template differs from {pod_names(inputs.by_revision.stale)}, "
                "and this kind's controller may never replace its pods."
            )
            fix = "unless it is at work on them, replace them in the way that its project documents"
            findings.append(inputs.finding(Code.NEEDS_NEW_POD, Severity.WARNING, message, fix))
    if all(finding.severity is Severity.NOTE for finding in findings):
        findings += _slow_pods(inputs)
    if dig(inputs.workload, "spec", "paused") and all(finding.code != Code.PAUSED for finding in findings):
        fix = kubectl(inputs.workload, "rollout", "resume", reference(inputs.workload))
        findings.append(inputs.finding(Code.PAUSED, Severity.NOTE, "The next change will not roll out.", fix))
    return summary, waiting, findings


def _without_rollout(inputs: WhyInputs) -> tuple[str, bool, list[Finding]]:
    workload, pods = inputs.workload, inputs.pods
    findings = pod_findings(inputs.evidence, pods)
    uids = {pod["metadata"]["uid"] for pod in pods}
    stale = [pod for pod in inputs.by_revision.stale if pod["metadata"]["uid"] in uids]
    if stale and workload["kind"] != "CronJob":
        findings += judge_sorted_pods(inputs.evidence, inputs.by_revision).findings
    is_suspended = workload["kind"] == "CronJob" and dig(workload, "spec", "suspend")
    if not (findings or is_suspended):
        findings += islice(_failed_pods(inputs), 1)
    if inputs.pod is None and not is_suspended and all(found.severity is Severity.NOTE for found in findings):
        findings += _job_faults(inputs)
    if is_suspended:
        message = "The CronJob is suspended, and a change reaches only Jobs that start after it."
        findings.append(inputs.finding(Code.PAUSED, Severity.NOTE, message, patch_command(workload, _RESUME)))
    elif workload["kind"] == "CronJob" and stale:
        message = (
            f"A Job keeps the template it began with, as in {pod_names(stale)}. The next has the new one."
        )
        findings.append(inputs.finding(Code.NEEDS_NEW_POD, Severity.NOTE, message))
    waiting = bool(stale) or any(is_active(pod) and not is_ready(pod) for pod in pods)
    return _summary(pods, is_stale=bool(stale)), waiting, findings


def _summary(pods: list[Obj], *, is_stale: bool) -> str:
    if len(pods) != 1:
        return f"{count(len(pods), 'pod')}, {sum(map(is_ready, pods))} ready" if pods else "none"
    [pod] = pods
    state = pod["status"]["phase"].lower() if has_ended(pod) else "ready" if is_ready(pod) else "not ready"
    return f"{name_of(pod)}: {state}{', of an old template' if is_stale else ''}"


def _failed_pods(inputs: WhyInputs) -> Iterator[Finding]:
    for pod in inputs.pods:
        if dig(pod, "status", "phase") == "Failed":
            reason = dig(pod, "status", "reason") or "a container exited with an error"
            message = f"Pod {name_of(pod)} failed: {reason}."
            yield inputs.finding(Code.POD_FAILED, Severity.WARNING, message, describe_command(pod))


def _job_faults(inputs: WhyInputs) -> Iterator[Finding]:
    """What no pod shows about a Job, or about a CronJob's latest Job.

    At its deadline or its last retry a Job deletes the pods that still run, so those that are left may all
    have succeeded. A Job whose pods are refused has none.
    """
    kind = inputs.workload["kind"]
    jobs = {"Job": [inputs.workload], "CronJob": own_revisions(inputs.evidence)}.get(kind)
    if not jobs:
        return
    job = max(jobs, key=created)
    subject = "The Job" if kind == "Job" else f"The latest Job {name_of(job)}"
    evidence = replace(inputs.evidence, workload=job, revisions=None)
    by_revision = sort_pods(evidence)
    if (failure := condition(job, "Failed")).get("status") == "True":
        message = f"{subject} failed: {quoted(failure.get('message') or failure.get('reason'))}."
        yield inputs.finding(Code.POD_FAILED, Severity.WARNING, message, describe_command(job))
    elif dig(job, "spec", "suspend") and not by_revision.current:
        message = f"{subject} is suspended, so it has no pods."
        yield inputs.finding(Code.PAUSED, Severity.NOTE, message, patch_command(job, _RESUME))
    elif not any(entry.get("status") == "True" for entry in dig(job, "status", "conditions") or ()):
        for refusal in pods_refused(evidence, by_revision):
            yield replace(refusal, object=display_name(inputs.workload))


def _running_init(pod: Obj) -> tuple[str, float] | None:
    for container in dig(pod, "spec", "initContainers") or ():
        since = running_since(pod, container["name"])
        if since is not None and not is_native_sidecar("initContainers", container):
            return container["name"], since
    return None


def _slow_pods(inputs: WhyInputs) -> Iterator[Finding]:
    """Pods that show no fault and are not ready either."""
    in_init: dict[str, list[tuple[float, Obj]]] = {}
    unready = []
    for pod in inputs.current_pods:
        if not is_active(pod) or is_ready(pod):
            continue
        if running := _running_init(pod):
            in_init.setdefault(running[0], []).append((inputs.evidence.now - running[1], pod))
        elif inputs.evidence.now - unready_since(pod) >= _NOTABLE_SECONDS:
            unready.append(pod)
    for name, found in in_init.items():
        longest, pod = max(found, key=lambda entry: entry[0])
        message = (
            f"In {pod_names(pod for _, pod in found)}, init container {name} has run for {span(longest)}."
        )
        message += " The app starts only when it ends."
        logs = kubectl(pod, "logs", name_of(pod), "-c", name)
        fix = f"{logs}\nif it is meant to keep running,\n{MAKE_SIDECAR}"
        severity = Severity.WARNING if longest >= SLOW_SECONDS else Severity.NOTE
        yield inputs.finding(Code.INIT_NEVER_ENDS, severity, message, fix)
    if unready:
        waited = inputs.evidence.now - min(map(unready_since, unready))
        message = f"Not ready for {span(waited)}: {pod_names(unready)}."
        if probed := [name for pod in unready for name in _running_unready(pod)]:
            message += f" Container {some(probed)} runs, but does not pass its startup or readiness probe."
        severity = Severity.WARNING if waited >= SLOW_SECONDS else Severity.NOTE
        yield inputs.finding(Code.ROLLOUT_STUCK, severity, message, describe_command(unready[0]))


def _running_unready(pod: Obj) -> Iterator[str]:
    for status in container_statuses(pod):
        if dig(status, "state", "running") and not status.get("ready"):
            yield status["name"]
