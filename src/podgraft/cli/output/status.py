"""Prints the report of `status`, as a table or as JSON."""

from collections import Counter
from collections.abc import Iterator
from textwrap import wrap
from typing import TextIO

from msgspec import structs

from podgraft.cli.output.report import print_findings, print_json
from podgraft.cli.output.terminal import columns_of, paint, safe
from podgraft.kube.codes import Code
from podgraft.kube.findings import Action, Finding, Severity, has_errors
from podgraft.live.status.model import GraftStatus, WorkloadState
from podgraft.live.status.report import StatusReport

_COLOURS = {
    WorkloadState.FAILING: "red",
    WorkloadState.REFUSED: "red",
    WorkloadState.STALE: "yellow",
    WorkloadState.CURRENT: "green",
}
_GAP = "  "
# With less room than this beside a row, its cause goes below it.
_NARROWEST_CAUSE = 36
_MOST_CURRENT_SHOWN = 20


def print_status_json(report: StatusReport) -> None:
    results: list[dict[str, object]] = [
        {
            "object": status.object,
            "action": Action.UNCHANGED,
            "graft": str(status.graft),
            "deliveredBy": status.deliverer,
            "state": status.state,
            "currentPods": status.current_pods,
            "stalePods": len(status.stale_pods),
            "stalePodNames": status.stale_pods,
        }
        | ({"reason": status.cause.reason, "cause": status.cause.finding.message} if status.cause else {})
        for status in report.statuses
    ]
    causes = [structs.replace(s.cause.finding, object=s.object) for s in report.statuses if s.cause]
    print_json(results, [*causes, *_warnings(report), *report.findings])


def print_table(report: StatusReport, stream: TextIO, *, wide: bool, with_namespaces: bool) -> None:
    """`wide` adds who delivers each graft and the fixes, and leaves no row out."""
    statuses = report.statuses
    counts = Counter(status.state for status in statuses)
    hidden = 0 if wide or not stream.isatty() else max(counts[WorkloadState.CURRENT] - _MOST_CURRENT_SHOWN, 0)
    if statuses:
        for line in _lines(statuses[: len(statuses) - hidden], stream, wide, with_namespaces):
            print(line.rstrip(), file=stream)
        summary = ", ".join(f"{counts[state]} {state}" for state in WorkloadState if counts[state])
        if hidden:
            summary += f" ({hidden} not shown: -o wide has all)"
        elif not wide and any(status.cause and status.cause.finding.fix for status in statuses):
            summary += " (-o wide has the fixes)"
        print(f"\n{summary}", file=stream, flush=True)
    elif not has_errors(report.findings):
        unseen = any(found.code is Code.NOT_CHECKED for found in report.findings)
        print(
            f"No graft {'that could be checked ' * unseen}reaches a workload here.", file=stream, flush=True
        )
    print_findings([*_warnings(report), *report.findings])


def _warnings(report: StatusReport) -> Iterator[Finding]:
    """A plan's errors are in the causes already."""
    found = (structs.replace(each, object=s.object) for s in report.statuses for each in s.warnings)
    return (each for each in dict.fromkeys(found) if each.severity is Severity.WARNING)


def _cells(status: GraftStatus, wide: bool, with_namespaces: bool) -> list[str]:
    kind, _, name = status.object.split("/", 2)
    pods = f"{status.current_pods}/{status.current_pods + len(status.stale_pods)}"
    # A Graft and a ClusterGraft may have one name.
    short = str(status.graft) if status.graft.cluster else status.graft.name
    graft = [str(status.graft), status.deliverer] if wide else [short]
    cells = [status.state, *[status.namespace] * with_namespaces, f"{kind}/{name}", *graft, pods]
    return [safe(str(cell)) for cell in cells]


def _lines(statuses: list[GraftStatus], stream: TextIO, wide: bool, with_namespaces: bool) -> Iterator[str]:
    heading = ["STATE", *["NAMESPACE"] * with_namespaces, "WORKLOAD", "GRAFT", *["BY"] * wide, "PODS"]
    rows = [_cells(status, wide, with_namespaces) for status in statuses]
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    indent = sum(widths) + len(_GAP) * len(widths)
    columns = columns_of(stream)
    beside = columns is None or columns - indent >= _NARROWEST_CAUSE
    margin = indent if beside else widths[0] + len(_GAP)

    def padded(cells: list[str]) -> list[str]:
        return [cell.ljust(size) for cell, size in zip(cells, widths, strict=True)]

    has_causes = beside and any(status.cause for status in statuses)
    yield paint(_GAP.join([*padded(heading), *["CAUSE"] * has_causes]).rstrip(), "bold", stream)
    for status, cells in zip(statuses, rows, strict=True):
        state, *rest = padded(cells)
        row = _GAP.join([paint(state, _COLOURS[status.state], stream), *rest])
        if status.cause is None:
            yield row
            continue
        text, fix = safe(status.cause.finding.message), status.cause.finding.fix
        lines = wrap(text, max(columns - margin, 20), break_on_hyphens=False) if columns else [text]
        yield f"{row}{_GAP}{lines.pop(0)}" if beside else row
        yield from (" " * margin + line for line in lines)
        # A fix is often a command, so it is never wrapped.
        for line in safe(f"fix: {fix}", lines=True).splitlines() if wide and fix else ():
            yield " " * (widths[0] + len(_GAP)) + paint(line, "dim", stream)
