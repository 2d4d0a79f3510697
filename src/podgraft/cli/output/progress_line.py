"""One line of progress, for the commands that read a whole cluster before they print anything."""

import sys
import time


class ProgressLine:
    """Says on standard error how far the work is: in place on a terminal, and now and then in a log."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._interval = 0.1 if self._in_place else 2.0
        self._due = time.monotonic() + self._interval

    def show(self, text: str) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            print(f"\r{text:<40}" if self._in_place else f"{text}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._in_place:
            print(f"\r{'':<40}\r", end="", file=sys.stderr, flush=True)
