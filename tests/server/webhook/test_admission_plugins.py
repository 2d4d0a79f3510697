"""A setting that the API server's own admission plugins act on takes effect on a Pod, or is `wrong-target`.

The real API server calls `plan` through a webhook that is reinvoked, as podgraft's is.
"""

from contextlib import contextmanager

import pytest

from podgraft import Target, plan
from tests.engine.builders import graft, pod_graft
from tests.support.waiting import wait_for
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, pod


@pytest.fixture
def admit(api):
    """Gives the spec of a pod as it would be stored, and the codes of the findings on its way."""
    state = {}

    def mutate(obj):
        planned = plan([state["graft"]], Target(obj))
        state["codes"] |= {f"{found.severity} {found.code}" for found in planned.findings}
        return planned.result

    def admitted(wish, **spec):
        state.update(graft=wish, codes=set())
        return api.create(pod(**spec), dry_run=True)["spec"], state["codes"]

    with mutating_webhook(api, mutate, reinvocation="IfNeeded"):
        yield admitted


@contextmanager
def cluster_wide(api, version, kind, name, **fields):
    name = f"{name}-{api.namespace}"
    api.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields})
    try:
        yield name
    finally:
        api.delete(kind, name)


def has_token(spec):
    mounts = [c.get("volumeMounts", []) for c in (*spec["containers"], *spec.get("initContainers", ()))]
    assert all(len(each) == len(spec.get("volumes", [])) for each in mounts)
    return bool(spec.get("volumes"))


def test_the_token_and_the_pull_secrets_follow_the_graft(api, admit):
    for name, fields in (("old", {}), ("new", {}), ("tokenless", {"automountServiceAccountToken": False})):
        account = {"metadata": {"name": name}, "imagePullSecrets": [{"name": name}], **fields}
        api.create({"apiVersion": "v1", "kind": "ServiceAccount", **account})
    off = {"template": {"spec": {"automountServiceAccountToken": False}}, "sidecars": [container("side")]}
    assert not has_token(admit(graft(off))[0])
    assert has_token(
        admit(pod_graft("automountServiceAccountToken: true"), automountServiceAccountToken=False)[0]
    )
    for name, token in (("new", True), ("tokenless", False)):
        spec, _ = admit(pod_graft({"serviceAccountName": name}), serviceAccountName="old")
        assert (has_token(spec), spec["imagePullSecrets"]) == (token, [{"name": name}])
    own = [{"name": "own"}]
    assert admit(pod_graft("serviceAccountName: new"), imagePullSecrets=own)[0]["imagePullSecrets"] == own


def test_priority_and_runtime_class(api, admit):
    def runtime(name):
        fields = {
            "handler": name,
            "overhead": {"podFixed": {"cpu": "1"}},
            "scheduling": {"nodeSelector": {"pool": name}},
        }
        return cluster_wide(api, "node.k8s.io/v1", "RuntimeClass", name, **fields)

    with (
        cluster_wide(api, "scheduling.k8s.io/v1", "PriorityClass", "high", value=7) as high,
        runtime("one") as one,
        runtime("two") as two,
    ):
        spec = wait_for(
            lambda: admit(pod_graft({"priorityClassName": high, "runtimeClassName": two})), "the classes"
        )[0]
        assert (spec["priority"], spec["overhead"], spec["nodeSelector"]) == (
            7,
            {"cpu": "1"},
            {"pool": "two"},
        )
        spec, codes = admit(pod_graft({"runtimeClassName": two}), runtimeClassName=one)
        assert (spec["runtimeClassName"], codes) == (one, {"error wrong-target"})
        spec, codes = admit(pod_graft("nodeSelector: {pool: data}"), runtimeClassName=one)
        assert (spec["nodeSelector"], codes) == ({"pool": "one"}, {"error invalid-result"})
        spec, codes = admit(pod_graft("nodeSelector: {pool: one, disk: ssd}"), runtimeClassName=one)
        assert (spec["nodeSelector"], codes) == ({"pool": "one", "disk": "ssd"}, set())
        spec, codes = admit(pod_graft("priority: 5"))
        assert (spec["priority"], codes) == (0, {"error wrong-target"})


def test_a_limit_ranges_defaults_give_way(api, admit):
    limits = [{"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "1"}}]
    api.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": {"limits": limits}}
    )

    def resources(spec):
        return admit(graft(spec))[0]["containers"][0]["resources"]

    wait_for(lambda: resources({}), "the LimitRange")
    lowered = resources("template: {spec: {containers: [{name: app, resources: {limits: {cpu: 500m}}}]}}")
    assert lowered == {"limits": {"cpu": "500m"}, "requests": {"cpu": "500m"}}
    unlimited = resources("remove: {spec: {containers: [{name: app, resources: {limits: {cpu: true}}}]}}")
    assert unlimited == {"requests": {"cpu": "1"}}
