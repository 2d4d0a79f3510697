"""Namespaces that refuse a graft, suspension, tenants and upgrades, behind an API server with no controllers.

The tests write what the Deployment controller would. test_bad_grafts.py has running pods.
"""

import json
from datetime import UTC, datetime

import pytest

from tests.server.controller.fleets import staged, wait_reason
from tests.server.harness import (
    Server,
    condition,
    env_of,
    graft,
    http_get,
    install_rights,
    labelled,
    pod_spec,
    put_in_force,
    wait_grafted,
    wait_refusal,
    wait_status,
)
from tests.support import clusters, workloads
from tests.support.waiting import wait_for

SIDECAR = {"sidecars": [{"name": "s", "image": "s"}]}
QUICK = {"soak": "0s"}


@pytest.fixture(scope="module")
def admin():
    with clusters.private(clusters.V1_34) as kube:
        yield kube


@pytest.fixture(scope="module")
def server(admin, tmp_path_factory):
    running = Server(install_rights(admin), tmp_path_factory.mktemp("serve"), "--max-rollouts=2").start()
    yield running
    running.stop()
    assert [line for line in running.logs() if line["level"] == "error"] == []


@pytest.fixture
def kube(admin, server):
    return admin.new_namespace()


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def report(kube, name, *, refused=False):
    """That the Deployment has rolled out, or that its new pod is refused."""
    counts = dict.fromkeys(
        ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), int(not refused)
    )
    failure = {
        "type": "ReplicaFailure",
        "status": "True",
        "reason": "FailedCreate",
        "message": "policy says no",
    }
    status = {"observedGeneration": kube.get("Deployment", name)["metadata"]["generation"], **counts}
    status["conditions"] = [failure | {"lastTransitionTime": timestamp()}] if refused else []
    kube.patch("Deployment", name, {"status": status}, subresource="status")


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def well(kube, *names):
    for name in names:
        kube.create(workloads.deployment(name))
        report(kube, name)


def values(kube):
    return {each["metadata"]["name"]: env_of(each).get("A") for each in kube.list("Deployment")}


def wait_values(kube, **expected):
    def reached():
        assert values(kube) == expected
        return True

    wait_for(reached, f"the Deployments to have {expected}")


def codes(stored):
    return [found["code"] for found in stored["status"]["findings"]]


def test_a_graft_that_does_not_fit_a_quota_is_left_out_until_it_does(kube):
    sized = [workloads.container(resources={"requests": {"cpu": "1"}})]
    quota = kube.create(core("ResourceQuota", "q", spec={"hard": {"requests.cpu": "100"}}))
    counted = {"hard": quota["spec"]["hard"], "used": {"requests.cpu": "0"}}
    kube.patch("ResourceQuota", "q", {"status": counted}, subresource="status")
    kube.create(workloads.deployment("template", containers=sized))
    kube.apply(graft("lax", match=labelled(app="lax"), **SIDECAR))
    kube.apply(graft("strict", match=labelled(app="strict"), failurePolicy="Fail", **SIDECAR))
    document = kube.apply(staged(match=labelled(app="template"), **SIDECAR))

    assert codes(wait_status(kube, document, reason="Refused")) == ["namespace-limits"]
    refusal = wait_refusal(kube, workloads.pod("strict", containers=sized))
    assert "Graft/strict" in refusal and "ResourceQuota q needs requests.cpu" in refusal
    created = kube.kubectl("create", "-f-", input=json.dumps(workloads.pod("lax", containers=sized)))
    assert "Warning: podgraft: namespace-limits" in created.stderr
    assert "initContainers" not in pod_spec(kube.get("Pod", "lax"))
    assert codes(wait_status(kube, graft("lax"), reason="Refused")) == ["namespace-limits"]
    assert kube.get("Deployment", "template")["metadata"]["generation"] == 1

    kube.create(
        core("LimitRange", "l", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "5m"}}]})
    )
    wait_status(kube, document, findings=[])
    wait_for(lambda: "initContainers" in pod_spec(kube.create(workloads.pod("strict"), dry_run=True)))


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ("serviceAccountName", core("ServiceAccount", "mine")),
        (
            "priorityClassName",
            core("PriorityClass", "mine", value=1) | {"apiVersion": "scheduling.k8s.io/v1"},
        ),
        ("runtimeClassName", core("RuntimeClass", "mine", handler="h") | {"apiVersion": "node.k8s.io/v1"}),
    ],
)
def test_a_workload_is_written_once_what_the_graft_names_exists(kube, field, named):
    kube.create(workloads.deployment())
    document = kube.apply(staged(template={"spec": {field: "mine"}}))
    assert codes(wait_status(kube, document, reason="Refused")) == ["missing-reference"]
    kube.create(named)
    wait_status(kube, document)
    assert pod_spec(kube.get("Deployment", "web"))[field] == "mine"


