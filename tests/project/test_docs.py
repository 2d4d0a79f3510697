"""The pages that no other test runs, and what holds for every page."""

import json
import re
import shlex
import shutil
import socket

import pytest
import yaml

from podgraft import parse_graft
from podgraft.cnpg.operator.settings import PARAMETERS, read_settings, warnings
from podgraft.cnpg.stores import Role
from tests.diagnose.explain.refusals import database_pod, rebuild_sidecar, refused_edit
from tests.render.samples import CHART, write
from tests.server.harness import wait_grafted
from tests.support import workloads
from tests.support.certificates import self_signed
from tests.support.commands import ROOT, podgraft
from tests.support.docs import blocks, page
from tests.support.programs import program
from tests.support.waiting import wait_for

PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for path in ROOT.glob(pattern))


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere_and_grafts_are_valid(path):
    text = path.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for block in blocks(text, "yaml"):
        for document in yaml.safe_load_all(block):
            if document.get("kind", "").endswith("Graft"):
                parse_graft(document)


def test_the_readme_lists_every_page_and_example():
    wanted = [*ROOT.glob("docs/*.md"), *(path.parent for path in ROOT.glob("examples/*/README.md"))]
    assert [path for path in wanted if f"({path.relative_to(ROOT)})" not in page("README.md")] == []


def test_the_python_example_adds_the_sidecar_once(api):
    [code] = blocks(page("docs/python-api.md"), "python")
    exec(code, names := {})
    pod = workloads.pod()
    patch = names["sidecar_patch"](pod)
    assert [operation["path"] for operation in patch] == ["/spec/initContainers"]
    pod["spec"]["initContainers"] = patch[0]["value"]
    assert names["sidecar_patch"](api.create(pod)) == []
    assert names["sidecar_patch"](api.create(workloads.pod("bare"))) == []


def test_the_commands_of_check_and_explain(api, tmp_path):
    live = database_pod(api)
    (tmp_path / "error.txt").write_text(refused_edit(api, live, rebuild_sidecar))
    rebuild_sidecar(live["spec"])
    (tmp_path / "pod.yaml").write_text(json.dumps(live))
    (tmp_path / "job.yaml").write_text(json.dumps(workloads.job("migrate")))
    api.kubectl("create", "-f", tmp_path / "job.yaml")
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}}
    api.create(workloads.pod("web-0"))
    stuck = {
        "name": "app",
        "image": "app",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": waiting,
    }
    api.patch("Pod", "web-0", {"status": {"containerStatuses": [stuck]}}, subresource="status")
    shutil.copytree(ROOT / "examples/demo", tmp_path / "manifests")
    write(tmp_path / "chart", CHART)
    path = f"{program('helm3').parent}:{api.env['PATH']}"
    for name, expected in (("check", "nothing found"), ("explain", "order-only")):
        for command in "".join(blocks(page(f"docs/{name}.md"), "sh")).splitlines():
            done = api.run(["sh", "-c", command], cwd=tmp_path, env={"PATH": path})
            assert ("ConfigError" if "describe" in command else expected) in done.stdout + done.stderr, (
                command
            )


def test_the_comment_and_the_hook_of_check():
    comment, config = blocks(page("docs/check.md"), "yaml")
    manifest = (
        f"kind: Pod\napiVersion: v1\nmetadata: {{name: a}}\nspec:\n containers:\n - name: a\n   {comment}"
    )
    assert "floating-image" in podgraft("check", "-", input=manifest.partition("#")[0]).stdout
    assert podgraft("check", "-", input=manifest).stdout == ""
    [hook] = yaml.safe_load(page(".pre-commit-hooks.yaml"))
    assert yaml.safe_load(config)["repos"][0]["hooks"] == [{"id": hook["id"]}]


def test_the_commands_of_serve(private_api, tmp_path):
    kube, text = private_api, page("docs/serve.md")
    install, store, unregister, outside, from_files = blocks(text, "sh")
    (tmp_path / "graft.yaml").write_text(blocks(text, "yaml")[0])
    for made, name in zip(self_signed(tmp_path), ("tls.crt", "tls.key"), strict=True):
        made.rename(tmp_path / name)
    rendered = kube.helm(*shlex.split(install.replace("\\\n", ""))[1:], "--dry-run", cwd=ROOT).stdout
    assert "registry.example.com/podgraft:1" in rendered

    definitions, serve = outside.replace("8443", str(kube.free_port())).splitlines()
    kube.run(["sh", "-c", definitions])
    server = kube.popen(shlex.split(serve))
    kube.wait_ready("CustomResourceDefinition", "grafts.podgraft.dev")
    assert "graft.podgraft.dev/proxy condition met" in kube.run(["sh", "-ec", store], cwd=tmp_path).stdout
    wait_grafted(kube, workloads.pod(), HTTPS_PROXY="http://proxy.example.com:3128")
    server.terminate()
    server.wait()
    assert "deleted" in kube.run(unregister.split()).stdout

    port = kube.free_port()
    kube.popen([*shlex.split(from_files.replace("8443", str(port))), "--host=127.0.0.1"], cwd=tmp_path)
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "it to listen")


def test_the_install_and_the_cluster_of_the_plugin(api):
    text = page("docs/cnpg.md")
    [install] = blocks(text, "sh")
    rendered = api.helm("template", *shlex.split(install.replace("\\\n", ""))[3:], cwd=ROOT).stdout
    assert "--sidecar-image=registry.example.com/podgraft-sidecar:1" in rendered
    cluster = yaml.safe_load(blocks(text, "yaml")[0])
    assert read_settings(cluster).stores[Role.OWN].name == "store"
    assert warnings(cluster) == []
    assert [name for name in PARAMETERS if f"`{name}`" not in text] == []


def test_the_commands_of_the_readme(cluster):
    cluster.create(workloads.deployment())
    cluster.wait_ready("Deployment", "web")
    script = "".join(blocks(page("README.md"), "sh")[1:])
    shown = cluster.run(["bash", "-ec", script], cwd=ROOT).stdout
    assert "+          value: debug" in shown
    assert re.search(r'pods +"debug"', shown)
    assert "env" not in cluster.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]
