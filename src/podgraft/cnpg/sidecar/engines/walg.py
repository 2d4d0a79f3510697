"""The WAL-G engine: everything goes through the `wal-g` program."""

import json
import re
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any

from msgspec.structs import replace

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.engines import programs, walg_settings
from podgraft.cnpg.sidecar.engines.backup_files import missing_in_walg
from podgraft.cnpg.sidecar.engines.interface import Occupant, WalFiles, occupant_by_segment
from podgraft.cnpg.sidecar.engines.store import Store, saved
from podgraft.cnpg.sidecar.errors import RefusedError, StoreError
from podgraft.cnpg.sidecar.postgres.backup_start import earliest_backup_start
from podgraft.cnpg.sidecar.postgres.instance import Instance
from podgraft.cnpg.sidecar.postgres.segments import (
    DEFAULT_SEGMENT_SIZE,
    MIB,
    SEGMENT_SIZES,
    WAL_FILE,
    Segment,
    is_segment,
)
from podgraft.cnpg.sidecar.recovery.catalog import Backup, Tablespace, oldest_needed
from podgraft.kube.objects import dig

_ABSENT = 74
# The sidecar uploads ahead and prefetches for both engines, so wal-g must not as well.
_ONE_FILE = {
    "WALG_UPLOAD_CONCURRENCY": "1",
    "WALG_DOWNLOAD_CONCURRENCY": "1",
    "TOTAL_BG_UPLOADED_LIMIT": "1",
    "WALG_PREVENT_WAL_OVERWRITE": "true",
}
# Its default retries for many minutes, where a standby would rather stream. The callers retry.
_FEW_RETRIES = {"WALG_S3_MAX_RETRIES": "2"}
# A row of `st ls`: obj, size, date, time, offset, zone, name.
_LISTED = re.compile(r"obj +(\d+) +(\S+ [\d:.]+) ([+-]\d{4}) \S+ +(\S+)")
_BACKUP_START = re.compile(r"\bbase_([0-9A-F]{24})")
_FILE_LIST = "files_metadata.json"
_SUFFIXES = {"lz4": "lz4", "zstd": "zst", "brotli": "br", "lzma": "lzma"}


def _run(
    store: Store,
    *arguments: str,
    expect: Container[int] = (0,),
    cancel: Event | None = None,
    env: Mapping[str, str | None] | None = None,
) -> programs.ProgramResult:
    """An empty value in `env` leaves the user's own variable in force, and None removes it."""
    settings = {
        "PGUSER": store.env.get("PGUSER", "postgres"),
        "HOME": str(store.scratch),
        **walg_settings.location(store),
        **walg_settings.encryption(store),
        # Only a backup or a restore can be cancelled, and those are worth waiting for.
        **({} if cancel else _FEW_RETRIES),
        **(env or {}),
    }
    # Without a file it looks for the user's home, and stops if /etc/passwd lacks the pod's user.
    command = ["wal-g", f"--config={saved('{}', store.scratch, '.json')}", *arguments]
    variables = {name: value for name, value in settings.items() if value != ""}
    return programs.run(store, command, variables, expect=expect, cancel=cancel)


def _listed(store: Store, *arguments: str) -> Iterator[tuple[str, int, datetime]]:
    """Each object's name and size, and when it was stored."""
    for line in _run(store, "st", "ls", *arguments).output.splitlines():
        if row := _LISTED.match(line):
            yield row[4], int(row[1]), datetime.fromisoformat(row[2] + row[3])
        elif line.startswith("obj"):
            # Or a full archive would pass for an empty one.
            raise StoreError(f"this version of wal-g lists {store.where} in an unknown form: {line}")


