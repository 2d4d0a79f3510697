"""Roll the workloads whose pods lack a stored graft, and wait until the new pods prove that they have it.

It follows the graft's `rollout`, and halts when a workload fails. One whose pods
have the graft is left alone, so running this again is safe.
"""

import argparse

from podgraft.cli.apply import run_with_progress
from podgraft.cli.options.cluster import add_cluster_options, connect
from podgraft.cli.options.rollout import add_rollout_options, add_targets, options_of, selection_of
from podgraft.cli.output.report import add_output_option
from podgraft.kube.errors import InputError

EXAMPLES = """\
podgraft restart proxy
podgraft restart proxy deploy/web
podgraft restart clustergraft/tracer -A --dry-run"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graft", metavar="GRAFT", help="NAME, graft/NAME or clustergraft/NAME")
    add_targets(parser, "all whose pods lack it")
    add_output_option(parser)
    add_rollout_options(parser)
    add_cluster_options(parser, selection=True)


def run(args: argparse.Namespace) -> int:
    from podgraft.live.apply.options import locate
    from podgraft.live.restart.run import Restart
    from podgraft.live.status.report import names_meant

    if args.on_failure == "rollback":
        raise InputError("a restart cannot be rolled back: the old pods are gone. Use halt or continue")
    wanted, selection, options = names_meant(args.graft), selection_of(args, ()), options_of(args)
    client = connect(args)
    scope, _ = locate(selection, (), client.namespace)
    return run_with_progress(
        args, client, lambda progress: Restart(client, wanted, scope, options, progress).carry_out()
    )
