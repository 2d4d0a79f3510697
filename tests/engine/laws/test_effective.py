"""The law that a graft does something: each value that it gives is in the result, or a finding says why not.

The result is judged from the graft's document by the plain rules here, with none of the engine's helpers.
"""

import re
from collections import Counter
from random import Random

from podgraft import Target, plan
from tests.engine.generated import random_graft, random_grafts, random_object
from tests.engine.generated_extras import RandomWithExtras

CASES = 400
NEWER_WORDS = ("defaults", "setArgs", "params", "'cel'")
# What identifies an entry of each list. Any other list is a set of whole values.
KEYS = {"env": "name", "volumes": "name", "volumeMounts": "mountPath", "ports": "containerPort"}
# What these fields mean when they are absent, as far as the generated grafts give them.
WHEN_ABSENT = {"operator": "Equal", "protocol": "TCP", "readOnly": False, "periodSeconds": 10, "value": ""}
WHEN_ABSENT |= {"terminationGracePeriodSeconds": 30}
# Not fields of a container, or with a law of their own.
INSTRUCTIONS = ("name", "position", "inherit", "appendArgs", "setArgs", "where", "except")
# Whoever loses a volume's source, a probe's handler or a mount's volume loses what goes with it.
CHOICE = re.compile(r"\.(name|emptyDir|configMap|tcpSocket|httpGet|exec)$")


def cores(amount):
    return float(amount[:-1]) / 1000 if str(amount).endswith("m") else float(amount)


def lacking(wanted, found, path):
    """The paths of the values in `wanted` that `found` does not have."""
    field = path.rpartition(".")[2]
    if isinstance(wanted, dict):
        if found is None and not wanted:
            yield path
        found = found or {}
        if field == "resources":
            found = {**found, "requests": found.get("limits", {}) | found.get("requests", {})}
        for key, value in wanted.items():
            yield from lacking(value, found.get(key, WHEN_ABSENT.get(key)), f"{path}.{key}")
    elif field in KEYS:
        entries = {entry[KEYS[field]]: entry for entry in found or ()}
        for entry in wanted:
            key = entry[KEYS[field]]
            yield from (lacking_variable if field == "env" else lacking)(
                entry, entries.get(key), f"{path}[{key}]"
            )
    elif field == "nodeSelectorTerms":
        if not found or any(any(lacking(wanted[0], term, "")) for term in found):
            yield path
    elif isinstance(wanted, list):
        if any(all(any(lacking(entry, other, ".")) for other in found or ()) for entry in wanted):
            yield path
    elif found is None or (cores(wanted) != cores(found) if field == "cpu" else wanted != found):
        yield path


def lacking_variable(wanted, found, path):
    text = (found or {}).get("value", "")
    if "append" in wanted:
        met = set(wanted["append"].split(",")) <= set(text.split(","))
    elif "value" in wanted:
        # Another claim may have appended to it.
        met = (
            found is not None
            and "valueFrom" not in found
            and f"{text},".startswith(wanted["value"] and f"{wanted['value']},")
        )
    else:
        met = not text and (found or {}).get("valueFrom") == wanted["valueFrom"]
    if not met:
        yield path


def lacking_in_container(wanted, container, path, images_move):
    fields = {key: value for key, value in wanted.items() if key not in INSTRUCTIONS}
    if images_move:
        fields.pop("image", None)
    pull_policy = "IfNotPresent" if ":" in container["image"] else "Always"
    yield from lacking(fields, {"imagePullPolicy": pull_policy, **container}, path)
    if not set(wanted.get("appendArgs", ())) <= set(container.get("args", ())):
        yield f"{path}.args"


