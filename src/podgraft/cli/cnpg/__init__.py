"""Run the CloudNativePG plugin cnpg.podgraft.dev, and see and prove that its backups can be recovered."""

import argparse

from podgraft.cli.cnpg import drill, operator, sidecar, status, verify
from podgraft.cli.main import epilog

_SUBCOMMANDS = {
    "status": (status, "show a Cluster's backups, recovery window and archiving"),
    "verify": (verify, "check the WAL chain from each backup"),
    "drill": (drill, "recover into a scratch Cluster, run a query, and clean up"),
    "operator": (operator, "graft database pods for the operator"),
    "sidecar": (sidecar, "archive WAL, back up and restore, in a database pod"),
}
EXAMPLES = "\n".join(module.EXAMPLES.partition("\n")[0] for module, _ in _SUBCOMMANDS.values())


def configure(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(title="commands", dest="subcommand", metavar="COMMAND", required=True)
    for name, (module, summary) in _SUBCOMMANDS.items():
        module.configure(
            subcommands.add_parser(
                name,
                help=summary,
                description=module.__doc__,
                epilog=epilog(module.EXAMPLES),
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
        )


def run(args: argparse.Namespace) -> int:
    return int(_SUBCOMMANDS[args.subcommand][0].run(args))
