"""Finished base backups, whichever engine made them, and the time that they cover."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.postgres.segments import Segment, format_lsn


class Tablespace(NamedTuple):
    oid: int
    location: str


class Backup(Struct, frozen=True, kw_only=True):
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
    label: str = ""
    tablespaces: tuple[Tablespace, ...] = ()

    @property
    def first_segment(self) -> Segment:
        return Segment(self.timeline, self.begin_lsn // self.segment_size, self.segment_size)

    @property
    def last_segment(self) -> Segment:
        # The end position is that of the first byte which the backup does not need.
        return self.first_segment._replace(number=max(self.end_lsn - 1, self.begin_lsn) // self.segment_size)


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def first_point(backups: Sequence[Backup]) -> datetime | None:
    """From when on every point can be recovered, rounded up so that it still can as it is printed."""
    starts = [backup for backup in backups if not backup.pinned] or backups[-1:]
    return datetime.fromtimestamp(-(-starts[0].ended.timestamp() // 1), UTC) if starts else None


def describe_window(backups: Sequence[Backup]) -> str:
    start = first_point(backups)
    if start is None:
        return "It holds no finished backup; check serverName, which defaults to this Cluster's name."
    newest = ", ".join(
        f"{backup.id} (timeline {backup.timeline}, ended {format_time(backup.ended)} "
        f"at {format_lsn(backup.end_lsn)})"
        for backup in reversed(backups[-3:])
    )
    return f"The recovery window starts at {format_time(start)}. Newest of {len(backups)} backups: {newest}."


def oldest_needed(backups: Sequence[Backup], retention: Retention, now: datetime) -> Backup | None:
    """The backup before which everything may go, or None if there is no backup that retention governs."""
    governed = [backup for backup in backups if not backup.pinned]
    # The start of the window is reached from the last backup that ended before it.
    before_window = sum(backup.ended <= now - retention.window for backup in governed)
    kept = governed[max(min(before_window - 1, len(governed) - retention.minimum), 0) :]
    # WAL goes by name, and a backup from a lagging standby ends late but begins early.
    return min(kept, key=lambda backup: backup.first_segment, default=None)
