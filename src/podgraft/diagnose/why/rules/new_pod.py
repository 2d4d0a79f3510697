"""Compares the running pods with the pod that the API server would admit now, as a dry run shows it.

Admission sees a pod once, when it is created. If a webhook, or something that it goes by, has changed
since, the template and the pods look sound and the change never arrives.
"""

import re
from collections.abc import Iterator

from podgraft.diagnose.rollout.pod_status import is_active
from podgraft.diagnose.template_drift import comparable, pod_changes, template_changes
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.restarting import restart_command
from podgraft.diagnose.why.variables import outcome, winner
from podgraft.diagnose.why.webhooks import attribute
from podgraft.diagnose.wording import name_of, namespace_of, places, pod_names, quoted
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import Change, ChangeKind
from podgraft.kube.fields.paths import Key, Path, get, is_under
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, controller_of, dig

# What the scheduler and built-in admission fill in, and a pod may not be created with.
_NOT_RESUBMITTED = ("ephemeralContainers", "nodeName", "overhead", "preemptionPolicy", "priority")
# Refusals that a controller would get too. A used-up quota frees itself when an old pod goes, and a policy
# may refuse only the person who asks.
_REFUSES_EVERYONE = re.compile(
    r"violates PodSecurity|error looking up service account|no PriorityClass with name"
    r"|pod rejected: RuntimeClass|usage per (?:Container|Pod) is|failed quota: |failed calling webhook"
)


def resubmitted(pod: Obj) -> Obj:
    """A running pod as a new one to create, which shows what admission would add to it now."""
    spec = {field: value for field, value in pod["spec"].items() if field not in _NOT_RESUBMITTED}
    return _as_new_pod(pod, {"metadata": pod["metadata"], "spec": spec}, pod)


def pod_to_try(inputs: WhyInputs) -> Obj | None:
    """The pod to create in a dry run: from the template, or where there is none, the running pod again."""
    workload = inputs.workload
    if workload["kind"] == "Pod":
        is_static = dig(controller_of(workload), "kind") == "Node"
        return resubmitted(workload) if is_active(workload) and not is_static else None
    if not (inputs.variable or any(map(is_active, inputs.current_pods))):
        return None
    template, running = comparable(inputs.template), next(iter(inputs.current_pods), {})
    spec = dict(template["spec"])
    claims = [name_of(claim) for claim in dig(workload, "spec", "volumeClaimTemplates") or ()]
    if claims:
        own = [volume for volume in spec.get("volumes") or () if volume["name"] not in claims]
        spec["volumes"] = own + [
            {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name_of(workload)}-0"}}
            for claim in claims
        ]
    # A webhook may go by the labels that a controller adds.
    labels = dig(running, "metadata", "labels") or {}
    added = {key: value for key, value in labels.items() if re.search("-hash$|job-name$|pod-name$", key)}
    metadata = template["metadata"] | {"labels": added | template["metadata"]["labels"]}
    return _as_new_pod(workload, {"metadata": metadata, "spec": spec}, running)


