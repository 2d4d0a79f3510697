"""Runs `why` over a namespace or the cluster, and prints each cause once with the workloads that have it."""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from typing import TextIO

from podgraft.cli.options.cluster import connect
from podgraft.cli.output.progress_line import ProgressLine
from podgraft.cli.output.report import format_finding, has_problems, print_json
from podgraft.cli.output.terminal import paint, safe
from podgraft.diagnose.why.inputs import Question
from podgraft.diagnose.why.sweep import Sweep, VariableRow, sweep
from podgraft.diagnose.wording import count, some
from podgraft.kube.findings import Action, Finding, Result, Severity
from podgraft.live.snapshot import SnapshotReader
from podgraft.live.status.why import sweep_grafts

_MOST_WORKLOADS_SHOWN = 8
_MOST_NOTES_SHOWN = 5


def run_sweep(args: argparse.Namespace, question: Question) -> int:
    progress = ProgressLine()

    async def read() -> tuple[SnapshotReader, dict[str, list[Finding]], list[Finding]]:
        async with connect(args) as client:
            namespace = None if args.all_namespaces else client.namespace
            reader = SnapshotReader(client, namespace, lambda done: progress.show(f"read {done:,} objects"))
            await reader.read_all()
            if args.selector:
                await reader.select(args.selector)
            return reader, *await sweep_grafts(client, namespace, reader.snapshot, question, progress.show)

    try:
        reader, graft_findings, unchecked = asyncio.run(read())
        found = sweep(
            reader.snapshot,
            question,
            lambda done, total: progress.show(f"checked {done:,} of {total:,} workloads"),
            graft_findings,
        )
    finally:
        progress.close()
    gaps = reader.gaps() + unchecked
    findings = [*(finding for group in found.causes for finding in group), *gaps]
    if args.output == "json":
        more: dict[str, object] = {"causes": [_cause_as_json(group) for group in found.causes]}
        if question.variable:
            more["variables"] = [row._asdict() for row in found.variables]
        print_json([Result(name, Action.UNCHANGED) for name in found.workloads], findings, **more)
    else:
        print("\n\n".join(_blocks(found, question.variable, gaps, sys.stdout)))
    return int(has_problems(findings))


def _objects(group: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.object for finding in group))


def _cause_as_json(group: list[Finding]) -> dict[str, object]:
    first = group[0]
    return {
        "code": first.code,
        "severity": first.severity,
        "message": first.message,
        "objects": _objects(group),
    }


def _blocks(found: Sweep, variable: str, gaps: list[Finding], stream: TextIO) -> Iterator[str]:
    if found.variables:
        yield "\n".join(_variable_lines(variable, found.variables, stream))
    notes = [group for group in found.causes if group[0].severity is Severity.NOTE]
    problems = found.causes[: len(found.causes) - len(notes)]
    for group in problems + notes[:_MOST_NOTES_SHOWN]:
        lines = [format_finding(group[0], stream)]
        if others := _objects(group)[1:]:
            lines.append(paint(f"  The same in {count(len(others), 'other workload')}:", "bold", stream))
            lines += _listed(others, _MOST_WORKLOADS_SHOWN)
        yield "\n".join(lines)
    if rest := notes[_MOST_NOTES_SHOWN:]:
        codes = some((group[0].code for group in rest), 10)
        yield f"{count(len(rest), 'more note')} ({codes}): -o json has them all."
    yield from (format_finding(gap, stream) for gap in gaps)
    total = count(len(found.workloads), "workload")
    if problems:
        faulty = len({finding.object for group in problems for finding in group})
        yield f"Faults in {faulty} of {total}, from {count(len(problems), 'cause')}."
    elif found.workloads:
        yield f"No fault found in {total}{', as far as could be checked' if gaps else ''}."
    else:
        yield "No workloads found."


def _listed(names: list[str], limit: int) -> list[str]:
    lines = [f"    {safe(name)}" for name in names]
    if len(lines) > limit + 1:
        lines[limit:] = [f"    and {len(lines) - limit} more: -o json has them all"]
    return lines


def _variable_lines(variable: str, rows: list[VariableRow], stream: TextIO) -> Iterator[str]:
    """The commonest value first, and those who lack the variable last."""
    groups: dict[str | None, list[VariableRow]] = {}
    for row in rows:
        groups.setdefault(row.value, []).append(row)
    yield paint(safe(variable), "bold", stream)
    for value, group in sorted(groups.items(), key=lambda entry: (entry[0] is None, -len(entry[1]))):
        heading = f"  {safe(value or 'not set')}: {count(len({row.object for row in group}), 'workload')}"
        yield paint(heading, "green" if value else "yellow", stream)
        yield from _listed([_describe(row) for row in group], 4 * _MOST_WORKLOADS_SHOWN)


def _describe(row: VariableRow) -> str:
    container = f"container {row.container}, " if row.container else ""
    return f"{row.object} ({container}{count(row.pods, 'pod') if row.pods else 'no pods'})"
