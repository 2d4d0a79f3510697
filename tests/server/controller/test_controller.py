"""The webhook and controller of one `serve --url`, behind a real API server with no other controllers."""

import json
import socket

import pytest

from tests.server.harness import (
    HOME,
    REGISTRATION,
    Server,
    condition,
    env_of,
    graft,
    install_rights,
    labelled,
    pod_spec,
    put_in_force,
    wait_grafted,
    wait_refusal,
    wait_status,
)
from tests.support import clusters, workloads
from tests.support.kube import ApiError
from tests.support.waiting import wait_for

RECORD = "podgraft.dev/record"
TOLERATION = {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}
TOLERATING = {"spec": {"tolerations": [TOLERATION]}}


@pytest.fixture(scope="module")
def admin():
    with clusters.private(clusters.V1_34) as kube:
        yield kube


@pytest.fixture(scope="module")
def server(admin, tmp_path_factory):
    home = install_rights(admin)
    running = Server(home, tmp_path_factory.mktemp("serve"), "--max-rollouts=2").start()
    yield running
    running.stop()
    assert [line for line in running.logs() if line["level"] == "error"] == []


@pytest.fixture
def kube(admin, server):
    return admin.new_namespace()


def cluster_graft(kube, **spec):
    match = {"namespaces": [kube.namespace], **spec.pop("match", {})}
    return graft(kube.namespace, kind="ClusterGraft", match=match, **spec)


def wait_env(kube, kind, name, expected):
    def reached():
        workload = kube.get(kind, name)
        assert env_of(workload) == expected
        return workload

    return wait_for(reached, f"{kind}/{name} to have {expected}")


def reasons(kube, name):
    return [event["reason"] for event in kube.list("Event") if event["involvedObject"]["name"] == name]


def report_rolled_out(kube, name):
    """What the Deployment controller would write."""
    generation = kube.get("Deployment", name)["metadata"]["generation"]
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
    kube.patch(
        "Deployment", name, {"status": {"observedGeneration": generation, **counts}}, subresource="status"
    )


def test_an_invalid_graft_is_refused_with_the_right_spelling(kube):
    refusal = wait_refusal(kube, graft(match={"selektor": {}}))
    assert "spec.match.selektor" in refusal and "'selector'" in refusal


def test_the_status_counts_current_and_stale_pods(kube):
    kube.create(workloads.pod("old"))
    document = graft(env={"A": "1"})
    kube.apply(document)
    wait_grafted(kube, workloads.pod("new"), A="1")
    kube.create(workloads.pod("new"))

    stored = wait_status(kube, document, reason="StalePods", currentPods=1, stalePods=1)
    assert stored["status"]["matches"] == [f"Pod/{kube.namespace}/new", f"Pod/{kube.namespace}/old"]
    assert f"Pod/{kube.namespace}/old lack it" in condition(stored, "Applied")["message"]
    table = kube.kubectl("get", "grafts").stdout.splitlines()
    assert table[0].split() == ["NAME", "TARGET", "READY", "WORKLOADS", "CURRENT", "STALE", "STATE", "AGE"]
    assert table[1].split()[:7] == ["g", "Pods", "True", "2", "1", "1", "StalePods"]

    kube.delete("Pod", "old", grace=0)
    wait_status(kube, document, currentPods=1, stalePods=0)


def test_findings_come_back_as_warnings_and_a_fail_graft_refuses(kube):
    mount = {"spec": {"containers": [{"name": "app", "volumeMounts": [{"name": "none", "mountPath": "/x"}]}]}}
    kube.apply(graft("broken", template=mount))
    kube.apply(graft("strict", template=mount, match=labelled(app="strict"), failurePolicy="Fail"))
    kube.apply(graft("sound", env={"A": "1"}))
    wait_grafted(kube, workloads.pod(), A="1")

    created = kube.kubectl("create", "-f-", input=json.dumps(workloads.pod()))
    assert "Warning: podgraft: invalid-result" in created.stderr and "Graft/broken" in created.stderr
    with pytest.raises(ApiError, match="Graft/strict has failurePolicy: Fail"):
        kube.create(workloads.pod("strict"))
    status = wait_status(kube, graft("broken"), reason="Refused", stalePods=1)["status"]
    assert [found["code"] for found in status["findings"]] == ["invalid-result"]
    assert wait_status(kube, graft("sound"), currentPods=1)["status"]["findings"] == []


