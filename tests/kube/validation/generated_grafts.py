"""Generated grafts that are often slightly wrong, each with the object that it asks for.

That object is made here by a plain merge, so a server can judge what podgraft refused to write.
To cover a new Graft field, add a function to `PARTS` that fills it into `case.spec` and makes the same
change in `case.template`.
"""

import copy
import json
from dataclasses import dataclass, field
from functools import cache

import yaml

from podgraft.kube.fields.compare import identities, identity
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Form
from podgraft.kube.objects import CONTAINER_LISTS, pod_template
from tests.engine.builders import pod, workload
from tests.kube.validation import values

_APP = yaml.safe_load("{resources: {requests: {cpu: 100m}, limits: {memory: 128Mi}}}")
_VOLUMES = yaml.safe_load("[{name: data, emptyDir: {}}, {name: disk, persistentVolumeClaim: {claimName: c}}]")
# What the pod has before the graft, and the first minor release that takes it.
_SURROUNDINGS = [
    (yaml.safe_load(text), since)
    for text, since in [
        *[("{}", 25)] * 6,
        ("hostNetwork: true", 25),
        ("{hostPID: true, hostIPC: true}", 25),
        ("os: {name: linux}", 25),
        ("os: {name: windows}", 25),
        ("{dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.8, 10.0.0.9]}}", 25),
        ("hostUsers: false", 34),
        ("resourceClaims: [{name: gpu, resourceClaimName: gpu}]", 34),
        ("resources: {limits: {cpu: '1', memory: 256Mi}}", 34),
    ]
]
_WORKLOADS = ["CronJob", "DaemonSet", "Deployment", "Job", "StatefulSet"]
_NOT_GRAFTED = {
    "Container": {"name"},
    "ObjectMeta": TEMPLATE.at(["metadata"]).fields.keys() - {"labels", "annotations", "finalizers"},
    "PodSpec": {*CONTAINER_LISTS, "ephemeralContainers"},
}


@dataclass
class GeneratedCase:
    minor: int
    before: dict
    wanted: dict
    spec: dict = field(default_factory=dict)
    # False if the Graft format cannot say this, such as one variable twice. Only `wanted` is then judged.
    expressible: bool = True
    # If there are any, the fields to pick from.
    theme: tuple = ()

    @property
    def template(self):
        return pod_template(self.wanted)


def generate(random, minor):
    extra = random.choice([extra for extra, since in _SURROUNDINGS if minor >= since])
    spec, kind = {"volumes": _VOLUMES, **extra}, random.choice(["Pod"] * 16 + _WORKLOADS)
    before = pod(_APP, spec) if kind == "Pod" else workload(_APP, spec, kind)
    del before["metadata"]["namespace"]
    case = GeneratedCase(minor, before, copy.deepcopy(before))
    if random.random() < 0.35:
        case.theme = random.choice(values.THEMES)
    while not case.spec:
        count = 4 if case.theme else random.choice([1, 1, 2])
        parts = random.choices(list(PARTS), list(PARTS.values()), k=count)
        for part in filter(parts.__contains__, PARTS):
            part(random, case)
    if random.random() < 0.3:
        _say_it_another_way(random, case.spec)
    return case


def _say_it_another_way(random, spec):
    """Give one value by a param or an expression, or make the template defaults. The same rules must hold."""
    parts = [(spec.get("template", {}).get("spec", {}), TEMPLATE.child("spec"))]
    parts += [(new, CONTAINER) for field in ("sidecars", "initContainers") for new in spec.get(field, ())]
    scalars = [
        (holder, step)
        for part, shape in parts
        for holder, step, outer in _spots(part, shape)
        if outer.child(step).form is Form.SCALAR
        and (outer.name, step) != ("Container", "name")
        and isinstance(holder[step], str | int)
        and "$" not in str(holder[step])
    ]
    way = random.choice(["param", "cel", "defaults"])
    if way == "defaults" and "template" in spec and "'reference'" not in repr(spec):
        spec["defaults"] = spec.pop("template")
    elif scalars:
        holder, step = random.choice(scalars)
        if way == "param":
            spec["params"] = {"p": {"annotation": "p", "default": holder[step], "from": ["Pod"]}}
        holder[step] = "$(podgraft.params.p)" if way == "param" else {"cel": json.dumps(holder[step])}


def pod_settings(random, case):
    fragment = _fragment(random, case, TEMPLATE)
    _merge(case.spec, {"template": fragment}, None)
    _merge(case.template, fragment, TEMPLATE)


def container_edit(random, case):
    fragment = _fragment(random, case, CONTAINER)
    _merge(case.spec, {"template": {"spec": {"containers": [{"name": "app", **fragment}]}}}, None)
    _merge(case.template["spec"]["containers"][0], fragment, CONTAINER)


def new_container(random, case):
    container = {"name": "added", "image": "added:1", **_fragment(random, case, CONTAINER)}
    # Classic sidecars have limits of their own, which tests/engine/classic covers.
    sidecar = case.minor >= 29 and random.random() < 0.7
    case.spec["sidecars" if sidecar else "initContainers"] = [container]
    case.expressible &= sidecar == (container.get("restartPolicy", "Always" * sidecar) == "Always")
    policy = {"restartPolicy": "Always"} if sidecar else {}
    case.template["spec"]["initContainers"] = [policy | copy.deepcopy(container)]


def removal(random, case):
    """Takes away a setting that the pod had, unless the graft has just set it."""
    settings = pod_template(case.before)["spec"].keys() - {"containers", "volumes"}
    for name in sorted(settings - case.spec.get("template", {}).get("spec", {}).keys())[:1]:
        case.spec["remove"] = {"spec": {name: True}}
        del case.template["spec"][name]


