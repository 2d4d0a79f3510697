"""Take back what `apply` changed for a graft, and wait for the pods.

It goes by the record on each workload, so the graft's file is not needed.
A field that someone has changed since stays as it is.
"""

import argparse

from podgraft.cli.apply import change_workloads
from podgraft.cli.options.cluster import add_cluster_options
from podgraft.cli.options.rollout import add_rollout_options, add_targets
from podgraft.cli.output.report import add_output_option
from podgraft.kube.errors import InputError
from podgraft.kube.syntax.names import bad_subdomain

EXAMPLES = """\
podgraft remove env-log-level deploy/web
podgraft remove log-shipper,proxy -A --dry-run"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "graft", metavar="GRAFT_NAME", help="the graft's metadata.name, or several with commas"
    )
    add_targets(parser, "all that have the graft")
    add_output_option(parser)
    add_rollout_options(parser)
    add_cluster_options(parser, selection=True)


def run(args: argparse.Namespace) -> int:
    names = list(dict.fromkeys(name.strip() for name in args.graft.split(",")))
    if problem := next(filter(None, map(bad_subdomain, names)), None):
        raise InputError(f"the first argument is the graft's name, and {problem}")
    return change_workloads(args, retract=names)
