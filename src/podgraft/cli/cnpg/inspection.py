"""Gets the report that `cnpg status` and `cnpg verify` print: from a sidecar, or else from this machine."""

import argparse
import asyncio
import sys
from collections.abc import Callable, Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from podgraft.cli.options.cluster import connect, fixes_for_same_cluster
from podgraft.cli.output.report import format_finding, has_problems, print_json
from podgraft.cli.output.terminal import paint, safe
from podgraft.cnpg.admin.archiving_rules import operating_findings
from podgraft.cnpg.admin.evidence import read_cluster, read_evidence
from podgraft.cnpg.admin.sidecar_report import NoSidecarError, ask_sidecar
from podgraft.cnpg.report import StoreReport
from podgraft.cnpg.stores import own_store
from podgraft.diagnose.rollout.pod_status import condition
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Result
from podgraft.kube.objects import display_name


def inspect_and_print(
    args: argparse.Namespace, target_time: datetime | None, lines: Callable[[StoreReport], Iterable[str]]
) -> int:
    if (args.archive is None) != (args.server_name is None):
        raise InputError("--archive and --server-name go together: the name is the Cluster's directory")
    if args.archive is None:
        with fixes_for_same_cluster(args):
            subject, report = asyncio.run(_inspect_cluster(args, target_time))
    else:
        from podgraft.cnpg.sidecar.standalone import inspect_from_file

        report = inspect_from_file(args.archive, args.server_name, target_time)
        subject = f"Cluster/{args.server_name}"
    if args.output == "json":
        parts = {name: part for name, part in msgspec.to_builtins(report).items() if name != "findings"}
        print_json([Result(subject, Action.UNCHANGED)], report.findings, **parts)
    else:
        print(paint(safe(f"{subject}: {report.store} ({report.engine})"), "bold", sys.stdout))
        for line in lines(report):
            print(safe(line).rstrip())
        for finding in report.findings:
            print(f"\n{format_finding(finding, sys.stdout)}")
    return int(has_problems(report.findings))


async def _inspect_cluster(args: argparse.Namespace, target_time: datetime | None) -> tuple[str, StoreReport]:
    async with connect(args) as client:
        cluster = await read_cluster(client, args.cluster)
        own_store(cluster)
        try:
            report = await ask_sidecar(client, cluster, target_time, args.timeout)
        except NoSidecarError as reason:
            from podgraft.cnpg.sidecar.standalone import inspect_through_api

            print(f"reading the store from this machine: {safe(str(reason))}", file=sys.stderr)
            report = inspect_through_api(client.connection, cluster, target_time)
        evidence = await read_evidence(client, cluster)
    archiving = condition(cluster, "ContinuousArchiving")
    last_error = archiving.get("message") if archiving.get("status") == "False" else None
    return display_name(cluster), replace(
        report,
        archiving=replace(report.archiving, last_error=last_error),
        findings=(*report.findings, *operating_findings(evidence)),
    )
