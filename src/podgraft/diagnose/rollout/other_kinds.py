"""Judges the rollout of another project's kind, as far as its pods can show it.

Its controller's revisions mean nothing to podgraft. So a pod counts as updated by its content, at the grafted
fields alone: the controller may set the others as it likes. Knative's pods go by their revision label.
"""

from collections.abc import Sequence

from msgspec import structs

from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import PodRevisions, desired_pods, is_observed
from podgraft.diagnose.rollout.pod_status import condition, is_active, is_terminating
from podgraft.diagnose.rollout.status import RolloutState, RolloutStatus, judge_sorted_pods
from podgraft.diagnose.template_drift import claims_lacking, template_changes
from podgraft.diagnose.wording import name_of, quoted
from podgraft.engine.graft.claims import Claim
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import ChangeKind
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, dig, display_name, generation, pod_template
from podgraft.kube.other_kinds import KNATIVE, KNOWN_KINDS

NOT_PROVED = "no pod was checked"


def with_usual_status(view: Obj) -> Obj:
    """The view with `spec.replicas` and `status.observedGeneration`, which not every kind has."""
    status = view["status"] if isinstance(view.get("status"), dict) else {}
    counts = (view["spec"].get("replicas"), status.get("desiredNumberScheduled"), 0)
    replicas = next(number for number in counts if type(number) is int)
    # A known kind that rolls always reports it, so without it the controller has not seen the object.
    reports = view["kind"] in KNOWN_KINDS and KNOWN_KINDS[view["kind"]].rolls
    observed = {} if reports else {"observedGeneration": generation(view)}
    return view | {"spec": view["spec"] | {"replicas": replicas}, "status": observed | status}


def pods_of(view: Obj, selected: Sequence[Obj]) -> list[Obj]:
    """The object's own among the pods that its selector picks, each with the object as its controller."""
    uid, known = view["metadata"]["uid"], KNOWN_KINDS.get(view["kind"])
    if not (known and known.through and known.rolls):
        return [pod for pod in selected if dig(controller_of(pod), "uid") == uid]
    owner = {"apiVersion": view["apiVersion"], "kind": view["kind"], "name": name_of(view), "uid": uid}
    return [
        pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}
        for pod in selected
        # Selectors can overlap, but what it makes is named after it.
        if known.pod_label or str(dig(controller_of(pod), "name")).startswith(f"{name_of(view)}-")
    ]


def unproved(obj: Obj, reason: str, severity: Severity = Severity.WARNING) -> RolloutStatus:
    """The result for an object whose change is stored, but whose pods cannot be checked."""
    message = f"The template is stored, but no pod was checked: {reason}."
    found = Finding(Code.NOT_CHECKED, severity, display_name(obj), "", message)
    return RolloutStatus(RolloutState.DONE, NOT_PROVED, findings=(found,))


def judge_other_kind(evidence: Evidence, before: Obj, claims: Sequence[Claim]) -> RolloutStatus:
    """`evidence` has a view and its own pods. `before` is the template before the change."""
    view, pods = evidence.workload, evidence.pods or ()
    if not is_observed(view):
        return RolloutStatus(RolloutState.PROGRESSING, "waiting for the controller")
    template = pod_template(view) or {}
    edited = {change.path for change in template_changes(before, template)}
    is_knative = view["kind"].endswith(KNATIVE)

    def is_current(pod: Obj) -> bool:
        if is_knative:
            revision = dig(pod, "metadata", "labels", f"{KNATIVE}/revision")
            return bool(revision == dig(view, "status", "latestCreatedRevisionName"))
        differing = {c.path for c in template_changes(template, pod) if c.kind is not ChangeKind.REORDERED}
        return not differing & edited and not claims_lacking(view, pod, claims)

    current: list[Obj] = []
    stale: list[Obj] = []
    for pod in filter(is_active, pods):
        (current if is_current(pod) else stale).append(pod)
    leaving = [pod for pod in pods if is_terminating(pod)]
    by_revision = PodRevisions(max(desired_pods(view), len(current)), current, stale, leaving, [])
    status = judge_sorted_pods(evidence, by_revision, claims)
    if status.state is not RolloutState.DONE:
        return status
    if is_knative and (ready := condition(view, "Ready")).get("status") != "True":
        summary = f"Knative does not call it ready: {quoted(ready.get('message')) or 'no reason given'}"
        return structs.replace(status, state=RolloutState.PROGRESSING, summary=summary)
    return status if current else unproved(view, "it runs none now", Severity.NOTE)
