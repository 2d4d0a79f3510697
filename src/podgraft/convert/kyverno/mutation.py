"""The `mutate` block of a Kyverno rule, with its `foreach` loops, as edits of a pod."""

from typing import NamedTuple

from podgraft.convert.grafts.edits import PodEdit, Verb
from podgraft.convert.grafts.formula import TRUE, Formula, Place, all_of, shortened
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.grafts.sequence import check_steps, reading
from podgraft.convert.grafts.terms import Entries, entries_of, exists
from podgraft.convert.kyverno.anchor_keys import anchor_of
from podgraft.convert.kyverno.anchors import AnchoredMerge
from podgraft.convert.kyverno.cases import succeeds
from podgraft.convert.kyverno.conditions import preconditions
from podgraft.convert.kyverno.json_patch import KyvernoJsonPatch
from podgraft.convert.kyverno.variables import VariableScope, workload_map
from podgraft.convert.source import CannotImportError, Cursor

PATCHES = ("patchStrategicMerge", "patchesJson6902", "foreach")

_MOST_LOOPS = 50


class MutationEffect(NamedTuple):
    """What a patch does, and the condition under which Kyverno gets through it without an error."""

    edits: list[PodEdit]
    succeeds: Formula = TRUE


class MutationReader:
    """Reads a rule's patches for the objects that have their pod template at `prefix`."""

    def __init__(
        self, rule: SourceRule, prefix: tuple[str, ...], settled: frozenset[Place], given: Formula
    ) -> None:
        """`settled` is what the rule read before its first patch, and does not read again."""
        # What holds wherever the patches run.
        self._given = given
        self._rule, self._prefix, self._settled = rule, prefix, settled

    def effect(self, mutate: Cursor, scope: VariableScope) -> MutationEffect:
        given = [name for name in PATCHES if mutate.at(name).value]
        if len(given) != 1:
            raise mutate.refuse(f"expected exactly one of {', '.join(PATCHES)}", "correct it")
        patch = mutate.at(given[0])
        with patch.blamed():
            if given == ["foreach"]:
                if len(patch.entries()) > _MOST_LOOPS or len(scope.loops) > 2:
                    raise patch.refuse("it has too many loops", "split the rule")
                effects = [self._loop(entry, scope) for entry in patch.entries()]
                check_steps(
                    [[*each.edits, reading(each.succeeds)] for each in effects], "foreach", self._settled
                )
                edits = [edit for effect in effects for edit in effect.edits]
                return MutationEffect(edits, all_of(*(effect.succeeds for effect in effects)))
            if given == ["patchesJson6902"]:
                reader = KyvernoJsonPatch(self._rule, scope)
                return MutationEffect(reader.edits(reader.operations(patch), self._prefix), reader.succeeds)
            merge = AnchoredMerge(self._rule, scope)
            edits = merge.edits(self._template(patch, merge))
            return MutationEffect(
                [edit._replace(when=edit.when & merge.applies) for edit in edits], merge.succeeds
            )

    def _template(self, patch: Cursor, merge: AnchoredMerge) -> Cursor:
        """The pod template's part of a patch. Conditions on the workload's metadata go to `merge`."""
        for depth, step in enumerate(self._prefix):
            for key, value in patch.fields().items():
                if depth == 0 and key == "metadata" and _only_conditions(value.value):
                    for name, tests in value.only(("labels", "annotations")).fields().items():
                        merge.applies &= all_of(*merge.conditions(tests, workload_map(name)))
                elif key != step:
                    raise value.refuse(f"{key} is outside the pod template", "move it to a rule of its own")
            patch = patch.at(step)
        return patch

    def _loop(self, loop: Cursor, scope: VariableScope) -> MutationEffect:
        loop.only(("list", "order", "context", "preconditions", *PATCHES))
        with loop.at("list").blamed():
            cases = scope.expression(loop.at("list").text())
            lists = [
                case for case in cases if case.term.type != "null" and case.term.constant not in ([], "")
            ]
            if not lists:
                return MutationEffect([], succeeds(cases))
            if (
                len(lists) > 1
                or lists[0].term.type != "list"
                or any(case.term.constant == "" for case in cases)
            ):
                raise loop.at("list").refuse("the list of a foreach is not one list of the pod")
            entries = entries_of(lists[0].term)
            if any(entries.variable == outer.variable for outer, _ in scope.loops):
                raise loop.at("list").refuse("two loops go through the same variable")
        order = loop.at("order").text() or (
            "Descending" if loop.at("patchStrategicMerge").value else "Ascending"
        )
        inner = scope.with_element(entries, backwards=order == "Descending").with_context(loop.at("context"))
        verdict = preconditions(loop.at("preconditions"), inner)
        effect = self.effect(loop, inner)
        # Where the list is there at all, it has entries.
        reached = shortened(
            lists[0].condition, exists(entries, TRUE, lists[0].term.present) & lists[0].term.present
        )
        fails = shortened(~verdict.succeeds | (verdict.passes & ~effect.succeeds), self._given)
        survives = succeeds(cases) & ~(reached & exists(entries, fails))
        edits = [_for_each(edit, entries, verdict.passes, reached) for edit in effect.edits]
        return MutationEffect(edits, survives)


def _for_each(edit: PodEdit, entries: Entries, passes: Formula, reached: Formula) -> PodEdit:
    if not edit.binds(entries.variable):
        if edit.verb is Verb.APPEND_ARGUMENTS:
            reason = "it adds to one container's args once for each element, and a graft adds once"
            raise CannotImportError(reason, "move the operation out of the foreach")
        return edit._replace(when=reached & exists(entries, passes & edit.when))
    return edit._replace(when=TRUE).guarded(reached & entries.keep & passes & edit.when, entries.variable)


def _only_conditions(value: object) -> bool:
    return isinstance(value, dict) and all(
        anchor_of(str(key))[0] in ("", "<") or _only_conditions(each) for key, each in value.items()
    )


def reaches_template(mutate: Cursor, prefix: tuple[str, ...]) -> bool:
    """False if the patches surely leave the pod template at `prefix` alone."""
    if loops := mutate.at("foreach").entries():
        return any(reaches_template(loop, prefix) for loop in loops)
    if text := mutate.at("patchesJson6902").text():
        return not prefix or f"/{prefix[-2]}/{prefix[-1]}" in text or "{{" in text
    patch = mutate.at("patchStrategicMerge").value
    for step in prefix:
        if not isinstance(patch, dict):
            return patch is not None
        patch = next((value for key, value in patch.items() if anchor_of(str(key))[1] == step), None)
    return patch is not None