# In the order they are made, each with how often.
PARTS = {pod_settings: 10, container_edit: 4, new_container: 3, removal: 1}


@cache
def _routes(shape):
    """For each `Struct.field` at or under a shape, the paths that lead to it."""
    routes = {}
    for name, inner in shape.fields.items():
        if name not in _NOT_GRAFTED.get(shape.name, ()):
            routes.setdefault(f"{shape.name}.{name}", []).append((name,))
            for place, paths in _routes(inner.item).items() if inner.item.form is Form.STRUCT else ():
                routes.setdefault(place, []).extend((name, *path) for path in paths)
    return routes


def _fragment(random, case, shape):
    """Part of a pod that holds a field picked from all there are, often with one mistake."""
    routes = _routes(shape)
    if case.theme:
        places = [place for place in case.theme if place in routes] or list(routes)
        paths = [random.choice(routes[place]) for place in random.choices(places, k=3)]
    else:
        paths = [random.choice(routes[random.choice(list(routes))])]
    fragment = {}
    for path in paths:
        _merge(fragment, _struct(random, shape, path, 0.1 if case.theme else 0.3), None)
    if random.random() < (0.1 if case.theme else 0.6):
        _spoil(random, fragment, shape)
    case.expressible &= _is_expressible(fragment, shape)
    return fragment


def _struct(random, shape, path, more):
    usable = [name for name in shape.fields if name not in _NOT_GRAFTED.get(shape.name, ())]
    wanted = [*path[:1], *(name for name in shape.required if name in usable)]
    for usual in (
        *values.USUAL.get(shape.name, ()),
        *([tuple(sorted(shape.one_of))] if shape.one_of else ()),
    ):
        if isinstance(usual, str) or not {*usual} & {*wanted}:
            wanted.append(usual if isinstance(usual, str) else random.choice(usual))
    while random.random() < more:
        wanted.append(random.choice(usable))
    return {
        name: _value(random, shape, name, path[1:] if path[:1] == (name,) else (), more)
        for name in dict.fromkeys(wanted)
    }


def _value(random, parent, name, path, more):
    shape, place = parent.fields[name], f"{parent.name}.{name}"

    def one():
        if shape.item.form is Form.STRUCT:
            return _struct(random, shape.item, path, more)
        plain = {"integer": [1, 5], "boolean": [True, False], "quantity": ["1Gi"]}.get(
            shape.item.name, ["data"]
        )
        return random.choice(shape.item.choices or values.GOOD.get(place) or values.GOOD.get(name) or plain)

    if shape.form is Form.MAP:
        pool = values.MAPS.get(place) or values.MAPS.get(name) or values.OTHER_MAP
        return {key: random.choice(pool[key]) for key in random.choices(list(pool), k=2)}
    if shape.form is Form.LIST:
        count = random.choice([1, 1, 1, 2] if shape.item.form is Form.STRUCT else [1, 1, 2, 4])
        return [one() for _ in range(count)]
    return one()


def _spots(value, shape):
    for step in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, step, shape
        if isinstance(value[step], dict | list):
            yield from _spots(value[step], shape.child(step))


def _spoil(random, fragment, shape):
    spots = list(_spots(fragment, shape))
    scalars = [
        spot
        for spot in spots
        if spot[2].child(spot[1]).name != "boolean" and spot[2].child(spot[1]).form is Form.SCALAR
    ]
    if not scalars or random.random() < 0.2:
        holder, step, _ = random.choice(spots)
        del holder[step]
        return
    holder, step, outer = random.choice(scalars)
    if outer.form is Form.MAP and random.random() < 0.5:
        holder[random.choice(values.TEXTS)] = holder.pop(step)
        return
    pools = {
        "integer": values.NUMBERS,
        "quantity": values.QUANTITIES,
        "int-or-string": values.NUMBERS + values.TEXTS,
    }
    holder[step] = random.choice(pools.get(outer.child(step).name, values.TEXTS))


def _is_expressible(value, shape):
    """A graft names each entry once, has one term of required node affinity, and no glob for an image."""
    if isinstance(value, list):
        keys = () if shape.item.whole else [key for key in shape.keys if key != "protocol"]
        if len({*identities(value, shape)}) < len(value) or not all(e.get(k) for e in value for k in keys):
            return False
        return all(_is_expressible(entry, shape.item) for entry in value)
    if not isinstance(value, dict):
        return True
    if "*" in (value.get("image"), value.get("reference")):
        return False
    terms = value.get("nodeSelectorTerms", [])
    if shape.name == "NodeSelector" and not (len(terms) == 1 and any(terms[0].values())):
        return False
    return all(_is_expressible(child, shape.child(key)) for key, child in value.items())


def _merge(target, fragment, shape):
    for key, value in fragment.items():
        inner, present = shape and shape.child(key), target.get(key)
        if isinstance(value, dict) and isinstance(present, dict):
            _merge(present, value, inner)
        elif isinstance(value, list) and present and inner:
            held = {identity(entry, inner): entry for entry in present}
            for entry in copy.deepcopy(value):
                if isinstance(twin := held.get(identity(entry, inner)), dict):
                    if entry.keys() & inner.item.one_of:
                        for source in (twin.keys() & inner.item.one_of) - entry.keys():
                            del twin[source]
                    _merge(twin, entry, inner.item)
                elif twin is None:
                    present.append(entry)
        else:
            target[key] = copy.deepcopy(value)
