"""Predicts whether the API server will accept a new version of a Pod or Job, for `check --against`.

The old version is a live object or the file as it was. A new one with a uid is an edited copy of the live
object and replaces it. Any other is merged into it, as `kubectl apply` does.
"""

from collections.abc import Iterator

from podgraft.diagnose.why.inputs import last_applied
from podgraft.kube.admission.updates import forbidden_changes, forbidden_job_fields
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import Change, ChangeKind, diff
from podgraft.kube.fields.paths import format_path, put
from podgraft.kube.fields.shapes import ANY
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, template_path
from podgraft.kube.ownership.apply_merge import apply_merge
from podgraft.kube.pod.tolerations import with_default_tolerations
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation import new_problems

_VERBS = {
    ChangeKind.ADDED: "adds",
    ChangeKind.REMOVED: "removes",
    ChangeKind.CHANGED: "changes",
    ChangeKind.REORDERED: "reorders",
}


class Update:
    """One Pod or Job as the API server stores it, and as it would receive it in the update."""

    def __init__(self, old: Obj, new: Obj, version: Version) -> None:
        self._version = version
        is_live = dig(old, "metadata", "uid")
        self._stored = old if is_live else _created(old)
        if not dig(new, "metadata", "uid"):
            applied = put({}, template_path(old) or (), last_applied(old) or {}, ANY) if is_live else old
            new = _applied(self._stored, applied, new)
        self._sent = _admitted(self._stored, new)
        self._before, self._after = pod_template(self._stored) or {}, pod_template(self._sent) or {}

    def changes_anything(self) -> bool:
        own = [{**(obj.get("spec") or {}), "template": None} for obj in (self._stored, self._sent)]
        return bool(diff(self._before, self._after)) or (self._sent["kind"] == "Job" and own[0] != own[1])

    def in_template(self) -> Iterator[Finding]:
        for change in forbidden_changes(self._stored, self._sent, self._version):
            yield self._finding(format_path(change.path), self._reason(change))
        for path, reason in new_problems(self._stored, self._before, self._after, self._version):
            message = f"The API server refuses this update: {reason}."
            yield Finding(
                Code.FORBIDDEN_UPDATE, Severity.ERROR, display_name(self._sent), format_path(path), message
            )

    def in_job(self) -> Iterator[Finding]:
        if self._sent["kind"] == "Job":
            for field in forbidden_job_fields(self._stored, self._sent, self._version):
                yield self._finding(f"spec.{field}", "this field of a Job is fixed")

    def _reason(self, change: Change) -> str:
        if self._sent["kind"] == "Pod" and change.path[1:2] == ("tolerations",):
            return "a Pod must keep each toleration as it is written, the two that it was given too"
        return f"it {_VERBS[change.kind]} this, which a {self._sent['kind']} that exists does not allow"

    def _finding(self, path: str, reason: str) -> Finding:
        kind = self._sent["kind"]
        fix = f"delete the {kind} and create it anew, or give it a new name"
        message = f"The API server refuses this update: {reason}."
        return Finding(Code.FORBIDDEN_UPDATE, Severity.ERROR, display_name(self._sent), path, message, fix)


def _created(written: Obj) -> Obj:
    """With what the server adds that an update can run into."""
    spec = dict(written.get("spec") or {})
    if written["kind"] == "Pod":
        account = spec.get("serviceAccountName") or spec.get("serviceAccount") or "default"
        spec |= {"serviceAccountName": account, "serviceAccount": account}
        spec["tolerations"] = with_default_tolerations(spec.get("tolerations") or [])
    elif "parallelism" not in spec:
        spec = {"parallelism": 1, "completions": 1, **spec}
    return {**written, "spec": spec}


def _admitted(stored: Obj, sent: Obj) -> Obj:
    """After the admission plugins that act on a Pod's update."""
    if sent["kind"] != "Pod":
        return sent
    spec = {field: dig(stored, "spec", field) for field in ("priority", "preemptionPolicy")}
    spec |= {field: value for field, value in (sent.get("spec") or {}).items() if value is not None}
    spec["tolerations"] = with_default_tolerations(spec.get("tolerations") or [])
    return {**sent, "spec": spec}


def _applied(stored: Obj, last: Obj, new: Obj) -> Obj:
    path = template_path(new) or ()
    template = apply_merge(pod_template(stored), dig(last, *path), pod_template(new) or {})
    merged: Obj = put(apply_merge(stored, last, new, ANY), path, template, ANY)
    return merged
