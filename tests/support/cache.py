"""The folder where fetched programs and built images outlive a test run."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PODGRAFT_TEST_CACHE") or _USER_CACHE / "podgraft-tests")


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a lock that other test processes respect, and that the kernel frees if this one dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


def installed(name: str, install: Callable[[Path], object]) -> Path:
    """The cache's folder for a program. `install` fills it on first use, and again if that was cut short."""
    prefix = CACHE / "programs" / name
    with locked(CACHE / "locks" / f"program-{name}"):
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            (prefix / ".complete").touch()
    return prefix
