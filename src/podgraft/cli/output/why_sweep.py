"""Prints the answer of `why` about many workloads: each cause once, with the workloads that have it."""

from collections.abc import Iterator
from typing import TextIO

from podgraft.cli.output.report import format_finding, print_json
from podgraft.cli.output.terminal import paint, safe
from podgraft.diagnose.why.sweep import Sweep, VariableRow
from podgraft.diagnose.wording import count, some
from podgraft.kube.findings import Action, Finding, Result, Severity

_MOST_WORKLOADS_SHOWN = 8
_MOST_NOTES_SHOWN = 5


def print_sweep(found: Sweep, variable: str, gaps: list[Finding], stream: TextIO) -> None:
    """`gaps` are the notes on what could not be read."""
    print("\n\n".join(_blocks(found, variable, gaps, stream)), file=stream)


def print_sweep_json(found: Sweep, variable: str, gaps: list[Finding]) -> None:
    more: dict[str, object] = {"causes": [_cause_as_json(group) for group in found.causes]}
    if variable:
        more["variables"] = [row._asdict() for row in found.variables]
    print_json([Result(name, Action.UNCHANGED) for name in found.workloads], [*found.findings, *gaps], **more)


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
