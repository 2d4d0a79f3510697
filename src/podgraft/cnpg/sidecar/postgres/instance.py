"""Reads the files of the PostgreSQL instance beside the sidecar, and checks the paths that calls name."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from podgraft.cnpg.sidecar.postgres.segments import DEFAULT_SEGMENT_SIZE, WAL_FILE, checked_name, is_segment
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig

_VOLUMES = Path("/var/lib/postgresql")


class Instance(NamedTuple):
    """The data directory, and the name of the pod, which is empty outside a cluster."""

    pgdata: Path
    pod_name: str

    @classmethod
    def from_environment(cls) -> Self:
        if not os.environ.get("PGDATA"):
            raise InputError("PGDATA is not set; it must name PostgreSQL's data directory")
        return cls(Path(os.environ["PGDATA"]).absolute(), os.environ.get("POD_NAME", ""))

    @property
    def pg_wal(self) -> Path:
        return self.pgdata / "pg_wal"

    @property
    def volumes(self) -> Path:
        """The directory under which CloudNativePG mounts `data`, `wal` and `tablespaces`."""
        return self.pgdata.parents[1] if self.pgdata.match("data/pgdata") else _VOLUMES

    def is_primary(self, cluster: Obj) -> bool:
        # Outside a cluster there is no pod name, and only one instance.
        return not self.pod_name or dig(cluster, "status", "currentPrimary") == self.pod_name

    def archive_source(self, text: str) -> Path:
        path = self._in_pg_wal(text)
        checked_name(path.name)
        if path.is_symlink() or not path.is_file():
            raise InputError(f"{path} is not a regular file")
        return path

    def restore_target(self, name: str, text: str) -> Path:
        path = self._in_pg_wal(text)
        if path.is_dir() or (WAL_FILE.fullmatch(path.name) and path.name != name):
            raise InputError(f"{name} cannot be restored over {path}")
        return path

    def _in_pg_wal(self, text: str) -> Path:
        path = self.pgdata / text
        if "\0" in text or os.path.realpath(path.parent) != os.path.realpath(self.pg_wal):
            raise InputError(f"{text[:200]!r} is not a file in {self.pg_wal}")
        return path

    def queued_wal(self) -> set[str]:
        """The files that PostgreSQL has ready, and that are not archived yet."""
        with suppress(FileNotFoundError):
            marks = os.listdir(self.pg_wal / "archive_status")
            return {mark.removesuffix(".ready") for mark in marks if mark.endswith(".ready")}
        return set()

    def system_id(self) -> int | None:
        """The number that initdb gave this database, which its replicas and clones share."""
        try:
            with (self.pgdata / "global/pg_control").open("rb") as file:
                return int.from_bytes(file.read(8), sys.byteorder)
        except FileNotFoundError:
            return None

    def segment_size(self) -> int:
        segments = (path for path in self.pg_wal.iterdir() if is_segment(path.name))
        return next((path.stat().st_size for path in segments), DEFAULT_SEGMENT_SIZE)

    def major_version(self, cluster: Obj) -> str:
        version_file = self.pgdata / "PG_VERSION"
        image = dig(cluster, "status", "image") or dig(cluster, "spec", "imageName") or ""
        candidates = (
            version_file.read_text().strip() if version_file.exists() else None,
            dig(cluster, "spec", "imageCatalogRef", "major"),
            dig(cluster, "status", "pgDataImageInfo", "majorVersion"),
            *re.findall(r":(\d+)[^/:]*$", image.partition("@")[0]),
        )
        for candidate in candidates:
            if str(candidate).isdigit():
                return str(candidate)
        raise InputError("cannot tell PostgreSQL's major version, which is part of a BackupConfig's prefix")
