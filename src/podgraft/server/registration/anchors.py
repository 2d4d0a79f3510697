"""Tell the leader which certificate each replica serves, so that the registration trusts them all.

While a rollout changes where certificates come from, old and new replicas serve unrelated ones, and the
leader can read only its own. So each replica keeps its trust anchor in an annotation of the registration.
It removes the annotation when it stops. That of a replica that crashed expires.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import msgspec

from podgraft.cluster.client import Client
from podgraft.cluster.resources import MUTATING_WEBHOOKS
from podgraft.cluster.retry import retry_delay
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.logs import Log
from podgraft.runtime.tasks import background

log = Log(__name__)

PREFIX = "anchors.podgraft.dev/"
# An announcement is renewed after half of this. The rest covers outages and clocks that differ.
_LIFETIME_SECONDS = 3600
_CHECK_SECONDS = 0.5
# How long every API server is given to learn a new caBundle.
_SETTLE_SECONDS = 2.0
_WITHDRAW_SECONDS = 2.0


class AnnouncedAnchor(msgspec.Struct, frozen=True):
    """What a client must trust to accept one replica, and until what Unix time."""

    pem: str
    until: int


def announced_anchors(registration: Obj) -> dict[str, AnnouncedAnchor]:
    """The announcements by annotation. A damaged one counts as absent, so its replica writes it again."""
    found = {}
    for key, text in (dig(registration, "metadata", "annotations") or {}).items():
        if key.startswith(PREFIX):
            with suppress(msgspec.DecodeError):
                found[key] = msgspec.json.decode(text, type=AnnouncedAnchor)
    return found


def live_anchors(announced: Mapping[str, AnnouncedAnchor]) -> list[bytes]:
    """The anchors that have not expired, each once, in an order that every leader agrees on."""
    return sorted({anchor.pem.encode() for anchor in announced.values() if anchor.until > time.time()})


class AnchorAnnouncer:
    """Keeps one replica's annotation, and sets `accepted` once the replica may be sent reviews.

    `announced()` gives the registration's announcements, or None while there is no registration.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        anchor: Callable[[], bytes],
        announced: Callable[[], Mapping[str, AnnouncedAnchor] | None],
        trusted: Callable[[bytes], bool],
    ) -> None:
        self.accepted = asyncio.Event()
        self._client, self._name, self._key = client, name, PREFIX + secrets.token_hex(8)
        self._anchor, self._announced, self._trusted = anchor, announced, trusted

    @asynccontextmanager
    async def announcing(self) -> AsyncIterator[None]:
        """Announce for as long as the block runs, which must be as long as reviews are answered."""
        async with background(self._renew(), self._await_trust()):
            yield
        with suppress(PodgraftError, TimeoutError):
            async with asyncio.timeout(_WITHDRAW_SECONDS):
                await self._annotate({self._key: None})

    async def _renew(self) -> NoReturn:
        failures = 0
        while True:
            try:
                if changes := self._due():
                    await self._annotate(changes)
                failures = 0
            except PodgraftError as error:
                log.warning("cannot announce the certificate", reason=str(error))
                failures += 1
            await asyncio.sleep(retry_delay(failures) if failures else _CHECK_SECONDS)

    def _due(self) -> dict[str, str | None]:
        announced, pem, now = self._announced(), self._anchor().decode(), int(time.time())
        if announced is None:
            return {}
        own = announced.get(self._key)
        if own and own.pem == pem and own.until > now + _LIFETIME_SECONDS / 2:
            return {}
        renewed = msgspec.json.encode(AnnouncedAnchor(pem, now + _LIFETIME_SECONDS)).decode()
        return {key: None for key, anchor in announced.items() if anchor.until <= now} | {self._key: renewed}

    async def _await_trust(self) -> None:
        while self._announced() is None:
            await asyncio.sleep(_CHECK_SECONDS / 5)
        if self._must_wait():
            log.info("not ready until the registration trusts this replica's certificate")
            while self._must_wait():
                await asyncio.sleep(_CHECK_SECONDS)
            await asyncio.sleep(_SETTLE_SECONDS)
        self.accepted.set()

    def _must_wait(self) -> bool:
        # A leader of version 0.1 neither announces nor reads announcements. Waiting for it would never end.
        others = live_anchors(self._announced() or {})
        return not self._trusted(self._anchor()) and any(map(self._trusted, others))

    async def _annotate(self, annotations: Mapping[str, str | None]) -> None:
        patch = {"metadata": {"annotations": dict(annotations)}}
        await self._client.patch(MUTATING_WEBHOOKS, self._name, None, patch)
