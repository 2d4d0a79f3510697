"""Edits of a pod template, the common form of every tool's patches."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import product
from typing import Any, NamedTuple

from podgraft.convert.grafts.formula import ANY_ENTRY, TRUE, Formula, Place, shortened
from podgraft.convert.grafts.terms import UNBOUND, Term
from podgraft.convert.source import CannotImportError
from podgraft.kube.fields.shapes import Form, Shape

# Far above a real rule. It bounds the comparison of one rule's edits with another's.
MAX_EDITS = 1000


class Verb(StrEnum):
    """What an edit does. The first three are named after the part of a graft that holds them."""

    SET = "template"
    DEFAULT = "defaults"
    REMOVE = "remove"
    ADD_CONTAINER = "add"
    APPEND_ARGUMENTS = "append"


class ListEntry(NamedTuple):
    """A step to one entry of a list: by its keys, or in a list without keys by its whole value."""

    keys: tuple[tuple[str, Any], ...]
    whole: str = ""


class Picked(NamedTuple):
    """A step to the list entries, or the containers, for which `where` holds. It binds `variable`."""

    variable: str = ""
    where: Formula = TRUE
    # For containers, their lists. The step then stands for the list's name too.
    lists: tuple[str, ...] = ()
    # For one container that must be there, its name.
    name: str = ""


Step = str | ListEntry | Picked
Steps = tuple[Step, ...]


class PodEdit(NamedTuple):
    """One change. Where the value depends on the pod it is a Term, or holds some."""

    verb: Verb
    path: Steps
    value: Any = None
    when: Formula = TRUE

    def places(self) -> Iterator[Place]:
        """What it may change."""
        for choice in product(*map(_alternatives, self.path)):
            yield tuple(step for steps in choice for step in steps)

    def reads(self) -> frozenset[Place]:
        conditions = [self.when, *(step.where for step in self.path if isinstance(step, Picked))]
        values = terms_in([self.value, self.path])
        return frozenset().union(*(each.reads for each in conditions), *(each.reads for each in values))

    def guarded(self, condition: Formula, variable: str | None = None) -> "PodEdit":
        """The edit only where `condition` holds for the entry in `variable`, by default the innermost."""
        for index, step in reversed(list(enumerate(self.path))):
            if isinstance(step, Picked) and variable in (None, step.variable):
                narrowed = step._replace(where=step.where & condition)
                return self._replace(path=(*self.path[:index], narrowed, *self.path[index + 1 :]))
        return self._replace(when=self.when & condition)

    def binds(self, variable: str) -> bool:
        return any(isinstance(step, Picked) and step.variable == variable for step in self.path)

    def bound(self, given: Formula = TRUE) -> "PodEdit":
        """With the names that a graft has for its variables, and short conditions."""
        names: dict[str, str] = {}
        path: list[Step] = []
        for step in self.path:
            if isinstance(step, Picked):
                names |= {step.variable: "container" if step.lists else "entry"} if step.variable else {}
                step = step._replace(variable="", where=_renamed(shortened(step.where, given), names))
            elif isinstance(step, ListEntry):
                step = step._replace(keys=tuple((key, _renamed(value, names)) for key, value in step.keys))
            path.append(step)
        when = _renamed(shortened(self.when, given), {})
        return PodEdit(self.verb, tuple(path), _renamed(self.value, names), when)


def _alternatives(step: Step) -> list[Place]:
    if isinstance(step, str):
        return [(step,)]
    if isinstance(step, ListEntry):
        key = step.keys[0][1] if step.keys else step.whole
        return [(ANY_ENTRY if isinstance(key, Term) else str(key),)]
    plain = step.where.plain
    named = plain.values if plain and plain.subject == "container" and not step.where.negated else None
    names = (
        [step.name] if step.name else named if named and not set("*?") & set("".join(named)) else [ANY_ENTRY]
    )
    return [(field, name) for field in step.lists for name in names] or [(ANY_ENTRY,)]


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(child, names) for key, child in value.items()}
    if isinstance(value, list):
        return [_renamed(entry, names) for entry in value]
    if not isinstance(value, Term | Formula) or UNBOUND not in value.text:
        return value
    for old, new in names.items():
        if isinstance(value, Term):
            value = Term(value.text.replace(old, new), value.shape, value.reads)
        else:
            value = value.renamed(old, new)
    if UNBOUND in value.text:
        raise CannotImportError("it writes to one place what it reads from each element of a list elsewhere")
    return value


def terms_in(value: Any) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from terms_in(child)


def entry_step(entry: Any, shape: Shape) -> ListEntry:
    """The step to `entry` in a list of this shape."""
    if not shape.keys or not isinstance(entry, dict):
        return ListEntry((), entry if isinstance(entry, str) else _spelt(entry))
    if shape.item.name == "EnvFromSource":
        return ListEntry((), _spelt(entry))
    keys = tuple((key, entry[key]) for key in shape.keys if key in entry)
    if any(isinstance(value, dict | list) for _, value in keys):
        raise CannotImportError(f"expected a single value in {shape.keys[0]}", "correct it")
    return ListEntry(keys, "" if keys else _spelt(entry))


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelt(value[key])}" for key in sorted(value, key=str)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_spelt, value))}]"
    return value.text if isinstance(value, Term) else repr(value)


def written(path: Steps, value: Any, shape: Shape) -> Iterator[PodEdit]:
    """The edits that write `value` where there is nothing yet."""
    if isinstance(value, list) and shape.form is Form.LIST and not shape.whole:
        for entry in value:
            step = entry_step(entry, shape)
            if shape.item.whole or not step.keys:
                yield PodEdit(Verb.SET, (*path, step), entry)
            else:
                rest = {key: child for key, child in entry.items() if key not in shape.keys}
                yield from written((*path, step), rest, shape.item)
    elif isinstance(value, dict) and value and not shape.whole:
        for key, child in value.items():
            yield from written((*path, str(key)), child, shape.child(key))
    elif value != {} or shape.form is not Form.MAP:
        yield PodEdit(Verb.SET, path, value)


def replaced(path: Steps, value: Any, shape: Shape) -> Iterator[PodEdit]:
    """The edits that leave `value` and nothing else at `path`."""
    # A graft adds to each term of a required node affinity, so the terms that are there must go.
    if not shape.whole or shape.name == "NodeSelector" or value == []:
        yield PodEdit(Verb.REMOVE, path)
    if value != []:
        yield from written(path, value, shape)
