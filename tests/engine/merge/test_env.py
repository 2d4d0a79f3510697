import pytest

from podgraft import ConfigRef, config_data
from podgraft.kube.config import UNREADABLE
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
    variables,
    workload,
)

FROM_SECRET = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}}


def appending(tokens, name="g", separator=",", **more):
    return app_graft({"env": [{"name": "NO_PROXY", "append": tokens, "separator": separator}]}, name, **more)


@pytest.mark.parametrize(
    ("present", "wanted", "result"),
    [
        ({"A": "1"}, {"B": "2"}, ["A=1", "B=2"]),
        ({"A": "1", "B": "1", "C": "1"}, {"B": "2"}, ["A=1", "B=2", "C=1"]),
        ({"N": "1"}, {"H": "$(N)"}, ["N=1", "H=$(N)"]),
        ({"X": "1", "A": "1", "Y": "1"}, {"A": "$(B)", "B": "2"}, ["X=1", "B=2", "A=$(B)", "Y=1"]),
        ({}, {"A": "$(B)", "B": "$(C)", "C": "3"}, ["C=3", "B=$(C)", "A=$(B)"]),
        ({"U": "$(B)", "Z": "1"}, {"B": "2"}, ["B=2", "U=$(B)", "Z=1"]),
        ({"A": "$$(B)"}, {"B": "2"}, ["A=$$(B)", "B=2"]),
    ],
)
def test_a_new_variable_goes_last_unless_references_say_otherwise(present, wanted, result):
    outcome = planned(env_graft(**wanted), pod({"env": env(**present)}))
    assert variables(outcome.result) == result
    assert "warning unresolved-reference" not in codes(outcome)


@pytest.mark.parametrize(
    ("present", "wanted", "result"),
    [
        ({"U": "$(B)", "C": "3"}, {"B": "$(C)"}, ["U=$(B)", "C=3", "B=$(C)"]),
        ({"A": "1", "B": "2"}, {"A": "$(B)"}, ["A=$(B)", "B=2"]),
        ({}, {"A": "$(MISSING)"}, ["A=$(MISSING)"]),
        ({}, {"A": "$(B)", "B": "$(A)"}, ["B=$(A)", "A=$(B)"]),
    ],
)
def test_a_reference_that_no_order_can_resolve_is_reported_and_nothing_moves(present, wanted, result):
    outcome = planned(env_graft(**wanted), pod({"env": env(**present)}))
    assert variables(outcome.result) == result
    assert codes(outcome).count("warning unresolved-reference") == 1


def test_the_objects_own_loose_references_are_not_our_business():
    assert codes(planned(env_graft(A="1"), pod({"env": env(X="$(NOPE)")}))) == []


def test_removing_a_variable_that_another_needs_is_reported():
    removal = graft("remove: {spec: {containers: [{name: '@app', env: [{name: A}]}]}}")
    assert codes(planned(removal, pod({"env": env(A="1", B="$(A)")}))) == ["warning unresolved-reference"]


def test_wanted_variables_in_another_order_are_no_work():
    live = pod({"env": env(OWN="1", EXTRA="2", FOREIGN="3")})
    assert planned(env_graft(EXTRA="2", OWN="1"), live, live=True).patch == []


def test_of_duplicates_the_last_is_edited_and_all_are_removed():
    obj = pod({"env": [*env(X="1"), *env(Y="2"), *env(X="3")]})
    outcome = planned(env_graft(X="4"), obj)
    assert variables(outcome.result) == ["X=1", "Y=2", "X=4"]
    assert "warning shadowed-env" in codes(outcome)
    assert planned(env_graft(X="3"), obj).patch == []
    removal = graft("remove: {spec: {containers: [{name: app, env: [{name: X}]}]}}")
    assert variables(grafted(removal, obj)) == ["Y=2"]


def test_value_and_value_from_are_switched_whole():
    secret = grafted(app_graft({"env": [FROM_SECRET]}), pod({"env": env(A="plain")}))
    assert container(secret)["env"] == [FROM_SECRET]
    assert container(grafted(env_graft(A="plain"), secret))["env"] == env(A="plain")


@pytest.mark.parametrize(
    ("present", "tokens", "result"),
    [
        (None, ".svc", ".svc"),
        ("", ".svc", ".svc"),
        ("localhost", ".svc,10.0.0.0/8", "localhost,.svc,10.0.0.0/8"),
        ("localhost, .svc", ".svc", "localhost, .svc"),
        ("localhost,", ".svc", "localhost,.svc"),
        (".svc.cluster.local", ".svc", ".svc.cluster.local,.svc"),
    ],
)
def test_append_adds_the_tokens_that_are_lacking(present, tokens, result):
    obj = pod({"env": [] if present is None else env(NO_PROXY=present)})
    assert variables(grafted(appending(tokens, onConflict="Fail"), obj)) == [f"NO_PROXY={result}"]


def test_appends_of_several_grafts_add_up_on_a_value_set_by_another():
    grafts = [appending("b", "b"), env_graft("c", NO_PROXY="base"), appending("a", "a")]
    outcome = planned(grafts, pod())
    assert (variables(outcome.result), codes(outcome)) == (["NO_PROXY=base,a,b"], [])


