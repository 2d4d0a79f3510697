from types import MappingProxyType, SimpleNamespace

import pytest

from podgraft import FieldError, GraftId, InputError, Target, plan
from tests.engine.builders import (
    app_graft,
    codes,
    env_graft,
    graft,
    grafted,
    planned,
    pod,
    pod_graft,
    spec_of,
    variables,
    workload,
)

OWNED = {
    "labels": {"app": "web", "pod-template-hash": "5d"},
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "controller": True}
    ],
}
LOCKED_DOWN = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
RESTRICTED = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"


def labelling(name="g", **labels):
    return graft({"template": {"metadata": {"labels": labels}}}, name)


@pytest.mark.parametrize(
    "bad",
    [
        "containers: [{name: app, volumeMounts: [{name: nope, mountPath: /m}], env: [{name: B, value: b}]}]",
        "containers: [{name: app, resources: {requests: {example.com/gpu: 2}}}]",
        "containers: [{name: app, livenessProbe: {periodSeconds: 3}}]",
        "containers: [{name: app, resources: {claims: [{name: undeclared}]}}]",
        "restartPolicy: Never",
        "dnsPolicy: None",
        "volumes: [{name: $(podgraft.kind), emptyDir: {}}]",
    ],
)
@pytest.mark.parametrize("name", ["a", "z"])
def test_a_graft_that_makes_the_pod_invalid_is_refused_whole_and_the_others_go_on(bad, name):
    outcome = planned([pod_graft(bad, name), env_graft("m", A="1")], workload())
    assert (codes(outcome), outcome.refused) == (["error invalid-result"], (GraftId(name),))
    assert outcome.result == grafted(env_graft(A="1"), workload())


