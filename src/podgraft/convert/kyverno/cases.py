"""What a JMESPath expression gives, as cases: which term under which condition.

Kyverno tells an absent key from a null, and both from an error. `||`, a pipe and a function's argument
turn an absent key into a null. Anywhere else it fails the rule.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from podgraft.convert.grafts.comparisons import is_filled
from podgraft.convert.grafts.formula import FALSE, TRUE, Formula, all_of, any_of, atom, shortened, truth
from podgraft.convert.grafts.terms import FLAG, Term, constant, derived
from podgraft.convert.source import CannotImportError
from podgraft.kube.fields.shapes import ANY

NULL = constant(None)
ABSENT = Term("absent", ANY, constant=None)
FAILED = Term("failed", ANY, constant=None)

_MOST_CASES = 24


class Case(NamedTuple):
    """A term, and when the expression gives it. For each pod, exactly one case holds."""

    condition: Formula
    term: Term


Cases = Sequence[Case]


def always(term: Term) -> Cases:
    return [Case(TRUE, term)]


def either(condition: Formula, then: Term, otherwise: Term) -> Cases:
    return merged([Case(condition, then), Case(~condition, otherwise)])


def merged(cases: Iterable[Case]) -> Cases:
    conditions: dict[Term, list[Formula]] = {}
    for condition, term in cases:
        conditions.setdefault(term, []).append(condition)
    found = [Case(shortened(any_of(*each)), term) for term, each in conditions.items()]
    found = [case for case in found if case.condition != FALSE]
    if len(found) > _MOST_CASES:
        raise CannotImportError("an expression has too many alternatives", "split the rule")
    return found


def then(cases: Cases, step: Callable[[Term], Cases]) -> Cases:
    """`step` applied to each term. An absent key or an error stays what it is."""
    return merged(
        Case(condition & inner, result)
        for condition, term in cases
        for inner, result in (always(term) if term in (ABSENT, FAILED) else step(term))
    )


def combined(arguments: Sequence[Cases], function: Callable[..., Cases]) -> Cases:
    """`function` applied to each combination of the arguments' terms."""
    found: list[Case] = []
    for number, combination in enumerate(product(*arguments)):
        if number > _MOST_CASES**2:
            raise CannotImportError("an expression has too many alternatives", "split the rule")
        condition, terms = (
            shortened(all_of(*(case.condition for case in combination))),
            [c.term for c in combination],
        )
        if condition != FALSE:
            results = always(FAILED) if ABSENT in terms or FAILED in terms else function(*terms)
            found += [Case(condition & inner, term) for inner, term in results]
    return merged(found)


def lenient(cases: Cases) -> Cases:
    return merged(Case(condition, NULL if term == ABSENT else term) for condition, term in cases)


def succeeds(cases: Cases) -> Formula:
    return shortened(~any_of(*(condition for condition, term in cases if term in (ABSENT, FAILED))))


def flag(formula: Formula) -> Cases:
    return either(formula, constant(True), constant(False))


def is_true(term: Term) -> Formula:
    """JMESPath's truth: false, null and what is empty are false, and every number is true."""
    if term.is_constant:
        return truth(bool(term.constant) or term.type == "integer")
    if term.type == "boolean":
        return atom(term.text, term.reads, needs=term.present)
    return TRUE if term.members or term.type not in ("string", "list", "map") else is_filled(term)


def holds(cases: Cases) -> Formula:
    return shortened(any_of(*(condition & is_true(term) for condition, term in cases)))


def _is_first_present(cases: Cases, given: Formula) -> bool:
    """Whether the cases choose the first of their fields that is there."""
    for condition, term in cases[:-1]:
        if shortened(condition, given) != term.present:
            return False
        given &= ~condition
    return True


def as_one(cases: Cases) -> Term:
    """A single term for the cases that give a value. Where none does, it gives any of them."""
    cases = [case for case in cases if case.term not in (ABSENT, FAILED)] or always(NULL)
    if len(cases) == 1:
        return cases[0].term
    types = {term.type for _, term in cases}
    if types & {"list", "map"}:
        raise CannotImportError("a graft cannot choose between lists or mappings")
    cases = sorted(cases, key=lambda case: (case.term.is_constant, case.term == NULL))
    given = any_of(*(condition for condition, _ in cases))
    (condition, first), *_, (_, last) = cases
    shape = next(term.shape for _, term in cases if term != NULL)
    if (
        len(cases) == 2
        and first.optional
        and last.constant == ""
        and shortened(condition, given) == is_true(first)
    ):
        return first
    if len(cases) == 2 and first.optional and shortened(condition, given) == first.present:
        return derived(f"{first.optional}.orValue({last.text})", shape, first, last)
    chain = [term for _, term in cases[:-1]]
    if all(term.optional for term in chain) and last.is_constant and _is_first_present(cases, given):
        others = "".join(f".or({term.optional})" for term in chain[1:])
        return derived(f"{first.optional}{others}.orValue({last.text})", shape, *chain)
    if types == {"boolean"}:
        formula = holds(cases)
        return derived(f"({formula.text})", FLAG, formula)
    text = ""
    sources: list[Term | Formula] = []
    for condition, term in cases[:-1]:
        condition = shortened(condition, given)
        given &= ~condition
        text += f"{condition.text} ? {term.text} : "
        sources += [condition, term]
    return derived(f"({text}{last.text})", shape, last, *sources)
