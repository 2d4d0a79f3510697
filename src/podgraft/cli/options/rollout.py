"""The flags with which `apply`, `remove`, `restart` and `hook` choose workloads and pace their rollouts."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from podgraft.cli.options.cluster import selector_of
from podgraft.cli.options.numbers import duration, duration_or_zero, whole_number
from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.rollout import CanarySize, OnFailure, RolloutSpec, parse_canary
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE
from podgraft.kube.errors import InputError

if TYPE_CHECKING:
    from podgraft.live.apply.options import ApplyOptions, Selection

_MOST_AT_ONCE = 100


def add_targets(parser: argparse.ArgumentParser, without: str) -> None:
    text = f"workloads, such as deploy/web or ds/agent (default: {without})"
    parser.add_argument("targets", metavar="KIND/NAME", nargs="*", help=text)


def add_apply_options(parser: argparse.ArgumentParser) -> None:
    """The flags of `apply` that `remove` lacks."""
    parser.add_argument("--all", action="store_true", help="let a graft with no `match` reach every workload")
    parser.add_argument(
        "--force",
        action="store_true",
        help="write despite a missing object, the namespace's limits, or breaks-next-deploy",
    )
    parser.add_argument(
        "--helper-image",
        metavar="IMAGE",
        default=DEFAULT_HELPER_IMAGE,
        help="for classic sidecars: an image with a static /bin/busybox (default: %(default)s)",
    )


def add_rollout_options(parser: argparse.ArgumentParser, *, dry_run: bool = True) -> None:
    group = parser.add_argument_group("rollout")
    if dry_run:
        group.add_argument("--dry-run", action="store_true", help="ask the server, and show the diff")
    group.add_argument("--no-wait", action="store_true", help="write, and do not wait for the pods")
    group.add_argument("--timeout", type=duration, metavar="TIME", help="for each workload (default: 5m)")
    group.add_argument(
        "--parallel",
        type=whole_number(1, _MOST_AT_ONCE),
        metavar="N",
        help="workloads that roll at a time (default: 3)",
    )
    group.add_argument(
        "--canary",
        type=_canary,
        metavar="N",
        help="how many workloads, or what percentage, go first and alone (default: the graft's, or 0)",
    )
    group.add_argument(
        "--soak",
        type=duration_or_zero,
        metavar="TIME",
        help="how long new pods must stay well (default: the graft's, or 30s for a canary and else 3s)",
    )
    reaction = group.add_mutually_exclusive_group()
    reaction.add_argument(
        "--on-failure",
        # A graft spells it `Rollback`.
        type=str.lower,
        choices=[choice.lower() for choice in OnFailure],
        help="when a workload fails with the change (default: the graft's, or halt)",
    )
    reaction.add_argument("--keep-going", action="store_true", help="the same as --on-failure=continue")
    group.add_argument(
        "--restart-stale", action="store_true", help="evict the old pods of an OnDelete workload, one by one"
    )


def _canary(text: str) -> CanarySize:
    if (size := parse_canary(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor a percentage such as 10%")
    return size


def selection_of(args: argparse.Namespace, grafts: Sequence[Graft]) -> "Selection":
    from podgraft.live.apply.options import Selection
    from podgraft.live.targets import parse_wanted

    selection = Selection(
        named=parse_wanted(args.targets),
        namespace=args.namespace,
        all_namespaces=args.all_namespaces,
        selector=selector_of(args),
        everything=getattr(args, "all", False),
    )
    selection.check(grafts)
    return selection


def options_of(args: argparse.Namespace) -> "ApplyOptions":
    from podgraft.live.apply.options import DEFAULT_TIMEOUT, ApplyOptions

    if args.restart_stale and args.no_wait:
        raise InputError("--restart-stale waits for each new pod, so it cannot go with --no-wait")
    if args.no_wait and (args.canary or args.soak or args.on_failure in ("halt", "rollback")):
        raise InputError("--canary, --soak and --on-failure need the wait, so they cannot go with --no-wait")
    reaction = "continue" if args.keep_going else args.on_failure
    on_failure = OnFailure(reaction.title()) if reaction else None
    dry_run = getattr(args, "dry_run", False)
    return ApplyOptions(
        dry_run=dry_run,
        wait=not (args.no_wait or dry_run),
        timeout=args.timeout or DEFAULT_TIMEOUT,
        parallel=args.parallel,
        rollout=RolloutSpec(canary=args.canary, soak=args.soak, on_failure=on_failure),
        restart_stale=args.restart_stale,
        force=getattr(args, "force", False),
        helper_image=getattr(args, "helper_image", DEFAULT_HELPER_IMAGE),
    )
