"""What `podgraft import` refuses, and how it says so."""

import subprocess

import pytest
import yaml

from podgraft.cli.main import main
from tests.convert.helpers import imported, policy
from tests.support.commands import PODGRAFT

GOOD = "mutate: {patchStrategicMerge: {spec: {hostname: h}}}"
VALUE = 'mutate: {patchStrategicMerge: {spec: {subdomain: "%s"}}}'
EACH = "mutate: {foreach: [{list: request.object.spec.containers, %s}]}"
PREFIX = """mutate: {foreach: [{list: request.object.spec.containers, patchStrategicMerge:
    {spec: {containers: [{name: "{{element.name}}", image: "m.io/{{element.image}}"}]}}}]}"""


@pytest.mark.parametrize(
    ("rule", "construct", "on_line"),
    [
        ("context: [{name: c, configMap: {name: x}}]\n" + VALUE % "{{c.data.x}}", "ConfigMap", "configMap:"),
        (VALUE % "{{request.userInfo.username}}", "request.userInfo", "subdomain:"),
        (VALUE % "{{random('a')}}", "random()", "subdomain:"),
        (VALUE % "{{request..x}}", "cannot read", "subdomain:"),
        (VALUE % ("{{" + "(" * 900 + "a" + ")" * 900 + "}}"), "", "subdomain:"),
        (VALUE % "{{request.object.spec.hostname || 'x'}}", "runs after r0", "name: r1"),
        ("exclude: {clusterRoles: [admin]}\n" + GOOD, "clusterRoles", "clusterRoles:"),
        ("mutate: {patchStrategicMerge: {spec: {X(hostname): a}}}", "X(hostname)", "X(hostname):"),
        ("mutate: {patchStrategicMerge: {spec: {hostnme: a}}}", "did you mean", "hostnme:"),
        ("mutate: {patchesJson6902: '- {op: move, path: /spec/hostname}'}", "move", "patchesJson6902:"),
        ("mutate: {patchesJson6902: '[{op: remove, path: /spec/hostname}]'}", "JSON", "patchesJson6902:"),
        (
            "mutate: {patchesJson6902: ' [{op: add, path: /spec/subdomain, value: a},\n"
            "  {op: replace, path: /spec/subdomain, value: b}]'}",
            "an earlier one",
            "patchesJson6902:",
        ),
        (PREFIX, "second pass", "mutate:"),
        (
            EACH % "patchesJson6902: '- {op: add, path: /spec/containers/0/args/-, value: -v}'",
            "once for each element",
            "foreach:",
        ),
        (
            EACH % "patchStrategicMerge: {spec: {containers: ['{{element.name}}']}}",
            "a mapping",
            "element.name",
        ),
        (
            'mutate: {patchStrategicMerge: {spec: {subdomain: "{{request.namespace}}\\ue0009\\ue001"}}}',
            "U+E000",
            "name: r1",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_line_and_the_construct(tmp_path, rule, construct, on_line):
    file = policy(tmp_path, GOOD, rule)
    report = imported(file)
    [error] = [finding for finding in report["findings"] if finding["code"] == "cannot-import"]
    assert (report["status"], report["grafts"]) == (1, [])
    assert construct in error["message"]
    assert error["fix"]
    assert on_line in file.read_text().splitlines()[error["line"] - 1]


def test_partial_prints_the_rest_and_the_summary_counts(tmp_path, capsys):
    file = policy(tmp_path, GOOD, VALUE % "{{random('a')}}", "validate: {message: no}")
    assert main(["import", "--partial", str(file)]) == 1
    output, errors = capsys.readouterr()
    assert output.count("kind: ClusterGraft") == 1
    assert "stays with Kyverno" in errors
    assert errors.endswith("Read 3 rules: 1 imported as 1 graft, 1 refused, 1 not about pods.\n")


@pytest.mark.parametrize(
    ("settings", "name", "rule", "covered"),
    [
        ({}, "p", "r*", True),
        ({}, "p", "r/0", True),
        ({}, "team/p", "r*", False),
        ({"kind": "Policy", "metadata": {"namespace": "team"}}, "team/p", "r*", True),
        ({"kind": "Policy", "metadata": {"namespace": "team"}}, "other/p", "r*", False),
        ({"kind": "Policy"}, "team/p", "r*", True),
    ],
)
def test_a_rule_under_an_exception_is_refused(tmp_path, settings, name, rule, covered):
    policy(tmp_path, f"name: r/0\n{GOOD}", **settings)
    exception = (
        "{apiVersion: kyverno.io/v2, kind: PolicyException, spec: {exceptions: "
        f"[{{policyName: {name}, ruleNames: [{rule}]}}]}}}}"
    )
    (tmp_path / "exception.yaml").write_text(exception)
    report = imported(tmp_path)
    assert (report["status"], "PolicyException" in str(report["findings"])) == (int(covered), covered)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [", "in.yaml:"),
        (
            "{apiVersion: kyverno.io/v1, kind: Clusterpolicy, spec: {rules: [{mutate: {a: b}}]}}",
            "expected kind",
        ),
        ("kind: Service", "there is no Kyverno policy"),
        ("{apiVersion: kyverno.io/v1, kind: Policy, spec: {rules: 1}}", "expected a list in rules"),
        ("{apiVersion: kyverno.io/v1, kind: Policy, spec: {rules: [" + "{}," * 1001 + "]}}", "1000 rules"),
        ("a: " + "x" * (9 << 20), "8 MiB"),
    ],
    ids=range(6),
)
def test_malformed_or_huge_input_exits_2(tmp_path, capsys, text, cause):
    (tmp_path / "in.yaml").write_text(text)
    assert main(["import", str(tmp_path / "in.yaml")]) == 2
    assert cause in capsys.readouterr().err


def test_the_grafts_are_utf_8_in_any_locale(tmp_path):
    file = policy(tmp_path, "mutate: {patchStrategicMerge: {metadata: {annotations: {owner: Zoë}}}}")
    done = subprocess.run(
        [PODGRAFT, "import", file], capture_output=True, check=True, env={"PYTHONIOENCODING": "ascii"}
    )
    assert yaml.safe_load(done.stdout)["spec"]["template"]["metadata"]["annotations"] == {"owner": "Zoë"}


@pytest.mark.parametrize(("others", "status"), [([], 0), ([GOOD], 1)])
def test_an_ignored_failure_that_would_undo_other_rules_is_refused(tmp_path, others, status):
    rule = VALUE % "{{request.object.metadata.labels.team}}"
    assert imported(policy(tmp_path, rule, *others, failurePolicy="Ignore"))["status"] == status
