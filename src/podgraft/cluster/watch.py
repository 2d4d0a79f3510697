"""Lists a resource and then watches it without end.

A consumer that applies every event ends up with the server's state.
"""

import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from enum import StrEnum
from typing import NamedTuple

from podgraft.cluster.client import Client, accept, request_for, with_kind
from podgraft.cluster.errors import ApiError, GoneError, UnreachableError, api_error
from podgraft.cluster.resources import Resource
from podgraft.cluster.retry import Outage
from podgraft.kube.objects import Obj

# The server ends each watch after about this long, so a longer silence means a dead connection.
_WATCH_SECONDS = (120, 180)


class EventType(StrEnum):
    """What a watch event reports."""

    UPDATED = "updated"
    DELETED = "deleted"
    # A list is complete. The event has no object.
    SYNCED = "synced"


class WatchEvent(NamedTuple):
    """One change to a watched resource, or the end of a list."""

    change: EventType
    object: Obj


async def watch(
    client: Client,
    resource: Resource,
    namespace: str | None = None,
    *,
    labels: str = "",
    fields: str = "",
    metadata_only: bool = False,
    batch_seconds: float = 0,
    on_error: Callable[[Exception], None] | None = None,
) -> AsyncGenerator[WatchEvent, None]:
    """Yield every object and then every change, through expiry, cut connections and restarts.

    Raises if access is denied or the resource is unknown. An object that was deleted while nobody watched is
    reported with its name, namespace and uid only. With `batch_seconds`, changes that follow each other
    closely may come that much later, which saves processor time.
    """
    stream = _Stream(client, resource, namespace, labels, fields, metadata_only)
    outage = Outage()
    while True:
        try:
            events = stream.changes(batch_seconds) if stream.version else stream.everything()
            async with aclosing(events):
                async for event in events:
                    outage.over()
                    yield event
            if stream.progressed:
                outage.over()
                continue
        except (ApiError, UnreachableError) as error:
            if isinstance(error, GoneError) or "Too large resource version" in str(error):
                stream.version = ""
            elif not outage.explains(error):
                raise
            elif on_error:
                on_error(error)
        await outage.pause()


class _Stream:
    """One list and the watches that follow it. It remembers what it saw, to report missed deletions."""

    def __init__(
        self, client: Client, resource: Resource, namespace: str | None, labels: str, fields: str, bare: bool
    ) -> None:
        self._client, self._resource, self._namespace = client, resource, namespace
        self._labels, self._fields, self._bare = labels, fields, bare
        self._uids: dict[tuple[str | None, str], str] = {}
        # Where to resume. Empty when a list must come first.
        self.version = ""
        # False after a watch that ended with no event, which must not be repeated in a tight loop.
        self.progressed = False

    async def everything(self) -> AsyncGenerator[WatchEvent, None]:
        unseen, version = dict(self._uids), ""
        async for page in self._client.pages(
            self._resource,
            self._namespace,
            labels=self._labels,
            fields=self._fields,
            metadata_only=self._bare,
        ):
            version = page.resource_version
            for obj in page.items:
                key, uid = _key(obj), obj["metadata"].get("uid")
                if unseen.pop(key, uid) != uid:
                    yield self._vanished(key)
                self._uids[key] = uid
                yield WatchEvent(EventType.UPDATED, obj)
        for key in unseen:
            yield self._vanished(key)
        self.version, self.progressed = version, True
        yield WatchEvent(EventType.SYNCED, {})

    async def changes(self, batch_seconds: float) -> AsyncGenerator[WatchEvent, None]:
        seconds = random.randint(*_WATCH_SECONDS)
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version,
            "timeoutSeconds": seconds,
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
        }
        request = request_for("watch", self._resource, self._namespace)
        request = request._replace(params=params, accept=accept(self._bare))
        self.progressed = False
        lines = self._client.transport.json_lines(request, silence=seconds + 15, batch_seconds=batch_seconds)
        async with aclosing(lines):
            async for line in lines:
                kind, obj = line["type"], line["object"]
                if kind == "ERROR":
                    raise api_error(request.description, obj.get("code") or 500, obj)
                self.version, self.progressed = obj["metadata"]["resourceVersion"], True
                if kind == "DELETED":
                    self._uids.pop(_key(obj), None)
                    yield WatchEvent(EventType.DELETED, with_kind(obj, self._resource))
                elif kind != "BOOKMARK":
                    self._uids[_key(obj)] = obj["metadata"].get("uid")
                    yield WatchEvent(EventType.UPDATED, with_kind(obj, self._resource))

    def _vanished(self, key: tuple[str | None, str]) -> WatchEvent:
        metadata = {"name": key[1], "uid": self._uids.pop(key)} | ({"namespace": key[0]} if key[0] else {})
        return WatchEvent(EventType.DELETED, with_kind({"metadata": metadata}, self._resource))


def _key(obj: Obj) -> tuple[str | None, str]:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]
