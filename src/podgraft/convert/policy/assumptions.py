"""What a policy cannot see, and what the user must therefore state before a graft is exported.

A policy reads the pod and its namespace. It could take one more kind as `params`, but it then runs once for
each object of that kind and not at all where there is none. So it can tell neither that all LimitRanges and
quotas are met, nor that a PriorityClass exists, and the API server checks those after it has run.
"""

from collections.abc import Iterator

from podgraft.convert.policy.settings import Assumption, CannotExportError, PolicyGraft
from podgraft.engine.graft.model import NewContainer

_STATEMENTS = {
    Assumption.LIMITS_MET: "no LimitRange or ResourceQuota in the namespaces that it reaches refuses that",
    Assumption.CLASSES_EXIST: "the PriorityClass exists",
    Assumption.NOT_IN_ENV_FROM: "no envFrom source has a variable that a graft appends to or keeps",
}
_BUILT_IN_CLASSES = ("system-cluster-critical", "system-node-critical")


def check_assumptions(exported: PolicyGraft) -> None:
    """Raises CannotExportError if the graft could get a pod refused, for all that the user has stated."""
    missing: dict[Assumption, tuple[str, str]] = {}
    for assumption, place, change in _needed(exported):
        if assumption not in exported.assumed:
            missing.setdefault(assumption, (place, change))
    if missing:
        place, change = next(iter(missing.values()))
        reason = f"a policy cannot see whether the cluster takes {change}, and a pod would be refused if not"
        raise CannotExportError(place, reason, how_to_assume(*missing))


def how_to_assume(*assumptions: Assumption) -> str:
    flags = " ".join(f"--assume {each}" for each in assumptions)
    return f"pass {flags} if {', and '.join(_STATEMENTS[each] for each in assumptions)}"


def _needed(exported: PolicyGraft) -> Iterator[tuple[Assumption, str, str]]:
    """Each with the place that needs it, and what the graft changes there."""
    for settings, (path, value, _) in exported.leaves():
        if isinstance(settings.container, NewContainer):
            yield Assumption.LIMITS_MET, settings.place(()), "one more container"
        elif path[0] == "resources":
            yield Assumption.LIMITS_MET, settings.place(path), "these resources"
        elif path == ("spec", "priorityClassName"):
            # A quota may be for the pods of one class.
            yield Assumption.LIMITS_MET, settings.place(path), "this class"
            if value not in _BUILT_IN_CLASSES:
                yield Assumption.CLASSES_EXIST, settings.place(path), "this class"
