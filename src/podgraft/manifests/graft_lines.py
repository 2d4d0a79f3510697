"""Finds the line of a graft's file that brought about a fault in a pod."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from podgraft.kube.fields.paths import Position, position_of
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE
from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import Located


def line_of(graft: Located, path: str) -> str:
    """`file:line` of what the graft says nearest to `path`, in the pod template or in the graft's spec."""
    _, position = max(_candidates(graft.object.get("spec", {}), path), key=lambda found: found[0])
    place = graft.locate(("spec", *position), key=True)
    return f"{place.file}:{place.line}"


def _candidates(spec: Obj, path: str) -> Iterator[tuple[int, Position]]:
    """Positions in the spec, each with how many steps of the path it shares."""
    yield 0, ()
    steps = path.split(".")
    if dig(spec, *steps) is not None:
        yield len(steps), tuple(steps)
    inside = re.fullmatch(r"spec\.(\w*[cC]ontainers)\[([^]]*)\]\.?(.*)", path)
    for part in ("template", "defaults", "remove"):
        position = position_of(spec.get(part), path, TEMPLATE)
        if position:
            yield len(position), (part, *position)
        for index, edit in enumerate(dig(spec, part, "spec", inside[1]) or ()) if inside else ():
            pattern = edit.get("name", "*")
            if inside and (pattern.startswith("@") or fnmatchcase(inside[2], pattern)):
                position = position_of(edit, inside[3], CONTAINER)
                yield 3 + len(position), (part, "spec", inside[1], index, *position)
    for part in ("sidecars", "initContainers"):
        for index, container in enumerate(spec.get(part, ())):
            if inside and container["name"] == inside[2]:
                position = position_of(container, inside[3], CONTAINER)
                yield 4 + len(position), (part, index, *position)
