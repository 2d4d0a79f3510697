"""Builds the patch that returns a workload, or an object of another kind, to what it was before a write."""

from podgraft.engine.merge.to_record import whole_patch
from podgraft.engine.other_kinds import records_operation
from podgraft.engine.record.by_template import TEMPLATE_RECORDS
from podgraft.engine.record.format import record_text
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.patch import Patch, format_pointer
from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj, dig, pod_template, template_path
from podgraft.kube.other_kinds import find_templates, value_at


def same_templates(left: Obj, right: Obj) -> bool:
    """Whether two versions of a workload, or of an object of another kind, have equal pod templates."""
    if template_path(left) is not None:
        return pod_template(left) == pod_template(right)
    return _templates(left) == _templates(right)


def _templates(obj: Obj) -> dict[Position, Obj]:
    return {position: value_at(obj, position) for position in find_templates(obj)}


def restoring_patch(live: Obj, before: Obj, after: Obj) -> Patch:
    """Back to the templates and records of `before`. Empty if someone has edited them since `after`."""
    if not same_templates(live, after):
        return []
    if template_path(live) is not None:
        changes = diff(pod_template(live), pod_template(before), derived=True)
        return whole_patch(live, changes, record_text(before))
    now = _templates(live)
    patch = [
        {"op": "replace", "path": format_pointer(position), "value": template}
        for position, template in _templates(before).items()
        if now.get(position) != template
    ]
    was, has = (dig(obj, "metadata", "annotations", TEMPLATE_RECORDS) for obj in (before, live))
    return patch + [records_operation(live, was)] * (was != has)
