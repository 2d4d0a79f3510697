"""Graft manifests, changing only the lines that must change.

Manifests go to standard output and findings to standard error. After a refusal nothing is written.
With a ResourceList on standard input it is a KRM function, and applies the graft in functionConfig.
"""

import argparse
import io
import sys

import msgspec

from podgraft.cli.options.grafts import NO_GRAFT, add_graft_options, load_grafts
from podgraft.cli.output.report import format_finding
from podgraft.cli.output.terminal import safe
from podgraft.engine.classic.support import offline_support
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE, Facts, NativeSidecars
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.findings import Severity
from podgraft.kube.syntax.names import bad_dns_label, bad_key, bad_label_value
from podgraft.kube.syntax.versions import parse_version
from podgraft.manifests.files import STDIN, read_files
from podgraft.render.krm import function_graft
from podgraft.render.output import as_stream, check_writable, write_in_place
from podgraft.render.stray_grafts import stray_grafts
from podgraft.render.stream import Rendering, render

EXAMPLES = """\
podgraft render -g graft.yaml app.yaml | kubectl apply -f -
podgraft render --env LOG_LEVEL=debug --diff manifests/
podgraft render -g graft.yaml --strict --check manifests/
podgraft render --toleration dedicated=db:NoSchedule --in-place app.yaml
helm template shop ./chart | podgraft render -g graft.yaml -n shop --kube-version 1.27"""
# Exit without Python's cleanup: nothing is left open, and freeing every object takes 5% of a usual run.
EXITS_WITHOUT_CLEANUP = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="FILE",
        nargs="*",
        help="YAML or JSON files, directories, or - (default: standard input)",
    )
    add_graft_options(parser)
    parser.add_argument(
        "--strict", action="store_true", help="exit 1 on a warning, or on a graft that matches nothing"
    )
    modes = parser.add_argument_group("instead of printing the manifests").add_mutually_exclusive_group()
    modes.add_argument("--diff", action="store_true", help="print a unified diff")
    modes.add_argument("--patch", action="store_true", help="print a line of JSON for each changed object")
    modes.add_argument("--in-place", action="store_true", help="rewrite the files: all of them, or none")
    modes.add_argument(
        "--check", action="store_true", help="list what would change, and exit 1 if anything would"
    )
    group = parser.add_argument_group("the cluster that the manifests are for")
    group.add_argument("-n", "--namespace", metavar="NAME", help="the namespace of objects that name none")
    group.add_argument(
        "--namespace-labels",
        metavar="KEY=VALUE,...",
        action="append",
        help="the labels of a namespace whose Namespace is not in the input, for match.namespaceSelector",
    )
    group.add_argument(
        "--kube-version",
        metavar="VERSION",
        help="decides which pod fields exist, and before 1.29 sidecars are classic (default: the newest)",
    )
    group.add_argument(
        "--lower-sidecars",
        action="store_true",
        help="make the manifests' own native sidecars classic too, unless --kube-version is 1.29 or later",
    )
    group.add_argument(
        "--helper-image",
        metavar="IMAGE",
        default=DEFAULT_HELPER_IMAGE,
        help="for classic sidecars: any image with a static /bin/busybox (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    facts, paths = facts_of(args), args.paths or ["-"]
    if "-" in paths and "-" in args.grafts:
        raise InputError("standard input cannot hold both the grafts and the manifests: name a file for one")
    if not args.paths and (args.in_place or sys.stdin is None or sys.stdin.isatty()):
        raise InputError("no manifests were given: name files or directories, or pipe them in")
    grafts = load_grafts(args, required=False)
    files = read_files(paths)
    if args.in_place:
        check_writable(files)
    for file in files:
        if file.name == STDIN and (
            graft := function_graft(file, allow_unknown_fields=args.allow_unknown_fields)
        ):
            grafts.append(graft)
    if not grafts and not args.lower_sidecars:
        raise InputError(NO_GRAFT)

    rendering = render(files, grafts, facts, patches_only=args.patch or args.check)
    rendering.findings += stray_grafts(files, grafts)
    return report(rendering, args)


def report(rendering: Rendering, args: argparse.Namespace) -> int:
    """Print the findings, then the output that the flags ask for. Gives the exit status."""
    for location, finding in rendering.findings:
        print(format_finding(finding, sys.stderr, str(location or "")), file=sys.stderr)
    if rendering.refused:
        raise PodgraftError("a graft was refused, so nothing was written")
    failed = args.strict and any(finding.severity is Severity.WARNING for _, finding in rendering.findings)
    if failed and not (args.check or args.diff):
        raise PodgraftError("--strict allows no warning, so nothing was written")
    _write(rendering, args)
    return int(failed or (args.check and bool(rendering.changes)))


def facts_of(args: argparse.Namespace) -> Facts:
    if args.namespace and (reason := bad_dns_label(args.namespace)):
        raise InputError(f"--namespace: {reason}")
    if args.helper_image.split() != [args.helper_image]:
        raise InputError(f"--helper-image: {args.helper_image!r} is not the name of an image")
    support = offline_support(args.kube_version)
    native, reason = support.native, support.reason
    if args.lower_sidecars and args.kube_version is None:
        native, reason = NativeSidecars.OPT_IN, "--lower-sidecars was given"
    return Facts(
        namespace=args.namespace or None,
        namespace_labels=_namespace_labels(args.namespace_labels),
        native_sidecars=native,
        sidecar_reason=reason,
        lower_sidecars=args.lower_sidecars,
        helper_image=args.helper_image,
        kube_version=None if args.kube_version is None else parse_version(args.kube_version),
    )


def _namespace_labels(given: list[str] | None) -> dict[str, str] | None:
    """An empty text says that the namespace has no labels, which differs from not knowing them."""
    if given is None:
        return None
    labels = {}
    for pair in filter(None, map(str.strip, ",".join(given).split(","))):
        key, equals, value = pair.partition("=")
        if reason := (bad_key(key) or bad_label_value(value)) if equals else f"write {pair!r} as KEY=VALUE":
            raise InputError(f"--namespace-labels: {reason}")
        labels[key] = value
    return labels


def _write(rendering: Rendering, args: argparse.Namespace) -> None:
    if args.check:
        for change in rendering.changes:
            print(safe(f"{change.file}: {change.object} would change"))
    elif args.patch:
        for change in rendering.changes:
            sys.stdout.buffer.write(
                msgspec.json.encode({"object": change.object, "patch": change.patch}) + b"\n"
            )
    elif args.diff:
        from podgraft.cli.output.diff import print_edits

        if isinstance(sys.stdout, io.TextIOWrapper):
            # A diff holds the files' own characters and line ends, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        for rendered in rendering.files:
            print_edits(rendered.file, rendered.edits)
    elif args.in_place:
        write_in_place(rendering.files)
        for rendered in rendering.files:
            if rendered.edits:
                print(safe(f"{rendered.file.name}: changed"), file=sys.stderr)
    else:
        sys.stdout.buffer.writelines(as_stream(rendering.files))
