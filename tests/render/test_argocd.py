"""The Argo CD plugin's command, with the real helm and kustomize and the variables that Argo CD sets."""

import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from podgraft.kube.objects import pod_template
from podgraft.manifests.documents import load
from podgraft.render.argocd import PluginParameters
from tests.render.samples import ALL_THREE, CHART, SERVICE, SET_A, WEB, WITH_A, graft, write
from tests.support.commands import ROOT, clean_env, run
from tests.support.documents import load_all
from tests.support.programs import program

PLUGIN = load((ROOT / "integrations/argocd/plugin.yaml").read_text())["spec"]
GRAFTS = {"grafts/a.yaml": graft("match: {namespaces: [shop]}\n" + SET_A, kind="ClusterGraft")}
FOR_TEAM_A = {
    "grafts/a.yaml": graft(
        "match: {namespaceSelector: {matchLabels: {team: a}}}\n" + SET_A, kind="ClusterGraft"
    )
}
PLAIN = {"manifests/web.yaml": WEB}
KUSTOMIZATION = "resources: [web.yaml]\n"
SHOW_VALUES = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: values}\ndata: {{ toJson .Values }}\n"
MONITOR = """\
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: web}
{{- end }}
"""
both_helms = pytest.mark.parametrize("helm", ["helm3", "helm4"])


def generate(repository, files, parameters=None, helm="helm4", **env):
    """Run the plugin on `files`, which are put in the repository's folder apps/web."""
    write(repository / "apps/web", GRAFTS | files)
    forms = {str: "string", list: "array", dict: "map"}
    entries = [{"name": name, forms[type(value)]: value} for name, value in (parameters or {}).items()]
    path = [str(program(helm).parent), str(program("kustomize").parent), clean_env()["PATH"]]
    usual = {
        "PATH": os.pathsep.join(path),
        "HOME": repository / "home",
        "ARGOCD_APP_NAME": "web",
        "ARGOCD_APP_NAMESPACE": "shop",
        "ARGOCD_APP_SOURCE_PATH": "apps/web",
        "ARGOCD_APP_PARAMETERS": json.dumps(entries or None),
        "KUBE_VERSION": "1.30.2",
    }
    command = [*PLUGIN["generate"]["command"], *PLUGIN["generate"]["args"]]
    return run(command, cwd=repository / "apps/web", env=usual | env, check=False)


def objects(done):
    assert done.returncode == 0, done.stderr
    return {obj["kind"]: obj for obj in load_all(done.stdout)}


def is_grafted(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "A", "value": "b"}]


@pytest.mark.parametrize(
    "files",
    [
        CHART,
        {"kustomization.yaml": KUSTOMIZATION, "web.yaml": WEB},
        {"kustomization.yml": KUSTOMIZATION, "web.yaml": WEB},
        {"manifests/web.yaml": WEB, "podgraft/__init__.py": "raise SystemExit(9)"},
    ],
    ids=["helm", "kustomize", "kustomization.yml", "plain"],
)
def test_each_kind_of_source_is_grafted(tmp_path, files):
    assert is_grafted(objects(generate(tmp_path, files))["Deployment"])


@both_helms
def test_a_chart_sees_the_clusters_apis_and_the_name_without_its_namespace(tmp_path, helm):
    files = CHART | {"templates/monitor.yaml": MONITOR}
    apis = "apps/v1,monitoring.coreos.com/v1,monitoring.coreos.com/v1/ServiceMonitor"
    found = objects(generate(tmp_path, files, helm=helm, KUBE_API_VERSIONS=apis, ARGOCD_APP_NAME="team_web"))
    assert "ServiceMonitor" in found and found["Deployment"]["metadata"]["name"] == "web"
    assert "ServiceMonitor" not in objects(generate(tmp_path, files, helm=helm, KUBE_API_VERSIONS="apps/v1"))


