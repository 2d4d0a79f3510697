"""The steps of docs/import.md as they are written, on a real API server with `podgraft serve`.

Kyverno cannot run here. Its policy is a file, and the workload that it has edited is written out.
"""

import json
import os

import pytest

from tests.convert.helpers import policy
from tests.server.harness import Server, env_of, install_rights, pod_spec, wait_grafted, wait_status
from tests.support import clusters, workloads
from tests.support.commands import PODGRAFT
from tests.support.docs import blocks, page
from tests.support.programs import program
from tests.support.waiting import wait_for

RULE = """
match: {any: [{resources: {kinds: [Deployment]}}]}
mutate:
  patchStrategicMerge: {spec: {template: {spec: {containers: [{(name): "*", env: [{name: A, value: a}]}]}}}}
"""


@pytest.fixture
def kube(tmp_path):
    with clusters.private(clusters.V1_34) as admin:
        server = Server(install_rights(admin), tmp_path).start()
        yield admin.new_namespace()
        server.stop()


def test_the_switch_over_changes_no_workload_twice(kube, tmp_path):
    def shell(command, **options):
        path = os.pathsep.join(
            [os.path.dirname(PODGRAFT), str(program("kubectl").parent), os.environ["PATH"]]
        )
        return kube.run(["sh", "-ec", command], cwd=tmp_path, env={"PATH": path}, **options)

    def generations():
        return [kube.get("Deployment", name)["metadata"]["generation"] for name in ("edited", "missed")]

    importing, preview, store, resume = blocks(page("docs/import.md"), "sh")
    edited = workloads.deployment("edited")
    pod_spec(edited)["containers"][0]["env"] = [{"name": "A", "value": "a"}]
    kube.create(edited)
    kube.create(workloads.deployment("missed"))
    graft = {"kind": "ClusterGraft", "metadata": {"name": "p-r0"}}
    policy(tmp_path, RULE, failurePolicy="Ignore").rename(tmp_path / "policies.yaml")

    shell(importing.splitlines()[1], check=True)
    results = json.loads(shell(f"{preview.strip()} -o json", check=False).stdout)["results"]
    assert {each["object"].rpartition("/")[2]: each["state"] for each in results} == {
        "edited": "current",
        "missed": "stale",
    }
    shell(store, check=True)
    wait_status(kube, graft, reason="Suspended", pendingWorkloads=1)
    assert generations() == [1, 1]

    shell(resume, check=True)
    wait_for(lambda: env_of(kube.get("Deployment", "missed")) == {"A": "a"}, "the graft to be delivered")
    wait_grafted(kube, workloads.deployment("new"), A="a")
    assert pod_spec(kube.get("Deployment", "edited"))["containers"][0]["env"] == [{"name": "A", "value": "a"}]
    assert generations()[0] == 1
