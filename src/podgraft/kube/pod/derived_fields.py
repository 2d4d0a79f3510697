"""Fields that get their value from another field, such as a request from its limit.

Where such a field is absent the pod still has a value for it. Where the API server has filled it in, it must
follow when the other field changes.
"""

from typing import Any

from msgspec import Struct

from podgraft.kube.fields.paths import Key, Path, get, put
from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.objects import CONTAINER_LISTS, Obj, containers, dig
from podgraft.kube.syntax.quantities import millis

# A container that sets none of these gets the pod's.
_INHERITED_SECURITY = STRUCTS["SecurityContext"].fields.keys() & STRUCTS["PodSecurityContext"].fields.keys()


class ImpliedValue(Struct, frozen=True):
    """The value that an absent field has all the same, and the field that gives it."""

    value: Any
    source: Path


def is_request(path: Path) -> bool:
    """Whether this is a container's or a pod's request for one resource. A volume's has no implied value."""
    return path[-3:-1] == ("resources", "requests") and path[1] != "volumes"


def implied_value(template: Obj, path: Path) -> ImpliedValue | None:
    """What the template's author chose for the absent field at `path`, by setting another one."""
    if is_request(path):
        source = (*path[:-2], "limits", path[-1])
    elif path == ("spec", "serviceAccountName") and dig(template, "spec", "serviceAccount") != "default":
        source = ("spec", "serviceAccount")
    elif len(path) > 4 and path[3] == "securityContext" and path[1] in CONTAINER_LISTS:
        if path[4] not in _INHERITED_SECURITY or not get(template, path[:3]) or get(template, path[:5]):
            return None
        source = ("spec", *path[3:])
    else:
        return None
    value = get(template, source)
    return None if value in (None, "") else ImpliedValue(value, source)


def follow(before: Obj, after: Obj, *, is_pod: bool) -> Obj:
    """The template `after`, with the filled-in fields of `before` brought along."""
    old, new = before.get("spec") or {}, after.get("spec") or {}
    account = new.get("serviceAccountName")
    # The server would fill a removed name in again from its old alias.
    named = old.get("serviceAccountName") or account
    if old.get("serviceAccount") and named and new.get("serviceAccount") != account:
        after = put(after, ("spec", "serviceAccount"), account)
    if not is_pod:
        return after
    # Admission worked these out from the old class, and refuses values that the new class does not give.
    for source, fields in (
        ("priorityClassName", ("priority", "preemptionPolicy")),
        ("runtimeClassName", ("overhead",)),
    ):
        if old.get(source) != new.get(source):
            for field in fields:
                if old.get(field) == new.get(field):
                    after = put(after, ("spec", field), None)
    return _lower_implied_requests(before, after)


def _is_limit_ranges(pod: Obj, container: str, resource: str) -> bool:
    """Whether a LimitRange gave this request. It notes `cpu, memory request for container app; ...`."""
    text = str(dig(pod, "metadata", "annotations", "kubernetes.io/limit-ranger") or "")
    for part in text.removeprefix("LimitRanger plugin set: ").split("; "):
        resources, _, holder = part.partition(" request for ")
        if holder.rpartition(" ")[2] == container and resource in resources.split(", "):
            return True
    return False


def _lower_implied_requests(before: Obj, after: Obj) -> Obj:
    """Lower a request that admission filled in, from the limit or a LimitRange, to a lowered limit."""
    untouched = {id(container.get("resources")) for _, container in containers(before)}
    for field, container in containers(after):
        resources = container.get("resources")
        if not resources or id(resources) in untouched:
            continue
        for name, request in (dig(resources, "requests") or {}).items():
            limit = dig(resources, "limits", name)
            if limit is not None and limit != request and (millis(limit) or 0) < (millis(request) or 0):
                path = ("spec", field, Key(container["name"]), "resources")
                old = get(before, path)
                is_copy = millis(dig(old, "limits", name)) == millis(request)
                is_unchanged = millis(dig(old, "requests", name)) == millis(request)
                if is_unchanged and (is_copy or _is_limit_ranges(before, container["name"], name)):
                    after = put(after, (*path, "requests", name), limit)
    return after
