"""Answers a review of a Graft or ClusterGraft. No I/O."""

from podgraft.delivery.graft_warnings import idle_settings
from podgraft.delivery.stored import parse_submitted
from podgraft.engine.graft.parse import GraftError, is_graft
from podgraft.kube.fields.structure import FieldError
from podgraft.server.registration.build import why_unenforceable
from podgraft.server.state.static import View
from podgraft.server.webhook.namespace_limits import why_namespace_is_full
from podgraft.server.webhook.review import ADMIT, AdmissionRequest, AdmissionResponse, as_warnings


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
    return AdmissionResponse(warnings=as_warnings(list(idle_settings(graft, view.excluded))))
