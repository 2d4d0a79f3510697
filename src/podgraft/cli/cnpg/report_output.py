"""Lays a store's report out as text, for `cnpg status` and `cnpg verify`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from podgraft.cnpg.report import BackupReport, BackupState, RecoveryWindow, StoreReport
from podgraft.kube.codes import Code


def status_lines(report: StoreReport) -> Iterator[str]:
    archiving = report.archiving
    yield ""
    yield from _window_lines(report)
    if archiving.last_wal:
        yield _field("last WAL", f"{archiving.last_wal}, stored {_time(archiving.last_archived)}")
    if archiving.backlog is None:
        yield _field("backlog", "unknown: only the primary's sidecar can tell")
    else:
        yield _field("backlog", f"{archiving.backlog:,} WAL file{'s' * (archiving.backlog != 1)}")
    if archiving.last_error or archiving.backlog is not None:
        yield _field("last error", archiving.last_error or "none")
    yield from _table(
        ("BACKUP", "ENDED (UTC)", "DURATION", "SIZE", "STORED", "TIMELINE", "STATE"),
        [
            (
                backup.id,
                _time(backup.ended),
                str(timedelta(seconds=round(backup.seconds))),
                _size(backup.size),
                _size(backup.stored_size),
                str(backup.timelines[0]),
                backup.state + ", pinned" * backup.pinned,
            )
            for backup in report.backups
        ],
    )
    yield from _table(
        ("TIMELINE", "FORKED FROM", "FIRST WAL", "LAST WAL", "SEGMENTS"),
        [
            (
                str(line.timeline),
                f"{line.parent} at {line.fork_lsn}" if line.parent else "-",
                line.first_wal or "-",
                line.last_wal or "-",
                f"{line.segments:,}",
            )
            for line in report.timelines
        ],
    )


def verify_lines(report: StoreReport) -> Iterator[str]:
    yield from _table(
        ("BACKUP", "FIRST WAL", "TIMELINES", "REPLAY"),
        [(b.id, b.first_wal, " > ".join(map(str, b.timelines)), _replay(b)) for b in report.backups],
    )
    yield ""
    yield from _window_lines(report)
    if report.timelines:
        yield _field("listed", f"{sum(line.segments for line in report.timelines):,} WAL segments")
    if recovery := report.recovery:
        outcome = f"would start from backup {recovery.backup}" if recovery.backup else "would fail"
        outcome += ", and may fail" * bool(recovery.doubt)
        yield _field("recovery", f"to {_time(recovery.target_time)} UTC {outcome}")
    if report.window:
        yield _field("not read", "what the files hold: `podgraft cnpg drill` proves that by recovering")


def _replay(backup: BackupReport) -> str:
    return {
        BackupState.RECOVERABLE: f"reaches the newest WAL, {backup.reaches_wal}",
        BackupState.STOPS_AT_GAP: f"stops after {backup.reaches_wal}: {backup.missing_wal} is missing",
        BackupState.AWAITS_WAL: f"not yet possible: {backup.missing_wal} is still to be archived",
        BackupState.LACKS_WAL: f"impossible: {backup.missing_wal} is missing",
        BackupState.LACKS_DATA: "impossible: the backup's own files are missing",
        BackupState.OTHER_TIMELINE: f"only with targetTLI {backup.timelines[0]}, which was abandoned",
        BackupState.NOT_CHECKED: "not checked: WAL cannot be listed",
    }[backup.state]


def _window_lines(report: StoreReport) -> Iterator[str]:
    if report.window is None:
        unread = any(finding.code is Code.STORE_UNREACHABLE for finding in report.findings)
        yield _field("window", "unknown" if unread else "none: nothing can be recovered")
        return
    yield _field("window", _window(report.window))
    for window in reversed(report.earlier_windows):
        yield _field("earlier", _window(window))


def _window(window: RecoveryWindow) -> str:
    if window.end is None:
        return f"from {_time(window.start)} UTC, if no WAL is missing"
    return f"{_time(window.start)} to {_time(window.end)} UTC" + ("" if window.current else ", ends at a gap")


def _field(name: str, text: str) -> str:
    return f"  {name:<12}{text}"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """After an empty line, and nothing at all without rows."""
    if rows:
        widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
        yield ""
        for row in (heading, *rows):
            yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))


def _time(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}" if time else "-"


def _size(size: int | None) -> str:
    if size is None:
        return "-"
    power = min(max((size.bit_length() - 1) // 10, 1), 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB"