class WalgFiles:
    """WAL files through `wal-g`, one process for each."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._has_content = False

    def put(self, path: Path) -> None:
        wal = self.store.archive.wal
        key, arguments = walg_settings.split_kms_key(wal.archive_additional_command_args)
        env = {
            **_ONE_FILE,
            **walg_settings.encryption(self.store, wal.encryption, key),
            "WALG_COMPRESSION_METHOD": wal.compression,
        }
        outcome = _run(self.store, "wal-push", *arguments, str(path), expect=(0, 1), env=env)
        if outcome.status:
            error = programs.failure(self.store, "wal-g", outcome)
            raise RefusedError(str(error)) if "already archived" in outcome.log else error

    def get(self, name: str, target: Path) -> bool:
        if self._fetch(name, target):
            return True
        # wal-g takes any 404 for an absent file, also that of a wrong bucket or of a proxy in an outage.
        # A listing fails on the first, and comes back empty on the second.
        rows = _run(self.store, "st", "ls").output.splitlines()
        if any(row.startswith("dir") for row in rows):
            self._has_content = True
            return self._fetch(name, target)
        if self._has_content:
            raise StoreError(f"{self.store.where} held files before, and now lists none")
        return False

    def _fetch(self, name: str, target: Path) -> bool:
        command = ("wal-fetch", *self.store.archive.wal.restore_additional_command_args, name, str(target))
        found = _run(self.store, *command, expect=(0, _ABSENT), env=_ONE_FILE).status == 0
        self._has_content |= found
        return found

    def listing(self) -> Iterator[tuple[str, datetime]]:
        for key, _, stored in _listed(self.store, "wal_005/"):
            if name := WAL_FILE.match(key):
                yield name[0], stored

    def occupant(self) -> Occupant | None:
        names = [name for name, _ in self.listing()]
        if newest := max(filter(is_segment, names), default=None):
            return occupant_by_segment(self, newest)
        return Occupant(min(names), None) if names else None


class Walg:
    """Base backups and retention through `wal-g`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.wal: WalFiles = WalgFiles(store)
        self.catalog_poll_seconds = 30.0

    def backups(self) -> list[Backup]:
        output = _run(self._store, "backup-list", "--detail", "--json").output
        backups = sorted(map(_backup, json.loads(output.strip() or "[]") or ()), key=lambda each: each.ended)
        sizes: dict[str, dict[str, int]] = defaultdict(dict)
        for key, size, _ in _listed(self._store, "--recursive", "basebackups_005/") if backups else ():
            backup_id, _, path = key.partition("/")
            sizes[backup_id][path] = size
        missing: dict[str, str] = {}
        for backup in backups:
            own = self._missing_data(backup, sizes[backup.id])
            missing[backup.id] = own or _missing_base(backup, missing)
        return [replace(backup, missing_data=missing[backup.id]) for backup in backups]

    def _missing_data(self, backup: Backup, sizes: Mapping[str, int]) -> str:
        missing = missing_in_walg(sizes, backup.stored_size or 0)
        if missing or _FILE_LIST in sizes:
            return missing
        key = f"basebackups_005/{backup.id}_backup_stop_sentinel.json"
        sentinel = json.loads(_run(self._store, "st", "cat", key).output)
        is_needed = sentinel.get("Version", 0) >= 2 and not sentinel.get("FilesMetadataDisabled")
        return _FILE_LIST if is_needed else ""

    def examined(self, backup: Backup) -> Backup:
        return backup

    def back_up(self, instance: Instance, name: str, pinned: bool, cancel: Event) -> Backup:
        data, size = self._store.archive.data, instance.segment_size()
        self._refuse_taken_name(earliest_backup_start(self._store.env, size))
        key, arguments = walg_settings.split_kms_key(data.additional_command_args)
        _run(
            self._store,
            "backup-push",
            *arguments,
            *(["--permanent"] if pinned else []),
            f"--add-user-data={json.dumps({'name': name})}",
            str(instance.pgdata),
            cancel=cancel,
            env={
                **walg_settings.encryption(self._store, data.encryption, key),
                "WALG_COMPRESSION_METHOD": data.compression,
                "WALG_UPLOAD_DISK_CONCURRENCY": str(data.jobs or ""),
                "WALG_PG_WAL_SIZE": str(size // MIB),
            },
        )
        for backup in self.backups():
            if backup.name == name:
                links = (link for link in (instance.pgdata / "pg_tblspc").iterdir() if link.is_symlink())
                tablespaces = tuple(Tablespace(int(link.name), str(link.readlink())) for link in links)
                label = self._label(backup)
                return replace(backup, segment_size=size, label=label, tablespaces=tablespaces)
        raise StoreError(f"wal-g backup-push ended, but {self._store.where} has no finished backup {name}")

    def _refuse_taken_name(self, start: Segment) -> None:
        """wal-g names a backup after the segment in which it starts, and writes over one of that name.

        Unfinished backups count too, and so do later ones: a standby may replay up to them meanwhile.
        """
        stored = _BACKUP_START.findall(self.catalog_version())
        if taken := [name for name in stored if name[:8] == start.name[:8] and name >= start.name]:
            raise RefusedError(
                f"this backup could overwrite base_{min(taken)} in {self._store.where}, so it is not taken. "
                "WAL-G names a backup after the WAL segment of its checkpoint, and this instance has no "
                "checkpoint in a later one yet. Set target: primary in the Backup or ScheduledBackup, "
                "or try again once the primary has written more WAL and made a checkpoint."
            )

    def catalog_version(self) -> str:
        listed = _run(self._store, "st", "ls", "basebackups_005/").output
        return "\n".join(sorted(listed.splitlines()))

    def _label(self, backup: Backup) -> str:
        """The label is only for show, so a backup that is safely stored does not fail for want of it."""
        method = self._store.archive.data.compression or self._store.env.get("WALG_COMPRESSION_METHOD", "lz4")
        key = f"basebackups_005/{backup.id}/tar_partitions/backup_label.tar.{_SUFFIXES.get(method)}"
        with tempfile.TemporaryDirectory(dir=self._store.scratch) as folder:
            try:
                _run(self._store, "st", "get", key, f"{folder}/label.tar")
                with tarfile.open(f"{folder}/label.tar") as archive:
                    member = archive.extractfile("backup_label")
                    return member.read().decode() if member else ""
            except (StoreError, tarfile.TarError, KeyError):
                return ""

    def restore(self, backup: Backup, pgdata: Path, cancel: Event) -> None:
        extra = self._store.archive.data.restore_additional_command_args
        _run(self._store, "backup-fetch", "--turbo", *extra, str(pgdata), backup.id, cancel=cancel)

    def expire(self, retention: Retention) -> None:
        if oldest := oldest_needed(self.backups(), retention, datetime.now(UTC)):
            # FIND_FULL steps back from a delta to the full backup under it.
            command = ("delete", "before", "FIND_FULL", oldest.id, "--confirm")
            _run(self._store, *command, env={"WALG_PG_WAL_SIZE": str(oldest.segment_size // MIB)})


def _missing_base(backup: Backup, earlier: Mapping[str, str]) -> str:
    """`earlier` says what each older backup has lost. A delta's name ends with its base's first segment."""
    start = backup.id.partition("_D_")[2]
    is_whole = any(name.startswith(f"base_{start}") and not lost for name, lost in earlier.items())
    return f"all or part of base_{start}, on which this delta builds" if start and not is_whole else ""


def _backup(record: dict[str, Any]) -> Backup:
    first, begin = record["wal_file_name"], record["start_lsn"]
    # WAL-G does not record the segment size, but only one fits both the first segment and its position.
    sizes = (DEFAULT_SEGMENT_SIZE, *SEGMENT_SIZES)
    fitting = (size for size in sizes if Segment.named(first, size).number == begin // size)
    return Backup(
        id=record["backup_name"],
        name=str(dig(record, "user_data", "name") or ""),
        began=datetime.fromisoformat(record["start_time"]),
        ended=datetime.fromisoformat(record["finish_time"]),
        timeline=int(first[:8], 16),
        begin_lsn=begin,
        end_lsn=record["finish_lsn"],
        segment_size=next(fitting, DEFAULT_SEGMENT_SIZE),
        system_id=record.get("system_identifier"),
        pinned=bool(record.get("is_permanent")),
        size=record.get("uncompressed_size") or None,
        stored_size=record.get("compressed_size") or None,
    )
