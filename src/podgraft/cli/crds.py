"""Print the CustomResourceDefinitions of Graft and ClusterGraft. The Helm chart installs the same ones."""

import argparse
import sys

EXAMPLES = """\
podgraft crds | kubectl apply --server-side -f -"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cnpg", action="store_true", help="also Archive, for the CloudNativePG plugin")


def run(args: argparse.Namespace) -> int:
    from podgraft.manifests.editing.writer import dump_all
    from podgraft.server.crds import graft_crds

    definitions = graft_crds()
    if args.cnpg:
        from podgraft.cnpg.crd import archive_crd

        definitions.append(archive_crd())
    sys.stdout.write(dump_all(definitions))
    return 0