def test_existing_workloads_are_grafted_edited_and_given_back(kube):
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "web"}}
    cron["spec"] = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": workloads.job()["spec"]}}
    made = (workloads.deployment(), workloads.stateful_set(), workloads.daemon_set(), cron)
    originals = [kube.create(workload) for workload in made]
    kube.podgraft("apply", "deploy/web", "--env", "MINE=1", "--name", "g", "--no-wait", check=True)

    for value in ("1", "2"):
        kube.apply(graft(env={"A": value}, target="Workloads"))
        for kind in ("StatefulSet", "DaemonSet", "CronJob"):
            wait_env(kube, kind, "web", {"A": value})
        wait_env(kube, "Deployment", "web", {"MINE": "1", "A": value})
    wait_status(kube, graft(), workloads=4)

    kube.delete("Graft", "g")
    wait_env(kube, "Deployment", "web", {"MINE": "1"})
    for original in originals[1:]:
        restored = wait_env(kube, original["kind"], "web", {})
        assert restored["spec"] == original["spec"] and RECORD not in restored["metadata"].get(
            "annotations", {}
        )
    wait_for(lambda: sorted(reasons(kube, "web")) == ["GraftRemoved"] * 4 + ["Grafted"] * 8, "the events")


def test_a_workload_made_anew_is_grafted_before_it_has_any_pod(kube):
    kube.apply(graft(template=TOLERATING, target="Workloads", match={"names": ["csi-*"]}))
    daemons = workloads.daemon_set("csi-plugin")
    wait_for(lambda: "tolerations" in pod_spec(kube.create(daemons, dry_run=True)))
    for _ in range(2):
        assert pod_spec(kube.create(daemons))["tolerations"] == [TOLERATION]
        wait_status(kube, graft(), workloads=1)
        assert kube.get("DaemonSet", "csi-plugin")["metadata"]["generation"] == 1
        kube.delete("DaemonSet", "csi-plugin")


def test_an_operators_rewrite_keeps_the_graft_in_its_place(kube):
    def own(*names):
        return workloads.deployment(
            containers=[workloads.container(env=[{"name": n, "value": n} for n in names])]
        )

    kube.apply(graft(env={"GRAFTED": "1"}, target="Workloads"))
    wait_grafted(kube, own("A"), GRAFTED="1")
    kube.create(own("A"))
    addition = {
        "op": "add",
        "path": "/spec/template/spec/containers/0/env/-",
        "value": {"name": "B", "value": "B"},
    }
    before = kube.patch("Deployment", "web", [addition])

    after = kube.replace(own("A", "B"))
    assert list(env_of(after)) == ["A", "GRAFTED", "B"]
    assert after["spec"] == before["spec"] and RECORD in after["metadata"]["annotations"]
    kube.delete("Graft", "g")
    wait_env(kube, "Deployment", "web", {"A": "A", "B": "B"})


def test_a_jobs_file_can_be_applied_again_after_the_graft_is_edited(kube):
    job = workloads.job(tolerations=[{"key": "own", "operator": "Exists"}])
    kube.apply(graft(template=TOLERATING, target="Workloads"))
    wait_for(lambda: TOLERATION in pod_spec(kube.create(job, dry_run=True))["tolerations"])
    kube.kubectl("apply", "-f-", input=json.dumps(job))
    first = kube.get("Job", "work")
    kube.apply(graft(env={"A": "1"}, target="Workloads"))
    wait_grafted(kube, workloads.job("other"), A="1")

    kube.kubectl("apply", "-f-", input=json.dumps(job))
    kube.kubectl("apply", "--server-side", "--force-conflicts", "-f-", input=json.dumps(job))
    assert kube.get("Job", "work")["spec"] == first["spec"]


def test_remove_drops_the_last_record_under_the_webhook(kube, server):
    original = kube.create(
        workloads.deployment(containers=[workloads.container(env=[{"name": "A", "value": "1"}])])
    )
    kube.podgraft("apply", "deploy/web", "--env", "MINE=1", "--name", "mine", "--no-wait", check=True)
    # It matches, and has nothing to record.
    kube.apply(graft(env={"A": "1"}, target="Workloads"))
    wait_grafted(kube, workloads.deployment("other"), A="1")

    reviews = server.metric("podgraft_review_seconds_count")
    kube.podgraft("remove", "mine", "deploy/web", "--no-wait", check=True)
    assert server.metric("podgraft_review_seconds_count") > reviews
    after = kube.get("Deployment", "web")
    assert after["spec"] == original["spec"] and RECORD not in after["metadata"].get("annotations", {})


