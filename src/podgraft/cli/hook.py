"""Print a Job that runs `apply` in the cluster, with its ServiceAccount and the least Role that works.

This talks to no cluster. Commit the output beside the application whose workloads it grafts.
"""

import argparse
import sys

from podgraft.cli.options.cluster import add_scope_options
from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.options.rollout import (
    add_apply_options,
    add_rollout_options,
    add_targets,
    options_of,
    selection_of,
)
from podgraft.kube.errors import InputError
from podgraft.kube.other_kinds import is_other_kind
from podgraft.kube.syntax.names import bad_dns_label, bad_subdomain

EXAMPLES = """\
podgraft hook -n shop deploy/web --env LOG_LEVEL=debug --image example.com/podgraft:1 --for argocd
podgraft hook -g graft.yaml --image example.com/podgraft:1 --for argocd --phase Sync --wave 2
podgraft hook -g graft.yaml --image example.com/podgraft:1 --for helm > templates/podgraft.yaml"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser, "all that the grafts match")
    group = parser.add_argument_group("the Job")
    group.add_argument("--image", required=True, help="podgraft's image, as the cluster can pull it")
    group.add_argument(
        "--for",
        dest="runner",
        choices=("argocd", "helm", "plain"),
        default="plain",
        help="an Argo CD hook, a template for a chart, or a Job for kubectl (default: plain)",
    )
    group.add_argument(
        "--phase",
        choices=("PostSync", "Sync"),
        help="for argocd: Sync if the pods need the graft to become healthy (default: PostSync)",
    )
    group.add_argument(
        "--wave", type=int, metavar="N", help="for argocd: the sync wave. With Sync, that of the workloads"
    )
    group.add_argument("--job-namespace", metavar="NAME", help="where it runs (default: with its targets)")
    group.add_argument(
        "--pull-secret", dest="pull_secrets", metavar="NAME", action="append", default=[], help="for --image"
    )
    add_graft_options(parser)
    add_apply_options(parser)
    add_rollout_options(parser, dry_run=False)
    add_scope_options(parser.add_argument_group("targets"), "where the Job is installed", selection=True)


def run(args: argparse.Namespace) -> int:
    from podgraft.live.apply.hook import HookJob, Runner, SyncPhase, hook_text

    if args.runner != Runner.ARGOCD and (args.phase or args.wave is not None):
        raise InputError("--phase and --wave need --for argocd")
    if args.wave is not None and abs(args.wave) >= 2**31:
        raise InputError(f"--wave {args.wave} does not fit in 32 bits")
    if args.image.split() != [args.image] or not args.image.isprintable():
        raise InputError(f"--image {args.image!r} is not the name of an image")
    if args.job_namespace is not None and (problem := bad_dns_label(args.job_namespace)):
        raise InputError(f"--job-namespace {problem}")
    for problem in filter(None, map(bad_subdomain, args.pull_secrets)):
        raise InputError(f"--pull-secret {problem}")
    grafts = load_grafts(args)
    hook = HookJob(
        grafts=grafts,
        selection=selection_of(args, grafts),
        options=options_of(args),
        image=args.image,
        runner=Runner(args.runner),
        job_namespace=args.job_namespace,
        pull_secrets=args.pull_secrets,
        allow_unknown_fields=args.allow_unknown_fields,
        phase=SyncPhase(args.phase or SyncPhase.POST_SYNC),
        wave=args.wave,
    )
    others = [kind for graft in grafts for kind in graft.match.kinds if is_other_kind(kind)]
    others += [
        f"{r.kind}.{r.group}" for wanted in hook.selection.named for r in wanted.resources if not r.plural
    ]
    if others:
        raise InputError(f"hook cannot write a Role for {others[0]}: use apply or render for that kind")
    sys.stdout.buffer.write(hook_text(hook).encode())
    return 0
