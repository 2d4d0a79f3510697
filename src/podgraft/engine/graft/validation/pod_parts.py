"""Checks the parts of a Graft that go into pods against Kubernetes' own rules, when the graft is read.

Only a fault that no pod and no release could make right is refused here. The plan refuses the rest, for
the one object.
"""

from collections.abc import Iterator
from typing import Any

from podgraft.engine.graft.placeholders import has_placeholders
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Shape
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.validation import certain_faults

# The fields of a spec that are shaped like a pod template.
_TEMPLATES = ("template", "defaults")


def check_pod_parts(spec: Obj) -> None:
    """Raise GraftError at the first fault. The spec must have passed the check of its fields and types."""
    for path, part, shape, whole in _parts(spec):
        for fault in certain_faults(part, shape, _is_filled_in_later, whole=whole):
            if not _is_in_picked_entry(part, fault.position):
                raise GraftError((*path, *_existing(part, fault.position)), fault.reason)


def _parts(spec: Obj) -> Iterator[tuple[Position, Obj, Shape, bool]]:
    """Each part with its position, its shape, and whether it is used as it is and not merged."""
    for name in _TEMPLATES:
        if template := spec.get(name):
            pod = {**template.get("spec", {}), **dict.fromkeys(CONTAINER_LISTS)}
            yield ("spec", name), {**template, "spec": pod}, TEMPLATE, False
        for field in CONTAINER_LISTS:
            for index, edit in enumerate(dig(template, "spec", field) or ()):
                # The name picks containers, and may be a glob.
                yield ("spec", name, "spec", field, index), {**edit, "name": None}, CONTAINER, False
    for field in ("initContainers", "sidecars"):
        for index, container in enumerate(spec.get(field, ())):
            # A sidecar gets this policy whether it says so or not.
            implied = {"restartPolicy": "Always"} if field == "sidecars" else {}
            yield ("spec", field, index), implied | container, CONTAINER, True


def _is_filled_in_later(value: Any) -> bool:
    return has_placeholders(value) if isinstance(value, str) else isinstance(value, dict) and "cel" in value


def _is_in_picked_entry(value: Any, position: Position) -> bool:
    """An entry with `where` is only part of the entries that it picks, so the plan judges it."""
    for step in _existing(value, position):
        value = value[step]
        if isinstance(step, int) and isinstance(value, dict) and "where" in value:
            return True
    return False


def _existing(value: Any, position: Position) -> Position:
    """As much of the position as is there, since only that has a line."""
    for depth, step in enumerate(position):
        if isinstance(value, dict) and step not in value:
            return position[:depth]
        value = value[step]
    return position
