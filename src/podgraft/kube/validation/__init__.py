"""Whether the API server would accept a pod template: the one validator behind the engine and `check`.

The rules are tables, one module for each subject, in the form that `rules` describes. `walk` applies them,
and `relations` adds those that span the pod. A workload counts as valid only if its pods would be too.
Real API servers judge the whole in tests/kube/validation.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path, Position
from podgraft.kube.fields.releases import LATER, LIFETIMES, OLDEST_MINOR, minor_of
from podgraft.kube.fields.shapes import TEMPLATE, Shape
from podgraft.kube.objects import CONTAINER_LISTS, Obj
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation.relations import Relations
from podgraft.kube.validation.rules import Fault, FaultKind
from podgraft.kube.validation.walk import Walk

__all__ = [
    "REFUSED",
    "Fault",
    "FaultKind",
    "Problem",
    "certain_faults",
    "combination_faults",
    "faults",
    "fragment_faults",
    "is_too_new_to_be_kept",
    "new_faults",
    "new_problems",
    "path_of",
    "value_faults",
]

# An unknown field is not among them: in an object it may be newer than podgraft.
REFUSED = (FaultKind.INVALID, FaultKind.UNKNOWN_VALUE, FaultKind.OTHER_VERSION)


class Problem(NamedTuple):
    """A reason to refuse a pod, with a path that names list entries by identity."""

    path: Path
    reason: str


def faults(
    owner: Obj, template: Obj, version: Version | None = None, known: Obj | None = None
) -> list[Fault]:
    """All that is wrong with the pod template of `owner`. No version means the newest.

    Parts that it shares with the template `known` are passed over. For an unknown field, the reason is the
    name of the type that lacks it.
    """
    minor = minor_of(version)
    walk = Walk(minor)
    if walk.mapping(_own_part(template), known, TEMPLATE, ()):
        walk.faults += Relations(owner, template, minor).faults(known)
    return walk.faults and list(dict.fromkeys(walk.faults))


def fragment_faults(template: Obj, version: Version | None = None) -> list[Fault]:
    """What is wrong with part of a template, such as a patch, whatever is merged with it."""
    walk = Walk(minor_of(version))
    walk.mapping(_own_part(template), None, TEMPLATE, (), whole=False)
    return walk.faults


def value_faults(value: Obj, shape: Shape, version: Version | None = None) -> list[Fault]:
    """What is wrong with one whole mapping, such as a label selector. No version means the newest."""
    walk = Walk(minor_of(version))
    walk.mapping(value, None, shape, ())
    return walk.faults


def combination_faults(owner: Obj, before: Obj, after: Obj, version: Version | None) -> list[Fault]:
    """What can be wrong with the template `after` if it is `before` plus entries that are valid alone."""
    walk = Walk(minor := minor_of(version))
    if (metadata := after.get("metadata")) is not before.get("metadata"):
        walk.mapping(metadata or {}, before.get("metadata"), TEMPLATE.child("metadata"), ("metadata",))
    return walk.faults + Relations(owner, after, minor).faults(before)


def new_faults(owner: Obj, before: Obj, after: Obj, version: Version | None = None) -> list[Fault]:
    """What is wrong with the template `after`, and was not wrong with `before`."""
    found = faults(owner, after, version, known=before)
    if found:
        old = {_signature(before, fault) for fault in faults(owner, before, version)}
        found = [fault for fault in found if _signature(after, fault) not in old]
    return found


def new_problems(owner: Obj, before: Obj, after: Obj, version: Version | None = None) -> list[Problem]:
    """Why the API server would refuse the template `after`, leaving out the faults that `before` had."""
    return _refusals(after, new_faults(owner, before, after, version))


def certain_faults(part: Obj, shape: Shape, is_open: Callable[[Any], bool], *, whole: bool) -> list[Fault]:
    """What is wrong with part of a pod in every release, whatever pod it is merged into.

    `is_open` picks out the values that are filled in later. If `whole`, nothing will be added to the part.
    """
    certain: list[Fault] | None = None
    for minor in range(LATER, OLDEST_MINOR - 1, -1):
        walk = Walk(minor, is_open)
        walk.mapping(part, None, shape, (), whole)
        found = [fault for fault in walk.faults if fault.kind is FaultKind.INVALID]
        positions = {fault.position for fault in found}
        certain = found if certain is None else [fault for fault in certain if fault.position in positions]
        if not certain:
            break
    return certain or []


def is_too_new_to_be_kept(fault: Fault, version: Version | None) -> bool:
    """Whether the fault is a field of a later release, without which the pod is valid all the same.

    The API server drops such a field from a webhook's patch, and goes on.
    """
    if fault.kind is not FaultKind.OTHER_VERSION:
        return False
    *steps, field = fault.position
    parent = reduce(Shape.child, steps, TEMPLATE)
    lifetime = LIFETIMES.get(f"{parent.name}.{field}")
    if lifetime is None or lifetime.refused_without_gate or field in parent.one_of:
        return False
    return minor_of(version) < lifetime.since


def path_of(template: Obj, position: Position) -> Path:
    """The path to a position. An entry with no name is given by its index, which reads better."""
    path: list[str] = []
    value: Any = template
    shape = TEMPLATE
    for step in position:
        if isinstance(step, int):
            value = value[step]
            path.append(Key(identity(value, shape) if shape.keys or isinstance(value, str) else step))
        else:
            value = value.get(step) if isinstance(value, dict) else None
            path.append(step)
        shape = shape.child(step)
    return tuple(path)


def _own_part(template: Obj) -> Obj:
    """A Pod is its own template, and has these fields besides."""
    if "kind" not in template:
        return template
    return {
        field: value for field, value in template.items() if field not in ("apiVersion", "kind", "status")
    }


def _refusals(template: Obj, found: Iterable[Fault]) -> list[Problem]:
    return [Problem(path_of(template, each.position), each.reason) for each in found if each.kind in REFUSED]


def _signature(template: Obj, fault: Fault) -> tuple[Path, str]:
    """What stays the same when a graft moves the faulty part, or a sidecar inherits it."""
    path = path_of(template, fault.position)
    steps = zip(path, fault.position, strict=True)
    if len(path) > 2 and path[1] in CONTAINER_LISTS:
        steps = zip(path[3:], fault.position[3:], strict=True)
    return tuple(step for step, index in steps if type(index) is not int or step != str(index)), fault.reason
