"""Runs barman's and WAL-G's programs, with a list of arguments and never through a shell."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from podgraft.cnpg.sidecar.engines.activity import process_clock, waiting_for_program
from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import StoreError

# Set when the sidecar stops, which ends every program.
STOPPING = Event()

_TIME_LIMIT_SECONDS = 3600
# A program that uses no more CPU than this in so long hangs. wal-g has no time limit of its own.
_HUNG_SECONDS, _HUNG_CPU_SECONDS = 60, 0.003
_POLL_SECONDS = 0.01
_LOG_BYTES = 1 << 16


class ProgramResult(NamedTuple):
    """A program's exit status, its standard output, and the end of its standard error."""

    status: int
    output: str
    log: str


def run(
    store: Store,
    command: Sequence[str],
    env: Mapping[str, str | None],
    *,
    expect: Container[int] = (0,),
    cancel: Event | None = None,
) -> ProgramResult:
    """Run a program with `env` laid over the store's variables. None there removes a variable.

    A program that can be cancelled may take any time. Any other is ended after an hour, or once it hangs.
    """
    # Files and not pipes: nothing can block on them, and a long log takes no memory.
    with (
        tempfile.TemporaryFile(dir=store.scratch) as output,
        tempfile.TemporaryFile(dir=store.scratch) as log,
    ):
        try:
            process = subprocess.Popen(
                command,
                env={name: value for name, value in {**store.env, **env}.items() if value is not None},
                cwd=store.scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise StoreError(f"cannot run {command[0]} for {store.where}: {error.strerror}") from error
        with waiting_for_program(process.pid):
            ended = _wait(process, cancel)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        if not (ended or cancel or STOPPING.is_set()):
            raise StoreError(f"{command[0]} hung and was ended: no answer from {store.where}")
        output.seek(0)
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        outcome = ProgramResult(
            status, output.read().decode(errors="replace"), log.read().decode(errors="replace")
        )
    if status not in expect:
        raise failure(store, command[0], outcome)
    return outcome


def _wait(process: subprocess.Popen[bytes], cancel: Event | None) -> bool:
    """Whether the program ended by itself."""
    started = checked = time.monotonic()
    used = 0.0
    # Not reaped yet, so that its process group cannot become another's before the workers are killed.
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if STOPPING.wait(_POLL_SECONDS) or (cancel and cancel.is_set()):
            return False
        if cancel is None and time.monotonic() - checked > _HUNG_SECONDS:
            before, used, checked = used, time.clock_gettime(process_clock(process.pid)), time.monotonic()
            if used - before < _HUNG_CPU_SECONDS or checked - started > _TIME_LIMIT_SECONDS:
                return False
    return True


def failure(store: Store, program: str, outcome: ProgramResult) -> StoreError:
    lines = outcome.log.splitlines()
    first = next((index for index, line in enumerate(lines) if "ERROR" in line), max(len(lines) - 3, 0))
    said = store.explain(" ".join(lines[first:]))
    ended = f"killed by signal {-outcome.status}" if outcome.status < 0 else f"exit status {outcome.status}"
    return StoreError(f"{program} failed for {store.where}, {ended}" + (f": {said}" if said else ""))
