"""Compares two pod templates, or a pod with its template, leaving out what Kubernetes adds to every pod."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import MAKING, Claim, Op
from podgraft.kube.errors import InputError
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.diff import Change, ChangeKind, diff
from podgraft.kube.fields.paths import Key, format_path, get, is_under
from podgraft.kube.fields.shapes import TEMPLATE, Form
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig, pod_template
from podgraft.kube.other_kinds import KNATIVE
from podgraft.kube.pod.tolerations import is_default_toleration

_HASH_LABELS = ("pod-template-hash", "rollouts-pod-template-hash")
_TOKEN_VOLUME = re.compile(rb"kube-api-access-\w{5}")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# Fields of a pod that admission, its controller or the scheduler sets.
_FILLED_IN = (
    "ephemeralContainers",
    "hostname",
    "nodeName",
    "overhead",
    "preemptionPolicy",
    "priority",
    "serviceAccount",
    "serviceAccountName",
    "subdomain",
)


def comparable(template: Obj) -> Obj:
    """A template or pod with only what a template can say."""
    labels = dig(template, "metadata", "labels") or {}
    metadata = {
        "labels": {key: value for key, value in labels.items() if key not in _HASH_LABELS},
        "annotations": dig(template, "metadata", "annotations") or {},
    }
    return {"metadata": metadata, "spec": template.get("spec") or {}}


def template_changes(old: Obj, new: Obj) -> list[Change]:
    """The differences, one for each list entry or map key, whether or not the other side has the list."""
    return [part for change in diff(comparable(old), comparable(new)) for part in _itemised(change)]


def _itemised(change: Change) -> Iterator[Change]:
    shape = TEMPLATE.at(change.path)
    value = change.new if change.kind is ChangeKind.ADDED else change.old
    parts: Iterable[tuple[str, Any]]
    if change.kind not in (ChangeKind.ADDED, ChangeKind.REMOVED) or shape.whole:
        yield change
        return
    if shape.form is Form.LIST and isinstance(value, list):
        parts = [(Key(identity(entry, shape)), entry) for entry in value]
    elif shape.form is Form.MAP and isinstance(value, dict):
        parts = value.items()
    else:
        yield change
        return
    for step, part in parts:
        old, new = (None, part) if change.kind is ChangeKind.ADDED else (part, None)
        yield Change(change.kind, (*change.path, step), old, new, None)


def pod_changes(workload: Obj, pod: Obj) -> list[Change]:
    """What the pod has that the template does not say, and the reverse."""
    changes = template_changes(pod_template(workload) or {}, pod)
    return [change for change in changes if not _by_kubernetes(workload, pod, change)]


def changes_of_each(workload: Obj, pods: Iterable[Obj]) -> Iterator[tuple[Obj, list[Change]]]:
    """Each pod with its `pod_changes`. Replicas that are alike share one comparison."""
    wanted, known = comparable(pod_template(workload) or {})["metadata"], {}
    for pod in pods:
        metadata = [dig(pod, "metadata", field, key) for field, keys in wanted.items() for key in keys]
        spec = msgspec.json.encode([metadata, pod["spec"] | {"nodeName": None}])
        key = _TOKEN_VOLUME.sub(b"", spec)
        if key not in known:
            known[key] = pod_changes(workload, pod)
        yield pod, known[key]


def unmet(workload: Obj, pod: Obj) -> list[Change]:
    """What the template says and the pod does not have."""
    lost = (ChangeKind.REMOVED, ChangeKind.CHANGED)
    return [change for change in pod_changes(workload, pod) if change.kind in lost]


def _by_kubernetes(workload: Obj, pod: Obj, change: Change) -> bool:
    """Whether controllers, the scheduler or built-in admission make this change to every such pod."""
    if change.kind is ChangeKind.REORDERED:
        return change.path[-1] != "env"
    added = change.kind is ChangeKind.ADDED
    if change.path[0] == "metadata":
        return added
    # OpenKruise's StatefulSet and DaemonSet make their pods as the built-in ones do.
    field, (kind, _, group) = change.path[1], str(workload.get("kind")).partition(".")
    if group and _by_other_controller(group, change):
        return True
    if field in _FILLED_IN:
        return added or (kind == "StatefulSet" and field in ("hostname", "subdomain"))
    if field == "tolerations":
        for_daemons = kind == "DaemonSet" and change.path[2].startswith("node.kubernetes.io/")
        return for_daemons or (added and len(change.path) == 3 and is_default_toleration(change.new))
    if field == "volumes":
        claims = dig(workload, "spec", "volumeClaimTemplates") or ()
        claimed = any(dig(claim, "metadata", "name") == change.path[2] for claim in claims)
        return claimed or change.path[2].startswith("kube-api-access-")
    if field in CONTAINER_LISTS:
        on_host = change.path[-1] == "hostPort" and dig(pod, "spec", "hostNetwork")
        indexed = kind in ("Job", "CronJob") and change.path[3:] == ("env", "JOB_COMPLETION_INDEX")
        return added and bool(
            on_host or indexed or str(dig(change.new, "name")).startswith("kube-api-access-")
        )
    if field == "affinity":
        # A DaemonSet pins each pod to its node by rewriting the required node affinity.
        return kind == "DaemonSet" and change.path[2:3] in ((), ("nodeAffinity",))
    return field == "schedulingGates"


def _by_other_controller(group: str, change: Change) -> bool:
    """Another project's template may have fields that no pod has. Knative also rewrites some that it does."""
    rewritten = {*PROBES, "image", "ports", "lifecycle", "terminationGracePeriodSeconds"}
    if group == KNATIVE and (rewritten & {change.path[1], *change.path[3:4]}):
        return True
    return change.path[1] not in TEMPLATE.child("spec").fields


def native_form(template: Obj) -> Obj:
    """A template or pod with its classic sidecars where claims and the record expect them."""
    try:
        return lift(template)[0]
    except InputError:
        return template


def claims_lacking(workload: Obj, pod: Obj, claims: Iterable[Claim]) -> list[str]:
    """The claimed paths at which the pod is not as its template says."""
    wanted, made = native_form(pod_template(workload) or {}), native_form(pod)
    changes = [
        change for change in template_changes(wanted, made) if not _by_kubernetes(workload, pod, change)
    ]
    lacking = (claim for claim in claims if any(_undoes(change, claim, made) for change in changes))
    return list(dict.fromkeys(format_path(claim.path) for claim in lacking))


def _undoes(change: Change, claim: Claim, pod: Obj) -> bool:
    if change.kind is ChangeKind.ADDED:
        # Admission may add to what was grafted, but not bring back what was removed.
        return (
            claim.op is Op.REMOVE and is_under(claim.path, change.path) and get(pod, claim.path) is not None
        )
    # A service mesh routes every probe through its proxy.
    if change.kind is ChangeKind.REORDERED or only_extended(change) or {*PROBES} & {*change.path[3:4]}:
        return False
    return is_under(claim.path, change.path) or (claim.op not in MAKING and is_under(change.path, claim.path))


def only_extended(change: Change) -> bool:
    """Mirrors prefix an image and agents append to a variable: the grafted text is still there."""
    if not (isinstance(change.old, str) and isinstance(change.new, str)):
        return False
    if change.path[-1] == "image":
        return change.old.rpartition("/")[2] in change.new
    tokens = [set(re.split(r"[\s,:;]+", text)) for text in (change.old, change.new)]
    return change.path[-1] == "value" and tokens[0] <= tokens[1]
