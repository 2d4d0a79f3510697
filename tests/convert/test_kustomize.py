"""Imported patches on a build without them, judged by the real kustomize's build with them."""

import subprocess

import pytest
import yaml

from tests.convert.helpers import WEB, grafted, imported, pod_of
from tests.support.programs import program

OTHER = WEB.replace("name: web, labels: {tier: front}", "name: worker").replace("name: logs,", "name: audit,")


def merge(spec):
    head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}"
    return {"patch": f"{head}\nspec: {{template: {spec}}}"}


def operations(*listed, **target):
    patch = [
        {"op": op, "path": f"/spec/template/{path}", **({"value": value[0]} if value else {})}
        for op, path, *value in listed
    ]
    return {"patch": yaml.safe_dump(patch), "target": {"kind": "Deployment", **target}}


def overlay(folder, patches, **more):
    (folder / "base").mkdir(exist_ok=True)
    (folder / "prod").mkdir(exist_ok=True)
    (folder / "base/all.yaml").write_text(f"{WEB}---\n{OTHER}")
    (folder / "base/kustomization.yaml").write_text("{resources: [all.yaml], nameSuffix: -v1}")
    spec = {"resources": ["../base"], "namePrefix": "prod-", "namespace": "shop", "patches": patches, **more}
    (folder / "prod/kustomization.yaml").write_text(yaml.safe_dump(spec))
    return folder / "prod"


def build(folder):
    built = subprocess.run(
        [program("kustomize"), "build", folder], capture_output=True, text=True, check=True
    )
    return list(yaml.safe_load_all(built.stdout))


@pytest.mark.parametrize(
    "patches",
    [
        [
            merge(
                "{spec: {containers: [{name: app, image: 'app:2', env: [{name: B, "
                "$patch: delete}, {name: C, value: c}]}]}}"
            )
        ],
        [
            merge(
                "{metadata: {annotations: {old: null, new: x}}, spec: "
                "{tolerations: [{key: k, operator: Exists}]}}"
            )
        ],
        [
            merge(
                "{spec: {containers: [{name: app, envFrom: [{configMapRef: {name: "
                "c}}], ports: [{containerPort: 1}]}]}}"
            )
        ],
        [merge("{spec: {containers: [{name: logs, $patch: delete}, {name: new, image: new}]}}")],
        [
            merge(
                "{spec: {initContainers: [{name: a, image: a}, {name: b, image: b, "
                "restartPolicy: Always}, {name: c, image: c}]}}"
            )
        ],
        [
            merge(
                "{spec: {volumes: [{name: data, emptyDir: null, hostPath: "
                "{path: /d}}, {name: t, emptyDir: {}}]}}"
            )
        ],
        [merge("{spec: {hostname: first}}"), merge("{spec: {hostname: second}}")],
        [
            operations(
                ("replace", "spec/containers/1/image", "x"), ("add", "spec/containers/0/args/-", "--fast")
            )
        ],
        [
            operations(
                ("replace", "spec/containers/0/env/1/value", "x"),
                ("remove", "spec/containers/0/env/0"),
                name="w.b",
            )
        ],
        [operations(("add", "spec/tolerations/-", {"key": "k"}), labelSelector="tier in (front)")],
        [
            operations(
                ("add", "metadata/annotations", {"a/b": "c"}),
                ("add", "spec/initContainers/-", {"name": "z", "image": "z"}),
            )
        ],
    ],
)
def test_the_grafts_give_kustomize_s_pods(tmp_path, patches):
    plain = build(overlay(tmp_path, []))
    folder = overlay(tmp_path, patches)
    report, expected = imported(folder), build(folder)
    assert expected != plain
    assert [pod_of(grafted(report, obj)) for obj in plain] == list(map(pod_of, expected))


@pytest.mark.parametrize(
    ("patches", "more", "cause"),
    [
        (
            [merge("{spec: {containers: [{name: app, image: 'app:2'}]}}")],
            {"images": [{"name": "app"}]},
            "images",
        ),
        (
            [merge("{spec: {volumes: [{name: c, configMap: {name: made}}]}}")],
            {"configMapGenerator": [{"name": "made"}]},
            "renames the ConfigMap",
        ),
        (
            [
                merge("{spec: {containers: [{name: logs, tty: true}]}}"),
                operations(("remove", "spec/containers/0/args")),
            ],
            {},
            "has moved",
        ),
        ([{"path": "absent.yaml"}], {}, "not there"),
        (
            [
                merge(
                    "{spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, "
                    "whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {a: b}}}]}}"
                )
            ],
            {"labels": [{"pairs": {"env": "prod"}, "includeSelectors": True}]},
            "selectors",
        ),
        (
            [
                {
                    "patch": "- {op: add, path: /metadata/labels, value: {tier: front}}",
                    "target": {"name": "worker"},
                },
                operations(("add", "spec/hostname", "h"), labelSelector="tier=front"),
            ],
            {},
            "an earlier patch",
        ),
        ([operations(("replace", "spec/containers/1/name", "x"))], {}, "the name of a list entry"),
        ([operations(("add", "spec/hostname", "h"))], {"kind": "Component"}, "Component"),
    ],
)
def test_a_patch_that_the_rest_of_the_build_affects_is_refused(tmp_path, patches, more, cause):
    report = imported(overlay(tmp_path, patches, **more))
    assert report["status"] == 1
    assert cause in report["findings"][-1]["message"]


@pytest.mark.parametrize("name", ["app", "app:2", "a.*", "ap", "app:3", "team/app"])
def test_a_patched_image_is_refused_exactly_if_kustomize_changes_it_afterwards(tmp_path, name):
    patch = merge("{spec: {containers: [{name: app, image: 'app:2'}]}}")
    folder = overlay(tmp_path, [patch], images=[{"name": name, "newTag": "final"}])

    is_changed = "app:2" not in str(build(folder))

    assert imported(folder)["status"] == int(is_changed)


def test_a_mistake_in_a_patch_file_is_placed_in_that_file(tmp_path):
    folder = overlay(tmp_path, [{"path": "web.yaml"}])
    (folder / "web.yaml").write_text(
        "kind: Deployment\nmetadata: {name: web}\nspec:\n  template:\n    spek: {}\n"
    )
    [finding] = imported(folder)["findings"]
    assert (finding["file"], finding["line"]) == (str(folder / "web.yaml"), 5)


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("{name: B, valueFrom: {secretKeyRef: {name: t, key: k}}}", "optional"),
        ("{name: C, value: $(HOST)}", "$(HOST)"),
    ],
)
def test_a_variable_to_which_the_base_adds_is_refused(tmp_path, variable, cause):
    folder = overlay(tmp_path, [merge(f"{{spec: {{containers: [{{name: app, env: [{variable}]}}]}}}}")])
    source = "valueFrom: {secretKeyRef: {name: s, key: k, optional: true}}"
    (tmp_path / "base/all.yaml").write_text(WEB.replace('value: "2"', source))
    (tmp_path / "base/kustomization.yaml").write_text("{resources: [all.yaml], vars: [{name: HOST}]}")
    [finding] = imported(folder)["findings"]
    assert finding["code"] == "cannot-import"
    assert cause in finding["message"]
