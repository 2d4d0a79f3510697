"""Reads a store's backups and lists its WAL, and reports what can be recovered from them.

It goes by names, sizes and times. WAL is downloaded only for a target time, or if it cannot be listed.
"""

import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta

from podgraft.cnpg.report import ArchivingReport, BackupState, StoreReport
from podgraft.cnpg.sidecar.engines.interface import Engine, history_reader, missing_end
from podgraft.cnpg.sidecar.engines.store import MAX_PARALLEL
from podgraft.cnpg.sidecar.errors import DamagedError, StoreError
from podgraft.cnpg.sidecar.postgres.segments import MIB, is_history
from podgraft.cnpg.sidecar.recovery import coverage
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.choice import BackupChoice, choose_backup
from podgraft.cnpg.sidecar.recovery.coverage import BackupChain
from podgraft.cnpg.sidecar.recovery.route import ChainEnd, RecoveryTarget, Route, find_gap, route_from
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from podgraft.cnpg.sidecar.stores.time_target import predict_recovery, recovery_findings
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity

# Uploads finish out of order, so the archive of a running database has gaps that close by themselves.
_SETTLE_SECONDS = 2
_MAY_BE_UPLOADING = timedelta(minutes=10)
_NOT_LISTED = (
    "barman's commands, which serve Azure, GCS and unusual arguments, cannot list WAL. Only the oldest and "
    "newest backups' files and first and last segments were looked for, so a gap would go unseen"
)


class StoreContents:
    """One look at a store: its backups, its WAL, and the chain from each backup.

    `queued` names the files that the primary had yet to archive just before.
    """

    def __init__(self, engine: Engine, queued: Collection[str] = ()) -> None:
        self._engine, self._queued = engine, queued
        self._read_history = history_reader(engine.wal)
        self._missing_ends: dict[str, ChainEnd | None] = {}
        self._examined: set[str] = set()
        self.backups = engine.backups()
        # None if the store cannot be listed.
        self.stored = self._index(engine.wal.listing())
        if self.stored and self.backups and (newest := _newest_after_fresh_gap(self.stored)):
            time.sleep(_SETTLE_SECONDS)
            # Without what has come since, among which there may be new gaps of that kind.
            files = engine.wal.listing() or ()
            self.stored = self._index(file for file in files if file[0][:24] <= newest or is_history(file[0]))

    def history(self, timeline: int) -> str | None:
        is_absent = self.stored is not None and timeline not in self.stored.histories
        return None if is_absent else self._read_history(timeline)

    def choose(self, target: RecoveryTarget, *, allow_gap: bool = False) -> BackupChoice:
        def gap_on(route: Route) -> ChainEnd | None:
            return find_gap(route, target, self.stored) if self.stored else self._missing_end(route.backup)

        while True:
            choice = choose_backup(self.backups, target, self.history, gap_on, allow_gap=allow_gap)
            if choice.route is None or not self._lacks_data(choice.route.backup):
                return choice

    def chains(self) -> list[BackupChain]:
        now, stored = datetime.now(UTC), self.stored
        if stored is not None:
            return [
                coverage.chain_from(each, stored, self.history, self._queued, now) for each in self.backups
            ]
        # Each look costs a process and a download, so it is spent on the two ends of the window.
        for order in (self.backups[:], self.backups[::-1]):
            for backup in order:
                if self._missing_end(backup) is None and not self._lacks_data(backup) and not backup.pinned:
                    break
        return [self._unlisted_chain(backup, now) for backup in self.backups]

    def _index(self, files: Iterable[tuple[str, datetime]] | None) -> WalIndex | None:
        # With no backup to tell the size, the smallest one will do: it alone keeps all names apart.
        size = self.backups[-1].segment_size if self.backups else MIB
        return None if files is None else WalIndex(files, size)

    def _unlisted_chain(self, backup: Backup, now: datetime) -> BackupChain:
        route = route_from(backup, RecoveryTarget(), self.history)
        if backup.missing_data:
            return BackupChain(route or Route.on_own_timeline(backup), BackupState.LACKS_DATA)
        if end := self._missing_ends.get(backup.id):
            return coverage.incomplete_chain(route or Route.on_own_timeline(backup), end, now)
        state = BackupState.NOT_CHECKED if route else BackupState.OTHER_TIMELINE
        return BackupChain(route or Route.on_own_timeline(backup), state)

    def _lacks_data(self, backup: Backup) -> bool:
        """Has the engine look, once, and keeps the answer in `backups`."""
        place = [each.id for each in self.backups].index(backup.id)
        if backup.id not in self._examined:
            self._examined.add(backup.id)
            self.backups[place] = self._engine.examined(backup)
        return bool(self.backups[place].missing_data)

    def _missing_end(self, backup: Backup) -> ChainEnd | None:
        if backup.id not in self._missing_ends:
            missing = missing_end(self._engine.wal, backup)
            self._missing_ends[backup.id] = ChainEnd.in_backup(missing) if missing else None
        return self._missing_ends[backup.id]


