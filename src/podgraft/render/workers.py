"""Running pure tasks on several cores.

A plain fork shares the parsed grafts and the text for nothing, where a process pool would take longer to
import and start than most inputs take to graft.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_WORKERS = 4


def usable_cores() -> int:
    if not hasattr(os, "fork"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def run_all(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The same results, or the same first error, as running the tasks in turn."""
    with ExitStack() as cleanup:
        steps = list(tasks)
        for index in range(1, len(tasks)):
            # Where no process can be started, the task stays here.
            with suppress(OSError):
                worker = _Worker(tasks[index])
                cleanup.callback(worker.stop)
                steps[index] = worker.result
        return [step() for step in steps]


class _Worker(Generic[T]):
    """Runs one task in a forked process, and reads its result from a pipe."""

    def __init__(self, task: Callable[[], T]) -> None:
        import pickle

        self._task = task
        reading, writing = os.pipe()
        self._answer = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb") as pipe:
            self._process = os.fork()
            if self._process == 0:
                try:
                    self._answer.close()
                    pickle.dump(task(), pipe)
                    pipe.flush()
                finally:
                    # The child must never return into the parent's code, whatever was raised.
                    os._exit(0)

    def result(self) -> T:
        """The task's result. If the worker failed, the task runs again here, and so raises its own error."""
        import pickle

        with suppress(EOFError, pickle.UnpicklingError):
            answer: T = pickle.load(self._answer)
            return answer
        return self._task()

    def stop(self) -> None:
        import signal

        self._answer.close()
        # A caller that ignores SIGCHLD leaves us no child to wait for.
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)
