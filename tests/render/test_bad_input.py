"""Bad input gets its place, its cause and exit status 2, and no output."""

import os
import re

import pytest

from podgraft.kube.fields.patch import apply_patch
from podgraft.manifests.documents import load
from podgraft.manifests.editing.writer import dump
from tests.render.samples import ALL_THREE, SERVICE, SET_A, WEB, WITH_A, graft
from tests.support.commands import run


def assert_refused(done, message):
    assert (done.status, done.out) == (2, "")
    assert re.match(f"podgraft: {message}", done.err), done.err


MANIFESTS = {
    "a workload's syntax": (WEB + "         oops: 1\n", "15:10: not valid YAML"),
    "another kind's syntax": (SERVICE + "spec: [\n", r"4:\d+: not valid YAML"),
    "another kind's template": (SERVICE + "spec: {{ .Values.spec }}\n", "4:7: .*unrendered Helm template"),
    "an image's template": (
        WEB.replace("web:1", '"{{ .Values.image }}"'),
        "14:18: .*unrendered Helm template",
    ),
    "env as a mapping": (WEB + "          env: {A: b}\n", r"15:11: .*containers\[0\].env: expected a list"),
    "a variable as text": (WEB + "          env: [A=b]\n", r"15:17: .*env\[0\]: expected a mapping"),
    "a container without a name": (WEB + "        - image: x\n", "15:11: .*needs a name"),
    "an item of a List": (
        "kind: List\nitems:\n- kind: Pod\n  spec: {containers: 1}\n",
        "4:10: .*expected a list",
    ),
    "no kind": (WEB.replace("kind", "Kind"), "1:1: .*kind is missing"),
    "an archive": (b"\x1f\x8b\x08\x00", "1:2: not valid UTF-8"),
}


@pytest.mark.parametrize(("content", "message"), MANIFESTS.values(), ids=MANIFESTS)
def test_a_malformed_manifest(render, content, message):
    assert_refused(
        render("--env", "A=b", "good.yaml", "bad.yaml", good=WEB, bad=content), f"bad.yaml:{message}"
    )


GRAFTS = {
    "misspelt": (graft("template:\n  spec:\n    toleration: []"), "8:7: .*did you mean 'tolerations'"),
    "null": (graft("match:"), "6:3: .*null is not allowed"),
    "bare no": (graft(SET_A.replace("value: b", "value: no")), "10:27: .*put it in quotes"),
    "directive": (graft("template:\n  $patch: replace"), r"7:5: .*\$patch"),
    "repeated key": (graft(f"{SET_A}\n{SET_A}"), "11:3: the key 'template' is written twice"),
    "bare glob": (graft("match:\n  names: [*]"), r"7:\d+: not valid YAML.*quotes"),
    "a manifest": (WEB, "2:1: .*this is a Deployment"),
    "a list": ("- a\n", "1:1: a graft is a mapping"),
    "the second of two": (graft(SET_A) + "---\n" + graft("priority: high", name="h"), "17:3: .*whole number"),
    "one name twice": (graft(SET_A) + "---\n" + graft("priority: 1"), "15:9: .*also defined at g.yaml:1:1"),
    "empty": ("# soon\n", " there is no Graft"),
}


@pytest.mark.parametrize(("content", "message"), GRAFTS.values(), ids=GRAFTS)
def test_a_malformed_graft(render, content, message):
    assert_refused(render("-g", "g.yaml", g=content, stdin=WEB), f"g.yaml:{message}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no graft was given"),
        ("-g absent.yaml", "absent.yaml: cannot read the file"),
        ("--env A=b absent.yaml", "absent.yaml: cannot read the file"),
        ("--env A=b .", r"\.: the directory holds no"),
        ("-g -", "standard input cannot hold both"),
        ("--env A=b --in-place", "no manifests were given"),
        ("--env A=b --in-place -", "--in-place needs regular files"),
        ("--env A=b --kube-version latest", "'latest' is not a Kubernetes version"),
        ("--env A=b -n Shop", "--namespace: "),
        ("--env A", "--env takes a key"),
        ("--env A=1 --env A=2", "--env gives A two different values"),
        ("--env A=$(A):x", "--env: .*append"),
        ("--env A=\udcff", "--env A: not valid UTF-8"),
        ("--env A=b --name Big", "--name: "),
        ("--name x", "--name names a one-off graft"),
        ("--label a=b -c app", "-c says where --env goes"),
        ("--label a=b/c", "--label: "),
        ("--annotation a/b/c=d", "--annotation: "),
        ("--toleration spot", "--toleration 'spot': write KEY:EFFECT"),
        ("--toleration spot:noschedule", "--toleration: .*did you mean 'NoSchedule'"),
    ],
    ids=ascii,
)
def test_bad_usage(render, words, message):
    assert_refused(render(*words.split(), stdin=WEB), message)


def test_a_message_neither_quotes_a_secret_nor_steers_the_terminal(render):
    secret = "kind: Secret\nstringData:\n  password: hunter2: x\n"
    assert "hunter2" not in render("--env", "A=b", stdin=secret).err
    done = render("--label", "app=x", stdin=WEB.replace("name: web", 'name: "\\e[2J"'))
    assert done.status == 1
    assert "\x1b" not in done.err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# mine\n---\n{text}---\n".replace("\n", "  \n"),
        lambda text: "".join(f"    {line}\n" for line in text.splitlines()).rstrip(),
    ],
    ids=["PowerShell", "byte order mark", "separators and spaces", "pasted from a page"],
)
def test_a_graft_as_people_save_it(render, save):
    assert render("-g", "g.yaml", g=save(graft(SET_A)), stdin=WEB) == (0, WITH_A.encode(), "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("render --env A=b - <&-", "standard input is closed"),
        ("render --env A=b >&-", "standard output is closed"),
        ("render --env A=b >/dev/full", "cannot write the output, so it is incomplete"),
        ("schema >/dev/full", "cannot write the output, so it is incomplete"),
    ],
)
def test_a_stream_that_fails_gives_no_traceback(command, message):
    if "/dev/full" in command and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    done = run(["sh", "-c", f"unset PYTHONUNBUFFERED; podgraft {command}"], input=WEB, check=False)
    assert done.returncode != 0
    assert done.stderr.startswith(f"podgraft: {message}")
    assert done.stderr.count("\n") == 1


def test_a_field_of_any_wrong_type_is_named_or_passed_on(render):
    extras = "          ports: [{containerPort: 80}]\n          env: [{name: A, value: b}]\n"
    workload = load(WEB + extras + "      serviceAccountName: web\n      tolerations: [{key: a}]\n")
    render("-g", "g.yaml", g=ALL_THREE)
    for pointer in pointers(workload):
        for wrong in (7, ["x"], {"x": None}):
            text = dump(apply_patch(workload, [{"op": "replace", "path": pointer, "value": wrong}]))
            done = render("-g", "g.yaml", "--kube-version=1.27", stdin=text)
            assert done.status != 2 or re.match(r"podgraft: <stdin>:\d+:\d+: ", done.err), pointer


def pointers(value, parent=""):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    )
    for step, child in children:
        yield f"{parent}/{step}"
        yield from pointers(child, f"{parent}/{step}")
