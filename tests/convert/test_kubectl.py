"""The kubectl lines of a Job, judged by the real kubectl on a local file."""

import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.convert.helpers import WEB, grafted, imported, pod_of
from tests.support.programs import program

EXAMPLE = Path(__file__).parents[2] / "examples/patch-job"


def job(folder, script):
    container = {"name": "c", "image": "tools", "command": ["sh", "-c", script]}
    spec = {"template": {"spec": {"containers": [container]}}}
    (folder / "job.yaml").write_text(
        yaml.safe_dump({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec})
    )
    return folder / "job.yaml"


@pytest.mark.parametrize(
    "line",
    [
        "set env deploy/web A=new B- -e C=3 -e D=",
        "set env deploy/web -c proxy A=new",
        "set image deploy/web app=app:2 setup=setup:2",
        "patch deploy/web -p '{spec: {template: {spec: {containers: [{name: "
        "app, image: new}, {name: x, image: x}]}}}}'",
        "patch deploy/web -p '{spec: {template: {spec: {initContainers: [{name: "
        "x, image: x}], tolerations: [{key: k}]}}}}'",
        "patch deploy/web --type merge -p '{spec: {template: {spec: {volumes: [{name: v, emptyDir: {}}]}}}}'",
        "patch deploy/web --type=json -p '[{op: add, path: "
        "/spec/template/spec/containers/1/tty, value: true}]'",
    ],
)
def test_the_graft_gives_kubectl_s_pod(tmp_path, line):
    (tmp_path / "web.yaml").write_text(WEB)
    words = [
        word
        for word in shlex.split(line.replace("'{spec", "'---\n{spec").replace("'[{", "'---\n[{"))
        if word != "deploy/web"
    ]
    command = [program("kubectl"), *words, "--local", "-f", tmp_path / "web.yaml", "-o", "yaml"]
    expected = subprocess.run(
        command, capture_output=True, text=True, check=True, env={"KUBECONFIG": "/dev/null"}
    )
    result = grafted(imported(job(tmp_path, f"kubectl {line}")), yaml.safe_load(WEB))
    assert pod_of(result) == pod_of(yaml.safe_load(expected.stdout))


def test_the_example_job_gives_the_example_graft():
    [graft] = imported(EXAMPLE / "usual-job.yaml")["grafts"]
    written = yaml.safe_load((EXAMPLE / "graft.yaml").read_text())
    assert graft["spec"] == {**written["spec"], "target": "Workloads", "suspend": True}


@pytest.mark.parametrize(
    "script",
    [
        "kubectl set env deploy/web A=$UNKNOWN",
        "kubectl set env deploy/web A=$(cat /token)",
        "kubectl set env deploy/web --from=secret/s",
        "kubectl set env deploy --all A=1",
        "if test -f /x; then kubectl set env deploy/web A=1; fi",
        '[ "$STAGE" = prod ] && cd / && kubectl set env deploy/web A=1',
        "test -f /x && { echo; kubectl set env deploy/web A=1; }",
        "test -f /x && ( echo; kubectl set env deploy/web A=1 )",
        "test -f /x && exit 0; kubectl set env deploy/web A=1",
        "while test -f /x; do kubectl set env deploy/web A=1; done",
        "unused() { kubectl set env deploy/web A=1; }",
        "function unused {\nkubectl set env deploy/web A=1\n}",
        "retry 3 kubectl set env deploy/web A=1",
        "kubectl config set-context --current --namespace=x; kubectl set env deploy/web A=1",
        "V=v$(date +%s); kubectl set env deploy/web A=$V",
        "V=1; test -f /x && V=2; kubectl set env deploy/web A=$V",
        "V=1; for V in 2 3; do kubectl set env deploy/web A=$V; done",
        "V=1; read -r V; kubectl set env deploy/web A=$V",
        "V=1; . /settings; kubectl set env deploy/web A=$V",
    ],
)
def test_what_only_the_running_script_knows_is_refused(tmp_path, script):
    assert [finding["code"] for finding in imported(job(tmp_path, script))["findings"]] == ["cannot-import"]


@pytest.mark.parametrize(
    "script",
    [
        'V="A=1 B=2"; kubectl set env deploy/web $V',
        'K="kubectl set env"; readonly V=2; $K deploy/web A=1 "B=$V"',
        "log() { echo kubectl patch; }\ntest -f /x || exit 1\nkubectl set env deploy/web A=1 B=2",
        "until kubectl set env deploy/web A=1 B=2; do sleep 1; done",
        "while true; do kubectl set env deploy/web A=1 B=2 && break; done",
        "until kubectl get deploy/web; do sleep 1; done; kubectl set env deploy/web A=1 B=2",
    ],
)
def test_a_line_that_surely_runs_is_read_as_the_shell_reads_it(tmp_path, script):
    [graft] = imported(job(tmp_path, script))["grafts"]
    variables = graft["spec"]["template"]["spec"]["containers"][0]["env"]
    assert variables == [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
