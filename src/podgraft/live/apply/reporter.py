"""The interface through which a run reports, so that it need not know about terminals or JSON."""

from collections.abc import Sequence
from typing import Protocol

from podgraft.kube.findings import Finding, Result
from podgraft.kube.objects import Obj


class Reporter(Protocol):
    """Receives the results, findings and progress of a run. The command line prints them."""

    def result(self, result: Result) -> None:
        """Once for each workload."""

    def findings(self, findings: Sequence[Finding]) -> None: ...

    def diff(self, before: Obj, after: Obj) -> None:
        """What a dry run would change."""

    def waiting(self, name: str, news: str) -> None:
        """The state of a wait, which replaces the one before."""

    def waited(self, name: str, news: str) -> None:
        """The wait is over. `news` may be empty."""
