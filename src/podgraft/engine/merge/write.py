"""Writing the winning claims into a template, and keeping the edits from which they can be undone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import FOLDING, MAKING, Claim, GraftId, Op, is_container_path
from podgraft.engine.graft.model import OnConflict
from podgraft.engine.limits import ValueCounter
from podgraft.engine.merge.additive import FoldError, fold
from podgraft.engine.merge.conflicts import Slot, WinningClaims, is_mount_volume
from podgraft.engine.merge.env_sources import EnvSources
from podgraft.engine.merge.ordering import arrange
from podgraft.engine.record.format import Edit, EditKind
from podgraft.engine.record.undo import has_entries_along, holds, is_unit
from podgraft.kube.fields.compare import DERIVED, identities, identity, same
from podgraft.kube.fields.paths import Key, Path, depth_present, format_path, get, index_of, is_under_any, put
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import Obj
from podgraft.kube.pod.derived_fields import implied_value, is_request
from podgraft.kube.pod.tolerations import is_default_toleration

_DERIVED_FIELDS = frozenset(DERIVED.values())
# Going through so many list entries takes as long as writing one value.
_ENTRIES_PER_VALUE = 32
_PRECEDENCE = (OnConflict.OVERRIDE, OnConflict.FAIL, OnConflict.KEEP)


class TemplateWriter:
    """Writes claims into a copy of the template, by each graft's `onConflict`, and lists its edits."""

    def __init__(
        self,
        template: Obj,
        earlier: Sequence[Obj],
        remnants: Iterable[Path],
        policies: Mapping[GraftId, OnConflict],
        env_sources: EnvSources,
        collector: FindingCollector,
        counter: ValueCounter,
    ) -> None:
        """`earlier` holds the template before recorded edits were undone, then any older state of it."""
        self.template = template
        self.edits: list[Edit] = []
        # The claims that the template now meets.
        self.satisfied: list[Claim] = []
        # The removals that were accepted, whether or not there was anything to remove.
        self.removals: dict[Path, Claim] = {}
        self._ungrafted = template
        self._earlier = earlier
        self._remnants = set(remnants)
        self.env_sources = env_sources
        self._policies = policies
        self._collector, self._counter = collector, counter
        self._added: dict[Path, dict[str, Claim]] = {}
        # Parts where the object's value was kept, so that nothing inside them may change.
        self._kept: set[Path] = set()
        # The parts that podgraft made, in this plan or an earlier one.
        self._made = set(self._remnants)
        self._written: set[Path] = set()
        # The object's own lists that lost their last entry. Filling one again does not make it podgraft's.
        self._emptied: set[Path] = set()
        # The path and entries of the list that the last write added an entry to.
        self._last_list: tuple[Path, list[Any]] | None = None

    def write(self, winners: WinningClaims) -> None:
        start, later = self.template, []
        self.removals = winners.removals | self.removals
        # Further new entries for the list that got the last one. Added together, they cost one copy of it.
        run: list[Slot] = []
        for path, slot in winners.slots.items():
            if self._extends_last_list(path, slot):
                run.append(slot)
                continue
            self._end_run(run)
            if not _DERIVED_FIELDS.isdisjoint(path[-2:]) and self._must_wait(path, slot, winners, start):
                later.append(path)
            else:
                self._settle(path, slot, winners, start)
        self._end_run(run)
        for path in later:
            self._settle(path, winners.slots[path], winners, self.template)
        for path, added in self._added.items():
            earlier = [get(state, path) or [] for state in self._earlier]
            entries = arrange(get(self.template, path), added, earlier, TEMPLATE.at(path))
            self.template = put(self.template, path, entries)
        self._added.clear()
        self._last_list = None

    def _must_wait(self, path: Path, slot: Slot, winners: WinningClaims, start: Obj) -> bool:
        """Whether a field whose default follows another field can be judged only once that is settled."""
        if slot.base is None:
            return False
        # A new image can make the kept policy its default, which the next plan would then overwrite.
        keeps = path[-1] == "imagePullPolicy" and self._policies[slot.base.graft] is OnConflict.KEEP
        if keeps and get(start, path) is not None and (*path[:-1], "image") in winners.slots:
            return True
        return holds(start, path, slot.base.value)

    def _extends_last_list(self, path: Path, slot: Slot) -> bool:
        if self._last_list is None or slot.folds or slot.base is None:
            return False
        parent, present = self._last_list
        is_whole = slot.base.op in (Op.SET, Op.INHERIT) and slot.base.value is not None
        # A variable that may not override has to be looked for in `envFrom` first.
        if self._policies[slot.base.graft] is not OnConflict.OVERRIDE and parent[-1] == "env":
            is_whole = is_whole and not get(self._ungrafted, (*parent[:-1], "envFrom"))
        return is_whole and path[:-1] == parent and index_of(present, path[-1], TEMPLATE.at(parent)) is None

    def _end_run(self, run: list[Slot]) -> None:
        if run and self._last_list:
            parent, present = self._last_list
            claims = [slot.base for slot in run if slot.base]
            self.template = put(self.template, parent, [*present, *(claim.value for claim in claims)])
            self._written.update(claim.path for claim in claims)
            self._added[parent].update((claim.path[-1], claim) for claim in claims)
            self.edits += [Edit(claim.path, EditKind.SET, None, claim.value) for claim in claims]
            self.satisfied += [claim for slot in run for claim in slot.claims]
            run.clear()
        self._last_list = None

    def overwrite(self, claims: Sequence[Claim]) -> None:
        """Meet claims on a field that is podgraft's own, where another value is no conflict."""
        current = get(self.template, claims[0].path)
        if current != claims[0].value:
            self._set(claims[0], current, claims[0].value)
        self.satisfied += claims

    def _settle(self, path: Path, slot: Slot, winners: WinningClaims, start: Obj) -> None:
        if self._kept and is_under_any(path, self._kept):
            return
        base = slot.base
        if base is not None and base.op in MAKING:
            self._make(base, slot, winners)
            return
        current = get(self.template, path)
        value = current if base is None else base.value
        if base is not None and base.op is Op.REMOVE and value is not None:
            # The removal names the entry with its content, and so leaves one that differs.
            value = None if same(current, value, TEMPLATE.at(path)) else current
        if base is not None and base.op is Op.SET:
            source = self._source_of_other_value(base, slot, winners) if current is None else ""
            if source or self._conflicts(path, current, value, slot):
                if self._overrides(slot, source):
                    self._drop_sub_path(path, winners)
                else:
                    self._kept.update([path[:-1]] if is_mount_volume(path) else [])
                    slot.claims, value, base = slot.folds, current, None
        if base is None and slot.folds and slot.folds[0].op is Op.APPEND:
            value = self._start_of_append(slot.folds[0], value, winners)
        wanted = self._folded(value, slot)
        if wanted is None:
            if current is not None and not holds(self.template, path, None):
                if type(path[-1]) is Key:
                    # Each removal goes through the whole list.
                    neighbours = len(get(self.template, path[:-1]))
                    self._counter.add(slot.claims[0].graft, neighbours // _ENTRIES_PER_VALUE)
                self._remove(path)
        elif self._needs_writing(path, current, wanted, start):
            if not has_entries_along(self.template, path):
                return
            self._set(base or slot.claims[0], current, wanted)
        self.satisfied += slot.claims

    def _needs_writing(self, path: Path, current: Any, wanted: Any, start: Obj) -> bool:
        if current is not None:
            return not holds(self.template, path, wanted)
        # In what we make ourselves, even a default is written as the user gave it.
        if type(path[-1]) is Key or self._is_ours(path) or get(self._earlier[0], path) is not None:
            return True
        return not holds(start, path, wanted)

    def _is_ours(self, path: Path) -> bool:
        return is_under_any(path, self._made)

    def _folded(self, value: Any, slot: Slot) -> Any:
        try:
            return fold(value, slot.folds) if slot.folds else value
        except FoldError as error:
            claim = error.claim
            refuses = self._policies[claim.graft] is OnConflict.FAIL or claim.op is Op.REWRITE
            self._collector.cannot_fold(claim, str(error), error.fix, refuses=refuses)
            slot.claims = [other for other in slot.claims if other is not claim]
            slot.folds = [other for other in slot.folds if other is not claim]
            return self._folded(value, slot)

    def _start_of_append(self, claim: Claim, variable: Obj | None, winners: WinningClaims) -> Obj | None:
        """The variable to append to. A value that is not written in the template becomes a reference."""
        path = claim.path
        name = str(path[-1])
        if variable is None and self.env_sources.defines(claim, self.template, winners):
            return {"name": name, "value": f"$({name})"}
        if variable and variable.get("valueFrom") and has_entries_along(self.template, path):
            moved = self.env_sources.movable(path, variable, self.template)
            if moved is not None:
                self._set(Claim((*path[:-1], Key(moved["name"])), moved, claim.graft), None, moved)
                self._last_list = None
                return {"name": name, "value": f"$({moved['name']})"}
        return variable

    def _conflicts(self, path: Path, current: Any, value: Any, slot: Slot) -> bool:
        """Whether `current` is a value of the object's own, and differs from what the claims give."""
        if current is None or holds(self.template, path, value):
            return False
        if slot.folds and holds(self.template, path, self._folded(value, slot)):
            return False
        # A request that equals its limit could be left out, but is the owner's choice all the same.
        if is_request(path):
            return True
        if holds(self.template, path, None) or (path[1] == "tolerations" and is_default_toleration(current)):
            return False
        # It may have been the default before a graft changed the field that the default follows.
        before = (self._earlier[0], self._ungrafted)
        return not any(get(state, path) == current and holds(state, path, None) for state in before)

    def _source_of_other_value(self, claim: Claim, slot: Slot, winners: WinningClaims) -> str:
        """Where the object gets another value for this absent field from, if it does."""
        path = claim.path
        if len(path) == 5 and path[3] == "env":
            asks = self._strongest(slot)[0] is not OnConflict.OVERRIDE and not self._is_ours(path[:3])
            return "envFrom" if asks and self.env_sources.defines(claim, self._ungrafted, winners) else ""
        implied = implied_value(self._ungrafted, path)
        if implied is None or self._is_ours(path[:3]) or winners.removes(implied.source):
            return ""
        return "" if same(implied.value, claim.value, TEMPLATE.at(path)) else format_path(implied.source)

    def _strongest(self, slot: Slot) -> tuple[OnConflict, Claim]:
        """The policy that counts. Of grafts that want the same, one that overrides settles it for all."""
        if len(slot.claims) == 1:
            return self._policies[slot.claims[0].graft], slot.claims[0]
        agreeing = [(self._policies[claim.graft], claim) for claim in slot.claims if claim.op not in FOLDING]
        return min(agreeing, key=lambda pair: _PRECEDENCE.index(pair[0]))

    def _overrides(self, slot: Slot, source: str = "") -> bool:
        """Report a conflict with the object, and tell whether the grafts' value is to be written."""
        policy, claim = self._strongest(slot)
        self._collector.object_conflict(claim, policy, source)
        # Each graft that does not get its value is told.
        for other in slot.claims if policy is OnConflict.KEEP else ():
            if other is not claim and other.op not in FOLDING:
                self._collector.object_conflict(other, policy, source)
        return policy is OnConflict.OVERRIDE

    def _drop_sub_path(self, path: Path, winners: WinningClaims) -> None:
        """A path inside the volume that was mounted before means nothing in the new one."""
        for field in ("subPath", "subPathExpr") if is_mount_volume(path) else ():
            inner = (*path[:-1], field)
            if inner not in winners.slots and get(self.template, inner) is not None:
                self._remove(inner)

    def _make(self, claim: Claim, slot: Slot, winners: WinningClaims) -> None:
        path = claim.path
        if get(self.template, path) is None:
            if not has_entries_along(self.template, path):
                return
            group = TEMPLATE.at(path[:-1]).one_of
            holder = get(self.template, path[:-1]) if path[-1] in group else None
            rivals = [
                field for field, value in (holder or {}).items() if field in group and value is not None
            ]
            wanted_gone = all(winners.decides((*path[:-1], field)) for field in rivals)
            if not wanted_gone and not self._overrides(slot):
                self._kept.add(path)
                return
            for field in rivals:
                self._remove((*path[:-1], field))
            self._put(claim, {"name": str(path[-1])} if claim.op is Op.INSERT else claim.value)
            self._note_made(path)
        self.satisfied += slot.claims

    def _set(self, claim: Claim, current: Any, value: Any) -> None:
        if current is None:
            self._put(claim, value)
        else:
            self.template = put(self.template, claim.path, value)
        # A container that we made has no original to go back to.
        ours = is_container_path(claim.path[:3]) and claim.path[:3] in self._remnants
        ours = ours and claim.path not in self._written
        self._written.add(claim.path)
        self.edits.append(Edit(claim.path, EditKind.SET, None if ours else current, value))

    def _put(self, claim: Claim, value: Any) -> None:
        """Add what is absent, noting each parent that has to be made for it."""
        path = claim.path
        depth = depth_present(self.template, path[:-1])
        for made in range(depth + 1, len(path)):
            self._note_made(path[:made])
        self.template = put(self.template, path, value)
        if type(path[-1]) is Key:
            self._added.setdefault(path[:-1], {})[path[-1]] = claim
            self._last_list = path[:-1], get(self.template, path[:-1])

    def _note_made(self, path: Path) -> None:
        if path not in self._emptied:
            self.edits.append(Edit(path, EditKind.MADE))
        self._made.add(path)

    def _remove(self, path: Path) -> None:
        # Half of something that we made cannot be put back. A container of ours was never the object's.
        half_undone = path in self._remnants and is_unit(path)
        source = self._earlier[0] if half_undone else self.template
        original = get(source, path)
        if type(path[-1]) is Key:
            entries, shape = get(source, path[:-1]), TEMPLATE.at(path[:-1])
            keys = identities(entries, shape)
            original = [[keys[:n], entry] for n, entry in enumerate(entries) if keys[n] == path[-1]]
            rest = [entry for entry in get(self.template, path[:-1]) if identity(entry, shape) != path[-1]]
            self.template = put(self.template, path[:-1], rest or None)
            self._emptied.update(() if rest else [path[:-1]])
        else:
            self.template = put(self.template, path, None)
        if not (half_undone and is_container_path(path)):
            self.edits.append(Edit(path, EditKind.REMOVED, original))
