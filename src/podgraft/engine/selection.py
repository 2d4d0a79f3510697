"""Choosing the grafts of one plan: those to apply to the object, and those to take back from it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from podgraft.engine.context import replays_job
from podgraft.engine.findings import about, finding
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft, GraftPrecedence
from podgraft.engine.inputs import Target
from podgraft.engine.match import MatchInput, fits_workload, in_scope, is_undecidable, matches
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name


class GraftSelection(Struct, frozen=True):
    """The grafts of one plan, by what is to happen to them."""

    # All that were given, whether they match or not.
    given: Sequence[Graft]
    # Strongest first.
    matched: Sequence[Graft]
    # Recorded grafts to take back.
    unwanted: Sequence[GraftId]
    keeps_record: bool
    # Those of `matched` whose params or expressions could not be filled in.
    refused: Mapping[GraftId, list[Finding]] = {}
    # Further errors in a result, given it in final and in native form, and the grafts that made it.
    recheck: Callable[[Obj, Obj, Sequence[Graft]], Iterable[Finding]] | None = None


def matching_grafts(
    grafts: Sequence[Graft], target: Target, subject: MatchInput, retract: Collection[GraftId]
) -> list[Graft]:
    """Strongest first. Raises InputError if two of them have one name."""
    if replays_job(target):
        return []
    matched: dict[GraftId, Graft] = {}
    for graft in grafts:
        if (
            matches(graft, subject)
            and graft.id not in retract
            and matched.setdefault(graft.id, graft).raw != graft.raw
        ):
            raise InputError(
                f"{display_name(target.object)}: two different grafts named {graft.name} match it"
            )
    return sorted(matched.values(), key=Graft.rank)


def unwanted_grafts(
    grafts: Sequence[Graft],
    target: Target,
    subject: MatchInput,
    recorded: Sequence[GraftPrecedence],
    retract: Collection[GraftId],
) -> list[GraftId]:
    """The recorded grafts that are to be retracted, or that were given and no longer match."""
    if not recorded or replays_job(target):
        return []
    near = [graft for graft in grafts if in_scope(graft, subject)]
    staying = {
        graft.id
        for graft in near
        if matches(graft, subject) or (fits_workload(graft, subject) and is_undecidable(graft, subject))
    }
    going = {graft.id for graft in near} - staying | set(retract)
    return list(dict.fromkeys(precedence.id for precedence in recorded if precedence.id in going))


def undecided_matches(grafts: Sequence[Graft], subject: MatchInput) -> Iterator[Finding]:
    """A warning for each graft that may match, if only more were known of the namespace."""
    for graft in grafts:
        if is_undecidable(graft, subject) and fits_workload(graft, subject):
            message = (
                f"{graft.id} depends on the namespace, which is not known well enough, so it is not applied"
            )
            fix = "name the namespace, and let podgraft see its Namespace object"
            yield about(finding(Code.NOT_CHECKED, Severity.WARNING, (), message, fix), [graft.id])
