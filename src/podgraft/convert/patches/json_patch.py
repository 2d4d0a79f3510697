"""A JSON patch (RFC 6902) of a workload, read as edits of its pod template."""

from collections.abc import Iterator

from podgraft.convert.grafts.comparisons import comparison
from podgraft.convert.grafts.edits import ListEntry, Picked, PodEdit, Step, Steps, Verb, entry_step, written
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.grafts.sequence import check_steps
from podgraft.convert.grafts.terms import POD, Entries, child, entries_of, entry_at
from podgraft.convert.patches.reader import PatchReader, field_shape, is_container_list
from podgraft.convert.patches.workload import remark_on_rest
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.fields.shapes import TEMPLATE, Form, Shape

# Far above a real patch.
MAX_OPERATIONS = 200

# In these the order has a meaning, and a graft adds at the end.
_ORDERED = ("args", "command", "envFrom")


class JsonPatch(PatchReader):
    """Reads the patch without knowing the object. Subclasses say what their tool adds."""

    def __init__(self, rule: SourceRule) -> None:
        super().__init__(rule)
        self._moved: set[Step] = set()
        self._containers: dict[Step, Entries] = {}
        # The index of each container that was picked by it.
        self.indexes: dict[Picked, int] = {}
        self.written: list[PodEdit] = []

    def edits(self, patch: Cursor, prefix: tuple[str, ...]) -> list[PodEdit]:
        """`prefix` leads to the pod template. Operations outside it go to `outside`."""
        operations = patch.entries()
        if len(operations) > MAX_OPERATIONS:
            raise patch.refuse(
                f"it has more than {MAX_OPERATIONS} operations, which is the limit", "split it"
            )
        steps = []
        for operation in operations:
            with operation.blamed():
                tokens = pointer(operation.at("path"))
                inside = tokens[len(prefix) :]
                if tokens[: len(prefix)] != prefix[: len(tokens)] or (
                    inside and inside[0] not in TEMPLATE.fields
                ):
                    self.outside(operation, tokens)
                elif len(inside) < 2:
                    raise operation.refuse("it acts on the pod template as a whole", "name the fields")
                else:
                    steps.append(list(self._operation(operation, inside)))
                    self.written += steps[-1]
        edits = [edit for step in steps for edit in step]
        with patch.blamed():
            # All that a patch reads is read before it runs.
            check_steps(steps, "operation", frozenset().union(*(edit.reads() for edit in edits)))
        return edits

    def outside(self, operation: Cursor, tokens: tuple[str, ...]) -> None:
        if operation.at("op").value not in ("add", "replace", "remove") or tokens == ("metadata", "name"):
            raise operation.refuse(
                f"the operation on /{'/'.join(tokens)} can decide what happens to the pod template"
            )
        remark_on_rest(self.rule, tokens)

    def test(self, operation: Cursor, path: Steps, shape: Shape) -> None:
        raise operation.refuse(
            "a test operation has no counterpart here", "delete it, and use match.when if need be"
        )

    def require(self, path: Steps) -> None:
        """Told of a field without which the patch fails."""

    def require_entry(self, path: Steps, index: int) -> None:
        """Told of an index of the list at `path` without which the patch fails."""

    def moved(self, path: Steps, index: str) -> None:
        """Told of a list whose entries change their places, from `index` on."""
        self._moved.add(path[-1])

    def entry(self, path: Steps, shape: Shape, index: str) -> Step:
        """The step to the entry at `index` of the list at `path`."""
        if not is_container_list(path) or not is_index(index) or path[-1] in self._moved:
            raise CannotImportError(
                f"it picks an entry of {path[-1]} by its index, and a graft picks by name",
                "name the entry in a strategic merge patch",
            )
        containers = self._containers.setdefault(
            path[-1], entries_of(child(child(POD, "spec"), str(path[-1])))
        )
        wanted = child(entry_at(containers, int(index)), "name")
        step = Picked(
            containers.variable, comparison(child(containers.item, "name"), "==", wanted), (str(path[-1]),)
        )
        self.indexes[step] = int(index)
        return step

    def _operation(self, operation: Cursor, tokens: tuple[str, ...]) -> Iterator[PodEdit]:
        verb, value = operation.at("op").text(), operation.at("value")
        if verb not in ("add", "replace", "remove", "test"):
            raise operation.refuse(
                f"the operation {verb!r} has no counterpart in a graft", "write the value out"
            )
        path: Steps = ()
        shape, keys = TEMPLATE, tuple[str, ...]()
        for depth, token in enumerate(tokens, 1):
            if token in keys and verb != "test":
                raise operation.refuse(
                    f"it changes the {token} of a list entry, by which a graft finds that entry",
                    "remove the entry, and add a new one",
                )
            keys = shape.keys if shape.form is Form.LIST else ()
            if shape.form is Form.LIST and depth == len(tokens) and verb == "add":
                yield from self._insertion(value, path, shape, token)
                return
            if (
                shape.name == "EnvVar"
                and token == "value"
                and verb == "replace"
                and isinstance(path[-1], ListEntry)
            ):
                yield PodEdit(
                    Verb.SET,
                    path,
                    {**dict(path[-1].keys), "value": self.value(value, path, shape.child(token))},
                )
                return
            if shape.whole:
                raise operation.refuse(
                    f"it edits a part of {_name(path)}, which a graft writes whole", "write all of it"
                )
            if shape.form is Form.LIST:
                step, holder = self.entry(path, shape, token), path
                if token.isdecimal() and verb != "remove":
                    self.require_entry(holder, int(token))
                path, shape = (*path[: 1 if is_container_list(path) else None], step), shape.item
                if depth == len(tokens) and verb == "remove":
                    self.moved(holder, token)
                elif depth == len(tokens) and verb == "replace":
                    yield from self._exchange(value, path, holder, shape)
                    return
            else:
                path, shape = (*path, self.key(token)), field_shape(shape, self.key(token))
        if verb == "test":
            self.test(operation, path, shape)
            return
        if verb == "replace":
            self.require(path)
        if is_container_list(path):
            raise operation.refuse(f"it replaces all {path[-1]}", "edit, add or delete them one by one")
        if verb == "remove" or value.value is None:
            yield PodEdit(Verb.REMOVE, path)
        else:
            yield from self.replace(path, self.value(value, path, shape), shape)

    def _exchange(self, value: Cursor, path: Steps, holder: Steps, shape: Shape) -> Iterator[PodEdit]:
        """Another entry takes the place of one."""
        if not shape.whole or isinstance(path[-1], Picked) or holder[-1] in _ORDERED:
            raise value.refuse(f"it replaces a whole entry of {holder[-1]}", "replace its fields one by one")
        entry = self.value(value, path, shape)
        step = entry_step(entry, TEMPLATE.at(next(PodEdit(Verb.SET, holder).places())))
        if step != path[-1]:
            yield PodEdit(Verb.REMOVE, path)
        yield PodEdit(Verb.SET, (*holder, step), entry)

    def _insertion(self, value: Cursor, path: Steps, shape: Shape, index: str) -> Iterator[PodEdit]:
        field, at_end = str(path[-1]), index == "-"
        if not at_end and (
            not is_index(index) or field in _ORDERED or (field == "initContainers" and index != "0")
        ):
            raise CannotImportError(
                f"it inserts into {field} at a certain index, and a graft adds at the end"
            )
        if field == "command":
            raise CannotImportError("it adds to command, which a graft writes whole", "add to args instead")
        if value.value is None:
            raise value.refuse("the operation has no value", "add one")
        if not at_end:
            if int(index):
                self.require_entry(path, int(index) - 1)
            self.moved(path, index)
        entry = self.value(value, path, shape.item)
        self.rule.note(
            f"It adds to {field} each time it runs, also where the entry is there already. "
            "The graft adds no second one, and updates the one that is there."
        )
        if is_container_list(path):
            if not isinstance(entry.get("name"), str):
                raise value.refuse("a graft needs the container's name as fixed text")
            placed = {"position": "first"} if index == "0" else {}
            yield PodEdit(
                Verb.ADD_CONTAINER, ("spec", Picked(lists=(field,), name=entry["name"])), entry | placed
            )
        elif field == "args":
            yield PodEdit(Verb.APPEND_ARGUMENTS, path, [entry])
        else:
            yield from written(path, [entry], shape)


def is_index(token: str) -> bool:
    return token.isascii() and token.isdecimal() and len(token) <= 4


def pointer(path: Cursor) -> tuple[str, ...]:
    if not path.text().startswith("/"):
        raise path.refuse("the path of an operation starts with /", "correct it")
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in path.text().split("/")[1:])


def _name(path: Steps) -> str:
    return next(step for step in reversed(path) if isinstance(step, str))
