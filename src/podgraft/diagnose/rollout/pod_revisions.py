"""Which of a workload's pods were made from its current template.

Comparing a pod with the template cannot tell: admission adds to pods, so an old pod with a variable
since removed looks like a new one that a webhook has edited. The controllers' revision labels can.
"""

import re
from typing import NamedTuple

from podgraft.diagnose.rollout.evidence import Evidence, own_pods, own_revisions
from podgraft.diagnose.rollout.pod_status import (
    condition,
    created,
    is_active,
    is_ready,
    is_terminating,
    ordinal,
)
from podgraft.diagnose.template_drift import pod_changes, template_changes, unmet
from podgraft.kube.fields.diff import ChangeKind
from podgraft.kube.objects import Obj, controller_of, dig, pod_template

_REVISION_LABELS = {
    "Deployment": "pod-template-hash",
    "StatefulSet": "controller-revision-hash",
    "DaemonSet": "controller-revision-hash",
    "Rollout": "rollouts-pod-template-hash",
}
# The field of the status that counts updated pods, where it is not `updatedReplicas`.
_UPDATED_COUNTS = {
    "DaemonSet": "updatedNumberScheduled",
    "ReplicaSet": "replicas",
    "ReplicationController": "replicas",
}


class PodRevisions(NamedTuple):
    """A workload's pods: of the current template, of an older one, terminating, and ended."""

    desired: int
    current: list[Obj]
    # In the order to replace them: broken ones first, then as the controller would.
    stale: list[Obj]
    leaving: list[Obj]
    ended: list[Obj]

    @property
    def ready(self) -> int:
        return sum(map(is_ready, self.current))


def desired_pods(workload: Obj) -> int:
    if workload.get("kind") == "DaemonSet":
        return int(dig(workload, "status", "desiredNumberScheduled") or 0)
    replicas = dig(workload, "spec", "replicas")
    return 1 if replicas is None else int(replicas)


def updated_by_status(workload: Obj) -> int:
    return int(dig(workload, "status", _UPDATED_COUNTS.get(workload["kind"], "updatedReplicas")) or 0)


def is_observed(workload: Obj) -> bool:
    """Whether the status describes the spec as it is now."""
    if workload.get("kind") in ("Pod", "Job", "CronJob", "PodTemplate"):
        return True
    # An Argo Rollout keeps this number as a string.
    observed = str(dig(workload, "status", "observedGeneration") or 0)
    return observed.isdecimal() and int(observed) >= (dig(workload, "metadata", "generation") or 1)


def sort_pods(evidence: Evidence) -> PodRevisions:
    """Sort the workload's pods into current, stale, terminating and ended ones."""
    workload = evidence.workload
    pods = own_pods(evidence)
    active = [pod for pod in pods if is_active(pod)]
    leaving = [pod for pod in pods if is_terminating(pod)]
    ended = [pod for pod in pods if not is_active(pod) and not is_terminating(pod)]
    if workload["kind"] in _REVISION_LABELS:
        revision = _current_revision(evidence, active)
        fresh = [revision is not None and revision_of(workload, pod) == revision for pod in active]
    elif workload["kind"] in ("Pod", "Job"):
        fresh = [True] * len(active)
    elif workload["kind"] == "CronJob":
        jobs = {job["metadata"]["uid"] for job in own_revisions(evidence) if _is_up_to_date(job, workload)}
        fresh = [dig(controller_of(pod), "uid") in jobs for pod in active]
    else:
        # These controllers keep no revisions, so the pod's content is all there is to go by.
        fresh = [
            pod["metadata"]["uid"] not in evidence.outdated and not unmet(workload, pod) for pod in active
        ]
    current = [pod for pod, is_fresh in zip(active, fresh, strict=True) if is_fresh]
    stale = [pod for pod, is_fresh in zip(active, fresh, strict=True) if not is_fresh]
    if workload["kind"] == "StatefulSet":
        # It makes no pod while a lower one is broken, so those go from the bottom up.
        stale.sort(key=lambda pod: (is_ready(pod), -ordinal(pod) if is_ready(pod) else ordinal(pod)))
    else:
        stale.sort(key=lambda pod: (is_ready(pod), created(pod)))
    return PodRevisions(desired_pods(workload), current, stale, leaving, ended)


def left_behind(before: Obj, evidence: Evidence) -> frozenset[str]:
    """The uids of the pods that still have what an edit of the workload `before` took out of its template.

    Where the controller keeps no revisions, such a leftover would pass for something that a webhook added.
    """
    workload = evidence.workload
    if workload["kind"] in _REVISION_LABELS:
        return frozenset()
    taken = {
        change.path for change in template_changes(pod_template(before) or {}, pod_template(workload) or {})
    }
    return frozenset(
        pod["metadata"]["uid"]
        for pod in own_pods(evidence)
        if any(
            change.path in taken for change in pod_changes(workload, pod) if change.kind is ChangeKind.ADDED
        )
    )