def test_a_node_selector_never_contradicts_the_pods_runtime_class(kube, tmp_path):
    sandbox = core("RuntimeClass", "sandbox", handler="h", scheduling={"nodeSelector": {"pool": "sandbox"}})
    kube.create(sandbox | {"apiVersion": "node.k8s.io/v1"})
    own = {"runtimeClassName": "sandbox", "nodeSelector": {"disk": "ssd"}}
    pool = {"spec": {"nodeSelector": {"pool": "data"}}}
    kube.create(workloads.deployment(**own))
    document = kube.apply(staged(template=pool))
    assert codes(wait_status(kube, document, reason="Refused")) == ["invalid-result"]
    path = tmp_path / "graft.json"
    path.write_text(json.dumps(graft("by-hand", template=pool)))
    applied = kube.podgraft("apply", "deploy/web", "-g", path, "--no-wait")
    assert (applied.returncode, "the RuntimeClass sandbox" in applied.stderr) == (1, True)

    kube.apply(graft("pods", template=pool))
    wait_for(lambda: "nodeSelector" in pod_spec(kube.create(workloads.pod(), dry_run=True)))
    selector = pod_spec(kube.create(workloads.pod(**own), dry_run=True))["nodeSelector"]
    assert selector == {"disk": "ssd", "pool": "sandbox"}


def test_a_missing_config_map_holds_the_write_and_an_unreadable_secret_does_not(kube):
    def using(**source):
        return {"spec": {"containers": [{"name": "app", "envFrom": [source]}]}}

    kube.create(workloads.deployment())
    kube.apply(staged(template=using(configMapRef={"name": "ca"})))
    kube.apply(graft("pods", template=using(configMapRef={"name": "ca"})))
    kube.apply(graft("secret", target="Workloads", template=using(secretRef={"name": "token"})))
    for name in ("g", "pods"):
        assert codes(wait_status(kube, graft(name), reason="MissingConfig")) == ["missing-config"]
    assert codes(wait_status(kube, graft("secret"))) == ["not-checked"]
    assert "configMapRef" not in str(pod_spec(kube.get("Deployment", "web")))
    kube.create(core("ConfigMap", "ca"))
    for name in ("g", "pods"):
        wait_status(kube, graft(name), findings=[])
    assert "configMapRef" in str(pod_spec(kube.get("Deployment", "web")))
    assert "may not read ConfigMaps" not in str(kube.list("Event"))


def test_the_owners_next_deploy_survives_a_value_that_the_graft_turned_into_a_reference(kube):
    own = json.dumps(
        workloads.deployment(containers=[workloads.container(env=[{"name": "A", "value": "own"}])])
    )
    kube.kubectl("apply", "-f-", input=own)
    variable = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    document = put_in_force(
        kube, staged(template={"spec": {"containers": [{"name": "app", "env": [variable]}]}})
    )
    wait_status(kube, document)
    wait_grafted(kube, workloads.deployment("other"), A=None)
    assert "BreaksNextDeploy" in [event["reason"] for event in kube.list("Event")]
    kube.kubectl("apply", "-f-", input=own)
    assert values(kube) == {"web": None}


