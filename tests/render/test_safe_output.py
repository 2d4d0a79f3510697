"""What `render` prints shows nothing of a Secret, and a name in the input cannot start a line of it."""

import json

import pytest

from podgraft.manifests.secrets import masked_text
from tests.live.helpers import graft_file, run, setting
from tests.support.workloads import container, deployment


@pytest.mark.parametrize(
    "body",
    [
        "stringData:\n  # old: hunter2\n  a: x\n",
        "stringData: # hunter2\n  a: x # hunter2\n  b: '#' # hunter2\n  # hunter2\ntype: Opaque # shown\n",
        "stringData:\n  # a: hunter2\ntype: Opaque # shown\n",
        "data: {\n  a: eA==, # hunter2\n} # hunter2\n",
        "stringData:\n  a: | # hunter2\n    hunter2\n\n  #hunter2\n",
    ],
)
def test_a_comment_in_a_secrets_data_is_hidden(body):
    text = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}} # shown\n{body}"
    masked = masked_text(text)
    assert "hunter2" not in masked
    assert (masked.count("\n"), masked.count("# shown")) == (text.count("\n"), text.count("# shown"))


def test_a_newline_in_a_name_starts_no_line(tmp_path):
    forged = "x\n::error::forged"
    manifest = tmp_path / "app.json"
    manifest.write_text(
        json.dumps(deployment(containers=[container(forged)]) | {"metadata": {"name": forged}})
    )
    wish = graft_file(tmp_path, template=setting(A="1"))
    for report in (run("render", "-g", wish, "--check", manifest), run("check", manifest)):
        lines = (report.stdout + report.stderr).splitlines()
        assert any("forged" in line for line in lines)
        assert not any(line.strip().startswith("::") for line in lines)


@pytest.mark.parametrize(
    ("flags", "status", "applied", "warned"),
    [
        ([], 0, False, True),
        (["--namespace-labels", "tier=1,team=data"], 0, True, False),
        (["--namespace-labels", ""], 0, False, False),
        (["--namespace-labels", "team"], 2, False, False),
    ],
)
def test_namespace_labels_stand_in_for_a_namespace_that_is_not_in_the_input(
    tmp_path, flags, status, applied, warned
):
    manifest = tmp_path / "app.json"
    manifest.write_text(json.dumps(deployment()))
    match = {"namespaceSelector": {"matchLabels": {"team": "data"}}}
    wish = graft_file(tmp_path, kind="ClusterGraft", match=match, template=setting(GRAFTED="1"))
    report = run("render", "-g", wish, "-n", "shop", *flags, manifest)
    assert (report.status, "GRAFTED" in report.stdout, "not-checked" in report.stderr) == (
        status,
        applied,
        warned,
    )
