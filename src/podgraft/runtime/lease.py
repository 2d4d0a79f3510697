"""Leader election on a Lease, by the same rules as Kubernetes' own controllers."""

import asyncio
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

from prometheus_client import Gauge

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ConflictError
from podgraft.cluster.resources import LEASES
from podgraft.kube.errors import PodgraftError
from podgraft.runtime.logs import Log
from podgraft.runtime.owned_objects import find_or_create
from podgraft.runtime.tasks import background

log = Log(__name__)
LEADER = Gauge("podgraft_leader", "1 while this replica holds the Lease.")


class Election:
    """One replica's part in electing a leader.

    A leader that cannot renew its Lease stops after two thirds of `seconds`, before another starts.
    """

    def __init__(
        self, client: Client, namespace: str, name: str, *, owner: str | None = None, seconds: int = 15
    ) -> None:
        # A restarted container keeps its host name, but must not take itself for the old leader.
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._client, self._namespace, self._name, self._owner = client, namespace, name, owner
        self._seconds = seconds
        self._pause = seconds / 7.5
        # Clocks differ, so a Lease expires by how long we have seen it unchanged, not by the time in it.
        self._seen: tuple[object, float] = (None, 0.0)

    async def lead(self, work: Callable[[], Awaitable[object]]) -> NoReturn:
        """Run `work` whenever this candidate leads, and cancel it whenever it stops leading."""
        while True:
            asked = time.monotonic()
            if await self._claim():
                log.info("leading", identity=self.identity)
                LEADER.set(1)
                try:
                    async with background(self._keep_working(work)):
                        await self._hold(asked)
                    log.warning("lost the lease", identity=self.identity)
                except asyncio.CancelledError:
                    await self._release()
                    raise
                finally:
                    LEADER.set(0)
            await asyncio.sleep(self._pause)

    async def _keep_working(self, work: Callable[[], Awaitable[object]]) -> NoReturn:
        while True:
            try:
                await work()
            except Exception:
                # The rest of the process, such as a webhook, must outlive a fault here.
                log.exception("the leader's work failed; starting it again")
            await asyncio.sleep(self._pause)

    async def _hold(self, renewed: float) -> None:
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(renewed + self._seconds * 2 / 3 - time.monotonic()):
                    await asyncio.sleep(self._pause)
                    asked = time.monotonic()
                    held = await self._claim()
                if held is False:
                    return
                if held:
                    renewed = asked

    async def _claim(self) -> bool | None:
        """Take or renew the Lease. None when it is not known who holds it."""
        try:
            lease = await find_or_create(self._client, LEASES, self._name, self._namespace, self._owner)
            spec = lease.get("spec") or {}
            if spec != self._seen[0]:
                self._seen = spec, time.monotonic()
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            claim = {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
            if spec.get("holderIdentity") != self.identity:
                expired = time.monotonic() - self._seen[1] > spec.get("leaseDurationSeconds", 0)
                if spec.get("holderIdentity") and not expired:
                    return False
                claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
            await self._client.update(LEASES, lease | {"spec": spec | claim})
        except ConflictError:
            return None
        except PodgraftError as error:
            log.warning("cannot reach the lease", reason=str(error))
            return None
        return True

    async def _release(self) -> None:
        """Give up the Lease, so that the next leader need not wait for it to expire."""
        patch = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "remove", "path": "/spec/holderIdentity"},
        ]
        with suppress(PodgraftError, TimeoutError):
            async with asyncio.timeout(self._pause):
                await self._client.patch(LEASES, self._name, self._namespace, patch)
