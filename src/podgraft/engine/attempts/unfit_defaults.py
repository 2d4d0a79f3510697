"""Finding the defaults that make a result invalid, so that they are left out and their graft is not."""

from collections.abc import Callable, Sequence

from podgraft.engine.graft.claims import Claim
from podgraft.engine.limits import MAX_VALUES_TRIED
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path
from podgraft.kube.findings import Finding

# Each trial is a whole merge. Past this many, a group that fails is left out without being split.
_MOST_TRIALS = 48


def find_unfit(
    defaults: Sequence[Claim],
    errors: list[Finding],
    errors_without: Callable[[frozenset[Path]], list[Finding]],
    size: int,
) -> list[tuple[Claim, str]]:
    """The defaults to leave out, each with the reason.

    `errors` are those with all `defaults` written. `errors_without` merges again, leaving some out, and
    `size` is how many values one merge writes.
    """
    if all(error.code == Code.NEEDS_NEW_POD for error in errors):
        return []
    left_out = frozenset(claim.path for claim in defaults)
    anyway = {(error.path, error.message) for error in errors_without(left_out)}

    def first_new(found: list[Finding]) -> str | None:
        # A frozen pod takes no part of a graft, and must be reported as such.
        new = (e for e in found if (e.path, e.message) not in anyway and e.code != Code.NEEDS_NEW_POD)
        return next((error.message for error in new), None)

    if first_new(errors) is None:
        return []
    # The same field of every container tends to fail together, and the pod's own fields are needed first.
    ordered = sorted(
        defaults, key=lambda claim: claim.path[3:] if claim.path[1].endswith("ontainers") else ()
    )
    waiting, trials, most = [ordered], 0, min(_MOST_TRIALS, MAX_VALUES_TRIED // (size + 1))
    while True:
        unfit: list[tuple[Claim, str]] = []
        before = left_out
        while waiting:
            group = waiting.pop()
            trials += 1
            others = left_out - {claim.path for claim in group}
            if (reason := first_new(errors_without(others))) is None:
                left_out = others
            elif len(group) == 1 or trials >= most:
                unfit += [(claim, reason) for claim in group]
            else:
                waiting += [group[len(group) // 2 :], group[: len(group) // 2]]
        # A default that was let in may have made room for one that was tried before it.
        if left_out == before or not unfit or trials >= most:
            return unfit
        waiting = [[claim for claim, _ in unfit]]