def next_to_replace(workload: Obj, by_revision: PodRevisions) -> Obj | None:
    """The stale pod that may be evicted now. None until those evicted before are replaced and ready."""
    if not by_revision.stale or by_revision.ready < len(by_revision.current):
        return None
    pod = by_revision.stale[0]
    present, expected = by_revision.current + by_revision.stale, by_revision.desired
    if starts_in_order(workload) and not is_ready(pod):
        # The pods above a broken one may be missing because of it.
        present = [other for other in present if ordinal(other) < ordinal(pod)]
        expected = ordinal(pod) - (dig(workload, "spec", "ordinals", "start") or 0)
    return pod if len(present) >= expected else None


def starts_in_order(workload: Obj) -> bool:
    ordered = dig(workload, "spec", "podManagementPolicy") != "Parallel"
    return bool(workload["kind"] == "StatefulSet" and ordered)


def ended_of_template(evidence: Evidence, by_revision: PodRevisions) -> list[Obj]:
    """The ended pods that the current template made. Those of a template since mended stay around."""
    workload = evidence.workload
    if workload["kind"] not in _REVISION_LABELS or not by_revision.ended:
        return [pod for pod in by_revision.ended if not pod_changes(workload, pod)]
    revision = _current_revision(evidence, by_revision.current + by_revision.stale + by_revision.ended)
    return [
        pod for pod in by_revision.ended if revision is not None and revision_of(workload, pod) == revision
    ]


def _is_up_to_date(job: Obj, cron_job: Obj) -> bool:
    changes = template_changes(pod_template(cron_job) or {}, pod_template(job) or {})
    # Every Job gives its template labels of its own.
    return all(change.path[0] == "metadata" and change.old is None for change in changes)


def revision_of(workload: Obj, obj: Obj) -> str | None:
    """The revision label of a pod, ReplicaSet or ControllerRevision."""
    value = dig(obj, "metadata", "labels", _REVISION_LABELS.get(workload["kind"], ""))
    return None if value is None else str(value)


def _current_revision(evidence: Evidence, pods: list[Obj]) -> str | None:
    """The label that pods of the current template carry; None if there is no sign of one yet."""
    workload = evidence.workload
    if workload["kind"] in ("StatefulSet", "Rollout"):
        named = dig(workload, "status", "updateRevision") or dig(workload, "status", "currentPodHash")
        return named if is_observed(workload) else None
    if (revision := matching_revision(evidence)) is not None:
        return revision_of(workload, revision)
    generation = dig(workload, "metadata", "annotations", "deprecated.daemonset.template.generation")
    for pod in pods if generation else ():
        if dig(pod, "metadata", "labels", "pod-template-generation") == generation:
            return revision_of(workload, pod)
    return _likeliest(workload, pods) if is_observed(workload) and updated_by_status(workload) else None


def matching_revision(evidence: Evidence) -> Obj | None:
    """The ReplicaSet or ControllerRevision that holds the current template."""
    wanted = pod_template(evidence.workload) or {}
    for revision in sorted(own_revisions(evidence), key=revision_number, reverse=True):
        held = revision_template(revision)
        if held is not None and not template_changes(held, wanted):
            return revision
    return None


def revision_template(revision: Obj) -> Obj | None:
    template: Obj | None = pod_template(revision) or dig(revision, "data", "spec", "template")
    return template and {key: template[key] for key in ("metadata", "spec") if key in template}


def revision_number(revision: Obj) -> int:
    noted = str(dig(revision, "metadata", "annotations", "deployment.kubernetes.io/revision"))
    return int(noted) if noted.isdecimal() else int(revision.get("revision") or 0)


def _likeliest(workload: Obj, pods: list[Obj]) -> str | None:
    """Pick the current revision with no right to read revisions. The status says that it has pods."""
    groups: dict[str | None, list[Obj]] = {}
    for pod in pods:
        groups.setdefault(revision_of(workload, pod), []).append(pod)
    # A Deployment names its ReplicaSet in this condition, but just after a rollback still the one before.
    said = re.search(r'[sS]et "[^"]*-([^"-]+)"', condition(workload, "Progressing").get("message") or "")
    named = said[1] if said else None
    if named is not None and named not in groups:
        return named

    def doubt(revision: str | None) -> tuple[int, bool, bool, float]:
        group = groups[revision]
        miscounted = len(group) != updated_by_status(workload)
        return len(unmet(workload, group[0])), miscounted, revision != named, -max(map(created, group))

    return min(groups, key=doubt, default=None)
