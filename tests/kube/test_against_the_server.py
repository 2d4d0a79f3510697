"""What `kube` says of Kubernetes, with real API servers as the judge."""

import json
import random
import sys

import pytest

from podgraft.kube.fields.diff import diff
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.syntax.selectors import format_selector, selects
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.commands import ROOT, run
from tests.support.kube import ApiError
from tests.support.workloads import container, deployment


def test_the_field_table_is_what_the_script_makes_of_the_servers_schema(api):
    schema = json.dumps(api.request("GET", "/openapi/v3/api/v1"))
    made = run([sys.executable, ROOT / "scripts/generate_field_table.py"], input=schema).stdout
    assert made == (ROOT / "src/podgraft/kube/fields/table.py").read_text()


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        *[("0.5", 500), (0.5, 500), ("500m", 500), (".5", 500), ("5e-1", 500), ("+1.", 1000), ("-2", -2000)],
        *[
            ("1Ki", 1_024_000),
            ("1k", 1_000_000),
            ("1.5Gi", 1_610_612_736_000),
            ("1E", 10**21),
            ("1E3", 10**6),
        ],
        *[("1n", 1), ("1001u", 2), ("0", 0)],
        *[
            (text, None)
            for text in ("", "m", "1K", "1ki", "1 Gi", "1e", "0x10", "\u0661", True, None, float("nan"))
        ],
    ],
)
def test_quantities(quantity, expected):
    assert millis(quantity) == expected


def test_a_quantity_keeps_its_value_when_the_server_respells_it(api):
    chance = random.Random(1)
    suffixes = ["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e2", "E-3", "K", "mi", "b"]
    for _ in range(150):
        text = f"{chance.randrange(2000)}{chance.choice(['', '.', '.5', '.0004'])}{chance.choice(suffixes)}"
        workload = deployment(containers=[container(resources={"limits": {"cpu": text}})])
        try:
            stored = api.create(workload, dry_run=True)["spec"]["template"]["spec"]["containers"][0]
        except ApiError:
            assert millis(text) is None, text
        else:
            assert millis(text) == millis(stored["resources"]["limits"]["cpu"]) is not None, text


@pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)
def test_what_the_server_fills_in_is_no_difference(api):
    downward = {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}
    sources = {
        "configMap": {"name": "c"},
        "secret": {"secretName": "s"},
        "downwardAPI": downward,
        "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}, {"downwardAPI": downward}]},
        "hostPath": {"path": "/var"},
        "emptyDir": {},
        "iscsi": {"targetPortal": "a:1", "iqn": "iqn.2001-04.com.example:a", "lun": 0},
        "rbd": {"monitors": ["a:1"], "image": "i"},
        "azureDisk": {"diskName": "d", "diskURI": "https://example.com/d"},
        "scaleIO": {"gateway": "g", "system": "s", "volumeName": "v", "secretRef": {"name": "s"}},
        "ephemeral": {
            "volumeClaimTemplate": {
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
            }
        },
    }
    app = container(
        ports=[{"containerPort": 80}],
        env=[
            {"name": "EMPTY", "value": ""},
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        ],
        resources={"limits": {"cpu": 0.5}},
        livenessProbe={"httpGet": {"port": 80}},
        startupProbe={"grpc": {"port": 80}},
        lifecycle={"preStop": {"httpGet": {"port": 80}}},
    )
    sent = deployment(
        containers=[app, container("floating", image="busybox")],
        serviceAccountName="app",
        volumes=[{"name": kind.lower(), kind: source} for kind, source in sources.items()],
    )
    stored = api.create(sent, dry_run=True)
    assert stored["spec"]["template"] != sent["spec"]["template"]
    assert diff(sent["spec"]["template"], stored["spec"]["template"]) == []


def test_selectors_pick_what_the_server_lists(api):
    labelled = {"none": {}, "a": {"k": "a"}, "b": {"k": "b", "other": "x"}, "empty": {"k": ""}}
    for name, labels in labelled.items():
        api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}})
    requirements = [{"operator": operator} for operator in ("Exists", "DoesNotExist")]
    requirements += [{"operator": operator, "values": ["a", "c"]} for operator in ("In", "NotIn")]
    for requirement in requirements:
        for exact in ({}, {"other": "x"}, {"k": ""}):
            selector = {"matchLabels": exact, "matchExpressions": [{"key": "k", **requirement}]}
            listed = {secret["metadata"]["name"] for secret in api.list("Secret", format_selector(selector))}
            assert listed == {name for name, labels in labelled.items() if selects(selector, labels)}
