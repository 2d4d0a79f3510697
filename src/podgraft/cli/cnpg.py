"""Run the CloudNativePG plugin cnpg.podgraft.dev. It needs the extra `cnpg`."""

import argparse
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from podgraft.cli.cluster_options import add_cluster_options, connect, duration
from podgraft.cli.main import epilog
from podgraft.cnpg import SOCKET_PATH
from podgraft.kube.errors import InputError
from podgraft.runtime.logs import LEVELS, configure_logs

_OPERATOR_EXAMPLES = "podgraft cnpg operator -n cnpg-system --sidecar-image example.com/podgraft-sidecar:1"
_SIDECAR_EXAMPLES = "podgraft cnpg sidecar --socket /tmp/plugins/cnpg.podgraft.dev --archive archive.yaml"
EXAMPLES = f"{_OPERATOR_EXAMPLES}\n{_SIDECAR_EXAMPLES}"


def configure(parser: argparse.ArgumentParser) -> None:
    halves = parser.add_subparsers(title="commands", dest="half", metavar="COMMAND", required=True)
    for name, summary, examples, add_options in (
        ("operator", "graft database pods for the operator", _OPERATOR_EXAMPLES, _operator_options),
        (
            "sidecar",
            "archive WAL, back up and restore, in a database pod",
            _SIDECAR_EXAMPLES,
            _sidecar_options,
        ),
    ):
        half = halves.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog(examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_options(half)


def _operator_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sidecar-image", metavar="IMAGE", required=True, help="built from the Dockerfile's sidecar target")
    add("--helper-image", metavar="IMAGE", help="any image with a static /bin/busybox, for classic sidecars")
    add(
        "--service",
        metavar="NAME",
        default="podgraft-cnpg",
        help="the plugin's Service; its certificate is kept in the Secret NAME-tls (default: %(default)s)",
    )
    add("--owner", metavar="CLUSTERROLE", help="the Secret is deleted together with this ClusterRole")
    add("--tls-lifetime", type=duration, default="2160h", metavar="TIME", help="default: %(default)s")
    add("--host", default="", help="the address to listen on (default: all)")
    add("--port", type=_port, default=9090, help="for gRPC (default: %(default)s)")
    add("--metrics-port", type=_port, default=8080, metavar="PORT", help="and probes (default: %(default)s)")
    add(
        "--shutdown-delay",
        type=duration,
        default=0,
        metavar="TIME",
        help="go on serving so long after SIGTERM",
    )
    add("--log-level", choices=LEVELS, default="info")
    add_cluster_options(parser)


def _sidecar_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--socket", type=Path, default=SOCKET_PATH, metavar="PATH", help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--archive", type=Path, metavar="FILE", help="an Archive manifest, to run with no cluster"
    )
    mode.add_argument("--probe", action="store_true", help="only exit 0 if a sidecar serves at the socket")


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def run(args: argparse.Namespace) -> int:
    if args.half == "sidecar" and args.probe:
        from podgraft.cnpg.sidecar.probe import probe

        return probe(args.socket)
    if not (find_spec("grpc") and find_spec("boto3")):
        raise InputError("the CloudNativePG plugin needs the extra cnpg: pip install '.[cnpg]' in a clone")
    if args.half == "sidecar":
        from podgraft.cnpg.sidecar.server import serve

        serve(args.socket, args.archive)
    else:
        _run_operator(args)
    return 0


def _run_operator(args: argparse.Namespace) -> None:
    from podgraft.cnpg.operator.hooks import Images
    from podgraft.cnpg.operator.server import OperatorOptions, serve
    from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE
    from podgraft.runtime.tasks import run_service

    options = OperatorOptions(
        service=args.service,
        images=Images(args.sidecar_image, args.helper_image or DEFAULT_HELPER_IMAGE),
        host=args.host,
        port=args.port,
        metrics_port=args.metrics_port,
        certificate_lifetime=timedelta(seconds=args.tls_lifetime),
        owner=args.owner,
        shutdown_delay=args.shutdown_delay,
    )
    configure_logs(args.log_level)
    run_service(serve(connect(args, announce=False), options))
