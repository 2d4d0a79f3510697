"""Settings that are valid, and yet cannot work with the graft's `target` or in its namespace."""

from collections.abc import Collection, Iterator

from podgraft.engine.graft.model import FailurePolicy, Graft, TargetMode
from podgraft.engine.graft.rollout import OnFailure
from podgraft.kube.admission.namespace_rules import REFERENCES
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import dig
from podgraft.kube.other_kinds import KNOWN_KINDS, is_other_kind

_SCHEDULING = ("tolerations", "nodeSelector", "affinity")
_USE_WORKLOADS = "set target: Workloads"


def idle_settings(graft: Graft, excluded: Collection[str]) -> Iterator[Finding]:
    """What can be told from the graft alone."""
    name, kinds = str(graft.id), graft.match.kinds
    if graft.target is TargetMode.ON_REQUEST:
        return
    if graft.namespace in excluded:
        message = f"podgraft leaves the namespace {graft.namespace} out, so this does nothing"
        yield Finding(
            Code.NO_MATCH, Severity.WARNING, name, "", message, "see the chart's excludedNamespaces"
        )
    for kind in filter(is_other_kind, kinds):
        if kind in KNOWN_KINDS and (through := KNOWN_KINDS[kind].through):
            message = f"the pods of a {kind} belong to a {through}, and serve does not edit its template"
            fix = "match them by their labels with target: Pods, or use podgraft apply or render"
            yield _wrong_target(name, "spec.match.kinds", message, fix)
        elif graft.target is TargetMode.WORKLOADS:
            message = f"serve does not edit the template of a {kind}"
            yield _wrong_target(name, "spec.match.kinds", message, "set target: Pods, or use podgraft apply")
    if graft.rollout.on_failure is OnFailure.ROLLBACK:
        path = "spec.rollout.onFailure"
        if graft.target is TargetMode.PODS:
            yield _wrong_target(name, path, "a pod that has been created cannot be rolled back")
        elif graft.failure_policy is FailurePolicy.FAIL:
            message = "with failurePolicy: Fail it only halts, or an owner could escape it by crashing"
            yield Finding(Code.CONFLICT, Severity.WARNING, name, path, message, "set onFailure: Halt")
    if graft.target is TargetMode.WORKLOADS:
        if "Pod" in kinds:
            yield _wrong_target(name, "spec.match.kinds", "a lone Pod has no template", "set target: Pods")
        return
    for field in ("labels", "annotations"):
        if graft.dynamic and graft.dynamic.may_read("workload", "metadata", field):
            yield _wrong_target(
                name, "spec", f"an expression reads the workload's {field}, which a Pod cannot tell"
            )
    if graft.restart_on_config_change:
        yield _wrong_target(name, "spec.restartOnConfigChange", "only a change of the template restarts pods")
    if "CronJob" in kinds:
        yield _wrong_target(name, "spec.match.kinds", "a Pod cannot tell its CronJob")
    if "DaemonSet" in kinds or "DaemonSet.apps.kruise.io" in kinds:
        yield from too_late_for_daemon_set(graft, name)


def tolerated_mistake(graft: Graft) -> Iterator[Finding]:
    """For a stored graft that would be refused if it were submitted now."""
    if graft.tolerated:
        message = f"It is still used, but would be refused if it were submitted now: {graft.tolerated}"
        yield Finding(
            Code.INVALID, Severity.WARNING, str(graft.id), "", message, "mend it with the next edit"
        )


def unchecked_rights(graft: Graft, unreadable: Collection[str]) -> Iterator[Finding]:
    """Says which of the `unreadable` kinds could have refused this graft's pods."""
    if not unreadable:
        return
    text = repr(graft.raw.get("spec"))
    kinds = [kind for field, kind in REFERENCES.items() if repr(field) in text]
    if graft.new_containers or "'resources'" in text:
        kinds += ["LimitRange", "ResourceQuota"]
    if unread := [kind for kind in kinds if kind in unreadable]:
        message = f"Whether its pods fit was not checked: podgraft may not read any {' or '.join(unread)}"
        yield Finding(
            Code.NOT_CHECKED, Severity.WARNING, str(graft.id), "", message, "grant list and watch on them"
        )


def too_late_for_daemon_set(graft: Graft, subject: str) -> Iterator[Finding]:
    """For a graft with `target: Pods` that matches a DaemonSet."""
    for part in ("template", "remove", "defaults"):
        for field in _SCHEDULING:
            if dig(graft.raw, "spec", part, "spec", field):
                message = f"a DaemonSet picks its nodes from its template, which {graft.id} does not change"
                yield _wrong_target(subject, f"spec.template.spec.{field}", message)


def _wrong_target(subject: str, path: str, message: str, fix: str = _USE_WORKLOADS) -> Finding:
    return Finding(Code.WRONG_TARGET, Severity.WARNING, subject, path, message, fix)
