"""The fixed vocabulary from which every command makes its text, JSON and exit status."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from podgraft.kube.codes import Code


class Severity(StrEnum):
    """How serious a finding is."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """0 for the gravest."""
        return list(Severity).index(self)


class Action(StrEnum):
    """What a command did with one object."""

    CHANGED = "changed"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    REFUSED = "refused"


class Finding(Struct, frozen=True):
    """One thing worth telling about an object. It never holds a Secret's value."""

    code: Code
    severity: Severity
    object: str
    path: str
    message: str
    fix: str = ""
    # The grafts that it is about, each as `Graft/NAME` or `ClusterGraft/NAME`.
    grafts: tuple[str, ...] = ()


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity.rank)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is Severity.ERROR for finding in findings)


class Result(Struct, frozen=True):
    """What a command did to one object."""

    object: str
    action: Action
