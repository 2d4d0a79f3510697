"""Settling conflicts between grafts: for each field, which claims hold and which lose.

Claims are offered from the strongest graft to the weakest, so the first to claim a field keeps it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from podgraft.engine.graft.claims import FOLDING, MAKING, Claim, GraftId, Op
from podgraft.engine.graft.model import Graft, GraftPrecedence
from podgraft.kube.fields.compare import identities, same
from podgraft.kube.fields.paths import Key, Path, get, is_under_any
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import Obj


class Slot:
    """The claims that hold for one field."""

    __slots__ = ("base", "claims", "folds")

    def __init__(self) -> None:
        # The one that gives the value, or None to start from the object's.
        self.base: Claim | None = None
        self.folds: list[Claim] = []
        self.claims: list[Claim] = []


class WinningClaims:
    """The claims accepted so far, by field, and those that lost to them."""

    def __init__(self, template: Obj) -> None:
        self.slots: dict[Path, Slot] = {}
        # Each loser with the claim that beat it.
        self.lost: list[tuple[Claim, Claim]] = []
        # Also those that found nothing to remove, and so have no slot.
        self.removals: dict[Path, Claim] = {}
        self._template = template
        # The member chosen for each one-of group, by the path of the mapping that holds it.
        self._choices: dict[Path, Claim] = {}
        # For a part that a graft lost, the winner. The graft loses all inside that part too.
        self._beaten: dict[tuple[GraftId, Path], Claim] = {}
        # Only removals ask what lies inside a path, so that index is brought up to date on demand.
        self._first_inside: dict[Path, Claim] = {}
        self._unindexed: list[Claim] = []

    def offer(self, claim: Claim, guards: Iterable["WinningClaims"] = ()) -> None:
        """Take the claim unless a stronger one, or any in `guards`, stands against it."""
        opponent = self._beaten_parent(claim) if self._beaten else None
        for guard in guards:
            opponent = opponent or guard.opponent(claim) or guard._altered_by(claim)
        opponent = opponent or self.opponent(claim)
        if opponent is not None:
            if claim.op in MAKING or is_mount_volume(claim.path):
                self._beaten[claim.graft, claim.path if claim.op in MAKING else claim.path[:-1]] = opponent
            self.lost.append((claim, opponent))
        elif claim.op is Op.REMOVE:
            self.removals.setdefault(claim.path, claim)
            for removal in self._sparing_winners(claim):
                self._take(removal)
        else:
            self._take(claim)

    def opponent(self, claim: Claim) -> Claim | None:
        """The claim taken so far that rules this one out."""
        path, slot = claim.path, self.slots.get(claim.path)
        base = slot.base if slot else None
        if claim.op is Op.REMOVE:
            rivals = (other for other in (slot.claims if slot else ()) if other.op is not Op.REMOVE)
            # A graft that removes what it also makes, or appends to, means to replace it.
            return next((c for c in rivals if c.graft != claim.graft or c.op is Op.SET), None)
        if base is not None and base.op is not Op.REMOVE:
            return None if claim.op in FOLDING or _agree(base, claim) else base
        if self.removals:
            for depth in range(2, len(path) + 1):
                if (removal := self.removals.get(path[:depth])) and removal.graft != claim.graft:
                    return removal
        choice = self._choices.get(path[:-1]) if claim.op is Op.ENSURE else None
        return choice if choice is not None and _is_choice(claim) else None

    def decides(self, path: Path) -> bool:
        """Whether a claim gives this entry a value of its own, or removes it."""
        slot = self.slots.get(path)
        return bool(slot and slot.base) or self.removes(path)

    def removes(self, path: Path) -> bool:
        """Whether a claim removes this field, or something that holds it."""
        return bool(self.removals) and is_under_any(path, self.removals)

    def _first_under(self, path: Path) -> Claim | None:
        """The first accepted claim that puts something at or inside `path`."""
        for claim in self._unindexed:
            for depth in range(1, len(claim.path) + 1):
                self._first_inside.setdefault(claim.path[:depth], claim)
        self._unindexed.clear()
        return self._first_inside.get(path)

    def _altered_by(self, claim: Claim) -> Claim | None:
        """The claim whose result this one would change, although the two could be combined."""
        if claim.op is Op.REMOVE:
            return self._first_under(claim.path)
        slot = self.slots.get(claim.path)
        if slot and claim.op in FOLDING:
            return slot.claims[0] if claim.op is Op.REWRITE else slot.base
        return None

    def _beaten_parent(self, claim: Claim) -> Claim | None:
        parents = (claim.path[:depth] for depth in range(2, len(claim.path)))
        return next(filter(None, (self._beaten.get((claim.graft, parent)) for parent in parents)), None)

    def _take(self, claim: Claim) -> None:
        slot = self.slots.get(claim.path)
        if slot is None:
            slot = self.slots[claim.path] = Slot()
        slot.claims.append(claim)
        if claim.op is not Op.REMOVE:
            self._unindexed.append(claim)
        if claim.op in FOLDING:
            slot.folds.append(claim)
        elif slot.base is None:
            slot.base = claim
            if claim.op is Op.ENSURE and _is_choice(claim):
                self._choices[claim.path[:-1]] = claim

    def _sparing_winners(self, removal: Claim) -> Iterator[Claim]:
        """The removal, or its parts if something inside it has won."""
        path, slot = removal.path, self.slots.get(removal.path)
        if slot and slot.folds and not slot.base and slot.folds[0].graft == removal.graft:
            yield removal
        elif slot and (slot.folds or slot.base is None or slot.base.op not in MAKING):
            return
        elif self._first_under(path) is None:
            yield removal
        else:
            for step in _steps(get(self._template, path), path):
                yield from self._sparing_winners(Claim((*path, step), None, removal.graft, Op.REMOVE))


def pick_winners(
    claims: Iterable[Claim], precedences: Sequence[GraftPrecedence], template: Obj
) -> WinningClaims:
    """`precedences` come strongest first. At no priority does a namespaced Graft beat an enforced one."""
    winners = WinningClaims(template)
    guards: dict[GraftId, list[WinningClaims]] = {}
    if len(precedences) > 1:
        places = {precedence.id: place for place, precedence in enumerate(precedences)}
        claims = sorted(claims, key=lambda claim: places[claim.graft])
        guards = _guards(claims, precedences, template)
    for claim in claims:
        winners.offer(claim, guards.get(claim.graft, ()))
    return winners


def _guards(
    claims: list[Claim], precedences: Sequence[GraftPrecedence], template: Obj
) -> dict[GraftId, list[WinningClaims]]:
    """For each graft, what it may not touch.

    Anyone who can edit a workload can write its record, so no recorded claim beats a given enforced one.
    """
    guards: dict[GraftId, list[WinningClaims]] = {}
    for given in (True, False):
        enforced = {s.id for s in precedences if s.enforced and isinstance(s, Graft) is given}
        bound = [s.id for s in precedences if not s.id.cluster or (given and not isinstance(s, Graft))]
        if enforced and bound:
            guard = WinningClaims(template)
            for claim in claims:
                if claim.graft in enforced:
                    guard.offer(claim)
            for graft in bound:
                guards.setdefault(graft, []).append(guard)
    return guards


def _steps(value: Any, path: Path) -> list[str]:
    if isinstance(value, list):
        return [Key(key) for key in dict.fromkeys(identities(value, TEMPLATE.at(path)))]
    identifying = TEMPLATE.at(path[:-1]).keys if type(path[-1]) is Key else ()
    return [key for key in value or () if key not in identifying]


def _agree(left: Claim, right: Claim) -> bool:
    if left.op in MAKING or right.op in MAKING:
        return left.op is right.op
    return same(left.value, right.value, TEMPLATE.at(left.path))


def _is_choice(claim: Claim) -> bool:
    return claim.path[-1] in TEMPLATE.at(claim.path[:-1]).one_of


def is_mount_volume(path: Path) -> bool:
    """Whether this is the volume name of a mount, on which the mount's other fields depend."""
    return path[-1] == "name" and len(path) == 6 and path[3] == "volumeMounts"
