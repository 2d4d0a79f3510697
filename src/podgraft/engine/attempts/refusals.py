"""Finding the grafts that must be refused, so that the others can be applied whole.

An error in the result names no graft. The one to blame is the weakest without which the error goes away.
The search takes a few attempts for each refused graft at most, and one plan's attempts are limited.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from msgspec import structs

from podgraft.engine.attempts.attempt import Attempt, attempt
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import Refusal, about, refusal
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.limits import MAX_VALUES_TRIED, ValueCounter, out_of_attempts, size_of
from podgraft.engine.selection import GraftSelection
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.fields.paths import format_path
from podgraft.kube.fields.structure import FieldError, check_workload
from podgraft.kube.findings import Finding

# Told of an exception that planning one graft raised.
FailureHandler = Callable[[GraftId, Exception], None]

# Up to this many, it is quicker to find the refused grafts one by one than to try every graft alone.
_FEW_REFUSALS = 3
# So many are left out one after another. Among the rest, the search halves.
_FEW_SUSPECTS = 8


def best_attempt(
    context: PlanContext, selection: GraftSelection, on_failure: FailureHandler | None
) -> tuple[Attempt | None, dict[GraftId, list[Finding]], list[Finding]]:
    """The attempt that stands, the grafts refused on the way, and errors that no graft is the cause of."""
    search = _Search(context, selection, on_failure)
    outcome = search.run()
    return (outcome, search.refused, []) if isinstance(outcome, Attempt) else (None, search.refused, outcome)


class _OutOfAttemptsError(Exception):
    pass


class _Search:
    def __init__(
        self, context: PlanContext, selection: GraftSelection, on_failure: FailureHandler | None
    ) -> None:
        self.refused: dict[GraftId, list[Finding]] = {**selection.refused}
        self._context, self._selection, self._on_failure = context, selection, on_failure
        self._values_tried = 0
        self._alone: dict[GraftId, Attempt | Refusal] = {}

    def run(self) -> Attempt | list[Finding]:
        while True:
            try:
                if (outcome := self._round()) is not None:
                    return outcome
            except _OutOfAttemptsError:
                # A namespace's own Grafts go first, so that they cannot crowd out a ClusterGraft.
                rest = [*(graft.id for graft in self._standing()), *self._to_take_back()]
                for graft in [graft for graft in rest if not graft.cluster] or rest:
                    self.refused[graft] = out_of_attempts(graft).findings
                self._values_tried = 0

    def _round(self) -> Attempt | list[Finding] | None:
        """Try the grafts that still stand. None means that more were refused, and it takes another round."""
        try:
            tried = self._attempt(self._standing(), self._to_take_back())
        except Refusal as stop:
            if all(graft.id != stop.graft for graft in self._standing()):
                return stop.findings
            self.refused[stop.graft] = stop.findings
            if len(self.refused) >= _FEW_REFUSALS:
                self._refuse_those_that_stop_alone()
            return None
        except (_OutOfAttemptsError, FieldError):
            raise
        except Exception:
            if not self._refuse_those_that_raise():
                raise
            return None
        if not tried.errors:
            return tried
        many = len(self.refused) + len(tried.errors) > _FEW_REFUSALS and len(self._standing()) > _FEW_SUSPECTS
        if many and self._refuse_those_that_err_alone(tried.errors):
            return None
        return self._refuse_the_cause(tried.errors)

    def _standing(self) -> Sequence[Graft]:
        matched = self._selection.matched
        return [graft for graft in matched if graft.id not in self.refused] if self.refused else matched

    def _to_take_back(self) -> list[GraftId]:
        return [graft for graft in self._selection.unwanted if graft not in self.refused]

    def _attempt(self, grafts: Sequence[Graft], unwanted: Sequence[GraftId]) -> Attempt:
        if self._values_tried:
            self._values_tried += self._object_size
            if self._values_tried > MAX_VALUES_TRIED:
                raise _OutOfAttemptsError
        counter = ValueCounter()
        try:
            return attempt(self._context, self._selection, grafts, unwanted, counter)
        finally:
            self._values_tried += 1 + len(grafts) + counter.work

    @cached_property
    def _object_size(self) -> int:
        """What every attempt costs, however little it changes."""
        return size_of([self._context.template]) + len(self._context.record.claims)

    def _attempt_alone(self, graft: Graft) -> Attempt | Refusal:
        if graft.id not in self._alone:
            try:
                self._alone[graft.id] = self._attempt([graft], ())
            except Refusal as stop:
                self._alone[graft.id] = stop
        return self._alone[graft.id]

    def _refuse_those_that_stop_alone(self) -> None:
        """Refuse each graft that cannot be merged by itself, unless another may settle the field for it."""
        alone = {graft.id: self._attempt_alone(graft) for graft in self._standing()}
        claimed = {
            format_path(claim.path)
            for tried in alone.values()
            if isinstance(tried, Attempt)
            for claim in tried.merged.satisfied
        }
        for graft, stop in alone.items():
            if isinstance(stop, Refusal) and stop.graft == graft and stop.findings[0].path not in claimed:
                self.refused[graft] = stop.findings

    def _refuse_those_that_err_alone(self, errors: Collection[Finding]) -> bool:
        """Refuse each graft that causes one of these errors all by itself. Whether there was any."""
        known = len(self.refused)
        sought = set(errors) - set(self._errors_without(self._suspects()) or ())
        # An enforced graft gives way only once it is seen that no other could.
        for graft in [graft for graft in self._standing() if not graft.enforced]:
            tried = self._attempt_alone(graft)
            if isinstance(tried, Attempt) and (own := [found for found in tried.errors if found in sought]):
                self._refuse(graft.id, own)
        return len(self.refused) > known

    def _refuse_those_that_raise(self) -> bool:
        """Refuse each graft on which planning fails, if the caller wants to go on. Whether there was any."""
        known = len(self.refused)
        if self._on_failure is None:
            return False
        # A misshapen object fails with every graft, and is the fault of none.
        check_workload(self._context.target.object)
        for graft in self._standing():
            try:
                self._attempt_alone(graft)
            except (_OutOfAttemptsError, FieldError):
                raise
            except Exception as error:
                cause = "podgraft failed on it, and its log has the details"
                if isinstance(error, PodgraftError):
                    cause = str(error)
                else:
                    self._on_failure(graft.id, error)
                self.refused[graft.id] = refusal(graft.id, Code.INVALID_RESULT, (), cause).findings
        return len(self.refused) > known

    def _refuse_the_cause(self, errors: list[Finding]) -> list[Finding] | None:
        """Refuse the graft that the first error is due to. Gives the errors if there is no such graft."""
        suspects = self._suspects()
        seen: dict[int, list[Finding] | None] = {0: errors}

        def is_cured(left_out: int) -> bool:
            if left_out not in seen:
                seen[left_out] = self._errors_without(suspects[:left_out])
            remaining = seen[left_out]
            return remaining is not None and errors[0] not in remaining

        counts = range(len(suspects) + 1)
        count = next(filter(is_cured, counts[1:_FEW_SUSPECTS]), 0) or bisect_left(
            counts, True, lo=min(_FEW_SUSPECTS, len(counts)), key=is_cured
        )
        if count > len(suspects):
            held = (*(graft.id for graft in self._selection.matched), *self._selection.unwanted)
            return [about(found, held) for found in seen.get(len(suspects)) or errors]
        remaining = set(seen[count] or ())
        self._refuse(suspects[count - 1], (e for e in seen[count - 1] or errors if e not in remaining))
        return None

    def _suspects(self) -> list[GraftId]:
        """In the order in which they give way: the weakest first, and enforced ones last."""
        weakest_first = sorted(self._standing(), key=lambda g: (not g.enforced, g.rank()), reverse=True)
        return [*(graft.id for graft in weakest_first), *self._to_take_back()]

    def _errors_without(self, left_out: Iterable[GraftId]) -> list[Finding] | None:
        """None if what is left cannot be merged."""
        absent = set(left_out)
        grafts = [graft for graft in self._standing() if graft.id not in absent]
        unwanted = [graft for graft in self._to_take_back() if graft not in absent]
        try:
            return self._attempt(grafts, unwanted).errors
        except Refusal:
            return None

    def _refuse(self, graft: GraftId, errors: Iterable[Finding]) -> None:
        lead = f"{graft} {'cannot be taken back' if graft in self._selection.unwanted else 'is refused'}"
        line_of = self._lines.get(graft)
        self.refused[graft] = []
        for found in _merged(errors):
            line = f" (from {line_of(found.path)})" if line_of and found.code is Code.INVALID_RESULT else ""
            message = f"{lead}: {found.message}{line}"
            self.refused[graft].append(about(structs.replace(found, message=message), [graft]))

    @cached_property
    def _lines(self) -> dict[GraftId, Callable[[str], str] | None]:
        return {graft.id: graft.line_of for graft in self._selection.matched}


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for a reason that holds at several places."""
    paths: dict[Finding, list[str]] = {}
    for found in findings:
        paths.setdefault(structs.replace(found, path=""), []).append(found.path)
    return [
        structs.replace(
            found, path=first, message=found.message + (f" (also {', '.join(more)})" if more else "")
        )
        for found, (first, *more) in paths.items()
    ]
