"""Finds the pod templates in objects that are not built-in workloads, and presents each as a workload.

Such a kind is written `Kind.group`. A *view* is a copy of the object that stands for one of its templates.
`template_path` and `pod_template` accept it, so the engine and the diagnosis need no code for each kind.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec import Struct

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import CONTAINER_LISTS, VIEW_PATH, Obj, dig, qualified_kind

PATH_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]*(\[\*\])?(\.([A-Za-z_][A-Za-z0-9_-]*|\*)(\[\*\])?)*$"
KNATIVE = "serving.knative.dev"
_EACH_ENTRY, _EACH_VALUE = "[*]", "*"
# Their objects describe changes to pod templates, and make no pods.
_POLICY_GROUPS = ("podgraft.dev", "kyverno.io")
_KNATIVE_NAMES = {"containers": "user-container", "initContainers": "init-container"}


class KnownKind(Struct, frozen=True):
    """Where another project's kind keeps its templates, and how it makes pods from them."""

    paths: tuple[str, ...]
    short_name: str = ""
    # The kind that controls the pods, where that is not this one.
    through: str = ""
    # It replaces its pods when the template changes. The others start new pods from time to time.
    rolls: bool = True
    # The label that holds its name on its pods, for a kind that has no selector.
    pod_label: str = ""
    # What its controller uses where the template has none.
    restart_policy: str = ""


def _under_template(*fields: str) -> tuple[str, ...]:
    return tuple(f"spec.template.{field}Template.spec.template" for field in fields)


_USUAL = ("spec.template",)
KNOWN_KINDS = {
    f"Service.{KNATIVE}": KnownKind(_USUAL, "ksvc", "Deployment", pod_label=f"{KNATIVE}/service"),
    f"Configuration.{KNATIVE}": KnownKind(_USUAL, "cfg", "Deployment", pod_label=f"{KNATIVE}/configuration"),
    "ScaledJob.keda.sh": KnownKind(
        ("spec.jobTargetRef.template",), "sj", "Job", rolls=False, restart_policy="OnFailure"
    ),
    "CloneSet.apps.kruise.io": KnownKind(_USUAL, "clone"),
    "StatefulSet.apps.kruise.io": KnownKind(_USUAL, "asts"),
    "DaemonSet.apps.kruise.io": KnownKind(_USUAL, "ads"),
    "BroadcastJob.apps.kruise.io": KnownKind(_USUAL, "bcj", rolls=False),
    "AdvancedCronJob.apps.kruise.io": KnownKind(
        _under_template("job", "broadcastJob"), "acj", "Job or BroadcastJob", rolls=False
    ),
    "UnitedDeployment.apps.kruise.io": KnownKind(
        _under_template("deployment", "statefulSet", "advancedStatefulSet", "cloneSet"),
        "ud",
        "Deployment, StatefulSet or CloneSet",
    ),
    "DeploymentConfig.apps.openshift.io": KnownKind(_USUAL, "dc", "ReplicationController"),
}


def is_other_kind(kind: str) -> bool:
    return "." in kind


def is_known_to_roll(kind: str) -> bool:
    """False for another project's kind that is unknown, or that never replaces its pods."""
    return not is_other_kind(kind) or (kind in KNOWN_KINDS and KNOWN_KINDS[kind].rolls)


def positions_at(obj: Obj, path: str) -> list[Position]:
    """Where `path` leads to a mapping. `[*]` stands for each entry of a list, `*` for each value of a map."""
    found: list[tuple[Position, Any]] = [((), obj)]
    for step in re.findall(r"\[\*\]|[^.\[]+", path):
        found = [
            ((*position, key), child)
            for position, value in found
            for key, child in _children(value)
            if step == key or step == (_EACH_ENTRY if isinstance(key, int) else _EACH_VALUE)
        ]
    return [position for position, value in found if isinstance(value, dict)]


def path_to(position: Position) -> str:
    """The path that `match.templates` would need to reach this position."""
    return "".join(_EACH_ENTRY if isinstance(step, int) else f".{step}" for step in position)[1:]


def place_of(obj: Obj, position: Position) -> str:
    """A name for a template that outlasts a reordering: list entries go by their `name` if it is unique."""
    text, value = "", obj
    for step in position:
        if isinstance(step, int):
            names = [dig(entry, "name") for entry in value]
            name = names[step]
            text += f"[{name if isinstance(name, str) and names.count(name) == 1 else step}]"
        else:
            text += f".{step}"
        value = value_at(value, (step,))
    return text[1:]


def value_at(value: Any, position: Position) -> Any:
    for step in position:
        value = value[step]
    return value


