"""The values in a Kyverno patch, which may hold variables."""

from typing import Any

from podgraft.convert.grafts.edits import Steps
from podgraft.convert.grafts.formula import TRUE, Formula, any_of, shortened
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.kyverno.cases import NULL, Cases, as_one, succeeds
from podgraft.convert.kyverno.expressions import MARK
from podgraft.convert.kyverno.variables import VariableScope, filled
from podgraft.convert.patches.reader import PatchReader
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.fields.shapes import Shape

_FITS = {
    "quantity": ("quantity", "string", "integer"),
    "int-or-string": ("int-or-string", "string", "integer"),
}


class KyvernoValues(PatchReader):
    """Fills in the variables of a patch, and keeps the conditions under which Kyverno can do so."""

    def __init__(self, rule: SourceRule, scope: VariableScope) -> None:
        super().__init__(rule)
        self.scope = scope
        self.succeeds: Formula = TRUE
        # The conditions of the patch itself. Where they do not hold, it is skipped.
        self.applies: Formula = TRUE
        self.marks: list[Cases] = []

    def cases(self, text: str) -> Cases:
        cases = filled(self.scope.marked(text, self.marks), self.marks)
        self.succeeds &= succeeds(cases)
        return cases

    def key(self, key: str) -> str:
        if "{{" not in key and not MARK.search(key):
            return key
        term = as_one(self.cases(key))
        if not isinstance(term.constant, str):
            raise CannotImportError("a key depends on the pod, and a graft's keys are fixed")
        return term.constant

    def scalar(self, patch: Cursor, path: Steps, shape: Shape) -> Any:
        value = super().scalar(patch, path, shape)
        if not isinstance(value, str):
            return value
        with patch.blamed():
            cases = self.cases(value)
            term = as_one(cases)
            if term.members is not None or any(
                t.type not in ("null", *_FITS.get(shape.name, [shape.name])) for _, t in cases
            ):
                if term.is_constant and value == term.constant:
                    return value
                raise patch.refuse(f"a variable does not have the type of its field, which is {shape.name}")
            self.check_null(
                shortened(any_of(*(condition for condition, each in cases if each == NULL))), path
            )
            return term.constant if term.is_constant else term

    def check_null(self, is_null: Formula, path: Steps) -> None:
        """A null deletes the field in Kyverno, and leaves it alone in a graft."""
        field = tuple(step for step in path[-3:] if isinstance(step, str))
        absent = [part for part in is_null.conjuncts() if part.negated and len(part.reads) == 1]
        is_own = any(
            min(part.reads)[-len(field) :] == field for part in absent if not part.text.endswith('""')
        )
        if is_null.text != "false" and not (is_own and len(field) == 3 and field[0] == "resources"):
            raise CannotImportError(
                "a variable can be null, which deletes the field", "give it a fallback with ||"
            )

    def value(self, patch: Cursor, path: Steps, shape: Shape) -> Any:
        if (
            isinstance(patch.value, str)
            and not shape.whole
            and ("{{" in patch.value or MARK.search(patch.value))
        ):
            raise patch.refuse("a variable stands for a list or a mapping, and in a graft only for one value")
        return super().value(patch, path, shape)
