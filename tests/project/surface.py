"""Describes everything that users' programs may rely on, and finds where a later version breaks it.

The surface maps a name, such as `flag render --diff`, to its traits. Run as a module, this prints the surface
of the podgraft that Python imports, one entry a line. It reads the chart and the docs beside that source.
"""

import argparse
import ast
import enum
import http.client
import inspect
import json
import re
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import yaml
from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase

import podgraft
from podgraft.cli.main import root_parser
from tests.support.certificates import self_signed
from tests.support.commands import clean_env, run
from tests.support.network import free_port
from tests.support.waiting import wait_for

_ROOT = Path(podgraft.__file__).parents[2]
_COMMAND = [sys.executable, "-m", "podgraft"]
_OPEN = "x-kubernetes-preserve-unknown-fields"
_LOWER_BOUNDS = ("minimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
# Traits that narrow what is accepted. One may go, but none may come.
_RESTRICTIONS = ("type", "enum", "pattern", "format", "required", "rules", *_LOWER_BOUNDS, *_UPPER_BOUNDS)
# Paths to try. A route that a release adds is added here.
_ROUTES = ("/mutate", "/mutate/0a-1b/1", "/validate", "/healthz", "/readyz", "/metrics")


def describe() -> dict[str, dict]:
    parts = (_python(), _command("", root_parser(whole=True)), _codes(), _crds(), _chart(), _metrics())
    return json.loads(json.dumps({name: traits for part in (*parts, _routes()) for name, traits in part}))


def breaks(released: dict[str, dict], current: dict[str, dict]) -> list[str]:
    """Each removal or incompatible change, in words. Additions give none."""
    found = []
    for name, was in released.items():
        if name not in current:
            found.append(f"{name} is gone")
            continue
        now = current[name]
        found += [
            f"{name}: {trait} was {was.get(trait)!r} and is {now.get(trait)!r}"
            for trait in sorted({*was, *_RESTRICTIONS})
            if not _compatible(trait, was, now)
        ]
    return found


def _compatible(trait: str, was: dict, now: dict) -> bool:
    old, new = was.get(trait), now.get(trait)
    if old == new or (trait in _RESTRICTIONS and not new and new != 0):
        return True
    if trait in ("required", "rules"):
        return set(new) <= set(old or ())
    if trait == "pattern" and "enum" in was:
        return all(re.search(new, choice) for choice in was["enum"])
    if old is None or new is None:
        return False
    if trait in ("type", "enum", "bases"):
        return all(choice in new for choice in old)
    if trait == "positional":
        return new[: len(old)] == old
    return (trait in _LOWER_BOUNDS and new <= old) or (trait in _UPPER_BOUNDS and new >= old)


def _python():
    for name in podgraft.__all__:
        value = getattr(podgraft, name)
        if not isinstance(value, type):
            yield from _signature(f"python {name}", value)
            continue
        public = [base.__name__ for base in value.__mro__[1:] if base.__name__ in podgraft.__all__]
        builtin = [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]
        yield f"python {name}", {"bases": public + builtin}
        if issubclass(value, enum.Enum):
            yield from ((f"python {name}.{member.name}", {"value": member.value}) for member in value)
            continue
        if not issubclass(value, Exception) or inspect.isfunction(value.__init__):
            yield from _signature(f"python {name}", value)
        own = [base for base in value.__mro__ if base.__module__.startswith("podgraft")]
        for attribute in {key for base in own for key in vars(base) if not key.startswith("_")}:
            yield f"python {name}.{attribute}", {}
    error = podgraft.FieldError(("spec",), "a reason")
    yield from ((f"python FieldError.{attribute}", {}) for attribute in vars(error))


def _signature(name: str, function):
    parameters = inspect.signature(function).parameters.values()
    positional = [one.name for one in parameters if one.kind is not one.KEYWORD_ONLY]
    required = [one.name for one in parameters if one.default is one.empty]
    yield f"{name}()", {"positional": positional, "required": required}
    for one in parameters:
        yield f"{name}({one.name})", _default(one.default) | {"by_name": one.kind is not one.POSITIONAL_ONLY}


def _default(value: object) -> dict:
    """Only a plain value is pinned. A struct's own fields are pinned with it."""
    return {"default": value} if isinstance(value, str | int | float) else {}


def _command(words: str, parser: argparse.ArgumentParser):
    required, places = [], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _command(f"{words} {word}", inner)
            continue
        places += not action.option_strings
        names = action.option_strings or [f"argument {places}"]
        counts = {None: ["one"], "?": ["none", "one"], "+": ["one", "many"], "*": ["none", "one", "many"]}
        traits = _default(action.default) | {"type": counts.get(action.nargs, [action.nargs])}
        traits |= {"enum": list(action.choices)} if action.choices else {}
        traits |= {"repeats": True} if isinstance(action, argparse._AppendAction) else {}
        yield from ((f"command podgraft{words} {name}", traits) for name in names)
        required += names[:1] if action.required and action.nargs != "*" else []
    yield f"command podgraft{words}", {"required": required}


def _codes():
    """Those that the docs list and the source spells: in the enum, which 0.1.0 did not have yet."""
    source = _ROOT / "src/podgraft"
    trees = (ast.parse(path.read_text()) for path in [*source.glob("kube/codes.py")] or source.rglob("*.py"))
    spelt = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    listed = re.findall(r"(?m)^\| `([a-z-]+)` \|", (_ROOT / "docs/findings.md").read_text())
    return ((f"finding {code}", {}) for code in listed if code in spelt)


def _crds():
    for crd in yaml.load_all(run([*_COMMAND, "crds", "--cnpg"]).stdout, yaml.CSafeLoader):
        spec = crd["spec"]
        for version in spec["versions"]:
            name = f"crd {spec['names']['kind']}/{version['name']}"
            yield name, {"name": crd["metadata"]["name"], "scope": spec["scope"], "served": version["served"]}
            schema = version["schema"]["openAPIV3Schema"]
            yield from _schema(f"{name} ", schema, schema)


def _chart():
    chart = _ROOT / "charts/podgraft"
    schema = json.loads((chart / "values.schema.json").read_text())
    yield from _schema("chart ", schema, schema)
    waiting = [("chart default ", yaml.safe_load((chart / "values.yaml").read_text()))]
    for name, value in waiting:
        yield name.rstrip(), _default(value)
        if isinstance(value, dict):
            waiting += [(f"{name}.{key}", item) for key, item in value.items()]


def _schema(name: str, schema: dict, root: dict):
    if "$ref" in schema:
        schema = root["definitions"][schema["$ref"].rpartition("/")[2]]
    traits = {key: schema[key] for key in (*_RESTRICTIONS, "default", "nullable", _OPEN) if key in schema}
    if isinstance(traits.get("type"), str):
        traits["type"] = [traits["type"]]
    if rules := schema.get("x-kubernetes-validations"):
        traits["rules"] = [rule["rule"] for rule in rules]
    yield name.rstrip(), traits
    inner = {f".{key}": value for key, value in schema.get("properties", {}).items()}
    for step, child in (
        inner | {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
    ).items():
        if isinstance(child, dict):
            yield from _schema(name + step, child, root)


def _metrics():
    source = _ROOT / "src"
    files = [
        path for path in source.rglob("*.py") if re.search("prometheus_client|METRICS =", path.read_text())
    ]
    modules = [import_module(".".join(path.relative_to(source).with_suffix("").parts)) for path in files]
    for metric in REGISTRY._collector_to_names:
        if isinstance(metric, MetricWrapperBase):
            yield f"metric {metric._name}", {"kind": metric._type}
            yield from ((f"metric {metric._name}{{{label}}}", {}) for label in metric._labelnames)
    # The backup sidecar's go through the instance's exporter.
    [sidecar] = [module for module in modules if re.search(r"\.sidecar\..*metrics$", module.__name__)]
    yield from ((f"metric {sidecar.PREFIX}{name}", {}) for name in sidecar.METRICS)


def _routes():
    """What a running `serve` answers. 405 is a route that takes only POST."""
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = self_signed(Path(folder))
        graft = {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": {"name": "a"}}
        graft["spec"] = {"template": {"metadata": {"labels": {"a": "b"}}}}
        Path(folder, "graft.json").write_text(json.dumps(graft))
        port, metrics_port = free_port(), free_port()
        flags = ["-g", f"{folder}/graft.json", "--host=127.0.0.1", f"--port={port}", "--log-level=error"]
        flags += [f"--metrics-port={metrics_port}", f"--tls-cert={certificate}", f"--tls-key={key}"]
        trust = ssl.create_default_context(cafile=certificate)
        listeners = {
            "webhook": http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=60),
            "metrics": http.client.HTTPConnection("127.0.0.1", metrics_port, timeout=60),
        }
        with subprocess.Popen([*_COMMAND, "serve", *flags], env=clean_env()) as server:
            try:
                wait_for(lambda: server.poll() or all(map(_status, listeners.values())), "serve", timeout=120)
                assert server.poll() is None, "serve did not start"
                wait_for(lambda: _status(listeners["metrics"], "/readyz") != 503, "serve to be ready")
                for name, connection in listeners.items():
                    statuses = {path: _status(connection, path) for path in _ROUTES}
                    yield from ((f"route {name} {p}", {"GET": s}) for p, s in statuses.items() if s != 404)
            finally:
                server.terminate()


def _status(connection: http.client.HTTPConnection, path: str = "/") -> int | None:
    with closing(connection):
        try:
            connection.request("GET", path)
        except ConnectionRefusedError:
            return None
        return connection.getresponse().status


def parse(lines: str) -> dict[str, dict]:
    return dict(json.loads(line) for line in lines.splitlines())


if __name__ == "__main__":
    for entry in sorted(describe().items()):
        print(json.dumps(entry, sort_keys=True))
