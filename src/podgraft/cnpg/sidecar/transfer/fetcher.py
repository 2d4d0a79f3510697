"""Fetches WAL files from a store, and prefetches the segments that follow.

A prefetch that fails or finds nothing decides nothing: the store is asked again when PostgreSQL asks.
"""

import errno
import shutil
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from podgraft.cnpg.sidecar.engines.activity import Activity
from podgraft.cnpg.sidecar.engines.interface import WalFiles
from podgraft.cnpg.sidecar.errors import StoreError
from podgraft.cnpg.sidecar.postgres.segments import MIB, Segment, check_whole, is_segment

_SPOOL_LIMIT = 256 * MIB
# A standby cannot be promoted while it waits for a file, so a store that hangs would block a failover.
_STALL_SECONDS = 4
_FAIL_FAST_SECONDS = 30
_REQUESTS_AT_ONCE = 4


class _Download(NamedTuple):
    """A file on its way into the spool. The result is None if the store has no such file."""

    result: Future[Path | None]
    activity: Activity

    @property
    def succeeded(self) -> bool:
        return self.result.done() and not self.result.cancelled() and self.result.exception() is None


class Fetcher:
    """The downloads from one store."""

    def __init__(self, wal: WalFiles) -> None:
        self._wal = wal
        self._prefetch_pool = ThreadPoolExecutor(wal.store.parallel, "prefetch")
        self._request_pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "fetch")
        self._spool = tempfile.TemporaryDirectory(dir=wal.store.scratch, ignore_cleanup_errors=True)
        self._downloads: dict[str, _Download] = {}
        # The last download that was given up, and when.
        self._stalled: tuple[_Download, float] | None = None
        self._lock = threading.Lock()

    def restore(self, name: str, target: Path, *, prefetch: bool, patient: bool) -> bool:
        """False if the store has no such file. `target` is written whole or not at all.

        Unless `patient`, this fails once the download has stood still for a few seconds.
        """
        spooled = self._prefetched(name, patient) or self._download_now(name, patient)
        if spooled is None:
            return False
        try:
            if prefetch and is_segment(name):
                self._look_ahead(Segment.named(name, spooled.stat().st_size))
            _deliver(spooled, target)
        finally:
            spooled.unlink(missing_ok=True)
        return True

    def _prefetched(self, name: str, patient: bool) -> Path | None:
        with self._lock:
            download = self._downloads.pop(name, None)
        if download is None or download.result.cancel():
            return None
        self._wait(name, download, patient)
        return download.result.result() if download.succeeded else None

    def _download_now(self, name: str, patient: bool) -> Path | None:
        if not patient and self._store_hangs():
            raise self._no_answer(name)
        download = self._start(self._request_pool, name)
        self._wait(name, download, patient)
        return download.result.result()

    def _wait(self, name: str, download: _Download, patient: bool) -> None:
        while not wait([download.result], None if patient else 0.1).done:
            if not self._store_hangs():
                if download.activity.idle_seconds() < _STALL_SECONDS:
                    continue
                self._stalled = download, time.monotonic()
            # It goes on, and serves the next request: so even a store that is always late gets WAL through.
            with self._lock:
                self._downloads[name] = download
            raise self._no_answer(name)

    def _store_hangs(self) -> bool:
        """True from a stall until that download gets through, or has failed and the pause is over."""
        if self._stalled is None:
            return False
        download, since = self._stalled
        if download.succeeded:
            return False
        return not download.result.done() or time.monotonic() - since < _FAIL_FAST_SECONDS

    def _no_answer(self, name: str) -> StoreError:
        where = self._wal.store.where
        return StoreError(f"gave up on {name}: a request to {where} had no answer for {_STALL_SECONDS} s")

    def _look_ahead(self, segment: Segment) -> None:
        names = segment.following(max(1, min(2 * self._wal.store.parallel, _SPOOL_LIMIT // segment.size)))
        with self._lock:
            for name in self._downloads.keys() - names:
                unwanted = self._downloads.pop(name).result
                if not unwanted.cancel():
                    unwanted.add_done_callback(_discard)
            for name in names:
                if name not in self._downloads:
                    self._downloads[name] = self._start(self._prefetch_pool, name)

    def _start(self, pool: ThreadPoolExecutor, name: str) -> _Download:
        activity = Activity()
        return _Download(pool.submit(self._fetch, name, activity), activity)

    def _fetch(self, name: str, activity: Activity) -> Path | None:
        path = Path(self._spool.name, uuid4().hex)
        try:
            with activity.of_this_thread():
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
