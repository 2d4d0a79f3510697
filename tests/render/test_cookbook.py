"""Each graft of docs/cookbook.md does what its text says, and a real API server takes the result."""

import jsonschema
import pytest

from podgraft import parse_graft
from podgraft.engine.graft.json_schema import json_schema
from podgraft.kube.admission.pod_security import violations
from podgraft.kube.fields.paths import Key, get
from podgraft.kube.objects import pod_template
from podgraft.manifests.documents import load
from tests.engine.builders import planned, workload
from tests.support.commands import ROOT
from tests.support.docs import blocks, page

RECIPES = {path.stem: path.read_text() for path in sorted((ROOT / "examples/cookbook").glob("*.yaml"))}
NAMESPACE = {
    "namespace_labels": {"security.example.com/harden": "true", "ca.example.com/inject": "true"},
    "namespace_annotations": {"logs.example.com/path": "/var/log/web", "logs.example.com/tag": "3.0"},
}
APP = ("containers", Key("app"))


def web():
    app = {"args": ["--workers", "4", "--debug"], "env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx1g"}]}
    spec = {"terminationGracePeriodSeconds": 600, "volumes": [{"name": "tmp", "emptyDir": {}}]}
    chosen = {
        "logs.example.com/tag": "3.3",
        "secrets.example.com/role": "shop",
        "trace.example.com/java": "true",
    }
    return workload(app, spec, labels={"app": "web", "interruptible": "true"}, annotations=chosen)


def variable(name):
    return (*APP, "env", Key(name), "value")


# For each recipe, a field of the pod's spec and the value that it must get.
EFFECTS = {
    "log-agent": (("initContainers", Key("log-agent"), "image"), "example.com/log-agent:3.3"),
    "secrets-agent": (("initContainers", Key("secrets-agent"), "args"), ["--role=shop", "--write=/secrets"]),
    "java-agent": (variable("JAVA_TOOL_OPTIONS"), "-Xmx1g -javaagent:/agent/javaagent.jar"),
    "default-resources": ((*APP, "resources", "requests"), {"cpu": "50m", "memory": "64Mi"}),
    "restricted": (("securityContext", "runAsNonRoot"), True),
    "proxy": (variable("HTTPS_PROXY"), "http://proxy.example.com:3128"),
    "ca-bundle": (variable("SSL_CERT_FILE"), "/etc/ca-bundle/ca.crt"),
    "mirror": ((*APP, "image"), "mirror.example.com/docker.io/library/app:1"),
    "spot": (("tolerations",), [{"key": "example.com/spot", "operator": "Exists", "effect": "NoSchedule"}]),
    "zone-spread": (
        ("topologySpreadConstraints", Key("topology.kubernetes.io/zone/ScheduleAnyway"), "labelSelector"),
        {"matchLabels": {"app": "web"}},
    ),
    "workers": ((*APP, "args"), ["--workers", "50"]),
    "ndots": (("dnsConfig", "options"), [{"name": "ndots", "value": "2"}]),
    "grace-cap": (("terminationGracePeriodSeconds",), 120),
    "scratch-limit": (("volumes", Key("tmp"), "emptyDir"), {"sizeLimit": "1Gi"}),
    "version": (variable("SERVICE_VERSION"), "1"),
}


def rendered(*names):
    result = planned([parse_graft(load(RECIPES[name])) for name in names], web(), **NAMESPACE)
    assert [finding for finding in result.findings if finding.severity != "note"] == []
    return result.result


def test_the_page_shows_the_files():
    assert sorted(blocks(page("docs/cookbook.md"), "yaml")) == sorted(RECIPES.values())


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_has_its_effect(name):
    path, value = EFFECTS[name]
    assert get(pod_template(rendered(name)), ("spec", *path)) == value


def test_all_recipes_together_give_a_restricted_pod():
    assert list(violations(pod_template(rendered(*RECIPES)), "restricted")) == []


def test_the_api_server_takes_each_result(api):
    for number, names in enumerate([*([name] for name in RECIPES), RECIPES]):
        api.create(rendered(*names) | {"metadata": {"name": f"web-{number}"}})


def test_the_examples_of_the_format_are_valid_and_fit_the_schema():
    validator = jsonschema.Draft7Validator(json_schema())
    pages = ("cookbook", "grafts", "graft-params", "graft-cel")
    for document in (load(text) for name in pages for text in blocks(page(f"docs/{name}.md"), "yaml")):
        parse_graft(document)
        validator.validate(document)
    port = {"name": "s", "image": "s", "ports": [{"containerPort": "$(podgraft.params.port)"}]}
    assert validator.is_valid(document | {"spec": {"sidecars": [port]}})
    assert not validator.is_valid(document | {"spec": {"sidecars": [port | {"tty": "yes"}]}})
    assert not validator.is_valid(document | {"spec": {"params": {"a": {"anotation": "a"}}}})
