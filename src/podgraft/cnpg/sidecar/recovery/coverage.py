"""Follows the WAL chain from every backup, to find the times that can really be recovered."""

from collections.abc import Container, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from podgraft.cnpg.report import BackupReport, BackupState, RecoveryWindow, TimelineReport, format_time
from podgraft.cnpg.sidecar.postgres.segments import Segment, format_lsn, is_history
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.route import (
    ChainEnd,
    Histories,
    RecoveryTarget,
    Route,
    follow,
    parse_history,
    route_from,
)
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity

# A standby's backup gets its last segment within archive_timeout, which is 5 minutes by default.
_WAL_OVERDUE = timedelta(minutes=30)
_USABLE = (BackupState.RECOVERABLE, BackupState.STOPS_AT_GAP, BackupState.NOT_CHECKED)


class BackupChain(NamedTuple):
    """A backup, and how far the stored WAL leads from it. `end` is None if that was not looked at."""

    route: Route
    state: BackupState
    end: ChainEnd | None = None

    def report(self) -> BackupReport:
        backup, end = self.route.backup, self.end
        return BackupReport(
            id=backup.id,
            name=backup.name,
            started=backup.began,
            ended=backup.ended,
            seconds=round((backup.ended - backup.began).total_seconds(), 1),
            size=backup.size,
            stored_size=backup.stored_size,
            pinned=backup.pinned,
            first_wal=backup.first_segment.name,
            last_wal=backup.last_segment.name,
            state=self.state,
            timelines=tuple(timeline for timeline, _ in self.route.timelines),
            reaches_wal=end.last.name if end and end.last else None,
            missing_wal=end.missing_file if end and (end.is_gap or end.within_backup) else None,
        )


def chain_from(
    backup: Backup, stored: WalIndex, histories: Histories, queued: Container[str], now: datetime
) -> BackupChain:
    """`queued` names the files that the primary has yet to archive. Their absence is no gap."""
    latest = route_from(backup, RecoveryTarget(), histories)
    route = latest or Route.on_own_timeline(backup)
    if backup.missing_data:
        return BackupChain(route, BackupState.LACKS_DATA)
    end = follow(route, stored, to_latest=latest is not None)
    if end.missing_file in queued:
        end = end._replace(is_gap=False)
    if end.within_backup:
        return incomplete_chain(route, end, now)
    if latest is None:
        return BackupChain(route, BackupState.OTHER_TIMELINE, end)
    return BackupChain(route, BackupState.STOPS_AT_GAP if end.is_gap else BackupState.RECOVERABLE, end)


def incomplete_chain(route: Route, end: ChainEnd, now: datetime) -> BackupChain:
    """That of a backup whose own WAL is not all stored."""
    is_lost = end.is_gap or now - route.backup.ended > _WAL_OVERDUE
    return BackupChain(route, BackupState.LACKS_WAL if is_lost else BackupState.AWAITS_WAL, end)


def windows(chains: Sequence[BackupChain]) -> list[RecoveryWindow]:
    """One for each unbroken stretch of WAL that has a backup, oldest first."""
    found = []
    usable = sorted((chain for chain in chains if chain.state in _USABLE), key=_end_of)
    for _, group in groupby(usable, key=_end_of):
        sharing = list(group)
        backups, end = [chain.route.backup for chain in sharing], sharing[0].end
        if end is None:
            # Unchecked, a pinned backup must be taken to have lost the WAL after it to retention.
            backups = [backup for backup in backups if not backup.pinned] or backups[-1:]
        # Rounded up, so that it is still within the window as it is printed.
        start = _next_second(min(backup.ended for backup in backups))
        found.append(
            RecoveryWindow(
                start=start,
                end=max(start, end.last_stored or start) if end else None,
                last_wal=end.last.name if end and end.last else None,
                current=not (end and end.is_gap),
            )
        )
    return found


def _end_of(chain: BackupChain) -> tuple[bool, int, int]:
    end = chain.end
    return (not end.is_gap, end.missing.number, end.missing.timeline) if end else (True, 0, 0)


def _next_second(time: datetime) -> datetime:
    return (time + timedelta(microseconds=999_999)).replace(microsecond=0)


