"""Find traps in manifests before they ship. It reads files only, and needs no cluster.

Exits 1 on an error or a warning, and 2 if a file cannot be read.
To silence one finding, put `# podgraft: ignore CODE` on its line or on the line above.
"""

import argparse
import sys
from collections import Counter

from msgspec.structs import asdict

from podgraft.cli.output.report import (
    PlacedFinding,
    add_output_option,
    format_finding,
    has_problems,
    print_json,
)
from podgraft.cli.output.terminal import safe
from podgraft.cluster.resources import known_resource
from podgraft.diagnose.check.located_findings import LocatedFinding
from podgraft.diagnose.check.run import Check
from podgraft.diagnose.wording import count
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Severity
from podgraft.kube.syntax.versions import NEWEST, parse_version
from podgraft.manifests.documents import read_objects
from podgraft.manifests.errors import Location, ManifestError
from podgraft.manifests.files import STDIN, read_files
from podgraft.manifests.kustomize import Kustomizations

EXAMPLES = """\
podgraft check manifests/
helm template shop ./chart | podgraft check --kube-version 1.27 -
kubectl get job migrate -o yaml | podgraft check --against - job.yaml
podgraft check -o github manifests/"""

_GITHUB_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="FILE", nargs="+", help="YAML or JSON files, directories, or -")
    parser.add_argument(
        "--kube-version", metavar="VERSION", help="the cluster's version (default: the newest)"
    )
    parser.add_argument(
        "--against",
        metavar="OLD",
        help="the live objects or the files as they were: say whether each Pod and Job can be updated",
    )
    parser.add_argument(
        "--skip-other-files",
        action="store_true",
        help="pass over Helm templates, and over named files that hold no Kubernetes object",
    )
    parser.add_argument(
        "--allow-unknown-fields",
        action="store_true",
        help="accept pod fields and values that podgraft does not know",
    )
    add_output_option(parser, "github")


def run(args: argparse.Namespace) -> int:
    if args.against == "-" and "-" in args.paths:
        raise InputError("standard input cannot hold both the old and the new objects: name a file for one")
    version = NEWEST if args.kube_version is None else parse_version(args.kube_version)
    old = () if args.against is None else read_objects([args.against])
    check = Check(version, known_resource, old, allow_unknown_fields=args.allow_unknown_fields)
    files = read_files(args.paths)
    if any(file.name == STDIN and not file.text for file in files):
        raise InputError("standard input is empty: did the command before this one fail?")
    kustomizations = Kustomizations(file.name for file in files if file.name != STDIN)
    for file in files:
        check.add(file, only_manifests=args.skip_other_files, builds=kustomizations.building(file.name))
    spots = check.finish()

    if args.output == "json":
        placed = [
            PlacedFinding(**asdict(finding), file=place.file, line=place.line) for finding, place in spots
        ]
        print_json(check.results, placed)
    elif args.output == "github":
        _print_annotations(spots, check.errors)
    else:
        for finding, place in spots:
            print(format_finding(finding, sys.stdout, f"{place.file}:{place.line}"))
    sys.stdout.flush()
    for unreadable in check.errors:
        print(f"podgraft: {safe(str(unreadable))}", file=sys.stderr)
    if args.output != "json" and not check.errors:
        print(_summary(check, spots, args.against is not None), file=sys.stderr)
    return InputError.exit_status if check.errors else int(has_problems(spot.finding for spot in spots))


def _summary(check: Check, spots: list[LocatedFinding], against: bool) -> str:
    tally = Counter(spot.finding.severity for spot in spots)
    found = ", ".join(count(tally[severity], severity) for severity in Severity if tally[severity])
    updates = f" and {count(len(check.results), 'update')} of a Pod or Job" if against else ""
    return f"Checked {count(check.objects, 'object')}{updates}: {found or 'nothing found'}."


def _print_annotations(spots: list[LocatedFinding], errors: list[ManifestError]) -> None:
    for finding, place in spots:
        subject = f"{finding.object} {finding.path}".rstrip()
        text = f"{subject}: {finding.message}" + (f"\nfix: {finding.fix}" if finding.fix else "")
        print(_annotation(finding.severity, place, finding.code, text))
    for error in errors:
        print(_annotation(Severity.ERROR, error.location, "unreadable", error.cause))


def _annotation(severity: Severity, place: Location, title: str, text: str) -> str:
    """A workflow command, escaped so that no text from a file can end it or start another."""

    def data(value: str) -> str:
        return safe(value, lines=True).replace("%", "%25").replace("\n", "%0A")

    file = data(place.file).replace(":", "%3A").replace(",", "%2C")
    return f"::{_GITHUB_LEVELS[severity]} file={file},line={place.line},title=podgraft {title}::{data(text)}"
