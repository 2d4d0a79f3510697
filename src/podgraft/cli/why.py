"""Name the reason a change did not reach the pods.

It follows the change from your file to the running container, marks the step
where it stopped, and gives the command that mends it. It works on any workload
and changes nothing. With no KIND/NAME it checks every workload, and groups
those that share a cause. Exit status 1 means an error or a warning.
"""

import argparse
import sys
from contextlib import closing
from typing import TYPE_CHECKING

from podgraft.cli.options.cluster import add_cluster_options, connect, fixes_for_same_cluster, selector_of
from podgraft.cli.output.progress_line import ProgressLine
from podgraft.cli.output.report import add_output_option, has_problems, print_json
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Finding, Result
from podgraft.kube.objects import VIEW_PATH, display_name, pod_template, template_path
from podgraft.kube.syntax.names import bad_env_name

if TYPE_CHECKING:
    from podgraft.cnpg.admin.archiving_rules import ArchivingEvidence
    from podgraft.diagnose.why.inputs import Question, WhyInputs
    from podgraft.live.targets import Named

EXAMPLES = """\
podgraft why deploy/web
podgraft why deploy/web LOG_LEVEL -f web.yaml --exec
podgraft why -n longhorn-system ds/longhorn-csi-plugin
podgraft why pod/db-1
podgraft why cluster/db
podgraft why -A
podgraft why -n shop --env LOG_LEVEL"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="KIND/NAME", nargs="?", help="a workload or a pod (default: every workload)"
    )
    parser.add_argument("variable", metavar="VARIABLE", nargs="?", help="follow this environment variable")
    parser.add_argument("--env", metavar="NAME", help="the same; with no KIND/NAME, show who has which value")
    parser.add_argument(
        "-f",
        "--filename",
        dest="files",
        metavar="FILE",
        action="append",
        help="the manifests that you applied: a file, a directory or - (repeatable)",
    )
    parser.add_argument(
        "-c", "--container", metavar="NAME", default="", help="default: the one that kubectl logs picks"
    )
    parser.add_argument(
        "--exec",
        dest="look_inside",
        action="store_true",
        help="also read the running container, by running cat in it",
    )
    add_output_option(parser)
    add_cluster_options(parser, selection=True)


def run(args: argparse.Namespace) -> int:
    with fixes_for_same_cluster(args):
        return _run_for_all(args) if args.target is None else _run_for_one(args)


def _question(args: argparse.Namespace) -> "Question":
    from podgraft.diagnose.why.inputs import Question
    from podgraft.diagnose.why.user_files import written_objects
    from podgraft.manifests.documents import read_objects

    if args.variable is not None and args.env is not None:
        raise InputError("name one variable: as VARIABLE or with --env")
    variable = args.env if args.variable is None else args.variable
    if variable is not None and bad_env_name(variable):
        # What follows `=` may well be a password.
        raise InputError("the variable must be a name alone, in printable ASCII and with no =VALUE")
    if args.target is None and (args.files or args.look_inside):
        raise InputError("-f and --exec are about one workload: name it as KIND/NAME")
    if args.target is not None and (args.all_namespaces or args.selector):
        raise InputError("-A and -l pick among all workloads: leave them out, or leave out KIND/NAME")
    return Question(
        variable=variable or "",
        container=args.container,
        written=written_objects(read_objects(args.files)) if args.files else None,
        look_inside=args.look_inside,
        is_sweep=args.target is None,
    )


def _run_for_all(args: argparse.Namespace) -> int:
    import asyncio

    from podgraft.cli.output.why_sweep import print_sweep, print_sweep_json
    from podgraft.diagnose.why.sweep import sweep
    from podgraft.live.snapshot import SnapshotReader
    from podgraft.live.why.stored_grafts import sweep_grafts

    question, selector, progress = _question(args), selector_of(args), ProgressLine()

    async def read() -> tuple[SnapshotReader, dict[str, list[Finding]], list[Finding]]:
        async with connect(args) as client:
            namespace = None if args.all_namespaces else client.namespace
            reader = SnapshotReader(client, namespace, lambda done: progress.show(f"read {done:,} objects"))
            await reader.read_all()
            if selector:
                await reader.select(selector)
            return reader, *await sweep_grafts(client, namespace, reader.snapshot, question, progress.show)

    def show_checked(done: int, total: int) -> None:
        progress.show(f"checked {done:,} of {total:,} workloads")

    with closing(progress):
        reader, graft_findings, unchecked = asyncio.run(read())
        found = sweep(reader.snapshot, question, show_checked, graft_findings)
    gaps = reader.gaps() + unchecked
    if args.output == "json":
        print_sweep_json(found, question.variable, gaps)
    else:
        print_sweep(found, question.variable, gaps, sys.stdout)
    return int(has_problems([*found.findings, *gaps]))


def _run_for_one(args: argparse.Namespace) -> int:
    import asyncio

    from podgraft.cli.cnpg.why import run_for_cluster, with_archiving
    from podgraft.cli.output.why import print_answer
    from podgraft.cnpg.admin.evidence import cluster_named_by
    from podgraft.diagnose.why.stages import answer
    from podgraft.live.targets import parse_target

    question = _question(args)
    if args.target.isupper() and args.target.isidentifier():
        raise InputError(f"to follow a variable, write --env {args.target}, or KIND/NAME {args.target}")
    if cluster_named_by(args.target) is not None:
        return run_for_cluster(args)
    inputs, archiving = asyncio.run(_gather(args, parse_target(args.target), question))
    found = with_archiving(answer(inputs), archiving) if archiving else answer(inputs)
    if args.output == "json":
        print_json([Result(display_name(inputs.pod or inputs.workload), Action.UNCHANGED)], found.findings)
    else:
        print_answer(inputs, found, sys.stdout)
    return int(has_problems(found.findings))


async def _gather(
    args: argparse.Namespace, named: "Named", question: "Question"
) -> tuple["WhyInputs", "ArchivingEvidence | None"]:
    from msgspec import structs

    from podgraft.cnpg.admin.evidence import read_evidence_for_pod
    from podgraft.live.near_matches import not_found
    from podgraft.live.other_kinds import served, view_asked
    from podgraft.live.why.inputs import read_why_inputs

    async with connect(args) as client:
        named = named._replace(resource=await served(client, named.resource))
        target = await client.find(named.resource, named.name, client.namespace)
        if target is None:
            raise await not_found(client, named, client.namespace)
        if template_path(target) is None:
            target = view_asked(target, question.container)
            if question.written:
                places = (None, target[VIEW_PATH])
                written = [each for each in question.written if each.object.get(VIEW_PATH) in places]
                question = structs.replace(question, written=written)
        elif pod_template(target) is None:
            raise InputError(
                f"{display_name(target)} has no pod template: ask about the workload that it refers to"
            )
        archiving = await read_evidence_for_pod(client, target) if target["kind"] == "Pod" else None
        return await read_why_inputs(client, target, question), archiving