def test_a_volume_may_come_from_another_graft_or_a_claim_template():
    mount = app_graft("volumeMounts: [{name: data, mountPath: /m}]")
    assert not planned([mount, pod_graft("volumes: [{name: data, emptyDir: {}}]", "z")], workload()).refused
    stateful = workload(kind="StatefulSet")
    stateful["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    assert not planned(mount, stateful).refused


def test_a_fault_that_the_object_already_has_refuses_nothing():
    assert variables(grafted(env_graft(A="1"), workload("volumeMounts: [{name: x, mountPath: /m}]"))) == [
        "A=1"
    ]


def test_two_grafts_with_the_same_fault_are_both_refused():
    grafts = [app_graft("volumeMounts: [{name: nope, mountPath: /m}]", name) for name in "ab"]
    assert planned(grafts, workload()).refused == (GraftId("a"), GraftId("b"))


def test_a_graft_that_another_clears_the_way_for_is_applied_or_the_plan_says_it_is_not_done(monkeypatch):
    obj = pod()
    obj["spec"]["containers"].append({"name": "proxy", "image": "old:1"})
    removal = graft("remove: {spec: {containers: [{name: proxy}]}}", "weaker")
    grafts = [removal, graft("sidecars: [{name: proxy, image: 'new:1'}]", "stronger")]
    assert planned(grafts, obj).result["spec"]["initContainers"][0]["image"] == "new:1"
    monkeypatch.setattr("podgraft.engine.plan._MOST_PASSES", 0)
    assert "the next run may too" in plan(grafts, Target(obj)).findings[-1].message


def test_a_selectors_label_is_never_changed():
    removal = graft("remove: {metadata: {labels: {app: true}}}")
    for wish in (labelling(app="other"), removal):
        assert codes(planned(wish, workload())) == ["error invalid-result"]
    assert not planned(labelling(tier="b"), workload(labels={"app": "web", "tier": "a"})).refused


def test_a_controlled_pod_only_gains_labels():
    assert codes(planned(labelling(app="other"), pod(**OWNED))) == ["error invalid-result"]
    assert not planned(labelling(team="a"), pod(**OWNED)).refused
    assert not planned(labelling(app="other"), pod()).refused


@pytest.mark.parametrize("operator", ["Exists", "DoesNotExist"])
def test_a_graft_that_changes_which_grafts_match_is_refused(operator):
    picky = env_graft(
        "z",
        spec={"match": {"selector": {"matchExpressions": [{"key": "team", "operator": operator}]}}},
        A="1",
    )
    outcome = planned([labelling(team="a"), picky], workload())
    assert (outcome.refused, codes(outcome)) == ((GraftId("g"),), ["error invalid-result"])
    assert "Graft/z" in outcome.findings[0].message


def test_a_live_pod_takes_a_graft_whole_or_not_at_all_and_names_its_owner():
    both = graft(
        "template: {metadata: {labels: {a: b}}, "
        "spec: {nodeSelector: {a: b}, containers: [{name: app, args: [x]}]}}"
    )
    outcome = planned([both, pod_graft("tolerations: [{operator: Exists}]", "h")], pod(**OWNED), live=True)
    assert [op["path"] for op in outcome.patch] == ["/spec/tolerations"]
    (finding,) = outcome.findings
    assert (finding.code, finding.fix) == ("needs-new-pod", "graft Deployment/web instead")
    assert all(
        field in f"{finding.path} {finding.message}" for field in ("nodeSelector", "containers[app].args")
    )


def test_a_live_job_is_frozen_and_its_manifest_is_not():
    assert codes(planned(env_graft(A="1"), workload(kind="Job"), live=True)) == ["error needs-new-pod"]
    assert variables(grafted(env_graft(A="1"), workload(kind="Job"))) == ["A=1"]


def test_a_namespace_that_enforces_baseline_refuses_only_what_breaks_that_level():
    baseline = {"namespace_labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    privileged = graft("sidecars: [{name: s, image: s, securityContext: {privileged: true}}]")
    assert codes(planned(privileged, workload(), **baseline)) == ["error pod-security"]
    assert codes(planned(graft("sidecars: [{name: s, image: s}]"), workload(), **baseline)) == []


def test_a_bare_sidecar_in_a_restricted_pod_is_told_what_it_lacks():
    obj, bare = workload(LOCKED_DOWN, RESTRICTED), graft("sidecars: [{name: s, image: s}]")
    outcome = planned(bare, obj)
    assert (codes(outcome), len(spec_of(outcome.result)["initContainers"])) == (["warning pod-security"], 1)
    fix = outcome.findings[0].fix
    assert ("allowPrivilegeEscalation" in fix, "capabilities" in fix, "seccomp" in fix) == (True, True, False)
    enforcing = {"pod-security.kubernetes.io/enforce": "restricted"}
    assert codes(planned(bare, obj, namespace_labels=enforcing)) == ["error pod-security"]
    assert codes(planned(bare, workload(), namespace_labels=enforcing)) == []
    assert codes(planned(graft(f"sidecars: [{{name: s, image: s, {LOCKED_DOWN}}}]"), obj)) == []


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (workload("env: {A: b}"), "spec.template.spec.containers[0].env: expected a list, found a mapping"),
        (workload("env: [A=b]"), "spec.template.spec.containers[0].env[0]: expected a mapping, found text"),
        (pod(spec="containers: [{image: a}]"), "spec.containers[0]: this entry needs a name"),
        (pod(spec="containers: [null]"), "spec.containers[0]: expected a mapping, found null"),
        ({**pod(), "spec": ["a"]}, "spec: expected a mapping, found a list"),
        ({**workload(), "spec": "a"}, "spec: expected a mapping, found text"),
        ({**pod(), "spec": SimpleNamespace()}, "spec: expected a mapping, found a Python SimpleNamespace"),
        (pod(annotations=["a"]), "metadata.annotations: expected a mapping, found a list"),
    ],
)
def test_a_misshapen_object_is_named_with_its_field(obj, message):
    with pytest.raises(FieldError) as caught:
        plan([env_graft(A="1")], Target(obj))
    assert str(caught.value) == message


def test_a_view_of_an_object_is_planned_like_the_object():
    grafts = [env_graft(A="1")]
    assert plan(grafts, Target(MappingProxyType(pod()))) == plan(grafts, Target(pod()))


def test_two_different_grafts_of_one_name_are_an_error():
    assert variables(grafted([env_graft(A="1"), env_graft(A="1")], pod())) == ["A=1"]
    with pytest.raises(InputError, match="two different grafts named g"):
        plan([env_graft(A="1"), env_graft(A="2")], Target(pod()))
