"""Finds the error messages in a pasted text and turns each into a finding, in linear time."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

from msgspec.structs import replace

from podgraft.diagnose.explain.catalogue import KNOWN_ERRORS, LAST_RESORT
from podgraft.diagnose.explain.differences import explain_sides
from podgraft.diagnose.explain.field_errors import explain_field_error, find_field_errors
from podgraft.diagnose.explain.go_diff import read_go_diff
from podgraft.diagnose.explain.json_diff import read_json_diff
from podgraft.diagnose.explain.known_error import NEW_POD, KnownError, by_identity, error
from podgraft.diagnose.explain.named_objects import NamedObjects
from podgraft.diagnose.explain.pasted import diff_lines, plain
from podgraft.diagnose.wording import quoted
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding

_FROZEN_POD = "(?:spec: Forbidden: )?pod updates may not change fields other than"
_NO_DIFF = error(
    Code.FIELD_CHANGED,
    "spec",
    "The update changes a field that is fixed once a pod exists. This text lacks the diff that says which.",
    f"paste the whole message, or {NEW_POD}",
)


class _Blanks(dict[str, str]):
    """What fills the blanks of a message or a fix. One that the text does not give stays as a placeholder."""

    def __missing__(self, key: str) -> str:
        return key.upper()


def explain(text: str) -> list[Finding]:
    """In the order of the text, each once however often a log repeats it. Empty if nothing is recognised."""
    reader = _Reader(plain(text))
    reader.read_known(KNOWN_ERRORS)
    reader.read_diffs()
    reader.read_field_errors()
    if not reader.found:
        reader.read_known(LAST_RESORT)
    # Several vague findings are one failure, seen from several sides.
    found = sorted(reader.found or reader.vague[:1], key=lambda pair: pair[0])
    return list(dict.fromkeys(finding for _, finding in found))


class _Reader:
    """Collects the findings of one text, with their offsets. Each part of the text is explained once."""

    def __init__(self, text: str) -> None:
        self.found: list[tuple[int, Finding]] = []
        self.vague: list[tuple[int, Finding]] = []
        self._text, self._objects = text, NamedObjects(text)
        self._explained = bytearray(len(text))

    def _mark(self, start: int, end: int) -> bool:
        """Mark a part of the text as explained, unless some of it already is."""
        if self._explained.find(1, start, end) >= 0:
            return False
        self._explained[start:end] = b"\1" * (end - start)
        return True

    def read_known(self, catalogue: list[KnownError]) -> None:
        for known in catalogue:
            if not _compiled(known.clue).search(self._text):
                continue
            for match in _compiled(rf"(?<![\w.])(?:{known.pattern})").finditer(self._text):
                if self._mark(*match.span()):
                    finding = _finding_for(known, match, self._objects.about(*match.span()))
                    (self.vague if known.vague else self.found).append((match.start(), finding))

    def read_diffs(self) -> None:
        if not _compiled("may not change fields").search(self._text):
            return
        spans = [match.span() for match in _compiled(_FROZEN_POD).finditer(self._text)]
        for (start, end), (following, _) in pairwise([*spans, (len(self._text), 0)]):
            self._mark(start, end)
            lines, name = tuple(diff_lines(self._text[end:following])), self._objects.about(start, end)
            for finding in _explain_diff(lines) if lines else [_NO_DIFF]:
                self.found.append((start, replace(finding, object=name)))

    def read_field_errors(self) -> None:
        for found in find_field_errors(self._text):
            if self._mark(found.start, found.end):
                name = self._objects.about(found.start, found.end)
                self.found.append(
                    (found.start, replace(explain_field_error(found, _naming(name)), object=name))
                )


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """A space also matches the line break of a terminal that wrapped the text."""
    return re.compile(pattern.replace(" ", r"\s{1,80}+"))


@lru_cache(maxsize=64)
def _explain_diff(lines: tuple[str, ...]) -> list[Finding]:
    return explain_sides((read_json_diff if lines[0].startswith("@@") else read_go_diff)(lines))


def _naming(name: str) -> _Blanks:
    return _Blanks(name=name.partition("/")[2] or "NAME", target=name.lower() or "KIND/NAME")


def _named_groups(match: re.Match[str]) -> Iterator[tuple[str, str]]:
    """Python allows a group's name once, so `key2` in another alternative stands for `key`."""
    return ((name.rstrip("23"), quoted(value, 200)) for name, value in match.groupdict().items() if value)


def _finding_for(known: KnownError, match: re.Match[str], name: str) -> Finding:
    named = match.re.groupindex.values()
    path = next((text for number, text in enumerate(match.groups(), 1) if text and number not in named), "")
    blanks = _naming(name)
    blanks.update(_named_groups(match))
    message, fix = known.message.format_map(blanks), known.fix.format_map(blanks)
    finding = replace(error(known.code, by_identity(path), message, fix), object=name)
    return known.refine(finding, match) if known.refine else finding
