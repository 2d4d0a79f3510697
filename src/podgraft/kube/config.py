"""The ConfigMaps and Secrets that a pod uses, and a digest of the content that it reads from them."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import msgspec

from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, containers, dig, display_name


class ConfigRef(NamedTuple):
    """Names a ConfigMap or Secret in the pod's namespace."""

    kind: str
    name: str


class ConfigData(NamedTuple):
    """What is kept of a ConfigMap or Secret: its key names and digests, never its values."""

    digest: str
    keys: frozenset[str]
    # Each key with the digest that the source would have with that key alone, sorted.
    key_digests: tuple[tuple[str, str], ...] = ()


# Stands for a source that may not be read. For a digest it never changes, and its keys are unknown.
UNREADABLE = ConfigData("", frozenset())

Configs = Mapping[ConfigRef, ConfigData | None]


class ConfigUse(NamedTuple):
    """One place in a pod that takes content from a ConfigMap or Secret."""

    ref: ConfigRef
    # "env", "envFrom" or "volume".
    how: str
    # The container's name, or the volume's.
    user: str
    optional: bool
    # The keys asked for by name; empty when the whole source is used.
    keys: tuple[str, ...]


class EnvSource(NamedTuple):
    """One entry of a container's `envFrom`."""

    ref: ConfigRef
    prefix: str

    def defines(self, name: str, configs: Configs) -> bool | None:
        """Whether it gives the container this variable. None if the source was not seen."""
        if not name.startswith(self.prefix):
            return False
        data = configs.get(self.ref, UNREADABLE)
        if data == UNREADABLE:
            return None
        return data is not None and name.removeprefix(self.prefix) in data.keys


def env_source(entry: Obj) -> EnvSource:
    kind, field = ("Secret", "secretRef") if entry.get("secretRef") else ("ConfigMap", "configMapRef")
    return EnvSource(ConfigRef(kind, dig(entry, field, "name")), str(entry.get("prefix") or ""))


def env_sources(container: Obj) -> list[EnvSource]:
    """The container's `envFrom` in order, without entries that name nothing."""
    return [source for source in map(env_source, container.get("envFrom") or ()) if source.ref.name]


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


def keys_read(template: Obj) -> dict[ConfigRef, set[str] | None]:
    """The keys that the pod reads from each of its sources. None stands for all of them."""
    sub_paths: dict[str, list[str]] = {}
    for _, container in containers(template):
        for mount in container.get("volumeMounts") or ():
            sub_paths.setdefault(mount.get("name"), []).append(str(mount.get("subPath") or ""))
    # A volume that is mounted only by `subPath` shows just those files. `..data` is the whole volume.
    files = {
        volume: names
        for volume, names in sub_paths.items()
        if all(name.strip(".") and "/" not in name and not name.startswith("..") for name in names)
    }
    read: dict[ConfigRef, set[str] | None] = {}
    for use in config_uses(template):
        keys = use.keys or (files.get(use.user) if use.how == "volume" else None)
        if not keys:
            read[use.ref] = None
        elif (known := read.setdefault(use.ref, set())) is not None:
            known.update(map(str, keys))
    return read


def _data_fields(obj: Obj) -> tuple[str, str]:
    """The field that holds text, and the one that holds base64."""
    return ("stringData", "data") if obj.get("kind") == "Secret" else ("data", "binaryData")


def config_content(obj: Obj) -> dict[str, bytes]:
    """The values of a ConfigMap or Secret that `config_data` accepts."""
    import base64

    plain, encoded = _data_fields(obj)
    decoded = {key: base64.b64decode(text or "") for key, text in (obj.get(encoded) or {}).items()}
    return decoded | {key: (text or "").encode() for key, text in (obj.get(plain) or {}).items()}


def config_data(obj: Obj) -> ConfigData:
    """Summarise a ConfigMap or Secret, the same for a manifest and for what the cluster stores of it."""
    plain, encoded = _data_fields(obj)
    try:
        content = config_content(obj)
        items = sorted(content.items())
    except (AttributeError, TypeError, ValueError):
        # The cause is left out: it could quote a value.
        raise InputError(
            f"{display_name(obj)}: {plain} must hold text and {encoded} must hold base64"
        ) from None
    key_digests = sorted((str(item[0]), _digest([item])) for item in items)
    return ConfigData(_digest(items), frozenset(content), tuple(key_digests))


def combined_digest(sources: Configs, keys: Mapping[ConfigRef, Collection[str] | None] | None = None) -> str:
    """One digest for a pod's sources, or for just these keys of them. A source of None does not exist."""
    parts = (
        (*ref, _digest_of_keys(data, (keys or {}).get(ref)) if data else "") for ref, data in sources.items()
    )
    return short_digest(sorted(parts))


def short_digest(value: object) -> str:
    return _digest(value)[:32]


def _digest_of_keys(data: ConfigData, keys: Collection[str] | None) -> str:
    if keys is None or (not data.key_digests and (data.keys or data == UNREADABLE)):
        return data.digest
    pairs, digests = data.key_digests, []
    for key in sorted(keys):
        index = bisect_left(pairs, (key, ""))
        if index < len(pairs) and pairs[index][0] == key:
            digests.append(pairs[index][1])
    return digests[0] if len(digests) == 1 else _digest(digests)


def _digest(value: object) -> str:
    import hashlib

    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
