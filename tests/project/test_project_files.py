"""The files that install, check and publish the project agree with each other."""

import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.commands import ROOT, run
from tests.support.programs import program

WORKFLOW = ROOT / ".github/workflows/ci.yaml"


def test_actionlint_accepts_the_workflow():
    assert run([program("actionlint"), WORKFLOW], check=False).stdout == ""


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for requirement in map(Requirement, group):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_contributing_names_every_make_target():
    targets = [line.split()[0] for line in run(["make", "-s", "help"], cwd=ROOT).stdout.splitlines()]
    text = (ROOT / "CONTRIBUTING.md").read_text()
    assert "demo" in targets
    assert [
        target for target in targets if target != "help" and not re.search(f"`make {target}[ `]", text)
    ] == []
