"""Checking a Graft's spec. The first mistake is reported with its position, and a remedy if there is one."""

from collections.abc import Collection
from typing import Any

from podgraft.engine.graft import placeholders
from podgraft.engine.graft.model import APP
from podgraft.engine.graft.shape import GRAFT_TEMPLATE, spec_shape
from podgraft.engine.graft.validation.rules import GRAFT_RULES, GraftError, is_glob
from podgraft.kube.fields import structure
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import ANY, ATOMIC_ENTRY_KEYS, Form, Shape
from podgraft.kube.fields.structure import type_mismatch
from podgraft.kube.objects import CONTAINER_LISTS, Obj

MAX_DEPTH = 40
_POD_PARTS = ("template", "sidecars", "initContainers", "remove", "defaults")
# Fields that people bring along from elsewhere, and where they belong.
_MISPLACED = {
    "namespaces": "only a ClusterGraft can pick namespaces",
    "namespaceSelector": "only a ClusterGraft can pick namespaces",
    "ephemeralContainers": "ephemeral containers cannot be grafted",
    "matchLabels": "it belongs under match.selector",
    "containers": "containers are edited under template.spec.containers and added under sidecars",
    "env": "it belongs on a container, under template.spec.containers",
    "tolerations": "it belongs under template.spec",
    "volumes": "it belongs under template.spec",
}


def unknown(word: str, known: Collection[str], what: str) -> str:
    """As `structure.unknown`, and says where a field belongs that people often put in the wrong place."""
    if what == "field" and word in _MISPLACED and not structure.closest(word, known):
        return f"unknown field {word!r}: {_MISPLACED[word]}"
    return structure.unknown(word, known, what)


