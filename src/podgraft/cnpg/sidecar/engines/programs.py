"""Running an engine's programs: as arguments, never through a shell."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import StoreError

# Set when the sidecar stops, which ends every program.
STOPPING = Event()

_TIME_LIMIT_SECONDS = 3600
_POLL_SECONDS = 0.01
_LOG_BYTES = 1 << 16


class ProgramResult(NamedTuple):
    status: int
    output: str
    log: str


def run(
    store: Store,
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    expect: Container[int] = (0,),
    cancel: Event | None = None,
) -> ProgramResult:
    """A program may take any time if it can be cancelled, and otherwise an hour."""
    # Files and not pipes: nothing can block on them, and a long log takes no memory.
    with (
        tempfile.TemporaryFile(dir=store.scratch) as output,
        tempfile.TemporaryFile(dir=store.scratch) as log,
    ):
        try:
            process = subprocess.Popen(
                command,
                env={**store.env, **env},
                cwd=store.scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise StoreError(f"cannot run {command[0]} for {store.where}: {error.strerror}") from error
        status = _wait(process, cancel)
        output.seek(0)
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        outcome = ProgramResult(
            status, output.read().decode(errors="replace"), log.read().decode(errors="replace")
        )
    if status not in expect:
        raise failure(store, command[0], outcome)
    return outcome


def _wait(process: subprocess.Popen[bytes], cancel: Event | None) -> int:
    deadline = time.monotonic() + _TIME_LIMIT_SECONDS
    # Not reaped yet, so that its process group cannot become another's before the workers are killed.
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if STOPPING.wait(_POLL_SECONDS) or (cancel.is_set() if cancel else time.monotonic() > deadline):
            break
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return process.wait()


def failure(store: Store, program: str, outcome: ProgramResult) -> StoreError:
    lines = outcome.log.splitlines()
    first = next((index for index, line in enumerate(lines) if "ERROR" in line), max(len(lines) - 3, 0))
    said = store.explain(" ".join(lines[first:]))
    ended = f"killed by signal {-outcome.status}" if outcome.status < 0 else f"exit status {outcome.status}"
    return StoreError(f"{program} failed for {store.where}, {ended}" + (f": {said}" if said else ""))
