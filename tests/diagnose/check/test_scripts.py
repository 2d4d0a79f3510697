"""The kubectl lines of a Job: which are seen, which rights they need, and the Graft that replaces a patch."""

import json

import pytest

from podgraft.cluster.resources import known_resource
from podgraft.convert.kubectl.calls import parse_call
from podgraft.convert.kubectl.shell import kubectl_lines
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.manifests.documents import load
from tests.diagnose.check.helpers import codes, spots
from tests.support.commands import ROOT
from tests.support.workloads import container, daemon_set, job

RBAC = "rbac.authorization.k8s.io/v1"
APPEND = (
    """--type=json -p '[{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {"key": "a"}}]'"""
)


def scripted(script, **fields):
    return job(containers=[container(script=script, **fields)], serviceAccountName="hook")


def granted(verbs, kind="Role", namespace=None, **rule):
    metadata = {"name": "hook", "namespace": namespace}
    rule = {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": verbs.split(), **rule}
    binding = {
        "roleRef": {"kind": kind, "name": "hook"},
        "subjects": [{"kind": "ServiceAccount", "name": "hook"}],
    }
    return [
        {"apiVersion": RBAC, "kind": kind, "metadata": metadata, "rules": [rule]},
        {"apiVersion": RBAC, "kind": f"{kind}Binding", "metadata": metadata, **binding},
    ]


def patching(*operations, target="ds web"):
    """Each operation is its verb, its path below the pod's spec unless it is absolute, and its value."""
    patch = [
        {"op": verb, "path": path if path[0] == "/" else f"/spec/template/spec/{path}", "value": value}
        for verb, path, value in operations
    ]
    return f"kubectl patch {target} --type=json -p '{json.dumps(patch)}'"


def printed_graft(finding):
    return parse_graft(load(finding.fix.partition("\n")[2]))


def test_the_patch_job_has_three_faults_each_on_its_line_and_a_graft_to_replace_it():
    text = (ROOT / "examples/patch-job/usual-job.yaml").read_text()
    found = {spot.finding.code: spot for spot in spots(text)}
    lines = {code: text.splitlines()[spot.location.line - 1] for code, spot in found.items()}
    assert lines.keys() == {"floating-image", "append-patch", "missing-rbac"}
    assert {spot.finding.severity for spot in found.values()} == {"warning"}
    assert ":latest" in lines["floating-image"]
    assert " patch " in lines["append-patch"]
    assert " rollout status " in lines["missing-rbac"]
    assert "needs list and watch on daemonsets" in found["missing-rbac"].finding.message
    target = load((ROOT / "examples/patch-job/daemonset.yaml").read_text())
    result = plan([printed_graft(found["append-patch"].finding)], Target(target), Facts()).result
    assert (
        result["spec"]["template"]["spec"]["tolerations"][-1]["key"]
        == "node-role.kubernetes.io/control-plane"
    )


def test_the_graft_does_what_the_patch_does(api):
    values = {
        "containers/0/env": {"name": "B", "value": "no"},
        "containers/0/args": "--more",
        "volumes": {"name": "more", "emptyDir": {}},
        "initContainers": container("more", "true"),
    }
    patch = [
        {"op": "add", "path": f"/spec/template/spec/{at}/-", "value": value} for at, value in values.items()
    ]
    app = container(env=[{"name": "A"}], args=["--one"])
    before = daemon_set(
        containers=[app], volumes=[{"name": "one"}], initContainers=[container("one", "true")]
    )
    api.create(before)
    (spot,) = spots(scripted(f"kubectl patch ds web --type json -p '{json.dumps(patch)}'"))
    grafted = plan([printed_graft(spot.finding)], Target(before), Facts()).result
    patched = api.patch("DaemonSet", "web", patch, dry_run=True)
    assert api.replace(grafted, dry_run=True)["spec"] == patched["spec"]


@pytest.mark.parametrize(
    ("script", "seen"),
    [
        ("set -e; kubectl get po >/dev/null 2>&1 && /bin/kubectl version|cat", ["get po", "version"]),
        ("kubectl \\\n  -n 'a b' \\\n  get \"p\"o # kubectl no\n", ["-n a b get po"]),
        ("until kubectl get a; do sleep 1; done; x=$(kubectl get b)", ["get a", "get b"]),
        (
            'N=web\nexport K="ds"; A=1 timeout 5 kubectl get $K/${N} \'$N\' $NS $(NS) "\\$N"',
            ["get ds/web $N shop shop $N"],
        ),
        ("N=$(cat f); kubectl get $N; if x; then M=a; fi; kubectl get $M", ["get $N", "get $M"]),
        ("echo kubectl get a; echo 'x\nkubectl get b'\n# kubectl get c", []),
        ("cat <<-'END' | kubectl apply -f -\nkubectl get a\n\tEND\nkubectl get b", ["apply -f -", "get b"]),
        ("kubectl get 'unclosed", ["get unclosed"]),
    ],
)
def test_the_lines_that_are_seen(script, seen):
    lines = kubectl_lines(container(script=script, env=[{"name": "NS", "value": "shop"}]))
    assert [" ".join(line.words) for line in lines] == seen


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["/bin/bash", "-euo", "pipefail", "-c"], "args": ["kubectl get po"]},
        {"command": ["/usr/bin/env", "sh", "-ec", "kubectl get po"]},
        {"command": ["kubectl", "get"], "args": ["po"]},
        {"image": "example.com/tools/kubectl:1.34", "args": ["get", "po"]},
    ],
)
def test_the_ways_to_start_kubectl(fields):
    assert [line.words for line in kubectl_lines(fields)] == [["get", "po"]]


