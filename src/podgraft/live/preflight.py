"""The steps around a plan that `apply` and `serve` share: looking up configuration, and the last checks.

The checks find reasons not to write a valid plan: its pods could not start, or the owner could not deploy.
Nothing here does I/O. The caller passes a `LookUp`, backed by API calls or by watches.
"""

from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec import structs

from podgraft.diagnose.other_writers import manager_of
from podgraft.engine.findings import about
from podgraft.engine.graft.claims import Claim, GraftId, Op
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.by_template import changed_views
from podgraft.engine.record.format import recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.config import UNREADABLE, ConfigData, ConfigRef, ConfigUse, config_uses
from podgraft.kube.fields.paths import format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template
from podgraft.kube.ownership.apply_merge import apply_merge
from podgraft.kube.ownership.declared import LAST_APPLIED
from podgraft.kube.validation import new_problems

# Gives those of the sources that can be seen, with None for one that does not exist.
LookUp = Callable[[Collection[ConfigRef]], Mapping[ConfigRef, ConfigData | None]]


def plan_with_configs(make_plan: Callable[[Facts], Plan], facts: Facts, look_up: LookUp) -> Plan:
    """Plan, and plan again if `restartOnConfigChange` asks for sources that can be seen."""
    planned = make_plan(facts)
    if planned.unseen_configs and (configs := look_up(planned.unseen_configs)):
        return make_plan(structs.replace(facts, configs=configs))
    return planned


def changes_pods(workload: Obj, planned: Plan) -> bool:
    """Whether the plan does more than keep the record."""
    pairs = changed_views(workload, planned.result) if planned.patch else ()
    return any(pod_template(before) != pod_template(after) for before, after in pairs)


def preflight(workload: Obj, planned: Plan, look_up: LookUp) -> list[Finding]:
    """What speaks against writing the plan. An error means that it should not be written."""
    if not (planned.matched and changes_pods(workload, planned)):
        return []
    if pod_template(workload) is None:
        plans = [
            (view, structs.replace(planned, result=after))
            for view, after in changed_views(workload, planned.result)
        ]
        return [found for view, each in plans for found in preflight(view, each, look_up)]
    had = {(use.ref, use.keys) for use in _required_uses(workload)}
    new = [use for use in _required_uses(planned.result) if (use.ref, use.keys) not in had]
    findings = list(config_findings(planned, new, look_up))
    if applier := applier_of(workload):
        carried = recorded_grafts(workload)
        original = (
            plan((), Target(workload, live=True), Facts(), retract=carried).result if carried else workload
        )
        findings += next_deploy_findings(original, workload, planned.result, applier)
    return findings


def uses_by_grafts(planned: Plan) -> list[ConfigUse]:
    """The ConfigMaps and Secrets that a graft names and that the pods cannot start without."""
    uses = _required_uses(planned.result) if planned.claims else ()
    return [use for use in uses if _grafts_naming(use.ref, planned)]


def config_findings(planned: Plan, uses: Collection[ConfigUse], look_up: LookUp) -> Iterator[Finding]:
    """An error for each source that is absent or lacks a key, and a note for each that cannot be seen."""
    refs = list(dict.fromkeys(use.ref for use in uses))
    configs, name = look_up(refs) if refs else {}, display_name(planned.result)
    for ref in refs:
        source = f"{ref.kind} {planned.result['metadata']['namespace']}/{ref.name}"
        data = configs.get(ref)
        keys = [key for use in uses if use.ref == ref for key in use.keys if data and key not in data.keys]
        if ref not in configs or data == UNREADABLE:
            message = f"Whether {source} exists was not checked: podgraft may not read {ref.kind}s."
            found = Finding(Code.NOT_CHECKED, Severity.NOTE, name, "", message)
        elif data is None or keys:
            lack = f"has no key {keys[0]}" if keys else "does not exist"
            message = f"{source} {lack}, so the new pods could not start."
            fix = "create it, or mark it `optional: true`"
            found = Finding(Code.MISSING_CONFIG, Severity.ERROR, name, "", message, fix)
        else:
            continue
        yield about(found, _grafts_naming(ref, planned) or planned.matched)


def _required_uses(workload: Obj) -> list[ConfigUse]:
    return [use for use in config_uses(pod_template(workload) or {}) if not use.optional]


def _grafts_naming(ref: ConfigRef, planned: Plan) -> list[GraftId]:
    def names_it(claim: Claim) -> bool:
        text = repr((claim.path, claim.value))
        return claim.op is not Op.INHERIT and repr(ref.name) in text and ref.kind.lower() in text.lower()

    return [claim.graft for claim in planned.claims if names_it(claim)]


def applier_of(workload: Obj) -> str | None:
    """Who deploys this workload by merging a manifest into it, if anyone does."""
    manager = manager_of(workload)
    if manager and manager.tool in ("helm", "argocd", "flux"):
        return manager.name
    if dig(workload, "metadata", "annotations", LAST_APPLIED):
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
    now, then = (apply_merge(pod_template(workload), None, own) for workload in (before, after))
    for problem in new_problems(before, now, then):
        message = (
            f"The next deploy by {applier} would put its own value back beside the graft's, "
            f"and the API server would refuse that deploy: {problem.reason}."
        )
        fix = "make this change with `podgraft render` or the webhook"
        path = format_path(problem.path)
        yield Finding(Code.BREAKS_NEXT_DEPLOY, Severity.ERROR, display_name(before), path, message, fix)
