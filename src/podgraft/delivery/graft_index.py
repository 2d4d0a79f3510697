"""Finding the grafts that match a pod without looking at those that don't.

Each graft is filed under something that every pod it matches must have: a label, the start of a name, a
kind. Of several such things, the one that the fewest other grafts ask for is chosen.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match import NAMESPACE_NAME, MatchInput, matches
from podgraft.kube.objects import Obj

# Where to look, then what to read there: ("label", "app"), or ("name", 4) for a name's first 4 characters.
Probe = tuple[str, str | int]
# A probe and what it must find. None stands for any value.
Clue = tuple[Probe, str | None]


class GraftIndex:
    """Looks up grafts by what they match. `serves` picks among several revisions of one graft."""

    def __init__(
        self, grafts: Iterable[Graft], serves: Callable[[Graft, MatchInput], bool] | None = None
    ) -> None:
        self._serves = serves
        by_namespace: dict[str | None, list[Graft]] = {}
        for graft in grafts:
            by_namespace.setdefault(graft.namespace, []).append(graft)
        self._scopes = {namespace: _ScopeIndex(its) for namespace, its in by_namespace.items()}

    def __bool__(self) -> bool:
        return bool(self._scopes)

    def candidates(self, subject: MatchInput) -> list[Graft]:
        """Every graft that may match, and few others. Never one of another namespace."""
        found: dict[int, Graft] = {}
        for namespace in (None, subject.namespace):
            if scope := self._scopes.get(namespace):
                scope.gather(subject, found)
        if serves := self._serves:
            return [graft for graft in found.values() if serves(graft, subject)]
        return list(found.values())

    def matching(self, subject: MatchInput) -> list[Graft]:
        return [graft for graft in self.candidates(subject) if matches(graft, subject)]


class _ScopeIndex:
    """The index of one namespace's Grafts, or of the ClusterGrafts."""

    def __init__(self, grafts: Sequence[Graft]) -> None:
        choices = [list(_necessary_clues(graft)) for graft in grafts]
        crowd = Counter(clue for choice in choices for clues in choice for clue in clues)
        self._unfiled: dict[int, Graft] = {}
        self._filed: dict[str, dict[str | int, dict[str | None, dict[int, Graft]]]] = {}
        for graft, choice in zip(grafts, choices, strict=True):
            if not choice:
                self._unfiled[id(graft)] = graft
            for (place, key), value in min(
                choice, key=lambda clues: max(map(crowd.__getitem__, clues)), default=()
            ):
                self._filed.setdefault(place, {}).setdefault(key, {}).setdefault(value, {})[id(graft)] = graft

    def gather(self, subject: MatchInput, found: dict[int, Graft]) -> None:
        found.update(self._unfiled)
        for place, probes in self._filed.items():
            held: str | Mapping[str, str] | None = getattr(subject, place)
            if held is None:
                # Not known, so nothing is ruled out.
                hits = [grafts for values in probes.values() for grafts in values.values()]
            elif isinstance(held, str):
                hits = [values.get(_part(held, int(size)), {}) for size, values in probes.items()]
            else:
                keys = probes.keys() & held.keys()
                hits = [probes[key].get(value, {}) for key in keys for value in (held[str(key)], None)]
            for grafts in hits:
                found.update(grafts)


def _part(text: str, size: int) -> str:
    """The start of the text, its end for a negative size, or all of it for 0."""
    return text[size:] if size <= 0 else text[:size]


def _necessary_clues(graft: Graft) -> Iterator[list[Clue]]:
    """Lists of clues. A subject that the graft matches has at least one clue of each list."""
    match = graft.match
    yield from _selector_clues("labels", match.selector)
    for place, patterns in (("name", match.names), ("namespace", match.namespaces), ("kind", match.kinds)):
        clues = [clue for pattern in patterns if (clue := _text_clue(place, pattern))]
        if clues and len(clues) == len(patterns):
            yield clues
    for key, pattern in match.annotations.items():
        yield [(("annotations", key), None if is_glob(pattern) else pattern)]
    for clues in _selector_clues("namespace_labels", match.namespace_selector):
        # Matching fills this label in itself, so the subject need not have it.
        by_name = clues[0][0][1] == NAMESPACE_NAME
        if not by_name or clues[0][1] is not None:
            yield [(("namespace", 0), name) for _, name in clues] if by_name else clues


def _selector_clues(place: str, selector: Obj | None) -> Iterator[list[Clue]]:
    for key, value in ((selector or {}).get("matchLabels") or {}).items():
        yield [((place, key), value)]
    for requirement in (selector or {}).get("matchExpressions") or ():
        if requirement["operator"] in ("In", "Exists"):
            yield [((place, requirement["key"]), value) for value in requirement.get("values") or [None]]


def _text_clue(place: str, pattern: str) -> Clue | None:
    if not is_glob(pattern):
        return (place, 0), pattern
    start, *_, end = re.split(r"[][*?]", pattern)
    if len(end) > len(start):
        return (place, -len(end)), end
    return ((place, len(start)), start) if start else None
