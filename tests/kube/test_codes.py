"""docs/findings.md has an entry for every finding code, and every code is in use."""

import json
import re

import msgspec

from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from tests.support.commands import ROOT


def test_every_code_has_one_entry_and_every_entry_a_code():
    entries = re.findall(r"(?m)^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text())
    assert sorted(entries) == sorted(Code)


def test_every_code_is_used():
    source = "".join(path.read_text() for path in (ROOT / "src/podgraft").rglob("*.py"))
    assert {code.name for code in Code} - set(re.findall(r"\bCode\.([A-Z_]+)", source)) == set()


def test_a_code_is_its_string():
    found = Finding(Code.NO_MATCH, Severity.NOTE, "", "", "")
    assert found.code == f"{found.code}" == "no-match"
    assert json.loads(msgspec.json.encode(found))["code"] == "no-match"
