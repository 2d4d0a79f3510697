"""Retries requests while the API server is down or restarting."""

import asyncio
import random
import time

from podgraft.cluster.errors import ForbiddenError, NotFoundError, UnauthorizedError, is_transient

_LONGEST_PAUSE = 5.0
# A server that has just started says no until it has loaded its roles and custom resources.
_WARM_UP_SECONDS = 20


def retry_delay(failures: int, longest: float = 10, *, first: float = 0.25) -> float:
    """Seconds to wait: doubling from `first`, and spread out so that clients do not retry in step."""
    return min(first * 2.0 ** min(failures, 20), longest) * random.uniform(0.5, 1)


class Outage:
    """Tells which errors are worth another try, and spaces the tries out."""

    def __init__(self) -> None:
        self._failures = 0
        self._warm_until = 0.0

    def explains(self, error: BaseException) -> bool:
        if is_transient(error):
            self._warm_until = time.monotonic() + _WARM_UP_SECONDS
            return True
        denied = isinstance(error, ForbiddenError | NotFoundError | UnauthorizedError)
        return denied and time.monotonic() < self._warm_until

    async def pause(self) -> None:
        await asyncio.sleep(retry_delay(self._failures, _LONGEST_PAUSE))
        self._failures += 1

    def over(self) -> None:
        self._failures = 0
