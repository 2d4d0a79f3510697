"""Deciding whether each sidecar is native or classic, and rewriting the template for the classic ones.

The merge works with every sidecar in its native place, so this is its last step.
"""

from collections.abc import Mapping

from podgraft.engine.classic import lower
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector, about, refusal
from podgraft.engine.graft.claims import GraftId, Op
from podgraft.engine.graft.model import Graft, SidecarMode
from podgraft.engine.inputs import NativeSidecars
from podgraft.engine.merge.additive import FoldError, fold
from podgraft.engine.merge.template import MergedTemplate
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Path, format_path, get
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, is_native_sidecar


def in_final_form(
    context: PlanContext, merged: MergedTemplate, collector: FindingCollector
) -> tuple[Obj, list[Finding]]:
    """The template to write, and the errors that forbid it. Raises Refusal."""
    classic = classic_sidecars(context, merged.template, merged.sidecars, collector)
    if not classic:
        return merged.template, []
    lowered = lower(
        merged.template,
        classic,
        before=context.template,
        helper_image=_helper_image(context, merged),
        is_pod=context.is_pod,
    )
    for found in lowered.findings:
        if found.severity is not Severity.ERROR:
            collector.findings.append(about(found, _grafts_of_sidecars(merged, classic, found)))
    return lowered.template, [found for found in lowered.findings if found.severity is Severity.ERROR]


def classic_sidecars(
    context: PlanContext, template: Obj, added_by: Mapping[str, Graft], collector: FindingCollector
) -> frozenset[str]:
    """The names of the template's sidecars that must take the classic form. Raises Refusal."""
    return frozenset(
        container["name"]
        for container in dig(template, "spec", "initContainers") or ()
        if is_native_sidecar("initContainers", container)
        and _is_classic(context, container["name"], added_by.get(container["name"]), collector)
    )


def _grafts_of_sidecars(merged: MergedTemplate, classic: frozenset[str], found: Finding) -> list[GraftId]:
    """The graft of the classic sidecar that the finding's path is in, or else the grafts of them all."""
    own = [name for name in classic if found.path.startswith(format_path(("spec", "containers", Key(name))))]
    return [merged.sidecars[name].id for name in own or sorted(classic) if name in merged.sidecars]


def _is_classic(context: PlanContext, name: str, graft: Graft | None, collector: FindingCollector) -> bool:
    facts, path = context.facts, ("spec", "initContainers", Key(name))
    mode = graft.sidecar_mode if graft else SidecarMode.AUTO
    was_classic = _was_classic(context, path)
    if mode is not SidecarMode.AUTO:
        classic, reason = mode is SidecarMode.CLASSIC, f"sidecarMode is {mode}"
    elif was_classic is None or (facts.lower_sidecars and not was_classic):
        classic, reason = facts.native_sidecars is not NativeSidecars.YES, facts.sidecar_reason
    else:
        classic, reason = was_classic, ""
    if not classic and facts.native_sidecars is NativeSidecars.NO:
        _cannot_be_native(context, path, graft, collector)
    elif reason and classic is not was_classic:
        message = f"{name} is a {'classic' if classic else 'native'} sidecar: {reason}"
        collector.add(Code.SIDECAR_FORM, Severity.NOTE, path, message, grafts=[graft.id] if graft else ())
    return classic


def _was_classic(context: PlanContext, path: Path) -> bool | None:
    """None for a sidecar that is new."""
    for state in context.states:
        if get(state.template, (*path, "restartPolicy")) == "Always":
            return path[-1] in state.classic
    return None


def _cannot_be_native(
    context: PlanContext, path: Path, graft: Graft | None, collector: FindingCollector
) -> None:
    cause = context.facts.sidecar_reason or "the cluster has no native sidecars"
    reason = f"{path[-1]} would hold the pod in Init for ever: {cause}"
    if graft is not None and graft.sidecar_mode is SidecarMode.NATIVE:
        raise refusal(graft.id, Code.SIDECAR_UNSUPPORTED, path, reason, "set sidecarMode to Auto or Classic")
    fix = "set sidecarMode: Classic" if graft else "render the manifest with --lower-sidecars"
    if graft is not None and not context.target.live:
        raise refusal(graft.id, Code.SIDECAR_UNSUPPORTED, path, reason, f"{fix}, or use --lower-sidecars")
    collector.add(
        Code.SIDECAR_UNSUPPORTED, Severity.WARNING, path, reason, fix, grafts=[graft.id] if graft else ()
    )


def _helper_image(context: PlanContext, merged: MergedTemplate) -> str:
    """A cluster that must pull from a mirror must pull the helper from it too."""
    rules = list({claim.graft: claim for claim in merged.satisfied if claim.op is Op.REWRITE}.values())
    try:
        return str(fold(context.facts.helper_image, rules)) if rules else context.facts.helper_image
    except FoldError as error:
        raise refusal(error.claim.graft, Code.CONFLICT, error.claim.path, str(error)) from None
