"""Run the admission webhook and the controller.

The Helm chart runs this in a cluster. With --url it runs outside one, and registers that address. With -g it
speaks to no cluster: it applies those grafts to the reviews that are posted to /mutate."""

import argparse
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from podgraft.cli.options.cluster import add_cluster_options, connection_of
from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.options.numbers import duration, duration_or_zero, whole_number
from podgraft.engine.classic.support import offline_support
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE, Facts
from podgraft.kube.errors import InputError
from podgraft.kube.syntax.names import bad_dns_label
from podgraft.kube.syntax.versions import parse_version
from podgraft.runtime.logs import LEVELS, configure_logs

if TYPE_CHECKING:
    from podgraft.server.registration.certificates import MountedCertificate
    from podgraft.server.service import Ports

EXAMPLES = """\
podgraft serve --url https://127.0.0.1:8443
podgraft serve -g grafts/ --tls-cert tls.crt --tls-key tls.key --port 8443"""

_DEFAULT_PORT = 8443
_LOOPBACK = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1"}
_SHORTEST_LIFETIME = 15


def configure(parser: argparse.ArgumentParser) -> None:
    listening = parser.add_argument_group("listening")
    listening.add_argument(
        "--url", type=_url, help="where the API server reaches this process, if not by a Service"
    )
    listening.add_argument(
        "--host", metavar="ADDRESS", help="default: all addresses, or --url's if that is loopback"
    )
    listening.add_argument(
        "--port", type=whole_number(0, 65535), metavar="N", help=f"default: --url's, or {_DEFAULT_PORT}"
    )
    listening.add_argument(
        "--metrics-port",
        type=whole_number(0, 65535),
        metavar="N",
        help="serve /metrics, /healthz and /readyz over HTTP",
    )
    listening.add_argument(
        "--drain",
        type=duration_or_zero,
        default=0,
        metavar="TIME",
        help="keep answering for this long after SIGTERM",
    )
    listening.add_argument("--log-level", choices=LEVELS, default="info")

    tls = parser.add_argument_group("certificates (podgraft makes its own unless it is given a pair)")
    tls.add_argument("--tls-cert", metavar="FILE", help="reloaded when it changes")
    tls.add_argument("--tls-key", metavar="FILE")
    tls.add_argument(
        "--tls-ca", metavar="FILE", help="what the API server should trust (default: --tls-cert)"
    )
    tls.add_argument(
        "--tls-lifetime", type=duration, default="2160h", metavar="TIME", help="of its own (default: 2160h)"
    )

    add_graft_options(parser, one_off=False)
    grafting = parser.add_argument_group("grafting")
    grafting.add_argument(
        "--exclude-namespace",
        dest="excluded",
        action="append",
        type=_namespace,
        metavar="NAME",
        help="never graft here; repeatable, and '' for none (default: kube-system)",
    )
    grafting.add_argument(
        "--helper-image", default=DEFAULT_HELPER_IMAGE, metavar="IMAGE", help="for classic sidecars"
    )
    grafting.add_argument("--kube-version", metavar="V", help="with -g, the cluster's version")

    installed = parser.add_argument_group("installation (not with -g)")
    installed.add_argument(
        "--name",
        dest="installation",
        type=_name,
        default="podgraft",
        metavar="NAME",
        help="of the Service, the Lease and the registration (default: podgraft)",
    )
    installed.add_argument(
        "--owner", metavar="CLUSTERROLE", help="what podgraft makes is deleted along with this"
    )
    installed.add_argument(
        "--webhook-timeout",
        type=whole_number(1, 30),
        default=5,
        metavar="SECONDS",
        help="default: %(default)s",
    )
    installed.add_argument(
        "--lease-duration",
        type=whole_number(3, 600),
        default=15,
        metavar="SECONDS",
        help="default: %(default)s",
    )
    installed.add_argument(
        "--max-rollouts",
        type=whole_number(1, 10000),
        default=3,
        metavar="N",
        help="how many workloads one graft may roll at once (default: %(default)s)",
    )
    installed.add_argument(
        "--evict-stuck-pods",
        action="store_true",
        help="evict a StatefulSet's pod that is unready with a graft that was taken back",
    )
    installed.add_argument(
        "--namespaced-cel",
        action="store_true",
        help="take CEL in namespaced Grafts too, though an expression can use up this process's memory",
    )
    installed.add_argument(
        "--read-secrets",
        action="store_true",
        help="check that Secrets exist, and let restartOnConfigChange follow them",
    )
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    from podgraft.server.registration.certificates import MountedCertificate
    from podgraft.server.service import Ports

    if bool(args.tls_cert) != bool(args.tls_key) or (args.tls_ca and not args.tls_cert):
        raise InputError("give --tls-cert and --tls-key together")
    configure_logs(args.log_level)
    mounted = MountedCertificate(args.tls_cert, args.tls_key, args.tls_ca) if args.tls_cert else None
    url = urlsplit(args.url or "")
    host = _LOOPBACK.get(url.hostname or "", "") if args.host is None else args.host
    port = (url.port or _DEFAULT_PORT) if args.port is None else args.port
    excluded = set(filter(None, ["kube-system"] if args.excluded is None else args.excluded))
    start = _serve_files if args.grafts else _serve_cluster
    start(args, mounted, Ports(host, port, args.metrics_port, args.drain), excluded)
    return 0