@both_helms
def test_parameters_reach_helm_in_order_and_as_text(tmp_path, helm):
    awkward = "{$(echo x) `echo y` $HOME; 'a', \"b\" \\n * é\n--debug}"
    write(tmp_path, {"env/a, b.yaml": "a: first\nb: first\nc: first\nd: first\n", "all.yaml": graft(SET_A)})
    parameters = {
        "grafts": ["/all.yaml"],
        "release-name": "other",
        "values-files": ["../../env/a, b.yaml", "second.yaml"],
        "values": "c: inline\nd: inline\n",
        "helm-parameters": {"d": "x,y=$HOME", "image.pull": "true", "list": "{p,q}"},
        "helm-string-parameters": {"text": awkward, "tag": "10"},
    }
    files = CHART | {"templates/values.yaml": SHOW_VALUES, "second.yaml": "b: second\nc: second\n"}
    found = objects(generate(tmp_path, files | {"grafts/a.yaml": "not: a graft"}, parameters, helm))
    assert found["ConfigMap"]["data"] == {
        "a": "first",
        "b": "second",
        "c": "inline",
        "d": "x,y=$HOME",
        "image": {"pull": True},
        "list": ["p", "q"],
        "text": awkward,
        "tag": "10",
    }
    assert found["Deployment"]["metadata"]["name"] == "other" and is_grafted(found["Deployment"])


def test_argo_cds_variables_are_filled_in_where_argo_cd_fills_them(tmp_path):
    parameters = {
        "values-files": ["$ARGOCD_APP_NAMESPACE.yaml"],
        "values": "inline: $ARGOCD_APP_NAME",
        "helm-parameters": {
            "host": "${ARGOCD_APP_NAME}x.$ARGOCD_APP_NAMESPACE",
            "other": "$ARGOCD_APP_NAMES",
        },
        "helm-string-parameters": {"tag": "$ARGOCD_APP_REVISION_SHORT", "kept": "$$ARGOCD_APP_NAME $$"},
    }
    files = CHART | {"templates/values.yaml": SHOW_VALUES, "shop.yaml": "file: read\n"}
    done = generate(tmp_path, files, parameters, ARGOCD_APP_REVISION_SHORT="1234567")
    assert objects(done)["ConfigMap"]["data"] == {
        "file": "read",
        "inline": "$ARGOCD_APP_NAME",
        "host": "webx.shop",
        "other": "$ARGOCD_APP_NAMES",
        "tag": "1234567",
        "kept": "$ARGOCD_APP_NAME $$",
    }


@pytest.mark.parametrize("team", ["a", "b"])
def test_a_namespace_selector_goes_by_the_parameter_or_the_namespace(tmp_path, team):
    namespace = f"kind: Namespace\napiVersion: v1\nmetadata: {{name: shop, labels: {{team: {team}}}}}\n"
    for done in (
        generate(tmp_path, PLAIN | FOR_TEAM_A, {"namespace-labels": {"team": team, "tier": "x"}}),
        generate(tmp_path, PLAIN | FOR_TEAM_A | {"manifests/shop.yaml": namespace}),
    ):
        assert ("env" in pod_template(objects(done)["Deployment"])["spec"]["containers"][0]) == (team == "a")


def test_other_warnings_fail_only_when_strict(tmp_path):
    files = {
        "manifests/web.yaml": WEB + "          envFrom: [{secretRef: {name: elsewhere}}]\n",
        "grafts/digest.yaml": graft("restartOnConfigChange: true", name="digest"),
    }
    done = generate(tmp_path, files, {"strict": "false"})
    assert is_grafted(objects(done)["Deployment"]) and "warning[not-checked]" in done.stderr


def test_the_helper_image_can_be_chosen(tmp_path):
    files = PLAIN | {"grafts/a.yaml": ALL_THREE}
    done = generate(tmp_path, files, {"helper-image": "example.com/busybox:1"}, KUBE_VERSION="1.27.3")
    [helper] = pod_template(objects(done)["Deployment"])["spec"]["initContainers"]
    assert helper["image"] == "example.com/busybox:1"


