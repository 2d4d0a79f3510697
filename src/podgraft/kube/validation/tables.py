"""Looks up the rules for one type of mapping in one release, and keeps them in a form that is quick to use.

Each subject's table is imported when it is first needed, since most grafts touch few of them.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from msgspec import Struct

from podgraft.kube.fields.releases import LIFETIMES, Lifetime
from podgraft.kube.fields.shapes import STRUCTS, Shape
from podgraft.kube.fields.table import WIDE_INTEGERS
from podgraft.kube.validation.rules import Changed, FaultKind, StructRule, StructRules, ValueRule

# The most used come first.
SUBJECTS = (
    *("pod", "containers", "env", "metadata", "resources", "scheduling", "security"),
    *("volumes", "storage_drivers"),
)

Unavailability = tuple[str, FaultKind]


class FieldRules(Struct, frozen=True):
    """All that holds for one field in one release."""

    shape: Shape
    value: ValueRule | None
    key: ValueRule | None
    never_empty: bool
    max_items: int | None
    unique: str | None
    checked: bool
    # How many bits an integer may have.
    bits: int
    # Why this release does not take the field, and the same for single values.
    unavailable: Unavailability | None
    unavailable_values: Mapping[str, Unavailability]


class ReleaseRules(Struct, frozen=True):
    """All that holds for one type of mapping in one release."""

    fields: Mapping[str, FieldRules]
    required: tuple[str, ...]
    # The rules across fields, by the field that they are listed under: for part of a mapping, and for all.
    for_part: Mapping[str, list[StructRule]]
    for_whole: Mapping[str, list[StructRule]]
    self_contained: tuple[str, ...]


def subject_rules(subject: str) -> dict[str, StructRules]:
    return dict(import_module(f"{__package__}.{subject}").RULES)


def _struct_rules(struct: str) -> StructRules:
    return next((table[struct] for table in map(subject_rules, SUBJECTS) if struct in table), StructRules())


@cache
def rules_for(struct: str, minor: int) -> ReleaseRules:
    shape, rules = STRUCTS[struct], _struct_rules(struct)

    def pick(entry: Any) -> Any:
        return (entry.after if minor >= entry.minor else entry.before) if type(entry) is Changed else entry

    def active(*tables: Mapping[str, Any]) -> dict[str, list[StructRule]]:
        found: dict[str, list[StructRule]] = {}
        for field, rule in (entry for table in tables for entry in table.items()):
            if pick(rule):
                found.setdefault(field, []).append(pick(rule))
        return found

    missing: dict[str, dict[str, Unavailability]] = {}
    for field, value, verdict in _unavailable(struct, minor):
        missing.setdefault(field, {})[value] = verdict
    fields = {
        field: FieldRules(
            inner,
            pick(rules.values.get(field)),
            pick(rules.keys.get(field)),
            field in rules.never_empty,
            pick(rules.max_items.get(field)),
            rules.unique.get(field),
            minor >= rules.checked_since.get(field, 0),
            64 if field in WIDE_INTEGERS.get(struct, ()) else 32,
            missing.get(field, {}).pop("", None),
            missing.get(field, {}),
        )
        for field, inner in shape.fields.items()
    }
    required = tuple(field for field in (*shape.required, *rules.required) if field not in rules.optional)
    for_part, for_whole = active(rules.clashes), active(rules.clashes, rules.needs)
    return ReleaseRules(fields, required, for_part, for_whole, rules.self_contained)


def _unavailable(struct: str, minor: int) -> Iterator[tuple[str, str, Unavailability]]:
    """Each field, with a value or "", that this release lacks or has only behind a feature gate."""
    prefix = f"{struct}."
    for place, lifetime in LIFETIMES.items():
        if place.startswith(prefix):
            field, _, value = place.removeprefix(prefix).partition("=")
            if verdict := _unavailability(lifetime, minor, field, value):
                yield field, value, verdict


def _unavailability(lifetime: Lifetime, minor: int, field: str, value: str) -> Unavailability | None:
    what = f"{field}: {value}" if value else field
    absent = FaultKind.UNKNOWN_VALUE if value else FaultKind.OTHER_VERSION
    if minor < lifetime.since:
        return f"{what} came with Kubernetes 1.{lifetime.since}", absent
    if minor >= lifetime.until:
        return f"Kubernetes 1.{lifetime.until} and later no longer have {what}", absent
    if minor >= lifetime.on_by_default:
        return None
    verb, kind = (
        ("refuses", FaultKind.UNKNOWN_VALUE) if lifetime.refused_without_gate else ("drops", FaultKind.GATED)
    )
    return f"Kubernetes 1.{minor} {verb} {what} unless the feature gate {lifetime.gate} is on", kind
