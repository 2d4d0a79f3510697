"""The rules for `defaults`, `setArgs`, images and plain sidecars, checked on a spec whose types are right."""

from collections.abc import Iterator

from podgraft.engine.graft.model import SidecarMode
from podgraft.engine.graft.placeholders import expression_number, has_placeholders
from podgraft.engine.graft.validation.globs import WRITE_A_PREFIX, has_image_glob
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import CONTAINER_LISTS, DEFAULT_CONTAINER, Obj, dig
from podgraft.kube.pod.arguments import read_argument

_NO_GLOBS = "this is no glob: to move the images of every registry, write from: '*' under images"


def check_edits(spec: Obj) -> None:
    """Raises GraftError at the first mistake."""
    for path, container in _containers(spec):
        if has_image_glob(container.get("image", "")):
            raise GraftError((*path, "image"), _NO_GLOBS)
        if "setArgs" in container:
            _check_flags(container["setArgs"], (*path, "setArgs"))
        if path[1] == "defaults":
            _check_default_container(container, path)
        elif (
            path[1] == "sidecars"
            and spec.get("sidecarMode") == SidecarMode.PLAIN
            and "restartPolicy" in container
        ):
            raise GraftError(
                (*path, "restartPolicy"), "a plain sidecar restarts as the pod says: leave it out"
            )
    for index, rule in enumerate(spec.get("images", ())):
        if has_image_glob(rule["to"]) and (rule["from"] == "*" or not has_image_glob(rule["from"])):
            raise GraftError(("spec", "images", index, "to"), WRITE_A_PREFIX)
    if "defaults" in spec:
        _check_defaults(spec["defaults"])


def _containers(spec: Obj) -> Iterator[tuple[Position, Obj]]:
    lists: list[tuple[str, ...]] = [
        (part, "spec", f) for part in ("template", "defaults") for f in CONTAINER_LISTS
    ]
    for steps in (*lists, ("sidecars",), ("initContainers",)):
        for index, container in enumerate(dig(spec, *steps) or ()):
            yield ("spec", *steps, index), container


def _check_flags(flags: list[str], path: Position) -> None:
    seen = set()
    for index, text in enumerate(flags):
        if isinstance(text, str) and expression_number(text) is not None:
            continue
        flag = read_argument(text).flag if isinstance(text, str) else None
        if flag is None:
            raise GraftError((*path, index), "write each as --flag=value, or as --flag for a switch")
        if has_placeholders(flag):
            raise GraftError((*path, index), "a placeholder can stand in the flag's value, not in its name")
        if flag in seen:
            raise GraftError((*path, index), f"{text.partition('=')[0]} is listed twice")
        seen.add(flag)


def _check_default_container(container: Obj, path: Position) -> None:
    for field in ("appendArgs", "setArgs"):
        if field in container:
            raise GraftError(
                (*path, field), "it goes under template: with onConflict: Keep, it keeps a value"
            )
    for index, variable in enumerate(container.get("env", ())):
        if "append" in variable:
            raise GraftError((*path, "env", index, "append"), "it goes under template: a default is a value")


def _check_defaults(defaults: Obj) -> None:
    """Defaults are written last, so they cannot hold what other parts of the plan depend on."""
    if DEFAULT_CONTAINER in (dig(defaults, "metadata", "annotations") or ()):
        path = ("spec", "defaults", "metadata", "annotations", DEFAULT_CONTAINER)
        raise GraftError(path, "it decides which container is @app, so it goes under template")
    for index, volume in enumerate(dig(defaults, "spec", "volumes") or ()):
        if "reference" in volume.get("image", ()):
            position = ("spec", "defaults", "spec", "volumes", index, "image")
            raise GraftError(position, "image rules would miss it, so it goes under template")
