"""Turning what a checked spec does to a pod into the fragments that the merge works with."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from podgraft.engine.graft.claims import Leaf, Op, default_leaves, removed_leaves, wanted_leaves
from podgraft.engine.graft.model import (
    APP,
    ContainerEdit,
    Fragment,
    GraftParts,
    Inherit,
    NewContainer,
    SidecarMode,
)
from podgraft.engine.graft.placeholders import names_in
from podgraft.engine.graft.shape import TEMPLATE_PARTS
from podgraft.kube.fields.paths import Path
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Shape
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.pod.arguments import ARGUMENT_LISTS, joined_flags

# How each part of a spec that is shaped like a template becomes leaves.
LEAVES_OF: dict[str, Callable[[Any, Shape, Path], Iterable[Leaf]]] = {
    "template": wanted_leaves,
    "remove": removed_leaves,
    "defaults": default_leaves,
}


def parts_of(spec: Obj) -> GraftParts:
    plain = spec.get("sidecarMode") == SidecarMode.PLAIN
    return GraftParts(
        pod=Fragment({part: _without_containers(spec.get(part, {})) for part in TEMPLATE_PARTS}, _pod_leaves),
        edits=tuple(edit for part in TEMPLATE_PARTS for edit in _edits(spec.get(part, {}), part)),
        # One-shot containers first: a sidecar more often needs what they prepare than the other way round.
        new_containers=(
            *(_new_container(new, sidecar=False, plain=False) for new in spec.get("initContainers", ())),
            *(_new_container(new, sidecar=True, plain=plain) for new in spec.get("sidecars", ())),
        ),
        images=tuple(sorted(spec.get("images", ()), key=lambda rule: -len(rule["from"]))),
        placeholders=tuple(sorted(set(names_in(repr(spec))))),
    )


def _omit(mapping: Obj, *keys: str) -> Obj:
    return {key: value for key, value in mapping.items() if key not in keys}


def _without_containers(template: Obj) -> Obj:
    spec = _omit(template.get("spec", {}), *CONTAINER_LISTS)
    return {**_omit(template, "spec"), **({"spec": spec} if spec else {})}


def _pod_leaves(parts: Obj) -> list[Leaf]:
    return [leaf for part, value in parts.items() for leaf in LEAVES_OF[part](value, TEMPLATE, ())]


def _container_leaves(part: str, body: Obj) -> list[Leaf]:
    if part == "remove":
        listed = [field for field in ARGUMENT_LISTS if isinstance(body.get(field), list)]
        return [*removed_leaves(_omit(body, *listed), CONTAINER), *_removed_arguments(body, listed)]
    leaves = list(LEAVES_OF[part](_omit(body, "appendArgs", "setArgs"), CONTAINER, ()))
    if body.get("appendArgs"):
        leaves.append((("args",), body["appendArgs"], Op.APPEND_ARGS))
    return leaves + [(("args",), {"argument": flag}, Op.SET_ARG) for flag in body.get("setArgs", ())]


def _removed_arguments(body: Obj, fields: list[str]) -> Iterator[Leaf]:
    for field in fields:
        for argument in joined_flags(body[field]):
            yield (field,), {"argument": argument}, Op.REMOVE_ARG


def _edits(template: Obj, part: str) -> Iterator[ContainerEdit]:
    for field in CONTAINER_LISTS:
        for edit in dig(template, "spec", field) or ():
            body = _omit(edit, "name", "except", "where")
            fragment = (
                None if part == "remove" and not body else Fragment(body, partial(_container_leaves, part))
            )
            yield ContainerEdit(
                field, edit["name"], tuple(edit.get("except", ())), fragment, part, edit.get("where")
            )


def _new_container(container: Obj, *, sidecar: bool, plain: bool) -> NewContainer:
    inherit = container.get("inherit", {})
    fields = tuple(field for field in ("env", "envFrom", "volumeMounts") if inherit.get(field))
    body = _omit(container, "name", "inherit", "position")
    if plain:
        body = _omit(body, "restartPolicy")
    elif sidecar:
        body = {"image": body["image"], "restartPolicy": "Always", **body}
    return NewContainer(
        container["name"],
        container["image"],
        sidecar,
        container.get("position", "last"),
        Inherit(fields, inherit.get("from", APP)) if fields else None,
        Fragment(body, partial(_container_leaves, "template")),
        "containers" if plain else "initContainers",
    )
