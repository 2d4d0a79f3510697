"""What a policy cannot see gets no pod refused and hides no value, unless the user has ruled it out."""

import pytest
from msgspec import structs

from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.manifests.grafts import read_grafts
from tests.convert.policy.sites import Site, graft_file, install, plain_pod, setting
from tests.support.http import ApiError
from tests.support.waiting import wait_for

AMOUNTS = {"requests": {"cpu": "100m"}, "limits": {"cpu": "200m", "memory": "100Mi"}}
LARGE = {"spec": {"containers": [{"name": "*", "resources": {"limits": {"ephemeral-storage": "2Gi"}}}]}}
LIMIT_RANGE = ("LimitRange", {"limits": [{"type": "Pod", "max": {"memory": "150Mi"}}]})
STORAGE_RANGE = ("LimitRange", {"limits": [{"type": "Container", "max": {"ephemeral-storage": "1Gi"}}]})
QUOTA = ("ResourceQuota", {"hard": {"limits.cpu": "10"}})
OF_A_CLASS = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
CLASS_QUOTA = (
    "ResourceQuota",
    {"hard": {"limits.cpu": "10"}, "scopeSelector": {"matchExpressions": [OF_A_CLASS]}},
)
STORAGE_QUOTA = ("ResourceQuota", {"hard": {"limits.ephemeral-storage": "1Gi"}})
MARKER = {"template": setting({"name": "GRAFTED", "value": "yes"})}


def in_class(name):
    return {"template": {"spec": {"priorityClassName": name}}}


# A graft, the namespace's rule, the pod's resources, and what the API server says if the graft is applied.
CASES = {
    "sidecar": (
        {"sidecars": [{"name": "s", "image": "s", "resources": AMOUNTS}]},
        LIMIT_RANGE,
        AMOUNTS,
        "maximum memory",
    ),
    "init": ({"initContainers": [{"name": "s", "image": "s"}]}, QUOTA, AMOUNTS, "must specify limits.cpu"),
    "resources": ({"template": LARGE}, STORAGE_RANGE, {}, "maximum ephemeral-storage"),
    "defaults": ({"defaults": LARGE}, STORAGE_QUOTA, {}, "exceeded quota"),
    "class-quota": (in_class("system-node-critical"), CLASS_QUOTA, {}, "must specify limits.cpu"),
    "absent-class": (in_class("absent"), None, {}, "no PriorityClass with name absent"),
}


def add_rule(kube, kind, spec):
    kube.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec})
    if kind == "ResourceQuota":
        counted = {"hard": spec["hard"], "used": dict.fromkeys(spec["hard"], "0")}
        kube.patch(kind, "rule", {"status": counted}, subresource="status")


def refusal(site, pod):
    try:
        site.admitted(pod, bound=True)
    except ApiError as error:
        return error.message
    return ""


@pytest.mark.parametrize("case", CASES)
def test_only_a_false_assumption_gets_a_pod_refused(kube, tmp_path, case):
    spec, rule, resources, reason = CASES[case]
    path = graft_file(tmp_path, marker=MARKER, risky=spec | {"match": {"names": ["own"]}})
    careful, assuming = Site(kube, {}), Site(kube, {})
    assert install(careful.kube, path, [careful], "--partial") == {"marker"}
    install(assuming.kube, path, [assuming], "--assume=limits-met", "--assume=classes-exist")
    for site in (careful, assuming) if rule else ():
        add_rule(site.kube, *rule)
    pod = plain_pod() | {"metadata": {"name": "own"}}
    pod["spec"]["containers"][0]["resources"] = resources
    wait_for(lambda: reason in refusal(assuming, pod), "the rule to refuse the pod")
    assert "env" in careful.admitted(pod, bound=True)["spec"]["containers"][0]


def test_no_value_from_env_from_is_hidden(kube, tmp_path):
    path = graft_file(
        tmp_path,
        append={"template": setting({"name": "PROXY", "value": "p"}, {"name": "APP_PATH", "append": "x"})},
        keep={"onConflict": "Keep", "template": setting({"name": "APP_MODE", "value": "m"})},
        usual={"defaults": setting({"name": "APP_PORT", "value": "80"}, {"name": "LEVEL", "value": "1"})},
    )
    site, grafts = Site(kube, {}), read_grafts([str(path)])
    install(kube, path, [site], strict=True)
    keys = frozenset({"PATH", "MODE", "PORT", "APP_PATH", "APP_MODE", "APP_PORT", "LEVEL"})
    site.facts = structs.replace(site.facts, configs={ConfigRef("Secret", "all"): ConfigData("d", keys)})
    for prefix in ("", "APP_", "OTHER_"):
        for own in ([], [{"name": "APP_PATH", "value": "own"}]):
            pod = plain_pod()
            sources = [{"secretRef": {"name": "all"}, "prefix": prefix}]
            pod["spec"]["containers"].append({"name": "b", "image": "b", "env": own, "envFrom": sources})
            can_append = own or prefix == "OTHER_"
            expected = [graft for graft in grafts if can_append or graft.name != "append"]
            assert site.compare(expected, pod)[1] == [], (prefix, own)