@pytest.mark.parametrize(
    ("script", "severities"),
    [
        (f"kubectl patch ds web {APPEND}", ["warning"]),
        (f"if ! kubectl patch ds web {APPEND}; then exit 1; fi", ["warning"]),
        (f"if x; then y; fi\nkubectl patch ds web {APPEND} || true", ["warning"]),
        (f"kubectl get ds web -o json | grep -q a ||\n kubectl patch ds web {APPEND}", ["note"]),
        (f"if ! grep -q a f; then\n kubectl patch ds web {APPEND}\nfi", ["note"]),
        (f"kubectl patch ds web {APPEND.replace('/-', '')}", []),
        (f"kubectl patch ds web {APPEND} --dry-run=server", []),
        (f"kubectl patch ds web {APPEND} --dry-run=none", ["warning"]),
        (patching(("add", "/data/9000", "shop/web:80"), target="cm tcp-services"), []),
        (patching(("add", "tolerations", []), ("add", "tolerations/-", {"key": "a"})), []),
        (patching(("remove", "tolerations/0", None), ("add", "tolerations/0", {"key": "a"})), []),
        (patching(("add", "volumes", []), ("add", "tolerations/-", {"key": "a"})), ["warning"]),
        (patching(("add", "volumes/0", {"name": "a"}), ("add", "volumes/0", {"name": "b"})), ["warning"]),
        ("""kubectl patch ds web -p '{"spec": {"minReadySeconds": 1}}'""", []),
    ],
)
def test_which_patches_repeat(script, severities):
    assert [spot.finding.severity for spot in spots(scripted(script))] == severities


@pytest.mark.parametrize(
    "script",
    [
        f"kubectl patch ds $X {APPEND}",
        f"kubectl patch widget web {APPEND}",
        f"kubectl patch ds web {APPEND.replace('key', 'kee')}",
        patching(("add", "containers/0/command/-", "--more")),
        patching(("add", "containers/0/args/0", "--first")),
        patching(("add", "initContainers/0", {"name": "first", "image": "a:1"})),
    ],
)
def test_no_graft_is_printed_that_would_not_do_the_same(script):
    (spot,) = spots(scripted(script))
    assert "Graft" not in spot.finding.fix


STATUS = "kubectl -n shop rollout status ds/web"


@pytest.mark.parametrize(
    ("others", "lacks"),
    [
        (granted("get patch"), True),
        (granted("get list watch"), False),
        (granted("*", "ClusterRole"), False),
        (granted("*", resourceNames=["web"]), False),
        (granted("*", resourceNames=["other"]), True),
        (granted("*", apiGroups=[""]), True),
        (granted("*", namespace="elsewhere"), True),
        # What the files do not hold may give any right.
        (granted("get")[1:], False),
        ([], False),
    ],
)
def test_which_roles_are_enough(others, lacks):
    assert codes([scripted(STATUS), *others]) == ["missing-rbac"] * lacks


@pytest.mark.parametrize(
    ("kind", "name", "lacks"),
    [
        ("Group", "system:serviceaccounts", False),
        ("Group", "system:serviceaccounts:shop", False),
        ("Group", "system:serviceaccounts:other", True),
        ("User", "system:serviceaccount:shop:hook", False),
        ("User", "system:serviceaccount:shop:other", True),
    ],
)
def test_an_account_also_has_the_rights_of_its_groups_and_its_user_name(kind, name, lacks):
    role, binding = granted("list watch", "ClusterRole")
    hook = scripted(STATUS)
    hook["metadata"]["namespace"] = "shop"
    objects = [hook, *granted("get"), role, binding | {"subjects": [{"kind": kind, "name": name}]}]
    assert codes(objects) == ["missing-rbac"] * lacks


@pytest.mark.parametrize(
    "line",
    [
        "get ds web",
        "get daemonsets.apps -l a=b",
        "rollout status daemonset/web --timeout 2s",
        "wait ds/web --for=delete --timeout=2s",
        "rollout restart ds web",
        'patch ds/web -p {"metadata":{"labels":{"a":"b"}}}',
        "set env ds/web A=1",
        "set image ds/web app=a:2",
        "label ds web a=b",
        "annotate ds -l x=y a=b",
        "delete ds web --wait=false",
        "get ds web --watch=false",
        "get ds -L app",
        "wait ds/web --for=delete --timeout=0",
        "set env ds/web --list",
        "label ds web a=b --dry-run=client",
    ],
)
def test_the_verbs_are_those_that_kubectl_is_denied_without(api, line):
    workload = daemon_set()
    workload["metadata"]["labels"] = {"x": "y"}
    api.create(workload)
    verbs = parse_call(line.split(), known_resource).verbs()

    def is_denied(held):
        user = api.user([{"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["create", *held]}])
        return "forbidden" in user.kubectl(*line.split(), check=False).stderr

    assert [verb for verb in verbs if not is_denied(set(verbs) - {verb})] == []
    assert not is_denied(verbs)
