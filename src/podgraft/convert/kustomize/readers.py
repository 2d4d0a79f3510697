"""Kustomize's two kinds of patch, read for one object whose file is known."""

from collections.abc import Iterator
from typing import Any

from podgraft.convert.grafts.edits import Picked, PodEdit, Step, Steps, entry_step
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.kustomize.resources import BuiltObject
from podgraft.convert.patches.json_patch import JsonPatch, is_index
from podgraft.convert.patches.reader import is_container_list
from podgraft.convert.patches.strategic import StrategicMerge
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.fields.shapes import Shape
from podgraft.kube.objects import Obj, dig, pod_template


def _entries_at(target: BuiltObject, path: Steps) -> list[Any]:
    """The entries of a list as the object's file has them."""
    value: Any = pod_template(target.obj)
    for step in path:
        if isinstance(step, str):
            value = dig(value, step)
            continue
        entries, keys = (
            (dig(value, step.lists[0]), [("name", step.name)])
            if isinstance(step, Picked)
            else (value, list(step.keys))
        )
        value = (
            next((e for e in entries if all(dig(e, k) == v for k, v in keys)), None)
            if isinstance(entries, list)
            else None
        )
    return value if isinstance(value, list) else []


class KustomizeMerge(StrategicMerge):
    """A strategic merge patch."""

    def __init__(self, rule: SourceRule, target: BuiltObject) -> None:
        super().__init__(rule)
        self._target = target

    def has_container(self, field: str, name: str) -> bool:
        return any(dig(entry, "name") == name for entry in _entries_at(self._target, ("spec", field)))

    def may_be_app(self, container: Obj) -> bool:
        return pod_template(self._target.obj) is None

    def check_port(self, port: Cursor, path: Steps) -> None:
        number, protocol = port.at("containerPort").value, port.at("protocol").value
        ports = [entry for entry in _entries_at(self._target, path) if dig(entry, "containerPort") == number]
        if self._target.patched or any(dig(entry, "protocol") != protocol for entry in ports):
            reason = (
                "kustomize merges a port wrongly unless the patch and the object spell its protocol alike"
            )
            raise port.refuse(reason, "use a JSON patch")

    def check_source(self, variable: Cursor, path: Steps) -> None:
        if self._target.patched:
            super().check_source(variable, path)
        for entry in _entries_at(self._target, path):
            if dig(entry, "name") != variable.at("name").value:
                continue
            for source, given in variable.at("valueFrom").fields().items():
                own = dig(entry, "valueFrom", source)
                if given.value and isinstance(own, dict) and (kept := own.keys() - given.fields().keys()):
                    field = min(map(str, kept))
                    reason = f"kustomize keeps the variable's {field}, and a graft writes a variable whole"
                    raise given.refuse(reason, f"write {field} in the patch too")

    def entries(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        # The patch's entries go first.
        before = [dig(entry, "name") for entry in _entries_at(self._target, path)]
        named = [dig(entry, "name") for entry in patch.value] if isinstance(patch.value, list) else []
        in_place = is_container_list(path) and not self._target.patched and before[: len(named)] == named
        if not in_place or "$patch" in repr(patch.value):
            self._target.moved[str(path[-1])] = 0
        return super().entries(patch, path, shape)


class KustomizeJsonPatch(JsonPatch):
    """A JSON patch. An index becomes the name of the entry that the file has there."""

    def __init__(self, rule: SourceRule, target: BuiltObject) -> None:
        super().__init__(rule)
        self._target = target

    def entry(self, path: Steps, shape: Shape, index: str) -> Step:
        target, field = self._target, str(path[-1])
        if not is_index(index) or int(index) >= target.moved.get(field, 10_000):
            raise CannotImportError(
                f"it picks an entry of {field} by an index that an earlier patch has moved",
                "name the entry in a strategic merge patch",
            )
        entries = _entries_at(target, path)
        if target.patched or int(index) >= len(entries):
            return super().entry(path, shape, index)
        entry = entries[int(index)]
        if is_container_list(path):
            return Picked(lists=(field,), name=str(dig(entry, "name")))
        if not shape.keys or shape.item.name in ("Toleration", "EnvFromSource"):
            return super().entry(path, shape, index)
        return entry_step(entry, shape)

    def moved(self, path: Steps, index: str) -> None:
        moved, field = self._target.moved, str(path[-1])
        moved[field] = min(moved.get(field, 10_000), int(index))

    def replace(self, path: Steps, value: Any, shape: Shape) -> Iterator[PodEdit]:
        if isinstance(path[-1], str):
            self.moved(path, "0")
        return super().replace(path, value, shape)
