"""barman's commands and Azurite, installed once into the tests' cache.

barman is under the GPL. It gets an environment of its own, so that nothing here can import it.
"""

import hashlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.cache import installed
from tests.support.commands import ROOT
from tests.support.heavy import needs
from tests.support.programs import new_venv, program

AZURITE = "azurite@3.35.0"


def barman_bin() -> Path:
    """The same packages as the sidecar's image has."""
    needs("the download barman")
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["barman"]

    def install(prefix: Path) -> None:
        pip = [*new_venv(prefix), "--constraint", ROOT / "constraints.txt"]
        subprocess.run([*pip, *(name for name in packages if not name.startswith("barman"))], check=True)
        # barman's own list has psycopg2, which would need a compiler.
        subprocess.run([*pip, "--no-deps", *packages], check=True)

    digest = hashlib.sha256(repr((packages, sys.version)).encode()).hexdigest()[:12]
    return installed(f"barman-{digest}", install) / "bin"


def azurite_command() -> list[Path]:
    node = program("node")

    def install(prefix: Path) -> None:
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts", "--loglevel=error"]
        env = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(
            [node.with_name("npm"), "install", "--prefix", prefix, *quiet, AZURITE], check=True, env=env
        )

    return [node, installed(AZURITE.replace("@", "-"), install) / "node_modules/.bin/azurite-blob"]
