"""The JMESPath functions that CEL can express, Kyverno's own among them."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace

from podgraft.convert.grafts.comparisons import comparison, fits, has_wildcard, is_filled
from podgraft.convert.grafts.formula import FALSE, TRUE, Formula, any_of, atom, truth
from podgraft.convert.grafts.terms import (
    NUMBER,
    TEXT,
    Term,
    as_text,
    child,
    constant,
    derived,
    entries_of,
    exists,
    quoted,
)
from podgraft.convert.kyverno.cases import FAILED, NULL, Cases, always, flag
from podgraft.convert.source import CannotImportError
from podgraft.kube.fields.shapes import Form, shape_of

_ORDER = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_TEXTS = shape_of("[]string")
# The parts of a regular expression that matter for its groups: escapes, classes, brackets and bars.
_REGEX_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\(\?P?<|\(\?|[()|]", re.DOTALL)


def is_same(left: Term, right: Term) -> Formula:
    """JMESPath's `==`."""
    if left.is_constant and right.is_constant:
        return truth(left == right)
    left, right = (right, left) if left.is_constant else (left, right)
    if {left.type, right.type} & {"quantity", "int-or-string"} and right != NULL:
        raise CannotImportError("== compares the spelling of a quantity, which the API server changes")
    if left.type != right.type:
        return FALSE
    if left.type == "string" and right.is_constant:
        return text_fits(left, [right.constant], wildcards=False)
    if left.type in ("list", "map") and (not right.is_constant or right.constant):
        raise CannotImportError("a comparison of whole lists or mappings has no counterpart here")
    if left.type in ("list", "map"):
        return ~is_filled(left)
    if left.type == "boolean" and right.is_constant:
        is_set = atom(left.text, left.reads, needs=left.present)
        return is_set if right.constant else ~is_set
    return comparison(left, "==", right, needs=left.present if right.is_constant and right.constant else TRUE)


def text_fits(term: Term, patterns: list[str], *, wildcards: bool = True) -> Formula:
    """As `fits`. The test of an image's registry is written as one of the image."""
    if term.origin and term.origin[0] == "registry":
        named = [name for name in patterns if re.fullmatch(r"[-\w]+[.:][-\w.:]+", name)]
        if named == patterns and "docker.io" not in named:
            return fits(term.origin[1], [f"{name}/*" for name in patterns])
    return fits(term, patterns, wildcards=wildcards)


def ordered(left: Term, sign: str, right: Term) -> Formula:
    """A comparison of two numbers."""
    compare = _ORDER[sign]
    if left.is_constant and right.is_constant:
        return truth(compare(left.constant, right.constant))
    if not right.is_constant:
        return comparison(left, sign, right)
    if left.origin and left.origin[0] == "length" and 0 <= right.constant <= 1:
        none, one, more = (compare(size, right.constant) for size in (0, 1, 2))
        if one == more:
            return (is_filled(left.origin[1]) & truth(one)) | (~is_filled(left.origin[1]) & truth(none))
    return comparison(left, sign, right, needs=TRUE if compare(0, right.constant) else left.present)


def has_entry(texts: Term, test: Callable[[Term], Formula], wanted: Term) -> Formula:
    """Whether a list has an entry that passes `test`, which compares it with `wanted`."""
    if texts.is_constant:
        return any_of(*(test(constant(entry)) for entry in texts.constant))
    if texts.origin and texts.origin[0] == "keys" and isinstance(wanted.constant, str):
        holder = texts.origin[1]
        if not has_wildcard(wanted.constant):
            known = holder.shape.form is Form.MAP or wanted.constant in holder.shape.fields
            return child(holder, wanted.constant).present if known else FALSE
    entries = entries_of(texts)
    if entries.variable in wanted.text:
        raise CannotImportError("a list is compared with its own entries")
    return exists(entries, test(entries.item), texts.present)


def _length(value: Term) -> Cases:
    if value.type not in ("string", "list", "map"):
        return always(FAILED)
    if value.is_constant:
        return always(constant(len(value.constant)))
    reads = entries_of(value).reads | entries_of(value).keep.reads if value.type == "list" else value.reads
    return always(Term(f"size({value.text})", NUMBER, reads, origin=("length", value)))


def _keys(value: Term) -> Cases:
    if value.type != "map":
        return always(FAILED)
    if value.is_constant:
        return always(constant(sorted(value.constant)))
    return always(replace(derived(f"{value.text}.map(k, k)", _TEXTS, value), origin=("keys", value)))


def _contains(subject: Term, wanted: Term) -> Cases:
    if subject.type == "list":
        return flag(has_entry(subject, lambda entry: is_same(entry, wanted), wanted))
    if subject.type == "string" and wanted.type != "string":
        return flag(FALSE)
    return _text_test("contains", "*{}*")(subject, wanted)


def _on_texts(function: Callable[..., Cases]) -> Callable[..., Cases]:
    def checked(*arguments: Term) -> Cases:
        if any(argument.type in ("quantity", "int-or-string", "integer") for argument in arguments):
            raise CannotImportError("a function for text is given a number or a quantity")
        return (
            function(*arguments)
            if all(argument.type == "string" for argument in arguments)
            else always(FAILED)
        )

    return checked


