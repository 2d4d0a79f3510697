"""Rebuilds the part of a pod spec that one side of a diff shows, as a mapping for `kube.fields.diff`."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from podgraft.kube.fields.shapes import ANY, POD_SPEC, Form, Shape
from podgraft.kube.objects import Obj

# A key that marks a mapping of which some fields are not shown.
PARTLY_HIDDEN = "..."
# Starts the made-up identity of a list entry whose own is not shown. It is the same on both sides.
UNNAMED = "?"
MAX_DEPTH = 40
# In lines of JSON: a variable's three fields and its braces.
_SHORTEST_ENTRY = 5
# Go's own type keeps these fields of the spec in its security context.
HOST_SETTINGS = ("HostNetwork", "HostPID", "HostIPC", "HostUsers", "ShareProcessNamespace")
# Go structs that the API's JSON folds into their parent.
_INLINE = ("LocalObjectReference", "ProbeHandler", "VolumeSource")

# The fields from the spec to a mapping or list. None is a list's entry.
Way = tuple[str | None, ...]


class Truncated(str):
    """A long string of which the text shows only the start."""


class Sides(NamedTuple):
    """The old and the new spec as far as a diff shows them, and what is uncertain about them."""

    old: Obj
    new: Obj
    cut_short: bool
    # A long value that differs, or that moved, is shown only in part.
    abridged: bool = False
    # Fields of the two specs that stand for one of several, since the text does not tell which.
    guessed: frozenset[str] = frozenset()
    # Fields inside which the last hunk ends. Nothing shows whether another hunk was cut off.
    last_open: frozenset[str] = frozenset()


class _Frame(NamedTuple):
    """A mapping or list that has been opened and not yet closed."""

    value: Any
    shape: Shape
    field: str | None


@cache
def _fields_by_lower_case(shape: Shape) -> dict[str, str]:
    return {field.lower(): field for field in shape.fields}


@lru_cache(maxsize=4096)
def field_of(shape: Shape, key: str) -> str:
    """The API's name for a field that Go's own types spell `key`."""
    if shape.form is Form.MAP:
        return key
    return _fields_by_lower_case(shape).get(key.lower()) or key[:1].lower() + key[1:]


class PartialSpec:
    """Builds a spec from the brackets and values of a diff, which a parser passes in the text's order."""

    def __init__(self) -> None:
        self.spec: Obj = {}
        self._frames = [_Frame(self.spec, POD_SPEC, None)]

    @property
    def way(self) -> Way:
        """The fields that lead to the mapping or list that is open."""
        return tuple(frame.field for frame in self._frames[1:])

    def open(self, key: str | None) -> None:
        parent = self._frames[-1]
        if key in _INLINE and isinstance(parent.value, dict):
            self._frames.append(parent)
            return
        field = None if key is None else field_of(parent.shape, key)
        shape = parent.shape.child(field or 0) if len(self._frames) < MAX_DEPTH else ANY
        value: Any = [] if shape.form is Form.LIST else {}
        if len(self._frames) < MAX_DEPTH:
            self.put(key, value)
        self._frames.append(_Frame(value, shape, field))

    def close(self) -> None:
        if len(self._frames) > 1:
            self._frames.pop()

    def put(self, key: str | None, value: Any) -> None:
        holder, shape, _ = self._frames[-1]
        if key in HOST_SETTINGS and shape.name == "PodSecurityContext":
            self.spec[field_of(POD_SPEC, key)] = value
        elif isinstance(holder, list):
            holder.append(value)
        else:
            holder[str(len(holder)) if key is None else field_of(shape, key)] = value

    def hide(self, serial: int) -> None:
        """Something is not shown here. `serial` names this place of the text, on both sides alike."""
        holder, shape, _ = self._frames[-1]
        if isinstance(holder, list):
            holder.append({} if shape.item.form is Form.STRUCT else PARTLY_HIDDEN)
            holder, entries = holder[-1], shape
        else:
            entries = self._frames[-2].shape if len(self._frames) > 1 else ANY
        if isinstance(holder, dict):
            holder[PARTLY_HIDDEN] = serial if shape.form is Form.SCALAR else True
            if entries.keys and entries.item.fields[entries.keys[0]].form is Form.SCALAR:
                holder.setdefault(entries.keys[0], f"{UNNAMED}{serial}")

    def move_to(self, way: Way, shared: int, serial: int, hidden_lines: int = 0) -> None:
        """Skip hidden text, to the end of `way`. Its first `shared` steps are composites that are open."""
        brackets = len(self.way) + len(way) - 2 * shared
        while len(self._frames) > shared + 1:
            self._hide_fields(serial)
            self.close()
        if shared and hidden_lines:
            # A short gap inside one entry may hold its name.
            self._hide_fields(serial)
        if self._frames[-1].shape.keys and hidden_lines - brackets >= _SHORTEST_ENTRY:
            self.hide(-serial)
        for step in way[shared:]:
            holder, shape, _ = self._frames[-1]
            if step and isinstance(holder, dict) and isinstance(holder.get(step), list | dict):
                self._frames.append(_Frame(holder[step], shape.child(step), step))
            else:
                self.open(step)
            self._hide_fields(serial)

    def _hide_fields(self, serial: int) -> None:
        if isinstance(self._frames[-1].value, dict):
            self.hide(serial)
