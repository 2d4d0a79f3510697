"""Which backup reaches a recovery target, and whether the WAL on the way is all there. No I/O of its own."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, Self

from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.cnpg.sidecar.postgres.segments import (
    PARTIAL,
    Segment,
    format_lsn,
    history_name,
    is_segment,
    parse_lsn,
)
from podgraft.cnpg.sidecar.recovery.catalog import Backup, format_time
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig

# The text of a timeline's history file, or None if the archive has none.
Histories = Callable[[int], str | None]


class RecoveryTarget(NamedTuple):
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
            time=_parse_time(str(target["targetTime"])) if target.get("targetTime") else None,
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


def _parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(re.sub(r"\s*UTC$|\s+(?=[+-][\d:]+$)", "", text.strip()))
    except ValueError:
        raise InputError(f"targetTime {text[:80]!r} is not a time like 2026-01-31 14:00:00+00") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class Route(NamedTuple):
    """A backup, and each timeline that replay follows from it with the position where that begins."""

    backup: Backup
    timelines: tuple[tuple[int, int], ...]

    def segment(self, number: int) -> Segment:
        size = self.backup.segment_size
        # The segment in which a timeline begins is whole only on the new timeline.
        timeline = max(timeline for timeline, begins in self.timelines if begins // size <= number)
        return Segment(timeline, number, size)


def route_from(backup: Backup, target: RecoveryTarget, histories: Histories) -> Route | None:
    """None if the timeline that PostgreSQL would follow does not pass through the backup."""
    wanted = int(target.timeline) if target.timeline.isdigit() else backup.timeline
    while target.timeline == "latest" and histories(wanted + 1) is not None:
        wanted += 1
    if wanted == backup.timeline:
        return Route(backup, ((wanted, 0),))
    ends = _parse_history(wanted, histories(wanted) or "")
    if ends.get(backup.timeline, -1) < backup.end_lsn:
        return None
    timelines = [timeline for timeline in ends if timeline >= backup.timeline]
    begins = [0, *(ends[timeline] for timeline in timelines)]
    return Route(backup, tuple(zip([*timelines, wanted], begins, strict=True)))


def _parse_history(timeline: int, text: str) -> dict[int, int]:
    """Where each ancestor of the timeline ended."""
    rows = [line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    try:
        return {int(row[0]): parse_lsn(row[1]) for row in rows}
    except (ValueError, IndexError, InputError):
        raise DamagedError(f"{history_name(timeline)} in the archive is not a timeline history") from None


class Gap(NamedTuple):
    missing: Segment
    # The backup itself cannot become consistent without it.
    within_backup: bool


def find_gap(route: Route, target: RecoveryTarget, stored: Mapping[str, datetime]) -> Gap | None:
    """The first segment that replay would need and not find."""
    backup = route.backup
    number, reached = backup.first_segment.number, None
    while time := stored.get(route.segment(number).name):
        number, reached = number + 1, time
    missing = route.segment(number)
    if number <= backup.last_segment.number:
        # Just after a promotion, the new timeline's first segment is not archived yet.
        last = backup.last_segment
        if number < last.number or not (last.name in stored or last.name + PARTIAL in stored):
            return Gap(missing, within_backup=True)
    if target.immediate or target.opaque:
        # If replay falls short of such a target, PostgreSQL fails by itself.
        return None
    if target.lsn is not None:
        return Gap(missing, False) if target.lsn >= number * missing.size else None
    # A later target is surely past the gap. An earlier one may be, and then PostgreSQL fails by itself.
    if target.time and reached and target.time <= reached:
        return None
    segments = (Segment.named(name, missing.size) for name in stored if is_segment(name))
    goes_on = any(later.number > number and later == route.segment(later.number) for later in segments)
    return Gap(missing, False) if goes_on else None
