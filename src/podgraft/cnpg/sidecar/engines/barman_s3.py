"""Reads and writes barman-cloud's layout in S3 directly, to save starting a program for each segment."""

import argparse
import ast
import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import urlencode

from podgraft.cnpg.sidecar.engines.backup_files import missing_in_barman
from podgraft.cnpg.sidecar.engines.compression import BY_SUFFIX, CODECS, Codec, decompress, default_level
from podgraft.cnpg.sidecar.engines.interface import Occupant, is_stored, occupant_by_segment
from podgraft.cnpg.sidecar.engines.s3 import Bucket, ClientOptions
from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import DamagedError, StoreError
from podgraft.cnpg.sidecar.postgres.segments import MIB, WAL_FILE, is_history, is_segment

# A compressed file past this size waits on disk.
_IN_MEMORY = 3 * MIB
_LEVEL_NAMES = ("low", "medium", "high")


def _parse_arguments(store: Store) -> argparse.Namespace | None:
    """The additional arguments of barman's WAL commands, unless one is not understood here."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--compression-level", choices=(*_LEVEL_NAMES, *map(str, range(10))))
    parser.add_argument("--sse-kms-key-id")
    parser.add_argument("--aws-profile", "--profile", "-P")
    parser.add_argument("--read-timeout", type=int, default=ClientOptions().read_timeout)
    parser.add_argument("--addressing-style", choices=("auto", "virtual", "path"))
    parser.add_argument("--no-partial", action="store_true")
    wal = store.archive.wal
    given = (*wal.archive_additional_command_args, *wal.restore_additional_command_args)
    try:
        known, unknown = parser.parse_known_args(given)
    except argparse.ArgumentError:
        return None
    return None if unknown else known


def _key(name: str) -> str:
    return f"wals/{name}" if is_history(name) else f"wals/{name[:16]}/{name}"


def _split(key: str) -> tuple[str, str]:
    """A key's WAL file name, and its compression suffix."""
    name = key.rpartition("/")[2]
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if dot + suffix in BY_SUFFIX else (name, "")


class BarmanBucket:
    """The WAL files and backup records of one database in S3."""

    def __init__(self, store: Store, arguments: argparse.Namespace) -> None:
        self.store = store
        self._arguments = arguments
        options = ClientOptions(arguments.aws_profile, arguments.read_timeout, arguments.addressing_style)
        self._bucket = Bucket(store, options)

    @classmethod
    def open(cls, store: Store) -> Self | None:
        """None where the work has to be left to barman's own commands."""
        arguments = _parse_arguments(store) if store.archive.provider == "s3" else None
        return cls(store, arguments) if arguments else None

    def put(self, path: Path) -> None:
        # The look comes first because the file may be stored under another compression's suffix.
        if self._find(path.name) is None and self._create(path):
            return
        if not is_stored(self, path):
            raise StoreError(f"{self.store.where} neither takes nor holds {path.name}")

    def _create(self, path: Path) -> bool:
        codec, headers = CODECS.get(self.store.archive.wal.compression), self._headers(path.name)
        with path.open("rb") as source, self._buffer() as packed:
            if codec is None:
                return self._bucket.create(_key(path.name), source, **headers)
            codec.compress(source, packed, self._level(codec, source))
            return self._bucket.create(_key(path.name) + codec.suffix, packed, **headers)

    def _level(self, codec: Codec, source: IO[bytes]) -> int:
        level = self._arguments.compression_level
        if level is None:
            return default_level(codec, source)
        named = dict(zip(_LEVEL_NAMES, codec.levels, strict=True))
        return named[level] if level in named else max(int(level), named["low"])

    def _headers(self, name: str) -> dict[str, str]:
        archive = self.store.archive
        headers = {
            "Tagging": urlencode((archive.history_tags if is_history(name) else None) or archive.tags),
            "ServerSideEncryption": archive.wal.encryption,
            "SSEKMSKeyId": self._arguments.sse_kms_key_id,
        }
        return {header: value for header, value in headers.items() if value}

    def get(self, name: str, target: Path) -> bool:
        key = self._find(name)
        if key is None:
            return False
        with target.open("wb") as plain, self._buffer() as packed:
            codec = BY_SUFFIX.get(_split(key)[1])
            self._bucket.read(key, packed if codec else plain)
            if codec:
                packed.seek(0)
                decompress(codec, packed, plain, f"{self.store.url}/{key}")
        return True

    def _buffer(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(self.store.scratch))

    def _find(self, name: str) -> str | None:
        # A segment's name also begins those of its partial file and backup labels.
        keys = (found.key for found in self._bucket.objects(_key(name)))
        return next((key for key in keys if _split(key)[0] == name), None)

    def listing(self) -> Iterator[tuple[str, datetime]]:
        for found in self._bucket.objects("wals/"):
            if WAL_FILE.fullmatch(name := _split(found.key)[0]):
                yield name, found.modified

    def occupant(self) -> Occupant | None:
        for directory in reversed(self._bucket.directories("wals/")):
            names = (_split(found.key)[0] for found in self._bucket.objects(directory))
            if newest := max(filter(is_segment, names), default=None):
                return occupant_by_segment(self, newest)
        return next((Occupant(name, None) for name, _ in self.listing()), None)

    def backup_ids(self) -> list[str]:
        """Those of unfinished backups too."""
        return [directory.split("/")[1] for directory in self._bucket.directories("base/")]

    def catalog_version(self) -> str:
        return repr([found for found in self._bucket.objects("base/") if ".tar" not in found.key])

    def backup_records(self) -> Iterator[dict[str, Any]]:
        """Each backup.info, as barman would list it, with `stored_size` and `missing_data`."""
        sizes: dict[str, dict[str, int]] = defaultdict(dict)
        for found in self._bucket.objects("base/"):
            backup_id, _, name = found.key.removeprefix("base/").partition("/")
            sizes[backup_id][name] = found.size
        for backup_id, files in sizes.items():
            if "backup.info" in files:
                key, content = f"base/{backup_id}/backup.info", io.BytesIO()
                self._bucket.read(key, content)
                try:
                    fields = _parse_backup_info(content.getvalue().decode())
                except (ValueError, SyntaxError) as error:
                    raise DamagedError(f"{self.store.url}/{key} cannot be read: {error}") from error
                missing = _missing_tar(fields, files)
                if missing:
                    # The backup may have finished since the listing.
                    again = self._bucket.objects(f"base/{backup_id}/")
                    missing = _missing_tar(fields, (found.key.rpartition("/")[2] for found in again))
                yield fields | {
                    "backup_id": backup_id,
                    "missing_data": missing,
                    "kept": "annotations/keep" in files,
                    "stored_size": sum(files.values()),
                }


def _missing_tar(fields: dict[str, Any], files: Iterable[str]) -> str:
    if fields.get("status") != "DONE" or "snapshots_info" in fields:
        return ""
    return missing_in_barman(files, (oid for _, oid, _ in fields["tablespaces"] or ()))


def _parse_backup_info(text: str) -> dict[str, Any]:
    pairs = (line.partition("=") for line in text.splitlines())
    fields: dict[str, Any] = {name: value for name, _, value in pairs if value != "None"}
    for name in ("backup_label", "tablespaces"):
        fields[name] = ast.literal_eval(fields.get(name, "None"))
    return fields | {f"{name}_iso": fields.get(name) for name in ("begin_time", "end_time")}
