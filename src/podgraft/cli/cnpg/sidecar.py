"""Archive WAL, back up and restore, in a database pod. It needs the extra `cnpg`."""

import argparse
from pathlib import Path

import msgspec

from podgraft.cli.cnpg.options import add_target_time_option, require_extra
from podgraft.cnpg import SOCKET_PATH

EXAMPLES = "podgraft cnpg sidecar --socket /tmp/plugins/cnpg.podgraft.dev --archive archive.yaml"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--socket", type=Path, default=SOCKET_PATH, metavar="PATH", help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--archive", type=Path, metavar="FILE", help="an Archive manifest, to run with no cluster"
    )
    mode.add_argument("--probe", action="store_true", help="only exit 0 if a sidecar serves at the socket")
    mode.add_argument(
        "--report", action="store_true", help="only inspect the pod's store, for `status` and `verify`"
    )
    add_target_time_option(parser, "with --report: as for `verify`")


def run(args: argparse.Namespace) -> int:
    if args.probe:
        from podgraft.cnpg.sidecar.probe import probe

        return probe(args.socket)
    require_extra()
    if args.report:
        from podgraft.cnpg.sidecar.standalone import inspect_in_pod

        print(msgspec.json.encode(inspect_in_pod(args.target_time)).decode())
    else:
        from podgraft.cnpg.sidecar.server import serve

        serve(args.socket, args.archive)
    return 0
