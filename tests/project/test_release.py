"""The make targets of a release run, and everything that they build has the package's version."""

import json
import platform
import re
import tarfile
import zipfile

import pytest
import yaml

from podgraft import __version__
from tests.support.commands import ROOT, run
from tests.support.product_image import offline_make_variables
from tests.support.programs import program


def make(*words, check=True):
    # Nothing may be installed into the environment that the tests run in.
    return run(["make", "--old-file=.venv/installed-dev", *words], cwd=ROOT, check=check, timeout=900)


def test_every_file_that_names_the_version_agrees():
    chart = yaml.safe_load((ROOT / "charts/podgraft/Chart.yaml").read_text())
    plugin = yaml.safe_load((ROOT / "integrations/helm/plugin.yaml").read_text())
    [pre_commit] = re.findall(r"rev: v(\S+)", (ROOT / "docs/check.md").read_text())
    newest = re.findall(r"(?m)^## (\S+)", (ROOT / "CHANGELOG.md").read_text())[0]
    assert [chart["version"], chart["appVersion"], plugin["version"], pre_commit, newest] == [__version__] * 5


def test_only_the_versions_own_tag_gets_release_notes(tmp_path):
    wrong = make("notes", "TAG=v0.0.1", f"DIST={tmp_path}", check=False)
    assert wrong.returncode and f"the tag is v0.0.1, but the version is {__version__}" in wrong.stderr
    make("notes", f"TAG=v{__version__}", f"DIST={tmp_path}")
    assert "### When you upgrade" in (tmp_path / "notes.md").read_text()


def test_a_release_builds_stages_of_the_dockerfile_for_both_platforms():
    stages = re.findall(r"(?m)^FROM \S+ AS (\S+)", (ROOT / "Dockerfile").read_text())
    plan = make("--dry-run", "release").stdout
    assert re.findall(r"--target (\S+)", plan) == ["podgraft", "sidecar"]
    assert stages[-1] == "podgraft" and "sidecar" in stages
    assert plan.count("in linux/amd64 linux/arm64;") == 2


@pytest.mark.heavy
def test_the_wheel_has_the_version(tmp_path):
    make("wheel", f"DIST={tmp_path}")
    with zipfile.ZipFile(tmp_path / f"podgraft-{__version__}-py3-none-any.whl") as wheel:
        assert f'__version__ = "{__version__}"' in wheel.read("podgraft/__init__.py").decode()


def test_the_packaged_chart_runs_the_images_of_its_release(tmp_path):
    image = "registry.example.com/team/podgraft"
    make("chart", f"DIST={tmp_path}", f"IMAGE={image}")
    chart = tmp_path / f"podgraft-{__version__}.tgz"
    text = run([program("helm3"), "template", "podgraft", chart, "--set=cnpg.enabled=true"]).stdout
    named = set(re.findall(r'(?:image: "|--sidecar-image=)([^"]+)', text))
    assert named == {f"{image}:{__version__}", f"{image}-sidecar:{__version__}"}


def test_the_chart_that_is_published_names_the_images_that_are():
    plan = make("--dry-run", "publish", "IMAGE=registry.example.com/team/podgraft").stdout
    steps = [
        "repository: registry.example.com/team/podgraft|",
        " package ",
        "oci://registry.example.com/team/charts",
    ]
    assert sorted(steps, key=plan.index) == steps


def test_the_image_has_the_version(tmp_path):
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    with offline_make_variables() as variables:
        make("images", f"DIST={tmp_path}", f"PLATFORMS=linux/{architecture}", *variables)
    with tarfile.open(tmp_path / f"podgraft-{__version__}.oci.tar") as archive:

        def blob(descriptor):
            return json.load(archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")))

        [listing] = json.load(archive.extractfile("index.json"))["manifests"]
        [image] = blob(listing)["manifests"]
        config = blob(blob(image)["config"])["config"]
    assert image["platform"]["architecture"] == architecture
    assert config["Labels"]["org.opencontainers.image.version"] == __version__
    assert config["Entrypoint"] == ["podgraft"]
