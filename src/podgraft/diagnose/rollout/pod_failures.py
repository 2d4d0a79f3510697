"""Why a pod does not come up. Pods with the same failure share one finding."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podgraft.diagnose.endless_commands import LOWER_SIDECARS, MAKE_SIDECAR, endless_command
from podgraft.diagnose.pod_sources import (
    has_secret_variable,
    required_uses,
)
from podgraft.diagnose.pull_failures import why_pull_fails
from podgraft.diagnose.rollout.evidence import Evidence, events_by_uid, own_pods
from podgraft.diagnose.rollout.pod_status import (
    condition,
    container_statuses,
    is_active,
    is_ready,
    is_terminating,
    last_seen,
    moment,
    running_since,
)
from podgraft.diagnose.rollout.taints import kept_off_by_taints, toleration_fix
from podgraft.diagnose.wording import (
    describe_command,
    kubectl,
    name_of,
    pod_names,
    quoted,
)
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigUse
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig, display_name, is_native_sidecar, pod_template

# An app that starts ahead of its database often dies once.
CRASHES = 2
# Time for the scheduler to preempt, or for an autoscaler to say that a node is coming.
SCHEDULING_SECONDS = 30
# A ConfigMap or Secret is often applied a moment after its workload.
CONFIG_SECONDS = 5
# Time for a volume to attach, and for the kubelet to try a failed step again.
SETUP_SECONDS = 30

_NO_IMAGE = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NOT_CREATED = ("CreateContainerConfigError", "CreateContainerError")
# What a kubelet or a runtime says when it is only busy.
_BUSY = ("timed out", "deadline exceeded", "context canceled", "is reserved", "already in use", "connection")
# A kubelet's reasons for turning a pod away that the next pod will meet too.
_NEVER_ADMITTED = ("SysctlForbidden", "AppArmor", "PodOSNotSupported")

CREATE_CONFIG = "create it in the pod's namespace, or mark the reference `optional: true`"


class PodFailure(NamedTuple):
    """One reason for which one pod does not come up."""

    code: Code
    # What tells it from other failures with that code, the same for every pod that has it.
    cause: str
    # Continues "In pod web-0, ...".
    message: str
    fix: str
    # False while it may still pass by itself.
    lasting: bool = True


def pod_findings(evidence: Evidence, pods: Iterable[Obj]) -> list[Finding]:
    """An error for each lasting failure of these pods, and a note for each that may pass."""
    rules = _Rules(evidence)
    groups: dict[tuple[str, str], list[tuple[PodFailure, Obj]]] = {}
    for pod in pods:
        if not is_ready(pod):
            for failure in rules.failures(pod):
                groups.setdefault((failure.code, failure.cause), []).append((failure, pod))
    findings = []
    for group in groups.values():
        failure = max((failure for failure, _ in group), key=lambda failure: failure.lasting)
        severity = Severity.ERROR if failure.lasting else Severity.NOTE
        message = f"In {pod_names(pod for _, pod in group)}, {failure.message}."
        findings.append(
            Finding(failure.code, severity, display_name(evidence.workload), "", message, failure.fix)
        )
    return findings


def missing_part(evidence: Evidence, use: ConfigUse) -> str:
    """What a required ConfigMap or Secret is known to lack, as a clause; empty if nothing."""
    if use.ref not in evidence.configs:
        return ""
    source = f"{use.ref.kind} {use.ref.name}"
    if (data := evidence.configs[use.ref]) is None:
        return f"{source} does not exist"
    return next((f"{source} has no key {key}" for key in use.keys if key not in data.keys), "")


class _Rules:
    """Finds a pod's failures, with one method for each cause. The evidence is indexed once for all pods."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._failed_mounts = events_by_uid(evidence, "FailedMount")
        self._failed_setups = [
            self._failed_mounts,
            events_by_uid(evidence, "FailedAttachVolume"),
            events_by_uid(evidence, "FailedCreatePodSandBox"),
        ]
        self._scale_ups = events_by_uid(evidence, "TriggeredScaleUp") | events_by_uid(evidence, "Nominated")
        self._room_is_coming = any(map(is_terminating, own_pods(evidence)))

    def failures(self, pod: Obj) -> Iterator[PodFailure]:
        yield from self._refused_by_node(pod)
        if not is_active(pod):
            return
        yield from self._unschedulable(pod)
        if _awaits_setup(pod):
            yield from list(self._volume_missing(pod)) or self._setup_fails(pod)
        yield from self._init_never_ends(pod)
        for status in container_statuses(pod):
            yield from self._cannot_start(pod, status)

    def _refused_by_node(self, pod: Obj) -> Iterator[PodFailure]:
        reason = dig(pod, "status", "reason")
        refuses = f"the kubelet of node {dig(pod, 'spec', 'nodeName')} refuses"
        if reason == "InitContainerRestartPolicyForbidden":
            yield PodFailure(
                Code.SIDECAR_UNSUPPORTED, "kubelet", f"{refuses} native sidecars", LOWER_SIDECARS
            )
        elif reason in _NEVER_ADMITTED:
            said = quoted(dig(pod, "status", "message")).removeprefix("Pod was rejected: ")
            fix = "take that out of the template, or set the nodes up for it"
            yield PodFailure(Code.ROLLOUT_STUCK, reason, f"{refuses} the pod: {said}", fix)

    def _unschedulable(self, pod: Obj) -> Iterator[PodFailure]:
        scheduled = condition(pod, "PodScheduled")
        if scheduled.get("reason") != "Unschedulable":
            return
        said = quoted(str(scheduled.get("message")).partition(" preemption:")[0])
        awaited = dig(pod, "metadata", "uid") in self._scale_ups or dig(pod, "status", "nominatedNodeName")
        waited = self._evidence.now - moment(scheduled.get("lastTransitionTime"))
        lasting = waited >= SCHEDULING_SECONDS and not awaited and not self._room_is_coming
        message = f"no node fits: {said}"
        if kept_off_by_taints(self._evidence, pod, said):
            yield PodFailure(
                Code.UNTOLERATED_TAINT, "", message, toleration_fix(self._evidence, pod), lasting
            )
        else:
            fix = describe_command(pod)
            yield PodFailure(Code.ROLLOUT_STUCK, "unschedulable", message, fix, lasting)

    def _volume_missing(self, pod: Obj) -> Iterator[PodFailure]:
        events = self._failed_mounts.get(dig(pod, "metadata", "uid"), ())
        for use in required_uses(pod):
            if use.how != "volume":
                continue
            lack = missing_part(self._evidence, use)
            if use.ref not in self._evidence.configs:
                said = (quoted(event.get("message")) for event in events)
                absent = (text for text in said if "not found" in text or "non-existent" in text)
                lack = next(
                    (text.partition(" : ")[2] for text in absent if f'volume "{use.user}"' in text), ""
                )
            if lack:
                message = f"volume {use.user} cannot be mounted: {lack}"
                yield PodFailure(
                    Code.MISSING_CONFIG, use.user, message, CREATE_CONFIG, self._config_is_late(pod)
                )

    def _setup_fails(self, pod: Obj) -> Iterator[PodFailure]:
        """Never lasting: a disk may take many minutes to leave its last node."""
        events = [event for found in self._failed_setups for event in found.get(pod["metadata"]["uid"], ())]
        if events and self._age(pod) >= SETUP_SECONDS:
            latest = max(events, key=last_seen)
            message = f"no container has started, and the last complaint is: {quoted(latest.get('message'))}"
            fix = describe_command(pod)
            yield PodFailure(Code.ROLLOUT_STUCK, latest["reason"], message, fix, lasting=False)

    def _age(self, pod: Obj) -> float:
        return self._evidence.now - moment(dig(pod, "status", "startTime"))

    def _config_is_late(self, pod: Obj) -> bool:
        return self._age(pod) >= CONFIG_SECONDS

    def _init_never_ends(self, pod: Obj) -> Iterator[PodFailure]:
        wanted = dig(pod_template(self._evidence.workload), "spec", "initContainers") or ()
        sidecars = {entry.get("name") for entry in wanted if is_native_sidecar("initContainers", entry)}
        for container in dig(pod, "spec", "initContainers") or ():
            name = container["name"]
            if is_native_sidecar("initContainers", container):
                continue
            if name in sidecars:
                message = (
                    f"sidecar {name} has lost `restartPolicy: Always`, so the app waits for it to end. "
                    "A mutating webhook built before Kubernetes 1.28 drops that field"
                )
                yield PodFailure(
                    Code.SIDECAR_UNSUPPORTED, name, message, f"upgrade that webhook,\nor {LOWER_SIDECARS}"
                )
            elif running_since(pod, name) is not None and (endless := endless_command(container)):
                message = f"init container {name} runs `{endless}` and never ends, so the app cannot start"
                yield PodFailure(Code.INIT_NEVER_ENDS, name, message, MAKE_SIDECAR)

    def _cannot_start(self, pod: Obj, status: Obj) -> Iterator[PodFailure]:
        name = status.get("name", "")
        reason = dig(status, "state", "waiting", "reason")
        said = quoted(dig(status, "state", "waiting", "message"))
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        if reason in (*_NO_IMAGE, "ErrImagePull"):
            message = f"container {name} cannot get its image {status.get('image')} ({reason}): {said}"
            known = why_pull_fails(dig(status, "state", "waiting", "message") or "")
            fix = ": ".join(known) if known else "correct the image's name, or add the pull secret it needs"
            yield PodFailure(Code.ROLLOUT_STUCK, f"image {name}", message, fix, reason in _NO_IMAGE)
        elif reason == "CreateContainerConfigError" and ("not found" in said or "couldn't find key" in said):
            message = f"container {name} cannot start: {said}"
            yield PodFailure(
                Code.MISSING_CONFIG, f"env {name}", message, CREATE_CONFIG, self._config_is_late(pod)
            )
        elif reason in _NOT_CREATED:
            message = f"container {name} cannot start: {_without_secrets(pod, name, said)}"
            fix = describe_command(pod)
            settled = reason == "CreateContainerConfigError" or self._age(pod) >= SETUP_SECONDS
            lasting = settled and not any(words in said for words in _BUSY)
            yield PodFailure(Code.ROLLOUT_STUCK, f"start {name}", message, fix, lasting)
        elif ended and _keeps_ending(status):
            how = f"exit status {ended.get('exitCode')}, {ended.get('reason')}"
            message = f"container {name} is in a crash loop ({how})"
            fix = kubectl(pod, "logs", name_of(pod), "-c", name, "--previous")
            # Any other termination message is the app's own output, which could hold a secret.
            if ended.get("reason") == "StartError":
                message += f": {_without_secrets(pod, name, quoted(ended.get('message')))}"
                # A process that never started has no log.
                fix = describe_command(pod)
            yield PodFailure(
                Code.ROLLOUT_STUCK, f"crash {name}", message, fix, status["restartCount"] >= CRASHES
            )


def _awaits_setup(pod: Obj) -> bool:
    """Once a container has been attempted, its volumes and network are there, and events are history."""
    reasons = {dig(status, "state", "waiting", "reason") for status in container_statuses(pod)}
    return bool(reasons) and reasons <= {"ContainerCreating", "PodInitializing"}


def _without_secrets(pod: Obj, name: str, said: str) -> str:
    """The runtime quotes a command or a path with its `$(NAME)` filled in, and a variable that it refuses."""
    container = next((entry for _, entry in containers(pod) if entry["name"] == name), {})
    paths = [mount.get("subPathExpr") or "" for mount in container.get("volumeMounts") or ()]
    expanded = [*(container.get("command") or ()), *(container.get("args") or ()), *paths]
    may_quote = any("$(" in text for text in expanded) or "env" in said.lower()
    if may_quote and has_secret_variable(container):
        return "the reason is hidden, as it may quote a Secret"
    return said


def _keeps_ending(status: Obj) -> bool:
    if dig(status, "state", "waiting", "reason") in ("CrashLoopBackOff", "RunContainerError"):
        return True
    # Between two attempts the state is `terminated`. With status 0 that is an init container that is done.
    return bool(status.get("restartCount") and dig(status, "state", "terminated", "exitCode"))
