"""The form of the rule tables, and the small checks that they are put together from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

# Gives the reason why one value is not allowed, or None.
ValueRule = Callable[[Any], str | None]
# Where in a mapping, and why. A reason of None means that all is well there.
Reasons = Iterator[tuple[Position, str | None]]
StructRule = Callable[[Obj], Reasons]


class FaultKind(Enum):
    """Why a value is reported. Callers differ in which kinds they act on."""

    INVALID = auto()
    # No release that podgraft knows has this field, or this enum value.
    UNKNOWN_FIELD = auto()
    UNKNOWN_VALUE = auto()
    # Other releases have the field.
    OTHER_VERSION = auto()
    # The API server accepts the pod, but drops this unless a feature gate is on.
    GATED = auto()


class Fault(NamedTuple):
    """One thing that is wrong in a pod template, and where."""

    position: Position
    reason: str
    kind: FaultKind = FaultKind.INVALID


class Changed(NamedTuple):
    """Stands in a table for an entry that changed in a minor release. None means no rule."""

    minor: int
    before: Any
    after: Any


class StructRules(NamedTuple):
    """What the API server asks of one type of mapping, beyond the types, enums and fields of its schema."""

    # For a field's value, or each value in its list or map. An empty string counts as absent.
    values: Mapping[str, ValueRule | Changed] = {}
    # For each key of a field's map.
    keys: Mapping[str, ValueRule | Changed] = {}
    # Fields that are required although the schema does not say so, and the reverse.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    # Fields that may be left out, but not be an empty string.
    never_empty: tuple[str, ...] = ()
    max_items: Mapping[str, int | Changed] = {}
    # For a list, the field that no two entries may share.
    unique: Mapping[str, str] = {}
    # Rules that look only at what is there, so they hold for part of a mapping too. Each runs if the field
    # that it is listed under is set. The field "" stands for always.
    clashes: Mapping[str, StructRule | Changed] = {}
    # Rules that can be met by adding a field, so they hold only for a whole mapping.
    needs: Mapping[str, StructRule | Changed] = {}
    # Fields whose rules above read nothing outside the field, and so need not run while it is unchanged.
    self_contained: tuple[str, ...] = ()
    # Fields whose inside the API server did not look at before this minor release.
    checked_since: Mapping[str, int] = {}


def between(low: int, high: int, hint: str = "") -> ValueRule:
    return lambda number: None if low <= number <= high else f"{number} must be from {low} to {high}{hint}"


def at_least(low: int) -> ValueRule:
    return lambda number: None if number >= low else f"{number} must be at least {low}"


def matches(pattern: str, allowed: str, longest: int = 1 << 20) -> ValueRule:
    """The pattern is compiled on first use, which keeps it out of every command's start-up."""
    return lambda text: (
        None if len(text) <= longest and re.fullmatch(pattern, text) else f"{text[:80]!r} must be {allowed}"
    )


def is_set(value: Any) -> bool:
    return value not in (None, "", [])


def at_most_one(*fields: str) -> StructRule:
    def rule(value: Obj) -> Reasons:
        chosen = [field for field in fields if is_set(value.get(field))]
        if len(chosen) > 1:
            yield (chosen[1],), f"give only one of {' and '.join(chosen)}"

    return rule


def at_least_one(*fields: str) -> StructRule:
    def rule(value: Obj) -> Reasons:
        if not any(is_set(value.get(field)) for field in fields):
            yield (), f"it needs one of {', '.join(fields)}"

    return rule


def forbid(field: str, broken: Callable[[Obj], object], reason: str) -> StructRule:
    """Reports `field` of a mapping for which `broken` is true."""
    return lambda value: iter([((field,), reason)] if broken(value) else ())


def repeats(values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """The index and value of each that came before. Unset values are passed over."""
    seen = set()
    for index, value in enumerate(values):
        if value and value in seen:
            yield index, value
        seen.add(value)


def entries(holder: Obj | None, field: str) -> Iterator[tuple[int, Any]]:
    """The entries of a list that may be absent, with their indexes."""
    return enumerate((holder and holder.get(field)) or ())


PORT = between(1, 65535)
USER_ID = between(0, INT32_MAX)
