"""Builds a restore_command that keeps a recovery from ending early if the sidecar dies.

The instance manager exits with 1 on any failure, which PostgreSQL takes for the end of the archive, and
promotes. So the sidecar leaves a note for each file that the store says it lacks, and the restore_command
turns a failure without a note into status 255. That stops PostgreSQL, and the Job starts again.
"""

import shlex
from pathlib import Path

_MANAGER = "/controller/manager wal-restore --log-destination /controller/log/postgres.json %f %p"


def _notes(scratch: Path) -> Path:
    return scratch / "absent"


def confirm_absent(scratch: Path, name: str) -> None:
    _notes(scratch).mkdir(exist_ok=True)
    (_notes(scratch) / name).touch()


def restore_config(scratch: Path) -> str:
    notes = shlex.quote(str(_notes(scratch))).replace("%", "%%")
    command = f"{_MANAGER} || {{ test -e {notes}/%f && exit 1; exit 255; }}"
    quoted = command.replace("\\", "\\\\").replace("'", "''")
    return f"recovery_target_action = promote\nrestore_command = '{quoted}'\n"
