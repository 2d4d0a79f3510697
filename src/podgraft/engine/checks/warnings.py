"""Warnings about a result that is valid, but will not do what the graft's author expects."""

from collections import Counter
from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import Claim, GraftId, Op
from podgraft.kube.codes import Code
from podgraft.kube.config import env_sources
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj
from podgraft.kube.pod.env import unresolved
from podgraft.kube.pod.tolerations import duplicate_toleration

_TOLERATIONS = ("spec", "tolerations")


def advise(
    context: PlanContext, template: Obj, satisfied: Sequence[Claim], collector: FindingCollector
) -> None:
    """Add warnings about the parts of `template` that the claims touch."""
    variables: dict[Path, dict[str, Claim]] = {}
    tolerating: list[GraftId] = []
    for claim in satisfied:
        path = claim.path
        if len(path) > 3 and path[3] in ("env", "envFrom"):
            claims = variables.setdefault(path[:3], {})
            if path[3] == "env" and claim.op is not Op.REMOVE:
                claims.setdefault(path[4], claim)
        elif path[:2] == _TOLERATIONS:
            tolerating.append(claim.graft)
        elif claim.op is Op.REMOVE and "limits" in path[-2:]:
            _request_lost_with_limit(context, template, claim, collector)
    for path, claims in variables.items():
        if container := get(template, path):
            before = get(context.undone.template, path) or {}
            _unresolved_references(path, container, before, claims, collector)
            _shadowed(context, container, before, claims, collector)
    if tolerating:
        tolerations = get(template, _TOLERATIONS) or []
        if found := duplicate_toleration(context.target.object, tolerations, live=context.target.live):
            collector.add(Code.DUPLICATE_TOLERATION, Severity.WARNING, *found, grafts=tolerating)


def _unresolved_references(
    path: Path, container: Obj, before: Obj, claims: dict[str, Claim], collector: FindingCollector
) -> None:
    """Report those in a variable that a graft sets, and those that worked before the grafts."""
    gaps = list(unresolved(container))
    old = set(unresolved(before)) if gaps else ()
    for gap in gaps:
        claim = claims.get(gap.variable)
        if claim.op is not Op.INHERIT if claim else gap not in old:
            place = (*path, "env", Key(gap.variable))
            severity = Severity.NOTE if gap.may_be_link else Severity.WARNING
            collector.add(Code.UNRESOLVED_REFERENCE, severity, place, *gap.message_and_fix())


def _shadowed(
    context: PlanContext, container: Obj, before: Obj, claims: dict[str, Claim], collector: FindingCollector
) -> None:
    """Report a variable that is defined twice, or that hides one from `envFrom`."""
    variables = container.get("env") or ()
    names = {variable.get("name") for variable in variables}
    counts = Counter(variable.get("name") for variable in variables) if len(names) < len(variables) else {}
    sources = env_sources(container) if context.facts.configs else ()
    own = {variable.get("name") for variable in before.get("env") or ()} if sources else ()
    for name, claim in claims.items() if counts or sources else ():
        if counts.get(name, 0) > 1:
            message = f"{name} is defined {counts[name]} times. The last counts, and {claim.graft} sets that"
            fix = "delete the earlier definitions"
            collector.add(Code.SHADOWED_ENV, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft])
        for source in sources if claim.op is Op.SET and name not in own else ():
            if source.defines(name, context.facts.configs):
                message = f"{name} from {claim.graft} hides the value in {source.ref.kind}/{source.ref.name}"
                collector.add(Code.SHADOWED_ENV, Severity.NOTE, claim.path, message, grafts=[claim.graft])


def _request_lost_with_limit(
    context: PlanContext, template: Obj, claim: Claim, collector: FindingCollector
) -> None:
    """A limit with no request is also the request, so removing it changes how the pod is scheduled."""
    depth = claim.path.index("limits", len(claim.path) - 2)
    resources = claim.path[:depth]
    if resources[-1] != "resources" or resources[1] == "volumes":
        return
    after = get(template, resources) or {}
    for name in get(context.undone.template, (*resources, "limits")) or ():
        if claim.path[depth + 1 :] in ((), (name,)) and not any(
            name in (after.get(part) or ()) for part in ("limits", "requests")
        ):
            message = (
                f"The {name} limit that {claim.graft} removes was also the request, so now there is none"
            )
            fix = f"set resources.requests.{name} in the graft"
            collector.add(Code.CONFLICT, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft])
