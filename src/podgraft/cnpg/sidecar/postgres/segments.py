"""Parses and builds the names of PostgreSQL's WAL files, and reads and checks a segment's header."""

import re
import struct
from pathlib import Path
from typing import NamedTuple, Self

from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.kube.errors import InputError

MIB = 1 << 20
SEGMENT_SIZES = tuple(MIB << shift for shift in range(11))
DEFAULT_SEGMENT_SIZE = 16 * MIB
PARTIAL = ".partial"

_SEGMENT = re.compile(r"[0-9A-F]{24}")
WAL_FILE = re.compile(r"[0-9A-F]{24}(?:\.partial|\.[0-9A-F]{8}\.backup)?|[0-9A-F]{8}\.history")
_LSN = re.compile(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")
# The long page header: magic, flags, (timeline, address, carried-over length), system, segment size.
_HEADER = struct.Struct("=HH20xQI")
_MAGICS = range(0xD000, 0xD400)
_LONG_HEADER_FLAG = 2


class Segment(NamedTuple):
    """A WAL segment. `number` counts segments of `size` bytes from the start of WAL."""

    timeline: int
    number: int
    size: int

    @classmethod
    def named(cls, name: str, size: int) -> Self:
        # The last eight digits wrap at 4 GiB of WAL, however many segments that is.
        return cls(int(name[:8], 16), (int(name[8:16], 16) << 32) // size + int(name[16:24], 16), size)

    @property
    def name(self) -> str:
        high, low = divmod(self.number, (1 << 32) // self.size)
        return f"{self.timeline:08X}{high:08X}{low:08X}"

    def following(self, count: int) -> list[str]:
        return [self._replace(number=self.number + step).name for step in range(1, count + 1)]


class Header(NamedTuple):
    """What a segment's first page says of the database that wrote it."""

    system_id: int
    segment_size: int


def is_segment(name: str) -> bool:
    return bool(_SEGMENT.fullmatch(name))


def is_history(name: str) -> bool:
    return name.endswith(".history")


def history_name(timeline: int) -> str:
    return f"{timeline:08X}.history"


def checked_name(name: str) -> str:
    if not WAL_FILE.fullmatch(name):
        raise InputError(f"{name[:80]!r} is not the name of a WAL segment, history, label or partial file")
    return name


def parse_lsn(text: str) -> int:
    match = _LSN.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text[:80]!r} is not a WAL position like 0/3000028")
    return int(match[1], 16) << 32 | int(match[2], 16)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def read_header(path: Path) -> Header | None:
    with path.open("rb", buffering=0) as file:
        start = file.read(_HEADER.size)
    if len(start) < _HEADER.size:
        return None
    magic, flags, system_id, size = _HEADER.unpack(start)
    valid = magic in _MAGICS and flags & _LONG_HEADER_FLAG and size in SEGMENT_SIZES
    return Header(system_id, size) if valid else None


def check_whole(name: str, path: Path) -> None:
    """An uncompressed object carries no checksum, and some engines decode a cut stream without complaint."""
    size = path.stat().st_size
    if is_segment(name.removesuffix(PARTIAL)):
        header = read_header(path)
        if size not in ((header.segment_size,) if header else SEGMENT_SIZES):
            raise DamagedError(f"{name} has {size} bytes, which is not a whole WAL segment")
    elif size == 0:
        raise DamagedError(f"{name} is empty")
