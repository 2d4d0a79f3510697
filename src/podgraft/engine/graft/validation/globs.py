"""Refusing a glob where podgraft takes a name literally. It would match nothing, and nobody would be told.

Globs are understood in `match`, and in the `name` and `except` of a container.
"""

from collections.abc import Iterator
from typing import Any

from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig

# The fields that say which entry of a list is meant.
_NAMING_FIELDS = ("name", "mountPath", "devicePath", "key", "ip", "topologyKey", "conditionType", "prefix")
WRITE_A_PREFIX = "write a prefix, or from: '*' for any registry"


def has_image_glob(image: str) -> bool:
    """Brackets are left out: they are part of a registry's IPv6 address."""
    return "*" in image or "?" in image


def check_stray_globs(spec: Obj) -> None:
    """Raise GraftError at the first one. The spec's types have been checked."""
    for path, name in _literal_names(spec):
        if isinstance(name, str) and ("*" in name or "?" in name):
            other = ", or pick entries with where" if path[1] == "remove" else ""
            raise GraftError(path, f"{name!r} is taken literally here, not as a glob: name each one{other}")
    for index, rule in enumerate(spec.get("images", ())):
        if rule["from"] != "*" and has_image_glob(rule["from"]):
            raise GraftError(("spec", "images", index, "from"), WRITE_A_PREFIX)


def _literal_names(spec: Obj) -> Iterator[tuple[Position, Any]]:
    yield from _removed_names(spec.get("remove"), ("spec", "remove"))
    for key in dig(spec, "match", "annotations") or ():
        yield ("spec", "match", "annotations", key), key
    for field in CONTAINER_LISTS:
        for index, edit in enumerate(dig(spec, "template", "spec", field) or ()):
            for place, variable in enumerate(edit.get("env", ())):
                yield ("spec", "template", "spec", field, index, "env", place, "name"), variable.get("name")
    for field in ("sidecars", "initContainers"):
        for index, container in enumerate(spec.get(field, ())):
            for part, key in (("inherit", "from"), ("position", "before"), ("position", "after")):
                yield ("spec", field, index, part, key), dig(container, part, key)


def _removed_names(value: Any, path: Position) -> Iterator[tuple[Position, Any]]:
    if isinstance(value, dict):
        is_container = len(path) == 5 and path[3] in CONTAINER_LISTS
        for key, child in value.items():
            if is_container and key in ("command", "args") and isinstance(child, list):
                # A value may well hold a star, as in `--origins=*`. A flag's name does not.
                for index, argument in enumerate(child):
                    if str(argument).startswith("-"):
                        yield (*path, key, index), str(argument).partition("=")[0]
            if is_container and key in ("name", "except", "command", "args"):
                continue
            yield (*path, key), key
            if key in _NAMING_FIELDS:
                yield (*path, key), child
            yield from _removed_names(child, (*path, key))
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield (*path, index), entry
            yield from _removed_names(entry, (*path, index))