@pytest.mark.parametrize("policy", ["Ignore", "Fail"])
def test_a_graft_created_suspended_only_counts_and_a_later_suspension_keeps_its_revision(kube, policy):
    def store(value, suspend):
        return kube.apply(staged(env={"A": value}, suspend=suspend, failurePolicy=policy))

    def admitted():
        return env_of(kube.create(workloads.deployment("new"), dry_run=True))

    kube.create(workloads.deployment())
    wait_status(kube, store("1", True), reason="Suspended", workloads=1, pendingWorkloads=1)
    assert (values(kube), admitted()) == ({"web": None}, {})
    wait_status(kube, store("1", False))
    wait_status(kube, store("2", True), reason="Suspended")
    wait_grafted(kube, workloads.deployment("new"), A="1")
    assert values(kube) == {"web": "1"}
    store("2", False)
    wait_values(kube, web="2")


def test_a_suspended_pod_graft_counts_the_pods_that_it_would_change(kube):
    document = put_in_force(kube, graft(env={"A": "1"}, suspend=True))
    assert env_of(kube.create(workloads.pod())) == {}
    wait_status(kube, document, reason="Suspended", stalePods=1)


def test_rollback_is_the_wrong_target_for_pods(kube):
    document = kube.apply(graft(env={"A": "1"}, rollout={"onFailure": "Rollback"}))
    assert codes(wait_status(kube, document, reason="WrongTarget")) == ["wrong-target"]


def test_a_halt_serves_the_last_good_revision_and_excluding_the_failure_lifts_it(kube, server):
    def store(value, **spec):
        return kube.apply(staged(env={"A": value}, rollout=QUICK | {"canary": 1}, **spec))

    well(kube, "a", "b")
    document = store("1")
    wait_values(kube, a="1", b=None)
    assert env_of(kube.create(workloads.deployment("new"), dry_run=True)) == {}
    report(kube, "a")
    wait_values(kube, a="1", b="1")
    report(kube, "b")
    wait_status(kube, document)

    store("2")
    wait_values(kube, a="2", b="1")
    report(kube, "a", refused=True)
    stored = wait_reason(kube, document, "Degraded", "Halted", f"Deployment/{kube.namespace}/a failed")
    assert "policy says no" in condition(stored, "Stalled")["message"]
    assert kube.kubectl("get", "grafts", "--no-headers").stdout.split()[-2] == "Halted"
    labels = f'graft="Graft/g",graft_namespace="{kube.namespace}"'
    assert server.metric(f'podgraft_graft_degraded{{{labels},reason="Halted"}}') == 1
    assert server.metric(f'podgraft_graft_workloads{{{labels},state="pending"}}') == 1
    wait_grafted(kube, workloads.deployment("new"), A="1")
    assert env_of(kube.replace(workloads.deployment("a"), dry_run=True)) == {"A": "1"}

    store("2", match={"exclude": {"names": ["a"]}})
    wait_values(kube, a=None, b="2")
    kube.delete("Graft", "g")
    wait_for(lambda: labels not in http_get(server.metrics_port, "/metrics")[1], "its series to end")


def test_an_owner_cannot_escape_an_enforced_graft_by_failing(kube):
    well(kube, "a")
    document = kube.apply(staged(env={"A": "1"}, failurePolicy="Fail", rollout={"onFailure": "Rollback"}))
    wait_values(kube, a="1")
    report(kube, "a", refused=True)
    wait_reason(kube, document, "Degraded", "Halted")
    wait_grafted(kube, workloads.deployment("new"), A="1")
    assert values(kube) == {"a": "1"}


