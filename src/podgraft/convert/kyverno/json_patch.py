"""Kyverno's `patchesJson6902`: a JSON patch with variables, in which `add` makes missing parents and
`remove` passes over what is missing.
"""

import json

from podgraft.convert.grafts.edits import Picked, PodEdit, Step, Steps, Verb
from podgraft.convert.grafts.formula import TRUE
from podgraft.convert.grafts.sequence import check_steps, reading
from podgraft.convert.grafts.terms import POD, Entries, Term, child, constant, entries_of, entry_at
from podgraft.convert.kyverno.cases import Cases, as_one, succeeds
from podgraft.convert.kyverno.expressions import MARK
from podgraft.convert.kyverno.functions import is_same
from podgraft.convert.kyverno.values import KyvernoValues
from podgraft.convert.kyverno.variables import filled
from podgraft.convert.patches.json_patch import JsonPatch
from podgraft.convert.patches.reader import is_container_list
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.errors import InputError
from podgraft.kube.fields.shapes import Shape
from podgraft.manifests.documents import load


class KyvernoJsonPatch(KyvernoValues, JsonPatch):
    """Reads one patch. Kyverno fills in the variables first, and parses the text after that."""

    def operations(self, text: Cursor) -> Cursor:
        with text.blamed():
            marked = self.scope.marked(text.text(), self.marks)
        try:
            # Kyverno reads a text that starts with a bracket as JSON only.
            return text._replace(value=json.loads(marked) if marked.startswith("[") else load(marked))
        except (ValueError, RecursionError):
            raise text.refuse("the patch starts with [ and is not valid JSON", "correct it") from None
        except InputError as error:
            raise text.refuse(
                f"the patch is not valid YAML: {getattr(error, 'cause', error)}", "correct it"
            ) from None

    def cases(self, text: str) -> Cases:
        cases = filled(text, self.marks)
        self.succeeds &= succeeds(cases)
        return cases

    def entry(self, path: Steps, shape: Shape, index: str) -> Step:
        if not MARK.fullmatch(index):
            return super().entry(path, shape, index)
        entries, _ = self._loop(path, index)
        return Picked(entries.variable, lists=(str(path[-1]),) if is_container_list(path) else ())

    def moved(self, path: Steps, index: str) -> None:
        super().moved(path, index)
        if not MARK.fullmatch(index):
            return
        if not self._loop(path, index)[1]:
            reason = "it removes by index while going forwards, so Kyverno removes the wrong entries"
            raise CannotImportError(reason, "add order: Descending")
        if path[-1] == "volumes":
            self.rule.note(
                "A mount of a removed volume makes the pod invalid. The graft removes every such mount."
            )

    def outside(self, operation: Cursor, tokens: tuple[str, ...]) -> None:
        raise operation.refuse(
            f"/{'/'.join(tokens)} is outside the pod template", "move it to a rule of its own"
        )

    def require(self, path: Steps) -> None:
        self._require(self._term(path))

    def require_entry(self, path: Steps, index: int) -> None:
        self._require(entry_at(entries_of(self._term(path)), index))

    def _require(self, term: Term) -> None:
        check_steps([self.written, [reading(term.present)]], "operation")
        self.succeeds &= term.present

    def test(self, operation: Cursor, path: Steps, shape: Shape) -> None:
        term, value = self._term(path), self.value(operation.at("value"), path, shape)
        if self.written or not isinstance(value, str | int):
            raise operation.refuse(
                "only a test of one fixed value, ahead of the other operations, can be imported"
            )
        self.succeeds &= term.present & is_same(term, constant(value))

    def _loop(self, path: Steps, index: str) -> tuple[Entries, bool]:
        origin = as_one(self.cases(index)).origin
        place = next(PodEdit(Verb.SET, path).places())
        for entries, backwards in self.scope.loops:
            if origin == ("index", entries.item):
                is_whole = entries.keep == TRUE and entries.item.text == entries.variable
                if is_whole and entries.lists == (place,) and entries.source == self._term(path).text:
                    return entries, backwards
        reason = (
            f"its index counts the entries of another list than {path[-1]}, so Kyverno can edit the wrong one"
        )
        raise CannotImportError(reason, f"let the foreach go through all of {path[-1]} and nothing else")

    def _term(self, path: Steps) -> Term:
        """What the pod has at `path` before the patch."""
        term = POD
        for step in path:
            if isinstance(step, Picked):
                loop = next(
                    (entries for entries, _ in self.scope.loops if entries.variable == step.variable), None
                )
                index = self.indexes.get(step, 0)
                term = loop.item if loop else entry_at(entries_of(child(term, step.lists[0])), index)
            else:
                term = child(term, str(step))
        return term
