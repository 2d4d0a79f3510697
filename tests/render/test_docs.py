"""The commands in docs/render.md and in the demo's README, run as they are written."""

import os
import shutil

import pytest

from podgraft.manifests.documents import load
from tests.render.samples import CHART, write
from tests.support.commands import ROOT, clean_env, run
from tests.support.docs import blocks
from tests.support.programs import program

PAGE = (ROOT / "docs/render.md").read_text()


@pytest.mark.parametrize("script", blocks(PAGE, "sh"), ids=lambda script: "-".join(script.split()[:2]))
def test_the_commands_succeed(script, tmp_path, api):
    for part in ("integrations", "examples/kustomize"):
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copytree(ROOT / "examples/demo", tmp_path, dirs_exist_ok=True)
    write(tmp_path / "chart", CHART)
    helm = program("helm4" if "plugin install" in script else "helm3")
    path = os.pathsep.join([str(helm.parent), str(program("kustomize").parent), clean_env()["PATH"]])
    folder = tmp_path
    if "podgraft argocd" in script:
        folder = tmp_path / "apps/web"
        write(folder, CHART)
        write(folder, {"grafts/graft.yaml": (tmp_path / "graft.yaml").read_text()})
    run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env={**api.env, "PATH": path})


def test_the_annotation_is_the_one_of_the_kustomize_example():
    [shown] = (load(block) for block in blocks(PAGE, "yaml") if "config.kubernetes.io" in block)
    example = load((ROOT / "examples/kustomize/graft.yaml").read_text())
    assert shown["metadata"]["annotations"] == example["metadata"]["annotations"]


def test_the_demo_replaces_one_line_and_adds_the_rest():
    [command] = blocks((ROOT / "examples/demo/README.md").read_text(), "sh")
    assert command in (ROOT / "Makefile").read_text()
    lines = run(command.split(), cwd=ROOT).stdout.splitlines()[2:]
    assert [line for line in lines if line.startswith("-")] == ["-          value: localhost"]
    assert {"+          value: localhost,.svc", "+      - name: shipper"} <= set(lines)
    assert "podgraft-helper" in run([*command.split(), "--kube-version", "1.27"], cwd=ROOT).stdout
