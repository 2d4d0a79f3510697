"""examples/old-cluster-sidecar and docs/sidecars.md, run from their own text."""

import re

import pytest
import yaml

from tests.engine.classic.scenes import status_of
from tests.support.clusters import V1_25
from tests.support.commands import ROOT, podgraft
from tests.support.docs import blocks
from tests.support.images import BUSYBOX
from tests.support.waiting import wait_for
from tests.support.workloads import job

EXAMPLE = ROOT / "examples/old-cluster-sidecar"
MANUAL = (ROOT / "docs/sidecars.md").read_text()


@pytest.mark.parametrize("cluster", [V1_25], indirect=True, ids=str)
def test_the_usual_ways_fail_and_podgraft_succeeds(cluster, tmp_path):
    # The test cluster can pull nothing, so it gets the images that it has.
    for file in EXAMPLE.glob("*.yaml"):
        (tmp_path / file.name).write_text(file.read_text().replace("busybox:1.37", BUSYBOX))
    readme = (EXAMPLE / "README.md").read_text()
    script = blocks(readme, "sh")[0].replace("podgraft render", f"podgraft render --helper-image {BUSYBOX}")

    native, dropped, plain = (
        cluster.run(command.split(), cwd=tmp_path, check=False)
        for command in re.findall(r"^\| `(kubectl .*?)`", readme, re.MULTILINE)
    )
    assert (native.returncode, dropped.returncode, plain.returncode) == (1, 0, 0)
    assert 'unknown field "spec.initContainers[0].restartPolicy"' in native.stderr

    assert cluster.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path).stdout.endswith(
        "found the archiver\n"
    )
    assert status_of(cluster.get("Pod", "database"), "database")["restartCount"] == 0

    wait_for(lambda: status_of(cluster.get("Pod", "plain"), "database").get("restartCount"), "the crash")
    wait_for(
        lambda: cluster.kubectl("exec", "dropped", "-c", "archiver", "--", "test", "-S", "/sockets/archiver")
    )
    assert "Init:0/1" in cluster.kubectl("get", "pod", "dropped").stdout


def test_a_new_cluster_gets_the_manifest_as_it_is():
    result = podgraft(
        "render", "--lower-sidecars", "--kube-version", "1.29", EXAMPLE / "native.yaml", check=True
    )
    assert result.stdout == (EXAMPLE / "native.yaml").read_text()


def test_the_manuals_command_lowers_once_and_check_finds_nothing_wrong(tmp_path):
    manifest = tmp_path / "manifest.yaml"
    manifest.write_text((EXAMPLE / "native.yaml").read_text())
    command = blocks(MANUAL, "sh")[0].split()[1:]
    lowered = podgraft(*command, cwd=tmp_path, check=True).stdout
    assert [each["name"] for each in yaml.safe_load(lowered)["spec"]["containers"]] == [
        "archiver",
        "database",
    ]
    manifest.write_text(lowered)
    assert podgraft(*command, cwd=tmp_path, check=True).stdout == lowered
    podgraft("check", "--kube-version", "1.25", manifest, check=True)


def test_the_manuals_graft_fits_a_job(tmp_path):
    (tmp_path / "graft.yaml").write_text(blocks(MANUAL, "yaml")[0])
    arguments = ["render", "-g", tmp_path / "graft.yaml", "--kube-version", "v1.27.9-eks-5e0fdde", "-"]
    result = podgraft(*arguments, input=yaml.safe_dump(job()), check=True)
    regular = yaml.safe_load(result.stdout)["spec"]["template"]["spec"]["containers"]
    assert [each["name"] for each in regular] == ["proxy", "app", "podgraft-watcher"]
    assert f"`{regular[-1]['image']}`" in MANUAL
