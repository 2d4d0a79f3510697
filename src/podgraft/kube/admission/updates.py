"""Finds the changes that the API server refuses in an update of a live Pod or Job.

Most of their spec is fixed once they exist. The tests compare these rules with real servers' dry runs.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from podgraft.kube.fields.compare import identity, same
from podgraft.kube.fields.diff import Change, ChangeKind, diff
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.shapes import ANY, POD_SPEC
from podgraft.kube.objects import CONTAINER_LISTS, Obj, containers, dig, pod_template
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.syntax.versions import Version

FROZEN_KINDS = ("Pod", "Job")
_MUTABLE_JOB_RESOURCES_SINCE = (1, 36)
_JOB_SCHEDULING = ("nodeSelector", "tolerations", "schedulingGates")
_FIXED_JOB_FIELDS = ("selector", "podFailurePolicy", "successPolicy", "backoffLimitPerIndex", "managedBy")
_FIXED_ANNOTATIONS = ("container.apparmor.security.beta.kubernetes.io/", "kubernetes.io/config.mirror")
_REQUIRED_TERMS = ("nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def forbidden_changes(old: Obj, new: Obj, version: Version | None = None) -> list[Change]:
    """The changes that need a new pod, with paths inside its template. No version means the strictest."""
    if old.get("kind") not in FROZEN_KINDS:
        return []
    before, after = pod_template(old) or {}, pod_template(new) or {}
    changes = diff(before, after)
    if old["kind"] == "Pod":
        refused = [change for change in changes if not _pod_allows(change, old, new)]
        return [*refused, *_lost_tolerations(old, new)]
    relaxed = version is not None and version >= _MUTABLE_JOB_RESOURCES_SINCE
    waiting = dig(old, "spec", "suspend") and (
        not dig(old, "status", "startTime") or (relaxed and _is_idle(old))
    )

    def refused_of(found: Iterable[Change]) -> list[Change]:
        allowed = (_waiting_job_allows, _is_resizing) if relaxed else (_waiting_job_allows,)
        return [change for change in found if not (waiting and any(test(change) for test in allowed))]

    return refused_of(changes) or refused_of(_respelt(before, after))


def forbidden_job_fields(old: Obj, new: Obj, version: Version) -> list[str]:
    """The fields of a Job's own spec that the update changes and may not."""
    before, after = old.get("spec") or {}, new.get("spec") or {}
    fields = [field for field in _FIXED_JOB_FIELDS if not _within(after.get(field), before.get(field))]
    indexed = before.get("completionMode") == "Indexed"
    if indexed != (after.get("completionMode") == "Indexed"):
        fields.append("completionMode")
    elastic = indexed and version >= (1, 27) and after.get("completions") == after.get("parallelism", 1)
    if before.get("completions") != after.get("completions") and not elastic:
        fields.append("completions")
    return fields


def _within(written: Any, stored: Any) -> bool:
    """Whether they are equal but for defaults that the server has filled into `stored`."""
    if isinstance(written, dict) and isinstance(stored, dict):
        return all(_within(value, stored.get(key)) for key, value in written.items())
    if isinstance(written, list) and isinstance(stored, list):
        return len(written) == len(stored) and all(map(_within, written, stored))
    return bool(written == stored)


def _pod_allows(change: Change, old: Obj, new: Obj) -> bool:
    if change.path[0] != "spec":
        return change.path[1:2] != ("annotations",) or not any(
            key.startswith(_FIXED_ANNOTATIONS) for key in change.path[2:] or change.old or change.new
        )
    field = change.path[1] if change.path[1:] else ""
    gated = bool(dig(old, "spec", "schedulingGates"))
    match field:
        case _ if field in CONTAINER_LISTS:
            return change.path[3:] == ("image",) and change.kind is ChangeKind.CHANGED
        case "tolerations":
            return True  # Judged as a whole, by _lost_tolerations.
        case "activeDeadlineSeconds":
            return isinstance(change.new, int) and 0 < change.new <= (change.old or change.new)
        case "terminationGracePeriodSeconds":
            return change.new == 1 and isinstance(change.old, int) and change.old < 0
        case "schedulingGates":
            return change.kind in (ChangeKind.REMOVED, ChangeKind.REORDERED)
        case "nodeSelector":
            return gated and change.kind is ChangeKind.ADDED
        case "affinity":
            return gated and _is_node_affinity(change) and _only_narrows(old, new)
    return False


