"""Describes a finished base backup, whichever engine made it, and says which backups retention needs."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.postgres.segments import Segment


class Tablespace(NamedTuple):
    """A tablespace in a backup, and the directory that it is restored to."""

    oid: int
    location: str


class Backup(Struct, frozen=True, kw_only=True):
    """A finished base backup, as its engine recorded it."""

    id: str
    name: str = ""
    began: datetime
    ended: datetime
    timeline: int
    begin_lsn: int
    end_lsn: int
    segment_size: int
    system_id: int | None = None
    # Retention spares it, but not always the WAL that follows it.
    pinned: bool = False
    # In bytes: of the database, and of the objects in the store.
    size: int | None = None
    stored_size: int | None = None
    label: str = ""
    tablespaces: tuple[Tablespace, ...] = ()
    # What it has lost of its own files, in words. None until `Engine.examined` has looked.
    missing_data: str | None = None

    @property
    def first_segment(self) -> Segment:
        return Segment(self.timeline, self.begin_lsn // self.segment_size, self.segment_size)

    @property
    def last_segment(self) -> Segment:
        # The end position is that of the first byte which the backup does not need.
        return self.first_segment._replace(number=max(self.end_lsn - 1, self.begin_lsn) // self.segment_size)


def oldest_needed(backups: Sequence[Backup], retention: Retention, now: datetime) -> Backup | None:
    """The backup before which everything may go, or None if there is no backup that retention governs."""
    governed = [backup for backup in backups if not backup.pinned]
    # The start of the window is reached from the last backup that ended before it.
    before_window = sum(backup.ended <= now - retention.window for backup in governed)
    kept = governed[max(min(before_window - 1, len(governed) - retention.minimum), 0) :]
    # WAL goes by name, and a backup from a lagging standby ends late but begins early.
    return min(kept, key=lambda backup: backup.first_segment, default=None)
