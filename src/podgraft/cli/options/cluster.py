"""kubectl's flags for choosing a cluster, shared by every command that talks to one."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from podgraft.cli.options.numbers import duration
from podgraft.cli.output.terminal import paint, safe
from podgraft.kube.commands import with_cluster_flags
from podgraft.kube.errors import InputError

if TYPE_CHECKING:
    from podgraft.cluster.client import Client
    from podgraft.cluster.kubeconfig import Connection


def add_cluster_options(parser: argparse.ArgumentParser, *, selection: bool = False) -> None:
    """`selection` adds -A and -l."""
    group = parser.add_argument_group("cluster")
    group.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, then ~/.kube/config")
    group.add_argument("--context", metavar="NAME", help="default: the current context")
    add_scope_options(group, "the context's namespace", selection=selection)
    group.add_argument("--as", dest="as_user", metavar="USER", help="act as this user")
    group.add_argument(
        "--as-group", dest="as_groups", metavar="GROUP", action="append", default=[], help="and in this group"
    )
    group.add_argument(
        "--request-timeout",
        type=duration,
        default=30.0,
        metavar="TIME",
        help="for one request (default: 30s)",
    )


def add_scope_options(group: "argparse._ArgumentGroup", usual: str, *, selection: bool) -> None:
    scope = group.add_mutually_exclusive_group()
    scope.add_argument("-n", "--namespace", metavar="NAME", help=f"default: {usual}")
    if selection:
        scope.add_argument("-A", "--all-namespaces", action="store_true", help="look in every namespace")
        group.add_argument("-l", "--selector", metavar="LABELS", help="only workloads that have these labels")


def selector_of(args: argparse.Namespace) -> str:
    """The value of -l, or nothing if it was left out."""
    if args.selector is not None and not args.selector.strip():
        # Most likely a shell variable that was not set.
        raise InputError("-l is empty, which would choose every workload")
    return args.selector or ""


def connection_of(args: argparse.Namespace) -> "Connection":
    from podgraft.cluster.kubeconfig import load_connection

    return load_connection(
        args.kubeconfig,
        args.context,
        namespace=args.namespace,
        as_user=args.as_user,
        as_groups=args.as_groups,
    )


def connect(args: argparse.Namespace, *, announce: bool = True) -> "Client":
    """A client for the chosen cluster. It says which, since a wrong context is the commonest mistake."""
    from podgraft.cluster.client import Client

    told: set[str] = set()

    def warn(text: str) -> None:
        if text not in told:
            told.add(text)
            print(f"the API server warns: {safe(text)}", file=sys.stderr)

    client = Client(connection_of(args), warn, args.request_timeout)
    if announce:
        print_context(client, [None if getattr(args, "all_namespaces", False) else client.namespace])
    return client


def fixes_for_same_cluster(args: argparse.Namespace) -> AbstractContextManager[None]:
    """Commands in the fixes that are built inside the block repeat `--kubeconfig` and `--context`."""
    chosen = {"--kubeconfig": args.kubeconfig, "--context": args.context}
    return with_cluster_flags([word for flag, value in chosen.items() if value for word in (flag, value)])


def print_context(client: "Client", namespaces: Sequence[str | None]) -> None:
    """Say which cluster and namespace are in use. None stands for all namespaces."""
    connection, names = client.connection, ", ".join(map(str, namespaces))
    scope = "all namespaces" if None in namespaces else f"namespace{'s' * (len(namespaces) > 1)} {names}"
    user = f", as {connection.user.as_user}" if connection.user.as_user else ""
    print(paint(safe(f"context {connection.context}, {scope}{user}"), "dim", sys.stderr), file=sys.stderr)
