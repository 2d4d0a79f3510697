"""Making the findings of a plan, each with the grafts that it is about.

A finding names fields and never quotes their values, which may be secret.
"""

from collections.abc import Collection, Iterable, Sequence

from msgspec import structs

from podgraft.engine.graft.claims import Claim, GraftId
from podgraft.engine.graft.model import OnConflict
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path, format_path
from podgraft.kube.findings import Finding, Severity


class Refusal(Exception):
    """One graft cannot be applied to this object."""

    def __init__(self, graft: GraftId, findings: Iterable[Finding]) -> None:
        super().__init__(graft)
        self.graft = graft
        self.findings = [about(found, [graft]) for found in findings]


def finding(code: Code, severity: Severity, path: Path, message: str, fix: str = "") -> Finding:
    """A finding with a path inside the template and no object. The plan completes both."""
    return Finding(code, severity, "", format_path(path), message, fix)


def about(found: Finding, grafts: Iterable[GraftId]) -> Finding:
    """The finding, marked as being about these grafts."""
    return structs.replace(found, grafts=tuple(dict.fromkeys(map(str, grafts))))


def refusal(graft: GraftId, code: Code, path: Path, reason: str, fix: str = "") -> Refusal:
    return Refusal(graft, [finding(code, Severity.ERROR, path, f"{graft} is refused: {reason}", fix)])


class ClaimOwners:
    """Looks up which grafts claim something at a path or inside it."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._inside: dict[Path, dict[GraftId, None]] = {}
        for claim in claims:
            for depth in range(len(claim.path) + 1):
                self._inside.setdefault(claim.path[:depth], {})[claim.graft] = None

    def at(self, path: Path) -> list[GraftId]:
        return list(self._inside.get(path, ()))

    def nearest(self, path: Path) -> list[GraftId]:
        """The grafts at `path`, or else at the closest parent that has any."""
        return next(filter(None, (self.at(path[:depth]) for depth in range(len(path), -1, -1))), [])


class FindingCollector:
    """Gathers the notes and warnings of one attempt to merge the grafts."""

    def __init__(self, silent: Collection[GraftId] = ()) -> None:
        """`silent` are grafts known only from the record. Their conflicts were reported when they came."""
        self.findings: list[Finding] = []
        self._silent = silent
        self._unattributed: list[tuple[int, Path]] = []

    def add(
        self,
        code: Code,
        severity: Severity,
        path: Path,
        message: str,
        fix: str = "",
        *,
        grafts: Iterable[GraftId] | None = None,
    ) -> None:
        """Without `grafts`, the finding is about those that `attribute` later finds at its path."""
        if grafts is None:
            self._unattributed.append((len(self.findings), path))
        self.findings.append(about(finding(code, severity, path, message, fix), grafts or ()))

    def is_silent(self, graft: GraftId) -> bool:
        return graft in self._silent

    def attribute(self, claims: Sequence[Claim]) -> None:
        """Give each finding that was added without grafts those whose `claims` lie nearest to its path."""
        if self._unattributed:
            owners = ClaimOwners(claims)
            for index, path in self._unattributed:
                self.findings[index] = about(self.findings[index], owners.nearest(path))
            self._unattributed.clear()

    def object_conflict(self, claim: Claim, policy: OnConflict, source: str = "") -> None:
        """`source` names where the object's value comes from, if it is not written at the claim's path."""
        origin = f", which comes from {source}" if source else ""
        if policy is OnConflict.FAIL:
            fix = "change the object, or set onConflict to Override or Keep"
            reason = f"the object has another value here{origin}"
            raise refusal(claim.graft, Code.CONFLICT, claim.path, reason, fix)
        verb = "overrides" if policy is OnConflict.OVERRIDE else "keeps"
        if claim.graft not in self._silent:
            message = f"{claim.graft} {verb} the object's own value{origin}"
            self.add(Code.CONFLICT, Severity.NOTE, claim.path, message, grafts=[claim.graft])

    def cannot_fold(self, claim: Claim, reason: str, fix: str, *, refuses: bool) -> None:
        if refuses:
            raise refusal(claim.graft, Code.CONFLICT, claim.path, reason, fix)
        message = f"{claim.graft} leaves it: {reason}"
        fix = fix or "add to the value at its source, or set the variable with value"
        self.add(Code.CONFLICT, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft])

    def graft_conflict(self, loser: Claim, winner: Claim, *, meant: bool = False) -> None:
        """`meant` says that the winner has the higher priority, so someone chose this outcome."""
        if loser.graft in self._silent and winner.graft in self._silent:
            return
        message = f"{winner.graft} wins over {loser.graft}, which wants something else here"
        severity = Severity.NOTE if meant else Severity.WARNING
        fix = "" if meant else "make them agree, narrow one's match, or give one a higher priority"
        self.add(Code.CONFLICT, severity, winner.path, message, fix, grafts=[winner.graft, loser.graft])

    def no_container(
        self,
        graft: GraftId,
        field: str,
        name: str,
        present: Iterable[str],
        fix: str = "to add a container, list it under sidecars",
    ) -> None:
        message = f"{graft} names the container {name}, and the pod has {', '.join(present) or 'none'}"
        self.add(Code.NO_MATCH, Severity.WARNING, ("spec", field), message, fix, grafts=[graft])
