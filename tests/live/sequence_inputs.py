"""Random grafts, manifests and hand edits for the sequences. They share small pools, so that they often meet.

To cover another Graft field, add a function to `GRAFT_PARTS`. To let the owner declare it, add one to
`OWNER_CHANGES`.
"""

from tests.engine.builders import through_json

NAMES = ("A", "B", "C")
VALUES = ("1", "2")
TOLERATIONS = ({"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"})
IMAGES = ("app:1", "app:2")
_NOTE = {"note": {"annotation": "note", "default": "none", "from": ["Pod"]}}


def on_app(part, **fields):
    return {part: {"spec": {"containers": [{"name": "app", **fields}]}}}


def on_pod(part, **fields):
    return {part: {"spec": fields}}


def _variable(random):
    return {"name": random.choice(NAMES), "value": random.choice(VALUES)}


def _option(random):
    return {"options": [{"name": "ndots", "value": random.choice(VALUES)}]}


# Each gives part of a Graft's spec.
GRAFT_PARTS = [
    *[lambda random: on_app("template", env=[_variable(random)])] * 4,
    lambda random: on_app("template", env=[{"name": "LIST", "append": random.choice("xy")}]),
    lambda random: on_app("template", appendArgs=[random.choice(("-x", "-y"))]),
    lambda random: on_app("template", image=random.choice(IMAGES)),
    lambda random: on_app("template", resources={"limits": {"cpu": random.choice(VALUES)}}),
    lambda random: on_pod("template", tolerations=[random.choice(TOLERATIONS)]),
    lambda random: on_pod("template", nodeSelector={"pool": random.choice(VALUES)}),
    lambda random: on_pod("template", terminationGracePeriodSeconds=random.choice((5, 30))),
    lambda random: on_pod("template", dnsConfig=_option(random)),
    lambda random: on_pod("template", volumes=[{"name": "scratch", "emptyDir": {}}]),
    lambda random: {"template": {"metadata": {"annotations": {"note": random.choice(VALUES)}}}},
    lambda random: {"sidecars": [{"name": "side", "image": random.choice(IMAGES)}]},
    *[lambda random: on_app("remove", env=[{"name": random.choice(NAMES)}])] * 2,
    lambda random: on_app("remove", resources={"limits": {"cpu": True}}),
    lambda random: on_pod("remove", tolerations=[random.choice(TOLERATIONS)]),
    lambda random: on_app("defaults", env=[_variable(random)]),
    lambda random: on_pod("defaults", terminationGracePeriodSeconds=45, nodeSelector={"pool": "usual"}),
    lambda random: on_app("template", setArgs=[f"-n={random.choice(VALUES)}"]),
    lambda random: on_app("remove", args=["-a"]),
    lambda random: on_app("template", env=[{"name": "IMAGE", "value": {"cel": "container.image"}}]),
    lambda random: {
        "params": _NOTE,
        **on_app("template", env=[{"name": "NOTE", "value": "$(podgraft.params.note)"}]),
    },
    lambda random: {"match": {"when": "!has(pod.spec.nodeSelector)"}},
    lambda random: {"images": [{"from": "*", "to": "mirror.example/"}]},
    lambda random: {"sidecarMode": "Plain", "sidecars": [{"name": "plain", "image": random.choice(IMAGES)}]},
    lambda random: {"onConflict": "Keep"},
    lambda random: {"priority": random.choice((-1, 1))},
]


def merged(left, right):
    """Two parts of a spec as one. Of entries with one name or key, the later wins or is merged in."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left | {key: merged(left.get(key), value) for key, value in right.items()}
    if isinstance(left, list) and isinstance(right, list) and isinstance(right[0], dict):
        entries = {}
        for entry in (*left, *right):
            key = entry.get("name") or entry.get("key")
            entries[key] = merged(entries.get(key), entry)
        return list(entries.values())
    return right


def random_spec(random):
    spec = {}
    for part in random.choices(GRAFT_PARTS, k=random.randint(1, 4)):
        spec = merged(spec, part(random))
    if "sidecarMode" in spec:
        # The owner may have a native sidecar named `side`, which a plain one cannot replace.
        spec["sidecars"] = [sidecar for sidecar in spec["sidecars"] if sidecar["name"] != "side"]
    return spec


def app_of(template):
    return template["spec"]["containers"][0]


def _set_or_drop(random, holder, field, value):
    if field in holder and random.random() < 0.5:
        del holder[field]
    else:
        holder[field] = value


def _change_variable(random, template, entry):
    variables = app_of(template)["env"]
    present = [variable for variable in variables if variable["name"] == entry["name"]]
    if not present:
        variables.append(entry)
    elif random.random() < 0.5:
        variables.remove(present[0])
    else:
        present[0].update(entry)


# Each changes the template in the owner's manifest.
OWNER_CHANGES = [
    *[lambda random, template: _change_variable(random, template, _variable(random))] * 5,
    lambda random, template: _change_variable(
        random, template, {"name": "LIST", "value": random.choice(("a", "a,x"))}
    ),
    lambda random, template: _set_or_drop(
        random, app_of(template), "args", random.choice((["-a"], ["-a", "-x"]))
    ),
    lambda random, template: app_of(template).update(image=random.choice(IMAGES)),
    lambda random, template: _set_or_drop(
        random, app_of(template), "resources", {"limits": {"cpu": random.choice(VALUES)}}
    ),
    lambda random, template: _set_or_drop(
        random, template["spec"], "tolerations", random.sample(TOLERATIONS, random.randint(1, 2))
    ),
    lambda random, template: _set_or_drop(
        random, template["spec"], "nodeSelector", {"pool": random.choice(VALUES)}
    ),
    lambda random, template: _set_or_drop(
        random, template["spec"], "terminationGracePeriodSeconds", random.choice((5, 60))
    ),
    lambda random, template: _set_or_drop(random, template["spec"], "dnsConfig", _option(random)),
    lambda random, template: _set_or_drop(
        random, template["spec"], "volumes", [{"name": "scratch", "emptyDir": {}}]
    ),
    lambda random, template: _set_or_drop(
        random, template["metadata"], "annotations", {"note": random.choice(VALUES)}
    ),
    lambda random, template: _set_or_drop(
        random,
        template["spec"],
        "initContainers",
        [{"name": "side", "image": random.choice(IMAGES), "restartPolicy": "Always"}],
    ),
]


def changed_by_owner(random, template, changes):
    template = through_json(template)
    for change in random.choices(OWNER_CHANGES, k=changes):
        change(random, template)
    return through_json(template)


def first_template(random):
    app = {"name": "app", "image": "app:1", "env": [{"name": "OWN", "value": "1"}]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [app]}}
    return changed_by_owner(random, template, random.randint(2, 7))


def hand_edit(random, grafted, serial):
    """A function from a template to a strategic merge patch for it. It always changes `grafted`."""
    name, value = random.choice(NAMES), f"hand{serial}"

    def on_env(entry):
        return {"spec": {"containers": [{"name": "app", "env": [entry]}]}}

    def extended(template):
        old = [variable["value"] for variable in app_of(template)["env"] if variable["name"] == "LIST"]
        return on_env({"name": "LIST", "value": ",".join([*old, value])})

    edits = [
        lambda _: on_env({"name": name, "value": value}),
        lambda _: {"spec": {"containers": [{"name": "app", "image": f"app:{value}"}]}},
        lambda _: {"metadata": {"annotations": {"restarted": value}}},
        extended,
    ]
    if any(variable["name"] == name for variable in app_of(grafted)["env"]):
        edits.append(lambda _: on_env({"name": name, "$patch": "delete"}))
    return random.choice(edits)
