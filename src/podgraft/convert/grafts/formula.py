"""Conditions in CEL, built from parts and shortened, so that a graft says no more than it must."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from podgraft.convert.source import CannotImportError
from podgraft.engine.graft.cel.expressions import MAX_EXPRESSION_LENGTH

# A way into a pod template. A list entry is named by the value of its first key, or by ANY_ENTRY.
Place = tuple[str, ...]
ANY_ENTRY = "*"

# A truth table has two to the power of this many rows.
_MOST_ATOMS = 14


class PlainTest(NamedTuple):
    """What an atom tests, where a graft can say that without CEL."""

    # A field of `match`, or `container` for a container's name.
    subject: str
    key: str = ""
    # Globs with `*` and `?`, of which one must fit. None asks only that the key is there.
    values: tuple[str, ...] | None = None


def check_length(text: str) -> str:
    """Stop early where an expression grows without bounds. Shortening may still win back a part."""
    if len(text) > 8 * MAX_EXPRESSION_LENGTH:
        raise CannotImportError("its expressions are too long for a graft", "split the rule")
    return text


@dataclass(frozen=True)
class Formula:
    """An atom, or parts joined by `&&` or `||`. No atom can fail, so their order does not matter."""

    text: str
    reads: frozenset[Place] = field(default=frozenset(), compare=False)
    operator: str = field(default="", compare=False)
    parts: tuple["Formula", ...] = field(default=(), compare=False)
    # The rest is for atoms. `implies` and `plain` describe the one that is not `negated`.
    opposite: str = field(default="", compare=False)
    negated: bool = field(default=False, compare=False)
    implies: frozenset[str] = field(default=frozenset(), compare=False)
    plain: PlainTest | None = field(default=None, compare=False)

    def __and__(self, other: "Formula") -> "Formula":
        return all_of(self, other)

    def __or__(self, other: "Formula") -> "Formula":
        return any_of(self, other)

    def __invert__(self) -> "Formula":
        if self.operator:
            return (any_of if self.operator == "&&" else all_of)(*(~part for part in self.parts))
        return replace(self, text=self.opposite, opposite=self.text, negated=not self.negated)

    def conjuncts(self) -> tuple["Formula", ...]:
        return self.parts if self.operator == "&&" else (self,)

    def renamed(self, old: str, new: str) -> "Formula":
        """With another name for a variable."""
        if old not in self.text:
            return self
        return replace(
            self,
            text=self.text.replace(old, new),
            opposite=self.opposite.replace(old, new),
            parts=tuple(part.renamed(old, new) for part in self.parts),
            implies=frozenset(text.replace(old, new) for text in self.implies),
        )


TRUE, FALSE = Formula("true", operator="&&"), Formula("false", operator="||")


def truth(value: bool) -> Formula:
    return TRUE if value else FALSE


def atom(
    text: str,
    reads: frozenset[Place] = frozenset(),
    *,
    opposite: str = "",
    needs: Formula = TRUE,
    plain: PlainTest | None = None,
) -> Formula:
    """`opposite` is needed unless a `!` in front will do. The atom can hold only if `needs` does."""
    needed = [part for part in needs.conjuncts() if not part.operator and not part.negated]
    implies = frozenset(text for part in needed for text in (part.text, *part.implies))
    return Formula(check_length(text), reads, opposite=opposite or f"!{text}", implies=implies, plain=plain)


def all_of(*formulas: Formula) -> Formula:
    return _joined("&&", formulas, TRUE, FALSE)


def any_of(*formulas: Formula) -> Formula:
    return _joined("||", formulas, FALSE, TRUE)


def _joined(operator: str, formulas: tuple[Formula, ...], neutral: Formula, final: Formula) -> Formula:
    flat = (part for each in formulas for part in (each.parts if each.operator == operator else (each,)))
    parts = tuple(dict.fromkeys(flat))
    if final in parts:
        return final
    if len(parts) < 2:
        return parts[0] if parts else neutral
    text = f" {operator} ".join(f"({part.text})" if part.operator else part.text for part in parts)
    return Formula(check_length(text), frozenset().union(*(part.reads for part in parts)), operator, parts)


def shortened(formula: Formula, given: Formula = TRUE) -> Formula:
    """The same condition wherever `given` holds, without the parts that cannot change its result."""
    atoms = dict.fromkeys(_atoms(formula))
    if len(atoms) > _MOST_ATOMS:
        return formula
    known: list[Formula] = []
    for part in given.conjuncts():
        if len(more := atoms | dict.fromkeys(_atoms(part))) <= _MOST_ATOMS:
            atoms, known = more, [*known, part]
    table = _TruthTable(list(atoms))
    return table.shortened(formula, table.possible & table.rows(all_of(*known)))


def _atoms(formula: Formula) -> Iterator[Formula]:
    if not formula.operator:
        yield ~formula if formula.negated else formula
    for part in formula.parts:
        yield from _atoms(part)


class _TruthTable:
    """Every combination of the atoms' results. A set of rows is the bits of an integer."""

    def __init__(self, atoms: list[Formula]) -> None:
        self._all = (1 << (1 << len(atoms))) - 1
        self._rows = {each.text: self._all // ((1 << (1 << n)) + 1) for n, each in enumerate(atoms)}
        self.possible = self._all
        for each in atoms:
            for implied in each.implies & self._rows.keys():
                self.possible &= ~self._rows[each.text] | self._rows[implied]

    def rows(self, formula: Formula) -> int:
        if formula.operator == "&&":
            return reduce(and_, map(self.rows, formula.parts), self._all)
        if formula.operator:
            return reduce(or_, map(self.rows, formula.parts), 0)
        return self._all ^ self._rows[formula.opposite] if formula.negated else self._rows[formula.text]

    def shortened(self, formula: Formula, matter: int) -> Formula:
        holds = self.rows(formula) & matter
        for candidate in (FALSE, TRUE, *(form for each in _atoms(formula) for form in (each, ~each))):
            if self.rows(candidate) & matter == holds:
                return candidate
        join, parts = all_of if formula.operator == "&&" else any_of, list(formula.parts)
        for index, part in enumerate(parts):
            others = self.rows(join(*parts[:index], *parts[index + 1 :]))
            parts[index] = self.shortened(part, matter & (others if join is all_of else ~others))
        return join(*parts)
