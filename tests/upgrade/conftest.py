"""The previous release, for the tests of `make test-upgrade`. No other run collects them."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import new_venv

_CHECKOUT = os.environ.get("PODGRAFT_TEST_UPGRADE_FROM")

collect_ignore_glob = [] if _CHECKOUT else ["test_*.py"]


@pytest.fixture(scope="session")
def previous_checkout():
    checkout = Path(_CHECKOUT).expanduser().resolve()
    if not (checkout / "src/podgraft").is_dir():
        pytest.exit(f"{checkout} is not a checkout of podgraft", 2)
    return checkout


@pytest.fixture(scope="session")
def previous_podgraft(previous_checkout, tmp_path_factory):
    """Its command, installed with the dependencies that it pinned."""
    prefix = tmp_path_factory.mktemp("previous")
    wanted = ["--constraint", previous_checkout / "constraints.txt", f"{previous_checkout}[cnpg]"]
    subprocess.run([*new_venv(prefix), "--no-compile", *wanted], check=True)
    return prefix / "bin/podgraft"
