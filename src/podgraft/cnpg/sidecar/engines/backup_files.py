"""Says from a listing what a finished backup has lost, in either engine's layout. "" means nothing.

Both engines restore whichever parts they find, so a lost one can pass without an error.
"""

import re
from collections.abc import Iterable, Mapping

_BARMAN_PART = re.compile(r"(data|\d+)(?:_(\d+))?\.tar\b")


def missing_in_barman(names: Iterable[str], tablespace_oids: Iterable[int]) -> str:
    """barman deletes a backup's record last, so a deletion that is cut short leaves one that looks whole.

    It does not record how many parts it made, so the loss of the last of several goes unseen.
    """
    parts = {(part[1], int(part[2] or 0)) for part in map(_BARMAN_PART.match, names) if part}
    for stem in ("data", *map(str, tablespace_oids)):
        last = max((number for other, number in parts if other == stem), default=0)
        for number in range(last + 1):
            if (stem, number) not in parts:
                return f"{stem}_{number:04}.tar" if number else f"{stem}.tar"
    return ""


def missing_in_walg(sizes: Mapping[str, int], recorded_size: int) -> str:
    """`sizes` is by path in the backup's directory. WAL-G skips part numbers, but records the parts' size."""
    tars = {path: size for path, size in sizes.items() if path.startswith("tar_partitions/")}
    if not any(path.startswith("tar_partitions/pg_control.tar") for path in tars):
        return "pg_control.tar"
    lost = recorded_size - sum(tars.values())
    return f"{lost:,} bytes of tar_partitions" if lost > 0 else ""
