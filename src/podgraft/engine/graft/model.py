"""A Graft as the engine uses it. `parse_graft` makes one, doing once what every plan would repeat."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec import Struct

from podgraft.engine.graft.claims import GraftId, Leaf, Source
from podgraft.engine.graft.placeholders import fill, has_placeholders
from podgraft.engine.graft.rollout import RolloutSpec
from podgraft.kube.objects import Obj

if TYPE_CHECKING:
    from podgraft.engine.graft.cel.expressions import Expression
    from podgraft.engine.graft.param_values import ParamUse
    from podgraft.engine.graft.params import Param

__all__ = [
    "API_VERSION",
    "APP",
    "GRAFT_KINDS",
    "SIDECARS",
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
# The long-running containers among `initContainers`.
SIDECARS = "@sidecars"
# The containers that classic sidecars bring along. No graft may use these names.
HELPER_CONTAINERS = ("podgraft-helper", "podgraft-watcher")


class OnConflict(StrEnum):
    """What to do where the object has another value than the graft."""

    OVERRIDE = "Override"
    KEEP = "Keep"
    FAIL = "Fail"


class SidecarMode(StrEnum):
    """The form in which sidecars are added. docs/sidecars.md compares them."""

    AUTO = "Auto"
    NATIVE = "Native"
    CLASSIC = "Classic"
    PLAIN = "Plain"


class TargetMode(StrEnum):
    """What `serve` edits: new pods, the templates of workloads, or nothing unless it is asked."""

    PODS = "Pods"
    WORKLOADS = "Workloads"
    ON_REQUEST = "OnRequest"


class FailurePolicy(StrEnum):
    """Whether a pod that cannot get the graft is admitted without it, or refused."""

    IGNORE = "Ignore"
    FAIL = "Fail"


class Match(Struct, frozen=True, kw_only=True):
    """Which workloads a graft reaches, as far as their names, labels and annotations tell.

    Every part that is given must hold. Names, namespaces and annotation values are globs.
    """

    kinds: tuple[str, ...] = ()
    # Another project's kind, and a path to its pod templates.
    templates: tuple[tuple[str, str], ...] = ()
    names: tuple[str, ...] = ()
    selector: Obj | None = None
    annotations: Mapping[str, str] = {}
    os: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: Obj | None = None
    exclude_names: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()


class Fragment:
    """A part of a graft, with the leaves that it flattens into. Without placeholders, that is done once."""

    def __init__(self, raw: Any, flatten: Callable[[Any], list[Leaf]]) -> None:
        self.raw = raw
        self.flatten = flatten
        self._fixed = None if has_placeholders(raw) else flatten(raw)

    @staticmethod
    def of_leaves(leaves: list[Leaf]) -> "Fragment":
        """A fragment in which nothing is left to fill in."""
        return Fragment(None, lambda _: leaves)

    def leaves(self, values: Mapping[str, str]) -> list[Leaf]:
        return self.flatten(fill(self.raw, values)) if self._fixed is None else self._fixed


class ContainerEdit(Struct, frozen=True):
    """An entry of `containers` or `initContainers`, which changes or removes containers that are there."""

    field: str
    pattern: str
    excepted: tuple[str, ...]
    # None removes the container.
    body: Fragment | None
    # "template", "remove" or "defaults"
    part: str
    # The placeholder of its `where`. Once that is evaluated, there is one edit for each container: `only`.
    where: str | None = None
    only: str | None = None

    @property
    def removes(self) -> bool:
        return self.part == "remove"


class Inherit(Struct, frozen=True):
    """Which lists a new container copies, and from which container."""

    fields: tuple[str, ...]
    source: str


class NewContainer(Struct, frozen=True):
    """An entry of `sidecars` or `initContainers`, which adds a container."""

    name: str
    image: str
    sidecar: bool
    position: str | Obj
    inherit: Inherit | None
    body: Fragment
    # The pod's list that it goes into. Only a plain sidecar goes into `containers`.
    field: str = "initContainers"


class GraftParts(TypedDict):
    """The fields of a Graft that say what it does to a pod."""

    pod: Fragment
    edits: tuple[ContainerEdit, ...]
    new_containers: tuple[NewContainer, ...]
    images: tuple[Obj, ...]
    placeholders: tuple[str, ...]


class DynamicSpec(Struct, frozen=True, eq=False):
    """A graft's params and expressions, which `engine/binding` fills in for each object."""

    # With a numbered placeholder where each of `expressions` stood.
    spec: Obj
    params: "tuple[Param, ...]"
    uses: "tuple[ParamUse, ...]"
    when: "Expression | None"
    expressions: "tuple[Expression, ...]"
    # Raises GraftError for a spec that is not valid once it is filled in.
    check: Callable[[Obj], None]
    # The parts for the params' values that were seen last.
    filled: dict[tuple[str, ...], GraftParts] = {}

    @property
    def uses_cel(self) -> bool:
        return bool(self.when or self.expressions)

    def may_read(self, *path: str) -> bool:
        """Whether an expression can depend on what is at `path`, which starts with a variable's name."""
        return any(each and each.may_read(*path) for each in (self.when, *self.expressions))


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
    """A checked Graft or ClusterGraft, ready to be planned with."""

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
    # None for a graft without params or CEL.
    dynamic: DynamicSpec | None = None
    # How a change of it is delivered. `plan` reads neither.
    rollout: RolloutSpec = RolloutSpec()
    suspend: bool = False
    # It was read with `allow_unknown_fields`, so the plan does not hold it to the known fields and values.
    allows_unknown_fields: bool = False
    # For a stored graft that is still used: the mistake for which a new one would be refused.
    tolerated: str = ""
    # For a graft from a file: gives the `file:line` that says most about a path in the pod template.
    line_of: Callable[[str], str] | None = None

    @property
    def name(self) -> str:
        return self.id.name

    @property
    def has_sidecars(self) -> bool:
        """Whether it adds a sidecar that is native or classic, as the cluster allows."""
        return any(new.sidecar and new.field == "initContainers" for new in self.new_containers)

    @property
    def reads_namespace(self) -> bool:
        """Whether a param or an expression looks at the namespace's labels or annotations."""
        return self.dynamic is not None and (
            any("Namespace" in param.sources for param in self.dynamic.params)
            or any(self.dynamic.may_read("namespaceObject", "metadata", f) for f in ("labels", "annotations"))
        )

    @property
    def removes_containers(self) -> bool:
        return any(edit.body is None for edit in self.edits)
