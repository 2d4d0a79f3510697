"""What `import` and `export` share: `--partial`, and a report in which each finding has its line."""

import argparse
import sys
from collections.abc import Sequence

from podgraft.cli.output.report import PlacedFinding, add_output_option, format_finding, print_json
from podgraft.kube.findings import Action, Result
from podgraft.kube.objects import Obj
from podgraft.manifests.editing.writer import dump_all


def add_conversion_options(parser: argparse.ArgumentParser, partial_help: str) -> None:
    parser.add_argument("--partial", action="store_true", help=partial_help)
    add_output_option(parser)


def report_conversion(
    args: argparse.Namespace,
    results: Sequence[Result],
    findings: Sequence[PlacedFinding],
    documents: Sequence[Obj],
    *,
    json_key: str,
    summary: str,
) -> int:
    """Print the documents, unless there is a refusal and no `--partial`. Gives the exit status."""
    refused = any(result.action is Action.REFUSED for result in results)
    if refused and documents and not args.partial:
        documents, summary = [], f"{summary} Nothing is printed: --partial prints the rest."
    if args.output == "json":
        print_json(results, findings, **{json_key: documents})
    else:
        sys.stdout.buffer.write(dump_all(documents).encode())
        sys.stdout.flush()
        for finding in findings:
            place = f"{finding.file}:{finding.line}" if finding.file else ""
            print(format_finding(finding, sys.stderr, place), file=sys.stderr)
        print(summary, file=sys.stderr)
    return int(refused)
