"""Keeps what an already lowered template has, when it is lowered again.

The API server's defaults, other webhooks and other releases of podgraft may all have changed that template.
Undoing their changes would restart pods for nothing, or make two webhooks revert each other.
"""

from collections.abc import Collection, Mapping

from podgraft.engine.classic import helper
from podgraft.engine.classic.layout import Layout, names_of
from podgraft.engine.classic.lifting import wrapper_span
from podgraft.kube.fields.compare import identities, same
from podgraft.kube.fields.lists import insert_in_order
from podgraft.kube.fields.paths import Key, get, put
from podgraft.kube.fields.shapes import CONTAINER, POD_SPEC, Shape
from podgraft.kube.objects import CONTAINER_LISTS, Obj, containers

_SCRIPT = ("spec", "initContainers", Key(helper.HELPER), "args")


def settle(fresh: Obj, before: Obj, earlier_helpers: Mapping[str, Obj], layout: Layout) -> Obj:
    """`fresh`, with the order and the outside edits of `before`, or `before` itself if the two are equal.

    `earlier_helpers` are the helper containers as we would write them for `before`.
    """
    old_spec, spec = before.get("spec") or {}, {**fresh["spec"]}
    present = {container["name"]: container for _, container in containers(before)}
    for field in CONTAINER_LISTS:
        if spec.get(field):
            spec[field] = [_container(c, present.get(c["name"]), earlier_helpers) for c in spec[field]]
    for field in ("initContainers", "volumes"):
        if spec.get(field):
            spec[field] = _in_old_places(
                spec[field], old_spec.get(field), [helper.HELPER], POD_SPEC.child(field)
            )
    ours = [*names_of(layout.sidecars), helper.WATCHER]
    kept = _in_old_places(spec["containers"], old_spec.get("containers"), ours, POD_SPEC.child("containers"))
    if _starts_in_order(names_of(kept), fresh, layout):
        spec["containers"] = kept
    result = {**fresh, "spec": spec}
    if same(result, before):
        return before
    # The pods are replaced anyway, so they may as well get this release's script.
    script = get(fresh, _SCRIPT)
    return put(result, _SCRIPT, script) if script and get(result, _SCRIPT) != script else result


def _container(fresh: Obj, old: Obj | None, earlier_helpers: Mapping[str, Obj]) -> Obj:
    if old is None:
        return fresh
    if earlier := earlier_helpers.get(fresh["name"]):
        changed = [field for field in earlier | fresh if earlier.get(field) != fresh.get(field)]
        if fresh["name"] == helper.WATCHER and not _runs(old, fresh["command"]):
            changed += ["command", "args"]
        merged = old | {field: fresh.get(field) for field in changed}
        return {field: value for field, value in merged.items() if value is not None}
    if mounts := fresh.get("volumeMounts"):
        ours = [mount["mountPath"] for mount in mounts if mount.get("name") == helper.HELPER]
        mounts = _in_old_places(mounts, old.get("volumeMounts"), ours, CONTAINER.child("volumeMounts"))
        fresh = {**fresh, "volumeMounts": mounts}
    return _with_wrapper_in_old_place(fresh, old)


def _runs(container: Obj, command: list[str]) -> bool:
    """Whether the container ends up running this command, perhaps inside another webhook's wrapper."""
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    return words[-len(command) :] == command


def _with_wrapper_in_old_place(fresh: Obj, old: Obj) -> Obj:
    """Put our command wrapper where `old` has it, so that another webhook's wrapper stays outside ours."""
    if span := wrapper_span(fresh, "command"):
        wrapper, bare = fresh["command"][span], {**fresh, "command": fresh["command"][span.stop :]}
        for field in ("command", "args"):
            words = bare.get(field) or []
            if (place := wrapper_span(old, field)) and words == old[field][: place.start] + old[field][
                place.stop :
            ]:
                return {**bare, field: words[: place.start] + wrapper + words[place.start :]}
    return fresh


def _in_old_places(
    entries: list[Obj], old: list[Obj] | None, ours: Collection[str], shape: Shape
) -> list[Obj]:
    """`entries`, with each of ours that `old` has too behind the entries that it followed there."""
    old_keys, keys = identities(old or [], shape), identities(entries, shape)
    listed = list(zip(keys, entries, strict=True))
    moved = {key: entry for key, entry in listed if key in ours and key in old_keys}
    return insert_in_order([entry for key, entry in listed if key not in moved], moved, old_keys, shape)


def _starts_in_order(order: list[str], fresh: Obj, layout: Layout) -> bool:
    """Whether the containers that we arranged still stand in our order. Newcomers may stand anywhere."""
    arranged = {*names_of(layout.sidecars), *names_of(layout.apps), helper.WATCHER}
    wanted = names_of(fresh["spec"]["containers"])
    return [name for name in order if name in arranged] == [name for name in wanted if name in arranged]