def test_files_that_argo_cd_passes_over_are_not_printed(tmp_path):
    skipped = "# +argocd:skip-file-rendering\n" + SERVICE
    done = generate(tmp_path, PLAIN | {"manifests/a.yaml": skipped, "manifests/values.yaml": "a: b\n"})
    assert (done.returncode, done.stdout) == (0, WITH_A)


@both_helms
def test_locked_dependencies_are_fetched_and_grafted(tmp_path, helm):
    served, app = tmp_path / "served", tmp_path / "apps/web"
    write(tmp_path / "shop", CHART)
    home = {"HOME": tmp_path / "author"}
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            needs = f"dependencies: [{{name: shop, version: 1.0.0, repository: '{url}'}}]\n"
            write(app, {"Chart.yaml": "apiVersion: v2\nname: umbrella\nversion: 1.0.0\n" + needs})
            run([program(helm), "package", tmp_path / "shop", "-d", served], env=home)
            run([program(helm), "repo", "index", served], env=home)
            run([program(helm), "dependency", "update", app], env=home)
            shutil.rmtree(app / "charts")
            assert (app / "Chart.lock").exists()
            assert is_grafted(objects(generate(tmp_path, {}, helm=helm))["Deployment"])
        finally:
            server.shutdown()
    # A chart that holds its dependencies needs no repository.
    assert is_grafted(objects(generate(tmp_path, {}, helm=helm))["Deployment"])


@pytest.mark.parametrize(
    ("files", "parameters", "complaint"),
    [
        ({"kustomization.yaml": "resources: [absent]\n"}, {}, "kustomize build failed"),
        (CHART | {"templates/bad.yaml": '{{ fail "no host" }}'}, {}, "no host"),
        (CHART, {"value-files": ["a.yaml"]}, "unknown field `value-files`"),
        (CHART, {"values-files": "a.yaml"}, "Expected `array`"),
        (CHART, {"values-files": ["absent.yaml"]}, "'absent.yaml' is not in the application's repository"),
        (CHART, {"values-files": ["../../../outside.yaml"]}, "is not in the application's repository"),
        (CHART, {"grafts": ["/../outside.yaml"]}, "is not in the application's repository"),
        (CHART, {"release-name": "--help"}, "helm template failed"),
        (
            CHART,
            {"helm-parameters": {"tag": "$ARGOCD_APP_REVISION"}},
            "$ARGOCD_APP_REVISION, which is not set",
        ),
        (PLAIN, {"values": "a: b"}, "has no Chart.yaml"),
        (PLAIN, {"strict": "yes"}, "Expected `bool`"),
        (PLAIN | {"grafts/a.yaml": graft("match: {names: [wbe]}")}, {"strict": "true"}, "matches nothing"),
        (PLAIN | FOR_TEAM_A, {}, "ClusterGraft/g would be left out of Deployment/web"),
        (PLAIN | {"manifests/db/a.jsonnet": "{}"}, {}, "a.jsonnet: the plugin builds nothing"),
        (PLAIN | {"manifests/kustomization.yaml": KUSTOMIZATION}, {}, "the plugin builds nothing"),
        ({"web.yaml": WEB}, {}, "move plain manifests into manifests/"),
    ],
)
def test_a_failure_prints_no_manifests_and_names_its_cause(tmp_path, files, parameters, complaint):
    write(tmp_path, {"outside.yaml": "a: b\n"})
    done = generate(tmp_path / "repository", files, parameters)
    assert done.returncode in (1, 2) and done.stdout == ""
    assert complaint in done.stderr


def test_the_plugin_announces_the_parameters_that_it_takes():
    announced = [entry["name"] for entry in PLUGIN["parameters"]["static"]]
    assert announced == list(PluginParameters.__struct_encode_fields__)
