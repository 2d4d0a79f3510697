"""A queue of keys to look at again. A key is in it once, and is never worked on twice at the same time."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NoReturn, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """First in, first out. Each queued key gets a rising ticket, by which a caller can follow progress."""

    def __init__(self) -> None:
        # Counts the keys ever queued.
        self.last_ticket = 0
        # Both hold each key's ticket, oldest first.
        self._waiting: OrderedDict[K, int] = OrderedDict()
        self._running: dict[K, int] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._ready = asyncio.Event()

    def add(self, key: K) -> None:
        if key not in self._waiting:
            self._waiting[key] = self.last_ticket = self.last_ticket + 1
            self._ready.set()

    def add_later(self, key: K, seconds: float | None) -> None:
        """Replaces an earlier timer for the same key. None only cancels that."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, self._ring, key)

    def has_passed(self, ticket: int) -> bool:
        """Whether all that was queued up to this ticket has been worked on."""
        oldest = next(iter(self._waiting.values()), ticket + 1)
        return min([oldest, *self._running.values()]) > ticket

    async def work(self, handle: Callable[[K], Awaitable[None]]) -> NoReturn:
        while True:
            key = next((key for key in self._waiting if key not in self._running), None)
            if key is None:
                self._ready.clear()
                await self._ready.wait()
                continue
            self._running[key] = self._waiting.pop(key)
            try:
                await handle(key)
            finally:
                del self._running[key]
            # Reviews share this event loop.
            await asyncio.sleep(0)

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)
