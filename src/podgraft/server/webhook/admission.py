"""From an admission request to its answer. No I/O."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from podgraft.cluster.client import FIELD_MANAGER
from podgraft.delivery.graft_choice import pod_grafts, workload_grafts
from podgraft.delivery.graft_warnings import idle_settings
from podgraft.delivery.stored import parse_submitted
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.graft.parse import GraftError, is_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput, fits_workload, is_undecidable, match_input
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import RecordError, read_record, record_text
from podgraft.kube.fields.structure import FieldError, check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, pod_template, template_path
from podgraft.live.facts.sidecar_support import is_probe_pod
from podgraft.server.registration.build import why_unenforceable
from podgraft.server.state.planning import plan_with, recorded_by
from podgraft.server.state.static import View
from podgraft.server.webhook.namespace_limits import why_namespace_is_full
from podgraft.server.webhook.response import ADMIT, AdmissionResponse

# The API server cuts warnings short once they pass 4096 characters in all.
_MOST_WARNINGS, _LONGEST_WARNING = 10, 400


class AdmissionOptions(Struct, rename="camel"):
    """The part of a request's options that says who writes."""

    field_manager: str = ""


class AdmissionRequest(Struct, rename="camel"):
    """The fields of an AdmissionReview's request that podgraft reads."""

    uid: str
    operation: str
    namespace: str | None = None
    sub_resource: str | None = None
    object: Obj | None = None
    old_object: Obj | None = None
    options: AdmissionOptions | None = None
    dry_run: bool | None = None


def mutate(view: View, request: AdmissionRequest, sent_for: Graft | None = None) -> AdmissionResponse:
    """Raises FieldError for an object that is not shaped like its kind.

    `sent_for` is the graft whose own entry in the registration made the API server call.
    """
    obj = request.object
    if request.operation not in ("CREATE", "UPDATE") or request.sub_resource:
        return ADMIT
    if obj is None:
        raise FieldError(("object",), f"a {request.operation} needs one")
    own_namespace = dig(obj, "metadata", "namespace")
    namespace = request.namespace or own_namespace
    if own_namespace and (own_namespace != namespace or not isinstance(own_namespace, str)):
        raise FieldError(("metadata", "namespace"), "it is not the request's namespace")
    if namespace in view.excluded or template_path(obj) is None:
        return ADMIT
    facts = view.facts(namespace)
    try:
        if obj["kind"] != "Pod":
            return _mutate_workload(view, request, obj, match_input(obj, facts), facts, sent_for)
        if request.operation != "CREATE" or (request.dry_run and is_probe_pod(obj)):
            return ADMIT
        return _mutate_pod(view, obj, facts, sent_for)
    except (AttributeError, TypeError, KeyError):
        check_workload(obj)
        raise


def _mutate_pod(view: View, pod: Obj, facts: Facts, sent_for: Graft | None) -> AdmissionResponse:
    subject = match_input(pod, facts)
    grafts = _with_selected(view, subject, pod_grafts(view.catalog, subject), sent_for)
    if not grafts:
        return ADMIT
    return _verdict(plan_with(view, grafts, Target(pod), facts, view.catalog.pods), grafts, subject)


def _mutate_workload(
    view: View, request: AdmissionRequest, obj: Obj, subject: MatchInput, facts: Facts, sent_for: Graft | None
) -> AdmissionResponse:
    old = request.old_object if request.operation == "UPDATE" else None
    same_template = old is not None and pod_template(old) == pod_template(obj)
    # Scaling, or dropping a finalizer, must neither fail nor start a rollout.
    if dig(obj, "metadata", "deletionTimestamp") or (same_template and record_text(old) == record_text(obj)):
        return ADMIT
    # Our own write means what it says: `remove` drops the last record, and the controller holds grafts back.
    ours = old is not None and request.options is not None and request.options.field_manager == FIELD_MANAGER
    previous = None if (ours and obj["kind"] != "Job") or _has_damaged_record(old) else old
    recorded = recorded_by(view, obj if record_text(obj) is not None else previous)
    grafts = _with_selected(view, subject, workload_grafts(view.catalog, subject, recorded), sent_for)
    usable = _fails_closed if ours else None
    target = Target(obj, live=old is not None, recorded=True, previous=previous)
    halted = [] if ours else [graft for graft in recorded if view.catalog.takes_back(subject, graft)]
    planned = plan_with(view, grafts, target, facts, view.catalog.workloads, retract=halted, usable=usable)
    verdict = _verdict(planned, () if same_template else grafts, subject)
    # What only the command line has grafted is not ours to restore.
    return verdict if planned.matched or recorded else structs.replace(verdict, patch=[])


