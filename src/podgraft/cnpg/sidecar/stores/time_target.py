"""Finds out whether a recovery to a time would get there, by reading the last WAL that it would replay.

PostgreSQL stops at the first commit after the target, and fails if the WAL ends before one. The restore hook
does not ask this, since more WAL may be archived while the backup is restored.
"""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from podgraft.cnpg.report import RecoveryReport, format_time
from podgraft.cnpg.sidecar.engines.interface import WalFiles, fetched, has_file
from podgraft.cnpg.sidecar.errors import StoreError
from podgraft.cnpg.sidecar.postgres.commits import last_commit
from podgraft.cnpg.sidecar.postgres.segments import PARTIAL
from podgraft.cnpg.sidecar.recovery.choice import BackupChoice
from podgraft.cnpg.sidecar.recovery.route import Route, follow
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity

_MOST_SEGMENTS_READ = 16


def predict_recovery(
    choice: BackupChoice, target: datetime, stored: WalIndex | None, wal: WalFiles
) -> RecoveryReport:
    """`stored` is None for a store that cannot be listed."""
    route = choice.route
    if route is None:
        return RecoveryReport(target_time=target, backup=None, reason=choice.reason)
    end = follow(route, stored) if stored else None
    names = _newest_first(route, end.missing.number if end else _search_first_missing(route, wal), wal)
    commit = _last_commit_in(names[:_MOST_SEGMENTS_READ], wal)
    if commit and commit > target:
        return RecoveryReport(target_time=target, backup=route.backup.id)
    until = (end and end.last_stored) or datetime.now(UTC)
    if commit:
        found = f"the last one that replay reaches is at {commit:%Y-%m-%dT%H:%M:%S.%fZ}"
    elif len(names) <= _MOST_SEGMENTS_READ:
        found = f"the archive holds none after backup {route.backup.id}"
    elif target > until:
        found = f"the archive holds nothing after {format_time(until)}"
    else:
        doubt = (
            f"PostgreSQL needs a commit after the target. The last {_MOST_SEGMENTS_READ} WAL segments hold "
            "none, and the older ones were not read"
        )
        return RecoveryReport(target_time=target, backup=route.backup.id, doubt=doubt)
    reason = (
        f"PostgreSQL needs a commit after the target, and {found}. "
        "Leave the target out to recover all that there is"
    )
    return RecoveryReport(target_time=target, backup=None, reason=reason)


def recovery_findings(recovery: RecoveryReport, label: str) -> Iterator[Finding]:
    subject = f"a recovery to {format_time(recovery.target_time)}"
    if recovery.backup is None:
        message = f"{subject} would fail: {recovery.reason}"
        yield Finding(Code.RECOVERY_REFUSED, Severity.ERROR, label, "", message)
    elif recovery.doubt:
        fix = "try it with `podgraft cnpg drill --target-time`"
        yield Finding(
            Code.NOT_CHECKED, Severity.WARNING, label, "", f"{subject} may fail: {recovery.doubt}", fix
        )


def _search_first_missing(route: Route, wal: WalFiles) -> int:
    """The number of the segment at which the WAL ends. The step doubles, so it may pass over a gap."""
    stored, step = route.backup.last_segment.number - 1, 1
    while has_file(wal, route.segment(stored + step).name):
        stored, step = stored + step, step * 2
    while step := step // 2:
        if has_file(wal, route.segment(stored + step).name):
            stored += step
    return stored + 1


def _newest_first(route: Route, first_missing: int, wal: WalFiles) -> list[str]:
    """The last files that replay would read: one more than are to be looked into, if there are so many."""
    oldest = max(route.backup.first_segment.number, first_missing - _MOST_SEGMENTS_READ - 1)
    names = [route.segment(number).name for number in reversed(range(oldest, first_missing))]
    missing = route.segment(first_missing)
    for timeline, _ in reversed(route.timelines) if wal.store.archive.wal.restores_partial else ():
        if has_file(wal, partial := missing._replace(timeline=timeline).name + PARTIAL):
            return [partial, *names]
    return names


def _last_commit_in(newest_first: list[str], wal: WalFiles) -> datetime | None:
    with tempfile.TemporaryDirectory(dir=wal.store.scratch) as folder:
        following = None
        for name in newest_first:
            with fetched(wal, name) as path:
                if path is None:
                    raise StoreError(f"WAL file {name} is missing from {wal.store.where}")
                if found := last_commit(path, following):
                    return found
                following = path.replace(Path(folder, "following"))
    return None
