"""What an inspection of one database's directory in a store found.

The sidecar makes such a report and the command line shows it. It travels between them as JSON, and the two
may be of different releases, so a new field needs a default.
"""

from datetime import UTC, datetime
from enum import StrEnum

from podgraft.cnpg.object_store import Fields
from podgraft.kube.findings import Finding


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class BackupState(StrEnum):
    """How far a recovery from a backup gets."""

    RECOVERABLE = "recoverable"  # to the newest archived WAL
    STOPS_AT_GAP = "stops-at-gap"
    AWAITS_WAL = "awaits-wal"  # its last segments are not archived yet, as is usual for a standby's
    LACKS_WAL = "lacks-wal"  # it cannot be restored at all
    LACKS_DATA = "lacks-data"  # nor can this one: only its record is left
    OTHER_TIMELINE = "other-timeline"  # the newest timeline does not descend from it
    NOT_CHECKED = "not-checked"


class BackupReport(Fields, frozen=True, kw_only=True):
    """One finished base backup. Sizes are in bytes, and None where the engine does not tell."""

    id: str
    name: str
    started: datetime
    ended: datetime
    seconds: float
    size: int | None
    stored_size: int | None
    pinned: bool
    first_wal: str
    last_wal: str
    state: BackupState
    # Those that replay passes through, beginning with the backup's own.
    timelines: tuple[int, ...]
    reaches_wal: str | None = None
    missing_wal: str | None = None


class TimelineReport(Fields, frozen=True, kw_only=True):
    """The segments stored for one timeline, and where it left its parent."""

    timeline: int
    parent: int | None
    fork_lsn: str | None
    first_wal: str | None
    last_wal: str | None
    segments: int


class RecoveryWindow(Fields, frozen=True, kw_only=True):
    """A stretch of time in which every point can be recovered."""

    start: datetime
    # When the last segment was stored, so the last commit is earlier. None if WAL cannot be listed.
    end: datetime | None
    last_wal: str | None
    # False if it ends at a gap, before the newest archived WAL.
    current: bool


class ArchivingReport(Fields, frozen=True, kw_only=True):
    """How archiving goes. Only the sidecar knows the backlog, and only the Cluster the last error."""

    last_wal: str | None = None
    last_archived: datetime | None = None
    backlog: int | None = None
    last_error: str | None = None


class RecoveryReport(Fields, frozen=True, kw_only=True):
    """The backup that a recovery to a time would start from, or the reason why there is none."""

    target_time: datetime
    backup: str | None
    reason: str = ""
    # What could not be checked, and may still make it fail.
    doubt: str = ""


class StoreReport(Fields, frozen=True, kw_only=True):
    """All that `podgraft cnpg status` and `verify` show."""

    store: str
    engine: str
    backups: tuple[BackupReport, ...] = ()
    timelines: tuple[TimelineReport, ...] = ()
    # The newest one. Those that gaps cut off from it follow, oldest first.
    window: RecoveryWindow | None = None
    earlier_windows: tuple[RecoveryWindow, ...] = ()
    archiving: ArchivingReport = ArchivingReport()
    recovery: RecoveryReport | None = None
    findings: tuple[Finding, ...] = ()
