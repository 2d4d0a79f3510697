"""The source of version 0.1, from this clone's history."""

from unittest import SkipTest

from tests.support import commands

COMMIT = "14bb35e"


def released_source(folder):
    """Unpacks it into `folder`, and gives the path for PYTHONPATH."""
    argv = ["git", "archive", "-o", folder / "old.tar", COMMIT, "src"]
    if commands.run(argv, cwd=commands.ROOT, check=False).returncode:
        raise SkipTest(f"this clone lacks the commit {COMMIT}")
    commands.run(["tar", "-xf", "old.tar"], cwd=folder)
    return folder / "src"
