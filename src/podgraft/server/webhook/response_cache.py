"""One verdict for all the replicas of a workload.

A plan depends only on its inputs, and the pods of a ReplicaSet or a plain Job come to admission alike. They
differ only in the random name of the volume that holds the service account's token.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Collection

import msgspec

from podgraft.engine.graft.model import Graft
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.kube.objects import Obj, dig
from podgraft.server.state.grafts import Catalog
from podgraft.server.webhook.response import AdmissionResponse

_PREFIX = "kube-api-access-"
_TOKEN_VOLUME = re.compile(rb'"name":("kube-api-access-[a-z0-9]{5}")')
# Never part of JSON text.
_ANY_TOKEN_VOLUME = b"\0"
_NAMED_VOLUMES = (
    ("pod", "spec", "volumes"),
    ("pod", "spec", "containers", "*", "volumeMounts"),
    ("pod", "spec", "initContainers", "*", "volumeMounts"),
    ("container", "volumeMounts"),
)
_MOST_KEPT, _LARGEST_KEPT = 256, 32 << 10

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(AdmissionResponse).decode


class ResponseCache:
    """Good for one set of grafts. It keeps the answers that were used last."""

    def __init__(self, grafts: Collection[Graft]) -> None:
        self._usable = not any(map(_tells_replicas_apart, grafts))
        self._reads_configs = any(map(reads_configs, grafts))
        self._answers: dict[bytes, bytes] = {}

    def answer(self, pod: Obj, context: object, decide: Callable[[], AdmissionResponse]) -> AdmissionResponse:
        """What `decide` gives, which may depend on nothing but the grafts, `pod` and `context`."""
        if not self._usable:
            return decide()
        # The list of field managers holds the time.
        text = _encode((pod | {"metadata": (pod.get("metadata") or {}) | {"managedFields": None}}, context))
        # What `envFrom` defines can change at any time.
        if self._reads_configs and b'"envFrom"' in text:
            return decide()
        found = _TOKEN_VOLUME.search(_encode(dig(pod, "spec", "volumes")))
        volume = found[1] if found else _ANY_TOKEN_VOLUME
        key = hashlib.sha256(text.replace(volume, _ANY_TOKEN_VOLUME)).digest()
        if kept := self._answers.pop(key, None):
            self._answers[key] = kept
            return _decode(kept.replace(_ANY_TOKEN_VOLUME, volume))
        answer = decide()
        kept = _encode(answer).replace(volume, _ANY_TOKEN_VOLUME)
        # A finding may quote the name inside a sentence.
        if len(kept) <= _LARGEST_KEPT and _PREFIX.encode() not in kept:
            self._answers[key] = kept
            if len(self._answers) > _MOST_KEPT:
                del self._answers[next(iter(self._answers))]
        return answer


def _tells_replicas_apart(graft: Graft) -> bool:
    """Whether the graft spells out the name of a token volume, or has an expression that may read it."""
    dynamic = graft.dynamic
    if dynamic is not None and (
        any(dynamic.may_read(*path, "*", "name") for path in _NAMED_VOLUMES)
        or any(
            each.may_read("entry", "name") and not {"volumes", "volumeMounts"}.isdisjoint(each.position)
            for each in dynamic.expressions
        )
    ):
        return True
    return _PREFIX in repr(graft.raw)


@functools.lru_cache(maxsize=1)
def cache_for(catalog: Catalog) -> ResponseCache:
    """The cache for these grafts. A change to any graft makes a new catalog, and so an empty cache."""
    return ResponseCache(catalog.active)
