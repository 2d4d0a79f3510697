"""Sharing the processor between namespaces, so that none can delay the work for another.

Nearly every job takes well under a millisecond, and runs straight on the event loop. One that runs long is
interrupted there and starts again in a thread, where it holds up only its own namespace.

An interruption is an exception that can appear between any two steps of a job. So a job must only read shared
state, and fill a cache only by one assignment of a finished value. What a job cannot avoid is guarded here:
imports, log calls and finalizers are never broken off, and its context variables are a copy.
"""

import asyncio
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from types import FrameType
from typing import TypeVar

from prometheus_client import Counter

T = TypeVar("T")

SLOW_JOBS = Counter("podgraft_slow_jobs", "Plans and reviews that ran in a thread, as they take long.")

# Of processor time. A job on the event loop is interrupted at its second tick.
_TICK_SECONDS = 0.01
# What a namespace may use of one pass of the event loop, before the others get their turn.
_SHARE_SECONDS = 0.005
# After a long job, the namespace's next ones go straight to a thread for this long.
_SLOW_FOR_SECONDS = 10
_THREADS, _THREAD_NAME = 4, "slow-job"
# How soon a busy thread must let the event loop run.
_SWITCH_SECONDS = 0.0005
# Code that keeps state for the whole process. Weak references have callbacks that the collector may run.
_NEVER_INTERRUPTED = ("importlib", "_frozen_importlib", "logging", "weakref", "_weakrefset", "asyncio")


class _Interrupted(BaseException):
    """Raised inside a job by the timer. It is no Exception, so that the job's own handlers let it pass."""


class _JobClock(threading.local):
    """A thread's processor time, less the garbage collector's.

    A collection falls on whichever job is running, and must not make that job's namespace count as slow.
    """

    _collecting = 0.0

    def seconds(self) -> float:
        return time.thread_time() - self._collecting

    def on_collection(self, phase: str, _: object) -> None:
        self._collecting += time.thread_time() if phase == "stop" else -time.thread_time()


class FairScheduler:
    """Runs jobs that have no side effects, since one may be broken off and run again."""

    def __init__(self) -> None:
        self._clock = _JobClock()
        self._spent: dict[str, float] = {}
        self._slow_until: dict[str, float] = {}
        # A namespace has one job in a thread at most. With each lock, how many jobs hold or await it.
        self._turns: dict[str, tuple[asyncio.Lock, int]] = {}
        self._threads = ThreadPoolExecutor(_THREADS, _THREAD_NAME)
        # Of the job on the event loop. None while there is none.
        self._ticks: int | None = None
        self._interrupted = False

    @property
    def is_in_job(self) -> bool:
        """Whether the caller is part of a job, and so must change nothing."""
        return self._ticks is not None or threading.current_thread().name.startswith(_THREAD_NAME)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Interrupt long jobs inside this block. Where there is no timer, a namespace's first runs on."""
        sys.setswitchinterval(_SWITCH_SECONDS)
        if sys.platform == "win32":
            yield
            return
        signal.signal(signal.SIGVTALRM, self._tick)
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)
        gc.callbacks.append(self._clock.on_collection)
        try:
            yield
        finally:
            gc.callbacks.remove(self._clock.on_collection)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    async def run(self, namespace: str, job: Callable[[], T]) -> T:
        while self._spent.get(namespace, 0) > _SHARE_SECONDS:
            await asyncio.sleep(0)
        if not self._is_slow(namespace):
            try:
                return self._run_here(namespace, job)
            except _Interrupted:
                pass
        return await self._run_in_thread(namespace, job)

    def _is_slow(self, namespace: str) -> bool:
        if namespace in self._slow_until and self._slow_until[namespace] < time.monotonic():
            del self._slow_until[namespace]
        return namespace in self._slow_until

    def _run_here(self, namespace: str, job: Callable[[], T]) -> T:
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._spent.clear)
        started, self._interrupted = self._clock.seconds(), False
        try:
            self._ticks = 0
            return copy_context().run(job)
        finally:
            self._ticks = None
            seconds = self._clock.seconds() - started
            self._spent[namespace] = self._spent.get(namespace, 0) + seconds
            self._note(namespace, seconds)
            # Native code that calls back into Python may have turned the interruption into a result.
            if self._interrupted:
                raise _Interrupted

    def _tick(self, _: int, frame: FrameType | None) -> None:
        """From a job's second tick on, each one interrupts it, as the job may have swallowed the last."""
        if self._ticks is not None:
            self._ticks += 1
            if self._ticks > 1 and _can_be_interrupted(frame):
                self._interrupted = True
                raise _Interrupted

    async def _run_in_thread(self, namespace: str, job: Callable[[], T]) -> T:
        def timed() -> tuple[T, float]:
            started = self._clock.seconds()
            return job(), self._clock.seconds() - started

        turn, users = self._turns.get(namespace) or (asyncio.Lock(), 0)
        self._turns[namespace] = turn, users + 1
        try:
            async with turn:
                SLOW_JOBS.inc()
                result, seconds = await asyncio.get_running_loop().run_in_executor(self._threads, timed)
        finally:
            if (users := self._turns.pop(namespace)[1]) > 1:
                self._turns[namespace] = turn, users - 1
        self._note(namespace, seconds)
        return result

    def _note(self, namespace: str, seconds: float) -> None:
        if seconds > _TICK_SECONDS:
            self._slow_until[namespace] = time.monotonic() + _SLOW_FOR_SECONDS


def _can_be_interrupted(frame: FrameType | None) -> bool:
    """Whether the frame is inside a job, with nothing under way there that must run to its end."""
    innermost = frame
    while frame and frame.f_globals is not globals():
        if str(frame.f_globals.get("__name__")).startswith(_NEVER_INTERRUPTED):
            return False
        if frame.f_code.co_name == "__del__":
            return False
        frame = frame.f_back
    return frame is not innermost