def test_an_append_with_another_separator_is_left_out_so_that_the_value_does_not_grow():
    grafts = [appending("a", "a", " "), appending("b", "b"), appending("c", "c", " ")]
    outcome = planned(grafts, pod())
    assert (variables(outcome.result), codes(outcome)) == (["NO_PROXY=a c"], ["warning conflict"])
    assert "same separator" in outcome.findings[0].fix
    assert planned(grafts, outcome.result).patch == []


def test_nothing_is_appended_to_a_variable_from_a_secret():
    obj = pod({"env": [{**FROM_SECRET, "name": "NO_PROXY"}]})
    outcome = planned(appending("a"), obj)
    assert (outcome.patch, codes(outcome)) == ([], ["warning conflict"])
    assert codes(planned(appending("a", onConflict="Fail"), obj)) == ["error conflict"]


def test_an_append_refers_to_a_value_from_value_from():
    origin = {"configMapKeyRef": {"name": "proxy", "key": "hosts"}}
    obj = workload({"env": [{"name": "NO_PROXY", "valueFrom": origin}]})
    live = grafted(appending("a"), obj, live=True)
    assert container(live)["env"] == [
        {"name": "PODGRAFT_ORIGINAL_NO_PROXY", "valueFrom": origin},
        {"name": "NO_PROXY", "value": "$(PODGRAFT_ORIGINAL_NO_PROXY),a"},
    ]
    assert grafted([], live, live=True, retract=["g"])["spec"] == obj["spec"]


def test_a_value_from_that_an_append_cannot_keep_is_left_with_a_warning():
    origin = {"configMapKeyRef": {"name": "proxy", "key": "hosts"}}
    optional = {"configMapKeyRef": {**origin["configMapKeyRef"], "optional": True}}
    deployed, may_be_absent = (
        workload({"env": [{"name": "NO_PROXY", "valueFrom": o}]}) for o in (origin, optional)
    )
    deployed["metadata"]["annotations"] = {"meta.helm.sh/release-name": "web"}
    for obj in (deployed, may_be_absent):
        outcome = planned(appending("a"), obj, live=True)
        assert (outcome.patch, codes(outcome)) == ([], ["warning conflict"])


def test_an_append_builds_on_a_value_from_env_from_or_says_that_it_may_hide_one():
    obj, ref = workload({"envFrom": [{"configMapRef": {"name": "proxy"}}]}), ConfigRef("ConfigMap", "proxy")
    having, lacking = (config_data({"data": {key: "x"}}) for key in ("NO_PROXY", "OTHER"))
    for configs, value, findings in (
        ({ref: having}, "$(NO_PROXY),a", []),
        ({ref: lacking}, "a", []),
        ({ref: None}, "a", []),
        ({ref: UNREADABLE}, "a", ["warning shadowed-env"]),
        ({}, "a", ["warning shadowed-env"]),
    ):
        outcome = planned(appending("a"), obj, configs=configs)
        assert (variables(outcome.result), codes(outcome)) == ([f"NO_PROXY={value}"], findings)
    assert outcome.unseen_configs == (ref,)
    live = grafted(appending("a"), obj, live=True, configs={ref: having})
    for blind in (appending("a"), graft({}, "other")):
        assert planned(blind, live, live=True).patch == []


@pytest.mark.parametrize(
    ("present", "wanted", "result"),
    [
        (None, ["-v"], ["-v"]),
        (["-v", "run"], ["-v", "-q"], ["-v", "run", "-q"]),
        (["--a", "1"], ["--b", "1"], ["--a", "1", "--b", "1"]),
        (["--b", "1"], ["--b", "1"], ["--b", "1"]),
    ],
)
def test_append_args_adds_the_arguments_that_are_lacking(present, wanted, result):
    assert container(grafted(app_graft({"appendArgs": wanted}), pod({"args": present})))["args"] == result


def test_placeholders_are_filled_in_and_escapes_are_left_to_whoever_expands_them():
    text = "$(podgraft.namespace)/$(podgraft.kind)/$(podgraft.workload)/$(podgraft.container)"
    spec = {
        "metadata": {"annotations": {"a": "$$(podgraft.kind) $(podgraft.kind)"}},
        "spec": {"containers": [{"name": "*", "env": env(ID=text, RAW="$$(podgraft.kind)")}]},
    }
    result = grafted(graft({"template": spec}), workload())
    assert variables(result) == ["ID=shop/Deployment/web/app", "RAW=$$(podgraft.kind)"]
    assert result["spec"]["template"]["metadata"]["annotations"] == {"a": "$(podgraft.kind) Deployment"}


def test_an_escape_is_left_in_a_probe_and_not_in_a_hook_which_the_kubelet_does_not_expand():
    escaped = {"exec": {"command": ["echo", "$$(podgraft.kind)"]}}
    app = container(grafted(app_graft({"livenessProbe": escaped, "lifecycle": {"preStop": escaped}}), pod()))
    assert app["livenessProbe"] == escaped
    assert app["lifecycle"]["preStop"]["exec"]["command"] == ["echo", "$(podgraft.kind)"]


def test_an_unknown_namespace_refuses_a_graft_that_needs_it():
    obj, wish = pod(namespace=None), env_graft(NS="$(podgraft.namespace)")
    assert codes(planned(wish, obj)) == ["error invalid-result"]
    assert variables(grafted(wish, obj, namespace="given")) == ["NS=given"]
