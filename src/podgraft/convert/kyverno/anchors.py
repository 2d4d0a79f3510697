"""Kyverno's `patchStrategicMerge`: a strategic merge patch with anchors and variables.

It follows what Kyverno does, also where that surprises:
- A list entry with any anchor in it stands for every entry that meets its conditions. Its `name` is ignored.
- `+(key)` in such an entry is decided once, by the first entry, and then holds for all.
- An empty mapping is dropped from the patch.
"""

import re
from collections.abc import Iterator
from typing import Any

from podgraft.convert.grafts.comparisons import has_wildcard
from podgraft.convert.grafts.edits import Picked, PodEdit, Steps, Verb, written
from podgraft.convert.grafts.formula import TRUE, Formula, all_of, shortened
from podgraft.convert.grafts.terms import (
    POD,
    Entries,
    Term,
    as_text,
    child,
    constant,
    derived,
    entries_of,
    entry_at,
    exists,
)
from podgraft.convert.kyverno.anchor_keys import (
    CONDITION,
    GLOBAL,
    IF_ABSENT,
    anchor_of,
    anchors_in,
    has_anchored_entry,
    is_dropped,
    is_plain_default,
    writes_anything,
)
from podgraft.convert.kyverno.cases import as_one
from podgraft.convert.kyverno.conditions import fits_pattern
from podgraft.convert.kyverno.values import KyvernoValues
from podgraft.convert.patches.reader import field_shape, is_container_list
from podgraft.convert.patches.strategic import StrategicMerge
from podgraft.convert.source import Cursor
from podgraft.kube.fields.shapes import Form, Shape

_PROFILES = ("seccompProfile", "appArmorProfile")


