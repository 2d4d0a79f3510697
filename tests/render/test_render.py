"""`podgraft render` on files and streams."""

import codecs
import json
import re

import jsonpatch
import pytest

from podgraft.kube.objects import pod_template
from podgraft.manifests.documents import load, read_objects
from tests.render.samples import ALL_THREE, INPUTS, SERVICE, SET_A, WEB, WITH_A, graft, pod_spec
from tests.support.commands import podgraft
from tests.support.documents import load_all

ENV = ("--env", "A=b")


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name)
def test_a_graft_only_adds_lines_and_a_second_run_changes_nothing(render, path, newline):
    before = path.read_text().replace("\n", newline)
    first = render("-g", "g.yaml", g=ALL_THREE, stdin=before)
    assert first.status == 0
    assert re.findall(r"\w+\[[a-z-]+\] ", first.err) == ["note[sidecar-form] "]
    remaining = iter(first.out.splitlines(keepends=True))
    assert all(line in remaining for line in before.splitlines(keepends=True))
    assert render("-g", "g.yaml", "out.yaml", out=first.raw) == (0, first.raw, "")

    templates = [pod_template(found.object) for found in read_objects(["out.yaml"])]
    specs = [template["spec"] for template in templates if template]
    assert len(specs) == 2
    for spec in specs:
        assert spec["tolerations"][-1]["key"] == "dedicated"
        assert spec["initContainers"][-1]["name"] == "shipper"
        assert all(c["env"][-1] == {"name": "GRAFTED", "value": "yes"} for c in spec["containers"])


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name)
def test_the_api_server_accepts_the_result(render, api, path):
    api.kubectl("create", "--dry-run=server", "-f", "-", input=render("-g", "g.yaml", path, g=ALL_THREE).out)


def test_a_shared_label_map_keeps_the_selector_as_it_was(render):
    out = render("--label", "tier=edge", INPUTS[1]).out
    agent = load_all(out)[0]
    assert agent["spec"]["template"]["metadata"]["labels"] == {"app": "agent", "tier": "edge"}
    assert agent["spec"]["selector"]["matchLabels"] == agent["metadata"]["labels"] == {"app": "agent"}


def test_other_documents_pass_byte_for_byte(render):
    around = f"# top\n---\n---\n{SERVICE}---   # a graft in the stream is not applied\n{ALL_THREE}---\n"
    assert render(*ENV, stdin=around + WEB + "---\n\n").out == around + WITH_A + "---\n\n"


def test_another_projects_kind_of_the_same_name_is_left_alone(render):
    foreign = WEB.replace("apps/v1", "apps.example.com/v1")
    assert render(*ENV, stdin=foreign).out == foreign


@pytest.mark.parametrize(
    "kind", ['"kind": Deployment', "kind: 'Deployment'", "kind: Service\nkind: Deployment"]
)
def test_a_workload_is_found_however_its_kind_is_written(render, kind):
    assert "name: A" in render(*ENV, stdin=WEB.replace("kind: Deployment", kind)).out


def test_json_stays_json(render):
    before = json.dumps({"kind": "List", "items": [load(SERVICE), load(WEB)]}, indent=4) + "\n"
    after = json.dumps({"kind": "List", "items": [load(SERVICE), load(WITH_A)]}, indent=4) + "\n"
    assert render(*ENV, stdin=before).out == after


def test_several_files_make_one_stream(render):
    done = render(
        *ENV, "a.yaml", "b.yaml", "c.yaml", a=json.dumps(load(WEB)), b=SERVICE.rstrip(), c="\ufeff" + WEB
    )
    assert load_all(done.out) == [load(WITH_A), load(SERVICE), load(WITH_A)]
    assert "\ufeff" not in done.out


def test_a_byte_order_mark_stays_and_grafted_utf_16_is_printed_as_utf_8(render):
    assert render(*ENV, stdin=codecs.BOM_UTF8 + WEB.encode()).raw == codecs.BOM_UTF8 + WITH_A.encode()
    assert render(*ENV, stdin=WEB.encode("utf-16")).raw == WITH_A.encode()
    assert render(*ENV, stdin=WITH_A.encode("utf-16")).raw == WITH_A.encode("utf-16")


@pytest.mark.parametrize(
    "value", ["no", "y", "1e3", "089", "0o644", "a: b", "one\ntwo", "x #y", "null", "a=b"]
)
def test_a_value_stays_text(render, value):
    out = render("--env", f"A={value}", stdin=WEB).out
    assert pod_spec(out)["containers"][0]["env"] == [{"name": "A", "value": value}]


def test_patch_prints_a_line_for_each_changed_object(render):
    done = render(*ENV, "--patch", stdin=f"{WEB}---\n{SERVICE}---\n{WITH_A}")
    [line] = map(json.loads, done.out.splitlines())
    assert line["object"] == "Deployment/web"
    assert jsonpatch.apply_patch(load(WEB), line["patch"]) == load(WITH_A)


def test_check_tells_whether_anything_would_change(render):
    assert render(*ENV, "--check", "a.yaml", a=WEB) == (1, b"a.yaml: Deployment/web would change\n", "")
    assert render(*ENV, "--check", "a.yaml", a=WITH_A) == (0, b"", "")


@pytest.mark.parametrize("stdin", [WEB, SERVICE, ""], ids=["other names", "no workload", "empty"])
def test_a_graft_that_matches_nothing_says_so(render, stdin):
    done = render("-g", "g.yaml", g=graft("match: {names: [db]}\n" + SET_A), stdin=stdin)
    assert (done.status, done.out) == (0, stdin)
    assert "warning[no-match] Graft/g" in done.err


