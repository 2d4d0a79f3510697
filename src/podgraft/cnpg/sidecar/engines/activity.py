"""Tells a transfer that hangs from one that is slow, by whether it still uses the CPU.

Every packet that arrives wakes the thread or program that reads it, and one that waits for a silent store
uses no CPU at all. That holds for boto3, barman and wal-g alike, none of which reports its progress.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_current = threading.local()


def process_clock(pid: int) -> int:
    """Linux's id for the CPU clock of a process. Python has no clock_getcpuclockid."""
    return ~pid << 3 | 2


class Activity:
    """Watches one piece of work: the thread that does it, or the program for which that thread waits."""

    def __init__(self) -> None:
        self._clock: int | None = None
        self._last_reading: tuple[int, int] | None = None
        self._last_change = time.monotonic()

    @contextmanager
    def of_this_thread(self) -> Iterator[None]:
        _current.activity = self
        try:
            with self.on_clock(time.pthread_getcpuclockid(threading.get_ident())):
                yield
        finally:
            _current.activity = None

    @contextmanager
    def on_clock(self, clock: int) -> Iterator[None]:
        outer, self._clock = self._clock, clock
        try:
            yield
        finally:
            self._clock = outer

    def idle_seconds(self) -> float:
        """How long the work has stood still, as far as the calls of this method have seen."""
        # The program may have ended a moment ago.
        with suppress(OSError):
            clock = self._clock
            if clock is not None and (reading := (clock, time.clock_gettime_ns(clock))) != self._last_reading:
                self._last_reading, self._last_change = reading, time.monotonic()
        return time.monotonic() - self._last_change


@contextmanager
def waiting_for_program(pid: int) -> Iterator[None]:
    """Meanwhile, whoever watches this thread sees the program's activity in its place."""
    activity = getattr(_current, "activity", None) or Activity()
    with activity.on_clock(process_clock(pid)):
        yield
