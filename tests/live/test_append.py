"""What a real kubelet makes of an `append` to a variable whose value is not in the template."""

from tests.live.helpers import graft_file, roll
from tests.support.workloads import container, deployment


def test_the_process_gets_its_own_value_and_the_appended_one(cluster, tmp_path):
    for kind, field in (("ConfigMap", "data"), ("Secret", "stringData")):
        cluster.create(
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": "own"}, field: {"OPTS": f"-{kind}"}}
        )
    by_key = {"name": "APP_OPTS", "valueFrom": {"configMapKeyRef": {"name": "own", "key": "OPTS"}}}
    containers = [
        container("from-map", envFrom=[{"configMapRef": {"name": "own"}, "prefix": "APP_"}]),
        container("from-secret", envFrom=[{"secretRef": {"name": "own"}, "prefix": "APP_"}]),
        container("by-key", env=[by_key]),
        container("without", envFrom=[{"configMapRef": {"name": "own"}}]),
    ]
    cluster.create(deployment(replicas=0, containers=containers))
    edit = {"name": "*", "env": [{"name": "APP_OPTS", "append": "-ours", "separator": " "}]}
    report = roll(
        cluster, "apply", "deploy/web", "-g", graft_file(tmp_path, template={"spec": {"containers": [edit]}})
    )
    assert report.status == 0, report
    cluster.kubectl("scale", "deploy/web", "--replicas=1")
    cluster.kubectl("rollout", "status", "deploy/web")
    (pod,) = (pod["metadata"]["name"] for pod in cluster.list("Pod"))
    seen = [
        cluster.exec(pod, "sh", "-c", 'echo "$APP_OPTS"', container=each["name"]).strip()
        for each in containers
    ]
    assert seen == ["-ConfigMap -ours", "-Secret -ours", "-ConfigMap -ours", "-ours"]
