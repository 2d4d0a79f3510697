"""What `apply`, `remove` and `restart` show as they work: live lines on a terminal, plain ones in a log."""

import os
import sys
from collections import Counter
from collections.abc import Sequence

from podgraft.cli.output.report import print_findings, print_json
from podgraft.cli.output.terminal import columns_of, paint, safe
from podgraft.kube.findings import Action, Finding, Result, has_errors
from podgraft.kube.objects import Obj

_STYLES = {Action.CHANGED: "green", Action.UNCHANGED: "dim", Action.SKIPPED: "yellow", Action.REFUSED: "red"}
_MOST_LIVE_LINES = 10


class Progress:
    """Prints a run as it goes. Results go to standard output, as text or JSON, and the rest to stderr."""

    def __init__(self, *, as_json: bool, dry_run: bool) -> None:
        self._as_json, self._dry_run = as_json, dry_run
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._waiting: dict[str, str] = {}
        self._drawn = 0
        self._results: list[Result] = []
        self._findings: list[Finding] = []

    @property
    def failed(self) -> bool:
        refused = any(result.action is Action.REFUSED for result in self._results)
        return refused or has_errors(self._findings)

    def result(self, result: Result) -> None:
        self._results.append(result)
        if not self._as_json:
            self._erase()
            action = paint(result.action, _STYLES[result.action], sys.stdout)
            print(f"{safe(result.object)} {action}{' (dry run)' if self._dry_run else ''}", flush=True)
            self._draw()

    def findings(self, findings: Sequence[Finding]) -> None:
        self._findings += findings
        if findings and not self._as_json:
            self._erase()
            print_findings(findings)
            self._draw()

    def diff(self, before: Obj, after: Obj) -> None:
        from podgraft.cli.output.diff import print_object_diff

        stream = sys.stderr if self._as_json else sys.stdout
        print_object_diff(_without_bookkeeping(before), _without_bookkeeping(after), stream)

    def waiting(self, name: str, news: str) -> None:
        if self._waiting.get(name) != news:
            self._waiting[name] = news
            self._erase()
            if not self._live:
                print(safe(f"{name}: {news}"), file=sys.stderr)
            self._draw()

    def waited(self, name: str, news: str) -> None:
        if self._waiting.pop(name, None) is None and not news:
            return
        self._erase()
        if news:
            print(safe(f"{name}: {news}"), file=sys.stderr)
        self._draw()

    def close(self) -> None:
        self._erase()
        if self._as_json:
            print_json(self._results, self._findings)
        elif len(self._results) > 1:
            counts = Counter(result.action for result in self._results)
            print(
                ", ".join(f"{counts[action]} {action}" for action in Action if counts[action]),
                file=sys.stderr,
            )

    def _erase(self) -> None:
        if self._drawn:
            print(f"\x1b[{self._drawn}F\x1b[J", end="", file=sys.stderr, flush=True)
            self._drawn = 0

    def _draw(self) -> None:
        if not (self._live and self._waiting):
            return
        # A line that wrapped could not be erased by counting lines.
        columns = columns_of(sys.stderr) or 80
        for name, news in list(self._waiting.items())[:_MOST_LIVE_LINES]:
            print(paint(safe(f"{name}: {news}")[: columns - 1], "cyan", sys.stderr), file=sys.stderr)
            self._drawn += 1


def _without_bookkeeping(workload: Obj) -> Obj:
    # Only a Pod's own labels and annotations are ever grafted.
    kept = ("name", "namespace", *(("labels", "annotations") if workload["kind"] == "Pod" else ()))
    metadata = {key: value for key, value in workload["metadata"].items() if key in kept}
    # A listed workload has these keys in another order than the answer to a patch.
    head = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "metadata": metadata}
    return head | {key: value for key, value in workload.items() if key not in (*head, "status")}
