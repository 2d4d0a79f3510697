"""A parsed Graft. `parse_graft` makes one, and does up front the work that every plan would repeat."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct

from podgraft.engine.graft.claims import GraftId, Leaf, Source
from podgraft.engine.graft.placeholders import fill, has_placeholders
from podgraft.engine.graft.rollout import RolloutSpec
from podgraft.kube.objects import Obj

__all__ = [
    "API_VERSION",
    "APP",
    "GRAFT_KINDS",
    "ContainerEdit",
    "FailurePolicy",
    "Fragment",
    "Graft",
    "GraftId",
    "GraftPrecedence",
    "Inherit",
    "Match",
    "NewContainer",
    "OnConflict",
    "SidecarMode",
    "Source",
    "TargetMode",
]

API_VERSION = "podgraft.dev/v1"
GRAFT_KINDS = ("Graft", "ClusterGraft")
# Stands for the default container wherever a container is named.
APP = "@app"


class OnConflict(StrEnum):
    OVERRIDE = "Override"
    KEEP = "Keep"
    FAIL = "Fail"


class SidecarMode(StrEnum):
    AUTO = "Auto"
    NATIVE = "Native"
    CLASSIC = "Classic"


class TargetMode(StrEnum):
    PODS = "Pods"
    WORKLOADS = "Workloads"
    ON_REQUEST = "OnRequest"


class FailurePolicy(StrEnum):
    IGNORE = "Ignore"
    FAIL = "Fail"


class Match(Struct, frozen=True, kw_only=True):
    """Every part that is given must hold. Names, namespaces and annotation values are globs."""

    kinds: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    selector: Obj | None = None
    annotations: Mapping[str, str] = {}
    os: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: Obj | None = None
    exclude_names: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()


class Fragment:
    """Part of a graft as leaves, worked out once unless they differ from object to object."""

    def __init__(self, raw: Any, flatten: Callable[[Any], list[Leaf]]) -> None:
        self._raw = raw
        self._flatten = flatten
        self._fixed = None if has_placeholders(raw) else flatten(raw)

    def leaves(self, values: Mapping[str, str]) -> list[Leaf]:
        return self._flatten(fill(self._raw, values)) if self._fixed is None else self._fixed


class ContainerEdit(Struct, frozen=True):
    """An entry of `containers` or `initContainers`, under `template` or `remove`."""

    field: str
    pattern: str
    excepted: tuple[str, ...]
    # None removes the container.
    body: Fragment | None
    removes: bool


class Inherit(Struct, frozen=True):
    fields: tuple[str, ...]
    source: str


class NewContainer(Struct, frozen=True):
    name: str
    image: str
    sidecar: bool
    position: str | Obj
    inherit: Inherit | None
    body: Fragment


class GraftPrecedence(Struct, frozen=True):
    """How a graft fares against the object and against other grafts."""

    id: GraftId
    priority: int = 0
    on_conflict: OnConflict = OnConflict.OVERRIDE
    # A ClusterGraft with `failurePolicy: Fail`, which no namespaced Graft may undo.
    enforced: bool = False

    def rank(self) -> tuple[int, bool, str, str]:
        """Sorts the winner first."""
        return -self.priority, not self.id.cluster, self.id.name, self.id.source


class Graft(GraftPrecedence, frozen=True, kw_only=True):
    namespace: str | None
    match: Match
    sidecar_mode: SidecarMode
    restart_on_config_change: bool
    target: TargetMode
    failure_policy: FailurePolicy
    # The document that this was parsed from.
    raw: Obj
    pod: Fragment
    edits: tuple[ContainerEdit, ...]
    new_containers: tuple[NewContainer, ...]
    images: tuple[Obj, ...]
    # The names after `$(podgraft.` that it uses.
    placeholders: tuple[str, ...]
    # How a change of it is delivered. `plan` reads neither.
    rollout: RolloutSpec = RolloutSpec()
    suspend: bool = False
    # It was read with `allow_unknown_fields`, so the plan does not hold it to the known fields and values.
    allows_unknown_fields: bool = False

    @property
    def name(self) -> str:
        return self.id.name

    @property
    def has_sidecars(self) -> bool:
        return any(container.sidecar for container in self.new_containers)

    @property
    def removes_containers(self) -> bool:
        return any(edit.body is None for edit in self.edits)
