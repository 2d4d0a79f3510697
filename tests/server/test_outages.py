"""What `serve --url` makes of things that happened while it was down, or that its webhook never saw."""

import socket

import pytest

from tests.server.harness import (
    Server,
    condition,
    env_of,
    graft,
    install_rights,
    labelled,
    pod_spec,
    wait_refusal,
    wait_status,
)
from tests.support import clusters, workloads
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def home():
    with clusters.private(clusters.V1_25) as kube:
        missing = kube.podgraft("serve", f"--url=https://127.0.0.1:{kube.free_port()}")
        assert missing.returncode == 2 and "podgraft crds" in missing.stderr
        yield install_rights(kube, "--set=readSecrets=true")


def wait_env(kube, name, expected):
    wait_for(lambda: env_of(kube.get("Deployment", name)) == expected, f"{name} to have {expected}")


def test_grafts_deleted_or_broken_during_an_outage(home, tmp_path):
    kube, server = home.new_namespace(), Server(home, tmp_path).start()
    kube.create(workloads.deployment())
    for name in ("deleted", "broken"):
        kube.apply(graft(name, env={name.upper(): "1"}, target="Workloads"))
    wait_for(lambda: len(env_of(kube.get("Deployment", "web"))) == 2, "both grafts")
    server.stop()
    assert "holderIdentity" not in home.get("Lease", "podgraft")["spec"]

    kube.delete("Graft", "deleted")
    kube.apply(graft("broken", target="Workloads", sidecar=[]))
    kube.apply(graft("new", env={"NEW": "1"}, target="Workloads"))
    kube.apply(graft("loose", env={"A": "1"}, match={"names": ["web"]}, failurePolicy="Fail"))
    server.start()
    wait_env(kube, "web", {"BROKEN": "1", "NEW": "1"})
    broken = wait_status(kube, graft("broken"), "Ready", "Invalid")
    assert "did you mean 'sidecars'" in condition(broken, "Ready")["message"]
    wait_status(kube, graft("loose"), "Ready", "NotEnforced")
    server.stop()


def test_stored_grafts_meet_the_version_of_the_cluster(home, tmp_path):
    kube = home.new_namespace()
    # 1.25 drops minDomains unseen, and has no operator Gt.
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "minDomains": 0}
    kube.apply(graft("dropped", template={"spec": {"topologySpreadConstraints": [spread]}}))
    comparing = {"key": "tier", "operator": "Gt", "value": "1"}
    kube.apply(graft("too-new", template={"spec": {"tolerations": [comparing]}}))
    server = Server(home, tmp_path).start()
    wait_for(lambda: "topologySpreadConstraints" in kube.create(workloads.pod(), dry_run=True)["spec"])
    assert comparing not in kube.create(workloads.pod())["spec"].get("tolerations", ())

    def said(name):
        return str(kube.get("Graft", name).get("status", {}).get("findings"))

    wait_for(lambda: "came with Kubernetes 1.35" in said("too-new"), "the reason in the status")
    wait_for(lambda: "It is still used" in said("dropped"), "the warning in the status")
    server.stop()


def test_an_old_cluster_gets_classic_sidecars_and_follows_secrets(home, tmp_path):
    kube, server = home.new_namespace(), Server(home, tmp_path, "--read-secrets").start()
    assert "no matchConditions" in wait_refusal(kube, graft(match={"names": ["web"]}, failurePolicy="Fail"))
    kube.apply(graft("sidecar", sidecars=[workloads.container("shipper")], match=labelled(app="web")))
    wait_for(lambda: len(pod_spec(kube.create(workloads.pod(), dry_run=True))["containers"]) == 2)
    assert [container["name"] for container in pod_spec(kube.create(workloads.pod()))["containers"]] == [
        "shipper",
        "app",
    ]
    wait_status(kube, graft("sidecar"), currentPods=1, stalePods=0)

    kube.create(
        workloads.deployment("db", containers=[workloads.container(envFrom=[{"secretRef": {"name": "s"}}])])
    )
    kube.apply(graft("restart", restartOnConfigChange=True, target="Workloads"))
    wait_status(kube, graft("restart"), workloads=1, findings=[])
    before = kube.get("Deployment", "db")["spec"]["template"]
    kube.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hunter2"}}
    )
    wait_for(lambda: kube.get("Deployment", "db")["spec"]["template"] != before, "a rollout")
    server.stop()
    assert "hunter2" not in server.log_file.read_text() + str(kube.list("Event") + kube.list("Deployment"))


def test_it_backs_off_from_a_manager_that_keeps_reverting(home, tmp_path):
    kube = home.new_namespace()
    own = workloads.deployment()
    own["metadata"]["labels"] = {"addonmanager.kubernetes.io/mode": "Reconcile"}
    # A port that refuses connections: with the webhook in reach, no revert would get through.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = Server(home, tmp_path, url_port=closed.getsockname()[1]).start()
        kube.create(own)
        kube.apply(graft(env={"A": "1"}, target="Workloads"))
        for _ in range(3):
            wait_env(kube, "web", {"A": "1"})
            kube.replace(own)

        stored = wait_status(kube, graft(), reason="Reverted")
        assert "taken back by the add-on manager" in condition(stored, "Applied")["message"]
        assert env_of(kube.get("Deployment", "web")) == {}
        assert "OtherManager" in [event["reason"] for event in kube.list("Event")]
        # An edit is a new wish, and is tried at once.
        kube.apply(graft(env={"A": "2"}, target="Workloads"))
        wait_env(kube, "web", {"A": "2"})
        server.stop()
