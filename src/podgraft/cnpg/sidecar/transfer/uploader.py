"""Uploads WAL files to a store, and starts on the segments that PostgreSQL will ask to archive next.

What was uploaded ahead is remembered in memory alone. After a restart the store is asked again, so no
file on disk can ever stand for an upload that did not happen.
"""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from podgraft.cnpg.sidecar.engines.interface import WalFiles
from podgraft.cnpg.sidecar.postgres.segments import SEGMENT_SIZES, Segment, check_whole, is_segment

FileVersion = tuple[int, int, int]


def _version(path: Path) -> FileVersion:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Uploader:
    """The uploads to one store."""

    def __init__(self, wal: WalFiles) -> None:
        self._wal = wal
        self._pool = ThreadPoolExecutor(wal.store.parallel, "upload")
        self._uploads: dict[str, Future[FileVersion]] = {}
        self._lock = threading.Lock()
        # Nothing goes ahead while the store fails or refuses: it would only leave gaps.
        self._last_succeeded = False

    def archive(self, path: Path) -> None:
        with self._lock:
            ahead = self._uploads.pop(path.name, None)
            upload = ahead or self._pool.submit(self._upload, path)
            if self._last_succeeded:
                self._look_ahead(path)
            self._last_succeeded = False
        if ahead and (ahead.exception() or ahead.result() != _version(path)):
            upload = self._pool.submit(self._upload, path)
        try:
            upload.result()
        finally:
            with self._lock:
                self._last_succeeded = upload.exception() is None
                if self._last_succeeded:
                    self._look_ahead(path)
                else:
                    self._keep_only([])

    def _look_ahead(self, path: Path) -> None:
        if not is_segment(path.name) or (size := path.stat().st_size) not in SEGMENT_SIZES:
            return
        names = Segment.named(path.name, size).following(2 * self._wal.store.parallel)
        self._keep_only(names)
        for name in names:
            # Only this mark says that PostgreSQL has finished writing a segment.
            if not (path.parent / "archive_status" / f"{name}.ready").exists():
                break
            if name not in self._uploads:
                self._uploads[name] = self._pool.submit(self._upload, path.with_name(name))

    def _keep_only(self, names: list[str]) -> None:
        for name in self._uploads.keys() - names:
            self._uploads.pop(name).cancel()

    def _upload(self, path: Path) -> FileVersion:
        version = _version(path)
        check_whole(path.name, path)
        self._wal.put(path)
        # The page cache counts against the container's memory.
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return version
