"""Kyverno's preconditions and the patterns of its anchors, as conditions in CEL."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from podgraft.convert.grafts.comparisons import comparison, fits, has_wildcard, is_filled
from podgraft.convert.grafts.formula import FALSE, TRUE, Formula, all_of, any_of, atom, shortened, truth
from podgraft.convert.grafts.terms import Term, as_text, constant, entries_of, exists, quoted
from podgraft.convert.kyverno.cases import NULL, combined, flag, holds, succeeds
from podgraft.convert.kyverno.functions import has_entry, is_same, ordered, text_fits
from podgraft.convert.kyverno.variables import VariableScope
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.syntax.quantities import millis

_SIGNS = {"greaterthan": ">", "greaterthanorequals": ">=", "lessthan": "<", "lessthanorequals": "<="}
_DURATION = re.compile(r"[-+]?(?:[0-9.]+(?:ns|us|µs|ms|s|m|h))+")
_RANGE = re.compile(r"[-+]?[0-9.]+[A-Za-z]*!?-[-+]?[0-9.]+[A-Za-z]*")
_MAY_FIT_QUANTITY = re.compile(r"[-+*?.0-9]*[eEinumkKMGTP]{0,2}[-+*?0-9]*")
_MOST_CONDITIONS = 100


class PreconditionResult(NamedTuple):
    """When preconditions pass, and when they can be evaluated at all. To pass they must be."""

    passes: Formula = TRUE
    succeeds: Formula = TRUE


def preconditions(cursor: Cursor, scope: VariableScope) -> PreconditionResult:
    """Kyverno stops at the first condition that decides, so a later one cannot fail the rule."""
    if isinstance(cursor.value, list):
        return _all([_condition(entry, scope) for entry in _listed(cursor)])
    cursor.only(("any", "all"))
    every = _all([_condition(entry, scope) for entry in _listed(cursor.at("all"))])
    if not cursor.at("any").value:
        if cursor.at("any").value is not None:
            raise cursor.at("any").refuse("any is empty", "delete it")
        return every
    some = PreconditionResult(FALSE)
    for each in reversed([_condition(entry, scope) for entry in _listed(cursor.at("any"))]):
        passes = each.passes | (each.succeeds & some.passes)
        some = PreconditionResult(shortened(passes), shortened(each.succeeds & (each.passes | some.succeeds)))
    return PreconditionResult(some.passes & every.passes, some.succeeds & every.succeeds)


def _listed(cursor: Cursor) -> list[Cursor]:
    if len(cursor.entries()) > _MOST_CONDITIONS:
        raise cursor.refuse(f"it has more than {_MOST_CONDITIONS} conditions, which is the limit", "split it")
    return cursor.entries()


def _all(verdicts: list[PreconditionResult]) -> PreconditionResult:
    total = PreconditionResult()
    for each in reversed(verdicts):
        total = PreconditionResult(
            each.passes & total.passes, shortened(each.succeeds & (~each.passes | total.succeeds))
        )
    return total


def _condition(cursor: Cursor, scope: VariableScope) -> PreconditionResult:
    cursor.only(("key", "operator", "value", "message"))
    name = cursor.at("operator").text()
    test = _operator(name.lower())
    if test is None:
        raise cursor.at("operator").refuse(f"the operator {name} has no counterpart here")

    def checked(key: Term, value: Term) -> Formula:
        if key.members is not None or value.members is not None:
            raise CannotImportError("one of Kyverno's own variables is compared whole")
        return FALSE if key == NULL else test(key, value)

    with cursor.blamed():
        sides = [scope.value(cursor.at("key")), scope.value(cursor.at("value"))]
        cases = combined(sides, lambda key, value: flag(checked(key, value)))
        return PreconditionResult(holds(cases), succeeds(cases))


def _operator(name: str) -> Callable[[Term, Term], Formula] | None:
    if name in ("equal", "equals"):
        return _equals
    if name in ("notequal", "notequals"):
        return lambda key, value: ~_equals(key, value)
    if name in _SIGNS:
        return lambda key, value: _numeric(key, _SIGNS[name], value)
    if found := re.fullmatch("(any|all|)(not|)in", name):
        return lambda key, value: _membership(key, value, found[1], negated=bool(found[2]))
    return None


def _quantities(term: Term, sign: str, amount: Any) -> Formula:
    if term.is_constant:
        left, right = constant(millis(term.constant)), constant(millis(amount))
        return FALSE if left == NULL else is_same(left, right) if sign == "==" else ordered(left, sign, right)
    compared = f"quantity({term.text}).compareTo(quantity({quoted(str(amount))})) {sign} 0"
    text = compared if term.type == "quantity" else f"isQuantity({term.text}) && {compared}"
    return atom(f"({text})", term.reads)


def _is_quantity(term: Term) -> Formula:
    if term.is_constant or term.type == "quantity":
        return truth(term.type == "quantity" or millis(term.constant) is not None)
    return atom(f"isQuantity({term.text})", term.reads, needs=is_filled(term) & term.present)


def _equals(key: Term, value: Term) -> Formula:
    """Two texts are first compared as durations, then as quantities, and only then by wildcards."""
    if key.type == "integer" and value.type == "string":
        if not value.is_constant:
            raise CannotImportError("a number is compared with a text that depends on the pod")
        return (
            is_same(key, constant(int(value.constant)))
            if re.fullmatch(r"-?[0-9]{1,18}", value.constant)
            else _no_number(value)
        )
    if key.type == "quantity" and value.type == "quantity":
        return atom(f"(quantity({key.text}) == quantity({value.text}))", key.reads | value.reads)
    if key.type not in ("string", "quantity") or value.type != "string":
        return FALSE if key.type == "quantity" else is_same(key, value)
    if not value.is_constant:
        if key.type == "quantity" or (key.is_constant and millis(key.constant) is not None):
            raise CannotImportError("a quantity is compared with a text that depends on the pod")
        return is_same(key, value)
    if _DURATION.fullmatch(value.constant) and key.type != "quantity":
        raise CannotImportError(f"Kyverno compares {value.constant} as a duration")
    if millis(value.constant) is not None:
        return _quantities(key, "==", value.constant)
    if key.type == "quantity":
        return FALSE
    # A key such as 123 is a quantity, and so fits no wildcard.
    may_be_quantity = has_wildcard(value.constant) and _MAY_FIT_QUANTITY.fullmatch(value.constant)
    return text_fits(key, [value.constant]) & (~_is_quantity(key) if may_be_quantity else TRUE)


def _no_number(value: Term) -> Formula:
    if re.search("[0-9]", value.constant):
        raise CannotImportError(f"a number is compared with {value.constant}", "write a whole number")
    return FALSE


def _numeric(key: Term, sign: str, value: Term) -> Formula:
    if value == NULL or key.constant == "" or value.constant == "":
        return FALSE
    if (
        isinstance(value.constant, str)
        and key.type == "integer"
        and re.fullmatch(r"-?[0-9]{1,18}", value.constant)
    ):
        value = constant(int(value.constant))
    if (key.type, value.type) == ("integer", "integer"):
        return ordered(key, sign, value)
    is_quantity = key.type == "quantity" or (
        isinstance(key.constant, str) and millis(key.constant) is not None
    )
    if is_quantity and isinstance(value.constant, str) and millis(value.constant) is not None:
        return _quantities(key, sign, value.constant)
    raise CannotImportError(
        "only a number can be compared with a number, and a quantity with a quoted quantity"
    )


def _membership(key: Term, value: Term, quantifier: str, *, negated: bool) -> Formula:
    if key.type == "map" or value.type in ("null", "map"):
        return FALSE
    if key.type == value.type == "string" and quantifier and not value.is_constant:
        return ~is_same(key, value) if negated else is_same(key, value)
    if value.type != "list":
        if value.type != "string" or not quantifier or not value.is_constant:
            raise CannotImportError("the value of this operator is not a list", "make it one")
        if _is_json(value.constant) or _RANGE.fullmatch(value.constant):
            raise CannotImportError(
                "the value is a range, or JSON in a text", "write a list, or two comparisons"
            )
        value = constant([value.constant])
    if key.type != "list":
        return ~_is_in(key, value) if negated else _is_in(key, value)
    if not quantifier:
        raise CannotImportError("In and NotIn with a list as the key are deprecated", "use AllIn or AnyNotIn")
    # AnyIn and AllNotIn ask for an entry that is in the list, the other two for one that is not.
    inside = (quantifier == "any") != negated
    if key.is_constant:
        tests = [_is_in(constant(entry), value) for entry in key.constant]
        found = any_of(*(test if inside else ~test for test in tests))
    elif inside and value.is_constant and key.origin:
        found = any_of(*(_is_in(constant(entry), key) for entry in value.constant))
    else:
        entries = entries_of(key)
        test = _is_in(entries.item, value)
        found = exists(entries, test if inside else ~test, key.present)
    return found if quantifier == "any" else ~found


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _is_in(key: Term, values: Term) -> Formula:
    """Each side is tried as the pattern for the other."""
    key = as_text(key)
    if values.is_constant:
        patterns = [as_text(constant(entry)).constant for entry in values.constant]
        reverse = [fits(constant(pattern), [key.constant]) for pattern in patterns if key.is_constant]
        return any_of(text_fits(key, patterns), *reverse)
    if key.is_constant:
        return has_entry(values, lambda entry: text_fits(as_text(entry), [key.constant]), key)
    return has_entry(values, lambda entry: comparison(as_text(entry), "==", key), key)


def fits_pattern(term: Term, pattern: str) -> Formula:
    """The value of a conditional anchor: alternatives with `|` and `&`, each with an operator or
    wildcards.
    """
    alternatives = (
        all_of(*(_fits_one(term, part.strip()) for part in each.split("&"))) for each in pattern.split("|")
    )
    return any_of(*alternatives)


def _fits_one(term: Term, pattern: str) -> Formula:
    sign = next(
        (sign for sign in (">=", "<=", ">", "<", "!") if pattern.startswith(sign) and pattern[1:]), ""
    )
    operand = pattern.removeprefix(sign).strip()
    if _RANGE.fullmatch(pattern) or (_DURATION.fullmatch(operand) and term.type != "quantity"):
        raise CannotImportError(f"the pattern {pattern} is a range or a duration", "write it with > and <")
    relation = "==" if sign in ("", "!") else sign
    if term.type == "integer" and re.fullmatch(r"-?[0-9]{1,18}", operand):
        number = constant(int(operand))
        found = is_same(term, number) if relation == "==" else ordered(term, relation, number)
    elif term.type == "boolean" and operand in ("true", "false") and relation == "==":
        found = is_same(term, constant(operand == "true"))
    elif millis(operand) is not None and term.type != "boolean":
        found = _quantities(term, relation, operand)
    elif relation != "==":
        return FALSE
    elif term.type == "string":
        found = text_fits(term, [operand])
    elif operand in ("*", "?*"):
        found = TRUE
    else:
        raise CannotImportError(f"the pattern {pattern} is matched against the spelling of a number")
    return ~found if sign == "!" else found
