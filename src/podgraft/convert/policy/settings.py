"""A graft as the policy sees it: groups of settings, each for the pod or for some of its containers."""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from podgraft.convert.policy.marks import unmarked
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.graft.model import APP, ContainerEdit, Graft, NewContainer, OnConflict
from podgraft.kube.fields.paths import Key, Path, format_path, get, put
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Shape
from podgraft.kube.objects import Obj, dig

GRACE = ("spec", "terminationGracePeriodSeconds")


class CannotExportError(Exception):
    """No policy would give the same pods as this graft. `path` is in the pod template or the graft's spec."""

    def __init__(
        self, path: str, reason: str, fix: str = "deliver this graft with serve, apply or render"
    ) -> None:
        super().__init__(reason)
        self.path, self.fix = path, fix


class Assumption(StrEnum):
    """What the user may state of the cluster, since a policy cannot see it."""

    LIMITS_MET = "limits-met"
    CLASSES_EXIST = "classes-exist"
    NOT_IN_ENV_FROM = "not-in-env-from"


class Settings(NamedTuple):
    """What one part of a graft sets on the pod, or on each container that it names or adds."""

    container: ContainerEdit | NewContainer | None
    leaves: list[Leaf]
    are_defaults: bool = False

    @property
    def shape(self) -> Shape:
        return CONTAINER if self.container else TEMPLATE

    def under(self, *path: str) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf[0][: len(path)] == path]

    def other_side(self, path: Path) -> object:
        """The limit that goes with this request, or the reverse."""
        found = self.under("resources", "limits" if path[1] == "requests" else "requests", path[2])
        return found[0][1] if found else None

    def place(self, path: Path) -> str:
        """A leaf's path as findings spell it."""
        if container := self.container:
            name = container.name if isinstance(container, NewContainer) else container.pattern
            path = ("spec", container.field, Key(name), *path)
        return unmarked(format_path(path))


class PolicyGraft(NamedTuple):
    """A graft that a policy can express."""

    graft: Graft
    # What the names of its variables start with.
    name: str
    # In the order in which the engine makes their claims.
    settings: list[Settings]
    new_containers: tuple[NewContainer, ...]
    images: tuple[Obj, ...]
    assumed: Collection[Assumption]

    def leaves(self) -> Iterator[tuple[Settings, Leaf]]:
        return ((settings, leaf) for settings in self.settings for leaf in settings.leaves)

    def keeps(self, settings: Settings) -> bool:
        """Whether a value that the pod has stays."""
        return settings.are_defaults or self.graft.on_conflict is OnConflict.KEEP

    def yielding_to_env_from(self, settings: Settings) -> dict[str, Op]:
        """The variables that must not hide a value which the container has from `envFrom`."""
        if Assumption.NOT_IN_ENV_FROM in self.assumed:
            return {}
        variables = settings.under("env")
        return {str(path[1]): op for path, _, op in variables if op is Op.APPEND or self.keeps(settings)}


def built(leaves: Sequence[Leaf], shape: Shape, start: Any = None) -> Any:
    """The value that the leaves make where the pod has nothing, or only `start`."""
    for path, value, op in leaves:
        if op is Op.ENSURE and get(start, path, shape) is not None:
            continue
        if op is Op.APPEND:
            value = {"name": value["name"], "value": value["separator"].join(appended_tokens(value))}
        elif op is Op.NARROW:
            value = {"nodeSelectorTerms": [value]}
        start = put(start, path, value, shape) if path else value
    return start


def appended_tokens(variable: Obj) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, variable["append"].split(variable["separator"])))))


def foreign_volumes(exported: PolicyGraft, settings: Settings) -> set[str]:
    """The volumes that the settings mount, and that the pod must bring."""
    own = {path[2] for _, (path, _, _) in exported.leaves() if path[:2] == ("spec", "volumes")}
    return {value for path, value, _ in settings.under("volumeMounts") if path[2:] == ("name",)} - own


def is_always_there(edit: ContainerEdit | NewContainer | None) -> bool:
    """Whether every pod has a container that the edit is for."""
    return isinstance(edit, ContainerEdit) and (
        edit.pattern == APP or ((edit.field, edit.pattern) == ("containers", "*") and not edit.excepted)
    )


def label_values(leaf: Leaf) -> list[str]:
    """The texts in a leaf that must be valid as a label's value, and may have a placeholder."""
    path, value, _ = leaf
    if path[:2] in (("metadata", "labels"), ("spec", "nodeSelector")):
        return [value]
    if path[:2] != ("spec", "topologySpreadConstraints"):
        return []
    return (
        [value]
        if path[-2] == "matchLabels"
        else [*(dig(value, "labelSelector", "matchLabels") or {}).values()]
    )