def test_each_graft_rolls_a_few_workloads_at_a_time_whoever_leads(kube, server):
    names = ["a", "b", "c", "d"]
    for name in names:
        kube.create(workloads.deployment(name))
        report_rolled_out(kube, name)

    def having(variable):
        return [name for name in names if variable in env_of(kube.get("Deployment", name))]

    def held_back():
        message = condition(kube.get("Graft", "slow"), "Applied").get("message", "")
        return message.count("Deployment/") == 4 and len(having("SLOW")) == 2 and message

    kube.apply(graft("slow", env={"SLOW": "1"}, target="Workloads"))
    assert "Rolling out:" in wait_for(held_back, "two to roll and two to wait")
    rolling = having("SLOW")
    waiting = [name for name in names if name not in rolling]

    # The status is cleared, so that the next one is the new leader's.
    server.stop()
    kube.patch("Graft", "slow", [{"op": "remove", "path": "/status"}], subresource="status")
    server.start()
    assert "Rolling out:" in wait_for(held_back, "the new leader to hold the same two back")

    # Another graft does not queue behind it, and does not bring it along.
    kube.apply(graft("other", env={"OTHER": "1"}, target="Workloads", match={"names": waiting[:1]}))
    wait_env(kube, "Deployment", waiting[0], {"OTHER": "1"})
    assert having("SLOW") == rolling

    for name in rolling:
        report_rolled_out(kube, name)
    wait_for(lambda: having("SLOW") == names, "the rest to roll")


def test_the_status_says_why_a_write_fails_until_it_goes_through(kube):
    def blocked():
        return kube.kubectl("label", "deploy/web", "a=b", "--dry-run=server", check=False).returncode

    kube.create(workloads.deployment())
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["*"]}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        webhook = {
            "name": "down.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{closed.getsockname()[1]}"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "rules": [rule],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": REGISTRATION}
        kube.create(kind | {"metadata": {"name": "down"}, "webhooks": [webhook]})
        wait_for(blocked, "the API server to call the webhook that is down")
        kube.apply(graft(env={"A": "1"}, target="Workloads"))
        stored = wait_status(kube, graft(), reason="Refused", workloads=1)
        assert 'failed calling webhook "down.example.com"' in condition(stored, "Applied")["message"]
        kube.delete(REGISTRATION, "down")
    wait_status(kube, graft(), workloads=1, findings=[])
    assert env_of(kube.get("Deployment", "web")) == {"A": "1"}


def test_a_change_of_configuration_rolls_the_workload(kube):
    def settings(value):
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "settings"},
            "data": {"k": value},
        }

    def digest(workload):
        return (
            workload["spec"]["template"]["metadata"].get("annotations", {}).get("podgraft.dev/config-digest")
        )

    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "token"}}]
    web = workloads.deployment(containers=[workloads.container(envFrom=sources)])
    kube.apply(settings("0"))
    kube.apply(graft(restartOnConfigChange=True, target="Workloads"))
    wait_for(lambda: digest(kube.create(web, dry_run=True)), "a digest at admission")
    seen = [digest(kube.create(web))]
    findings = wait_status(kube, graft(), workloads=1)["status"]["findings"]
    assert [found["fix"] for found in findings] == ["set readSecrets in the chart"]
    assert kube.get("Deployment", "web")["metadata"]["generation"] == 1

    # More often than a fight is put up with.
    for value in "1234":
        kube.apply(settings(value))
        wait_for(lambda: digest(kube.get("Deployment", "web")) not in seen, "a new digest")
        seen.append(digest(kube.get("Deployment", "web")))
    assert "OtherManager" not in reasons(kube, "web")


def test_the_status_says_that_a_daemon_set_needs_its_template_grafted(kube):
    kube.create(workloads.daemon_set())
    kube.apply(graft(template=TOLERATING))
    stored = wait_status(kube, graft(), reason="WrongTarget")
    assert "set target: Workloads" in condition(stored, "Applied")["message"]
    assert "tolerations" not in pod_spec(kube.get("DaemonSet", "web"))


