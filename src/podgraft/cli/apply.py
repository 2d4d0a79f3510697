"""Graft live workloads, and wait until the pods prove that they have the change.

A workload that has it already is not written to, so running this again is safe.
"""

import argparse
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from podgraft.cli.options.cluster import add_cluster_options, connect, fixes_for_same_cluster, print_context
from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.options.rollout import (
    add_apply_options,
    add_rollout_options,
    add_targets,
    options_of,
    selection_of,
)
from podgraft.cli.output.progress import Progress
from podgraft.cli.output.report import add_output_option
from podgraft.engine.graft.model import Graft

if TYPE_CHECKING:
    from podgraft.cluster.client import Client

EXAMPLES = """\
podgraft apply deploy/web --env LOG_LEVEL=debug
podgraft apply -n storage ds/csi-plugin --toleration node-role.kubernetes.io/control-plane:NoSchedule
podgraft apply -g graft.yaml -A --dry-run"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser, "all that the grafts match")
    add_graft_options(parser)
    add_apply_options(parser)
    add_output_option(parser)
    add_rollout_options(parser)
    add_cluster_options(parser, selection=True)


def run(args: argparse.Namespace) -> int:
    return change_workloads(args, load_grafts(args))


def change_workloads(
    args: argparse.Namespace, grafts: Sequence[Graft] = (), retract: Sequence[str] = ()
) -> int:
    """Apply the grafts, or take back those named in `retract`. Gives the exit status."""
    from podgraft.live.apply.options import ApplyRequest, locate
    from podgraft.live.apply.run import Run

    selection, options = selection_of(args, grafts), options_of(args)
    client = connect(args, announce=False)
    scope, located = locate(selection, grafts, client.namespace)
    print_context(client, scope.namespaces)
    request = ApplyRequest(scope=scope, grafts=located, retract=tuple(retract), options=options)
    return run_with_progress(args, client, lambda progress: Run(client, request, progress).carry_out())


def run_with_progress(
    args: argparse.Namespace, client: "Client", work: Callable[[Progress], Awaitable[None]]
) -> int:
    """Carry out a run, print it as it goes, and give the exit status."""
    import asyncio
    import signal
    from contextlib import suppress

    progress = Progress(as_json=args.output == "json", dry_run=getattr(args, "dry_run", False))

    async def main() -> int:
        async with client:
            run = asyncio.ensure_future(work(progress))
            # As a container's first process, we would otherwise not even notice the signal.
            with suppress(NotImplementedError, RuntimeError):
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, run.cancel)
            await run
        return int(progress.failed)

    try:
        with fixes_for_same_cluster(args):
            return asyncio.run(main())
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    finally:
        # Also after an error: what was changed by then must be reported.
        progress.close()
