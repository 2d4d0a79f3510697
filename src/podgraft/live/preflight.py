"""Reasons not to write a valid plan: it would leave pods unable to start, or the owner unable to deploy."""

from collections.abc import Iterator, Mapping
from typing import Any

from podgraft.diagnose.other_writers import manager_of
from podgraft.kube.codes import Code
from podgraft.kube.compare import identity
from podgraft.kube.config import ConfigData, ConfigRef, ConfigUse, config_uses
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template
from podgraft.kube.paths import format_path
from podgraft.kube.shapes import TEMPLATE, Shape
from podgraft.kube.validation import new_problems

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def new_config_uses(before: Obj, after: Obj) -> list[ConfigUse]:
    """What the pods did not need before, and now cannot start without."""
    uses = [use for use in config_uses(pod_template(after) or {}) if not use.optional]
    known = set(config_uses(pod_template(before) or {})) if uses else ()
    return [use for use in uses if use not in known]


def config_findings(
    workload: Obj, uses: list[ConfigUse], configs: Mapping[ConfigRef, ConfigData | None]
) -> Iterator[Finding]:
    namespace = workload["metadata"]["namespace"]
    for ref in dict.fromkeys(use.ref for use in uses):
        source = f"{ref.kind} {namespace}/{ref.name}"
        if ref not in configs:
            message = f"Whether {source} exists was not checked: that takes `get` on {ref.kind.lower()}s."
            yield Finding(Code.NOT_CHECKED, Severity.NOTE, display_name(workload), "", message)
            continue
        data = configs[ref]
        keys = [key for use in uses if use.ref == ref for key in use.keys if data and key not in data.keys]
        if data is None or keys:
            lack = f"has no key {keys[0]}" if keys else "does not exist"
            message = f"{source} {lack}, so the new pods could not start."
            fix = "create it first, mark it `optional: true`, or pass --force if it is on its way"
            yield Finding(Code.MISSING_CONFIG, Severity.ERROR, display_name(workload), "", message, fix)


def applier_of(workload: Obj) -> str | None:
    """Who deploys this workload by merging a manifest into it, if anyone does."""
    manager = manager_of(workload)
    if manager and manager.tool in ("helm", "argocd", "flux"):
        return manager.name
    if dig(workload, "metadata", "annotations", _LAST_APPLIED):
        return "kubectl apply"
    for entry in dig(workload, "metadata", "managedFields") or ():
        if entry.get("operation") == "Apply" and dig(entry, "fieldsV1", "f:spec"):
            return f"the field manager {entry.get('manager')}"
    return None


def next_deploy_findings(original: Obj, before: Obj, after: Obj, applier: str) -> Iterator[Finding]:
    """Play the owner's next deploy. It puts its own fields back and leaves ours, so the two must fit.

    They do not when a graft has turned `value` into `valueFrom`, or given a probe another handler.
    `original` is the workload without any graft.
    """
    own = pod_template(original) or {}
    now, then = (_merged(pod_template(workload), own, TEMPLATE) for workload in (before, after))
    for problem in new_problems(before, now, then):
        message = (
            f"The next deploy by {applier} would put its own value back beside the graft's, "
            f"and the API server would refuse that deploy: {problem.reason}."
        )
        fix = "make this change with `podgraft render` or the webhook, or pass --force"
        path = format_path(problem.path)
        yield Finding(Code.BREAKS_NEXT_DEPLOY, Severity.ERROR, display_name(before), path, message, fix)


def _merged(live: Any, applied: Any, shape: Shape) -> Any:
    if live == applied:
        return live
    if isinstance(live, dict) and isinstance(applied, dict):
        return live | {key: _merged(live.get(key), value, shape.child(key)) for key, value in applied.items()}
    if isinstance(live, list) and isinstance(applied, list) and len(shape.keys) == 1:
        entries = {identity(entry, shape): entry for entry in live}
        for entry in applied:
            key = identity(entry, shape)
            entries[key] = _merged(entries.get(key), entry, shape.item)
        return list(entries.values())
    return applied
