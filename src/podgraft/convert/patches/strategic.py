"""A strategic merge patch of a pod template, read as edits."""

from collections.abc import Iterator
from typing import Any

from podgraft.convert.grafts.comparisons import fits
from podgraft.convert.grafts.edits import Picked, PodEdit, Steps, Verb, entry_step, replaced
from podgraft.convert.grafts.formula import TRUE
from podgraft.convert.grafts.terms import POD, child, entries_of, exists
from podgraft.convert.patches.reader import PatchReader, field_shape, is_container_list
from podgraft.convert.source import Cursor
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape
from podgraft.kube.objects import Obj

# The lists that kustomize and Kyverno merge by key. They replace any other, also where a graft would merge.
_MERGED = frozenset(
    {"env", "finalizers", "hostAliases", "imagePullSecrets", "ports", "topologySpreadConstraints"}
    | {"volumeDevices", "volumeMounts", "volumes"}
)
_KEY_REFS = ("configMapKeyRef", "secretKeyRef")
_DIRECTIVE = "$patch"


class StrategicMerge(PatchReader):
    """Reads the patch as kustomize does. Subclasses say where their tool differs."""

    merged_lists = _MERGED

    def edits(self, template: Cursor) -> list[PodEdit]:
        return list(self.mapping(template, (), TEMPLATE))

    def has_container(self, field: str, name: str) -> bool:
        """Whether the container is known to be there."""
        return False

    def may_be_app(self, container: Obj) -> bool:
        """Whether an entry with an image is as likely to edit the pod's own container as to add one."""
        return True

    def check_port(self, port: Cursor, path: Steps) -> None:
        """Refuse a port that the tool would not merge by number and protocol, as a graft does."""
        raise port.refuse("ports are merged by other rules than a graft's", "add the port with a JSON patch")

    def check_source(self, variable: Cursor, path: Steps) -> None:
        """Told of a variable with `valueFrom`, which the tool merges and a graft writes whole."""
        if any(
            "optional" not in each.fields()
            for key, each in variable.at("valueFrom").fields().items()
            if key in _KEY_REFS
        ):
            self.rule.note(
                "Where a pod has the variable already with optional: true, the original keeps that. "
                "The graft writes the variable whole."
            )

    def mapping(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        for key, value in patch.fields().items():
            yield from self.field(key, value, path, shape)

    def field(self, key: str, patch: Cursor, parent: Steps, parent_shape: Shape) -> Iterator[PodEdit]:
        with patch.blamed():
            key = self.key(key)
            if key.startswith("$"):
                raise patch.refuse(f"the directive {key} has no counterpart here")
            path, shape = (*parent, key), field_shape(parent_shape, key)
            directive = patch.value.get(_DIRECTIVE) if isinstance(patch.value, dict) else None
            if not parent and (patch.value is None or directive):
                raise patch.refuse(f"it deletes or replaces the pod's whole {key}", "name the fields")
            if patch.value is None or directive == "delete":
                yield PodEdit(Verb.REMOVE, path)
            elif shape.form is Form.LIST:
                yield from self.entries(patch, path, shape)
            elif shape.form is Form.SCALAR:
                yield PodEdit(Verb.SET, path, self.scalar(patch, path, shape))
            elif directive == "replace" or (shape.whole and patch.value):
                yield from replaced(path, self.value(patch.without(_DIRECTIVE), path, shape), shape)
            elif not patch.value and key in parent_shape.one_of:
                yield PodEdit(Verb.SET, path, {})
            else:
                yield from self.mapping(patch, path, shape)

    def entries(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        entries = [entry for entry in patch.entries() if entry.value != {_DIRECTIVE: "replace"}]
        replaces = len(entries) < len(patch.value)
        if is_container_list(path):
            if replaces:
                raise patch.refuse(f"it replaces all {path[-1]}", "edit, add or delete them one by one")
            yield from self.containers(entries, str(path[-1]), shape.item)
        elif replaces or path[-1] not in self.merged_lists:
            values = [self.value(entry, path, shape.item) for entry in entries]
            yield from self.replace(path, values, shape)
        else:
            for entry in entries:
                with entry.blamed():
                    yield from self.entry(entry, path, shape)

    def entry(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        if not shape.keys:
            value = self.scalar(patch, path, shape.item)
            yield PodEdit(Verb.SET, (*path, entry_step(value, shape)), value)
            return
        if shape.item.name == "ContainerPort":
            self.check_port(patch, path)
        given = [key for key in shape.keys if patch.at(key).value is not None]
        if missing := [key for key in shape.keys if key not in given and key != "protocol"]:
            raise patch.refuse(f"an entry of {path[-1]} has no {missing[0]}", "add it")
        keys = {key: self.scalar(patch.at(key), (*path, key), shape.item.child(key)) for key in given}
        inner = (*path, entry_step(keys, shape))
        if patch.at(_DIRECTIVE).value == "delete":
            yield PodEdit(Verb.REMOVE, inner)
        elif shape.item.whole:
            value = self.value(patch, inner, shape.item)
            if value.keys() == keys.keys():
                raise patch.refuse(
                    "a variable without a value keeps the one that is there", 'give it value: ""'
                )
            if "valueFrom" in value:
                self.check_source(patch, path)
            yield PodEdit(Verb.SET, inner, value)
        else:
            self.remark_on_entry(path)
            edits = list(self.mapping(patch.without(*given), inner, shape.item))
            yield from edits
            if all(edit.verb is Verb.REMOVE for edit in edits):
                yield PodEdit(Verb.SET, inner, {})

    def containers(self, entries: list[Cursor], field: str, shape: Shape) -> Iterator[PodEdit]:
        position: Any = "first"
        for patch in entries:
            name = self.scalar(patch.at("name"), ("spec", field, "name"), shape.child("name"))
            if not isinstance(name, str):
                raise patch.refuse("a graft needs the container's name as fixed text")
            path = ("spec", Picked(lists=(field,), name=name))
            if patch.at(_DIRECTIVE).value == "delete":
                yield PodEdit(Verb.REMOVE, path)
            elif not patch.at("image").value or self.has_container(field, name):
                yield from self.mapping(patch.without("name"), path, shape)
            else:
                # If the container is there after all, the patch is merged into it, and so is the graft.
                noted = len(self.rule.remarks)
                merge = list(self.mapping(patch.without("name"), path, shape))
                del self.rule.remarks[noted:]
                container, when = self.value(patch, path, shape), TRUE
                if field == "containers" and self.may_be_app(container):
                    # A graft refuses to add a container that has the name of the pod's first one.
                    present = entries_of(child(child(POD, "spec"), field))
                    when = ~exists(present, fits(child(present.item, "name"), [name]))
                yield from (edit for edit in merge if edit.verb is Verb.REMOVE or when != TRUE)
                # The patch's entries go first, and for init containers that is the order in which they run.
                placed = {"position": position} if field == "initContainers" else {}
                yield PodEdit(Verb.ADD_CONTAINER, path, container | placed, when)
            position = {"after": name}
