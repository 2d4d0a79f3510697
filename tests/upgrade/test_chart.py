"""`helm upgrade` from the previous release, on running pods that it grafted."""

import json

from tests.server.harness import CHART, HOME, env_of, graft, labelled, put_in_force, wait_grafted, wait_status
from tests.support import clusters, product_image, workloads
from tests.support.images import BUSYBOX
from tests.support.waiting import repeating, wait_for

SHIPPER = workloads.container("shipper", inherit={"env": True})
# Each has a Deployment of its name. The Deployment "cli" is grafted by `podgraft apply`.
GRAFTS = [
    graft(name, match=labelled(app=name), **spec)
    for name, spec in {
        "pods": {"env": {"A": "1"}, "sidecars": [SHIPPER]},
        "templates": {"env": {"A": "1"}, "target": "Workloads", "restartOnConfigChange": True},
        "classic": {"sidecars": [SHIPPER], "target": "Workloads", "sidecarMode": "Classic"},
    }.items()
]
DEPLOYMENTS = ("pods", "templates", "classic", "cli")


def image_values(kube, image):
    repository, _, tag = kube.load_image(image).rpartition(":")
    return f"--set-string=image.repository={repository},image.tag={tag}"


def graft_running_workloads(kube, podgraft):
    """Gives the pod spec that every Deployment had before."""
    kube.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "conf"}, "data": {"a": "1", "b": "2"}}
    )
    variable = {"name": "OWN", "valueFrom": {"configMapKeyRef": {"name": "conf", "key": "a"}}}
    for name in DEPLOYMENTS:
        made = kube.apply(workloads.deployment(name, containers=[workloads.container(env=[variable])]))
    for name in DEPLOYMENTS:
        kube.wait_ready("Deployment", name)
    for document in GRAFTS:
        put_in_force(kube, document)
    # Its graft reaches only new pods, and each replica of podgraft loads it in its own time.
    while not wait_for(lambda: kube.pods("app=pods"))[0]["spec"].get("initContainers"):
        kube.kubectl("delete", "pods", "--selector=app=pods")
    kube.run([podgraft, "apply", "deploy/cli", "--env", "A=1"])
    for document in GRAFTS:
        wait_status(kube, document, currentPods=1, stalePods=0)
    for name in DEPLOYMENTS:
        kube.wait_ready("Deployment", name)
    wait_for(lambda: len(kube.list("Pod")) == len(DEPLOYMENTS), "the old pods to go")
    return made["spec"]["template"]["spec"]


def running(kube):
    """What would differ if a pod had restarted, or were about to."""
    restarts = {
        pod["metadata"]["uid"]: [
            status["restartCount"]
            for field in ("initContainerStatuses", "containerStatuses")
            for status in pod["status"].get(field, ())
        ]
        for pod in kube.list("Pod")
    }
    return restarts, {name: kube.get("Deployment", name)["spec"] for name in DEPLOYMENTS}


def test_no_review_fails_no_pod_restarts_and_every_graft_can_be_taken_back(
    previous_checkout, previous_podgraft, podgraft_image
):
    previous_image = product_image.build(checkout=previous_checkout)
    with clusters.private(clusters.Spec(nodes=1)) as kube:
        home, chart = kube.in_namespace(HOME), previous_checkout / "charts/podgraft"
        values = image_values(kube, previous_image), f"--set=helperImage={BUSYBOX},webhook.timeoutSeconds=20"
        home.helm("install", "podgraft", chart, "--create-namespace", *values, "--wait")
        match = labelled(app="strict") | {"namespaces": [kube.namespace]}
        put_in_force(kube, graft(kind="ClusterGraft", env={"A": "1"}, match=match, failurePolicy="Fail"))
        wait_grafted(kube, workloads.unscheduled_pod("strict"), A="1")
        original = graft_running_workloads(kube, previous_podgraft)
        before, old_replicas = running(kube), {pod["metadata"]["name"] for pod in home.list("Pod")}
        values = image_values(kube, podgraft_image)

        with repeating(
            lambda: env_of(kube.create(workloads.unscheduled_pod("strict"), dry_run=True))
        ) as admitted:
            home.helm("upgrade", "podgraft", CHART, "--reuse-values", values, "--wait")
            wait_for(lambda: not old_replicas & {pod["metadata"]["name"] for pod in home.list("Pod")})
            # A status that comes back shows that the new controller has judged the graft's workload.
            for document in GRAFTS:
                kube.patch(
                    "Graft",
                    document["metadata"]["name"],
                    {"status": {"currentPods": 0}},
                    subresource="status",
                )
            for document in GRAFTS:
                wait_status(kube, document, currentPods=1, stalePods=0)
            status = kube.podgraft("status")

        print(
            f"{len(admitted)} reviews during the upgrade; restarts by pod: {list(running(kube)[0].values())}"
        )
        assert len(admitted) > 20 and all(env == {"A": "1"} for env in admitted)
        assert status.returncode == 0, status.stdout + status.stderr
        assert running(kube) == before
        lines = [line for pod in home.pods() for line in home.logs(pod["metadata"]["name"]).splitlines()]
        assert [line for line in lines if json.loads(line)["level"] == "error"] == []

        kube.podgraft("remove", "env-a", "deploy/cli", check=True)
        for document in GRAFTS:
            kube.delete("Graft", document["metadata"]["name"])
        for name in DEPLOYMENTS:
            wait_for(
                lambda name=name: kube.get("Deployment", name)["spec"]["template"]["spec"] == original,
                f"{name} to be as it was",
            )
