"""Working out once what a graft adds, and checking it once, so that each plan need not."""

from collections.abc import Collection, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from podgraft.engine.graft.claims import Claim, Leaf, Op
from podgraft.engine.graft.model import ContainerEdit, Fragment, Graft, NewContainer, SidecarMode
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.limits import size_of
from podgraft.engine.merge.additive import with_tokens
from podgraft.engine.merge.ordering import name_first
from podgraft.kube.fields.paths import Key, Path, get, put
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Shape
from podgraft.kube.objects import DEFAULT_CONTAINER, Obj, dig
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation import value_faults

# The lists and maps that can be added to. No rule of the API server ties their entries to other fields,
# apart from those in `kube.validation.relations`, which run for each pod.
_OF_THE_POD = {
    "metadata": ("labels", "annotations"),
    "spec": ("tolerations", "volumes", "imagePullSecrets", "nodeSelector"),
}
_OF_A_CONTAINER = ("env", "envFrom", "volumeMounts")
# Those rules have nothing to say of these, in the pod or in a container that is added to it.
_STANDING_ALONE = frozenset(
    {
        "tolerations",
        "imagePullSecrets",
        "nodeSelector",
        "envFrom",
        "image",
        "imagePullPolicy",
        "command",
        "args",
        "restartPolicy",
    }
)
_ANY_CONTAINER = {"name": "any", "image": "any"}
_ANY_TEMPLATE: Obj = {"metadata": {}, "spec": {"containers": [_ANY_CONTAINER]}}
# A graft that is larger is left to the general merge, which counts its work.
_MOST_VALUES = 200


class Field(Struct, frozen=True):
    """One field that a graft gives to a pod or a container."""

    name: str
    shape: Shape
    # As it is written where the field is absent.
    value: Any
    # For a list or map that can be added to: each entry, by its identity or key.
    entries: dict[str, Any] | None
    # With paths that start at the field's name.
    leaves: list[Leaf]


class CompiledContainer(Struct, frozen=True):
    """A container that a graft adds."""

    source: NewContainer
    path: Path
    fields: list[Field]
    claims: list[Claim]


class CompiledEdit(Struct, frozen=True):
    """What a graft adds to each container that one of its edits names."""

    source: ContainerEdit
    is_glob: bool
    fields: list[Field]
    leaves: list[Leaf]


class CompiledGraft(Struct, frozen=True):
    """All that a graft adds. Each value is valid by itself on the Kubernetes version it was compiled for."""

    metadata: list[Field]
    spec: list[Field]
    # The claims of `metadata` and `spec`, and those that the new containers are there.
    claims: list[Claim]
    containers: list[CompiledContainer]
    container_names: frozenset[str]
    edits: list[CompiledEdit]
    # Whether the rest of a pod can make any of it invalid, as a missing volume does a mount.
    is_tied_to_pod: bool
    appends: bool


class _NotOnlyAdditionsError(Exception):
    pass


# By a graft's `pod`, which is made anew whenever anything that the graft does changes.
_compiled: WeakKeyDictionary[Fragment, dict[Version | None, CompiledGraft | None]] = WeakKeyDictionary()


def compiled(graft: Graft, version: Version | None) -> CompiledGraft | None:
    """None for a graft that does more than add, or that adds something which depends on the pod."""
    if graft.dynamic is not None and graft.dynamic.expressions:
        return None
    by_version = _compiled.get(graft.pod) or _compiled.setdefault(graft.pod, {})
    if version not in by_version:
        try:
            by_version[version] = _compile(graft, version)
        except _NotOnlyAdditionsError:
            by_version[version] = None
    return by_version[version]


def appended(variable: Obj | None, append: Obj) -> Obj | None:
    """`variable` after an append, which is given as the value of its leaf."""
    return with_tokens(variable, append["name"], append["separator"], [append["append"]])


def _require(condition: object) -> None:
    if not condition:
        raise _NotOnlyAdditionsError


