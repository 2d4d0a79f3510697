"""Whatever takes the short way comes out just as the general merge would have made it."""

import json
import os
from random import Random

import pytest

from podgraft import ConfigRef, Facts, GraftError, NativeSidecars, Target, config_data, plan
from podgraft.engine import one_pass
from podgraft.kube.admission.pod_security import ENFORCE_LABEL
from podgraft.kube.objects import containers, pod_template
from tests.engine.builders import graft, through_json
from tests.engine.generated import random_grafts, random_object, with_foreign_entries
from tests.engine.generated_extras import RandomWithExtras
from tests.kube.validation.generated_grafts import generate

COUNT = int(os.environ.get("PODGRAFT_TEST_SHORT_WAY", "400"))

VARIABLES = [
    {"name": name, "value": value}
    for name in ("A", "B", "X", "1Y")
    for value in ("1", "1", "", "$(A)", "$(X)")
] + [
    {"name": "X", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    *({"name": name, "append": text} for name in "ABX" for text in ("1", "2, 3", "$(B)", ",")),
    {"name": "A", "append": "2", "separator": " "},
]
MOUNTS = [
    {"mountPath": "/x", "name": "x"},
    {"name": "x", "mountPath": "/a", "readOnly": False},
    {"name": "y", "mountPath": "/y", "subPath": "y"},
    {"name": "x", "mountPath": "/z", "mountPropagation": "Bidirectional"},
]
OF_THE_POD = {
    "tolerations": [{"key": "a", "operator": "Exists"}, {"key": "x", "value": "1", "effect": "NoSchedule"}],
    "volumes": [{"name": "x", "emptyDir": {}}, {"hostPath": {"path": "/y"}, "name": "y"}],
    "imagePullSecrets": [{"name": "x"}, {"name": "y"}],
}
OF_A_NEW_CONTAINER = {
    "args": ["-v"],
    "imagePullPolicy": "IfNotPresent",
    "ports": [{"containerPort": 80, "hostPort": 80, "name": "http"}],
    "resources": {"limits": {"cpu": "0.5"}, "requests": {"cpu": "500m"}},
    "securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}},
    "startupProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 10},
}
CONFIGS = {
    ConfigRef(kind, name): config_data({"kind": kind, "data": {"A": "MQ==", "X": "MQ=="}})
    for kind, name in (("Secret", "s"), ("ConfigMap", "conf"))
}
UNUSUAL = [
    {"os": {"name": "windows"}},
    {"nodeSelector": {"kubernetes.io/os": "windows"}},
    {"hostNetwork": True},
    {"resources": {"limits": {"cpu": "100m"}}},
    {"securityContext": {"runAsNonRoot": False}},
    {"serviceAccount": "old", "serviceAccountName": "new"},
    {"tolerations": [], "imagePullSecrets": None},
]


def some(random, choices, chance=0.3):
    """Each key, now and then: with some of its entries if it is a list."""
    return {
        key: random.sample(value, random.randint(1, 2))
        if key in (*OF_THE_POD, "env", "volumeMounts")
        else value
        for key, value in choices.items()
        if random.random() < chance
    }


def adding_graft(random, name):
    def settings():
        return some(random, {"env": VARIABLES}, 0.7) | some(
            random, {"volumeMounts": MOUNTS, "envFrom": [{"secretRef": {"name": "s"}}]}, 0.15
        )

    def new(name):
        return [{"name": name, "image": "s:1", **some(random, OF_A_NEW_CONTAINER, 0.2), **settings()}]

    spec = some(random, OF_THE_POD, 0.4) | some(random, {"nodeSelector": {"pool": random.choice("xy")}}, 0.1)
    for field, chance in (("containers", 0.7), ("initContainers", 0.1)):
        edit = {"name": random.choice(("*", "*", "*", "@app", "proxy", "p*")), **settings()}
        spec |= some(random, {field: [edit | some(random, {"except": ["@app"]}, 0.05)]}, chance)
    labels = {random.choice(("team", "team", "app")): random.choice(("x", ""))}
    metadata = some(random, {"labels": labels, "annotations": {"a/b~c": name}}, 0.15)
    document = {"template": {"metadata": metadata, "spec": spec}} | some(
        random, {"sidecars": new(random.choice((name, name, "mesh", "proxy")))}, 0.4
    )
    if random.random() < 0.15:
        document["params"] = {"p": {"label": random.choice(("app", "team")), "default": "1"}}
        document["env"] = {"P": "$(podgraft.params.p)"}
    rare = {
        "initContainers": new(random.choice(("prep", "setup", "mesh"))),
        "sidecarMode": "Plain",
        "onConflict": random.choice(("Keep", "Fail")),
        "priority": 1,
        "match": {"selector": {"matchLabels": {"team": "x"}}},
    }
    try:
        return [graft(document | some(random, rare, 0.1), name, random.choice(("Graft", "ClusterGraft")))]
    except GraftError:
        return []


def random_facts(random):
    choices = {
        "kube_version": random.choice(((1, 25), (1, 29), (1, 34))),
        "native_sidecars": random.choice(list(NativeSidecars)),
        "namespace_labels": {ENFORCE_LABEL: "baseline"},
        "sidecar_reason": "the cluster says so",
    }
    return Facts(**some(random, choices, 0.1), **some(random, {"configs": CONFIGS}, 0.3))


def defaulted(obj):
    """With a few of the API server's defaults, as a pod comes back for the webhook's second call."""
    obj = through_json(obj)
    for _, container in containers(pod_template(obj)):
        container.setdefault("terminationMessagePolicy", "File")
        for port in container.get("ports") or ():
            port.setdefault("protocol", "TCP")
    return obj


@pytest.fixture
def compare(monkeypatch):
    """Plans both ways, and gives the plan. `compare.short` counts the plans that took the short way."""
    add_directly = one_pass.add_directly

    def counted(*args):
        added = add_directly(*args)
        both_ways.short += added is not None
        return added

    def both_ways(grafts, obj, facts):
        untouched, plans = json.dumps([obj, [each.raw for each in grafts]]), []
        for way in (counted, lambda *_: None):
            monkeypatch.setattr(one_pass, "add_directly", way)
            made = plan(grafts, Target(obj), facts)
            # As text, since `render` writes the fields in this order.
            texts = json.dumps(made.patch), json.dumps(made.result)
            plans.append((*texts, sorted(map(repr, made.claims)), made.findings, made.matched, made.refused))
        assert plans[0] == plans[1], untouched
        assert json.dumps([obj, [each.raw for each in grafts]]) == untouched
        return made

    both_ways.short = 0
    return both_ways


def test_for_grafts_that_only_add(compare):
    for seed in range(COUNT):
        random = Random(seed)
        grafts = [each for name in "ghi"[: random.randint(1, 3)] for each in adding_graft(random, name)]
        obj, facts = random_object(random), random_facts(random)
        if random.random() < 0.2:
            pod_template(obj)["spec"].update(random.choice(UNUSUAL))
        again = defaulted(compare(grafts, obj, facts).result)
        compare(grafts, with_foreign_entries(random, again) if seed % 2 else again, facts)
    assert compare.short > COUNT / 5


@pytest.mark.parametrize("field", ["sidecars", "initContainers"])
def test_for_a_container_beside_a_host_process(compare, field):
    app = {"name": "app", "image": "app", "securityContext": {"windowsOptions": {"hostProcess": True}}}
    spec = {"hostNetwork": True, "containers": [app]}
    obj = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    assert compare([graft({field: [{"name": "s", "image": "s"}]})], obj, Facts()).refused


def test_for_any_grafts(compare):
    for seed in range(COUNT):
        random = (RandomWithExtras if seed % 2 else Random)(seed)
        compare(random_grafts(random), random_object(random), random_facts(random))
    assert compare.short


def test_for_grafts_that_are_slightly_wrong(compare):
    for seed in range(COUNT):
        random = Random(seed)
        minor = random.choice((25, 34))
        case = generate(random, minor)
        try:
            grafts = [graft(case.spec)]
        except GraftError:
            continue
        compare(grafts, case.before, Facts(kube_version=(1, minor)))
    assert compare.short