def _serve_files(
    args: argparse.Namespace, mounted: "MountedCertificate | None", ports: "Ports", excluded: set[str]
) -> None:
    from podgraft.engine.match import MatchInput, is_undecidable
    from podgraft.runtime.tasks import run_service
    from podgraft.server.service import serve_fixed
    from podgraft.server.state.static import View

    if args.url:
        raise InputError("--url takes its grafts from a cluster: leave out either it or -g")
    if mounted is None:
        raise InputError("-g needs --tls-cert and --tls-key: there is no cluster to keep a certificate in")
    grafts = load_grafts(args)
    for graft in grafts:
        if is_undecidable(graft, MatchInput("Pod", "any", "any", {}, {}, "linux", None)):
            raise InputError(
                f"{graft.id}: -g cannot see a namespace's labels or annotations: use match.namespaces"
            )
    support = offline_support(args.kube_version)
    facts = Facts(
        native_sidecars=support.native,
        sidecar_reason=support.reason,
        helper_image=args.helper_image,
        kube_version=None if args.kube_version is None else parse_version(args.kube_version),
    )
    view = View(grafts, facts, excluded, allow_unknown_fields=args.allow_unknown_fields)
    run_service(serve_fixed(view, mounted, ports))


def _serve_cluster(
    args: argparse.Namespace, mounted: "MountedCertificate | None", ports: "Ports", excluded: set[str]
) -> None:
    from datetime import timedelta

    from podgraft.cluster.client import Client
    from podgraft.runtime.logs import Log
    from podgraft.runtime.tasks import run_service
    from podgraft.server.registration.build import Endpoint
    from podgraft.server.service import Installation, serve_cluster
    from podgraft.server.state.watched import ClusterView

    if args.kube_version:
        raise InputError("--kube-version goes with -g: a cluster is asked for its own")
    if args.tls_lifetime < _SHORTEST_LIFETIME:
        raise InputError(f"--tls-lifetime must be {_SHORTEST_LIFETIME}s or more")
    if not args.url and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise InputError("outside a cluster, give --url (where the API server reaches this process), or -g")
    connection = connection_of(args)
    log = Log("podgraft.serve")
    log.info("connecting", context=connection.context, namespace=connection.namespace)
    # From outside, the context's namespace only holds the Lease and Secret, and is often the one to graft.
    if args.namespace or not args.url:
        excluded.add(connection.namespace)
    client = Client(
        connection, lambda text: log.debug("the API server warns", text=text), args.request_timeout
    )
    view = ClusterView(
        client,
        Facts(helper_image=args.helper_image),
        excluded,
        allow_unknown_fields=args.allow_unknown_fields,
        read_secrets=args.read_secrets,
        namespaced_cel=args.namespaced_cel,
    )
    endpoint = Endpoint(connection.namespace, args.installation, args.url, args.webhook_timeout)
    lifetime = timedelta(seconds=args.tls_lifetime)
    installation = Installation(
        args.installation,
        args.owner,
        endpoint,
        lifetime,
        args.lease_duration,
        args.max_rollouts,
        args.evict_stuck_pods,
    )
    run_service(serve_cluster(client, view, mounted, ports, installation))


def _url(text: str) -> str:
    try:
        url = urlsplit(text)
        usable = url.scheme == "https" and url.hostname and url.port != 0 and text.isascii()
    except ValueError:
        usable = False
    if not usable or url.username or url.query or url.fragment or url.path.strip("/") not in ("", "mutate"):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address such as https://192.0.2.7:8443")
    return f"https://{url.netloc}"


def _name(text: str) -> str:
    if reason := bad_dns_label(text):
        raise argparse.ArgumentTypeError(reason)
    return text


def _namespace(text: str) -> str:
    return text and _name(text)