def _compile(graft: Graft, version: Version | None) -> CompiledGraft:
    _require(not (graft.images or graft.placeholders or graft.restart_on_config_change))
    _require(graft.sidecar_mode in (SidecarMode.AUTO, SidecarMode.PLAIN))
    leaves = graft.pod.leaves({})
    _require(all(len(path) > 2 and path[1] in _OF_THE_POD[path[0]] for path, _, _ in leaves))
    # These annotations change how the rest of a plan goes.
    _require(not any(path[2] == DEFAULT_CONTAINER or "podgraft.dev/" in path[2] for path, _, _ in leaves))
    parts = {}
    for part, names in _OF_THE_POD.items():
        inner = [(path[1:], value, op) for path, value, op in leaves if path[0] == part]
        parts[part] = _fields(inner, TEMPLATE.child(part), names, _ANY_TEMPLATE[part], version)
    containers = [_container(graft, new, version) for new in graft.new_containers]
    claims = [Claim(path, value, graft.id, op) for path, value, op in leaves]
    claims += [Claim(each.path, "last", graft.id, Op.INSERT) for each in containers]
    edits = [_edit(edit, version) for edit in graft.edits]
    fields = [*parts["metadata"], *parts["spec"], *(f for each in containers for f in each.fields)]
    fields += [field for edit in edits for field in edit.fields]
    tied = not all(map(_stands_alone, fields))
    appends = any(op is Op.APPEND for field in fields for _, _, op in field.leaves)
    new_names = frozenset(new.name for new in graft.new_containers)
    return CompiledGraft(
        parts["metadata"], parts["spec"], claims, containers, new_names, edits, tied, appends
    )


def _stands_alone(field: Field) -> bool:
    if field.name == "env":
        return not any(dig(variable, "valueFrom", "fileKeyRef") for variable in field.value)
    return field.name in _STANDING_ALONE


def _container(graft: Graft, new: NewContainer, version: Version | None) -> CompiledContainer:
    _require(new.position == "last" and new.inherit is None)
    path, leaves = ("spec", new.field, Key(new.name)), new.body.leaves({})
    fields = _fields(leaves, CONTAINER, _OF_A_CONTAINER, {"name": new.name}, version)
    _require(not new.sidecar or new.field == "containers" or (("restartPolicy",), "Always", Op.SET) in leaves)
    _require(new.sidecar or all(field.name != "restartPolicy" for field in fields))
    claims = [Claim(path + inner, value, graft.id, op) for inner, value, op in leaves]
    return CompiledContainer(new, path, fields, claims)


def _edit(edit: ContainerEdit, version: Version | None) -> CompiledEdit:
    if edit.body is None or edit.part != "template":
        raise _NotOnlyAdditionsError
    leaves = edit.body.leaves({})
    _require(all(len(path) > 1 and path[0] in _OF_A_CONTAINER for path, _, _ in leaves))
    fields = _fields(leaves, CONTAINER, _OF_A_CONTAINER, _ANY_CONTAINER, version)
    return CompiledEdit(edit, is_glob(edit.pattern), fields, leaves)


def _fields(
    leaves: Sequence[Leaf], shape: Shape, growing: Collection[str], rest: Obj, version: Version | None
) -> list[Field]:
    """The fields that `leaves` make. With `rest` they must be a valid mapping of this shape."""
    if not leaves:
        return []
    _require(len({path for path, _, _ in leaves}) == len(leaves))
    _require(size_of([value for _, value, _ in leaves]) <= _MOST_VALUES)
    made: Obj = {}
    for path, value, op in leaves:
        written = appended(None, value) if op is Op.APPEND else value
        _require(op in (Op.SET, Op.ENSURE, Op.APPEND) and written is not None)
        made = put(made, path, written, shape)
    entry_paths = [path for path, _, _ in leaves if type(path[-1]) is Key]
    for path in entry_paths:
        made = put(made, path, name_first(get(made, path, shape)), shape)
    _require(not value_faults(rest | made, shape, version))
    fields = []
    for name, value in made.items():
        own = [leaf for leaf in leaves if leaf[0][0] == name]
        entries = None
        if name in growing:
            _require(all(len(path) > 1 for path, _, _ in own))
            entries = {path[1]: get(made, path[:2], shape) for path, _, _ in own}
        fields.append(Field(name, shape.child(name), value, entries, own))
    return fields
