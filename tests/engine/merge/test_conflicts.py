import pytest

from tests.engine.builders import (
    app_graft,
    codes,
    container,
    env,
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

ENFORCED = {"failurePolicy": "Fail"}


@pytest.mark.parametrize(
    ("policy", "result", "code"),
    [
        ("Override", ["A=new", "B=new"], "note conflict"),
        ("Keep", ["A=old", "B=new"], "note conflict"),
        ("Fail", ["A=old"], "error conflict"),
    ],
)
def test_a_conflict_with_the_object(policy, result, code):
    outcome = planned(
        env_graft(spec={"onConflict": policy}, A="new", B="new"), workload({"env": env(A="old")})
    )
    assert (variables(outcome.result), codes(outcome)) == (result, [code])
    finding = outcome.findings[0]
    assert (finding.object, finding.path) == (
        "Deployment/shop/web",
        "spec.template.spec.containers[app].env[A]",
    )
    assert "old" not in finding.message


def test_a_default_is_no_conflict():
    obj = workload("imagePullPolicy: IfNotPresent", "{dnsPolicy: ClusterFirst, serviceAccountName: default}")
    wish = "{dnsPolicy: Default, serviceAccountName: x, containers: [{name: app, imagePullPolicy: Always}]}"
    outcome = planned(pod_graft(wish, onConflict="Fail"), obj)
    assert (len(outcome.patch), outcome.findings) == (3, ())


def test_a_value_that_we_recorded_is_no_conflict():
    live = grafted(env_graft(spec={"onConflict": "Fail"}, A="1"), workload(), live=True)
    assert variables(grafted(env_graft(spec={"onConflict": "Fail"}, A="2"), live, live=True)) == ["A=2"]


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (("z", "Graft", {"priority": 1}), ("a", "ClusterGraft", {})),
        (("z", "ClusterGraft", {}), ("a", "Graft", {})),
        (("a", "Graft", {}), ("b", "Graft", {})),
        (("z", "ClusterGraft", ENFORCED), ("a", "Graft", {"priority": 99})),
    ],
)
def test_between_grafts_priority_wins_then_the_cluster_then_the_name(winner, loser):
    grafts = [env_graft(*loser, A="lost", B="rest"), env_graft(*winner, A="won")]
    outcome = planned(grafts, workload())
    # An override by priority is meant, so it is no warning.
    said = "note conflict" if winner[2].get("priority") else "warning conflict"
    assert (sorted(variables(outcome.result)), codes(outcome)) == (["A=won", "B=rest"], [said])
    for order in (grafts, grafts[::-1]):
        live = workload()
        for one in order:
            live = grafted(one, live, live=True)
        assert sorted(variables(live)) == ["A=won", "B=rest"]


def test_a_stronger_cluster_graft_wins_over_an_enforced_one():
    grafts = [
        env_graft("z", "ClusterGraft", {"priority": 1}, A="won"),
        env_graft("a", "ClusterGraft", ENFORCED, A="x"),
    ]
    assert variables(grafted(grafts, pod())) == ["A=won"]


def test_grafts_that_agree_have_no_conflict():
    assert codes(planned([env_graft("a", A="1"), env_graft("b", A="1")], pod())) == []