class AnchoredMerge(KyvernoValues, StrategicMerge):
    """Reads the pod template's part of one patch."""

    # The object that `+(key)` looks at, and whether it is the one that is edited.
    _decider, _decides_for_itself = POD, True
    # The same for the keys of a list entry itself, where that is another object.
    _entry_decider: Term | None = None

    def edits(self, template: Cursor) -> list[PodEdit]:
        local, everywhere = self.conditions(template, POD)
        self.applies &= local & everywhere
        return super().edits(template)

    def conditions(self, patch: Cursor, term: Term) -> tuple[Formula, Formula]:
        """What the conditional anchors in a mapping ask of `term`, and what the global ones do."""
        found = {CONDITION: TRUE, GLOBAL: TRUE}
        for key, value in patch.fields().items():
            kind, name = anchor_of(key)
            inside = anchors_in(value.value) - {IF_ABSENT}
            with value.blamed():
                if kind not in (None, IF_ABSENT, *found) or (kind is not None and inside):
                    raise value.refuse(
                        f"the anchor {key} cannot be imported here", "use one (key), <(key) or +(key)"
                    )
                if kind in found:
                    found[kind] &= self._test(value, child(term, self.key(name)))
                elif inside and isinstance(value.value, dict):
                    local, everywhere = self.conditions(value, child(term, name))
                    found = {CONDITION: found[CONDITION] & local, GLOBAL: found[GLOBAL] & everywhere}
                elif GLOBAL in inside:
                    found[GLOBAL] &= all_of(*self._global_tests(value, child(term, name)))
        return found[CONDITION], found[GLOBAL]

    def _global_tests(self, patch: Cursor, term: Term) -> Iterator[Formula]:
        for entry in patch.entries():
            if GLOBAL in anchors_in(entry.value):
                entries = entries_of(term)
                local, everywhere = self.conditions(entry, entries.item)
                if shortened(local) != TRUE:
                    raise entry.refuse(
                        "a list entry has both a global and a conditional anchor", "keep one of them"
                    )
                yield exists(entries, everywhere, term.present)

    def _test(self, pattern: Cursor, term: Term) -> Formula:
        if isinstance(pattern.value, dict) and term.type == "map":
            # Kyverno also writes the values under such an anchor, which changes nothing if they are plain.
            for value in pattern.fields().values():
                if not isinstance(value.value, str | dict) or re.search(
                    r"^[<>!]|[*?|&]|^[-+.0-9]", str(value.value)[:200]
                ):
                    raise value.refuse(
                        "a pattern stands below an anchor", "put the anchor on this key itself"
                    )
            return all_of(
                term.present, *(self._test(v, child(term, self.key(k))) for k, v in pattern.fields().items())
            )
        if term.type in ("list", "map") or not isinstance(pattern.value, str | int):
            raise pattern.refuse(
                "an anchor on a list or a mapping cannot be imported", "put it on one of its fields"
            )
        given = as_text(as_one(self.cases(pattern.value))) if isinstance(pattern.value, str) else None
        if given is not None and not given.is_constant:
            if given == term and term.never_empty:
                return TRUE
            raise pattern.refuse("the pattern of an anchor depends on the pod", "test it in preconditions")
        return term.present & fits_pattern(term, given.constant if given else str(pattern.value).lower())

    def mapping(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        decider, entry_decider, self._entry_decider = self._decider, self._entry_decider, None
        for key, value in patch.fields().items():
            kind, name = anchor_of(key)
            if kind in (CONDITION, GLOBAL) or is_dropped(value.value) or name == "ephemeralContainers":
                continue
            with value.blamed():
                name = self.key(name)
                if kind == IF_ABSENT:
                    own = self._decides_for_itself and entry_decider is None
                    yield from self._if_absent(
                        value, (*path, name), shape, child(entry_decider or decider, name), own
                    )
                    continue
                if name in _PROFILES and isinstance(value.value, dict) and anchors_in(value.value):
                    yield from self._profile(value, (*path, name), shape, child(decider, name))
                    continue
                if anchors_in(value.value):
                    self._decider = child(decider, name)
                    if field_shape(shape, name).whole:
                        raise value.refuse(
                            f"{name} has anchors in it, and a graft writes it whole", "move them up"
                        )
                elif isinstance(value.value, str) and field_shape(shape, name).form is not Form.SCALAR:
                    self.value(value, path, field_shape(shape, name))
                yield from self.field(name, value, path, shape)
                self._decider = decider

    def _profile(self, patch: Cursor, path: Steps, parent: Shape, seen: Term) -> Iterator[PodEdit]:
        """A graft writes a profile whole. One that is there has a type, so `+(type)` asks for the profile."""
        keys = {key for key in patch.value if anchor_of(str(key))[0] not in (CONDITION, GLOBAL)}
        rest = patch._replace(value={key: patch.value[key] for key in patch.value if key in keys})
        if keys == {"+(type)"}:
            yield from self._if_absent(rest, path, parent, seen, self._decides_for_itself)
        elif anchors_in(rest.value):
            raise patch.refuse(f"a graft writes {path[-1]} whole", f"write +({path[-1]}) instead")
        elif keys:
            yield from self.field(str(path[-1]), rest, path[:-1], parent)

    def value(self, patch: Cursor, path: Steps, shape: Shape) -> Any:
        if isinstance(patch.value, dict):
            kept = {anchor_of(str(key))[1]: each for key, each in patch.value.items() if not is_dropped(each)}
            patch = patch._replace(value=kept)
        elif isinstance(patch.value, list):
            patch = patch._replace(value=[entry for entry in patch.value if not is_dropped(entry)])
        return super().value(patch, path, shape)

    def _if_absent(
        self, patch: Cursor, path: Steps, parent: Shape, seen: Term, own: bool
    ) -> Iterator[PodEdit]:
        shape = field_shape(parent, str(path[-1]))
        if is_container_list(path) or patch.value is None or has_anchored_entry(patch.value):
            raise patch.refuse(f"+({path[-1]}) cannot be imported with this value")
        if not own:
            self.rule.warn(
                f"Kyverno decides +({path[-1]}) once, by the first entry of "
                "the list, and then sets it on all of "
                "them or on none. The graft does the same.",
                "to decide for each, move the field under the graft's defaults",
            )
        value = self.value(patch, path, shape)
        if shape.form is not Form.SCALAR:
            yield from (edit.guarded(~seen.present) for edit in written(path, value, shape))
        elif own and is_plain_default(path, parent, value):
            if path[-2] == "limits":
                self.rule.note(
                    "A limit below a container's request gives an invalid pod. The graft leaves it out."
                )
            yield PodEdit(Verb.DEFAULT, path, value)
        else:
            term = value if isinstance(value, Term) else constant(value)
            yield PodEdit(
                Verb.SET, path, derived(f"({seen.present.text} ? null : {term.text})", shape, seen, term)
            )

    def entries(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        entries = [
            entry for entry in patch.entries() if not is_dropped(entry.value) or anchors_in(entry.value)
        ]
        anchored = [entry for entry in entries if anchors_in(entry.value)]
        if len(anchored) > 1:
            reason = "a list has several entries with anchors, and Kyverno then applies the wrong ones"
            raise anchored[1].refuse(reason, "give each a rule of its own")
        plain = [entry for entry in entries if entry not in anchored]
        for entry in anchored:
            if GLOBAL not in anchors_in(entry.value):
                edits = list(self._anchored(entry, path, shape))
                if edits and plain:
                    raise entry.refuse(
                        "a list has entries with and without anchors", "give each a rule of its own"
                    )
                yield from edits
            elif writes_anything(entry.value):
                self.rule.warn(
                    "Kyverno writes nothing of a list entry that has a global anchor. Nor does the graft."
                )
        for entry in list(plain):
            if loop := self._loop_of(
                entry.at("name") if isinstance(entry.value, dict) else entry, path, strict=True
            ):
                plain.remove(entry)
                yield from self.mapping(entry.without("name"), self._step(path, loop, TRUE), shape.item)
        if plain or not entries:
            yield from super().entries(patch._replace(value=[entry.value for entry in plain]), path, shape)

    def _anchored(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        if shape.keys != ("name",) or not (is_container_list(path) or path[-1] in self.merged_lists):
            raise patch.refuse(
                f"Kyverno cannot edit the entries of {path[-1]} by an anchor", "delete the entry"
            )
        if not self._decides_for_itself:
            raise patch.refuse(
                "an anchored list stands inside another, and Kyverno mixes up their entries", "use foreach"
            )
        own = entries_of(self._decider)
        loop = self._loop_of(patch.at("(name)"), path, strict=False)
        entries = loop or own
        where = shortened(self.conditions(patch, entries.item)[0])
        single = bool(loop) or any(_is_one_name(part) for part in where.conjuncts())
        nested = any(CONDITION in anchors_in(v) for v in patch.value.values() if isinstance(v, dict))
        direct = any(anchor_of(str(key))[0] == IF_ABSENT for key in patch.value)
        if IF_ABSENT in anchors_in(patch.value) and (nested or (self.scope.loops and (direct or not loop))):
            reason = "Kyverno decides +(key) here by another entry than the one that it edits"
            raise patch.refuse(reason, "use foreach with (name), and test for the field in its preconditions")
        if "name" in patch.value and where == TRUE and not loop:
            self.rule.warn(
                "With an anchor in the entry, Kyverno ignores its name and "
                f"edits all {path[-1]}. So does the graft."
            )
        saved = self._decider, self._decides_for_itself
        self._decider = entries.item if single else entry_at(own._replace(keep=where), 0)
        self._decides_for_itself = single
        self._entry_decider = entry_at(own, 0)
        yield from self.mapping(patch.without("name"), self._step(path, entries, where), shape.item)
        self._decider, self._decides_for_itself = saved

    def _loop_of(self, name: Cursor, path: Steps, *, strict: bool) -> Entries | None:
        """The `foreach` whose element this name stands for."""
        if not isinstance(name.value, str) or "{{" not in name.value:
            return None
        with name.blamed():
            term = as_one(self.cases(name.value))
        place = next(PodEdit(Verb.SET, path).places())
        for entries, _ in self.scope.loops:
            if entries.item.shape.name in ("Container", "Volume", "EnvVar") and term == child(
                entries.item, "name"
            ):
                holder = path[1]
                if isinstance(holder, Picked) and not (holder.variable and holder.variable in entries.source):
                    raise name.refuse("the element comes from another container than the one that is edited")
                if place in entries.lists and (not strict or len(entries.lists) == 1):
                    return entries
                if is_container_list(path):
                    reason = (
                        "the list of the foreach has other entries than "
                        f"{path[-1]}, to which Kyverno adds them"
                    )
                    raise name.refuse(reason, "give each list a foreach of its own")
        return None

    def _step(self, path: Steps, entries: Entries, where: Formula) -> Steps:
        if is_container_list(path):
            return "spec", Picked(entries.variable, where, (str(path[-1]),))
        return *path, Picked(entries.variable, where)

    def may_be_app(self, container: dict[str, Any]) -> bool:
        return container.keys() <= {"name", "image", "imagePullPolicy"}

    def check_port(self, port: Cursor, path: Steps) -> None:
        if not port.at("protocol").value:
            raise port.refuse(
                "Kyverno passes over a port without a protocol if the pod has it", "add protocol: TCP"
            )


def _is_one_name(test: Formula) -> bool:
    names = (
        test.plain.values if test.plain and test.plain.subject == "container" and not test.negated else None
    )
    return names is not None and len(names) == 1 and not has_wildcard(names[0])
