"""`podgraft check` as a user, a workflow and pre-commit run it."""

import json
import shlex

import pytest
import yaml

from tests.diagnose.check.test_rules import TRAPS
from tests.support.commands import ROOT, podgraft, run
from tests.support.workloads import container, deployment

CLEAN = yaml.safe_dump(deployment())
TWICE = yaml.safe_dump(deployment(containers=[container(env=[{"name": "A"}, {"name": "A"}])]))


@pytest.mark.parametrize(
    ("text", "status", "summary"),
    [(CLEAN, 0, "nothing found"), (CLEAN.replace(":1", ""), 0, "1 note"), (TWICE, 1, "1 warning")],
)
def test_only_errors_and_warnings_fail(text, status, summary):
    done = podgraft("check", "-", input=text)
    assert (done.returncode, done.stderr) == (status, f"Checked 1 object: {summary}.\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_lines(tmp_path, encoding):
    text = TRAPS.replace("# < duplicate-env", "# podgraft: ignore duplicate-env")
    assert podgraft("check", "-", input=text.replace("\n", "\r\n").encode(encoding)).stdout == (
        podgraft("check", "-", input=text).stdout
    )


def test_nothing_from_a_command_that_failed_does_not_pass():
    done = podgraft("check", "-", input="")
    assert done.returncode == 2 and "standard input is empty" in done.stderr
    # What Helm prints for a chart whose objects are all switched off.
    assert podgraft("check", "-", input="\n").returncode == 0


def test_a_broken_document_is_named_and_the_rest_is_still_checked(tmp_path):
    (tmp_path / "a.yaml").write_text(f"kind: Pod\nspec: {{containers: oops}}\n---\n{TWICE}")
    (tmp_path / "b.yaml").write_text(
        "apiVersion: podgraft.dev/v1\nkind: Graft\nmetadata: {name: a}\nspec: {mach: {}}"
    )
    (tmp_path / "values.yaml").write_text("replicas: 2\n")
    done = podgraft("check", ".", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stdout.count("[duplicate-env]") == 1
    first, second = done.stderr.splitlines()
    assert first.startswith("podgraft: ./a.yaml:2:8: spec.containers: expected a list")
    assert second.startswith("podgraft: ./b.yaml:4:8: ")


def test_json_gives_the_file_and_line():
    (finding,) = json.loads(podgraft("check", "-o", "json", "-", input=TWICE).stdout)["findings"]
    assert (finding["code"], finding["file"]) == ("duplicate-env", "<stdin>")
    assert TWICE.splitlines()[finding["line"] - 1].strip() == "- name: A"


def test_a_github_annotation_is_one_line_whatever_the_file_holds(tmp_path):
    (tmp_path / "a,b.yaml").write_text(TWICE.replace("name: web", 'name: "50%\\n::error::x\\e[2J"'))
    (line,) = podgraft("check", "-o", "github", "a,b.yaml", cwd=tmp_path).stdout.splitlines()
    assert line.startswith("::warning file=a%2Cb.yaml,line=")
    assert ",title=podgraft duplicate-env::" in line
    assert "duplicate-env::Deployment/50%25\\n::error::x\\x1b[2J spec.containers[app].env[A]: A is" in line


def test_a_character_that_the_output_cannot_take_is_spelt_out():
    done = podgraft(
        "check", "-", input=TWICE.replace("name: A", "name: é"), env={"PYTHONIOENCODING": "ascii"}
    )
    assert "\\xe9 is defined 2 times" in done.stdout


def test_the_pre_commit_hook_passes_over_yaml_that_is_no_manifest(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    files = {
        "app.yaml": TWICE,
        "values.yaml": "replicas: 2\n",
        "playbook.yaml": "{% if a %}\nb: 1\n{% endif %}\n",
        "hook.yaml": 'kind: Pod\nmetadata:\n  name: "{{ include "name" . }}-test"\n',
        "template.yaml": "kind: Pod\n{{- if .Values.a }}\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = run([*shlex.split(hook["entry"]), *files], cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "Checked 1 object: 1 warning.\n")
