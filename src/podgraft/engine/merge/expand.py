"""Turning a graft into its claims on one template, with names and globs resolved to containers."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from podgraft.engine.findings import FindingCollector, refusal
from podgraft.engine.graft.claims import Claim, Leaf, Op
from podgraft.engine.graft.model import APP, SIDECARS, ContainerEdit, Fragment, Graft, Inherit, NewContainer
from podgraft.engine.graft.placeholders import fill
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.limits import ValueCounter, size_of
from podgraft.engine.match import MatchInput, any_glob
from podgraft.kube.codes import Code
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.fields.shapes import CONTAINER
from podgraft.kube.findings import Severity
from podgraft.kube.objects import (
    DEFAULT_CONTAINER,
    Obj,
    containers,
    default_container,
    dig,
    is_native_sidecar,
)
from podgraft.kube.pod.arguments import read_argument

# Trying so many image rules or container names takes as long as writing one value.
_TRIES_PER_VALUE = 16
_VALUES_PER_CONTAINER = 20
_GIVE_A_VALUE = (Op.SET, Op.DEFAULT, Op.SET_ARG)


class ContainerIndex:
    """The containers of a template, by name."""

    def __init__(self, template: Obj, new: Mapping[str, bool], *, coming: Iterable[Path] = ()) -> None:
        """`new` says which added containers are long-running. `coming` lists them before they are there."""
        self.paths: dict[str, Path] = {}
        self.one_shots: set[str] = set()
        self._template = template
        for field, container in containers(template):
            name = container["name"]
            self._add(
                field, name, field == "containers" or new.get(name, is_native_sidecar(field, container))
            )
        for _, field, name in coming:
            self._add(field, name, new[name])

    @cached_property
    def app(self) -> Any:
        return dig(default_container(self._template), "name")

    def include(self, template: Obj) -> None:
        """Also list the containers that only this other state of the template has."""
        for field, container in containers(template):
            self._add(field, container["name"], field == "containers" or is_native_sidecar(field, container))

    def _add(self, field: str, name: str, long_running: bool) -> None:
        if name not in self.paths:
            self.paths[name] = ("spec", field, Key(name))
            if not long_running:
                self.one_shots.add(name)

    def find(self, name: str) -> Path | None:
        return self.paths.get(self.app if name == APP else name)

    def glob(self, field: str, pattern: str, excepted: Collection[str]) -> list[Path]:
        if pattern == SIDECARS or SIDECARS in excepted:
            others = [name for name in excepted if name != SIDECARS]
            sidecars = {path for path in self.glob("containers", "*", others) if path[1] == "initContainers"}
            if pattern == SIDECARS:
                return [path for path in self.paths.values() if path in sidecars and SIDECARS not in excepted]
            return [path for path in self.glob(field, pattern, others) if path not in sidecars]
        return [
            path
            for name, path in self.paths.items()
            if (name in self.one_shots) == (field == "initContainers")
            and (pattern == "*" or fnmatchcase(name, pattern))
            and not (excepted and (any_glob(name, excepted) or (name == self.app and APP in excepted)))
        ]


def placeholder_values(graft: Graft, subject: MatchInput) -> dict[str, str]:
    """What the placeholders outside containers stand for. Raises Refusal if the object lacks one in use."""
    values = {
        "workload": subject.name,
        "kind": subject.kind.partition(".")[0],
        "namespace": subject.namespace or "",
    }
    for name in graft.placeholders:
        if values.get(name) == "":
            reason = f"it uses $(podgraft.{name}), and the object names no {name}"
            fix = "give it with -n" if name == "namespace" else ""
            raise refusal(graft.id, Code.INVALID_RESULT, (), reason, fix)
    return values


class Expansion:
    """The claims of one graft on one object, given out in the stages in which the merge needs them."""

    def __init__(
        self, graft: Graft, subject: MatchInput, collector: FindingCollector, counter: ValueCounter
    ) -> None:
        self.graft = graft
        self._collector, self._counter = collector, counter
        self._values = placeholder_values(graft, subject)
        self._pod = [Claim(path, value, graft.id, op) for path, value, op in graft.pod.leaves(self._values)]
        counter.add(graft.id, len(self._pod) + _VALUES_PER_CONTAINER * len(graft.new_containers))
        self.new: dict[str, NewContainer] = {}
        if graft.new_containers and subject.os == "windows" and not graft.match.os:
            message = f"{graft.id} adds no container to a Windows pod"
            fix = "set match.os if its images run there"
            collector.add(Code.NO_MATCH, Severity.NOTE, ("spec",), message, fix, grafts=[graft.id])
        else:
            self.new = {fill(new.name, self._values): new for new in graft.new_containers}
        if subject.kind in ("Job", "CronJob") and any(new.field == "containers" for new in self.new.values()):
            message = f"{graft.id} adds a plain sidecar, and the Job cannot complete until that exits"
            fix = "unless it exits by itself, set sidecarMode to Auto, or leave Jobs out of the match"
            collector.add(
                Code.WEAKER_THAN_NATIVE, Severity.WARNING, ("spec",), message, fix, grafts=[graft.id]
            )

    def new_paths(self) -> Iterator[Path]:
        return (("spec", new.field, Key(name)) for name, new in self.new.items())

    def insertions(self, template: Obj, ours: Collection[Path]) -> Iterator[Claim]:
        """The claims that decide which containers there are, and which is the app."""
        yield from (claim for claim in self._pod if _comes_first(claim))
        for name, new in self.new.items():
            path = ("spec", new.field, Key(name))
            self._check_name_is_free(template, path, new, ours)
            yield Claim(path, fill(new.position, self._values), self.graft.id, Op.INSERT)
        # The first container is the default one, unless this annotation names another.
        ahead = any(new.field == "containers" and new.position != "last" for new in self.new.values())
        if ahead and (app := _own_default_container(template, ours)):
            yield Claim(("metadata", "annotations", DEFAULT_CONTAINER), app["name"], self.graft.id)

    def container_removals(self, index: ContainerIndex) -> Iterator[Claim]:
        for edit in self.graft.edits:
            if edit.body is None:
                for path in self._targets(edit, index):
                    if path[-1] not in self.new:
                        yield Claim(path, None, self.graft.id, Op.REMOVE)

    def settings(self, index: ContainerIndex) -> list[Claim]:
        """All other claims. Of two on one field, the first counts."""
        claims = [claim for claim in self._pod if not _comes_first(claim)]
        for name, new in self.new.items():
            if path := index.find(name):
                claims += self._on_container(path, new.body)
        for edit in self.graft.edits:
            if edit.body is not None:
                for path in self._targets(edit, index):
                    claims += self._on_container(path, edit.body)
        if len({claim.path for claim in claims}) < len(claims):
            claims = self._most_specific(claims, index)
        return claims

    def rewrites(self, images: Collection[Path]) -> list[Claim]:
        rules = fill(list(self.graft.images), self._values)
        self._counter.add(self.graft.id, len(images) * (1 + len(rules) // _TRIES_PER_VALUE))
        return [Claim(path, rules, self.graft.id, Op.REWRITE) for path in images]

    def inheritors(self) -> Iterator[tuple[str, Inherit]]:
        for name, new in self.new.items():
            if new.inherit is not None:
                yield name, Inherit(new.inherit.fields, fill(new.inherit.source, self._values))

    def inherited(
        self, inheritor: Path, inherit: Inherit, index: ContainerIndex, template: Obj
    ) -> Iterator[Claim]:
        source = index.find(inherit.source)
        if source is None:
            fix = "name one of those in inherit.from: nothing was inherited"
            self._collector.no_container(self.graft.id, "containers", inherit.source, index.paths, fix)
            return
        for field in inherit.fields:
            entries, shape = get(template, (*source, field)) or (), CONTAINER.child(field)
            # Of duplicates the last counts.
            for key, entry in {identity(entry, shape): entry for entry in entries}.items():
                yield Claim((*inheritor, field, Key(key)), entry, self.graft.id, Op.INHERIT)

    def _on_container(self, path: Path, body: Fragment, *, counts: bool = True) -> list[Claim]:
        leaves: list[Leaf] = body.leaves({**self._values, "container": str(path[-1])})
        if counts:
            self._counter.add(self.graft.id, size_of([value for _, value, _ in leaves]))
        return [Claim(path + inner, value, self.graft.id, op) for inner, value, op in leaves]

    def _most_specific(self, claims: list[Claim], index: ContainerIndex) -> list[Claim]:
        """An edit that names a container beats a glob of the same graft, and a later one an earlier one."""
        values: dict[object, Claim] = {}
        for edit in sorted(self.graft.edits, key=lambda edit: not is_glob(edit.pattern)):
            if edit.body is not None and not edit.removes:
                for path in self._targets(edit, index):
                    again = self._on_container(path, edit.body, counts=False)
                    values |= {_setting(claim): claim for claim in again if claim.op in _GIVE_A_VALUE}
        return [
            values.get(_setting(claim), claim) if claim.op in _GIVE_A_VALUE else claim for claim in claims
        ]

    def _targets(self, edit: ContainerEdit, index: ContainerIndex) -> list[Path]:
        if edit.only is not None:
            return [index.paths[edit.only]] if edit.only in index.paths else []
        self._counter.add(self.graft.id, len(index.paths) // _TRIES_PER_VALUE)
        pattern = fill(edit.pattern, self._values)
        if is_glob(pattern):
            return index.glob(edit.field, pattern, (*self.new, *fill(list(edit.excepted), self._values)))
        if path := index.find(pattern):
            return [path]
        # What is to be removed may well be gone already.
        if not edit.removes:
            self._collector.no_container(self.graft.id, edit.field, pattern, index.paths)
        return []

    def _check_name_is_free(
        self, template: Obj, path: Path, new: NewContainer, ours: Collection[Path]
    ) -> None:
        present = get(template, path)
        plain = new.field == "containers"
        taken = get(template, ("spec", "initContainers" if plain else "containers", path[-1])) is not None
        if plain:
            # Other injectors put their sidecar first, so only a pod's sole container is surely its app.
            taken = taken or dig(template, "spec", "containers") == [present]
        # With the same image, it is this sidecar after a webhook has stripped its restartPolicy.
        elif present and path not in ours and new.sidecar != is_native_sidecar(path[1], present):
            taken = (
                taken
                or not new.sidecar
                or present.get("image") != fill(new.image, {**self._values, "container": path[-1]})
            )
        if taken:
            reason = f"the name {path[-1]} is taken by another kind of container"
            fix = "choose another name, or edit that container under template.spec.containers"
            raise refusal(self.graft.id, Code.INVALID_RESULT, path, reason, fix)


def _own_default_container(template: Obj, ours: Collection[Path]) -> Obj | None:
    """Passes over a grafted container that still stands first, because someone else has added to it."""
    if dig(template, "metadata", "annotations", DEFAULT_CONTAINER):
        return default_container(template)
    listed = dig(template, "spec", "containers") or ()
    return next((each for each in listed if ("spec", "containers", Key(each["name"])) not in ours), None)


def _comes_first(claim: Claim) -> bool:
    """Metadata is settled ahead of the containers' settings, since an annotation says which is the app."""
    return claim.path[0] == "metadata" and claim.op is not Op.DEFAULT


def _setting(claim: Claim) -> object:
    """What two claims of one graft share if only one of them can count."""
    return claim.path, claim.op, claim.op is Op.SET_ARG and read_argument(claim.value["argument"]).flag


def image_paths(index: ContainerIndex, template: Obj, claims: Iterable[Claim]) -> list[Path]:
    """Where the pod names an image, or will once `claims` are met."""
    paths = [(*path, "image") for path in index.paths.values()]
    volumes = [volume["name"] for volume in dig(template, "spec", "volumes") or () if volume.get("image")]
    volumes += [
        claim.path[2]
        for claim in claims
        if claim.path[1::2] == ("volumes", "image") and claim.op is Op.ENSURE
    ]
    return paths + [("spec", "volumes", Key(name), "image", "reference") for name in dict.fromkeys(volumes)]
