"""Fields that the API server filled in from another, and that must follow when that other one changes."""

from podgraft.kube.objects import Obj, containers, dig
from podgraft.kube.paths import Key, get, put
from podgraft.kube.quantities import millis


def follow(before: Obj, after: Obj, *, is_pod: bool) -> Obj:
    """The template `after`, with the filled-in fields of `before` brought along."""
    old, new = before.get("spec") or {}, after.get("spec") or {}
    account = new.get("serviceAccountName")
    # The server would fill a removed name in again from its old alias.
    if old.get("serviceAccount") and old.get("serviceAccountName") and new.get("serviceAccount") != account:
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


def _lower_implied_requests(before: Obj, after: Obj) -> Obj:
    """A Pod's request may be a mere copy of its limit. Left above a lowered limit, it would be invalid."""
    untouched = [container.get("resources") for _, container in containers(before)]
    for field, container in containers(after):
        resources = container.get("resources")
        if not resources or any(resources is old for old in untouched):
            continue
        for name, request in (dig(resources, "requests") or {}).items():
            limit = dig(resources, "limits", name)
            if limit is not None and limit != request and (millis(limit) or 0) < (millis(request) or 0):
                path = ("spec", field, Key(container["name"]), "resources")
                old = get(before, path)
                if millis(dig(old, "limits", name)) == millis(dig(old, "requests", name)) == millis(request):
                    after = put(after, (*path, "requests", name), limit)
    return after
