"""Turn Kyverno mutate rules, kustomize patches and kubectl lines in Jobs into grafts.

The grafts go to standard output. A rule is imported only if its graft gives the same pod. If one cannot be,
the exit status is 1 and nothing is printed, unless --partial asks for the rest.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from podgraft.cli.output.conversion import add_conversion_options, report_conversion
from podgraft.cli.output.report import PlacedFinding
from podgraft.cluster.resources import known_resource
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.importer import ImportedRule, import_rules
from podgraft.convert.kustomize.resources import FILE_NAMES
from podgraft.diagnose.wording import count
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Result, Severity
from podgraft.manifests.documents import missing_separators
from podgraft.manifests.files import ManifestFile, read_file, read_files

EXAMPLES = """\
podgraft import policies/ > grafts.yaml
kubectl get clusterpolicies,policies,policyexceptions -A -o yaml | podgraft import --partial -
podgraft import overlays/prod
podgraft import patch-job.yaml"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="FILE", nargs="+", help="YAML or JSON files, directories, or -")
    add_conversion_options(parser, "print the other grafts even if a rule is refused")


def run(args: argparse.Namespace) -> int:
    files = read_files(args.paths)
    imported = import_rules(files, _open, known_resource)
    for error in chain.from_iterable(map(missing_separators, files)):
        raise error
    if not imported:
        raise InputError(
            "there is no Kyverno policy, no kustomize patch and no kubectl line that edits a workload"
        )
    results = [Result(_name(rule), _action(rule)) for rule, _ in imported]
    tally = Counter(result.action for result in results)
    grafts = [graft for each in imported for graft in each.grafts]
    findings = [finding for each in imported for finding in _findings(each)]
    made = count(len(grafts), "graft")
    summary = (
        f"Read {count(len(results), 'rule')}: {tally[Action.CHANGED]} imported as {made}, "
        f"{tally[Action.REFUSED]} refused, {tally[Action.SKIPPED]} not about pods."
    )
    return report_conversion(args, results, findings, grafts, json_key="grafts", summary=summary)


def _open(path: str) -> ManifestFile | None:
    candidates = [os.path.join(path, name) for name in FILE_NAMES] if os.path.isdir(path) else [path]
    return next((read_file(os.path.normpath(name)) for name in candidates if os.path.isfile(name)), None)


def _name(rule: SourceRule) -> str:
    return f"{rule.source} {rule.name}".rstrip()


def _action(rule: SourceRule) -> Action:
    return Action.REFUSED if rule.refusal else Action.SKIPPED if rule.stays else Action.CHANGED


def _findings(imported: ImportedRule) -> Iterator[PlacedFinding]:
    rule = imported.rule
    grafts = tuple(f"{graft['kind']}/{graft['metadata']['name']}" for graft in imported.grafts)
    if rule.refusal:
        said = [(Code.CANNOT_IMPORT, Severity.ERROR, f"It is refused: {rule.refusal}.", rule.refusal.fix)]
    elif rule.stays:
        said = [(Code.NOT_IMPORTED, Severity.NOTE, rule.stays, "")]
    else:
        said = [(Code.IMPORT_REMARK, *remark) for remark in dict.fromkeys(rule.remarks)]
    for code, severity, message, fix in said:
        yield PlacedFinding(
            code,
            severity,
            rule.source,
            rule.name,
            message,
            fix,
            grafts,
            rule.location.file,
            rule.location.line,
        )
