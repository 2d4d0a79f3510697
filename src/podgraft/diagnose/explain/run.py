"""Finding the messages in a text. Each is read up to the start of the next, so the time is linear."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from podgraft.diagnose.explain.differences import explain_sides
from podgraft.diagnose.explain.go_diff import read_go_diff
from podgraft.diagnose.explain.json_diff import read_json_diff
from podgraft.diagnose.explain.pasted import diff_lines, plain
from podgraft.diagnose.explain.wordings import FROZEN_JOB, FROZEN_POD, NEW_POD, WORDINGS, Wording, error
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding

_OBJECT = re.compile(r'\b([A-Z]\w{1,40})(?:\.[a-z.]{1,40})? "([-a-z0-9.]{1,253})" is invalid')
_NO_DIFF = error(
    Code.FIELD_CHANGED,
    "spec",
    "The update changes a field that is fixed once a pod exists. This text lacks the diff that says which.",
    f"paste the whole message, or {NEW_POD}",
)


def explain(text: str) -> list[Finding]:
    """In the order of the text, each once however often a log repeats it. Empty if nothing is recognised."""
    text = plain(text)
    objects = list(_OBJECT.finditer(text))
    starts = [found.start() for found in objects]

    def object_at(offset: int) -> str:
        """The object named last, if that was in the same message."""
        index = bisect_right(starts, offset) - 1
        if index < 0 or offset - objects[index].end() > 2000:
            return ""
        # kubectl puts each of several causes on a line of its own, after a star.
        if "\n" in text[objects[index].end() : offset].replace("\n* ", ""):
            return ""
        return f"{objects[index][1]}/{objects[index][2]}"

    found = [(offset, replace(each, object=object_at(offset))) for offset, each in _recognised(text)]
    found += _frozen_jobs(text, objects)
    return list(dict.fromkeys(finding for _, finding in sorted(found, key=lambda pair: pair[0])))


def _search(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Also across lines that a terminal wrapped."""
    return re.finditer(pattern.replace(" ", r"\s{1,80}+"), text)


def _recognised(text: str) -> Iterator[tuple[int, Finding]]:
    taken = set()
    for wording in WORDINGS:
        if not any(_search(wording.clue, text)):
            continue
        for found in _search(rf"(?<![\w.])(?:{wording.pattern})", text):
            # An earlier wording may be a longer form of a later one.
            if found.start() not in taken:
                taken.add(found.start())
                yield found.start(), _worded(wording, next(filter(None, found.groups()), ""))
    starts = [found.start() for found in _search(FROZEN_POD, text)]
    for start, end in pairwise([*starts, len(text)]):
        lines = tuple(diff_lines(text[start:end]))
        for finding in _explain_diff(lines) if lines else [_NO_DIFF]:
            yield start, finding


@lru_cache(maxsize=64)
def _explain_diff(lines: tuple[str, ...]) -> list[Finding]:
    return explain_sides((read_json_diff if lines[0].startswith("@@") else read_go_diff)(lines))


def _frozen_jobs(text: str, objects: list[re.Match[str]]) -> Iterator[tuple[int, Finding]]:
    """The whole template stands between the field's name and the reason."""
    for found, end in zip(objects, [*(later.start() for later in objects[1:]), len(text)], strict=False):
        message = text[found.end() : end]
        if found[1] == "Job" and re.search(FROZEN_JOB.pattern, message) and FROZEN_JOB.clue in message:
            yield found.start(), replace(_worded(FROZEN_JOB, "spec.template"), object=f"Job/{found[2]}")


def _worded(wording: Wording, path: str) -> Finding:
    return error(wording.code, re.sub(r'\[name="([^"]*)"\]', r"[\1]", path), wording.message, wording.fix)
