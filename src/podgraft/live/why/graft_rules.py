"""What `why` says about grafts: which set a value, which a pod lacks, and which blocks new pods. No I/O.

The rules need the plans of stored grafts, which `diagnose/` cannot make, so their findings are handed to it.
"""

from collections.abc import Iterator, Sequence

from msgspec import structs

from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.variables import winner
from podgraft.diagnose.wording import name_of, namespace_of, places
from podgraft.engine.graft.claims import MAKING, Claim, GraftId, Op
from podgraft.engine.graft.model import FailurePolicy, Graft, Match, OnConflict, TargetMode
from podgraft.engine.inputs import Target
from podgraft.engine.match import SKIP, MatchInput, match_input, matches
from podgraft.engine.plan import plan
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import is_under
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS
from podgraft.live.status.causes import graft_command
from podgraft.live.status.model import Deliverer, GraftContext, GraftStatus, Reason
from podgraft.live.status.plans import pod_maker

# The rules about the rollout and the template report these already.
_TOLD_ELSEWHERE = (Reason.PODS_FAIL, Reason.PODS_REFUSED, Reason.OLD_PODS, Reason.UNDONE, Reason.STARTING)
_HOW = {
    Deliverer.APPLY: "in the template, by `podgraft apply`",
    Deliverer.CONTROLLER: "in the template",
    Deliverer.WEBHOOK: "as each pod is created",
}


def graft_findings(
    context: GraftContext, inputs: WhyInputs, statuses: Sequence[GraftStatus]
) -> list[Finding]:
    """With a variable, only those about grafts that set it, or that block the pods."""
    found = []
    for status in statuses:
        found += [
            *_blocking(context, inputs, status),
            *_lacking(context, inputs, status),
            *_setting(inputs, status),
        ]
    reached = {status.graft for status in statuses}
    if inputs.workload["kind"] in TARGET_KINDS:
        for graft in (known.graft for known in context.grafts.values() if known.graft.id not in reached):
            found += _passed_over(context, inputs, graft)
    return found


def _about(graft: GraftId, finding: Finding) -> Finding:
    return structs.replace(finding, grafts=(str(graft),))


def _sets_variable(inputs: WhyInputs, claims: Sequence[Claim]) -> bool:
    return any(claim.op not in MAKING and is_under(claim.path, inputs.variable_path) for claim in claims)


def _would_set_variable(context: GraftContext, inputs: WhyInputs, graft: Graft) -> bool:
    """If nothing stood in the graft's way: no `match`, opt-out, conflict or limit."""
    unhindered = structs.replace(
        graft, match=Match(), failure_policy=FailurePolicy.FAIL, on_conflict=OnConflict.OVERRIDE
    )
    facts = structs.replace(context.facts, namespace_rules=None)
    return _sets_variable(inputs, plan([unhindered], Target(inputs.workload), facts).claims)


def _setting(inputs: WhyInputs, status: GraftStatus) -> Iterator[Finding]:
    if not (inputs.variable and _sets_variable(inputs, status.claims)):
        return
    if status.cause and not status.current_pods:
        return
    verb = (
        "sets"
        if any(winner(inputs.definitions(pod)) for pod in inputs.pods) or not inputs.pods
        else "removes"
    )
    message = f"{status.graft} {verb} {inputs.variable} {_HOW[status.deliverer]}."
    yield _about(
        status.graft, inputs.finding(Code.SET_BY_GRAFT, Severity.NOTE, message, "", inputs.variable_path)
    )


def _lacking(context: GraftContext, inputs: WhyInputs, status: GraftStatus) -> Iterator[Finding]:
    if status.cause is None or status.cause.reason in _TOLD_ELSEWHERE:
        return
    reason, finding = status.cause
    known = context.grafts.get(status.graft)
    if reason is Reason.CANNOT_APPLY and known and known.graft.failure_policy is FailurePolicy.FAIL:
        yield structs.replace(finding, severity=Severity.ERROR)
    elif inputs.pod and status.stale_pods and name_of(inputs.pod) not in status.stale_pods:
        return
    elif not inputs.variable:
        is_meant = reason is Reason.SUSPENDED
        yield structs.replace(finding, severity=Severity.NOTE) if is_meant else finding
    elif _sets_variable(inputs, status.claims) or (
        known and _would_set_variable(context, inputs, known.graft)
    ):
        message = f"{finding.message} The graft sets {inputs.variable}."
        yield structs.replace(finding, severity=Severity.ERROR, message=message)