def _newest_after_fresh_gap(stored: WalIndex) -> str | None:
    """The newest segment's name, if shortly before it there may be a gap that an upload is about to fill."""
    newest = stored.newest()
    stored_at = newest and stored.stored_at(newest)
    if not (newest and stored_at) or datetime.now(UTC) - stored_at > _MAY_BE_UPLOADING:
        return None
    runs = stored.runs[newest.timeline]
    follows_other_wal = len(runs) > 1 or len(stored.runs) > 1
    return newest.name if follows_other_wal and len(runs[-1].times) <= 2 * MAX_PARALLEL else None


def inspect_store(
    engine: Engine, queued: Collection[str] | None = None, target_time: datetime | None = None
) -> StoreReport:
    """A store that fails gives a finding, not an exception. `queued` is None away from the database's pod."""
    store = engine.wal.store
    try:
        return _report(engine, StoreContents(engine, queued or ()), queued, target_time)
    except (StoreError, DamagedError) as error:
        return StoreReport(
            store=store.url,
            engine=store.archive.engine,
            archiving=ArchivingReport(backlog=None if queued is None else len(queued)),
            findings=(unreachable(store.archive.label, error),),
        )


def unreachable(label: str, error: Exception) -> Finding:
    fix = "check the store's endpoint, bucket and credentials"
    return Finding(Code.STORE_UNREACHABLE, Severity.ERROR, label, "", str(error), fix)


def _report(
    engine: Engine, contents: StoreContents, queued: Collection[str] | None, target_time: datetime | None
) -> StoreReport:
    store, stored = engine.wal.store, contents.stored
    # First, since it may find damage in a backup that would not be looked at otherwise.
    choice = contents.choose(RecoveryTarget(time=target_time)) if target_time else None
    label, chains = store.archive.label, contents.chains()
    windows, has_wal = coverage.windows(chains), stored is None or bool(stored.runs)
    findings = list(coverage.chain_findings(chains, label, store.url, has_wal=has_wal))
    if stored is None:
        fix = "`podgraft cnpg drill` proves the chain by replaying it"
        findings.append(Finding(Code.NOT_CHECKED, Severity.NOTE, label, "", _NOT_LISTED, fix))
    recovery = None
    if choice and target_time:
        recovery = predict_recovery(choice, target_time, stored, engine.wal)
        findings += recovery_findings(recovery, label)
    newest = stored.newest() if stored else None
    return StoreReport(
        store=store.url,
        engine=store.archive.engine,
        backups=tuple(chain.report() for chain in chains),
        timelines=tuple(coverage.timelines(stored, contents.history)) if stored else (),
        window=windows[-1] if windows else None,
        earlier_windows=tuple(windows[:-1]),
        archiving=ArchivingReport(
            last_wal=newest.name if newest else None,
            last_archived=stored.stored_at(newest) if stored and newest else None,
            backlog=None if queued is None else len(queued),
        ),
        recovery=recovery,
        findings=tuple(findings),
    )
