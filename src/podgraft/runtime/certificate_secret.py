"""Self-made certificates, shared between replicas through a Secret."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ConflictError
from podgraft.cluster.resources import SECRETS
from podgraft.cluster.retry import retry_delay
from podgraft.kube.errors import PodgraftError
from podgraft.runtime.informer import Informer
from podgraft.runtime.logs import Log
from podgraft.runtime.owned_objects import find_or_create
from podgraft.runtime.rotation import Keyring, advance
from podgraft.runtime.tasks import background, wait_for_event

log = Log(__name__)


class CertificateSecret:
    """Fills, follows and rotates the Secret. Every replica runs one; the first write wins.

    `trusted(cert)` tells whether clients have had time to learn a certificate.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        hosts: Sequence[str],
        *,
        lifetime: timedelta = timedelta(days=90),
        owner: str | None = None,
        trusted: Callable[[bytes], bool] = lambda cert: True,
    ) -> None:
        self.keyring: Keyring | None = None
        self.loaded = asyncio.Event()
        self._client, self._namespace, self._name, self._owner = client, namespace, name, owner
        self._hosts, self._lifetime, self._trusted = hosts, lifetime, trusted

    async def run(self) -> NoReturn:
        changed = asyncio.Event()
        versions = Informer(
            self._client,
            SECRETS,
            lambda secret: secret["metadata"]["resourceVersion"],
            namespace=self._namespace,
            fields=f"metadata.name={self._name}",
            on_change=lambda *_: changed.set(),
        )
        failures = 0
        async with background(versions.run()):
            while True:
                changed.clear()
                try:
                    await self._refresh()
                except PodgraftError as error:
                    if not isinstance(error, ConflictError):
                        log.warning("cannot keep the certificate", reason=str(error))
                    failures += 1
                    await asyncio.sleep(retry_delay(failures))
                else:
                    failures = 0
                    await wait_for_event(changed, min(self._lifetime.total_seconds() / 30, 600))

    async def _refresh(self) -> None:
        secret = await find_or_create(self._client, SECRETS, self._name, self._namespace, self._owner)
        stored = Keyring.from_data(secret.get("data") or {})
        wanted = advance(stored, self._hosts, self._lifetime, datetime.now(UTC), self._trusted)
        if stored is None and self.keyring is not None:
            # The Secret was deleted or damaged. Replicas still serve what it held.
            wanted = wanted._replace(retired=self.keyring.current.cert)
        if wanted != stored:
            await self._client.update(SECRETS, secret | {"data": wanted.to_data()})
            log.info("stored new certificates", secret=f"{self._namespace}/{self._name}")
        self.keyring = wanted
        self.loaded.set()
