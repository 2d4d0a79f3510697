"""Print the grafted manifests of an Argo CD application, as a config management plugin.

Argo CD runs this in the application's folder, and describes the application in environment variables.
The folder is built with Helm or kustomize, or else manifests/ is read. Then grafts/ is applied.
"""

import argparse
import os
import sys

EXAMPLES = """\
podgraft argocd"""


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no flags: all of its input is in the environment."""


def run(args: argparse.Namespace) -> int:
    import subprocess

    from podgraft.render.argocd import Application, build_manifests

    app = Application.from_environment(os.environ)
    grafts = [f"--graft=./{app.repository_path(name)}" for name in app.parameters.grafts or ["grafts"]]
    built = build_manifests(app)
    # Without -P, Python would import modules from the application's folder.
    render = [sys.executable, "-P", "-m", "podgraft", "render", *grafts, *app.cluster_flags()]
    source = "manifests" if built is None else "-"
    return subprocess.run([*render, source], input=built or b"", check=False).returncode
