"""Show a Cluster's backups, timelines, recovery window and archiving.

It reads the store itself, through the Cluster's sidecar. If the Cluster is gone,
give the Archive as a file. Exit status 1 means an error or a warning.
"""

import argparse

from podgraft.cli.cnpg.options import add_store_options

EXAMPLES = """\
podgraft cnpg status pg
podgraft cnpg status -n shop pg -o json
podgraft cnpg status --archive archive.yaml --server-name pg"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    from podgraft.cli.cnpg.inspection import inspect_and_print
    from podgraft.cli.cnpg.report_output import status_lines

    return inspect_and_print(args, None, status_lines)
