"""The ConfigMaps and Secrets that a pod uses, and the one digest of their content."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, containers, dig, display_name


class ConfigRef(NamedTuple):
    kind: str
    name: str


class ConfigData(NamedTuple):
    """All that is kept of a ConfigMap or Secret: never its values."""

    digest: str
    keys: frozenset[str]


class ConfigUse(NamedTuple):
    ref: ConfigRef
    # "env", "envFrom" or "volume".
    how: str
    # The container's name, or the volume's.
    user: str
    optional: bool
    # The keys asked for by name; empty when the whole source is used.
    keys: tuple[str, ...]


def config_uses(template: Obj) -> Iterator[ConfigUse]:
    """Every place where the pod takes content from a ConfigMap or Secret."""
    for _, container in containers(template):
        name = container.get("name", "")
        for variable in container.get("env") or ():
            yield from _uses(variable.get("valueFrom"), "KeyRef", "env", name)
        for source in container.get("envFrom") or ():
            yield from _uses(source, "Ref", "envFrom", name)
    for volume in dig(template, "spec", "volumes") or ():
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            yield from _uses(source, "", "volume", volume.get("name", ""))


def _uses(holder: Obj | None, suffix: str, how: str, user: str) -> Iterator[ConfigUse]:
    for kind, field in (("ConfigMap", "configMap"), ("Secret", "secret")):
        source = dig(holder, field + suffix)
        if name := dig(source, "name") or dig(source, "secretName"):
            keys = tuple(item["key"] for item in source.get("items") or [source] if dig(item, "key"))
            yield ConfigUse(ConfigRef(kind, name), how, user, bool(source.get("optional")), keys)


def config_data(obj: Obj) -> ConfigData:
    """Summarise a ConfigMap or Secret, the same for a manifest and for what the cluster stores of it."""
    import base64

    plain, encoded = ("stringData", "data") if obj.get("kind") == "Secret" else ("data", "binaryData")
    try:
        content = {key: base64.b64decode(text or "") for key, text in (obj.get(encoded) or {}).items()}
        content |= {key: (text or "").encode() for key, text in (obj.get(plain) or {}).items()}
    except (AttributeError, TypeError, ValueError):
        # The cause is left out: it could quote a value.
        raise InputError(
            f"{display_name(obj)}: {plain} must hold text and {encoded} must hold base64"
        ) from None
    return ConfigData(_digest(sorted(content.items())), frozenset(content))


def combined_digest(sources: Mapping[ConfigRef, ConfigData | None]) -> str:
    """One digest for a pod's sources. None stands for a source that does not exist."""
    return _digest(sorted((*ref, data.digest if data else "") for ref, data in sources.items()))[:32]


def _digest(value: object) -> str:
    import hashlib

    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
