"""Prove that a Cluster can be recovered, by recovering it into a scratch Cluster.

The scratch Cluster cannot write to the archive. It needs as much storage as one
instance, and is deleted afterwards, also after Ctrl-C. Exit status 1 means that the
recovery or the query failed.
"""

import argparse
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from podgraft.cli.cnpg.options import add_target_time_option
from podgraft.cli.options.cluster import add_cluster_options, connect, fixes_for_same_cluster
from podgraft.cli.options.numbers import duration
from podgraft.cli.output.report import add_output_option, has_problems, print_findings, print_json
from podgraft.cli.output.terminal import safe
from podgraft.kube.findings import Action, Result
from podgraft.kube.objects import display_name

if TYPE_CHECKING:
    from podgraft.cnpg.admin.drill import Drill

EXAMPLES = """\
podgraft cnpg drill pg
podgraft cnpg drill pg --sql 'select * from orders order by id desc limit 3'
podgraft cnpg drill -n shop pg --target-time '2026-01-31 14:00:00+00' --keep"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cluster", metavar="CLUSTER", help="a Cluster that archives through the plugin")
    add_target_time_option(parser, "recover to this time, not to the end of the archive")
    add("--sql", metavar="QUERY", help="run this in the recovered database (default: list the databases)")
    add("--database", metavar="NAME", help="for the query (default: the Cluster's application database)")
    add("--keep", action="store_true", help="do not delete the scratch Cluster")
    add("--timeout", type=duration, default="6h", metavar="TIME", help="give up after (default: %(default)s)")
    add_output_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    with fixes_for_same_cluster(args):
        subject, drill, interruption = asyncio.run(_drill(args))
    if args.output == "json":
        details = {
            "scratchCluster": drill.scratch and drill.scratch["metadata"]["name"],
            "recoverySeconds": drill.recovery_seconds,
            "output": drill.output,
            "deleted": drill.deleted,
            "interrupted": bool(interruption),
        }
        print_json([Result(subject, Action.UNCHANGED)], drill.findings, drill=details)
    else:
        if drill.recovery_seconds is not None:
            print(f"{safe(subject)} recovered in {drill.recovery_seconds:.0f} s")
        if drill.output:
            print(safe(drill.output.rstrip(), lines=True))
        print_findings(drill.findings, sys.stdout)
    return 128 + interruption if interruption else int(has_problems(drill.findings))


async def _drill(args: argparse.Namespace) -> tuple[str, "Drill", int]:
    """The Cluster's name, the drill, and the signal that interrupted it or 0."""
    import asyncio
    import signal

    from podgraft.cnpg.admin.drill import DEFAULT_QUERY, Drill, DrillOptions
    from podgraft.cnpg.admin.evidence import read_cluster

    options = DrillOptions(
        args.target_time, args.sql or DEFAULT_QUERY, args.database, args.keep, args.timeout
    )
    received: list[int] = []
    async with connect(args) as client:
        cluster = await read_cluster(client, args.cluster)
        drill, loop = Drill(client, cluster, options, _say), asyncio.get_running_loop()

        def interrupt(number: int, _: object) -> None:
            received.append(number)
            if not loop.is_closed():
                loop.call_soon_threadsafe(drill.interrupt)

        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, interrupt)
        # Unless this runs under nohup.
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            signal.signal(signal.SIGHUP, interrupt)
        await drill.run()
    return display_name(cluster), drill, received[0] if received else 0


def _say(text: str) -> None:
    # The terminal may be gone, and that must not stop the cleaning up.
    with suppress(OSError):
        print(safe(text), file=sys.stderr, flush=True)
