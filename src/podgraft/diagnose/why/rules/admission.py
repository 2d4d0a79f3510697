"""Reports what admission changed in the running pods, and a webhook that blocks their updates."""

import re
from collections.abc import Iterator

from podgraft.diagnose.template_drift import only_extended, pod_changes
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.restarting import restart_command
from podgraft.diagnose.why.variables import outcome, winner
from podgraft.diagnose.why.webhooks import Attribution, attribute
from podgraft.diagnose.wording import places, pod_names, quoted
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import Change, ChangeKind
from podgraft.kube.fields.paths import Key, Path, is_under
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, display_name, pod_template

Edits = list[tuple[Obj, list[Change]]]


def _edits(inputs: WhyInputs) -> Iterator[tuple[Obj, list[Change]]]:
    """The up-to-date pods that differ from their template, in the variable if one was asked about."""
    meant = winner(inputs.definitions(pod_template(inputs.origin or {}))) if inputs.variable else None
    for pod, changes in inputs.admitted:
        if changes and (not inputs.variable or winner(inputs.definitions(pod)) != meant):
            yield pod, changes


def involves_admission(inputs: WhyInputs) -> bool:
    """Whether admission changed a pod or a dry run, so that it is worth reading who could have."""
    changed = [*inputs.admitted, *((new, pod_changes(inputs.workload, new)) for new in inputs.new_pods)]
    # With no template to compare it with, any container but the first may have been injected.
    unknown = inputs.origin is None and len(list(containers(inputs.template))) > 1
    return unknown or any(changes for _, changes in changed)


def _attribute(inputs: WhyInputs, pod: Obj, paths: list[Path]) -> Attribution:
    """A dry run that makes the same changes shows that their cause is still at work."""
    from_template = inputs.new_pods[:1] if inputs.workload["kind"] != "Pod" else ()
    now = {change.path for new in from_template for change in pod_changes(inputs.workload, new)}
    return attribute(inputs, pod, paths, seen_now=all(any(is_under(c, path) for c in now) for path in paths))


def changed_at_admission(inputs: WhyInputs) -> Iterator[Finding]:
    if edits := list(_edits(inputs)):
        yield from _variable_changed(inputs, edits) if inputs.variable else _pods_changed(inputs, edits)


def _variable_changed(inputs: WhyInputs, edits: Edits) -> Iterator[Finding]:
    pod, changes = edits[0]
    meant, pods = inputs.definitions(pod_template(inputs.origin or {})), [pod for pod, _ in edits]
    blame, fix = _attribute(inputs, pod, [inputs.variable_path])
    own = [change for change in changes if change.path[:5] == inputs.variable_path]
    if winner(meant) is not None:
        harmless = own and all(map(only_extended, own))
        severity = Severity.NOTE if harmless else Severity.ERROR
        made = inputs.definitions(pod)
        message = f"Admission removed {inputs.variable} from {pod_names(pods)}."
        if winner(made):
            message = f"Admission changed {outcome(meant)} to {outcome(made)} in {pod_names(pods)}."
    else:
        given = {pod["metadata"]["uid"] for pod in pods}
        without = [pod for pod in inputs.current_pods if pod["metadata"]["uid"] not in given]
        severity = Severity.WARNING if without else Severity.NOTE
        message = f"Admission added {inputs.variable} to {pod_names(pods)}."
        if without:
            message += f" It missed {pod_names(without)}, as when a webhook is down, or newer than the pod."
            # If a pod made now would lack it too, a restart only spreads the loss.
            if all(winner(inputs.definitions(new)) for new in inputs.new_pods):
                fix = restart_command(inputs, without)
    fix = "" if severity is Severity.NOTE else fix
    yield inputs.finding(Code.CHANGED_AT_ADMISSION, severity, message + blame, fix, inputs.variable_path)


def _pods_changed(inputs: WhyInputs, edits: Edits) -> Iterator[Finding]:
    """Meshes, mirrors and autoscalers add and rewrite all day. Only an entry that is gone is a warning."""
    done: dict[str, list[tuple[Obj, Change]]] = {}
    for pod, changes in edits:
        for change in changes:
            is_gone = change.kind is ChangeKind.REMOVED and isinstance(change.path[-1], Key)
            is_gone = is_gone and change.path[-2] not in ("command", "args")
            verb = "removed" if is_gone else "added" if change.kind is ChangeKind.ADDED else "changed"
            done.setdefault(verb, []).append((pod, change))
    for severity, verbs in ((Severity.WARNING, ["removed"]), (Severity.NOTE, ["added", "changed"])):
        if verbs := [verb for verb in verbs if verb in done]:
            pods = [pod for verb in verbs for pod, _ in done[verb]]
            what = ", and ".join(f"{verb} {places(c.path for _, c in done[verb])}" for verb in verbs)
            blame, fix = _attribute(inputs, pods[0], [c.path for verb in verbs for _, c in done[verb]])
            message = f"In {pod_names(pods)}, admission {what}.{blame}"
            yield inputs.finding(
                Code.CHANGED_AT_ADMISSION, severity, message, fix if "removed" in verbs else ""
            )


def breaks_updates(inputs: WhyInputs) -> Iterator[Finding]:
    if inputs.pod is None or not inputs.update_refusal:
        return
    said = inputs.update_refusal
    if named := re.search(r'(?:webhook|Policy) ["\']([^"\']+)["\']', said):
        cause = f"{quoted(said[named.start() :].partition(chr(10))[0])}."
        fix = f"mend {named[1]}, or stop it being called for UPDATE of pods"
    else:
        # The rest is a diff, with whatever values the webhook put in.
        rule = re.search(r"pod updates may not [a-z ]+?(?= other than|$|[^a-z ])", said)
        blame, fix = attribute(inputs, inputs.pod, operation="UPDATE")
        cause = f"something edits the pod on the way{f' ({rule[0]})' if rule else ''}.{blame}"
        fix = f"have the webhook called for CREATE only, or replace the pod\n{fix}"
    message = f"Even an update that changes nothing is refused, so no label or finalizer can change: {cause}"
    yield Finding(Code.WEBHOOK_BREAKS_UPDATES, Severity.ERROR, display_name(inputs.pod), "", message, fix)
