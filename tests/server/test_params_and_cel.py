"""Params, defaults and CEL through a real API server: by the webhook, the controller and `apply`."""

import json

import pytest

from tests.live.helpers import write
from tests.server.harness import (
    Server,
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

OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
LEVEL = {
    "params": {"level": {"annotation": "example.com/level", "default": "info"}},
    "env": {"LEVEL": "$(podgraft.params.level)"},
}


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with clusters.private(clusters.V1_34) as kube:
        server = Server(install_rights(kube), tmp_path_factory.mktemp("serve")).start()
        yield kube
        server.stop()
        assert [line for line in server.logs() if line["level"] == "error"] == []


@pytest.fixture
def kube(admin):
    return admin.new_namespace()


def cluster_graft(kube, **spec):
    match = {"namespaces": [kube.namespace], **spec.pop("match", {})}
    return graft(kube.namespace, kind="ClusterGraft", match=match, **spec)


def replica(labels=None, **annotations):
    pod = workloads.pod()
    pod["metadata"] |= {"ownerReferences": [OWNER], "annotations": annotations, "labels": labels or {}}
    return pod


def annotate(kube, level):
    kube.patch("Namespace", kube.namespace, {"metadata": {"annotations": {"example.com/level": level}}})


def test_replicas_follow_their_own_and_their_namespace_s_annotations(kube):
    put_in_force(kube, graft(**LEVEL, failurePolicy="Fail"))
    wait_grafted(kube, replica(), LEVEL="info")
    annotate(kube, "warn")
    wait_grafted(kube, replica(), LEVEL="warn")
    for given, expected in (("debug", "debug"), ("$(SECRET)", "info"), ("", "info")):
        assert env_of(kube.create(replica(**{"example.com/level": given}), dry_run=True)) == {
            "LEVEL": expected
        }


def test_a_failing_expression_does_not_escape_a_graft_that_fails_closed(kube):
    match = {"when": "pod.metadata.labels.tier == 'gold'", **labelled(paid="yes")}
    put_in_force(kube, cluster_graft(kube, match=match, env={"GOLD": "1"}, failurePolicy="Fail"))
    wait_grafted(kube, replica({"paid": "yes", "tier": "gold"}), GOLD="1")
    assert env_of(kube.create(replica({"paid": "yes", "tier": "tin"}), dry_run=True)) == {}
    assert "expression-failed" in wait_refusal(kube, replica({"paid": "yes"}))


def test_a_namespace_s_own_graft_may_not_use_cel(kube):
    document = graft(match={"when": "true"})
    assert "spec.match.when: only a ClusterGraft may use CEL" in wait_refusal(kube, document)
    with pytest.raises(ApiError, match="did you mean 'hostPath'"):
        kube.create(cluster_graft(kube, remove={"spec": {"volumes": [{"where": "has(entry.hostpath)"}]}}))


def test_the_controller_follows_the_namespace_and_the_workload_s_labels(kube):
    kube.create(workloads.deployment("web"))
    match = {"when": "'tuned' in workload.metadata.labels"}
    defaults = {"spec": {"terminationGracePeriodSeconds": 45}}
    document = cluster_graft(kube, **LEVEL, match=match, defaults=defaults, target="Workloads")
    put_in_force(kube, document)

    def wait_web(grace, **env):
        def reached():
            web = kube.get("Deployment", "web")
            return (pod_spec(web)["terminationGracePeriodSeconds"], env_of(web)) == (grace, env)

        wait_for(reached, f"web to have {env}")

    kube.patch("Deployment", "web", {"metadata": {"labels": {"tuned": "yes"}}})
    wait_web(45, LEVEL="info")
    annotate(kube, "warn")
    wait_web(45, LEVEL="warn")
    kube.patch("Deployment", "web", {"metadata": {"labels": {"tuned": None}}})
    wait_web(30)
    wait_status(kube, document, "Ready", "Registered")


def test_apply_reads_the_namespace_and_remove_gives_the_template_back(kube, tmp_path):
    app = workloads.container(command=["app"], args=["--workers", "4"])
    before = kube.create(workloads.deployment("web", containers=[app]))
    annotate(kube, "warn")
    document = graft(**LEVEL, defaults={"spec": {"enableServiceLinks": False}}, sidecarMode="Plain")
    document["spec"]["template"]["spec"]["containers"][0]["setArgs"] = ["--workers=50"]
    document["spec"]["sidecars"] = [{"name": "agent", "image": {"cel": "pod.spec.containers[0].image"}}]
    (file := tmp_path / "graft.json").write_text(json.dumps(document))
    assert write(kube, "apply", "deploy/web", "-g", file).actions == {"web": "changed"}
    web = kube.get("Deployment", "web")
    own, agent = pod_spec(web)["containers"]
    assert (env_of(web), own["args"], agent["image"]) == (
        {"LEVEL": "warn"},
        ["--workers", "50"],
        app["image"],
    )
    assert json.loads(web["metadata"]["annotations"]["podgraft.dev/record"])["version"] == 2
    assert write(kube, "apply", "deploy/web", "-g", file).actions == {"web": "unchanged"}
    assert write(kube, "remove", "g", "deploy/web").actions == {"web": "changed"}
    assert kube.get("Deployment", "web")["spec"] == before["spec"]
