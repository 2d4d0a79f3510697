"""The annotation that marks classic sidecars, and holds all it takes to make them native again.

This is a stored format. Its version also covers the subcommands of `helper.sh`, which the pod's hooks call.
"""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from podgraft.kube.errors import InputError
from podgraft.kube.fields.shapes import CONTAINER
from podgraft.kube.fields.structure import FieldError, check_structure
from podgraft.kube.objects import Obj, dig

MARKER = "podgraft.dev/classic-sidecars"
VERSION = 1

LifecycleHook = Literal["postStart", "preStop"]


class Sidecar(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What one sidecar lost when it was lowered: its place among the init containers, and its hooks."""

    name: str
    # The init container that it stood ahead of. None means the end of the list.
    before: str | None = None
    # Its own hooks, where ours now stand and run them.
    hooks: dict[LifecycleHook, dict[str, Any]] = {}


class Marker(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """The content of the annotation."""

    version: int
    sidecars: list[Sidecar]
    apps: list[str]
    helper_image: str
    # Whether we set `shareProcessNamespace`.
    shared_processes: bool = False
    # What we set kubectl's default container to, and what it was before.
    default_container: tuple[str, str | None] | None = None


class _Header(Struct):
    """The annotation's version alone, read first so that a newer format is not taken for damage."""

    version: int


def read_marker(template: Obj | None) -> Marker | None:
    """Raises InputError for a marker that cannot be read. It is never guessed at."""
    text = dig(template, "metadata", "annotations", MARKER)
    if text is None:
        return None
    try:
        version = msgspec.json.decode(str(text), type=_Header).version
        if version != VERSION:
            raise InputError(
                f"the annotation {MARKER} has format {version}, and this podgraft reads {VERSION}: upgrade it"
            )
        marker = msgspec.json.decode(str(text), type=Marker)
        for sidecar in marker.sidecars:
            check_structure(sidecar.hooks, CONTAINER.child("lifecycle"), ("hooks",))
    except (msgspec.DecodeError, FieldError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"the annotation {MARKER} is damaged ({error}): restore it, or start from the original manifest"
        ) from error
    return marker


def write_marker(marker: Marker) -> str:
    # Sorted, since the API server reorders the keys of a hook. ASCII, so that no tool on the way mangles it.
    return json.dumps(msgspec.to_builtins(marker), separators=(",", ":"), sort_keys=True)