def _lost_tolerations(old: Obj, new: Obj) -> Iterator[Change]:
    """Each must stay as it is spelt: even writing out `operator: Equal` counts as a change."""

    def fixed_part(toleration: Obj) -> Obj:
        return {key: value for key, value in toleration.items() if value and key != "tolerationSeconds"}

    kept = [fixed_part(toleration) for toleration in dig(new, "spec", "tolerations") or ()]
    for toleration in dig(old, "spec", "tolerations") or ():
        if fixed_part(toleration) not in kept:
            key = Key(identity(toleration, POD_SPEC.child("tolerations")))
            yield Change(ChangeKind.REMOVED, ("spec", "tolerations", key), toleration, None, None)


def _is_node_affinity(change: Change) -> bool:
    if change.path[2:]:
        return change.path[2] == "nodeAffinity"
    return set(change.old or change.new or ()) == {"nodeAffinity"}


def _only_narrows(old: Obj, new: Obj) -> bool:
    """Required terms may only gain requirements at their ends, and an empty one, matching no node, none."""
    before, after = (dig(pod, "spec", "affinity", *_REQUIRED_TERMS) or [] for pod in (old, new))
    if before and len(before) != len(after):
        return False
    for was, now in zip(before, after, strict=False):
        if not any(was.values()) and any(now.values()):
            return False
        for field, requirements in was.items():
            if not same(requirements or [], (now.get(field) or [])[: len(requirements or ())], ANY):
                return False
    return True


def _is_idle(job: Obj) -> bool:
    """Whether a Job that has run is now suspended, with all its pods gone."""
    conditions = dig(job, "status", "conditions") or ()
    suspended = any((each.get("type"), each.get("status")) == ("Suspended", "True") for each in conditions)
    return suspended and not dig(job, "status", "active")


def _is_resizing(change: Change) -> bool:
    """Whether only a container's requests or limits change. Its claims stay fixed."""
    if change.path[3:4] != ("resources",) or change.path[1] not in CONTAINER_LISTS:
        return False
    return "claims" not in (change.path[4:5] or change.old or change.new or ())


def _waiting_job_allows(change: Change) -> bool:
    field = change.path[1] if change.path[1:] else ""
    if change.path[0] == "metadata" or field in _JOB_SCHEDULING:
        return True
    return field == "affinity" and _is_node_affinity(change)


def _respelt(before: Obj, after: Obj) -> Iterator[Change]:
    """Finds a default that is newly written out. A Job's template is not given these, so that is a change."""
    old, new = _spellings(before), _spellings(after)
    for path in old | new:
        if old.get(path) != new.get(path):
            yield Change(ChangeKind.CHANGED, path, old.get(path), new.get(path), None)


def _spellings(template: Obj) -> dict[Path, Any]:
    spec = template.get("spec") or {}
    found: dict[Path, Any] = {
        ("spec", field): spec.get(field) for field in ("enableServiceLinks", "preemptionPolicy", "priority")
    }
    found["spec", "serviceAccountName"] = spec.get("serviceAccountName") or spec.get("serviceAccount") or None
    found["spec", "tolerations"] = [entry.get("operator") or "" for entry in spec.get("tolerations") or ()]
    for field, container in containers(template):
        for name, amount in (dig(container, "resources", "requests") or {}).items():
            found["spec", field, Key(container["name"]), "resources", "requests", name] = millis(amount)
    return found
