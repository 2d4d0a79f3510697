"""Check that each backup's files and the WAL after it are all there.

It goes by a listing of the store. With --target-time it also reads the newest WAL, and
says which backup a recovery would take, or why it would fail. Exit status 1 means an
error or a warning. `podgraft cnpg drill` goes further, and really recovers.
"""

import argparse

from podgraft.cli.cnpg.options import add_store_options, add_target_time_option

EXAMPLES = """\
podgraft cnpg verify pg
podgraft cnpg verify pg --target-time '2026-01-31 14:00:00+00'
podgraft cnpg verify --archive archive.yaml --server-name pg -o json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_time_option(parser, "say how a recovery to this time would go")
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    from podgraft.cli.cnpg.inspection import inspect_and_print
    from podgraft.cli.cnpg.report_output import verify_lines

    return inspect_and_print(args, args.target_time, verify_lines)
