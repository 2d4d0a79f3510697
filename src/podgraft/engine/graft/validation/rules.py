"""The rules for each part of a Graft that its types cannot express, such as which fields go together."""

from collections.abc import Callable

from podgraft.engine.graft.model import APP, HELPER_CONTAINERS, SIDECARS
from podgraft.engine.graft.placeholders import has_placeholders
from podgraft.engine.graft.rollout import parse_canary
from podgraft.engine.graft.validation.kinds import first_mistake
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.fields.structure import FieldError
from podgraft.kube.objects import Obj
from podgraft.kube.pod.env import references
from podgraft.kube.syntax.durations import parse_duration
from podgraft.kube.validation import value_faults

OPERATING_SYSTEMS = ("linux", "windows")


class GraftError(FieldError):
    """A mistake in a Graft. `path` is its position in the document."""


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern or pattern == SIDECARS


def _env_var(variable: Obj, path: Position) -> None:
    name = variable["name"]
    if "append" in variable and variable.keys() & {"value", "valueFrom"}:
        raise GraftError((*path, "append"), "give append or a value, not both")
    if "separator" in variable and not ("append" in variable and variable["separator"]):
        raise GraftError((*path, "separator"), "a separator goes with append, and cannot be empty")
    if name in references({"value": variable.get("value") or variable.get("append")}):
        raise GraftError(
            path, f"{name} refers to itself, which stays literal: use append to add to a variable"
        )


def _edit(edit: Obj, path: Position) -> None:
    name = edit["name"]
    if "except" in edit and not is_glob(name):
        raise GraftError((*path, "except"), "except goes with a glob, such as name: '*'")
    if name.startswith("@") and name not in (APP, SIDECARS):
        raise GraftError((*path, "name"), f"unknown name {name!r}: did you mean {APP!r}?")


def _new_container(container: Obj, path: Position) -> None:
    if container["name"] in HELPER_CONTAINERS:
        raise GraftError((*path, "name"), "podgraft uses this name for classic sidecars")
    sidecar = path[1] == "sidecars"
    if "restartPolicy" in container and sidecar != (container["restartPolicy"] == "Always"):
        remedy = "leave it out, or list the container under " + ("initContainers" if sidecar else "sidecars")
        raise GraftError((*path, "restartPolicy"), remedy)
    for field in () if sidecar else ("lifecycle", "livenessProbe", "readinessProbe", "startupProbe"):
        if field in container:
            raise GraftError((*path, field), "a one-shot container cannot have it: did you mean sidecars?")
    match container.get("position", "last"):
        case "first" | "last":
            pass
        case {"before": str(), **rest} | {"after": str(), **rest} if not rest:
            pass
        case _:
            raise GraftError((*path, "position"), "write first, last, {before: NAME} or {after: NAME}")


def _spec(spec: Obj, path: Position) -> None:
    sidecars = {container["name"] for container in spec.get("sidecars", ())}
    for index, container in enumerate(spec.get("initContainers", ())):
        if container["name"] in sidecars:
            raise GraftError((*path, "initContainers", index), f"{container['name']} is also a sidecar")


def _match(match: Obj, path: Position) -> None:
    for field in ("kinds", "names", "namespaces", "os"):
        if match.get(field) == []:
            raise GraftError(
                (*path, field), "an empty list would match everything: leave it out to mean that"
            )
    if mistake := first_mistake(match):
        raise GraftError((*path, *mistake[0]), mistake[1])
    systems = match.get("os", [])
    if any(
        system not in OPERATING_SYSTEMS for system in (systems if isinstance(systems, list) else [systems])
    ):
        raise GraftError((*path, "os"), "write linux, windows, or a list of both")


def _rollout(rollout: Obj, path: Position) -> None:
    canary = parse_canary(rollout.get("canary", 0))
    if canary is None:
        raise GraftError((*path, "canary"), "write a number of workloads, or a percentage up to 100%")
    if parse_duration(rollout.get("soak", "0s")) is None:
        raise GraftError((*path, "soak"), "write a duration, such as 30s, 5m or 1h30m")
    if has_placeholders(rollout):
        raise GraftError(path, "placeholders are not filled in under rollout")
    if rollout.get("canarySelector") and not canary.amount:
        raise GraftError(
            (*path, "canarySelector"), "it picks nothing without canary: set canary to 1 or more"
        )


def _selector(selector: Obj, path: Position) -> None:
    for position, reason, _ in value_faults(selector, STRUCTS["LabelSelector"]):
        raise GraftError((*path, *position), reason)


def _node_selector(selector: Obj, path: Position) -> None:
    terms = selector["nodeSelectorTerms"]
    if len(terms) != 1 or not any(terms[0].values()):
        raise GraftError((*path, "nodeSelectorTerms"), "give one non-empty term: it narrows each term there")


def _image_rule(rule: Obj, path: Position) -> None:
    if rule["from"] == "*":
        if not rule["to"].endswith("/") and not has_placeholders(rule["to"][-80:]):
            raise GraftError(
                (*path, "to"), f"the registry is put behind it: did you mean {rule['to'] + '/'!r}?"
            )
        return
    registry = rule["from"].partition("/")[0]
    if not ("." in registry or ":" in registry or registry == "localhost" or "$(" in registry):
        example = f"docker.io/{'' if '/' in rule['from'] else 'library/'}{rule['from']}"
        raise GraftError((*path, "from"), f"this is a prefix of the full name: did you mean {example!r}?")
    if registry == "index.docker.io":
        example = rule["from"].removeprefix("index.")
        raise GraftError((*path, "from"), f"no full name starts so: did you mean {example!r}?")
    if rule["from"].endswith("/") and not rule["to"].endswith(("/", "-", "_")):
        raise GraftError((*path, "to"), f"from ends in a slash: did you mean {rule['to'] + '/'!r}?")


GRAFT_RULES: dict[str, Callable[[Obj, Position], None]] = {
    "ClusterGraftSpec": _spec,
    "ClusterMatch": _match,
    "ContainerEdit": _edit,
    "GraftEnvVar": _env_var,
    "GraftRollout": _rollout,
    "GraftSpec": _spec,
    "ImageRule": _image_rule,
    "Match": _match,
    "MatchSelector": _selector,
    "NewContainer": _new_container,
    "NodeSelector": _node_selector,
}
