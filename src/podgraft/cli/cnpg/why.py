"""What `podgraft why` says about archiving: for `cluster/NAME`, and as one more step for a database pod."""

import argparse
import asyncio
import sys
from datetime import UTC, datetime

from podgraft.cli.options.cluster import connect
from podgraft.cli.output.report import format_finding, has_problems, print_json
from podgraft.cli.output.terminal import paint, safe
from podgraft.cnpg.admin.archiving_rules import ArchivingEvidence, archiving_findings
from podgraft.cnpg.admin.evidence import read_cluster, read_evidence
from podgraft.diagnose.rollout.pod_status import condition
from podgraft.diagnose.why.stages import Answer, Stage, StageResult
from podgraft.kube.commands import command
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Finding, Result, Severity, gravest_first
from podgraft.kube.objects import dig, display_name


def run_for_cluster(args: argparse.Namespace) -> int:
    if args.variable or args.env or args.files or args.look_inside or args.container:
        raise InputError("for a Cluster, `why` checks archiving. For the rest, ask about one of its pods")
    evidence = asyncio.run(_read(args))
    cluster, findings = evidence.cluster, archiving_findings(evidence, datetime.now(UTC))
    if args.output == "json":
        print_json([Result(display_name(cluster), Action.UNCHANGED)], findings)
        return int(has_problems(findings))
    print(paint(safe(display_name(cluster)), "bold", sys.stdout), end="\n\n")
    print(f"  {'phase':<12}{safe(dig(cluster, 'status', 'phase') or 'none yet')}")
    print(f"  {'archiving':<12}{_summary(evidence, findings)}")
    for finding in findings:
        print(f"\n{format_finding(finding, sys.stdout)}")
    if not has_problems(findings):
        pod = dig(cluster, "status", "currentPrimary") or f"{cluster['metadata']['name']}-1"
        about_pod = safe(command("podgraft why", cluster, f"pod/{pod}"))
        print(f"\nNo fault found in archiving. The pods were not looked at: {about_pod}")
    return int(has_problems(findings))


async def _read(args: argparse.Namespace) -> ArchivingEvidence:
    async with connect(args) as client:
        return await read_evidence(client, await read_cluster(client, args.target))


def with_archiving(answer: Answer, evidence: ArchivingEvidence) -> Answer:
    """The answer about a database pod, with a last step for its Cluster's archiving."""
    findings = archiving_findings(evidence, datetime.now(UTC))
    severities = {finding.severity for finding in findings}
    is_known = condition(evidence.cluster, "ContinuousArchiving").get("status") == "True"
    mark = StageResult.SOUND if is_known else StageResult.NONE
    if has_problems(findings):
        mark = StageResult.BROKEN if Severity.ERROR in severities else StageResult.DOUBTFUL
    stage = Stage("archiving", [_summary(evidence, findings)], findings, mark)
    together = gravest_first([*answer.findings, *findings])
    return answer._replace(stages=[*answer.stages, stage], findings=together)


def _summary(evidence: ArchivingEvidence, findings: list[Finding]) -> str:
    status = condition(evidence.cluster, "ContinuousArchiving").get("status")
    if status == "True":
        return "the Cluster reports no failure" + (", but see below" if has_problems(findings) else "")
    return "fails" if status == "False" else "not reported"
