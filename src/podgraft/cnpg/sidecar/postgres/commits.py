"""Reads from a WAL segment when transactions ended. A recovery to a time stops only at such a record."""

import struct
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.cnpg.sidecar.postgres.segments import read_header

# The layouts are those of xlog_internal.h, xlogrecord.h and xact.h.
# A page begins with its flags, its address, and what is left of a record from the page before.
_PAGE = struct.Struct("=2xH4xQI4x")
_CONTINUES_RECORD = 1
# The first page's header is longer, and ends with the size of a page.
_FIRST_PAGE = struct.Struct("=8xQ20xI")
_PAGE_SIZES = tuple(1024 << shift for shift in range(7))
# A record begins with its length, its kind, and the resource manager that wrote it.
_RECORD = struct.Struct("=I12xBB6x")
_LENGTH, _TIME = struct.Struct("=I"), struct.Struct("=q")
_ALIGNMENT = 8
_TRANSACTION_MANAGER, _KIND_MASK = 1, 0x70
# Commit and abort, each also of a prepared transaction.
_ENDINGS = (0x00, 0x20, 0x30, 0x40)
# The tagged headers that can come before such a record's data, with their sizes. The last two end them.
_TAG_SIZES = {252: 5, 253: 3, 254: 5, 255: 2}
_DATA_TAGS = (254, 255)
# Enough of a record for all of these and the time.
_START_BYTES = 64
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


def last_commit(segment: Path, following: Path | None = None) -> datetime | None:
    """The latest time of a commit or a rollback. A record may run on into the `following` segment."""
    pages = chain.from_iterable(map(_pages, filter(None, (segment, following))))
    return max(filter(None, map(_ending_time, _record_starts(pages))), default=None)


def _pages(path: Path) -> Iterator[tuple[int, bytes]]:
    """For each written page: how many bytes an earlier record still has, and what follows the header."""
    if read_header(path) is None:
        raise DamagedError(f"{path.name} does not begin like a WAL segment")
    with path.open("rb") as file:
        address, size = _FIRST_PAGE.unpack(file.read(_FIRST_PAGE.size))
        if size not in _PAGE_SIZES:
            raise DamagedError(f"{path.name} claims pages of {size} bytes")
        file.seek(0)
        header_size = _FIRST_PAGE.size
        while len(page := file.read(size)) == size:
            flags, page_address, left = _PAGE.unpack_from(page)
            # PostgreSQL reuses files, so an old page may follow the last written one.
            if page_address != address:
                return
            yield left if flags & _CONTINUES_RECORD else 0, page[header_size:]
            address, header_size = address + size, _PAGE.size


def _record_starts(pages: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
    """The first bytes of each record that both begins and ends in these pages."""
    unfinished = b""
    for left, body in pages:
        # A record that is not continued was cut off by a crash.
        unfinished = (unfinished + body[:left])[:_START_BYTES] if unfinished and left else b""
        if unfinished and left <= len(body):
            yield unfinished
            unfinished = b""
        place = _aligned(left)
        while place < len(body) and (length := _LENGTH.unpack_from(body, place)[0]) >= _RECORD.size:
            start = body[place : place + min(length, _START_BYTES)]
            if place + length > len(body):
                unfinished = start
            else:
                yield start
            place += _aligned(length)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _ending_time(record: bytes) -> datetime | None:
    if len(record) < _RECORD.size:
        return None
    length, kind, manager = _RECORD.unpack_from(record)
    if manager != _TRANSACTION_MANAGER or kind & _KIND_MASK not in _ENDINGS:
        return None
    place = _RECORD.size
    while place < len(record) and (tag := record[place]) in _TAG_SIZES:
        data = place + _TAG_SIZES[tag]
        if tag in _DATA_TAGS:
            # The two lengths disagree in what only looks like a record, after the end of a partial segment.
            stated = int.from_bytes(record[place + 1 : data], sys.byteorder)
            if data + stated != length or data + _TIME.size > len(record):
                return None
            return _time(_TIME.unpack_from(record, data)[0])
        place = data
    return None


def _time(microseconds: int) -> datetime | None:
    try:
        return _EPOCH + timedelta(microseconds=microseconds)
    except OverflowError:
        return None
