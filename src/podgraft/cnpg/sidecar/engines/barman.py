"""The barman engine. It runs barman-cloud's commands, and imports nothing of barman (GPL)."""

import json
import math
import re
from collections.abc import Container, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from threading import Event
from typing import Any

from msgspec.structs import replace

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.engines import programs
from podgraft.cnpg.sidecar.engines.backup_files import missing_in_barman
from podgraft.cnpg.sidecar.engines.barman_s3 import BarmanBucket
from podgraft.cnpg.sidecar.engines.interface import Occupant, WalFiles, is_stored, occupant_by_segment
from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import DamagedError, StoreError
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.postgres.segments import DEFAULT_SEGMENT_SIZE, PARTIAL, Segment, parse_lsn
from podgraft.cnpg.sidecar.recovery.catalog import Backup, Tablespace

_PROVIDERS = {"s3": "aws-s3", "azure": "azure-blob-storage", "gcs": "google-cloud-storage"}
_FIRST_SEGMENT = Segment(1, 1, DEFAULT_SEGMENT_SIZE).name
_LONGEST_START_UP = timedelta(minutes=2)
# Given for one command, these say how to reach the store and so hold for the others too.
_CONNECTION_OPTIONS = ("--addressing-style", "--aws-profile", "--profile", "--read-timeout")


def _run(
    store: Store,
    verb: str,
    options: Iterable[str] = (),
    operands: Iterable[str] = (),
    *,
    expect: Container[int] = (0,),
    cancel: Event | None = None,
) -> programs.ProgramResult:
    archive = store.archive
    command = [
        f"barman-cloud-{verb}",
        *_connection_options(store),
        *options,
        *_valued({"endpoint-url": store.endpoint, "azure-credential": archive.azure_credential}),
        # Last of the options, since it ends a list such as that of --tags.
        f"--cloud-provider={_PROVIDERS[archive.provider]}",
        store.engine_destination,
        store.server,
        *operands,
    ]
    ca_variable = "AWS_CA_BUNDLE" if archive.provider == "s3" else "REQUESTS_CA_BUNDLE"
    env = {ca_variable: store.ca_file} if store.ca_file else {}
    return programs.run(store, command, env, expect=expect, cancel=cancel)


def _connection_options(store: Store) -> list[str]:
    given = [*store.archive.wal.archive_additional_command_args, *store.archive.data.additional_command_args]
    pairs = zip(given, [*given[1:], ""], strict=False)
    joined = (f"{word}={following}" if word in _CONNECTION_OPTIONS else word for word, following in pairs)
    return [word for word in joined if word.partition("=")[0] in _CONNECTION_OPTIONS]


def _valued(options: Mapping[str, object]) -> list[str]:
    """As one word each, so that no value can be taken for an option."""
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items() if value]


def _tags(option: str, tags: Mapping[str, str]) -> list[str]:
    return [f"--{option}={key},{value}" for key, value in tags.items()]


def _listed_records(store: Store) -> list[dict[str, Any]]:
    outcome = _run(store, "backup-list", ["--format=json"])
    # barman passes over a backup that it cannot read, and then the wrong one would be chosen.
    if "Unable to open" in outcome.log:
        raise programs.failure(store, "barman-cloud-backup-list", outcome)
    return list(json.loads(outcome.output)["backups_list"])


