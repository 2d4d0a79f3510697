"""The checks before a write, with no cluster."""

import json

import pytest

from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.kube.config import UNREADABLE, ConfigData, ConfigRef
from podgraft.live.preflight import preflight
from tests.live.helpers import editing
from tests.server.harness import graft
from tests.support.workloads import container, deployment

SETTINGS = ConfigRef("ConfigMap", "settings")


def findings(workload, configs, *documents):
    workload["metadata"]["namespace"] = "shop"
    planned = plan(map(parse_graft, documents), Target(workload, live=True), Facts())
    assert planned.patch
    return [
        (found.code, found.severity, found.grafts)
        for found in preflight(workload, planned, lambda refs: configs)
    ]


def reading(**more):
    source = {"configMapKeyRef": {"name": "settings", "key": "k", **more}}
    return graft("reader", template=editing(env=[{"name": "A", "valueFrom": source}]))


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ({SETTINGS: ConfigData("d", frozenset("k"))}, []),
        ({SETTINGS: ConfigData("d", frozenset("x"))}, [("missing-config", "error", ("Graft/reader",))]),
        ({SETTINGS: None}, [("missing-config", "error", ("Graft/reader",))]),
        ({SETTINGS: UNREADABLE}, [("not-checked", "note", ("Graft/reader",))]),
        ({}, [("not-checked", "note", ("Graft/reader",))]),
    ],
)
def test_a_source_is_laid_on_the_graft_that_names_it(configs, expected):
    assert findings(deployment(), configs, reading(), graft("other", env={"B": "settings"})) == expected


def test_optional_sources_and_those_that_the_pod_needed_already_are_not_checked():
    assert findings(deployment(), {SETTINGS: None}, reading(optional=True)) == []
    own = deployment(containers=[container(envFrom=[{"configMapRef": {"name": "settings"}}])])
    inheriting = graft(sidecars=[{"name": "s", "image": "s", "inherit": {"envFrom": True}}])
    assert findings(own, {SETTINGS: None}, inheriting) == []


def test_replacing_a_value_by_a_reference_breaks_the_next_deploy_only_if_there_is_one():
    own = deployment(containers=[container(env=[{"name": "A", "value": "own"}])])
    assert findings(own, {}, reading(optional=True)) == []
    own["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(own)}
    assert [found[:2] for found in findings(own, {}, reading(optional=True))] == [
        ("breaks-next-deploy", "error")
    ]
