"""Restoring WAL, with the segments that follow fetched meanwhile.

A prefetch that fails or finds nothing decides nothing: the store is asked again when PostgreSQL asks.
"""

import errno
import shutil
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from podgraft.cnpg.sidecar.engines.interface import WalFiles
from podgraft.cnpg.sidecar.postgres.segments import MIB, Segment, check_whole, is_segment

_SPOOL_LIMIT = 256 * MIB


class Fetcher:
    def __init__(self, wal: WalFiles) -> None:
        self._wal = wal
        self._pool = ThreadPoolExecutor(wal.store.parallel, "fetch")
        self._spool = tempfile.TemporaryDirectory(dir=wal.store.scratch, ignore_cleanup_errors=True)
        self._fetches: dict[str, Future[Path | None]] = {}
        self._lock = threading.Lock()

    def restore(self, name: str, target: Path, *, prefetch: bool) -> bool:
        """False if the store has no such file. `target` is written whole or not at all."""
        with self._lock:
            ahead = self._fetches.pop(name, None)
        spooled = ahead.result() if ahead and not ahead.exception() else None
        spooled = spooled or self._fetch(name)
        if spooled is None:
            return False
        try:
            if prefetch and is_segment(name):
                self._look_ahead(Segment.named(name, spooled.stat().st_size))
            _deliver(spooled, target)
        finally:
            spooled.unlink(missing_ok=True)
        return True

    def _look_ahead(self, segment: Segment) -> None:
        names = segment.following(max(1, min(2 * self._wal.store.parallel, _SPOOL_LIMIT // segment.size)))
        with self._lock:
            for name in self._fetches.keys() - names:
                stale = self._fetches.pop(name)
                if not stale.cancel():
                    stale.add_done_callback(_discard)
            for name in names:
                if name not in self._fetches:
                    self._fetches[name] = self._pool.submit(self._fetch, name)

    def _fetch(self, name: str) -> Path | None:
        path = Path(self._spool.name, uuid4().hex)
        try:
            if not self._wal.get(name, path):
                return None
            check_whole(name, path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path


def _discard(fetch: Future[Path | None]) -> None:
    if not fetch.exception() and (path := fetch.result()):
        path.unlink(missing_ok=True)


def _deliver(spooled: Path, target: Path) -> None:
    try:
        spooled.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # One name for each target, so that a killed sidecar leaves no more than one copy behind.
        beside = target.with_name(f".{target.name}.podgraft")
        try:
            shutil.copyfile(spooled, beside)
            beside.replace(target)
        finally:
            beside.unlink(missing_ok=True)
