"""`-g` and the one-off flags."""

import argparse
import json

import jsonschema
import pytest

from podgraft.cli.options.grafts import add_graft_options, load_grafts
from podgraft.manifests.documents import load
from tests.render.samples import ALL_THREE, SET_A, WEB, WITH_A, graft, pod_spec
from tests.support.commands import ROOT, podgraft


def one_off(words):
    parser = argparse.ArgumentParser()
    add_graft_options(parser)
    [made] = load_grafts(parser.parse_args(words.split()))
    return made


@pytest.mark.parametrize(
    ("text", "toleration"),
    [
        ("a/b:NoSchedule", {"key": "a/b", "operator": "Exists", "effect": "NoSchedule"}),
        ("a=b:NoExecute", {"key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute"}),
        ("a=:NoSchedule", {"key": "a", "operator": "Equal", "effect": "NoSchedule"}),
    ],
)
def test_a_toleration_is_written_like_a_taint(render, text, toleration):
    assert pod_spec(render("--toleration", text, stdin=WEB).out)["tolerations"] == [toleration]


def test_env_goes_to_every_container_unless_some_are_named(render):
    def reached(*words):
        out = render("--env", "A=b", *words, stdin=WEB + "        - {name: proxy, image: p}\n").out
        return [container["name"] for container in pod_spec(out)["containers"] if "env" in container]

    assert reached() == ["app", "proxy"]
    assert reached("-c", "proxy") == ["proxy"]
    assert reached("-c", "@app") == ["app"]


def test_labels_and_annotations_go_to_the_pods(render):
    done = load(render("--label", "tier=1", "--annotation", "example.com/on=true", stdin=WEB).out)
    assert done["metadata"] == {"name": "web"}
    assert done["spec"]["template"]["metadata"] == {
        "labels": {"app": "web", "tier": "1"},
        "annotations": {"example.com/on": "true"},
    }


def test_the_name_follows_the_keys_and_not_their_values_or_order():
    assert one_off("--env LOG_LEVEL=debug").name == "env-log-level"
    assert one_off("--toleration example.com/gpu:NoSchedule").name == "toleration-example-com-gpu"
    assert one_off("--env A=1 --env B=1").name == one_off("--env B=2 --env A=2").name
    assert one_off("--env A=1 --name mine").name == "mine"


def test_other_keys_give_another_name():
    long = "X" * 80
    flags = [
        "--env A=1",
        "--env a=1",
        "--env A=1 -c app",
        "--env A=1 -c @app",
        "--label A=1",
        "--annotation A=1",
    ]
    flags += ["--toleration a:NoSchedule", "--toleration a:NoExecute", f"--env {long}A=1", f"--env {long}B=1"]
    names = {one_off(words).name for words in flags}
    assert len(names) == len(flags)
    assert max(map(len, names)) <= 63


def test_a_directory_of_grafts_may_hold_other_files(render, tmp_path):
    folder = tmp_path / "grafts"
    folder.mkdir()
    (folder / "a.yaml").write_text(graft(SET_A))
    (folder / "kustomization.yaml").write_text("resources: [a.yaml]\n")
    assert render("-g", "grafts", "-g", "grafts/a.yaml", stdin=WEB).out == WITH_A
    (folder / "b.yaml").write_text(graft(SET_A, name="b", kind="Grafts"))
    assert "b.yaml:2:1: " in render("-g", "grafts", stdin=WEB).err


def test_grafts_can_come_from_standard_input(render):
    assert render("-g", "-", "a.yaml", a=WEB, stdin=graft(SET_A)).out == WITH_A


def test_a_newer_pod_field_needs_the_flag(render):
    newer = graft("template: {spec: {quantumPolicy: Entangle}}")
    assert render("-g", "g.yaml", g=newer, stdin=WEB).status == 2
    assert (
        pod_spec(render("-g", "g.yaml", "--allow-unknown-fields", stdin=WEB).out)["quantumPolicy"]
        == "Entangle"
    )


def test_the_schema_accepts_grafts_and_finds_a_misspelt_field():
    schema = json.loads(podgraft("schema", check=True).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for text in (ALL_THREE, (ROOT / "examples/demo/graft.yaml").read_text()):
        validator.validate(load(text))
    assert not validator.is_valid(load(ALL_THREE.replace("tolerations", "toleration")))
