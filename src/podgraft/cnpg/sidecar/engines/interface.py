"""The interface that the barman and WAL-G engines both implement, and helpers that need only that."""

import filecmp
import functools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import NamedTuple, Protocol

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import RefusedError
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.postgres.segments import PARTIAL, Segment, check_whole, history_name, read_header
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.route import Histories


class Occupant(NamedTuple):
    """What was found in an archive that is not empty, and the id of the database that wrote it, if known."""

    evidence: str
    system_id: int | None


class WalFiles(Protocol):
    """The WAL files in one store."""

    store: Store

    def put(self, path: Path) -> None:
        """Return once the file is stored, and never replace other content."""

    def get(self, name: str, target: Path) -> bool:
        """Write a new file. False only if the store itself says that it has no such file."""

    def listing(self) -> Iterator[tuple[str, datetime]] | None:
        """Each file, and when it was stored. None if the engine cannot list."""

    def occupant(self) -> Occupant | None:
        """None if no WAL is stored."""


class Engine(Protocol):
    """Base backups and retention in one store, and the WAL files that go with them."""

    wal: WalFiles
    # How often `catalog_version` may be asked for, in view of its cost.
    catalog_poll_seconds: float

    def catalog_version(self) -> str:
        """Text that changes whenever a backup finishes or is deleted."""

    def backups(self) -> list[Backup]:
        """The finished ones, oldest first."""

    def examined(self, backup: Backup) -> Backup:
        """With `missing_data` filled in, if the engine can tell. For some, each look costs a process."""

    def back_up(self, instance: Instance, name: str, pinned: bool, cancel: Event) -> Backup: ...

    def restore(self, backup: Backup, pgdata: Path, cancel: Event) -> None: ...

    def expire(self, retention: Retention) -> None:
        """Delete the backups and WAL that `retention` does not need."""


@contextmanager
def fetched(wal: WalFiles, name: str) -> Iterator[Path | None]:
    """A stored file, checked and in a temporary place."""
    with tempfile.TemporaryDirectory(dir=wal.store.scratch) as folder:
        path = Path(folder, name)
        found = wal.get(name, path)
        if found:
            check_whole(name, path)
        yield path if found else None


def is_stored(wal: WalFiles, path: Path) -> bool:
    """Whether this very content is stored. Other content under its name is refused."""
    with fetched(wal, path.name) as stored:
        if stored and not filecmp.cmp(stored, path, shallow=False):
            raise RefusedError(
                f"{wal.store.where} already holds another {path.name}, which is not overwritten. "
                "Does a second Cluster archive there? Give each its own serverName."
            )
    return stored is not None


def history_reader(wal: WalFiles) -> Histories:
    """Reads each history file once."""

    @functools.cache
    def read(timeline: int) -> str | None:
        with fetched(wal, history_name(timeline)) as path:
            return path.read_text(errors="replace") if path else None

    return read


def has_file(wal: WalFiles, name: str) -> bool:
    with fetched(wal, name) as path:
        return path is not None


def missing_end(wal: WalFiles, backup: Backup) -> Segment | None:
    """The backup's first or last segment, if the archive lacks it."""
    ends = sorted({backup.first_segment, backup.last_segment})
    lacking = (end for end in ends if not (has_file(wal, end.name) or has_file(wal, end.name + PARTIAL)))
    return next(lacking, None)


def occupant_by_segment(wal: WalFiles, name: str) -> Occupant:
    with fetched(wal, name) as path:
        header = read_header(path) if path else None
    return Occupant(f"WAL up to {name}", header.system_id if header else None)