def test_one_tenants_failure_rolls_a_good_revision_back_only_there(admin, kube):
    tenant, other = admin.new_namespace(), admin.new_namespace()
    well(kube, "canary")
    well(tenant, "a")
    well(other, "a", "b", "c")
    rollout = QUICK | {
        "canary": 1,
        "canarySelector": {"matchLabels": {"app": "canary"}},
        "onFailure": "Rollback",
    }
    match = {"namespaces": [each.namespace for each in (kube, tenant, other)]}
    document = kube.apply(staged(kind="ClusterGraft", env={"A": "1"}, match=match, rollout=rollout))
    wait_values(kube, canary="1")
    report(kube, "canary")
    wait_values(tenant, a="1")
    report(tenant, "a", refused=True)
    wait_reason(kube, document, "Degraded", "RolledBack", f"in namespace {tenant.namespace}")
    wait_values(tenant, a=None)
    for written in ("a", "ab", "abc"):
        wait_values(other, **{name: "1" if name in written else None for name in "abc"})
        report(other, written[-1])
    assert env_of(tenant.create(workloads.deployment("new"), dry_run=True)) == {}
    assert env_of(other.create(workloads.deployment("new"), dry_run=True)) == {"A": "1"}
    kube.delete("ClusterGraft", "g")


def test_a_new_leader_keeps_the_pace_of_a_removal_and_takes_the_first_releases_work_as_good(
    admin, kube, server
):
    upgraded = admin.new_namespace()
    for each in (kube, upgraded):
        for name in "abc":
            each.create(workloads.deployment(name))
        wait_status(each, each.apply(staged(env={"A": "1"})))
        for name in "abc":
            report(each, name)
    written = upgraded.list("Deployment")
    kube.delete("Graft", "g")
    wait_values(kube, a=None, b=None, c="1")

    server.stop()
    upgraded.patch("Graft", "g", {"status": {"rollout": None}}, subresource="status")
    server.start()
    wait_for(lambda: upgraded.get("Graft", "g")["status"].get("rollout", {}).get("good"), "the new leader")
    assert upgraded.list("Deployment") == written
    # By the time that it has delivered another graft, it has also decided on the removal.
    upgraded.create(workloads.deployment("later"))
    wait_status(
        upgraded, upgraded.apply(graft("h", env={"B": "1"}, target="Workloads", match={"names": ["later"]}))
    )
    assert values(kube)["c"] == "1"
    report(kube, "a")
    wait_values(kube, a=None, b=None, c=None)


def test_a_graft_deleted_while_no_leader_runs_waits_for_the_workloads_it_was_rolling(admin, kube, server):
    for name in "abc":
        kube.create(workloads.deployment(name))
    wait_status(kube, kube.apply(staged(env={"A": "1"})))
    for name in "abc":
        report(kube, name)
    # These two lose the graft, so nothing on them tells a new leader why they roll.
    kube.apply(staged(env={"A": "1"}, match={"exclude": {"names": ["a", "b"]}}))
    wait_values(kube, a=None, b=None, c="1")

    server.stop()
    kube.delete("Graft", "g")
    server.start()
    other = admin.new_namespace()
    other.create(workloads.deployment())
    wait_status(other, other.apply(staged(env={"B": "1"})))
    assert values(kube)["c"] == "1"
    report(kube, "a")
    wait_values(kube, a=None, b=None, c=None)


def test_what_podgraft_may_not_read_holds_nothing_up(admin, kube, server):
    role = admin.get("ClusterRole", "podgraft")
    hidden = {"limitranges", "priorityclasses", "runtimeclasses"}
    rules = [rule for rule in role["rules"] if not hidden & set(rule["resources"])]
    admin.patch("ClusterRole", "podgraft", {"rules": rules})
    server.stop()
    server.start()
    kube.create(workloads.deployment())
    stored = wait_status(
        kube, kube.apply(staged(template={"spec": {"priorityClassName": "absent"}}, **SIDECAR))
    )
    [finding] = stored["status"]["findings"]
    assert finding["code"] == "not-checked" and "PriorityClass or LimitRange" in finding["message"]
