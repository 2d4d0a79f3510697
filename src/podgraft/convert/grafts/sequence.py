"""Checking that rules which run one after another give the same pod as grafts that apply together.

Each rule sees what the ones before it wrote. Each graft reads the pod as it came, and `priority` decides
between two that write one field.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from podgraft.convert.grafts.comparisons import has_wildcard
from podgraft.convert.grafts.edits import Picked, PodEdit, Verb
from podgraft.convert.grafts.formula import ANY_ENTRY, Formula, Place
from podgraft.convert.grafts.rules import Draft, SourceRule
from podgraft.convert.source import CannotImportError

_JOIN = "join the two into one rule, or write the graft by hand"


class PlaceIndex:
    """Values by place. A look-up finds those at the place, above it and below it."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._below: dict[str, PlaceIndex] = {}

    def add(self, place: Place, value: Any) -> None:
        node = self
        for step in place:
            node = node._below.get(step) or node._below.setdefault(step, PlaceIndex())
        node._values.append(value)

    def find(self, place: Place) -> Iterator[Any]:
        yield from self._values
        steps = self._below if not place or place[0] == ANY_ENTRY else (place[0], ANY_ENTRY)
        for step in steps:
            if step in self._below:
                yield from self._below[step].find(place[1:])


class Clash(NamedTuple):
    """How a draft depends on an earlier one."""

    earlier: Draft
    # The rule that the earlier draft comes from.
    label: str
    place: Place
    # 1 if the later draft must be the stronger, -1 if the earlier, and 0 if no priority will do.
    rank: int


class DraftSequence:
    """Drafts in the order in which their rules run."""

    def __init__(self) -> None:
        self._writes, self._reads, self._globs = PlaceIndex(), PlaceIndex(), PlaceIndex()

    def add(self, draft: Draft, label: str) -> None:
        for place in draft.reads():
            self._reads.add(place, (draft, label))
        for edit in draft.edits:
            picks = any(isinstance(step, Picked) and step.lists and not step.name for step in edit.path)
            for place in edit.places():
                self._writes.add(place, (draft, label, edit, place))
                if picks:
                    self._globs.add(place[:3], (draft, label))

    def clashes(self, draft: Draft) -> Iterator[Clash]:
        for place in sorted(draft.reads()):
            found = self._writes.find(place)
            yield from (
                Clash(other, label, at, 0) for other, label, _, at in found if _may_meet(other, draft)
            )
        for edit in draft.edits:
            for place in edit.places():
                readers = [
                    self._reads.find(place),
                    self._globs.find(place) if edit.verb is Verb.ADD_CONTAINER else (),
                ]
                for other, label in (reader for each in readers for reader in each):
                    if _may_meet(other, draft):
                        yield Clash(other, label, place, 0)
                for other, label, earlier, at in self._writes.find(place):
                    agree = (earlier.verb, earlier.value, at[3:], len(at)) == (
                        edit.verb,
                        edit.value,
                        place[3:],
                        len(place),
                    )
                    rank = None if agree else _rank(earlier.verb, edit.verb)
                    if rank is not None and _may_meet(other, draft):
                        yield Clash(other, label, place, rank)

    def rank(self, draft: Draft) -> None:
        """Give the draft the priority that its place in the sequence calls for. Raises CannotImportError."""
        bounds: dict[int, list[int]] = {1: [], -1: []}
        for clash in self.clashes(draft):
            if clash.rank:
                bounds[clash.rank].append(clash.earlier.settings.get("priority", 0) + clash.rank)
            if not clash.rank or (all(bounds.values()) and max(bounds[1]) > min(bounds[-1])):
                reason = f"it runs after {clash.label}, and one of them depends on what the other does to"
                raise CannotImportError(f"{reason} {spelt(clash.place)}: grafts apply together", _JOIN)
        if priority := min([max([0, *bounds[1]]), *bounds[-1]]):
            draft.settings["priority"] = priority


def put_in_order(rules: Sequence[SourceRule]) -> None:
    """Give the drafts their priorities, and refuse each rule that depends on an earlier one."""
    sequence = DraftSequence()
    for rule in rules:
        try:
            for draft in rule.drafts:
                sequence.rank(draft)
        except CannotImportError as error:
            rule.refuse(error)
        for draft in rule.drafts:
            sequence.add(draft, rule.name)


def spelt(place: Place) -> str:
    return ".".join(place).replace(f".{ANY_ENTRY}", "[]")


def check_steps(steps: Sequence[list[PodEdit]], what: str, settled: frozenset[Place] = frozenset()) -> None:
    """The same for the steps of one rule. They end up in one graft, so no priority can help."""
    done = PlaceIndex()
    for edits in steps:
        for edit in edits:
            clashing = [place for read in sorted(edit.reads() - settled) for _, place in done.find(read)]
            clashing += [
                place
                for place in edit.places()
                for earlier, _ in done.find(place)
                if not _combine(earlier, edit)
            ]
            if clashing:
                reason = f"one {what} depends on what an earlier one does to {spelt(clashing[0])}"
                raise CannotImportError(reason, "write that field once")
        for edit in edits:
            for place in edit.places():
                done.add(place, (edit, place))


def reading(condition: Formula) -> PodEdit:
    """For `check_steps`: a step that tests the pod and writes nothing."""
    return PodEdit(Verb.REMOVE, ("",), when=condition)


def _combine(earlier: PodEdit, later: PodEdit) -> bool:
    """Whether one graft with both edits does what they do in turn."""
    if earlier.verb is later.verb and (earlier.verb is Verb.APPEND_ARGUMENTS or earlier.value == later.value):
        return True
    if earlier.when != later.when or later.verb not in (Verb.SET, Verb.APPEND_ARGUMENTS):
        return False
    is_inside = later.path[: len(earlier.path)] == earlier.path
    return is_inside and earlier.verb in (Verb.REMOVE, Verb.SET)


def _rank(earlier: Verb, later: Verb) -> int | None:
    """As `Clash.rank`, or None if the two give the same pod at any priority."""
    if earlier is later:
        return -1 if later in (Verb.DEFAULT, Verb.APPEND_ARGUMENTS) else None if later is Verb.REMOVE else 1
    if earlier is Verb.APPEND_ARGUMENTS or later is Verb.ADD_CONTAINER:
        return 0
    if later is Verb.DEFAULT:
        return 0 if earlier is Verb.REMOVE else None
    if earlier is Verb.ADD_CONTAINER and later is Verb.REMOVE:
        return 0
    return None if earlier is Verb.DEFAULT else 1


def _may_meet(one: Draft, other: Draft) -> bool:
    """False only if it is plain that no pod matches both."""
    if one.kinds and other.kinds and not set(one.kinds) & set(other.kinds):
        return False
    if one.namespace and other.namespace and one.namespace != other.namespace:
        return False
    for left in one.when.conjuncts():
        for right in other.when.conjuncts():
            if left.opposite == right.text and not left.reads:
                return False
            if (
                left.plain
                and right.plain
                and left.plain[:2] == right.plain[:2]
                and not (left.negated or right.negated)
            ):
                values = [*(left.plain.values or "*"), *(right.plain.values or "*")]
                if len(set(values)) == len(values) and not any(map(has_wildcard, values)):
                    # Unless one of them writes what the other tests.
                    return any(
                        place in left.reads
                        for each in (one, other)
                        for e in each.edits
                        for place in e.places()
                    )
    return True