@pytest.mark.parametrize("mode", [(), ("--diff",), ("--patch",), ("--check",), ("--in-place",)])
def test_after_a_refusal_nothing_is_written(render, tmp_path, mode):
    done = render(
        *ENV, "--label", "app=other", *mode, "a.yaml", "b.yaml", a=WEB.replace("app: ", "x: "), b=WEB
    )
    assert (done.status, done.out) == (1, "")
    assert "b.yaml:1:1: error[invalid-result] Deployment/web" in done.err
    assert "env" not in (tmp_path / "a.yaml").read_text()


def test_a_pod_with_a_uid_is_frozen(render):
    pod = "kind: Pod\nmetadata: {name: p, uid: '1'}\nspec:\n  containers: [{name: a, image: a}]\n"
    done = render(*ENV, "--patch", stdin=pod)
    assert done.out == ""
    assert "[needs-new-pod] Pod/p" in done.err
    assert "name: A" in render(*ENV, stdin=pod.replace(", uid: '1'", "")).out


def test_the_namespace_flag_stands_for_a_missing_namespace(render):
    chosen = graft("match: {namespaces: [shop]}\n" + SET_A, kind="ClusterGraft")
    assert "not-checked" in render("-g", "g.yaml", g=chosen, stdin=WEB).err
    assert render("-g", "g.yaml", "-n", "shop", stdin=WEB).out == WITH_A
    assert render("-g", "g.yaml", "-n", "other", stdin=WEB).out == WEB


@pytest.mark.parametrize(("team", "expected"), [("a", WITH_A), ("b", WEB)], ids=["selected", "not"])
def test_a_namespace_in_the_input_gives_its_labels(render, team, expected):
    chosen = graft("match: {namespaceSelector: {matchLabels: {team: a}}}\n" + SET_A, kind="ClusterGraft")
    namespace = f"---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: shop, labels: {{team: {team}}}}}\n"
    assert render("-g", "g.yaml", "-n", "shop", g=chosen, stdin=WEB + namespace).out == expected + namespace


class TestRestartOnConfigChange:
    USER = WEB + "          envFrom: [{secretRef: {name: keys}}]\n"

    def run(self, render, *secrets, manifest=USER):
        sources = "".join(f"---\napiVersion: v1\nkind: Secret\n{secret}\n" for secret in secrets)
        return render(
            "-g", "g.yaml", "a.yaml", "b.yaml", g=graft("restartOnConfigChange: true"), a=manifest, b=sources
        )

    def digest(self, done):
        return pod_template(load_all(done.out)[0])["metadata"].get("annotations")

    def test_the_digest_follows_the_content_wherever_it_is_in_the_input(self, render):
        plain, encoded, other = (
            self.digest(self.run(render, f"metadata: {{name: keys}}\n{data}"))
            for data in ("stringData: {k: hi}", "data: {k: aGk=}", "stringData: {k: ho}")
        )
        assert plain == encoded != other

    def test_a_source_that_is_not_there_leaves_the_old_digest(self, render):
        first = self.run(render, "metadata: {name: keys}\nstringData: {k: hi}")
        elsewhere = "metadata: {name: keys, namespace: other}\nstringData: {k: ho}"
        second = self.run(render, elsewhere, manifest=first.out.split("---")[0])
        assert self.digest(second) == self.digest(first) is not None
        assert "keys" in second.err

    def test_a_malformed_source_matters_only_if_it_is_used(self, render):
        sealed = "metadata: {name: %s}\ndata: {k: 'ENC[hunter2'}"
        assert self.run(render, sealed % "unused", "metadata: {name: keys}").status == 0
        done = self.run(render, sealed % "keys")
        assert done.status == 2
        assert re.match(r"podgraft: b.yaml:2:1: Secret/keys: .*base64", done.err)
        assert "hunter2" not in done.err


OWN_SIDECAR = WEB + "      initContainers:\n        - {name: proxy, image: p, restartPolicy: Always}\n"


@pytest.mark.parametrize(
    ("flags", "regular"),
    [
        ((), {"app"}),
        (("--kube-version", "v1.29.4-eks-1"), {"app"}),
        (("--lower-sidecars",), {"app", "shipper", "proxy"}),
        (("--lower-sidecars", "--kube-version", "1.27"), {"app", "shipper", "proxy"}),
        (("--lower-sidecars", "--kube-version", "1.30"), {"app"}),
    ],
)
def test_the_flags_choose_the_form_of_sidecars(render, flags, regular):
    done = render("-g", "g.yaml", *flags, g=ALL_THREE, stdin=OWN_SIDECAR)
    assert {container["name"] for container in pod_spec(done.out)["containers"]} == regular
    assert render("-g", "g.yaml", *flags, stdin=done.out).out == done.out


def test_lowering_needs_no_graft_and_takes_a_helper_image(render):
    out = render("--lower-sidecars", "--helper-image", "mirror.example.com/busybox:1", stdin=OWN_SIDECAR).out
    assert [container["image"] for container in pod_spec(out)["initContainers"]] == [
        "mirror.example.com/busybox:1"
    ]


def test_the_installed_command_passes_text_on_in_any_locale():
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert podgraft("render", *ENV, input=WEB, env=env, check=True).stdout == WITH_A
    assert "# é" in podgraft("render", *ENV, "--diff", input=WEB, env=env, check=True).stdout
