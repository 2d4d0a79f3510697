"""The errors that carry no diff, as kubectl prints them, and the command itself."""

import json
import os
import subprocess

import pytest

from podgraft.diagnose.explain.run import explain
from tests.diagnose.explain.refusals import database_pod, env, rebuild_sidecar, refusal, refused_edit
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.commands import PODGRAFT, podgraft
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, job, pod

every_version = pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)
PROBED = container("proxy", restartPolicy="Always", startupProbe={"tcpSocket": {"port": 1}})


def applied(api, obj, *flags):
    done = api.kubectl("apply", "-f", "-", *flags, input=json.dumps(obj), check=False)
    assert done.returncode == 1
    return done.stderr


def told(text):
    assert explain(json.dumps({"error": text})) == explain(text)
    return [(finding.code, finding.object, finding.path) for finding in explain(text)]


@every_version
def test_refused_updates(api):
    tolerant = {"tolerations": [{"key": "a", "operator": "Exists"}], "activeDeadlineSeconds": 50}
    api.kubectl("apply", "-f", "-", input=json.dumps(pod(**tolerant)))
    grown = pod(**tolerant, containers=[container(), container("proxy")])
    assert told(applied(api, grown)) == [("container-added", "Pod/web", "spec.containers")]
    intolerant = pod(activeDeadlineSeconds=50)
    assert told(applied(api, intolerant)) == [("toleration-changed", "Pod/web", "spec.tolerations")]
    longer = pod(**tolerant | {"activeDeadlineSeconds": 60})
    assert told(applied(api, longer)) == [("field-changed", "Pod/web", "spec.activeDeadlineSeconds")]
    api.create(job())
    changed = job(containers=[container(env=env("A"))])
    assert told(applied(api, changed)) == [("field-changed", "Job/work", "spec.template")]


@every_version
def test_invalid_variables(api):
    def web(*variables):
        return deployment(containers=[container(env=list(variables))])

    place = "spec.template.spec.containers"
    api.create(web(*env("A")))
    switched = web({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
    assert told(applied(api, switched)) == [("invalid-env", "Deployment/web", f"{place}[0].env[0]")]
    assert told(applied(api, web(*env("A=B")))) == [("invalid-env", "Deployment/web", f"{place}[0].env[0]")]
    twice = told(applied(api, web(*env("A=B", "C=D"))))
    assert twice == [("invalid-env", "Deployment/web", f"{place}[0].env[{index}]") for index in (0, 1)]
    number = web({"name": "A", "value": 1})
    assert told(applied(api, number, "--server-side")) == [
        ("invalid-env", "Deployment/web", f"{place}[app].env[A]")
    ]
    assert told(refusal(lambda: api.create(number))) == [("invalid-env", "", f"{place}.env")]
    assert told(applied(api, web(*env("A", "A")), "--server-side")) == [
        ("invalid-env", "Deployment/web", f"{place}[app].env")
    ]


@pytest.mark.parametrize("api", [V1_25], indirect=True, ids=str)
def test_a_server_without_native_sidecars(api):
    native = pod(initContainers=[PROBED])
    for flags in ([], ["--server-side"], ["--validate=false"]):
        assert [code for code, *_ in told(applied(api, native, *flags))] == ["sidecar-unsupported"], flags


@pytest.mark.parametrize("api", [V1_29, V1_34], indirect=True, ids=str)
def test_a_webhook_that_drops_the_sidecar_field(api):
    def strip(admitted):
        del admitted["spec"]["initContainers"][0]["restartPolicy"]
        return admitted

    with mutating_webhook(api, strip):
        message = applied(api, pod(initContainers=[PROBED]))
    assert told(message) == [("sidecar-field-stripped", "Pod/web", "spec.initContainers[0]")]


def test_the_command_reads_a_log_with_stray_bytes_and_a_file_that_powershell_wrote(api, tmp_path):
    message = refused_edit(api, database_pod(api), rebuild_sidecar)
    done = podgraft("explain", input=b"noise \xff\xfe\n" + message.encode())
    assert done.returncode == 0
    assert done.stdout.startswith("error[order-only] Pod/db-1 ")
    (tmp_path / "error.txt").write_text(message, encoding="utf-16", newline="\r\n")
    report = json.loads(podgraft("explain", "-o", "json", tmp_path / "error.txt").stdout)
    assert [finding["code"] for finding in report["findings"]] == ["order-only"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Status: Failed\nReason: InitContainerRestartPolicyForbidden", "sidecar-unsupported"),
        ('unknown field "restartPolicy" in io.k8s.api.core.v1.Container', "sidecar-unsupported"),
        (
            (
                'ValidationError(Job.spec.containers[0]): unknown field "restartPolicy" in '
                "io.k8s.api.core.v1.Container"
            ),
            "unknown-field",
        ),
        ("updates to statefulset spec for fields other than 'replicas' are forbidden", "field-changed"),
        ('pods "a" is forbidden: pod node label selector conflicts with its namespace', "rejected"),
        ('failed to start container "a": the daemon says: cannot join that network', "rollout-stuck"),
        ("the server was unable to return a response in the time allotted", "timed-out"),
        ("found in Chart.yaml, but missing in charts/ directory: db", "bad-manifest"),
        (
            (
                '\u2502 Job.batch "a" is invalid:\n\u2502 spec.template: Invalid value: {}:\n'
                "\u2502 field is immutable"
            ),
            "field-changed",
        ),
        ("found invalid field envfrom for v1.Container", "unknown-field"),
        ("mapping values are not allowed in this context", "bad-manifest"),
        ('MountVolume.SetUp failed for volume "a" : the driver gave up', "rollout-stuck"),
        ('path "/a" is mounted on "/" but it is not a shared mount', "container-config"),
        ("invalid specification: destination can't be '/'", "container-config"),
        ("spec.schedulingGates[0].name: Forbidden: only\ndeletion is allowed", "field-changed"),
    ],
)
def test_wordings_of_the_kubelet_an_old_kubectl_and_a_narrow_terminal(text, code):
    assert [finding.code for finding in explain(text)] == [code]


def test_a_long_run_of_spaces_in_a_field_error():
    """A search that tried each space as a start would take many minutes on this."""
    (finding,) = explain(f'The Pod "a" is invalid: spec.x: Forbidden: not{" " * 900_000}here, (e.g. y)')
    assert finding.message == "This field is not allowed: not here."


def test_one_ctrl_d_ends_a_paste():
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(b"pod updates may not add or remove containers\n\x04")
        done = subprocess.run([PODGRAFT, "explain"], stdin=stdin, capture_output=True, text=True, timeout=60)
    assert done.stdout.startswith("error[container-added]")


def test_control_characters_never_reach_the_terminal():
    text = 'x: .spec.containers[name="\x1b]0;owned\x07"].env: duplicate entries for key [name="A"]'
    assert "[\\x1b]0;owned\\x07]" in podgraft("explain", input=text).stdout


@pytest.mark.parametrize(
    "text", ["", "connection refused", "Error: Forbidden: go away", "the spec: all is well"]
)
def test_other_text_is_not_recognised(text):
    done = podgraft("explain", input=text)
    assert (done.returncode, done.stdout) == (2, "")
    assert "not recognised" in done.stderr
