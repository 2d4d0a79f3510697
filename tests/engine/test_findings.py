"""Each finding of a plan carries the grafts that it is about, and no others."""

import pytest

from tests.engine.builders import app_graft, env, env_graft, graft, planned, pod_graft, workload

BYSTANDER = graft({"template": {"metadata": {"labels": {"team": "a"}}}}, "team")
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
SIDECAR = {"name": "log", "image": "log:1"}
TOLERATION = {"key": "a", "operator": "Exists"}


def about(outcome):
    return {(str(found.code), found.grafts) for found in outcome.findings}


@pytest.mark.parametrize(
    ("code", "culprit", "obj"),
    [
        ("unresolved-reference", env_graft(URL="http://$(HOST)"), workload()),
        ("conflict", env_graft(A="new"), workload({"env": env(A="old")})),
        ("conflict", env_graft(spec={"onConflict": "Fail"}, A="new"), workload({"env": env(A="old")})),
        ("no-match", pod_graft({"containers": [{"name": "absent", "env": env(A="1")}]}), workload()),
        ("no-match", graft({"sidecars": [SIDECAR]}), workload(spec={"os": {"name": "windows"}})),
        ("invalid-result", app_graft({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}), workload()),
        ("pod-security", graft({"sidecars": [SIDECAR]}), workload({"securityContext": RESTRICTED})),
        ("weaker-than-native", graft({"sidecars": [SIDECAR], "sidecarMode": "Classic"}), workload()),
        (
            "not-checked",
            graft({"match": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}, kind="ClusterGraft"),
            workload(),
        ),
        (
            "not-checked",
            graft({"restartOnConfigChange": True}),
            workload({"envFrom": [{"configMapRef": {"name": "unseen"}}]}),
        ),
        (
            "duplicate-toleration",
            pod_graft({"tolerations": [{"key": "b", "operator": "Exists"}]}),
            workload(spec={"tolerations": [TOLERATION, TOLERATION]}),
        ),
    ],
)
def test_a_finding_names_its_graft_and_not_a_bystander(code, culprit, obj):
    found = about(planned([culprit, BYSTANDER], obj))
    assert (code, (str(culprit.id),)) in found
    assert {grafts for _, grafts in found} == {(str(culprit.id),)}


def test_a_conflict_between_grafts_is_about_both():
    outcome = planned([env_graft("a", A="1"), env_graft("b", "ClusterGraft", A="2"), BYSTANDER], workload())
    assert about(outcome) == {("conflict", ("ClusterGraft/b", "Graft/a"))}


def test_a_finding_about_the_objects_own_sidecar_names_no_graft():
    obj = workload(spec={"initContainers": [{**SIDECAR, "restartPolicy": "Always"}]})
    outcome = planned(BYSTANDER, obj, lower_sidecars=True, native_sidecars="no")
    assert about(outcome) == {("weaker-than-native", ())}
