"""Print the grafted manifests of an Argo CD application, as a config management plugin.

Argo CD runs this in the application's folder, and describes the application in environment variables.
The folder is built with Helm or kustomize, or else manifests/ is read. Then grafts/ is applied.
"""

import argparse
import os

from podgraft.cli.main import command_parser
from podgraft.cli.options.grafts import load_grafts
from podgraft.cli.render import facts_of, report
from podgraft.render.argocd import Application, build_manifests, check_none_left_out
from podgraft.render.stream import render

EXAMPLES = """\
export ARGOCD_APP_NAME=web ARGOCD_APP_NAMESPACE=shop ARGOCD_APP_SOURCE_PATH=apps/web
podgraft argocd"""


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no flags: all of its input is in the environment."""


def run(args: argparse.Namespace) -> int:
    app = Application.from_environment(os.environ)
    flags = command_parser("render").parse_args(app.render_flags())
    facts, grafts = facts_of(flags), load_grafts(flags)
    rendering = render(build_manifests(app), grafts, facts)
    check_none_left_out(rendering)
    return report(rendering, flags)
