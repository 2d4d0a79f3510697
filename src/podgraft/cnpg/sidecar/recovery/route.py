"""Works out which WAL segments a recovery replays from a backup, and where the stored ones end."""

import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple, Self

from podgraft.cnpg.report import format_time
from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.cnpg.sidecar.postgres.segments import Segment, format_lsn, history_name, parse_lsn
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig

# The text of a timeline's history file, or None if the archive has none.
Histories = Callable[[int], str | None]


class RecoveryTarget(NamedTuple):
    """Where a recovery is to stop: a Cluster's `recoveryTarget`."""

    backup_id: str = ""
    time: datetime | None = None
    lsn: int | None = None
    timeline: str = "latest"
    immediate: bool = False
    # A restore point or a transaction: only replay can tell where it is.
    opaque: bool = False

    @classmethod
    def of(cls, cluster: Obj) -> Self:
        target = dig(cluster, "spec", "bootstrap", "recovery", "recoveryTarget") or {}
        timeline = str(target.get("targetTLI") or "latest")
        if not re.fullmatch(r"latest|current|[1-9][0-9]{0,8}", timeline):
            raise InputError(f"targetTLI {timeline[:80]!r} is not latest, current or a timeline's number")
        return cls(
            backup_id=str(target.get("backupID") or ""),
            time=parse_time(str(target["targetTime"])) if target.get("targetTime") else None,
            lsn=parse_lsn(str(target["targetLSN"])) if target.get("targetLSN") else None,
            timeline=timeline,
            immediate=bool(target.get("targetImmediate")),
            opaque=bool(target.get("targetName") or target.get("targetXID")),
        )

    def __str__(self) -> str:
        parts = (
            self.backup_id and f"backupID {self.backup_id[:80]!r}",
            self.time and f"targetTime {format_time(self.time)}",
            self.lsn is not None and f"targetLSN {format_lsn(self.lsn)}",
            self.timeline != "latest" and f"targetTLI {self.timeline}",
        )
        return " and ".join(part for part in parts if part) or "the end of the archive"

    def admits(self, backup: Backup) -> bool:
        """PostgreSQL cannot stop before the end of the backup that it starts from."""
        if self.backup_id and self.backup_id not in (backup.id, backup.name):
            return False
        return (self.time is None or backup.ended <= self.time) and (
            self.lsn is None or backup.end_lsn <= self.lsn
        )


def parse_time(text: str) -> datetime:
    """In UTC, which is also what a time without a zone is taken to be in."""
    bare = text.strip().upper().removesuffix("UTC").rstrip()
    try:
        time = datetime.fromisoformat(re.sub(r"\s+(?=[+-][\d:]+$)", "", bare))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"targetTime {text[:80]!r} is not a time like 2026-01-31 14:00:00+00") from None


class Route(NamedTuple):
    """A backup, and each timeline that replay follows from it with the position where that begins."""

    backup: Backup
    timelines: tuple[tuple[int, int], ...]

    @classmethod
    def on_own_timeline(cls, backup: Backup) -> Self:
        return cls(backup, ((backup.timeline, 0),))

    def segment(self, number: int) -> Segment:
        size = self.backup.segment_size
        # The segment in which a timeline begins is whole only on the new timeline.
        timeline = max(timeline for timeline, begins in self.timelines if begins // size <= number)
        return Segment(timeline, number, size)

    def spans(self) -> list[tuple[int, int, int]]:
        """Each timeline, with the number of its first segment and of the first one after it."""
        firsts = [begins // self.backup.segment_size for _, begins in self.timelines]
        timelines = [timeline for timeline, _ in self.timelines]
        return list(zip(timelines, firsts, [*firsts[1:], sys.maxsize], strict=True))


def route_from(backup: Backup, target: RecoveryTarget, histories: Histories) -> Route | None:
    """None if the timeline that PostgreSQL would follow does not pass through the backup."""
    wanted = int(target.timeline) if target.timeline.isdigit() else backup.timeline
    while target.timeline == "latest" and histories(wanted + 1) is not None:
        wanted += 1
    if wanted == backup.timeline:
        return Route.on_own_timeline(backup)
    ends = parse_history(wanted, histories(wanted) or "")
    if ends.get(backup.timeline, -1) < backup.end_lsn:
        return None
    timelines = [timeline for timeline in ends if timeline >= backup.timeline]
    begins = [0, *(ends[timeline] for timeline in timelines)]
    return Route(backup, tuple(zip([*timelines, wanted], begins, strict=True)))


def parse_history(timeline: int, text: str) -> dict[int, int]:
    """Where each ancestor of the timeline ended."""
    rows = [line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    try:
        return {int(row[0]): parse_lsn(row[1]) for row in rows}
    except (ValueError, IndexError, InputError):
        raise DamagedError(f"{history_name(timeline)} in the archive is not a timeline history") from None


class ChainEnd(NamedTuple):
    """Where replay along a route first finds no segment."""

    missing: Segment
    # The segment before it, unless that is before the backup, and when the last WAL reached was stored.
    last: Segment | None
    last_stored: datetime | None
    # The backup itself cannot become consistent.
    within_backup: bool
    # The archive holds newer WAL, which replay does not get to.
    is_gap: bool
    # The file whose absence is the cause: that segment, or the history file of the next timeline.
    missing_file: str

    @classmethod
    def in_backup(cls, missing: Segment) -> Self:
        """For a store that cannot be listed, and lacks one of the backup's own segments."""
        return cls(missing, None, None, within_backup=True, is_gap=False, missing_file=missing.name)


def follow(route: Route, stored: WalIndex, *, to_latest: bool = True) -> ChainEnd:
    """With `to_latest`, WAL of a newer timeline than the route's last counts as WAL that is not reached."""
    backup, spans = route.backup, route.spans()
    number = backup.first_segment.number
    for timeline, first, stop in spans:
        if first <= number < stop:
            number = min(stored.first_missing(timeline, number), stop)
    missing = route.segment(number)
    last = route.segment(number - 1) if number > backup.first_segment.number else None
    # Just after a promotion the new timeline's first segment is not archived, but the old one's part is.
    partials = (stored.partial_stored_at(missing._replace(timeline=timeline)) for timeline, _, _ in spans)
    last_stored = max(filter(None, (last and stored.stored_at(last), *partials)), default=None)

    own_last = backup.last_segment
    has_own_last = stored.stored_at(own_last) or stored.partial_stored_at(own_last)
    within_backup = number < own_last.number or (number == own_last.number and not has_own_last)
    final, final_first, _ = spans[-1]
    is_gap = number < final_first or stored.first_stored(final, number) is not None
    missing_file = missing.name
    if to_latest and not is_gap and max(stored.runs, default=0) > final:
        # PostgreSQL finds the latest timeline by asking for one history file after another.
        is_gap, missing_file = True, missing.name if within_backup else history_name(final + 1)
    return ChainEnd(missing, last, last_stored, within_backup, is_gap, missing_file)


def find_gap(route: Route, target: RecoveryTarget, stored: WalIndex) -> ChainEnd | None:
    """The end of the chain, if replay would come to it before the target."""
    end = follow(route, stored, to_latest=target.timeline == "latest")
    if end.within_backup:
        return end
    if target.immediate or target.opaque:
        # If replay falls short of such a target, PostgreSQL fails by itself.
        return None
    if target.lsn is not None:
        return end if target.lsn >= end.missing.number * end.missing.size else None
    # A later target is surely past the gap. An earlier one may be, and then PostgreSQL fails by itself.
    if target.time and end.last_stored and target.time <= end.last_stored:
        return None
    return end if end.is_gap else None
