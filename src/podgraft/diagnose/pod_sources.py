"""Lists the ConfigMaps and Secrets that a pod names. The rules call these its sources."""

import re
from collections.abc import Iterator

from podgraft.kube.config import ConfigRef, ConfigUse, config_uses
from podgraft.kube.objects import Obj, containers, dig

# Ten hexadecimal digits, in which kustomize has replaced 0, 1, 3, a and e.
_KUSTOMIZE_HASH = re.compile(r"-[24-9bcdfghkmt]{10}$")


def sources_of(template: Obj) -> Iterator[ConfigRef]:
    """All that a pod or template names, pull secrets among them."""
    # Every pod is given the cluster's CA by way of a ConfigMap.
    yield from (use.ref for use in config_uses(template) if not use.user.startswith("kube-api-access-"))
    yield from pull_secrets(template)


def pull_secrets(template: Obj) -> list[ConfigRef]:
    entries = dig(template, "spec", "imagePullSecrets") or ()
    return [ConfigRef("Secret", name) for entry in entries if (name := dig(entry, "name"))]


def required_uses(template: Obj) -> Iterator[ConfigUse]:
    """The uses without which a pod cannot start. The kubelet passes over a volume that nothing mounts."""
    mounted = {
        mount.get("name") for _, entry in containers(template) for mount in entry.get("volumeMounts") or ()
    }
    for use in config_uses(template):
        if not use.optional and (use.how != "volume" or use.user in mounted):
            yield use


def variable_sources(container: Obj) -> set[ConfigRef]:
    """Those from which the container takes variables."""
    return {use.ref for use in config_uses({"spec": {"containers": [container]}})}


def has_secret_variable(container: Obj) -> bool:
    return any(ref.kind == "Secret" for ref in variable_sources(container))


def without_hash(name: str) -> str:
    """The name as it was before kustomize's generator put a hash after it."""
    return _KUSTOMIZE_HASH.sub("", name)