@pytest.mark.parametrize(
    "undoing",
    [
        "remove: {spec: {containers: [{name: agent}]}}",
        "remove: {spec: {containers: [{name: '*', env: true}]}}",
        "remove: {spec: {volumes: true}}",
        "template: {spec: {containers: [{name: agent, image: other}]}}",
        "template: {spec: {containers: [{name: app, env: [{name: A, append: x}]}]}}",
        "template: {spec: {volumes: [{name: v, hostPath: {path: /}}]}}",
        "images: [{from: agents.example/, to: elsewhere.example/}]",
        "initContainers: [{name: agent, image: other}]",
        "onConflict: Keep\ntemplate: {spec: {containers: [{name: app, env: [{name: A, value: enforced}]}]}}",
        "template: {metadata: {annotations: {podgraft.dev/skip: '*'}}}",
    ],
)
def test_a_namespaced_graft_never_undoes_an_enforced_one(undoing):
    enforced = graft(
        """
        failurePolicy: Fail
        sidecars: [{name: agent, image: agents.example/agent}]
        template:
          spec:
            volumes: [{name: v, emptyDir: {}}]
            containers: [{name: app, env: [{name: A, value: enforced}]}]
        """,
        kind="ClusterGraft",
    )
    rival = graft({**graft(undoing).raw["spec"], "priority": 100}, "rival")
    obj = pod({"env": env(A="own")})
    outcome = planned([rival, enforced], obj)
    assert outcome.result["spec"] == grafted(enforced, obj)["spec"]
    assert enforced.id not in outcome.refused


def test_a_forged_record_does_not_outrank_an_enforced_graft():
    forged = grafted(
        env_graft("a", "ClusterGraft", {**ENFORCED, "priority": 9}, A="forged"), workload(), live=True
    )
    assert variables(grafted(env_graft("z", "ClusterGraft", ENFORCED, A="real"), forged, live=True)) == [
        "A=real"
    ]


def test_a_weaker_removal_spares_what_a_stronger_graft_wants():
    removal = graft("remove: {spec: {containers: [{name: app, resources: true}]}}", "z")
    obj = workload("resources: {limits: {cpu: 1, memory: 1Gi}}")
    result = grafted([removal, app_graft("resources: {limits: {cpu: 2}}")], obj)
    assert container(result)["resources"] == {"limits": {"cpu": 2}}


def test_of_two_grafts_that_are_invalid_together_the_enforced_one_stays_whatever_its_priority():
    enforced = app_graft("resources: {limits: {cpu: 1}}", "cap", "ClusterGraft", **ENFORCED)
    greedy = app_graft("resources: {requests: {cpu: 2}}", "greedy", priority=100)
    outcome = planned([enforced, greedy], pod())
    assert (container(outcome.result)["resources"], outcome.refused) == ({"limits": {"cpu": 1}}, (greedy.id,))


def test_a_refused_graft_applies_in_the_same_plan_once_another_has_cleared_its_way():
    strict = env_graft("a", spec={"onConflict": "Fail"}, A="new")
    clearing = graft("remove: {spec: {containers: [{name: app, env: [{name: A}]}]}}", "b")
    assert variables(grafted([strict, clearing], workload({"env": env(A="old")}))) == ["A=new"]


def test_a_recorded_graft_that_says_fail_overrides_nothing_once_its_ally_is_taken_back():
    grafts = [env_graft("ally", A="new"), env_graft("strict", spec={"onConflict": "Fail"}, A="new")]
    live = grafted(grafts, workload({"env": env(A="own")}), live=True)
    assert variables(live) == ["A=new"]
    assert variables(grafted([], live, live=True, retract=["ally"])) == ["A=own"]


@pytest.mark.parametrize(("policy", "code"), [("Keep", "note conflict"), ("Fail", "error conflict")])
def test_another_source_for_a_volume_is_a_conflict(policy, code):
    wish = pod_graft("volumes: [{name: v, hostPath: {path: /}}]", onConflict=policy)
    outcome = planned(wish, pod(spec="volumes: [{name: v, emptyDir: {}}]"))
    assert (outcome.patch, codes(outcome)) == ([], [code])


def test_of_two_sources_for_a_volume_the_stronger_grafts_wins():
    weak = pod_graft("volumes: [{name: v, hostPath: {path: /}}]", "b")
    outcome = planned([weak, pod_graft("volumes: [{name: v, emptyDir: {}}]", "a")], pod())
    assert spec_of(outcome.result)["volumes"] == [{"name": "v", "emptyDir": {}}]
    assert set(codes(outcome)) == {"warning conflict"}
