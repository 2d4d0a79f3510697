"""Say what an error of Kubernetes, kubectl or Helm means, and how to mend it.

Give it the message or a whole log, as it is. It needs no cluster.
Exits 0 if it explained something, and 2 if it recognised nothing.
"""

import argparse
import sys

from podgraft.cli.output.report import add_output_option, print_findings, print_json
from podgraft.diagnose.explain.run import explain
from podgraft.kube.errors import InputError
from podgraft.manifests.files import read_file

EXAMPLES = """\
podgraft explain error.txt
kubectl apply -f pod.yaml 2>&1 | podgraft explain
kubectl describe pod web-0 | podgraft explain
kubectl logs -n cnpg-system deploy/cnpg-controller-manager | podgraft explain"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE", nargs="?", default="-", help="default: standard input")
    add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.path == "-" and sys.stdin and sys.stdin.isatty():
        print("Paste the error, then press Ctrl-D on a new line.", file=sys.stderr)
    file = read_file(args.path, errors="replace")
    findings = explain(file.text)
    if not findings:
        raise InputError(
            f"{file.name}: not recognised. podgraft explains the errors that stop a change to a pod, from "
            "the API server, the kubelet, kubectl and Helm. For a change that gave no error, try `podgraft "
            "why`."
        )
    if args.output == "json":
        print_json([], findings)
    else:
        print_findings(findings, sys.stdout)
    return 0
