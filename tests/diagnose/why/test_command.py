"""The command itself: bad input, the terminal, and the requests it makes."""

import fcntl
import json
import os
import pty
import re
import shlex
import struct
import termios
from contextlib import suppress

import pytest

from podgraft.cli.main import command_parser
from podgraft.cli.why import EXAMPLES
from podgraft.cluster.transport import Transport
from tests.diagnose.why.asking import app, env, output, save, why
from tests.diagnose.why.crowd import crowd
from tests.live.helpers import write
from tests.support.commands import PODGRAFT, ROOT, podgraft
from tests.support.workloads import daemon_set, deployment, pod


def test_an_unknown_workload_gets_near_matches_of_any_kind_in_any_namespace(api):
    elsewhere, name = api.new_namespace(), f"checkout{api.namespace[1:]}"
    elsewhere.create(deployment(name))
    api.create(daemon_set(f"{name}s"))
    api.create(deployment("unrelated"))

    status, text = output(api, f"deploy/{name}")
    assert status == 2
    assert text.splitlines()[1:] == [
        f"podgraft: there is no deployment/{name} in namespace {api.namespace}. Did you mean:",
        f"  -n {elsewhere.namespace} deployment/{name}",
        f"  -n {api.namespace} daemonset/{name}s",
    ]
    status, text = output(api.user(cluster_role="view"), f"deploy/{name}")
    assert (status, f"daemonset/{name}s" in text, "were not searched" in text) == (2, True, True)
    api.create(deployment("qzx"))
    assert f"-n {api.namespace} deployment/qzx" in output(api, "deploy/qxz")[1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["web"], "write KIND/NAME"),
        (["svc/web"], "not a kind that has pods"),
        (["deploy/web", "TOKEN=s3cret"], "no =VALUE"),
        (["deploy/web", ""], "a name alone"),
        (["--env", "TOKEN=s3cret"], "no =VALUE"),
        (["deploy/web", "A", "--env", "B"], "name one variable"),
        (["--exec"], "about one workload"),
        (["deploy/web", "-A"], "leave out KIND/NAME"),
        (["-A", "-l", ""], "-l is empty"),
        (["deploy/web", "-f", "absent.yaml"], "absent.yaml: cannot read"),
    ],
)
def test_bad_usage_is_refused_before_any_cluster_is_sought(words, said):
    done = podgraft("why", *words)
    assert (done.returncode, said in done.stderr, "s3cret" in done.stderr) == (2, True, False)


def test_a_bad_file_or_container_is_named(api, tmp_path):
    api.create(deployment())
    status, text = output(api, "deploy/web", "A", "-c", "ap")
    assert (status, "has no container ap. It has app" in text) == (2, True)
    for fields, said in [
        ({"env": {"A": "1"}}, "env: expected a list"),
        ({"env": [{"name": "A", "valueFrom": "x"}]}, "valueFrom: expected a mapping"),
    ]:
        file = save(tmp_path, deployment(**app(**fields)))
        status, text = output(api, "deploy/web", "A", "-f", file)
        assert (status, bool(re.search(rf"{file}:\d+:\d+: .*{said}", text))) == (2, True), text


def test_no_right_to_read_the_workload_is_exit_3(api):
    api.create(deployment())
    status, text = output(api.user(), "deploy/web")
    assert (status, "cannot get deployments.apps" in text) == (3, True)


@pytest.mark.parametrize(
    "copy", ["{", "[]", '{"kind":"Deployment","spec":{"template":{"spec":{"containers":3}}}}']
)
def test_a_damaged_last_applied_copy_is_passed_over(api, copy):
    workload = deployment(**app(env=env(A="1")))
    workload["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": copy}
    api.create(workload)
    status, text = output(api, "deploy/web", "A")
    assert (status, "last applied" in text) == (0, False)


def on_terminal(kube, *words, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = kube.popen([PODGRAFT, "why", *words], stdout=theirs, env={"TERM": "xterm", **environment})
    os.close(theirs)
    printed = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            printed += block
    process.wait()
    return printed.decode().replace("\r\n", "\n")


def test_at_80_columns_with_and_without_colour(api):
    workload = deployment(**app(env=env(URL="https://$(HOST)/" + "é" * 40 + " " + "b" * 300)))
    workload["metadata"]["annotations"] = {"meta.helm.sh/release-name": "\x1b]0;title\x07\x9b"}
    api.create(workload)

    plain = on_terminal(api, "deploy/web", "URL", NO_COLOR=1)
    assert max(map(len, plain.splitlines())) <= 80
    assert "  ! template      " in plain
    coloured = on_terminal(api, "deploy/web", "URL")
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)
    assert on_terminal(api, "deploy/web", "URL", NO_COLOR=1, PYTHONIOENCODING="ascii").isascii()
    api.kubectl("set", "env", "deploy/web", "A=1")
    hostile = on_terminal(api, "deploy/web", NO_COLOR=1)
    assert r"\x1b]0;title" in hostile
    assert hostile.replace("\n", "").isprintable()


def test_a_fix_goes_to_the_cluster_that_was_asked_about(api):
    api.create(deployment(tolerations=[{"key": "a", "operator": "Exists"}] * 2))
    flags = f"--kubeconfig {api.kubeconfig} --context test -n {api.namespace} "
    asked = ("deploy/web", "--context=test")
    assert why(api, *asked, "A")["not-applied"]["fix"].startswith(f"podgraft apply {flags}")
    for fix in (
        why(api, *asked)["duplicate-toleration"]["fix"],
        write(api, "apply", *asked, "--toleration=b:NoSchedule").finding("duplicate-toleration")["fix"],
    ):
        assert fix.startswith(f"kubectl {flags}")


def test_json_has_the_shape_that_all_commands_share(api):
    api.create(pod())
    report = json.loads(output(api, "pod/web", "A", "-o", "json")[1])
    assert report["results"] == [{"object": f"Pod/{api.namespace}/web", "action": "unchanged"}]
    assert [list(found) for found in report["findings"]] == [
        ["code", "severity", "object", "path", "message", "fix"]
    ]


def test_the_requests_store_nothing_and_do_not_grow_with_the_pods(api, monkeypatch):
    requests, send = [], Transport._send

    def counted(self, request, *rest):
        requests.append(request.method + " dry run" * bool(request.params.get("dryRun")))
        return send(self, request, *rest)

    monkeypatch.setattr(Transport, "_send", counted)
    # More than the page that the client asks for by default.
    for name, pods in (("few", 2), ("many", 260)):
        crowd(api, name, pods)
        requests.clear()
        assert why(api, f"deploy/{name}")["changed-at-admission"]["message"].startswith(f"In pods {name}-")
        # The rest are for the namespace's labels and the grafts, which matter only if a webhook is up.
        assert 8 <= requests.count("GET") <= 11
        # The stand-in's pods have what a new one would lack, so the dry run is repeated.
        assert [method for method in requests if method != "GET"] == ["POST dry run"] * 2
    assert "260 of 260 pods updated, 260 ready" in output(api, "deploy/many")[1]


def test_the_commands_in_the_help_and_the_manual_parse():
    lines = re.findall(
        r"(?m)(?:^|\| )podgraft why ([^#\n]*)", EXAMPLES + "\n" + (ROOT / "docs/why.md").read_text()
    )
    assert len(lines) > 6
    for line in lines:
        target = command_parser("why").parse_intermixed_args(shlex.split(line)).target
        assert target is None or "/" in target
