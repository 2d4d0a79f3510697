"""Reports what the API server would refuse in a manifest's pod, and fields that a pod does not have."""

from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any

from podgraft.diagnose.check.located_findings import LocatedFinding, at
from podgraft.diagnose.check.unbuilt import LaterEdits
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Position, format_path
from podgraft.kube.fields.shapes import POD_SPEC, STRUCTS, TEMPLATE, Form
from podgraft.kube.fields.structure import closest
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, template_path
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation import Fault, FaultKind, faults, fragment_faults, path_of
from podgraft.manifests.documents import Located

_UNKNOWN = (FaultKind.UNKNOWN_FIELD, FaultKind.OTHER_VERSION)
# A Job and a Rollout have fields of their own with these names.
_ALSO_OF_WORKLOADS = ("activeDeadlineSeconds", "workloadRef")
# OpenShift fills in the image of a container that this annotation names.
_IMAGE_TRIGGERS = "image.openshift.io/triggers"


def invalid_pod(
    located: Located, version: Version, later: LaterEdits, *, allow_unknown: bool
) -> Iterator[LocatedFinding]:
    obj, prefix = located.object, template_path(located.object) or ()
    template, reported = pod_template(obj) or {}, set()
    for fault in fragment_faults(template, version) if later.adds else faults(obj, template, version):
        if allow_unknown and fault.kind is not FaultKind.INVALID:
            continue
        if fault.kind not in _UNKNOWN and _is_filled_in_later(obj, fault.position, later):
            continue
        # A variable is one finding, however much is wrong with it.
        in_variable = fault.position[3:4] == ("env",) and fault.kind is not FaultKind.GATED
        position = fault.position[:5] if in_variable else fault.position
        if position not in reported:
            reported.add(position)
            finding = _finding(obj, fault, format_path(path_of(template, position)), in_variable)
            yield at(located, (*prefix, *position), finding)
    yield from _around_template(located, later)


def _finding(obj: Obj, fault: Fault, path: str, in_variable: bool) -> Finding:
    name, reason, fix = display_name(obj), fault.reason, ""
    if fault.kind is FaultKind.GATED:
        return Finding(Code.FEATURE_GATE, Severity.NOTE, name, path, f"{reason}.")
    if fault.kind is FaultKind.UNKNOWN_FIELD:
        reason, fix = (
            f"{fault.reason} has no field {fault.position[-1]}",
            _remedy(fault.position, fault.reason),
        )
    if fault.kind in _UNKNOWN and not in_variable:
        message = f"{reason}, so the API server refuses or drops it."
        return Finding(Code.UNKNOWN_FIELD, Severity.ERROR, name, path, message, fix)
    code = Code.INVALID_ENV if in_variable else Code.INVALID_POD
    return Finding(code, Severity.ERROR, name, path, f"The API server refuses this: {reason}.", fix)


def _is_filled_in_later(obj: Obj, position: Position, later: LaterEdits) -> bool:
    if later.replaces or (
        position[-1:] == ("image",) and dig(obj, "metadata", "annotations", _IMAGE_TRIGGERS)
    ):
        return True
    value: Any = pod_template(obj)
    for step in position:
        value = value[int(step)] if isinstance(value, list) else dig(value, str(step))
    return later.fills_in(position[-1]) or later.fills_in(value)


def _around_template(located: Located, later: LaterEdits) -> Iterator[LocatedFinding]:
    """Settings of the pod that were written outside its template, and a selector that misses its pods."""
    obj, prefix = located.object, template_path(located.object) or ()
    for depth in range(len(prefix)):
        for field in dig(obj, *prefix[:depth]):
            if field in POD_SPEC.fields and field not in _ALSO_OF_WORKLOADS:
                position = (*prefix[:depth], field)
                message = f"A {obj['kind']} has no field {field} here, so the API server refuses or drops it."
                fix = f"move it under {'.'.join((*prefix, 'spec'))}"
                path = format_path(position)
                finding = Finding(Code.UNKNOWN_FIELD, Severity.ERROR, display_name(obj), path, message, fix)
                yield at(located, position, finding)
    labels = dig(pod_template(obj), "metadata", "labels") or {}
    selector = dig(obj, "spec", "selector", "matchLabels")
    if obj.get("apiVersion") == "apps/v1" and isinstance(selector, dict) and not later.is_unbuilt:
        for key in (key for key, value in selector.items() if labels.get(key) != value):
            message = f"The API server refuses this: the pod's label {key} differs from the selector's."
            finding = Finding(Code.INVALID_POD, Severity.ERROR, display_name(obj), "spec.selector", message)
            yield at(located, ("spec", "selector", "matchLabels", key), finding)


def _remedy(position: Position, struct: str) -> str:
    """The right place for a field, or else its right spelling."""
    field, known = str(position[-1]), STRUCTS[struct].fields
    spelling = closest(field, known)
    here = [step for step in position[:-1] if isinstance(step, str)]
    places = _places().get(field, ())
    # Only a place above or below this one: the same name elsewhere is a coincidence.
    near = [place for place in places if all(a == b for a, b in zip(place, here, strict=False))]
    if near and not (spelling and spelling.lower() == field.lower()):
        place = min(near, key=lambda place: abs(len(place) - len(here)))
        return (
            f"move it to the pod's {'.'.join(place)}" if place else "move it to the top of the pod template"
        )
    if spelling:
        return f"write {spelling}"
    if len(known) <= 12:
        return f"use one of {', '.join(known)}"
    return f"move it to the pod's {'.'.join(places[0])}" if places else "remove it"


@cache
def _places() -> dict[str, list[tuple[str, ...]]]:
    """For each field name, the paths of the mappings that have it, shortest first."""
    places: dict[str, list[tuple[str, ...]]] = {}
    queue = deque([(TEMPLATE, tuple[str, ...]())])
    while queue:
        shape, path = queue.popleft()
        for field, inner in shape.fields.items():
            places.setdefault(field, []).append(path)
            if inner.item.form is Form.STRUCT and field != "ephemeralContainers":
                queue.append((inner.item, (*path, field)))
    return places
