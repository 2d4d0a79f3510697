"""Print one MutatingAdmissionPolicy and its binding that give new pods the grafts, with no webhook.

A graft is exported only if the policy gives the same pod. If one cannot be, the exit status is 1 and nothing
is printed, unless --partial asks for the rest.
"""

import argparse
from collections.abc import Iterator

from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.cli.output.conversion import add_conversion_options, report_conversion
from podgraft.cli.output.report import PlacedFinding
from podgraft.convert.policy.exporter import STABLE_SINCE, ExportedGraft, export_grafts
from podgraft.convert.policy.remarks import SYSTEM_NAMESPACE
from podgraft.convert.policy.settings import Assumption
from podgraft.delivery.graft_warnings import idle_settings
from podgraft.diagnose.wording import count
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Result, Severity
from podgraft.kube.syntax import names
from podgraft.kube.syntax.versions import format_version, parse_version

EXAMPLES = """\
podgraft export -g grafts/ > policy.yaml
podgraft export -g grafts/ --kube-version 1.34 --partial
podgraft export -g sidecar.yaml --assume limits-met
podgraft export --env LOG_LEVEL=debug --policy-name debug-logs"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kube-version",
        metavar="VERSION",
        default=format_version(STABLE_SINCE),
        help="decides the policy's API version, and which pod fields exist (default: %(default)s)",
    )
    parser.add_argument("--policy-name", metavar="NAME", default="podgraft", help="default: %(default)s")
    parser.add_argument(
        "--exclude-namespace",
        metavar="NAME",
        action="append",
        help="a namespace to leave alone; repeatable. It replaces the default, kube-system; '' is for none",
    )
    parser.add_argument(
        "--assume",
        metavar="FACT",
        action="append",
        choices=[each.value for each in Assumption],
        default=[],
        help="state what a policy cannot see; repeatable. limits-met: no LimitRange or quota refuses the "
        "grafts' containers, resources or class. classes-exist: their PriorityClasses exist. "
        "not-in-env-from: no envFrom source has a variable that they append to or keep",
    )
    add_conversion_options(parser, "print the policy for the other grafts even if one is refused")
    add_graft_options(parser)


def run(args: argparse.Namespace) -> int:
    excluded = [name for name in args.exclude_namespace or [SYSTEM_NAMESPACE] if name]
    if reason := names.bad_subdomain(args.policy_name):
        raise InputError(f"--policy-name: {reason}")
    for reason in filter(None, map(names.bad_dns_label, excluded)):
        raise InputError(f"--exclude-namespace: {reason}")
    documents, outcomes = export_grafts(
        load_grafts(args),
        parse_version(args.kube_version),
        args.policy_name,
        excluded,
        set(map(Assumption, args.assume)),
    )
    results = [
        Result(str(each.graft.id), Action.REFUSED if each.refusal else Action.CHANGED) for each in outcomes
    ]
    refused = sum(each.refusal is not None for each in outcomes)
    summary = f"Read {count(len(outcomes), 'graft')}: {len(outcomes) - refused} exported, {refused} refused."
    findings = [finding for each in outcomes for finding in _findings(each)]
    return report_conversion(args, results, findings, documents, json_key="objects", summary=summary)


def _findings(exported: ExportedGraft) -> Iterator[PlacedFinding]:
    graft, refusal = exported.graft, exported.refusal
    said = [(Code.EXPORT_REMARK, Severity.WARNING, path, message, "") for path, message in exported.warnings]
    if refusal:
        said.append(
            (Code.CANNOT_EXPORT, Severity.ERROR, refusal.path, f"It is refused: {refusal}.", refusal.fix)
        )
    else:
        # A policy sees pods alone, as serve does for the graft's `target: Pods`.
        for idle in idle_settings(graft, ()):
            place = idle.path.removeprefix("spec.").removeprefix("template.")
            message = f"A policy sees only pods, and {idle.message}."
            if not place.startswith("rollout"):
                said.append(
                    (Code.EXPORT_REMARK, Severity.WARNING, place, message, "use apply or render there")
                )
    for code, severity, path, message, fix in said:
        file, _, line = (graft.line_of(path) if graft.line_of else ":0").rpartition(":")
        yield PlacedFinding(
            code, severity, str(graft.id), path, message, fix, (str(graft.id),), file, int(line)
        )
