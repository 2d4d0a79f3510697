"""Walks a pod template, or part of one, and applies the rule tables to each mapping in it."""

from collections.abc import Callable, Iterable
from typing import Any

from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import Form, Shape
from podgraft.kube.fields.structure import type_mismatch, unknown
from podgraft.kube.objects import Obj
from podgraft.kube.validation.rules import Fault, FaultKind, StructRule, is_set, repeats
from podgraft.kube.validation.tables import FieldRules, rules_for

_NOTHING: Obj = {}


class Walk:
    """Collects the faults of one value. Each method returns whether all in it had the right types.

    A rule across fields runs only then, so that no rule has to guard against a wrong type.
    """

    def __init__(self, minor: int, is_open: Callable[[Any], bool] | None = None) -> None:
        """`is_open` picks out the keys and values that are filled in later. It is given for a graft."""
        self.faults: list[Fault] = []
        self._minor = minor
        self._is_open = is_open

    def mapping(self, value: Obj, old: Any, shape: Shape, at: Position, whole: bool = True) -> bool:
        """What is the very same object in `old` is passed over. If not `whole`, fields may yet be added."""
        rules, typed = rules_for(shape.name, self._minor), True
        old = old if type(old) is dict else _NOTHING
        whole = whole or shape.whole
        for field, child in value.items():
            if child is None or child is (before := old.get(field)):
                continue
            if (own := rules.fields.get(field)) is None:
                self.faults.append(Fault((*at, field), shape.name, FaultKind.UNKNOWN_FIELD))
            elif own.checked:
                typed &= self._field(child, before, own, (*at, field), whole)
        if whole:
            for field in rules.required:
                if not is_set(value.get(field)):
                    self.faults.append(Fault((*at, field), f"{field} is required"))
        if shape.one_of:
            self._one_of(value, shape, at, whole)
        if typed and (across := rules.for_whole if whole else rules.for_part):
            for field in ("", *value):
                if field in across and (not field or is_set(value[field])):
                    unchanged = field in rules.self_contained and value[field] is old.get(field)
                    self._apply(() if unchanged else across[field], value, at)
        return typed

    def _apply(self, rules: Iterable[StructRule], value: Obj, at: Position) -> None:
        for rule in rules:
            for position, reason in rule(value):
                if reason:
                    self.faults.append(Fault((*at, *position), reason))

    def _one_of(self, value: Obj, shape: Shape, at: Position, whole: bool) -> None:
        chosen = [field for field in value if field in shape.one_of and value[field] is not None]
        if len(chosen) > 1:
            self.faults.append(Fault((*at, chosen[1]), f"give only one of {' and '.join(chosen)}"))
        # A volume with no source is an emptyDir, and an unknown field may be a newer choice.
        elif whole and not chosen and shape.name != "Volume" and value.keys() <= shape.fields.keys():
            self.faults.append(Fault(at, f"it needs one of {', '.join(sorted(shape.one_of))}"))

    def _field(self, value: Any, old: Any, rules: FieldRules, at: Position, whole: bool) -> bool:
        shape = rules.shape
        if rules.unavailable:
            self.faults.append(Fault(at, *rules.unavailable))
        if shape.form is Form.SCALAR:
            if value == "" and shape.name in ("string", "int-or-string"):
                if rules.never_empty:
                    self.faults.append(Fault(at, f"{at[-1]} cannot be empty"))
                return True
            return self._scalar(value, shape, rules, at)
        if shape.form is Form.ANY:
            return True
        if not self._typed(value, shape, at):
            return False
        if shape.form is Form.STRUCT:
            return self.mapping(value, old, shape, at, whole)
        if shape.form is Form.MAP:
            return self._map(value, old if type(old) is dict else _NOTHING, rules, at)
        return self._list(value, old if type(old) is list else [], rules, at, whole)

    def _map(self, value: Obj, old: Obj, rules: FieldRules, at: Position) -> bool:
        typed = True
        for key, child in value.items():
            if key in old and child is old[key]:
                continue
            if self._is_open and self._is_open(key):
                typed = False
            elif rules.key and (reason := rules.key(key)):
                self.faults.append(Fault((*at, key), reason))
            if child is not None:
                typed &= self._scalar(child, rules.shape.item, rules, (*at, key))
        return typed

    def _list(self, value: list[Any], old: list[Any], rules: FieldRules, at: Position, whole: bool) -> bool:
        item, shared, typed = rules.shape.item, set(map(id, old)), True
        # A graft merges into an entry only if the list has keys. Any other entry is added as it is.
        whole = whole or not rules.shape.keys
        for index, entry in enumerate(value):
            if id(entry) in shared:
                continue
            if item.form is not Form.STRUCT:
                typed &= entry is None or self._scalar(entry, item, rules, (*at, index))
            elif self._typed(entry, item, (*at, index)):
                # Only the sharing of parts matters, so a wrong partner costs time and nothing else.
                typed &= self.mapping(
                    entry, old[index] if index < len(old) else None, item, (*at, index), whole
                )
            else:
                typed = False
        if rules.max_items and len(value) > rules.max_items:
            self.faults.append(Fault(at, f"it may have at most {rules.max_items} entries"))
        if rules.unique and typed:
            for index, name in repeats(entry.get(rules.unique) for entry in value):
                self.faults.append(Fault((*at, index), f"the {rules.unique} {name!r} is used twice"))
        return typed

    def _scalar(self, value: Any, shape: Shape, rules: FieldRules, at: Position) -> bool:
        # kubectl sends 2.0 as 2.
        if type(value) is float and value.is_integer() and shape.name != "string":
            value = int(value)
        if not self._typed(value, shape, at):
            return False
        if shape.choices and value not in shape.choices:
            self.faults.append(Fault(at, unknown(value, shape.choices, "value"), FaultKind.UNKNOWN_VALUE))
        elif rules.value and (reason := rules.value(value)):
            self.faults.append(Fault(at, reason))
        elif shape.name == "integer" and not -(limit := 1 << rules.bits - 1) <= value < limit:
            self.faults.append(Fault(at, f"{value} must be from {-limit} to {limit - 1}"))
        elif value in rules.unavailable_values:
            self.faults.append(Fault(at, *rules.unavailable_values[value]))
        return True

    def _typed(self, value: Any, shape: Shape, at: Position) -> bool:
        if self._is_open and self._is_open(value):
            return False
        # The usual case, without a call.
        if (
            shape.name == "string"
            if type(value) is str
            else type(value) is dict and shape.form is Form.STRUCT
        ):
            return True
        if (reason := type_mismatch(value, shape)) and not self._is_open:
            # The parser has judged a graft's types, and it knows forms that a pod does not have.
            self.faults.append(Fault(at, reason))
        return not reason
