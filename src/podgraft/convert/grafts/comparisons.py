"""Conditions on terms: comparisons, wildcards and emptiness."""

import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from podgraft.convert.grafts.formula import ANY_ENTRY, TRUE, Formula, any_of, atom, truth
from podgraft.convert.grafts.terms import Term, constant, entries_of, exists, quoted
from podgraft.kube.fields.shapes import TEMPLATE


def comparison(left: Term, operator: str, right: Term, **more: Any) -> Formula:
    opposite = {"==": "!=", ">": "<=", ">=": "<", "<": ">=", "<=": ">"}[operator]
    text, negation = (f"{left.text} {sign} {right.text}" for sign in (operator, opposite))
    return atom(text, left.reads | right.reads, opposite=negation, **more)


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def as_glob(pattern: str) -> str:
    """A pattern in which only `*` and `?` are special, as one of a graft's globs."""
    return pattern.replace("[", "[[]")


def fits(term: Term, patterns: Iterable[str], *, wildcards: bool = True) -> Formula:
    """Whether a text is one of `patterns`, in which `*` stands for any text and `?` for one character."""
    patterns = tuple(dict.fromkeys(patterns))
    globs = [pattern for pattern in patterns if wildcards and has_wildcard(pattern)]
    exact = [pattern for pattern in patterns if pattern not in globs and (pattern or not term.never_empty)]
    if term.is_constant:
        return truth(term.constant in exact or any(fnmatchcase(term.constant, as_glob(g)) for g in globs))
    if any(not glob.strip("*") for glob in globs):
        return TRUE
    tests = [_fits_glob(term, glob) for glob in globs]
    if "" in exact:
        tests.append(~is_filled(term))
        exact.remove("")
    if exact:
        plain = None if any(map(has_wildcard, exact)) else term.plain
        more = {
            "needs": term.present & is_filled(term),
            "plain": plain and plain._replace(values=tuple(exact)),
        }
        if len(exact) == 1:
            tests.append(comparison(_narrowed(term, exact), "==", constant(exact[0]), **more))
        else:
            text = f"{term.text} in {quoted(exact)}"
            tests.append(atom(text, _narrowed(term, exact).reads, opposite=f"!({text})", **more))  # type: ignore[arg-type]
    return any_of(*tests)


def _narrowed(term: Term, values: list[str]) -> Term:
    """A test of the key of a list's entries reads only the entries with these keys."""
    if not term.is_field or not all(place[-2:-1] == (ANY_ENTRY,) for place in term.reads):
        return term
    if any(TEMPLATE.at(place[:-2]).keys[:1] != place[-1:] for place in term.reads):
        return term
    return replace(term, reads=frozenset((*p[:-2], value, p[-1]) for p in term.reads for value in values))


def _fits_glob(term: Term, glob: str) -> Formula:
    if glob in ("?*", "*?"):
        return is_filled(term)
    core = glob.strip("*")
    if not has_wildcard(core):
        method = "startsWith" if glob[0] != "*" else "contains" if glob[-1] == "*" else "endsWith"
        text = f"{term.text}.{method}({quoted(core)})"
    else:
        pattern = "".join(
            {"*": ".*", "?": "."}.get(c) or re.sub(r"[\\.+^$|(){}\[\]]", r"\\\g<0>", c) for c in glob
        )
        text = f"{term.text}.matches({quoted(f'(?s)^{pattern}$')})"
    plain = term.plain and term.plain._replace(values=(glob,))
    return atom(text, term.reads, needs=term.present & is_filled(term), plain=plain)


def is_filled(term: Term) -> Formula:
    """Whether a text, a list or a mapping is not empty."""
    if term.is_constant or term.never_empty:
        return truth(bool(term.constant))
    if term.type == "string":
        plain = term.plain and term.plain._replace(values=("?*",))
        return atom(
            f'{term.text} != ""', term.reads, opposite=f'{term.text} == ""', needs=term.present, plain=plain
        )
    if term.type == "list":
        return exists(entries_of(term), TRUE, term.present)
    if term.shape.required or term.type != "map":
        return term.present
    return atom(f"size({term.text}) > 0", term.reads, opposite=f"size({term.text}) == 0", needs=term.present)