class SpecChecker:
    """Checks a spec's fields and types against the Graft format."""

    def __init__(self, *, allow_unknown_fields: bool, allow_unknown_values: bool) -> None:
        self._allow_unknown_fields = allow_unknown_fields
        self._allow_unknown_values = allow_unknown_values

    def check(self, spec: Obj, *, cluster: bool) -> None:
        self._value(spec, spec_shape(cluster=cluster), ("spec",))
        if "remove" in spec:
            self._removal(spec["remove"], GRAFT_TEMPLATE, ("spec", "remove"))

    def _value(self, value: Any, shape: Shape, path: Position) -> None:
        if value is None:
            raise GraftError(path, "null is not allowed: give a value, or list the field under spec.remove")
        if len(path) > MAX_DEPTH:
            raise GraftError(path[:4], f"nested more than {MAX_DEPTH} levels deep")
        if shape.form is Form.SCALAR and _is_dynamic(value):
            # Its type and its choices are checked once it is filled in.
            _check_text(value, path)
            return
        if reason := type_mismatch(value, shape):
            raise GraftError(path, reason)
        if isinstance(value, dict):
            self._mapping(value, shape, path)
        elif isinstance(value, list):
            self._entries(value, shape, path)
        elif isinstance(value, str):
            _check_text(value, path)
            if shape.choices and value not in shape.choices and not self._may_be_unlisted(value, path):
                raise GraftError(path, unknown(value, shape.choices, "value"))

    def _may_be_unlisted(self, value: str, path: Position) -> bool:
        """In a pod, an empty value often means the default, and the plan judges one that is filled in."""
        if path[1] not in _POD_PARTS:
            return False
        is_empty_field = not value and isinstance(path[-1], str)
        return self._allow_unknown_values or is_empty_field or placeholders.has_placeholders(value)

    def _mapping(self, value: Obj, shape: Shape, path: Position) -> None:
        for key, child in value.items():
            self._key(key, shape, path)
            self._value(child, shape.child(key), (*path, key))
        chosen = [key for key in value if key in shape.one_of]
        if len(chosen) > 1:
            raise GraftError((*path, chosen[1]), f"give only one of {' and '.join(chosen)}")
        if rule := GRAFT_RULES.get(shape.name):
            _require(value, shape.required, path)
            rule(value, path)

    def _key(self, key: Any, shape: Shape, path: Position) -> None:
        if not isinstance(key, str):
            raise GraftError(path, f"the key {key!r} must be text")
        if key.startswith("$") and not key.startswith("$("):
            raise GraftError((*path, key), f"{key} is a strategic merge directive: use spec.remove instead")
        _check_text(key, (*path, key))
        if shape.form is Form.STRUCT and key not in shape.fields:
            in_pod = (
                len(path) > 2 and path[1] in _POD_PARTS and shape.name not in ("Inherit", "GraftMetadata")
            )
            if not (in_pod and self._allow_unknown_fields and key != "ephemeralContainers"):
                raise GraftError((*path, key), unknown(key, shape.fields, "field"))

    def _entries(self, entries: list[Any], shape: Shape, path: Position) -> None:
        seen = set()
        for index, entry in enumerate(entries):
            if _is_picked(entry, shape):
                for key in [key for key in entry if key != "where"]:
                    self._key(key, shape.item, (*path, index))
                    self._value(entry[key], shape.item.child(key), (*path, index, key))
                continue
            self._value(entry, shape.item, (*path, index))
            # Two edits may well name the same containers, and a variable may take two appends.
            if not shape.keys or shape.item.name == "ContainerEdit" or "append" in entry:
                continue
            if shape.item.name in ATOMIC_ENTRY_KEYS:
                continue
            _require_identity(entry, shape, (*path, index))
            if (key := identity(entry, shape)) in seen:
                raise GraftError((*path, index), f"{key} is listed twice")
            seen.add(key)

    def _removal(self, value: Any, shape: Shape, path: Position) -> None:
        if value is True:
            if len(path) == 3 or path[-1] in CONTAINER_LISTS:
                raise GraftError(path, "too much to remove: name the fields, or the containers")
        elif isinstance(value, dict) and shape.form is not Form.LIST and not shape.whole:
            for key, child in value.items():
                self._key(key, shape, path)
                self._removal(child, shape.child(key), (*path, key))
        elif isinstance(value, list) and shape.form in (Form.LIST, Form.ANY) and not shape.whole:
            for index, entry in enumerate(value):
                self._removed_entry(entry, shape, (*path, index))
        else:
            other = ", or list the entries to remove" if shape.form is Form.LIST and not shape.whole else ""
            raise GraftError(path, f"under remove, write true here{other}")

    def _removed_entry(self, entry: Any, shape: Shape, path: Position) -> None:
        if _is_picked(entry, shape):
            if fields := {key: child for key, child in entry.items() if key != "where"}:
                self._removal(fields, shape.item, path)
            return
        is_atomic = shape.item.name in ATOMIC_ENTRY_KEYS
        if not shape.keys or not isinstance(entry, dict) or is_atomic:
            self._value(entry, shape.item, path)
            return
        is_container = shape.item.name == "ContainerEdit"
        _require_identity(entry, shape, path)
        for key, child in entry.items():
            self._key(key, shape.item, path)
            if key in shape.keys or (is_container and key in ("except", "where")):
                self._value(child, shape.item.child(key), (*path, key))
            elif is_container and key in ("command", "args") and isinstance(child, list):
                self._entries(child, shape.item.child(key), (*path, key))
            elif (
                shape.item.whole
                or shape.item.name == "GraftEnvVar"
                or not isinstance(child, bool | dict | list)
            ):
                raise GraftError((*path, key), f"name an entry to remove by {', '.join(shape.keys)} alone")
            else:
                self._removal(child, ANY if key == "appendArgs" else shape.item.child(key), (*path, key))
        if is_container and entry.keys() <= {"name", "except", "where"} and entry["name"] == APP:
            raise GraftError(path, f"{APP} cannot be removed: another container would take its place")
        if is_container and "except" in entry and not is_glob(entry["name"]):
            raise GraftError((*path, "except"), "except goes with a glob, such as name: '*'")


def _is_dynamic(value: Any) -> bool:
    return isinstance(value, str) and any(map(placeholders.is_dynamic, placeholders.names_in(value)))


def _is_picked(entry: Any, shape: Shape) -> bool:
    """Whether `where` stands in for the identity of a list entry."""
    return isinstance(entry, dict) and "where" in entry and shape.item.name != "ContainerEdit"


def _require(value: Obj, fields: tuple[str, ...], path: Position) -> None:
    for field in fields:
        if not value.get(field):
            raise GraftError(path, f"{field} is required")


def _require_identity(entry: Obj, shape: Shape, path: Position) -> None:
    if not shape.item.whole:
        _require(entry, tuple(key for key in shape.keys if key != "protocol"), path)


def _check_text(text: str, path: Position) -> None:
    for name in placeholders.names_in(text):
        if name not in placeholders.NAMES and not placeholders.is_dynamic(name):
            raise GraftError(path, unknown(name, placeholders.NAMES, "placeholder"))
        if path[1] == "match":
            raise GraftError(path, "placeholders are not filled in under match")
        inside = path[2:] if path[1] in ("sidecars", "initContainers") else ()
        if path[1] in ("template", "remove", "defaults") and len(path) > 3 and path[3] in CONTAINER_LISTS:
            inside = path[4:]
        if name == "container" and (not inside or inside[1] in ("name", "except", "position", "inherit")):
            raise GraftError(path, "$(podgraft.container) can stand only in a container's settings")
