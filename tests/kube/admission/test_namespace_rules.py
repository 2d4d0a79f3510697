"""What podgraft predicts of LimitRanges, quotas and references, against a real API server's answer."""

import itertools

import pytest

from podgraft.kube.admission.namespace_rules import NamespaceRules, kinds_to_read, misfits, new_misfits
from tests.support.kube import ApiError
from tests.support.waiting import wait_for
from tests.support.workloads import container, pod

LIMIT_RANGES = {
    "bounds": {"type": "Container", "min": {"cpu": "100m"}, "max": {"cpu": "1"}},
    "default": {"type": "Container", "default": {"cpu": "200m"}},
    "ratio": {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
    "pod": {"type": "Pod", "min": {"cpu": "100m"}, "max": {"cpu": "700m"}},
}
IN_CLASS = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
QUOTAS = {
    "requests": {"hard": {"cpu": "100"}},
    "limits": {"hard": {"limits.cpu": "100", "pods": "100"}},
    "unless best effort": {"hard": {"requests.cpu": "100"}, "scopes": ["NotBestEffort"]},
    "terminating": {"hard": {"requests.cpu": "100"}, "scopes": ["Terminating"]},
    "another class": {"hard": {"requests.cpu": "100"}, "scopeSelector": {"matchExpressions": [IN_CLASS]}},
}
RESOURCES = [
    {},
    {"requests": {"cpu": "50m"}},
    {"requests": {"cpu": "300m"}},
    {"limits": {"cpu": "400m"}},
    {"requests": {"cpu": "100m"}, "limits": {"cpu": "2"}},
]


def pods():
    for own, added, form in itertools.product(RESOURCES[::3], RESOURCES, ({}, {"restartPolicy": "Always"})):
        yield pod(
            containers=[container(resources=own)], initContainers=[container("s", resources=added, **form)]
        )
    yield pod(activeDeadlineSeconds=60)
    yield pod(resources={"limits": {"cpu": "200m"}})


def accepts(api, obj):
    try:
        return bool(api.create(obj, dry_run=True))
    except ApiError:
        return False


def stored(api, kind, spec):
    return api.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec})["spec"]


def assert_agreement(api, rules):
    def agrees():
        assert [obj["spec"] for obj in pods() if accepts(api, obj) == any(misfits(obj, rules))] == []
        return True

    # Admission learns of the rule from a watch of its own.
    wait_for(agrees, "the API server to agree", timeout=45)


@pytest.mark.parametrize("name", LIMIT_RANGES)
def test_a_limit_range_is_judged_as_the_api_server_does(api, name):
    spec = stored(api, "LimitRange", {"limits": [LIMIT_RANGES[name]]})
    rules = NamespaceRules(limit_ranges={"rule": spec})
    assert {any(misfits(obj, rules)) for obj in pods()} == {True, False}
    assert_agreement(api, rules)


@pytest.mark.parametrize("name", QUOTAS)
def test_a_quota_is_judged_as_the_api_server_does(api, name):
    spec = stored(api, "ResourceQuota", QUOTAS[name])
    counted = {"hard": spec["hard"], "used": dict.fromkeys(spec["hard"], "0")}
    api.patch("ResourceQuota", "rule", {"status": counted}, subresource="status")
    assert_agreement(api, NamespaceRules(quotas={"rule": spec}))


def test_a_reference_is_missing_only_where_its_kind_was_read():
    named = pod(serviceAccountName="robot", priorityClassName="high")
    rules = NamespaceRules(existing={"ServiceAccount": frozenset({"default"})})
    assert [found.path for found in new_misfits(pod(), named, rules)] == [("spec", "serviceAccountName")]
    assert new_misfits(named, named, rules) == []


def test_only_what_bears_on_the_change_needs_reading():
    assert kinds_to_read(pod(), pod(containers=[container(env=[{"name": "A"}])])) == []
    assert kinds_to_read(pod(), pod(initContainers=[container("s")])) == ["LimitRange", "ResourceQuota"]
    assert kinds_to_read(pod(), pod(runtimeClassName="gvisor")) == ["RuntimeClass"]