class BarmanCommands:
    """WAL through barman's own commands, a process or two for each file."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def put(self, path: Path) -> None:
        # barman itself would overwrite.
        if is_stored(self, path):
            return
        archive = self.store.archive
        options = [
            *_valued({archive.wal.compression: bool(archive.wal.compression)}),
            *_valued({"encryption": archive.wal.encryption}),
            *_tags("tag", archive.tags),
            *_tags("history-tag", archive.history_tags),
            *archive.wal.archive_additional_command_args,
        ]
        _run(self.store, "wal-archive", options, [str(path)])

    def get(self, name: str, target: Path) -> bool:
        options = [
            *(
                word
                for word in self.store.archive.wal.restore_additional_command_args
                if word != "--no-partial"
            ),
            *_valued({"no-partial": not name.endswith(PARTIAL), "spool-dir": self.store.scratch / "barman"}),
        ]
        outcome = _run(self.store, "wal-restore", options, [name, str(target)], expect=(0, 1))
        # Python also exits with 1 when it crashes.
        if outcome.status and f"WAL file {name} for server" not in outcome.log:
            raise programs.failure(self.store, "barman-cloud-wal-restore", outcome)
        return outcome.status == 0

    def listing(self) -> None:
        return None

    def occupant(self) -> Occupant | None:
        # This comes first because it fails on a misspelt container, which the check below would create.
        if backups := _finished(self.store, _listed_records(self.store)):
            return Occupant(f"backup {backups[-1].id}", backups[-1].system_id)
        outcome = _run(self.store, "check-wal-archive", expect=(0, 1))
        if outcome.status == 0:
            return None
        if "WAL archive check failed" not in outcome.log:
            raise programs.failure(self.store, "barman-cloud-check-wal-archive", outcome)
        return occupant_by_segment(self, _FIRST_SEGMENT)._replace(evidence="WAL")


class Barman:
    """Base backups and retention through barman-cloud's commands."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._bucket = BarmanBucket.open(store)
        self.wal: WalFiles = self._bucket or BarmanCommands(store)
        # One of barman's commands takes half a second of CPU to start.
        self.catalog_poll_seconds = 30.0 if self._bucket else 120.0

    def catalog_version(self) -> str:
        if self._bucket:
            return self._bucket.catalog_version()
        return " ".join(backup.id for backup in self.backups())

    def _records(self) -> list[dict[str, Any]]:
        return list(self._bucket.backup_records()) if self._bucket else _listed_records(self._store)

    def backups(self) -> list[Backup]:
        return _finished(self._store, self._records())

    def examined(self, backup: Backup) -> Backup:
        """Of barman's commands, only a dry run of a deletion names a backup's files."""
        if backup.missing_data is not None:
            return backup
        # It fails for a backup that is marked to be kept, which must not stop a recovery from that backup.
        options = _valued({"dry-run": True, "backup-id": backup.id})
        output = _run(self._store, "backup-delete", options, expect=range(256)).output
        names = re.findall(rf"/base/{re.escape(backup.id)}/([^/'\"]+)", output)
        if "backup.info" not in names:
            return backup
        oids = (tablespace.oid for tablespace in backup.tablespaces)
        return replace(backup, missing_data=missing_in_barman(names, oids))

    def back_up(self, instance: Instance, name: str, pinned: bool, cancel: Event) -> Backup:
        data = self._store.archive.data
        options = {
            "user": self._store.env.get("PGUSER", "postgres"),
            "name": name,
            data.compression: bool(data.compression),
            "encryption": data.encryption,
            "immediate-checkpoint": data.immediate_checkpoint,
            "jobs": data.jobs,
        }
        tags = _tags("tag", self._store.archive.tags)
        self._wait_for_free_id(cancel)
        _run(self._store, "backup", [*data.additional_command_args, *_valued(options), *tags], cancel=cancel)
        for backup in self.backups():
            if backup.name == name:
                return backup
        raise StoreError(f"barman-cloud-backup ended, but {self._store.where} has no finished backup {name}")

    def _wait_for_free_id(self, cancel: Event) -> None:
        """barman names a backup after the second in which it starts, by local time, and would write over
        one of that name. A clock that was set back, or another time zone, can bring such a second again.
        """
        ids = self._bucket.backup_ids() if self._bucket else [r["backup_id"] for r in self._records()]

        def might_collide() -> bool:
            now = datetime.now()
            first, last = (f"{time:%Y%m%dT%H%M%S}" for time in (now, now + _LONGEST_START_UP))
            return any(first <= taken <= last for taken in ids)

        while might_collide():
            if cancel.wait(0.2):
                raise StoreError("the backup was cancelled before it began")

    def restore(self, backup: Backup, pgdata: Path, cancel: Event) -> None:
        options = self._store.archive.data.restore_additional_command_args
        _run(self._store, "restore", options, [backup.id, str(pgdata)], cancel=cancel)

    def expire(self, retention: Retention) -> None:
        days = math.ceil(retention.window / timedelta(days=1))
        policy = f"RECOVERY WINDOW OF {days} DAYS"
        self._delete({"retention-policy": policy, "minimum-redundancy": retention.minimum})
        # The policy leaves broken backups for ever. One older than every finished backup is not running.
        records = self._records()
        oldest = min(
            (record["backup_id"] for record in records if record.get("status") == "DONE"), default=""
        )
        for record in records:
            if record["backup_id"] < oldest:
                self._delete({"backup-id": record["backup_id"]})

    def _delete(self, options: Mapping[str, object]) -> None:
        outcome = _run(self._store, "backup-delete", _valued(options))
        # When WAL cannot be deleted, barman says so and still exits with 0.
        if "ERROR" in outcome.log:
            raise programs.failure(self._store, "barman-cloud-backup-delete", outcome)


def _finished(store: Store, records: Iterable[dict[str, Any]]) -> list[Backup]:
    try:
        backups = [_backup(record) for record in records if record.get("status") == "DONE"]
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"a backup.info in {store.where} cannot be read: {error!r}") from error
    return sorted(backups, key=lambda backup: backup.ended)


def _backup(record: dict[str, Any]) -> Backup:
    return Backup(
        id=record["backup_id"],
        name=record.get("backup_name") or "",
        began=datetime.fromisoformat(record["begin_time_iso"]),
        ended=datetime.fromisoformat(record["end_time_iso"]),
        timeline=int(record["begin_wal"][:8], 16),
        begin_lsn=parse_lsn(record["begin_xlog"]),
        end_lsn=parse_lsn(record["end_xlog"]),
        segment_size=int(record.get("xlog_segment_size") or DEFAULT_SEGMENT_SIZE),
        system_id=int(record.get("systemid") or 0) or None,
        pinned=bool(record.get("kept")),
        size=int(record.get("cluster_size") or 0) or None,
        stored_size=record.get("stored_size"),
        label=record.get("backup_label") or "",
        # A backup made of disk snapshots has no files in the store.
        missing_data="" if record.get("snapshots_info") else record.get("missing_data"),
        tablespaces=tuple(Tablespace(oid, location) for _, oid, location in record.get("tablespaces") or ()),
    )
