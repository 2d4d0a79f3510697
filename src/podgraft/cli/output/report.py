"""Findings and results as text or JSON, the same for every command."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping
from typing import TextIO

import msgspec

from podgraft.cli.output.terminal import paint, safe, width
from podgraft.kube.findings import Finding, Result, Severity

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


class PlacedFinding(Finding, frozen=True):
    """A finding about a line of a file."""

    file: str = ""
    line: int = 0


def add_output_option(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    formats = ("text", "json", *more_formats)
    parser.add_argument("-o", "--output", choices=formats, default="text", help="output format")


def print_json(
    results: Iterable[Result | Mapping[str, object]], findings: Iterable[Finding], **more: object
) -> None:
    """`more` holds a command's own parts of the report."""
    report = msgspec.to_builtins({"results": list(results), "findings": list(findings), **more})
    for finding in report["findings"]:
        if not finding["grafts"]:
            del finding["grafts"]
    print(json.dumps(report, indent=2))


def print_findings(findings: Iterable[Finding], stream: TextIO | None = None) -> None:
    """Print to `stream`, by default standard error."""
    stream = stream or sys.stderr
    for finding in findings:
        print(format_finding(finding, stream), file=stream)


def format_finding(finding: Finding, stream: TextIO, location: str = "") -> str:
    """A heading line, the message and the fix. `location` is a `file:line` to lead with."""
    heading = paint(f"{finding.severity}[{finding.code}]", _COLOURS[finding.severity], stream)
    parts = (location and safe(location) + ":", heading, safe(finding.object), safe(finding.path))
    lines = [" ".join(filter(None, parts)), *_indented(safe(finding.message), width(stream))]
    if finding.fix:
        # A fix is often a command, so it is never wrapped. It keeps its line breaks unless a name has one.
        is_ours = "\\n" not in safe(finding.object + finding.path)
        lines += _indented(safe(f"fix: {finding.fix}", lines=is_ours), None)
    return "\n".join(lines)


def _indented(text: str, columns: int | None) -> list[str]:
    lines = text.splitlines()
    if columns is not None:
        from textwrap import TextWrapper

        wrapper = TextWrapper(max(columns - 2, 20), break_long_words=False, break_on_hyphens=False)
        lines = [part for line in lines for part in wrapper.wrap(line)]
    return [f"  {line}" for line in lines]


def has_problems(findings: Iterable[Finding]) -> bool:
    """Whether there is an error or a warning, which makes `why` and `check` exit 1."""
    return any(finding.severity is not Severity.NOTE for finding in findings)
