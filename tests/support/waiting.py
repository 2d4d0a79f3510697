"""Waiting for a condition, so that no test sleeps for a guessed time."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tests.support.http import ApiError

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str = "a condition", timeout: float = 180) -> T:
    """The first truthy value of `condition`. A failed assertion or API call counts as "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while True:
        try:
            last: object = condition()
        except (AssertionError, ApiError, ConnectionError) as error:
            last = error
        else:
            if last:
                return last
        if time.monotonic() > deadline:
            # Not an AssertionError, which an enclosing wait would swallow.
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw: {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)


@contextmanager
def repeating(action: Callable[[], T]) -> Iterator[list[T]]:
    """Call `action` again and again during the block. Yields the results; an error is raised at the end."""
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(0.05):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
            running.result()
