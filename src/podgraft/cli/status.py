"""Show which workloads have each graft, the worst first, with the cause beside those that do not.

It covers what `apply` delivered, which needs no server, and the stored Grafts and
ClusterGrafts. With -g it previews what `serve` would do with grafts that are not
stored yet. It changes nothing. Exit status 1 means that not all are current.
"""

import argparse
import sys
from contextlib import closing, nullcontext

from podgraft.cli.options.cluster import (
    add_cluster_options,
    connect,
    fixes_for_same_cluster,
    print_context,
    selector_of,
)
from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.output.report import add_output_option
from podgraft.engine.graft.model import Source
from podgraft.kube.findings import has_errors

EXAMPLES = """\
podgraft status
podgraft status proxy -A -o wide
podgraft status -g graft.yaml -n shop"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "graft", metavar="GRAFT", nargs="?", help="NAME, graft/NAME or clustergraft/NAME (default: all)"
    )
    add_graft_options(parser, one_off=False)
    add_output_option(parser, "wide")
    add_cluster_options(parser, selection=True)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from podgraft.cli.output.progress_line import ProgressLine
    from podgraft.cli.output.status import print_status_json, print_table
    from podgraft.diagnose.wording import whole_lists
    from podgraft.live.apply.options import Selection, locate
    from podgraft.live.status.report import StatusReport, names_meant, read_status

    selector = selector_of(args)
    wanted = set() if args.graft is None else names_meant(args.graft)
    grafts = load_grafts(args, source=Source.CONTROLLER, required=False)
    selection = Selection(namespace=args.namespace, all_namespaces=args.all_namespaces, everything=True)
    selection.check(grafts)
    client = connect(args, announce=False)
    scope, previews = locate(selection, grafts, client.namespace)
    namespace = scope.namespaces[0] if len(scope.namespaces) == 1 else None
    print_context(client, [namespace])

    async def read() -> StatusReport:
        async with client:
            with closing(ProgressLine()) as progress:
                return await read_status(client, namespace, selector, wanted, previews, progress.show)

    with fixes_for_same_cluster(args), whole_lists() if args.output == "json" else nullcontext():
        report = asyncio.run(read())
    if args.output == "json":
        print_status_json(report)
    else:
        print_table(report, sys.stdout, wide=args.output == "wide", with_namespaces=namespace is None)
    return int(has_errors(report.findings) or any(status.cause for status in report.statuses))