def _text_test(method: str, glob: str) -> Callable[..., Cases]:
    def test(subject: Term, part: Term) -> Cases:
        if part.is_constant and not has_wildcard(part.constant):
            return flag(fits(subject, [glob.format(part.constant)]))
        return flag(atom(f"{subject.text}.{method}({part.text})", subject.reads | part.reads))

    return _on_texts(test)


def _method(name: str, result: str = "string") -> Callable[..., Cases]:
    def call(subject: Term, *arguments: Term) -> Cases:
        text = f"{subject.text}.{name}({', '.join(argument.text for argument in arguments)})"
        return always(replace(derived(text, shape_of(result), subject, *arguments), origin=(name, subject)))

    return _on_texts(call)


def _join(separator: Term, texts: Term) -> Cases:
    if (separator.type, texts.type) != ("string", "list"):
        return always(FAILED)
    if texts.constant == []:
        return always(constant(""))
    if entries_of(texts).item.type != "string" or (texts.origin and texts.origin[0] == "keys"):
        raise CannotImportError("join() needs a list of texts that has an order")
    return always(derived(f"{texts.text}.join({separator.text})", TEXT, separator, texts))


def _fixed(term: Term) -> str:
    if not term.is_constant:
        raise CannotImportError("a pattern or a replacement depends on the pod")
    return str(term.constant)


def _matches(pattern: Term, subject: Term) -> Formula:
    return atom(f"{subject.text}.matches({quoted(_fixed(pattern))})", subject.reads)


def _trim_prefix(subject: Term, prefix: Term) -> Cases:
    text = f"{subject.text}.substring({subject.text}.startsWith({prefix.text}) ? size({prefix.text}) : 0)"
    return always(derived(text, TEXT, subject, prefix))


def _replace_start(pattern: str, subject: Term, replacement: Term) -> Cases:
    """CEL cannot replace by a pattern. It can find what a pattern matches at the start, and cut that off."""
    depth = 0
    for part in _REGEX_PART.findall(pattern):
        depth += part.startswith("(") - (part == ")")
        if part == "|" and not depth:
            pattern = ""
    if not pattern.startswith("^") or pattern[1:2] in ("?", "*", "{") or "(?m" in pattern:
        reason = "a graft can replace by a pattern only at the start of a text"
        raise CannotImportError(reason, "start the pattern with ^, or use the graft's images field")
    found = f"{subject.text}.find({quoted(pattern)})"
    rest = f"{replacement.text} + {subject.text}.substring(size({found}))"
    return always(
        derived(
            f"({_matches(constant(pattern), subject).text} ? {rest} : {subject.text})",
            TEXT,
            subject,
            replacement,
        )
    )


def _regex_replace(pattern: Term, subject: Term, replacement: Term) -> Cases:
    text, new = _fixed(pattern), _fixed(replacement)
    groups = sum(part in ("(", "(?<", "(?P<") for part in _REGEX_PART.findall(text))
    # A last group that takes the rest and is put back at the end is as good as none.
    tail, reference = (
        re.search(r"(?<!\\)\(\.\*\)\$?$", text),
        re.search(rf"\$({groups}|\{{{groups}\}})$", new),
    )
    if tail and reference and not re.search(r"[*+?}]\?", text):
        text, new = text[: tail.start()], new[: reference.start()]
    if "$" in new:
        raise CannotImportError("the replacement refers to a group, other than a last (.*) at its end")
    return _replace_start(text, subject, constant(new))


# By name, the number of arguments and the translation.
_FUNCTIONS: dict[str, tuple[int | None, Callable[..., Cases]]] = {
    "contains": (2, _contains),
    "ends_with": (2, _text_test("endsWith", "*{}")),
    "join": (2, _join),
    "keys": (1, _keys),
    "length": (1, _length),
    "not_null": (None, lambda *values: always(next((value for value in values if value != NULL), NULL))),
    "pattern_match": (2, _on_texts(lambda pattern, subject: flag(fits(subject, [_fixed(pattern)])))),
    "regex_match": (2, _on_texts(lambda pattern, subject: flag(_matches(pattern, subject)))),
    "regex_replace_all": (3, _on_texts(_regex_replace)),
    "regex_replace_all_literal": (
        3,
        _on_texts(lambda old, text, new: _replace_start(_fixed(old), text, new)),
    ),
    "replace_all": (3, _method("replace")),
    "split": (2, _method("split", "[]string")),
    "starts_with": (2, _text_test("startsWith", "{}*")),
    "to_lower": (1, _method("lowerAscii")),
    "to_string": (1, lambda value: always(as_text(value))),
    "to_upper": (1, _method("upperAscii")),
    "trim_prefix": (2, _on_texts(_trim_prefix)),
}


def by_name(name: str, arguments: int) -> Callable[..., Cases]:
    if name not in _FUNCTIONS:
        raise CannotImportError(f"the function {name}() has no counterpart here")
    expected, function = _FUNCTIONS[name]
    if expected not in (None, arguments):
        raise CannotImportError(f"{name}() takes {expected} arguments", "correct it")

    def checked(*terms: Term) -> Cases:
        if any(term.members for term in terms):
            raise CannotImportError(f"{name}() is given one of Kyverno's own variables whole")
        return function(*terms)

    return checked