def _as_new_pod(workload: Obj, template: Obj, running: Obj) -> Obj:
    metadata = {
        "generateName": dig(running, "metadata", "generateName") or f"{name_of(workload)}-",
        "namespace": namespace_of(workload),
        "labels": dig(template, "metadata", "labels"),
        "annotations": dig(template, "metadata", "annotations"),
    }
    # To block an owner's deletion takes a right of its own.
    if owner := controller_of(running):
        metadata["ownerReferences"] = [owner | {"blockOwnerDeletion": False}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def is_refused_for_everyone(refusal: str) -> bool:
    return bool(_REFUSES_EVERYONE.search(refusal))


def gained_on_resubmission(pod: Obj, again: Obj) -> list[Change]:
    """Only additions count: a webhook that appends to a value does so twice to a pod that it has seen."""
    changes = pod_changes(pod, again)
    return [change for change in changes if change.kind is ChangeKind.ADDED and change.path[0] == "spec"]


def is_in_another_container(pod: Obj, path: Path) -> bool:
    """Whether a container other than the one that `path` names has this variable or mount."""
    others = (("spec", field, Key(container["name"])) for field, container in containers(pod))
    return len(path) == 5 and any(
        other != path[:3] and get(pod, (*other, *path[3:])) is not None for other in others
    )


def differences(inputs: WhyInputs) -> list[tuple[Obj, list[Change]]]:
    """Each up-to-date pod that differs from a pod made now, with the changes from the one to the other."""
    if not inputs.new_pods:
        return []
    new, again = inputs.new_pods[0], inputs.new_pods[-1]
    if inputs.workload["kind"] == "Pod":
        pod = inputs.workload
        twice = {change.path for change in gained_on_resubmission(pod, again)}
        # What a container lacks because it was injected later, a new pod's would lack too.
        changes = [
            change
            for change in gained_on_resubmission(pod, new)
            if change.path in twice and not is_in_another_container(pod, change.path)
        ]
        return [(pod, changes)] if changes else []
    now = pod_changes(inputs.workload, new)
    # What differs between two dry runs, such as a generated name, differs between any two pods.
    volatile = [
        change.path if change.kind is ChangeKind.CHANGED else change.path[:-1]
        for change in _between(new, again, [*now, *pod_changes(inputs.workload, again)])
    ]
    found = []
    for pod, then in inputs.admitted:
        if is_active(pod) and then != now:
            changes = [
                change
                for change in _between(pod, new, [*then, *now])
                if not any(is_under(change.path, path) for path in volatile)
                # A StatefulSet's pod has its name at admission, and the dry run's cannot have that one.
                if not (isinstance(change.old, str) and name_of(pod) in change.old)
            ]
            found += [(pod, changes)] if changes else []
    return found


def _between(old: Obj, new: Obj, by_admission: list[Change]) -> list[Change]:
    """The differences in what admission touched. The rest are the controllers' and the scheduler's."""
    touched = [change.path for change in by_admission if change.kind is not ChangeKind.REORDERED]
    return [
        change
        for change in template_changes(old, new)
        if change.kind is not ChangeKind.REORDERED
        if any(is_under(change.path, path) or is_under(path, change.path) for path in touched)
    ]


def stale_admission(inputs: WhyInputs) -> Iterator[Finding]:
    if inputs.new_pod_refusal:
        reason = quoted(inputs.new_pod_refusal.partition(" is forbidden: ")[2] or inputs.new_pod_refusal, 600)
        message = f"A pod made now would be refused, so one that goes will not be replaced: {reason}."
        fix = "mend that before you restart anything"
        yield inputs.finding(Code.STALE_ADMISSION, Severity.WARNING, message, fix)
    elif inputs.variable:
        yield from _variable_differs(inputs)
    elif found := differences(inputs):
        yield from _pods_differ(inputs, found)


def _variable_differs(inputs: WhyInputs) -> Iterator[Finding]:
    name, path = inputs.variable, inputs.variable_path
    new = next(iter(inputs.new_pods), None)
    wanted = inputs.definitions(new)
    pods = [pod for pod, _ in differences(inputs) if winner(inputs.definitions(pod)) != winner(wanted)]
    if new is None or winner(wanted) != winner(inputs.definitions(inputs.new_pods[-1])):
        return
    by = attribute(
        inputs, new, [path], seen_now=winner(wanted) != winner(inputs.definitions(inputs.template))
    )
    if not pods:
        if not inputs.current_pods and winner(wanted) and not winner(inputs.definitions(inputs.template)):
            message = f"Admission gives {name} to a pod made now.{by.text}"
            yield inputs.finding(Code.CHANGED_AT_ADMISSION, Severity.NOTE, message, "", path)
        return
    had = inputs.definitions(pods[0])
    if not winner(wanted):
        message = f"A pod made now would lack {name}, which admission gave to {pod_names(pods)}.{by.text}"
        fix = f"before you restart, see whether its webhook is down or gone: {by.command}"
        yield inputs.finding(Code.STALE_ADMISSION, Severity.WARNING, message, fix, path)
    # Where newer pods have it, `changed-at-admission` already names those that were missed.
    elif winner(had) or len(pods) == len(inputs.current_pods):
        state = f"is {outcome(had)}" if winner(had) else "is not set"
        message = (
            f"A pod made now would get {name}={outcome(wanted)} at admission, and in {pod_names(pods)} it "
            f"{state}. Only a restart is needed.{by.text}"
        )
        yield inputs.finding(
            Code.STALE_ADMISSION, Severity.ERROR, message, restart_command(inputs, pods), path
        )


def _pods_differ(inputs: WhyInputs, found: list[tuple[Obj, list[Change]]]) -> Iterator[Finding]:
    """Meshes and autoscalers often change values, so only a whole entry that is missing is a warning."""
    new = inputs.new_pods[0]
    gained = [(pod, c.path) for pod, changes in found for c in changes if c.kind is not ChangeKind.REMOVED]
    lost = [(pod, c.path) for pod, changes in found for c in changes if c.kind is ChangeKind.REMOVED]
    # Network plugins and controllers annotate and label a pod once it runs.
    lost = [(pod, path) for pod, path in lost if path[0] == "spec"]
    if gained:
        pods, paths = [pod for pod, _ in gained], [path for _, path in gained]
        is_missed = any(isinstance(path[-1], Key) and get(pod, path) is None for pod, path in gained)
        by = attribute(inputs, new, paths, seen_now=True)
        message = (
            f"At admission, a pod made now would get {places(paths)}, unlike {pod_names(pods)}. "
            f"A restart brings that.{by.text}"
        )
        severity = Severity.WARNING if is_missed else Severity.NOTE
        yield inputs.finding(Code.STALE_ADMISSION, severity, message, restart_command(inputs, pods))
    if lost:
        # A webhook may also leave a dry run alone, or act only for controllers.
        message = (
            f"Admission gave {places(path for _, path in lost)} to {pod_names(pod for pod, _ in lost)}, "
            "and a dry run does not get that now, so a restart may lose it."
        )
        by = attribute(inputs, new, [path for _, path in lost])
        yield inputs.finding(Code.STALE_ADMISSION, Severity.NOTE, message + by.text, by.command)
