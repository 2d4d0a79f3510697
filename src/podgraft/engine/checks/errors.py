"""Errors that forbid a merged template. They name no graft: `refusals` finds out which one is the cause."""

from collections.abc import Iterator, Sequence

from podgraft.engine.context import PlanContext, replays_job
from podgraft.engine.findings import FindingCollector, finding
from podgraft.engine.graft.model import Graft, Source
from podgraft.engine.match import match_input, matches, same_subject
from podgraft.kube.admission.namespace_rules import new_misfits
from podgraft.kube.admission.pod_security import ENFORCE_LABEL, policy_version, violations
from podgraft.kube.admission.updates import FROZEN_KINDS, forbidden_changes
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path, is_under_any, put
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, dig, template_path, workload_of
from podgraft.kube.syntax.selectors import selector_keys, workload_selector
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation import (
    REFUSED,
    Fault,
    FaultKind,
    combination_faults,
    is_too_new_to_be_kept,
    new_faults,
    path_of,
)


def errors(
    context: PlanContext, grafts: Sequence[Graft], template: Obj, collector: FindingCollector
) -> list[Finding]:
    """Against `template` in its final form. `grafts` are all, matching or not."""
    return [
        *_invalid_pod(context, grafts, template, collector),
        *_beyond_validity(context, grafts, template, collector),
    ]


def has_errors_after_adding(
    context: PlanContext,
    grafts: Sequence[Graft],
    template: Obj,
    collector: FindingCollector,
    *,
    is_tied_to_pod: bool,
) -> bool:
    """Whether `errors` might find any, for a template that only gained entries which are valid alone."""
    return bool(
        (
            is_tied_to_pod
            and combination_faults(
                context.target.object, context.template, template, context.facts.kube_version
            )
        )
        or _beyond_validity(context, grafts, template, collector)
    )


def _beyond_validity(
    context: PlanContext, grafts: Sequence[Graft], template: Obj, collector: FindingCollector
) -> list[Finding]:
    obj = context.target.object
    found = list(_changed_labels(context, template))
    found += _changed_matches(context, grafts, template)
    found += _pod_security(context, template, collector)
    if rules := context.facts.namespace_rules:
        misfits = new_misfits(context.template, template, rules)
        found += [finding(code, Severity.ERROR, path, reason, fix) for code, path, reason, fix in misfits]
    if obj["kind"] in FROZEN_KINDS and (context.target.live or context.target.previous):
        found += _frozen(context, template)
    return found


def matching(context: PlanContext, grafts: Sequence[Graft], template: Obj) -> list[bool]:
    subject = match_input(context.target.object, context.facts, template)
    return [matches(graft, subject) for graft in grafts]


def _invalid(path: Path, reason: str, fix: str = "") -> Finding:
    return finding(Code.INVALID_RESULT, Severity.ERROR, path, reason, fix)


def _invalid_pod(
    context: PlanContext, grafts: Sequence[Graft], template: Obj, collector: FindingCollector
) -> Iterator[Finding]:
    found = new_faults(context.target.object, context.template, template, context.facts.kube_version)
    found = found and _as_stored_grafts_fare(found, grafts, context.facts.kube_version)
    # Whoever allows unknown fields knows more about the cluster than podgraft's tables do.
    trusted = bool(found) and any(graft.allows_unknown_fields for graft in grafts)
    for position, reason, kind in found:
        path = path_of(template, position)
        if kind is FaultKind.INVALID:
            yield _invalid(path, reason)
        elif kind in REFUSED and not trusted:
            yield _invalid(path, reason, "if the cluster does take it, pass --allow-unknown-fields")
        elif kind is FaultKind.GATED:
            collector.add(Code.FEATURE_GATE, Severity.WARNING, path, reason)


def _as_stored_grafts_fare(
    found: list[Fault], grafts: Sequence[Graft], version: Version | None
) -> list[Fault]:
    """The faults, less those in fields that the API server drops, if the grafts are a cluster's own.

    Such a graft worked under releases that did not look there, and an upgrade must not take it from the pods.
    """
    if all(graft.id.source is not Source.CONTROLLER for graft in grafts):
        return found
    dropped = {fault.position: fault for fault in found if is_too_new_to_be_kept(fault, version)}
    # podgraft cannot see whether a gate is on, so only a graft that was stored with such a value may keep it.
    if any(graft.tolerated for graft in grafts):
        dropped |= {fault.position: fault for fault in found if fault.kind is FaultKind.GATED}
    return [
        *(fault._replace(kind=FaultKind.GATED) for fault in dropped.values()),
        *(fault for fault in found if not is_under_any(fault.position, dropped)),
    ]


def _changed_labels(context: PlanContext, template: Obj) -> Iterator[Finding]:
    old, new = context.subject.labels, dig(template, "metadata", "labels") or {}
    if old == new:
        return
    obj = context.target.object
    if context.is_pod and controller_of(obj):
        keys, reason = (
            set(old),
            "its controller may select the pod by this label, and would make pods without end",
        )
    else:
        keys, reason = selector_keys(workload_selector(obj)), "the workload selects its pods by this label"
    for key in sorted(keys):
        if old.get(key) != new.get(key):
            yield _invalid(("metadata", "labels", key), reason, "use a label of your own")


def _changed_matches(context: PlanContext, grafts: Sequence[Graft], template: Obj) -> Iterator[Finding]:
    if same_subject(context.template, template):
        return
    before, after = matching(context, grafts, context.template), matching(context, grafts, template)
    # Taking back a label may change the matches: back to what they were without us.
    original = matching(context, grafts, context.undone.template)
    for graft, *was, now in zip(grafts, before, original, after, strict=True):
        if now not in was:
            reason = f"it would make {graft.id} {'start' if now else 'stop'} matching"
            yield _invalid(("metadata",), reason, "match on something that no graft changes")


def _pod_security(context: PlanContext, template: Obj, collector: FindingCollector) -> Iterator[Finding]:
    """Only a pod that met a level is held to it: any other is exempt, or is refused whatever we do."""
    labels = context.facts.namespace_labels or {}
    enforced, version = labels.get(ENFORCE_LABEL), policy_version(labels, context.facts.kube_version)
    for level in ("baseline", "restricted") if enforced == "baseline" else ("restricted",):
        if next(violations(context.template, level, version), None) is not None:
            return
        gaps: dict[Path, list[str]] = {}
        for path, gap in violations(template, level, version):
            gaps.setdefault(path, []).append(gap)
        for path, settings in gaps.items():
            fix = f"give it {'; '.join(settings)}"
            if level == enforced:
                reason = f"the namespace enforces the {level} Pod Security level, and would refuse the pod"
                yield finding(Code.POD_SECURITY, Severity.ERROR, path, reason, fix)
            else:
                message = f"The pod met the {level} Pod Security level, and no longer does"
                collector.add(Code.POD_SECURITY, Severity.WARNING, path, message, fix)


def _frozen(context: PlanContext, template: Obj) -> Iterator[Finding]:
    obj = context.target.object
    if replays_job(context.target):
        return
    owner = controller_of(obj)
    kind, name = workload_of(obj) if context.is_pod or not owner else (owner.get("kind"), owner.get("name"))
    fix = (
        f"graft {kind}/{name} instead" if owner else f"graft its manifest, and create the {obj['kind']} anew"
    )
    updated = put(obj, template_path(obj) or (), template)
    for change in forbidden_changes(obj, updated, context.facts.kube_version):
        yield finding(
            Code.NEEDS_NEW_POD, Severity.ERROR, change.path, f"a live {obj['kind']} cannot change this", fix
        )
