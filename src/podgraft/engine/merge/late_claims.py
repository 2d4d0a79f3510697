"""Writing the claims that depend on what all the others leave: defaults, and single arguments."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import ARGUMENT_OPS, Claim, GraftId, Op
from podgraft.engine.graft.model import GraftPrecedence, OnConflict
from podgraft.engine.merge.additive import fold
from podgraft.engine.merge.arguments import ArgumentPlacer
from podgraft.engine.merge.conflicts import WinningClaims, pick_winners
from podgraft.engine.merge.defaults import DefaultWriter
from podgraft.engine.merge.write import TemplateWriter
from podgraft.kube.fields.paths import Path, get
from podgraft.kube.objects import Obj
from podgraft.kube.pod.arguments import ARGUMENT_LISTS


class LateClaims:
    """Holds such claims back from one attempt's others, and writes them when their turn has come."""

    def __init__(
        self,
        context: PlanContext,
        writer: TemplateWriter,
        precedences: Sequence[GraftPrecedence],
        policies: Mapping[GraftId, OnConflict],
        collector: FindingCollector,
        unfit: Collection[Path],
    ) -> None:
        """`unfit` are the fields whose defaults are to be left out."""
        self._context, self._writer, self._precedences = context, writer, precedences
        self._policies, self._collector, self._unfit = policies, collector, unfit
        # Both by the first three steps of the path, which for a container are the container.
        self._defaults: dict[Path, list[Claim]] = {}
        self._command_lines: dict[Path, list[Claim]] = {}
        self._default_writer: DefaultWriter | None = None

    def hold_back(self, claims: list[Claim]) -> list[Claim]:
        """The claims that can be written at once. A command line is written whole, with all its claims."""
        self._command_lines = {claim.path[:3]: [] for claim in claims if claim.op in ARGUMENT_OPS}
        others = []
        for claim in claims:
            path = claim.path
            if self._command_lines and path[:3] in self._command_lines and path[3] in ARGUMENT_LISTS:
                self._command_lines[path[:3]].append(claim)
            elif claim.op is Op.DEFAULT:
                self._defaults.setdefault(path[:3], []).append(claim)
            else:
                others.append(claim)
        return others

    def write_defaults(self, *, only: Path | None = None, apart_from: Collection[Path] = ()) -> None:
        """A container that inherits gets its defaults last, and what it inherits from must have its own."""
        places = [only] if only else [place for place in self._defaults if place not in apart_from]
        if claims := [claim for place in places for claim in self._defaults.get(place, ())]:
            if self._default_writer is None:
                self._default_writer = DefaultWriter(
                    self._context, self._writer, self._precedences, self._collector, self._unfit
                )
            self._default_writer.write(claims)

    def write_command_lines(self, write: Callable[[WinningClaims], None]) -> None:
        if not self._command_lines:
            return
        template, claims = self._writer.template, []
        placer = ArgumentPlacer(self._precedences, self._policies, self._collector)
        for path, held in self._command_lines.items():
            container = get(template, path) or {}
            whole = self._whole_lists(held, container)
            planned = self._planned(self._pick(whole), path, container)
            claims += whole + placer.place(held, path, planned, get(self._context.undone.template, path))
        winners = self._pick(claims)
        winners.lost += placer.lost
        write(winners)

    def _whole_lists(self, claims: list[Claim], container: Obj) -> list[Claim]:
        """The claims that do not name single arguments, with a default only for a list that nothing gives."""
        whole = [claim for claim in claims if claim.op not in ARGUMENT_OPS and claim.op is not Op.DEFAULT]
        given = {claim.path for claim in whole}
        defaults = [claim for claim in claims if claim.op is Op.DEFAULT and claim.path not in given]
        open_ones = self._pick(claim for claim in defaults if not container.get(claim.path[-1]))
        return whole + [slot.claims[0] for slot in open_ones.slots.values()]

    def _planned(self, winners: WinningClaims, path: Path, container: Obj) -> Obj:
        """The container's `command` and `args` as these claims leave them."""
        planned = {field: container.get(field) for field in ARGUMENT_LISTS}
        for field, current in planned.items():
            if slot := winners.slots.get((*path, field)):
                base = slot.base
                keeps = (
                    base and base.op is Op.SET and current and self._policies[base.graft] is OnConflict.KEEP
                )
                value = current if base is None or keeps else base.value
                planned[field] = fold(value, slot.folds) if slot.folds else value
        return planned

    def _pick(self, claims: Iterable[Claim]) -> WinningClaims:
        return pick_winners(claims, self._precedences, self._writer.template)
