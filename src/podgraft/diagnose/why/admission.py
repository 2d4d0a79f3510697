"""What admission did to the pods, and which webhooks could have done it."""

import re
from collections.abc import Iterator

from podgraft.diagnose.template_drift import only_extended, pod_changes
from podgraft.diagnose.why.inputs import WhyInputs, last_applied
from podgraft.diagnose.why.variables import outcome, winner
from podgraft.diagnose.wording import list_webhooks, name_of, places, pod_names, quoted, some
from podgraft.kube.codes import Code
from podgraft.kube.diff import Change, ChangeKind
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template
from podgraft.kube.paths import Key
from podgraft.kube.selectors import selects

Edits = list[tuple[Obj, list[Change]]]


def _origin(inputs: WhyInputs) -> Obj | None:
    """What the pods were made from. For a pod with no owner, only kubectl's copy says."""
    if inputs.workload["kind"] != "Pod":
        return inputs.workload
    applied = last_applied(inputs.workload)
    return applied and {**applied, "kind": "Pod"}


def _edits(inputs: WhyInputs) -> Iterator[tuple[Obj, list[Change]]]:
    """The up-to-date pods that differ from their template, as far as the question goes."""
    if (origin := _origin(inputs)) is None:
        return
    meant = winner(inputs.definitions(pod_template(origin))) if inputs.variable else None
    for pod in inputs.current_pods:
        is_asked_about = not inputs.variable or winner(inputs.definitions(pod)) != meant
        if is_asked_about and (changes := pod_changes(origin, pod)):
            yield pod, changes


def is_edited(inputs: WhyInputs) -> bool:
    return any(_edits(inputs))


def suspects(inputs: WhyInputs, pod: Obj, operation: str) -> list[tuple[str, str]]:
    """The name and registration of each mutating webhook that is called for this pod."""

    def covers(rule: Obj) -> bool:
        asked = {"operations": (operation, "*"), "apiGroups": ("", "*"), "resources": ("pods", "*", "*/*")}
        return all({*(rule.get(field) or ())} & {*values} for field, values in asked.items())

    def is_called(webhook: Obj) -> bool:
        labels = inputs.namespace_labels
        return (
            any(map(covers, webhook.get("rules") or ()))
            and selects(webhook.get("objectSelector") or {}, dig(pod, "metadata", "labels") or {})
            and (labels is None or selects(webhook.get("namespaceSelector") or {}, labels))
        )

    return [
        (webhook["name"], name_of(registration))
        for registration in inputs.webhooks or ()
        for webhook in registration.get("webhooks") or ()
        if is_called(webhook)
    ]


def _blame(inputs: WhyInputs, pod: Obj, operation: str) -> tuple[str, str]:
    """A sentence that names the suspects, and the command that shows them."""
    found = suspects(inputs, pod, operation)
    if not found:
        others = " No webhook is called for it now: look at LimitRanges, admission policies and later edits."
        return "" if inputs.webhooks is None else others, list_webhooks()
    names = some((name for name, _ in found), 8)
    registrations = dict.fromkeys(registration for _, registration in found)
    return f" Webhooks that may be the cause: {names}.", list_webhooks(*registrations)


def changed_at_admission(inputs: WhyInputs) -> Iterator[Finding]:
    if edits := list(_edits(inputs)):
        yield from _variable_changed(inputs, edits) if inputs.variable else _pods_changed(inputs, edits)


def _variable_changed(inputs: WhyInputs, edits: Edits) -> Iterator[Finding]:
    pod, changes = edits[0]
    meant, pods = inputs.definitions(pod_template(_origin(inputs) or {})), [pod for pod, _ in edits]
    blame, fix = _blame(inputs, pod, "CREATE")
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
            fix = "replace the pods that lack it"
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
            blame, fix = _blame(inputs, pods[0], "CREATE")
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
        blame, fix = _blame(inputs, inputs.pod, "UPDATE")
        cause = f"something edits the pod on the way{f' ({rule[0]})' if rule else ''}.{blame}"
        fix = f"have the webhook called for CREATE only, or replace the pod\n{fix}"
    message = f"Even an update that changes nothing is refused, so no label or finalizer can change: {cause}"
    yield Finding(Code.WEBHOOK_BREAKS_UPDATES, Severity.ERROR, display_name(inputs.pod), "", message, fix)
