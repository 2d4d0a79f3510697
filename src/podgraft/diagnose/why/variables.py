"""Works out a container's environment as the kubelet does, and keeps the definitions that are overridden."""

import json
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum

from msgspec import Struct

from podgraft.kube.config import ConfigRef, config_content, env_sources
from podgraft.kube.objects import Obj, dig
from podgraft.kube.pod.env import expand, references

# The ConfigMaps and Secrets themselves. None means known to be absent; one left out was not seen.
ConfigObjects = Mapping[ConfigRef, Obj | None]

NOT_SET = "not set"
_SHOWN_CHARACTERS = 60


class Effect(Enum):
    """Whether a definition gives the variable a value."""

    SETS = "sets"
    # An `envFrom` source that could not be read.
    MAY_SET = "may set"
    # A reference to a key that is not there.
    DANGLES = "dangles"


class Definition(Struct, frozen=True):
    """One place in a container's `env` or `envFrom` that defines a variable."""

    # `env` or `envFrom`.
    field: str
    # Empty for a value written in place.
    source: str = ""
    # The value as written in place, before `$(NAME)` is expanded.
    written: str = ""
    # None where it cannot be known from outside the container. Only `shown` may print it.
    value: str | None = None
    # Every ConfigMap and Secret that the value draws on.
    refs: frozenset[ConfigRef] = frozenset()
    effect: Effect = Effect.SETS

    @property
    def is_secret(self) -> bool:
        return any(ref.kind == "Secret" for ref in self.refs)

    def __repr__(self) -> str:
        return f"Definition({shown(self)})"


def spell(ref: ConfigRef) -> str:
    return f"{ref.kind} {ref.name}"


def _as_variables(config: Obj | None) -> dict[str, str]:
    # The kubelet puts a ConfigMap's binaryData in volumes only.
    values = config_content({**config, "binaryData": None}) if config else {}
    return {key: value.decode(errors="replace") for key, value in values.items()}


def environment(container: Obj, configs: ConfigObjects, asked: str = "") -> dict[str, list[Definition]]:
    """Each variable's definitions, in the order they are made. `asked` is listed even if it has none."""
    found: dict[str, list[Definition]] = {asked: []} if asked else {}
    for ref, prefix in env_sources(container):
        source, refs = spell(ref) + (f" with prefix {prefix}" if prefix else ""), frozenset([ref])
        if ref not in configs:
            for name in (name for name in found if name.startswith(prefix)):
                found[name].append(Definition("envFrom", source, refs=refs, effect=Effect.MAY_SET))
        for key, value in _as_variables(configs.get(ref)).items():
            found.setdefault(prefix + key, []).append(Definition("envFrom", source, "", value, refs))
    for variable in container.get("env") or ():
        origin = variable.get("valueFrom")
        definition = _taken(origin, configs) if origin else _written(variable, found)
        found.setdefault(variable["name"], []).append(definition)
    return found


def _taken(origin: Obj, configs: ConfigObjects) -> Definition:
    for kind, field in (("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")):
        if selector := origin.get(field):
            ref, key = ConfigRef(kind, str(selector.get("name"))), str(selector.get("key"))
            value = _as_variables(configs.get(ref)).get(key)
            effect = Effect.DANGLES if ref in configs and value is None else Effect.SETS
            return Definition("env", f"{spell(ref)}, key {key}", "", value, frozenset([ref]), effect)
    named = dig(origin, "fieldRef", "fieldPath") or dig(origin, "resourceFieldRef", "resource")
    return Definition("env", f"the pod's {named}" if named else ", ".join(origin))


def _written(variable: Obj, earlier: Mapping[str, list[Definition]]) -> Definition:
    text = variable.get("value")
    # A file may hold a number here, which the API server will refuse.
    text = text if isinstance(text, str) else "" if text is None else json.dumps(text, default=str)
    names = references(variable)
    values = {name: value for name in names if (value := known_value(earlier.get(name, ()))) is not None}
    parts = filter(None, (winner(earlier.get(name, ())) for name in names))
    refs = frozenset(ref for part in parts for ref in part.refs)
    return Definition("env", "", text, expand(text, values) if values.keys() >= {*names} else None, refs)


def winner(definitions: Sequence[Definition]) -> Definition | None:
    return next((entry for entry in reversed(definitions) if entry.effect is Effect.SETS), None)


def doubts(definitions: Sequence[Definition]) -> Iterator[Definition]:
    """The unread sources that would beat the winner."""
    for entry in reversed(definitions):
        if entry.effect is Effect.SETS:
            return
        if entry.effect is Effect.MAY_SET:
            yield entry


def known_value(definitions: Sequence[Definition]) -> str | None:
    best = winner(definitions)
    return None if best is None or any(doubts(definitions)) else best.value


def quote(value: str) -> str:
    if len(value) <= _SHOWN_CHARACTERS:
        return json.dumps(value, ensure_ascii=False)
    return f"{quote(value[: _SHOWN_CHARACTERS - 20])}... ({len(value)} characters)"


def shown(definition: Definition) -> str:
    """A definition as text. All output goes through here, which is what keeps Secrets' values out of it."""
    value = None if definition.is_secret else definition.value
    if not definition.source:
        expanded = value is not None and value != definition.written
        return quote(definition.written) + (f" = {quote(value or '')}" if expanded else "")
    return ("" if value is None else f"{quote(value)} ") + f"from {definition.source}"


def outcome(definitions: Sequence[Definition]) -> str:
    """What the variable comes to, in a few words."""
    best, doubt = winner(definitions), next(doubts(definitions), None)
    return (shown(best) if best else NOT_SET) + (f", unless by {doubt.source}" if doubt else "")
