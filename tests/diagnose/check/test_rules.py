"""Each trap, in a file: its code, its line, and that the API server agrees where it has a say."""

import pytest

from podgraft.diagnose.removed_apis import REMOVED
from podgraft.kube.syntax.versions import parse_version
from tests.diagnose.check.helpers import codes, spots
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.kube import ApiError
from tests.support.workloads import container, pod

every_version = pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)

# Each `# <` marks the line on which that code is expected.
TRAPS = """\
apiVersion: extensions/v1beta1  # < removed-api on-delete
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      tolerations:
        - {key: example.com/gpu, operator: Exists}
        - {key: other}
        - {key: down, effect: NoExecute, tolerationSeconds: 30}
        - {key: down, effect: NoExecute, tolerationSeconds: 60}
        - {key: example.com/gpu, operator: Exists}  # < duplicate-toleration
      initContainers:
        - name: proxy  # < init-never-ends
          image: proxy:1
          command: [sh, -c, sleep infinity]
        - name: native
          image: proxy:1
          restartPolicy: Always  # < sidecar-unsupported
      containers:
        - name: app
          image: example.com:5000/app  # < floating-image
          env:
            - {name: A, value: "1"}
            - name: URL  # < unresolved-reference
              value: $(HOST)/x
            - {name: HOST, value: h}
            - {name: A, value: "2"}  # < duplicate-env
            - name: log.debug  # < invalid-env
              value: yes
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  updateStrategy:
    type: OnDelete  # < on-delete
  template:
    spec:
      containers:
        - name: db
---
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
    - name: app
      env:
        - value: nameless  # < invalid-env
"""


def lines_and_codes(text):
    return sorted((spot.location.line, spot.finding.code) for spot in spots(text, (1, 27)))


def test_each_trap_is_found_on_its_line():
    marked = enumerate(TRAPS.splitlines(), 1)
    expected = [(number, code) for number, line in marked for code in line.partition("# <")[2].split()]
    assert lines_and_codes(TRAPS) == sorted(expected)


def test_a_comment_silences_its_own_finding_and_no_other():
    everything = lines_and_codes(TRAPS)
    assert lines_and_codes(TRAPS.replace("# < removed-api on-delete", "# podgraft: ignore on-delete")) == [
        found for found in everything if found != (1, "on-delete")
    ]
    silent = TRAPS.replace("# <", "# podgraft: ignore").replace("api on-delete", "api, on-delete")
    assert lines_and_codes(silent) == []


@pytest.mark.parametrize(
    ("above", "found"),
    [
        ("# podgraft: ignore floating-image because it is ours", []),
        ("args: []  # podgraft: ignore floating-image", ["floating-image"]),
    ],
)
def test_the_line_above_counts_only_if_it_is_a_comment(above, found):
    assert codes(f"kind: Pod\nspec:\n  containers:\n  - name: a\n    {above}\n    image: a\n") == found


def test_sound_uses_are_left_alone():
    variables = [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A) $$(C) $(date +%s)"}, {"name": "C"}]
    spec = {
        "containers": [
            container(env=variables, image="a@sha256:" + "0" * 64),
            container("b", image="${IMAGE}"),
        ],
        "initContainers": [container("side", "sleep infinity", restartPolicy="Always")],
    }
    assert codes(pod(**spec)) == []


@pytest.mark.parametrize("entry", [{"name": "A", "$patch": "delete"}, {"$patch": "replace"}])
def test_a_kustomize_patch_is_not_judged_as_a_workload(entry):
    assert codes(pod(containers=[container(env=[entry])])) == []


VARIABLES = [
    *({"name": name} for name in ("a.b-c_d", "1A", "A B", "A=B", "a/b", "É", ".", "..a")),
    *({"name": "A", "value": value} for value in ("", None, 1, 1.5, False, ["a"])),
    *(
        {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for path in (
            "metadata.uid",
            "metadata.labels['a']",
            "metadata.labels",
            "status.podIPs",
            "status.phase",
            "",
        )
    ),
    {"name": "A", "value": "", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    {"name": "A", "value": "x", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    {"name": "A", "valueFrom": {}},
    {"name": "A", "valueFrom": "s"},
    {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}},
    {"name": "A", "valueFrom": {"secretRef": {"name": "s", "key": "k"}}},
    {"name": "A", "valueFrom": {"configMapKeyRef": {"key": "k"}}},
    {"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    {"name": "A", "vaule": "x"},
    {"name": 1},
    {"A": "1"},
    "A=1",
]


@every_version
def test_invalid_env_is_what_the_api_server_refuses(api):
    def is_refused(obj):
        try:
            api.request("POST", api.path("Pod"), obj, params={"dryRun": "All", "fieldValidation": "Strict"})
        except ApiError:
            return True
        return False

    for variable in VARIABLES:
        obj = pod(containers=[container(env=[variable])])
        assert codes(obj, version=parse_version(api.version)) == ["invalid-env"] * is_refused(obj), variable


@every_version
def test_removed_api_is_what_the_api_server_does_not_serve(api):
    def serves(api_version, kind):
        try:
            return any(
                entry["kind"] == kind for entry in api.request("GET", f"/apis/{api_version}")["resources"]
            )
        except ApiError:
            return False

    version = parse_version(api.version)
    for (old, kind), (_, successor) in REMOVED.items():
        (spot,) = spots({"apiVersion": old, "kind": kind, "metadata": {"name": "a"}}, version)
        gone = spot.finding.severity == "error"
        # What came in 1.24 or later is off by default, so a server cannot show that it still has it.
        on_by_default = REMOVED[old, kind][0] < (1, 32)
        assert not serves(old, kind) if gone else serves(old, kind) or not on_by_default, (old, kind)
        assert not (gone and successor) or serves(successor, kind), (old, kind)
