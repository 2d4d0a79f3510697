"""podgraft inside the real helm and kustomize."""

import shutil

import pytest

from podgraft.manifests.documents import load
from tests.render.samples import ALL_THREE, CHART, graft, pod_spec, write
from tests.support.commands import ROOT, run
from tests.support.programs import program

MISSPELT = graft("template: {spec: {toleration: []}}")
POST_RENDERER = {
    3: ["--post-renderer", "podgraft", "--post-renderer-args", "render"],
    4: ["--post-renderer", "podgraft"],
}


@pytest.fixture(params=[3, 4], ids="helm {}".format)
def helm(request, tmp_path):
    """Runs helm with podgraft as its post-renderer, and `graft.yaml` as the graft."""
    major = request.param
    write(tmp_path / "chart", CHART)
    home = {f"HELM_{part}_HOME": tmp_path / part for part in ("CACHE", "CONFIG", "DATA")}
    binary = program(f"helm{major}")
    if major == 4:
        run([binary, "plugin", "install", ROOT / "integrations/helm"], env=home)

    def call(*words, graft, env=()):
        write(tmp_path, {"graft.yaml": graft})
        command = [binary, *words, *POST_RENDERER[major], "--post-renderer-args", "--graft=graft.yaml"]
        return run(command, env=dict(env) | home, cwd=tmp_path, check=False)

    return call


def test_helm_installs_the_graft_and_an_upgrade_changes_nothing(helm, api):
    for _ in range(2):
        done = helm("upgrade", "--install", "web", "./chart", graft=ALL_THREE, env=api.env)
        assert done.returncode == 0, done.stderr
    stored = api.get("Deployment", "web")
    assert stored["metadata"]["generation"] == 1
    assert stored["spec"]["template"]["spec"]["initContainers"][0]["name"] == "shipper"


def test_helm_fails_when_podgraft_does(helm):
    done = helm("template", "web", "./chart", graft=MISSPELT)
    assert (done.returncode, done.stdout) == (1, "")
    # Helm 4 discards what a post-renderer says.
    assert "graft.yaml:6:21" in done.stderr or 'plugin "podgraft" exited with error' in done.stderr


def kustomize(folder):
    return run(
        [program("kustomize"), "build", "--enable-alpha-plugins", "--enable-exec", folder], check=False
    )


def test_kustomize_runs_a_graft_as_a_transformer():
    done = kustomize(ROOT / "examples/kustomize")
    assert done.returncode == 0, done.stderr
    assert [toleration["key"] for toleration in pod_spec(done.stdout)["tolerations"]] == ["spot", "dedicated"]
    assert load(done.stdout)["metadata"] == {"name": "worker", "namespace": "shop"}


def test_kustomize_fails_with_podgrafts_message(tmp_path):
    folder = shutil.copytree(ROOT / "examples/kustomize", tmp_path / "copy")
    (folder / "graft.yaml").write_text(
        (folder / "graft.yaml").read_text().replace("tolerations", "toleration")
    )
    done = kustomize(folder)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Graft/dedicated-nodes: spec.template.spec.toleration: unknown field" in done.stderr