def _blocking(context: GraftContext, inputs: WhyInputs, status: GraftStatus) -> Iterator[Finding]:
    """A graft is named for certain only where the refusal names its entry in the registration."""
    is_stuck = status.cause is not None and status.cause.reason is Reason.PODS_REFUSED
    refusal = status.cause.finding.message if status.cause and is_stuck else inputs.new_pod_refusal
    graft, known = status.graft, context.grafts.get(status.graft)
    if known and known.stored and f'failed calling webhook "{known.stored.uid}.' in refusal:
        message = f"{graft} has failurePolicy: Fail and podgraft does not answer, so no pod can be created."
        fix = "bring podgraft back: only a running server takes the graft out of its registration"
        yield _about(graft, inputs.finding(Code.ROLLOUT_STUCK, Severity.ERROR, message, fix))
        return
    added = [claim.path for claim in status.claims if claim.op is Op.INSERT]
    suspects = [path for path in added if f'"{path[-1]}"' in refusal]
    if "exceeded quota" in refusal:
        suspects = [claim.path[:4] for claim in status.claims if claim.path[3:4] == ("resources",)]
    if suspects:
        message = f"{graft} gives the new pods {places(suspects)}, which may be why they are refused."
        yield _about(graft, inputs.finding(Code.ROLLOUT_STUCK, Severity.NOTE, message))


def _passed_over(context: GraftContext, inputs: WhyInputs, graft: Graft) -> Iterator[Finding]:
    """Being left out is meant, so it is a fault only for the variable that somebody misses."""
    matched = pod_maker(inputs.workload) if graft.target is TargetMode.PODS else inputs.workload
    subject = match_input(matched, context.facts)
    left_out = _why_left_out(context, inputs, graft, subject)
    if not inputs.variable:
        if left_out:
            yield _about(graft.id, inputs.finding(Code.NO_MATCH, Severity.NOTE, f"{graft.id} {left_out[0]}."))
        return
    holders = inputs.pods or [inputs.template]
    if (inputs.question.is_sweep and not left_out) or not _would_set_variable(context, inputs, graft):
        return
    is_missed = not (inputs.question.is_sweep or any(winner(inputs.definitions(each)) for each in holders))
    compare = (
        f"compare its `match` with this: {graft_command(graft.id, inputs.workload, 'get', '-o', 'yaml')}"
    )
    what, fix = left_out or ("does not match this workload", compare)
    # A graft for other workloads that happens to set the variable is no proof of what was meant.
    severity = Severity.ERROR if is_missed and left_out else Severity.NOTE
    if left_out or is_missed:
        message = f"{graft.id} sets {inputs.variable}, but {what}."
        yield _about(graft.id, inputs.finding(Code.NO_MATCH, severity, message, fix, inputs.variable_path))


def _why_left_out(
    context: GraftContext, inputs: WhyInputs, graft: Graft, subject: MatchInput
) -> tuple[str, str] | None:
    """The words and the fix, for a graft that would match but for an exclusion or an opt-out."""
    match = structs.replace(graft.match, exclude_names=(), exclude_namespaces=())
    unexcluded = structs.replace(graft, match=match)
    if not matches(structs.replace(unexcluded, failure_policy=FailurePolicy.FAIL), subject):
        return None
    if (namespace := namespace_of(inputs.workload)) in context.settings.excluded_namespaces:
        fix = "use `podgraft apply` here, or change the chart's excludedNamespaces"
        return f"is not delivered here: the namespace {namespace} is excluded from podgraft", fix
    if not matches(unexcluded, subject):
        return (
            f"is skipped: the pods opt out with the annotation {SKIP}",
            "take the graft out of that annotation",
        )
    if not matches(graft, subject):
        edit = graft_command(graft.id, inputs.workload, "edit")
        return "has this workload excluded, in its `match.exclude`", edit
    return None