def _has_damaged_record(workload: Obj | None) -> bool:
    """Deleting such a record is the cure, so it must not be brought back."""
    try:
        read_record(workload)
    except RecordError:
        return True
    return False


def _with_selected(
    view: View, subject: MatchInput, grafts: list[Graft], selected: Graft | None
) -> list[Graft]:
    """The API server has found that the namespace's labels fit, and it may have newer ones than we do."""
    if (
        selected is None
        or not selected.match.namespace_selector
        or not view.catalog.serves(selected, subject)
    ):
        return grafts
    widened = structs.replace(selected, match=structs.replace(selected.match, namespace_selector=None))
    return [*(graft for graft in grafts if graft.id != selected.id), widened]


def _fails_closed(graft: Graft) -> bool:
    return graft.failure_policy is FailurePolicy.FAIL


def _verdict(planned: Plan, grafts: Iterable[Graft], subject: MatchInput) -> AdmissionResponse:
    if not planned.findings:
        return AdmissionResponse(planned.patch)
    for graft in filter(_fails_closed, grafts):
        if graft.id in planned.refused or (is_undecidable(graft, subject) and fits_workload(graft, subject)):
            errors = [found for found in planned.findings if found.severity is Severity.ERROR]
            reasons = "; ".join(_lines(errors or planned.findings))
            return AdmissionResponse(
                refusal=f"{graft.id} has failurePolicy: Fail, and cannot be applied: {reasons}"
            )
    return AdmissionResponse(planned.patch, _warnings(planned.findings))


def validate(view: View, request: AdmissionRequest) -> AdmissionResponse:
    """Refuse a graft that is not valid, when it is submitted."""
    obj, old = request.object, request.old_object
    if obj is None or not is_graft(obj) or request.sub_resource:
        return ADMIT
    if not isinstance(obj.get("metadata", {}), dict):
        raise FieldError(("metadata",), "expected a mapping")
    # One that came in while we were down must still be able to lose its finalizers.
    if old is not None and old.get("spec") == obj.get("spec"):
        return ADMIT
    try:
        graft = parse_submitted(
            obj, allow_unknown_fields=view.allow_unknown_fields, namespaced_cel=view.namespaced_cel
        )
    except GraftError as error:
        return AdmissionResponse(refusal=str(error))
    if reason := why_unenforceable(graft, match_conditions=view.match_conditions):
        return AdmissionResponse(refusal=f"spec.match: {reason}")
    if graft.namespace and (reason := why_namespace_is_full(graft, view.grafts_in(graft.namespace))):
        return AdmissionResponse(refusal=reason)
    return AdmissionResponse(warnings=_warnings(list(idle_settings(graft, view.excluded))))


def _warnings(findings: Sequence[Finding]) -> list[str]:
    return [f"podgraft: {line}"[:_LONGEST_WARNING] for line in _lines(findings)]


def _lines(findings: Sequence[Finding]) -> list[str]:
    """The gravest first. The API server drops a warning that holds a control character."""
    gravest = sorted(findings, key=lambda found: list(Severity).index(found.severity))
    lines = []
    for found in gravest[:_MOST_WARNINGS]:
        text = ": ".join(filter(None, [found.code, found.path, found.message.rstrip(".")]))
        text += f" ({found.fix})" if found.fix else ""
        lines.append(text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text))
    return lines