def lacking_of_graft(spec, template, images_move):
    """Yields None for each container or template that it has judged, and the paths of what is lacking."""
    pod = template["spec"]
    containers = {
        c["name"]: (f"spec.{field}[{c['name']}]", c)
        for field in ("containers", "initContainers")
        for c in pod.get(field, ())
    }
    own = {added["name"]: added for added in (*spec.get("sidecars", ()), *spec.get("initContainers", ()))}
    wanted = spec.get("template", {})
    edits = wanted.get("spec", {}).get("containers", [])
    volumes = [volume for volume in wanted.get("spec", {}).get("volumes", ()) if "where" not in volume]
    settings = {key: value for key, value in wanted.get("spec", {}).items() if key != "containers"}
    settings |= {"volumes": volumes} if "volumes" in settings else {}
    yield from lacking(settings, pod, "spec") if settings else ()
    yield from lacking(wanted["metadata"], template["metadata"], "metadata") if wanted.get("metadata") else ()
    yield from (
        f"spec.{field}[{name}]"
        for field in ("containers", "initContainers")
        for name in own
        if name not in containers
        and (field == "containers") == (spec.get("sidecarMode") == "Plain" and own[name] in spec["sidecars"])
    )
    for name, (path, container) in containers.items():
        long_running = path.startswith("spec.containers") or container.get("restartPolicy") == "Always"
        names = {name, *["@app"] * (name == "app"), *["*"] * (long_running and name not in own)}
        reaching = [own[name]] if name in own else []
        reaching += [edit for edit in edits if edit["name"] in names]
        # Where two parts of one graft reach a container, one may overrule the other.
        if len(reaching) == 1 and "where" not in reaching[0]:
            yield None
            yield from lacking_in_container(reaching[0], container, path, images_move)


def test_every_value_of_a_graft_is_in_the_result_or_a_finding_says_why_not():
    judged = 0
    for seed in range(CASES):
        random = Random(seed)
        grafts, obj = random_grafts(random), random_object(random, random.choice(("Pod", "Deployment")))
        result = plan(grafts, Target(obj))
        template = result.result if obj["kind"] == "Pod" else result.result["spec"]["template"]
        specs = {str(graft.id): graft.raw["spec"] for graft in grafts}
        # Image rules and `setArgs` change, on purpose, what another part gives.
        images_move = any("images" in spec for spec in specs.values())
        arguments_move = "setArgs" in str(specs) or "'args'" in str(
            [spec.get("remove") for spec in specs.values()]
        )
        for name, spec in specs.items():
            findings = [found for found in result.findings if name in found.grafts]
            if (
                "match" in spec
                or "params" in spec
                or "'cel'" in str(spec)
                or any(f.severity == "error" for f in findings)
            ):
                continue
            excused = [
                found.path.removeprefix("spec.template.").replace("[a/b]", ".a/b").partition("/TCP")[0]
                for found in findings
                if found.code == "conflict" and "overrides" not in found.message
            ]
            excused = [CHOICE.sub("", path) for path in excused]
            for path in lacking_of_graft(spec, template, images_move):
                judged += path is None
                if path and not (arguments_move and path.endswith(".args")):
                    assert any(path.startswith(told) or told.startswith(path) for told in excused), (
                        seed,
                        name,
                        path,
                    )
    assert judged > CASES / 2


def test_so_is_every_default_flag_param_and_computed_value():
    judged = Counter()
    for seed in range(CASES):
        random = RandomWithExtras(seed)
        graft, obj = random_graft(random, "g", policies=["Override"]), random_object(random, "Pod")
        spec = graft.raw["spec"]
        if "match" in spec or "remove" in spec or not any(word in str(spec) for word in NEWER_WORDS):
            continue
        result = plan([graft], Target(obj))
        if result.refused:
            continue
        said = {found.code for found in result.findings}
        app = next(c for c in result.result["spec"]["containers"] if c["name"] == "app")
        values = {variable["name"]: variable.get("value") for variable in app.get("env", ())}
        edits = {
            part: [
                e
                for e in spec.get(part, {}).get("spec", {}).get("containers", ())
                if e["name"] in ("*", "@app")
            ]
            for part in ("template", "defaults")
        }
        for edit in edits["defaults"]:
            judged["default"] += 1
            # The pod's own value may stand in for the default's, and a probe's timing needs a probe.
            absent = (
                edit.keys() - app.keys() - ({"livenessProbe"} if "timeoutSeconds" in str(edit) else set())
            )
            assert not absent or "default-left-out" in said, seed
            assert {variable["name"] for variable in edit.get("env", ())} <= values.keys(), seed
        for edit in edits["template"]:
            judged["flag"] += "setArgs" in edit
            assert set(edit.get("setArgs", ())) <= set(app.get("args", ())), seed
            if {"name": "I", "value": {"cel": "container.image"}} in edit.get(
                "env", ()
            ) and "where" not in edit:
                judged["expression"] += 1
                assert values["I"] == obj["spec"]["containers"][0]["image"], seed
            if "params" in str(edit) and spec["params"]["p"] == {"label": "app", "default": "none"}:
                judged["param"] += 1
                assert values["P"] == "xweb", seed
    assert all(judged[kind] for kind in ("default", "flag", "expression", "param")), judged