def describe_window(chains: Sequence[BackupChain]) -> str:
    """For the message of a refused recovery."""
    if not chains:
        return "It holds no finished backup; check serverName, which defaults to this Cluster's name."
    spans = [
        f"starts at {format_time(window.start)}"
        + (f" and ends by {format_time(window.end)}" if window.end else "")
        for window in windows(chains)[-3:]
    ]
    covered = f"The recovery window {', and after a gap '.join(spans)}." if spans else "There is no window."
    newest = ", ".join(
        f"{backup.id} (timeline {backup.timeline}, ended {format_time(backup.ended)} "
        f"at {format_lsn(backup.end_lsn)})"
        for backup in (chain.route.backup for chain in reversed(chains[-3:]))
    )
    return f"{covered} Newest of {len(chains)} backups: {newest}."


def timelines(stored: WalIndex, histories: Histories) -> Iterator[TimelineReport]:
    for timeline in sorted(stored.histories | stored.runs.keys()):
        ancestors = parse_history(timeline, histories(timeline) or "")
        parent, runs = max(ancestors, default=None), stored.runs.get(timeline, [])
        yield TimelineReport(
            timeline=timeline,
            parent=parent,
            fork_lsn=None if parent is None else format_lsn(ancestors[parent]),
            first_wal=Segment(timeline, runs[0].first, stored.segment_size).name if runs else None,
            last_wal=Segment(timeline, runs[-1].stop - 1, stored.segment_size).name if runs else None,
            segments=sum(len(run.times) for run in runs),
        )


def chain_findings(
    chains: Sequence[BackupChain], label: str, url: str, *, has_wal: bool = True
) -> Iterator[Finding]:
    """A gap is an error if no backup lies after it, and otherwise a warning."""
    is_current = any(window.current for window in windows(chains))
    if not chains and not has_wal:
        fix = "check the server name and destinationPath; if they are right, take a backup"
        yield Finding(
            Code.NO_BASE_BACKUP, Severity.ERROR, label, "", f"{url} holds no backup and no WAL", fix
        )
    elif not any(chain.state in _USABLE for chain in chains):
        why = ", ".join(f"{chain.route.backup.id} {_UNUSABLE[chain.state]}" for chain in chains[-3:])
        message = (
            f"{url} holds no base backup{f' to recover from ({why})' * bool(why)}: WAL alone restores nothing"
        )
        fix = "take a backup" if chains else "take a backup; if there should be one, check serverName"
        yield Finding(Code.NO_BASE_BACKUP, Severity.ERROR, label, "", message, fix)
    for backup in (chain.route.backup for chain in chains if chain.state is BackupState.LACKS_DATA):
        message = f"backup {backup.id} cannot be restored: {url} has lost {backup.missing_data}"
        fix = "put the file back, or take a new backup and delete this one"
        yield Finding(Code.BACKUP_DAMAGED, Severity.WARNING, label, "", message, fix)
    broken: dict[str, list[BackupChain]] = {}
    for chain in chains:
        # Retention keeps a pinned backup, but not the WAL that follows it.
        is_cut = chain.state is BackupState.STOPS_AT_GAP and not (chain.route.backup.pinned and is_current)
        if chain.end and (is_cut or chain.state is BackupState.LACKS_WAL):
            broken.setdefault(chain.end.missing_file, []).append(chain)
    for name, cut in broken.items():
        severity = Severity.WARNING if is_current else Severity.ERROR
        fix = "put the file back, if you have it" + ("" if is_current else ", or take a new backup now")
        message = f"{'the history file' if is_history(name) else 'WAL segment'} {name} is missing from {url}"
        yield Finding(Code.WAL_GAP, severity, label, "", f"{message}: {_consequence(cut[-1])}", fix)


_UNUSABLE = {
    BackupState.AWAITS_WAL: "waits for its last WAL segment",
    BackupState.LACKS_WAL: "lacks its own WAL",
    BackupState.LACKS_DATA: "lacks its own files",
    BackupState.OTHER_TIMELINE: "is on an abandoned timeline",
}


def _consequence(chain: BackupChain) -> str:
    backup_id = chain.route.backup.id
    if chain.state is BackupState.LACKS_WAL:
        return f"backup {backup_id} cannot be restored"
    until = chain.end and chain.end.last_stored
    return f"recovery from backup {backup_id} stops there" + (f", by {format_time(until)}" if until else "")
