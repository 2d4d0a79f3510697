"""Random params, defaults, single arguments, plain sidecars and CEL, to add to a generated graft."""

import copy
from random import Random

_DEFAULTS_OF_CONTAINERS = (
    {"env": [{"name": "A", "value": "default"}, {"name": "F", "value": "default"}]},
    {"resources": {"requests": {"cpu": "750m"}}},
    {"resources": {"limits": {"cpu": "750m"}, "requests": {"cpu": "100m"}}},
    {"securityContext": {"runAsUser": 0}},
    {"securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["KILL"]}}},
    {"livenessProbe": {"tcpSocket": {"port": 82}}},
    {"livenessProbe": {"timeoutSeconds": 4}},
    {"volumeMounts": [{"name": "data", "mountPath": "/a"}]},
    {"imagePullPolicy": "Never"},
    {"args": ["-c=0"]},
)
_DEFAULTS_OF_PODS = (
    {},
    {"terminationGracePeriodSeconds": 45, "serviceAccountName": "two"},
    {"securityContext": {"runAsNonRoot": True}},
    {"nodeSelector": {"pool": "z"}},
    {"volumes": [{"name": "data", "emptyDir": {}}]},
    {"tolerations": [{"key": "b", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}]},
)
_PARAMS = (
    {"label": "app", "default": "none"},
    {"label": "team", "default": "none", "from": ["Pod"]},
    {"label": "app", "pattern": "[0-9]+", "default": "1"},
    {"label": "app", "pattern": "[0-9]+"},
    {"annotation": "a/b", "default": "$(A)"},
)
_CONDITIONS = (
    "size(pod.spec.containers) > 1",
    "pod.spec.containers.exists(c, c.image.startsWith('app'))",
    "pod.spec.?terminationGracePeriodSeconds.orValue(30) > 10",
    "!has(pod.spec.nodeSelector)",
    "pod.spec.nodeSelector.pool == 'x'",
)
_VALUES = ("container.image", "image.tag == 'latest' ? null : image.tag", "size(pod.spec.containers)")


class RandomWithExtras(Random):
    """Given this source of randomness, the generators put these features into most grafts."""


def _one(random, pool):
    return copy.deepcopy(random.choice(pool))


def _pod(spec, part):
    return spec.setdefault(part, {}).setdefault("spec", {})


def _edit(random, spec, part, **fields):
    name = random.choice(("*", "*", "@app", "proxy"))
    _pod(spec, part).setdefault("containers", []).append({"name": name, **fields})


def _defaults(random, spec):
    _pod(spec, "defaults").update(_one(random, _DEFAULTS_OF_PODS))
    for _ in range(random.randint(1, 2)):
        _edit(random, spec, "defaults", **_one(random, _DEFAULTS_OF_CONTAINERS))


def _params(random, spec):
    spec["params"] = {"p": _one(random, _PARAMS)}
    if spec.get("failurePolicy") == "Fail":
        spec["params"]["p"].setdefault("default", "1")
    _edit(random, spec, "template", env=[{"name": "P", "value": "x$(podgraft.params.p)"}])


def _set_arguments(random, spec):
    _edit(
        random, spec, "template", setArgs=random.sample((f"-c={random.randint(1, 3)}", "-a=false", "-e"), 2)
    )


def _remove_arguments(random, spec):
    _edit(random, spec, "remove", args=[random.choice(("-a", "-c=*", "-c=1", "-d"))])


def _plain(random, spec):
    spec["sidecarMode"] = "Plain"
    spec.setdefault("sidecars", [{"name": "one", "image": "app:1"}])


def _any_registry(random, spec):
    spec.setdefault("images", []).append({"from": "*", "to": random.choice(("m.example/", "n.example/all/"))})


def _when(random, spec):
    spec.setdefault("match", {})["when"] = random.choice(_CONDITIONS)


def _where(random, spec):
    roll = random.random()
    if roll < 0.5:
        where = {"where": "image.registry == 'docker.io'"} if roll < 0.3 else {}
        _edit(
            random, spec, "template", env=[{"name": "I", "value": {"cel": random.choice(_VALUES)}}], **where
        )
    elif roll < 0.7:
        volumes = _pod(spec, random.choice(("template", "defaults"))).setdefault("volumes", [])
        # `with_foreign_entries` adds that volume, which must not be new work.
        volumes.append(
            {"where": "has(entry.emptyDir) && entry.name != 'foreign'", "emptyDir": {"sizeLimit": "1Gi"}}
        )
    elif roll < 0.85:
        _pod(spec, "remove").setdefault("volumes", []).append({"where": "has(entry.configMap)"})
    else:
        _edit(random, spec, "remove", env=[{"where": "entry.name in ['A', 'B']"}])


def add_extras(random, spec):
    """Add one to three of these features to a spec."""
    features = (_defaults, _params, _set_arguments, _remove_arguments, _plain, _any_registry, _when, _where)
    for add in random.sample(features, random.randint(1, 3)):
        add(random, spec)
