"""The env-never-arrives example, run as its README tells it."""

from tests.support.commands import ROOT
from tests.support.docs import plain, transcript
from tests.support.images import image_from_directory, install_busybox
from tests.support.waiting import wait_for

EXAMPLE = ROOT / "examples/env-never-arrives"


def test_every_command_prints_what_the_readme_shows(cluster, tmp_path):
    install_busybox(tmp_path)
    cluster.load_image(image_from_directory("docker.io/library/busybox:1.37", tmp_path))
    steps = transcript((EXAMPLE / "README.md").read_text())
    assert len(steps) == 9

    for command, shown in steps:
        done = cluster.run(["sh", "-c", command], cwd=EXAMPLE, check=False)
        assert done.returncode == int("error[" in shown), done
        assert plain(shown) in plain(done.stdout.replace(cluster.namespace, "default"))
        if "rollout status" in command:
            # A reader is slower than this, and would not catch the old pod on its way out.
            wait_for(lambda: len(cluster.list("Pod")) == 1, "the old pod to go")
