"""Graft live workloads, and wait until the pods prove that they have the change.

A workload that has it already is not written to, so running this again is safe.
"""

import argparse

from podgraft.cli.options.cluster import add_cluster_options
from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.options.rollout import add_apply_options, add_rollout_options, add_targets, change_workloads
from podgraft.cli.output.report import add_output_option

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
