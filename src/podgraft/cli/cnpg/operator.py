"""Graft database pods for the CloudNativePG operator. It needs the extra `cnpg`."""

import argparse
from datetime import timedelta

from podgraft.cli.cnpg.options import require_extra
from podgraft.cli.options.cluster import add_cluster_options, connect
from podgraft.cli.options.numbers import duration
from podgraft.runtime.logs import LEVELS, configure_logs

EXAMPLES = "podgraft cnpg operator -n cnpg-system --sidecar-image example.com/podgraft-sidecar:1"


def configure(parser: argparse.ArgumentParser) -> None:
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
    add("--namespaced-cel", action="store_true", help="take CEL in namespaced Grafts too, as `serve` can")
    add("--log-level", choices=LEVELS, default="info")
    add_cluster_options(parser)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def run(args: argparse.Namespace) -> int:
    require_extra()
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
        namespaced_cel=args.namespaced_cel,
    )
    configure_logs(args.log_level)
    run_service(serve(connect(args, announce=False), options))
    return 0
