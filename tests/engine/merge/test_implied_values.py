"""A value that the owner chose counts as set, also where another field or a ConfigMap gives it."""

import pytest

from podgraft import ConfigRef, config_data
from tests.engine.builders import codes, container, graft, grafted, planned, pod, pod_graft, spec_of, workload

REQUEST = "containers: [{name: '*', resources: {requests: {memory: 100Mi}}}]"
CONFIGS = {ConfigRef("ConfigMap", "conf"): config_data({"data": {"LEVEL": "own"}})}


@pytest.mark.parametrize("make", [workload, pod])
@pytest.mark.parametrize(
    ("app", "spec", "wish"),
    [
        ("resources: {requests: {memory: 4Gi}, limits: {memory: 4Gi}}", None, REQUEST),
        ("resources: {limits: {memory: 4Gi}}", None, REQUEST),
        (None, "resources: {limits: {memory: 4Gi}}", "resources: {requests: {memory: 100Mi}}"),
        (None, "serviceAccount: own", "serviceAccountName: other"),
        (
            None,
            "securityContext: {runAsUser: 7}",
            "containers: [{name: app, securityContext: {runAsUser: 8}}]",
        ),
        (
            "envFrom: [{configMapRef: {name: conf}, prefix: LOG_}]",
            None,
            "containers: [{name: app, env: [{name: LOG_LEVEL, value: other}]}]",
        ),
    ],
)
def test_keep_and_fail_respect_it(make, app, spec, wish):
    obj = make(app, spec)
    kept, failed, overridden = (
        planned(pod_graft(wish, onConflict=policy), obj, configs=CONFIGS)
        for policy in ("Keep", "Fail", "Override")
    )
    assert (kept.patch, codes(kept)) == ([], ["note conflict"])
    assert (failed.patch, codes(failed)) == ([], ["error conflict"])
    assert overridden.patch
    assert codes(overridden) in (["note conflict"], ["note shadowed-env"])


def test_keep_fills_in_one_container_and_leaves_another_whose_limit_is_lower():
    containers = [
        {"name": "app", "image": "a"},
        {"name": "small", "image": "b", "resources": {"limits": {"memory": "64Mi"}}},
    ]
    result = grafted(pod_graft(REQUEST, onConflict="Keep"), workload(spec={"containers": containers}))
    assert container(result)["resources"] == {"requests": {"memory": "100Mi"}}
    assert container(result, "small") == containers[1]


def test_what_follows_from_a_grafts_own_values_is_no_conflict():
    resources = {"limits": {"cpu": 1}, "requests": {"cpu": "100m"}}
    wish = {
        "onConflict": "Fail",
        "template": {"spec": {"containers": [{"name": "app", "resources": resources}]}},
        "sidecars": [{"name": "s", "image": "s", "securityContext": {"runAsUser": 8}}],
    }
    result = grafted(graft(wish), workload(spec="securityContext: {runAsUser: 7}"), live=True)
    assert (container(result)["resources"], container(result, "s")["securityContext"]) == (
        resources,
        {"runAsUser": 8},
    )


def test_removing_a_limit_that_is_also_the_request_is_a_warning():
    wish = graft("remove: {spec: {containers: [{name: app, resources: {limits: {cpu: true}}}]}}")
    assert codes(planned(wish, workload("resources: {limits: {cpu: 1}}"))) == ["warning conflict"]
    assert codes(planned(wish, workload("resources: {limits: {cpu: 1}, requests: {cpu: 1}}"))) == []


def test_a_list_that_remove_empties_goes_too():
    obj = workload(
        "env: [{name: A}]", "{tolerations: [{operator: Exists}], initContainers: [{name: i, image: i}]}"
    )
    wish = graft(
        "remove: {spec: {tolerations: [{operator: Exists}], initContainers: [{name: i}],"
        " containers: [{name: app, env: [{name: A}]}]}}"
    )
    live = grafted(wish, obj, live=True)
    assert spec_of(live) == spec_of(workload())
    assert spec_of(grafted([], live, live=True, retract=["g"])) == spec_of(obj)
