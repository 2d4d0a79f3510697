"""Answers a review of a pod or workload with its grafts' patch, or a refusal. No I/O."""

from collections.abc import Iterable

from msgspec import structs

from podgraft.cluster.client import FIELD_MANAGER
from podgraft.delivery.graft_choice import pod_grafts, workload_grafts
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput, fits_workload, is_undecidable, match_input
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import RecordError, read_record, record_text
from podgraft.kube.fields.structure import FieldError, check_workload
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj, dig, pod_template, template_path
from podgraft.live.facts.sidecar_support import is_probe_pod
from podgraft.server.state.planning import plan_with, recorded_by
from podgraft.server.state.static import View
from podgraft.server.webhook.review import ADMIT, AdmissionRequest, AdmissionResponse, as_lines, as_warnings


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
            reasons = "; ".join(as_lines(errors or planned.findings))
            return AdmissionResponse(
                refusal=f"{graft.id} has failurePolicy: Fail, and cannot be applied: {reasons}"
            )
    return AdmissionResponse(planned.patch, as_warnings(planned.findings))
