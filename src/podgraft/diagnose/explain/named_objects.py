"""Finds the object that an error message is about, in the ways that each program names it."""

import re
from bisect import bisect_right

from podgraft.diagnose.explain.known_error import NAME
from podgraft.kube.objects import TARGET_KINDS

_KIND, _NAME = r"(?P<kind>[A-Za-z]{2,63})", f"(?P<name>{NAME})"
_GROUP = r"(?:\.[a-z0-9.]{1,80})?"
# A word that must be in the text, and the pattern.
_MENTIONS = [
    ('" is ', rf'\b{_KIND}{_GROUP} "{_NAME}" is (?:invalid|forbidden)'),
    ('" already', rf'\b{_KIND}{_GROUP} "{_NAME}" already exists'),
    ("fulfilled on", rf'fulfilled on {_KIND}{_GROUP} "{_NAME}"'),
    ("with kind", rf'cannot patch "{_NAME}" with kind {_KIND}'),
    ("cannot be imported", rf'\b{_KIND} "{_NAME}" in namespace "[^"]{{0,63}}" exists'),
    ("Kind=", rf"(?:\(|object )(?:{NAME})?/{_NAME};? [\w./]{{1,100}}, Kind={_KIND}"),
    ("Kind=", rf'Kind={_KIND}"\s{{1,9}}Name: "{_NAME}"'),
    ("not ready", rf"resource not ready, name: {_NAME}, kind: {_KIND}"),
    ("deployment", rf'\b(?P<kind>deployment)s?{_GROUP} "{_NAME}" (?:exceeded|can|rollout)'),
    ("pod", r'\b(?P<kind>pod)(?:: |=)"(?:[-a-z0-9]{1,63}/)?(?P<name>[-a-z0-9.]{1,253})["_]'),
    # As Flux, Kyverno and `kubectl get events` write it.
    ("/", rf"(?<![\w./-])(?P<kind>(?i:{'|'.join(TARGET_KINDS)}))/(?:{NAME}/)?{_NAME}(?=\s)"),
]
_KNOWN = (*TARGET_KINDS, "ConfigMap", "Secret", "Service", "ServiceAccount", "Namespace")
_KINDS = {kind.lower() + ending: kind for kind in _KNOWN for ending in ("", "s")}
# A line break that does not end a message: before a further cause, an indented line, or kubectl's `for:`.
_CONTINUATION = re.compile(r"\n(?=[*-] |[ \t]|for: |\[map\[)")
_LONGEST_GAP = 20_000


class NamedObjects:
    """The places in a text that name an object."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._mentions = sorted(
            (found.start(), found.end(), f"{_KINDS.get(found['kind'], found['kind'])}/{found['name']}")
            for word, pattern in _MENTIONS
            if word in text
            for found in re.finditer(pattern, text)
        )
        self._starts = [start for start, _, _ in self._mentions]

    def about(self, start: int, end: int) -> str:
        """`Kind/name` for the error between these offsets: the last one named in the same message, if any."""
        index = bisect_right(self._starts, start) - 1
        if index >= 0:
            _, named_until, name = self._mentions[index]
            if start - named_until <= _LONGEST_GAP and "\n" not in _CONTINUATION.sub(
                "", self._text[named_until:start]
            ):
                return name
        inside = self._mentions[index + 1 : index + 2]
        return inside[0][2] if inside and inside[0][0] < end else ""