def test_a_namespaces_pod_graft_cannot_undo_an_enforced_template_graft(kube):
    kube.apply(cluster_graft(kube, env={"AUDIT": "on"}, target="Workloads", failurePolicy="Fail"))
    sidecars = [{"name": "own", "image": "own"}]
    kube.apply(graft(env={"AUDIT": "off", "OWN": "1"}, sidecars=sidecars, priority=1000))
    wait_grafted(kube, workloads.deployment(), AUDIT="on")
    wait_grafted(kube, workloads.pod(), OWN="1")
    daemons = kube.create(workloads.daemon_set())

    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "uid": daemons["metadata"]["uid"]}
    metadata = {"generateName": "web-", "ownerReferences": [owner | {"controller": True}]}
    pod = kube.create(workloads.pod() | {"metadata": metadata, "spec": pod_spec(daemons)})
    assert env_of(pod) == {"AUDIT": "on", "OWN": "1"}
    assert pod["spec"]["initContainers"][0]["env"] == [{"name": "AUDIT", "value": "on"}]


def test_a_new_namespaces_first_pod_is_grafted(admin, server):
    selector = {"matchLabels": {"audited": "yes"}}
    document = graft("audit", kind="ClusterGraft", env={"A": "1"}, match={"namespaceSelector": selector})
    admin.apply(document | {"spec": document["spec"] | {"failurePolicy": "Fail"}})
    wait_grafted(admin.new_namespace({"audited": "yes"}), workloads.pod(), A="1")
    for _ in range(10):
        assert env_of(admin.new_namespace({"audited": "yes"}).create(workloads.pod())) == {"A": "1"}
    assert env_of(admin.new_namespace().create(workloads.pod())) == {}


def test_its_own_namespace_and_kube_system_are_left_out(admin, kube):
    document = graft("all", kind="ClusterGraft", env={"A": "1"}, match=labelled(app="everywhere"))
    kube.apply(document)
    pod = workloads.pod("everywhere")
    wait_grafted(kube, pod, A="1")
    for name in (HOME, "kube-system"):
        namespace = admin.in_namespace(name)
        namespace.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        warned = namespace.kubectl("apply", "-f-", input=json.dumps(graft(env={"B": "1"})))
        assert f"leaves the namespace {name} out" in warned.stderr
        wait_status(namespace, graft(), "Ready", "NamespaceExcluded")
        assert env_of(namespace.create(pod)) == {}


def test_pods_that_no_graft_matches_never_reach_the_webhook(kube, server):
    kube.apply(graft("a", env={"A": "1"}, match=labelled(app="web")))
    kube.apply(graft("b", env={"B": "1"}, match={"names": ["api-*"]}))
    wait_grafted(kube, workloads.pod("web"), A="1")
    wait_grafted(kube, workloads.pod("api-1"), B="1")
    reviews = server.metric("podgraft_review_seconds_count")
    kube.create(workloads.pod("other"))
    kube.create(workloads.deployment("web"))
    assert server.metric("podgraft_review_seconds_count") == reviews


def test_a_deleted_or_edited_registration_is_put_back(kube):
    put_in_force(kube, graft(env={"A": "1"}))
    wanted = kube.get(REGISTRATION, "podgraft")["webhooks"]
    kube.patch(REGISTRATION, "podgraft", [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])
    wait_for(lambda: kube.get(REGISTRATION, "podgraft")["webhooks"] == wanted, "the bundle to be back")
    kube.delete(REGISTRATION, "podgraft")
    wait_for(lambda: kube.get(REGISTRATION, "podgraft").get("webhooks") == wanted, "it to be back")
    wait_grafted(kube, workloads.pod(), A="1")


def test_a_deleted_graft_leaves_what_the_owner_has_adopted(kube):
    def deploy(**variables):
        env = [{"name": name, "value": value} for name, value in variables.items()]
        return kube.apply(workloads.deployment(replicas=0, containers=[workloads.container(env=env)]))

    deploy(DB="old", LEVEL="own")
    kube.create(graft(env={"DB": "new", "LEVEL": "ours", "ADDED": "1"}, target="Workloads"))
    wait_env(kube, "Deployment", "web", {"DB": "new", "LEVEL": "ours", "ADDED": "1"})
    deploy(DB="new", LEVEL="own")
    kube.delete("Graft", "g")
    wait_env(kube, "Deployment", "web", {"DB": "new", "LEVEL": "own"})
