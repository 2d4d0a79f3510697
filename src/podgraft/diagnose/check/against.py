"""Whether the API server will take a new version of a Pod or Job.

The old version is a live object or the file as it was. A new one with a uid is an edited copy of the live
object and replaces it. Any other is merged into it, as `kubectl apply` does.
"""

from collections.abc import Iterator
from typing import Any

from podgraft.diagnose.why.inputs import last_applied
from podgraft.kube.codes import Code
from podgraft.kube.compare import identities
from podgraft.kube.diff import Change, ChangeKind, diff
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, template_path
from podgraft.kube.paths import format_path, put
from podgraft.kube.shapes import ANY, TEMPLATE, Shape
from podgraft.kube.tolerations import with_default_tolerations
from podgraft.kube.updates import forbidden_changes, forbidden_job_fields
from podgraft.kube.validation import new_problems
from podgraft.kube.versions import Version

# Lists that have identities for podgraft, and that apply replaces whole.
_ATOMIC = ("Toleration", "EnvFromSource")
_VERBS = {
    ChangeKind.ADDED: "adds",
    ChangeKind.REMOVED: "removes",
    ChangeKind.CHANGED: "changes",
    ChangeKind.REORDERED: "reorders",
}


class Update:
    def __init__(self, old: Obj, new: Obj) -> None:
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
        for change in forbidden_changes(self._stored, self._sent):
            yield self._finding(format_path(change.path), self._reason(change))
        for path, reason in new_problems(self._stored, self._before, self._after):
            message = f"The API server refuses this update: {reason}."
            yield Finding(
                Code.FORBIDDEN_UPDATE, Severity.ERROR, display_name(self._sent), format_path(path), message
            )

    def in_job(self, version: Version) -> Iterator[Finding]:
        if self._sent["kind"] == "Job":
            for field in forbidden_job_fields(self._stored, self._sent, version):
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
    template = _merge(pod_template(stored), dig(last, *path), pod_template(new) or {}, TEMPLATE)
    merged: Obj = put(_merge(stored, last, new, ANY), path, template, ANY)
    return merged


def _merge(stored: Any, last: Any, new: Any, shape: Shape) -> Any:
    """What is stored stays, unless `new` has another value, or `last` had it and `new` does not."""
    if isinstance(stored, dict) and isinstance(new, dict):
        last = last if isinstance(last, dict) else {}
        merged = {key: value for key, value in stored.items() if key in new or key not in last}
        for key, value in new.items():
            merged[key] = _merge(stored.get(key), last.get(key), value, shape.child(key))
        return merged
    if isinstance(stored, list) and isinstance(new, list) and shape.keys and shape.item.name not in _ATOMIC:
        held, was, wanted = (
            dict(zip(identities(x, shape), x, strict=True)) for x in (stored, last or [], new)
        )
        entries = (_merge(held.get(name), was.get(name), entry, shape.item) for name, entry in wanted.items())
        # The file's entries take their places in the file's order, and the others stay where they are.
        kept = [
            next(entries) if name in wanted else held[name]
            for name in held
            if name in wanted or name not in was
        ]
        return stored if new == last and len(held) < len(stored) else [*kept, *entries]
    return new
