"""What a plan has to say. Findings name fields and never quote their values, which may be secret."""

from collections.abc import Collection, Iterable

from podgraft.engine.graft.claims import Claim, GraftId
from podgraft.engine.graft.model import OnConflict
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.paths import Path, format_path


class Refusal(Exception):
    """One graft cannot be applied to this object."""

    def __init__(self, graft: GraftId, findings: Iterable[Finding]) -> None:
        super().__init__(graft)
        self.graft = graft
        self.findings = list(findings)


def finding(code: Code, severity: Severity, path: Path, message: str, fix: str = "") -> Finding:
    """With a path inside the template and no object. The plan completes both."""
    return Finding(code, severity, "", format_path(path), message, fix)


def refusal(graft: GraftId, code: Code, path: Path, reason: str, fix: str = "") -> Refusal:
    return Refusal(graft, [finding(code, Severity.ERROR, path, f"{graft} is refused: {reason}", fix)])


class FindingCollector:
    """The findings of one attempt."""

    def __init__(self, silent: Collection[GraftId]) -> None:
        """`silent` are the grafts that are only replayed. What they meet with is old news."""
        self.findings: list[Finding] = []
        self._silent = silent

    def add(self, code: Code, severity: Severity, path: Path, message: str, fix: str = "") -> None:
        self.findings.append(finding(code, severity, path, message, fix))

    def object_conflict(self, claim: Claim, policy: OnConflict) -> None:
        if policy is OnConflict.FAIL:
            fix = "change the object, or set onConflict to Override or Keep"
            raise refusal(claim.graft, Code.CONFLICT, claim.path, "the object has another value here", fix)
        verb = "overrides" if policy is OnConflict.OVERRIDE else "keeps"
        if claim.graft not in self._silent:
            self.add(Code.CONFLICT, Severity.NOTE, claim.path, f"{claim.graft} {verb} the object's own value")

    def cannot_fold(self, claim: Claim, reason: str, *, refuses: bool) -> None:
        if refuses:
            raise refusal(claim.graft, Code.CONFLICT, claim.path, reason)
        fix = "add to the value at its source, or set the variable with value"
        self.add(Code.CONFLICT, Severity.WARNING, claim.path, f"{claim.graft} leaves it: {reason}", fix)

    def graft_conflict(self, loser: Claim, winner: Claim) -> None:
        if loser.graft in self._silent and winner.graft in self._silent:
            return
        message = f"{winner.graft} wins over {loser.graft}, which wants something else here"
        self.add(
            Code.CONFLICT, Severity.WARNING, winner.path, message, "make them agree, or narrow one's match"
        )

    def no_container(
        self,
        graft: GraftId,
        field: str,
        name: str,
        present: Iterable[str],
        fix: str = "to add a container, list it under sidecars",
    ) -> None:
        message = f"{graft} names the container {name}, and the pod has {', '.join(present) or 'none'}"
        self.add(Code.NO_MATCH, Severity.WARNING, ("spec", field), message, fix)
