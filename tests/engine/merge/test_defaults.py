"""`defaults`: set what is absent, and never conflict."""

import pytest

from podgraft import GraftError
from podgraft.kube.admission.namespace_rules import NamespaceRules
from podgraft.kube.config import config_data
from tests.engine.builders import (
    codes,
    container,
    env,
    env_graft,
    graft,
    grafted,
    planned,
    pod,
    spec_of,
    variables,
    workload,
)


def defaults(text, more="", **options):
    return graft(f"defaults: {{spec: {text}}}\n{more}", **options)


def for_all(fields, more="", **options):
    return defaults(f"{{containers: [{{name: '*', {fields}}}]}}", more, **options)


RESOURCES = for_all("resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 256Mi}}")


@pytest.mark.parametrize(
    ("own", "expected", "notes"),
    [
        ({}, {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}, []),
        ({"limits": {"memory": "1Gi"}}, {"limits": {"memory": "1Gi"}, "requests": {"cpu": "100m"}}, []),
        (
            {"requests": {"memory": "1Gi"}},
            {"requests": {"memory": "1Gi", "cpu": "100m"}},
            ["note default-left-out"],
        ),
    ],
)
def test_resources_respect_what_the_owner_chose(own, expected, notes):
    result = planned(RESOURCES, workload({"resources": own}))
    assert (container(result.result)["resources"], codes(result)) == (expected, notes)


def test_a_limit_range_s_values_count_as_set():
    item = {"type": "Container", "default": {"memory": "2Gi"}, "defaultRequest": {"memory": "1Gi"}}
    rules = NamespaceRules(limit_ranges={"lr": {"limits": [item]}})
    result = grafted(RESOURCES, workload(), namespace_rules=rules)
    assert container(result)["resources"] == {"requests": {"cpu": "100m"}}


def test_the_pod_s_security_context_settles_a_field_for_its_containers():
    secure = for_all("securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true}")
    result = grafted(secure, workload(spec={"securityContext": {"runAsUser": 7}}))
    assert container(result)["securityContext"] == {"readOnlyRootFilesystem": True}


ROOT = {"securityContext": {"runAsUser": 0}}


@pytest.mark.parametrize("obj", [workload(ROOT), workload(spec=ROOT)])
@pytest.mark.parametrize(
    "non_root",
    [for_all("securityContext: {runAsNonRoot: true}"), defaults("{securityContext: {runAsNonRoot: true}}")],
)
def test_a_root_pod_is_not_told_to_run_as_another_user(non_root, obj):
    result = planned(non_root, obj)
    assert (result.patch, codes(result)) == ([], ["note default-left-out"])


def test_a_default_that_would_be_invalid_is_left_out_alone():
    secure = for_all("securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}")
    obj = workload({"securityContext": {"privileged": True}})
    spec_of(obj)["containers"].append({"name": "other", "image": "o:1"})
    result = planned(secure, obj)
    assert codes(result) == ["note default-left-out"]
    assert [each["securityContext"] for each in spec_of(result.result)["containers"]] == [
        {"privileged": True, "readOnlyRootFilesystem": True},
        {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True},
    ]


@pytest.mark.parametrize(
    ("own", "expected"),
    [({}, 60), ({"terminationGracePeriodSeconds": 30}, 60), ({"terminationGracePeriodSeconds": 5}, 5)],
)
def test_the_api_server_s_constants_count_as_absent(own, expected):
    result = planned(defaults("{terminationGracePeriodSeconds: 60}", "onConflict: Fail"), pod(spec=own))
    assert (spec_of(result.result)["terminationGracePeriodSeconds"], codes(result)) == (expected, [])


def test_entries_probes_and_lists_without_keys_are_never_mixed_with_the_owner_s():
    wanted = for_all(
        "env: [{name: A, value: d}, {name: B, value: d}], securityContext: {capabilities: {drop: [ALL]}},"
        "livenessProbe: {httpGet: {port: 80, path: /ok}}, readinessProbe: {timeoutSeconds: 5}"
    )
    own = {
        "securityContext": {"capabilities": {"drop": ["KILL"]}},
        "livenessProbe": {"httpGet": {"port": 81}},
    }
    result = planned(wanted, workload({"env": env(A="own"), **own}))
    assert container(result.result) == {"name": "app", "image": "app:1", "env": env(A="own", B="d"), **own}
    assert codes(result) == []


def test_a_variable_from_env_from_counts_as_set():
    wanted = for_all("env: [{name: A, value: d}, {name: B, value: d}]")
    obj = workload("envFrom: [{configMapRef: {name: conf}}]")
    blind = planned(wanted, obj)
    assert (variables(blind.result), set(codes(blind))) == (["A=d", "B=d"], {"note shadowed-env"})
    configs = dict.fromkeys(blind.unseen_configs, config_data({"kind": "ConfigMap", "data": {"A": "own"}}))
    assert variables(grafted(wanted, obj, configs=configs)) == ["B=d"]


def test_any_template_beats_any_default_and_the_stronger_default_the_weaker():
    strong = for_all("env: [{name: A, value: s}, {name: B, value: s}]", "priority: 9", name="strong")
    weak = for_all("env: [{name: B, value: w}, {name: C, value: w}]", name="weak")
    result = planned([weak, strong, env_graft(A="t")], workload())
    assert (variables(result.result), codes(result)) == (["A=t", "B=s", "C=w"], [])


def test_a_sidecar_inherits_defaults_and_gets_its_own():
    sidecar = graft("sidecars: [{name: s, image: s, inherit: {env: true}}]", name="s")
    wanted = defaults(
        "{containers: [{name: app, env: [{name: A, value: a}]},"
        "{name: '*', env: [{name: A, value: x}, {name: B, value: x}]}]}"
    )
    assert variables(grafted([sidecar, wanted], workload()), "s") == ["A=a", "B=x"]


def test_a_default_is_recorded_yields_to_a_later_graft_and_is_taken_back():
    obj = workload()
    live = grafted(for_all("env: [{name: A, value: d}]", "priority: 9", name="d"), obj, live=True)
    assert variables(grafted(env_graft(B="t"), live, live=True)) == ["A=d", "B=t"]
    assert variables(grafted(env_graft(A="t"), live, live=True)) == ["A=t"]
    assert grafted([], live, live=True, retract="d")["spec"] == obj["spec"]


def test_a_running_pod_is_not_reported_as_done():
    assert set(codes(planned(RESOURCES, pod(), live=True))) == {"error needs-new-pod"}


@pytest.mark.parametrize("fields", ["setArgs: [--a=1]", "appendArgs: [a]", "env: [{name: A, append: a}]"])
def test_what_builds_on_a_value_is_no_default(fields):
    with pytest.raises(GraftError, match="goes under template"):
        for_all(fields)
