"""The settings of `serve` that decide what a graft does, as its webhook registration publishes them.

`status`, `restart` and `why` read them there, so that they plan as the server does.
"""

import msgspec
from msgspec import Struct

from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE
from podgraft.kube.objects import Obj, dig

SETTINGS = "podgraft.dev/settings"


class ServeSettings(Struct, frozen=True, kw_only=True, rename="camel"):
    """The defaults are the chart's, and stand in where no registration can be read."""

    excluded_namespaces: tuple[str, ...] = ("kube-system",)
    helper_image: str = DEFAULT_HELPER_IMAGE
    read_secrets: bool = False
    namespaced_cel: bool = False


def settings_text(settings: ServeSettings) -> str:
    return msgspec.json.encode(settings).decode()


def settings_of(registration: Obj) -> ServeSettings:
    """A server that publishes none is taken to have the defaults, and to leave its own namespace out."""
    try:
        text = dig(registration, "metadata", "annotations", SETTINGS) or ""
        return msgspec.json.decode(text, type=ServeSettings)
    except msgspec.DecodeError:
        homes = (dig(each, "clientConfig", "service", "namespace") for each in registration["webhooks"])
        return ServeSettings(excluded_namespaces=tuple({"kube-system", *filter(None, homes)}))
