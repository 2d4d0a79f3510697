"""Arguments and checks that several subcommands of `podgraft cnpg` share."""

import argparse
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from podgraft.cli.options.cluster import add_cluster_options
from podgraft.cli.options.numbers import duration
from podgraft.cli.output.report import add_output_option
from podgraft.kube.errors import InputError


def require_extra() -> None:
    if not (find_spec("grpc") and find_spec("boto3")):
        raise InputError("the CloudNativePG plugin needs the extra cnpg: pip install '.[cnpg]' in a clone")


def add_target_time_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--target-time", type=_time, metavar="TIME", help=f"{meaning}; UTC unless it has a zone"
    )


def _time(text: str) -> datetime:
    from podgraft.cnpg.sidecar.recovery.route import parse_time

    try:
        return parse_time(text)
    except InputError:
        raise argparse.ArgumentTypeError(
            f"{text[:80]!r} is not a time like '2026-01-31 14:00:00+00'"
        ) from None


def add_store_options(parser: argparse.ArgumentParser) -> None:
    """Those of `status` and `verify`: a Cluster, or a file and a server name."""
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "cluster", metavar="CLUSTER", nargs="?", help="a Cluster that archives through the plugin"
    )
    which.add_argument(
        "--archive", type=Path, metavar="FILE", help="an Archive manifest, perhaps with its Secrets"
    )
    parser.add_argument("--server-name", metavar="NAME", help="with --archive: the Cluster's directory")
    parser.add_argument(
        "--timeout",
        type=duration,
        default="10m",
        metavar="TIME",
        help="for the sidecar (default: %(default)s)",
    )
    add_output_option(parser)
    add_cluster_options(parser)