def find_templates(obj: Obj, *, with_images: bool = False) -> list[Position]:
    """The position of all that looks like a pod template: a mapping that has `spec.containers`."""
    if qualified_kind(obj).endswith(_POLICY_GROUPS):
        return []

    def search(value: Any, position: Position) -> Iterator[Position]:
        found = dig(value, "spec", "containers")
        if not isinstance(found, list):
            for key, child in _children(value):
                yield from search(child, (*position, key))
        elif not with_images or any(dig(container, "image") for container in found):
            yield position

    parts = ((key, value) for key, value in obj.items() if key not in ("metadata", "status"))
    return [position for key, value in parts for position in search(value, (key,))]


def view_of(obj: Obj, position: Position) -> Obj:
    """The object as a workload whose template is the one at `position`.

    A JSON pointer into the template means the same in both. `spec.selector` is always a label selector.
    """
    kind, template = qualified_kind(obj), value_at(obj, position)
    for inside, value in implied_values(obj, position).items():
        template = _with(template, inside, value)
    view: Obj = _with(obj, position, template, lists_as_maps=True)
    holder = value_at(obj, position[:-1])
    spec = dict(view["spec"]) if isinstance(view.get("spec"), dict) else {}
    spec["selector"] = _selector(obj, dig(holder, "selector") or spec.get("selector"))
    if isinstance(claims := dig(holder, "volumeClaimTemplates"), list):
        spec["volumeClaimTemplates"] = claims
    return view | {"kind": kind, "spec": spec, VIEW_PATH: tuple(map(str, position))}


def implied_values(obj: Obj, position: Position) -> dict[Position, str]:
    """What the kind's controller fills into the template and a graft depends on, by position inside it."""
    kind, spec = qualified_kind(obj), value_at(obj, position).get("spec")
    values: dict[Position, str] = {}
    if not isinstance(spec, dict) or kind not in KNOWN_KINDS:
        return values
    if (policy := KNOWN_KINDS[kind].restart_policy) and not spec.get("restartPolicy"):
        values["spec", "restartPolicy"] = policy
    if kind.endswith(KNATIVE):
        lists = {field: spec[field] for field in CONTAINER_LISTS if isinstance(spec.get(field), list)}
        taken = [dig(container, "name") for found in lists.values() for container in found]
        for field, found in lists.items():
            free = _knative_names(_KNATIVE_NAMES[field], taken, numbered=len(found) > 1)
            for index, container in enumerate(found):
                if isinstance(container, dict) and not container.get("name"):
                    values["spec", field, index, "name"] = next(free)
    return values


def _knative_names(stem: str, taken: list[Any], *, numbered: bool) -> Iterator[str]:
    if not numbered and stem not in taken:
        yield stem
    yield from (name for number in count() if (name := f"{stem}-{number}") not in taken)


def _selector(obj: Obj, written: Any) -> Obj:
    if (known := KNOWN_KINDS.get(qualified_kind(obj))) and known.pod_label:
        return {"matchLabels": {known.pod_label: str(dig(obj, "metadata", "name"))}}
    if not isinstance(written, dict):
        return {"matchLabels": {}}
    if written.keys() & {"matchLabels", "matchExpressions"}:
        return written
    return {"matchLabels": {key: value for key, value in written.items() if isinstance(value, str)}}


def _children(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def _with(holder: Any, position: Position, value: Any, *, lists_as_maps: bool = False) -> Any:
    """A copy with `value` at `position`. As a map from its index, a list entry can be reached by text."""
    if not position:
        return value
    step, rest = position[0], position[1:]
    child = _with(holder[step], rest, value, lists_as_maps=lists_as_maps) if rest else value
    if isinstance(step, str):
        return {**holder, step: child}
    return {str(step): child} if lists_as_maps else [*holder[:step], child, *holder[step + 1 :]]


def as_viewed(copy: Obj, workload: Obj) -> Obj:
    """A copy of a workload, such as its manifest. If the workload is a view, the same view of the copy."""
    is_same_kind = VIEW_PATH in workload and qualified_kind(copy) == workload["kind"]
    for position in find_templates(copy) if is_same_kind else ():
        if tuple(map(str, position)) == workload[VIEW_PATH]:
            view = view_of(copy, position)
            # The same index of a list may hold another entry.
            entries = (
                workload[VIEW_PATH][: at + 1] for at, step in enumerate(position) if isinstance(step, int)
            )
            if all(dig(view, *entry, "name") == dig(workload, *entry, "name") for entry in entries):
                return view
    return copy
