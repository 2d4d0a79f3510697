"""Compresses and decompresses as barman-cloud does. It streams, so memory does not grow with a file."""

import bz2
import gzip
import lzma
import shutil
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import cramjam
import lz4.frame
import zstandard

from podgraft.cnpg.sidecar.errors import DamagedError

CHUNK = 1 << 18
_SAMPLES, _SAMPLE_SIZE = 4, 1 << 16
_ZSTD_HEADER = 18
_SNAPPY_DATA = (0, 1)
_SNAPPY_START = b"\xff\x06\x00\x00sNaPpY"

Stream = IO[bytes]


class Codec(NamedTuple):
    """One compression: the suffix of its objects, and how to pack and unpack a stream."""

    suffix: str
    # The levels that barman means by low, medium and high. Medium is its default.
    levels: tuple[int, int, int]
    compress: Callable[[Stream, Stream, int], None]
    decompress: Callable[[Stream, Stream], None]


def _file_codec(suffix: str, levels: tuple[int, int, int], opener: Any, level_key: str, **more: Any) -> Codec:
    def compress(source: Stream, target: Stream, level: int) -> None:
        with opener(target, "wb", **{level_key: level}, **more) as packed:
            shutil.copyfileobj(source, packed, CHUNK)

    def decompress(source: Stream, target: Stream) -> None:
        with opener(source, "rb") as packed:
            shutil.copyfileobj(packed, target, CHUNK)

    return Codec(suffix, levels, compress, decompress)


def _compress_zstd(source: Stream, target: Stream, level: int) -> None:
    compressor = zstandard.ZstdCompressor(level=level, write_checksum=True)
    compressor.copy_stream(source, target, read_size=CHUNK, write_size=CHUNK)


def default_level(codec: Codec, source: Stream) -> int:
    """barman's medium level, or zstd's lowest where samples show that it packs this file just as well.

    On text with few repeats, such as hashes and tokens, level 4 takes five times as long and gains nothing.
    """
    low, medium, _ = codec.levels
    if codec is not CODECS["zstd"]:
        return medium
    size = source.seek(0, 2)
    samples = []
    for part in range(_SAMPLES):
        source.seek(size * part // _SAMPLES)
        samples.append(source.read(_SAMPLE_SIZE))
    source.seek(0)
    sample = b"".join(samples)
    quick = len(zstandard.compress(sample, low))
    repeats_little = quick > len(sample) / 3
    return low if repeats_little and quick <= 1.02 * len(zstandard.compress(sample, medium)) else medium


def _decompress_zstd(source: Stream, target: Stream) -> None:
    zstandard.ZstdDecompressor().copy_stream(source, target, read_size=CHUNK, write_size=CHUNK)
    _check_zstd_frames(source)


def _check_zstd_frames(source: Stream) -> None:
    """The library's streams take a cut frame for a short one, so follow the block lengths to the end."""
    size, position = source.seek(0, 2), 0
    while position < size:
        source.seek(position)
        header = source.read(_ZSTD_HEADER)
        position += zstandard.frame_header_size(header)
        last = False
        while not last and position < size:
            source.seek(position)
            block = int.from_bytes(source.read(3), "little")
            last, repeats_one_byte = bool(block & 1), block >> 1 & 3 == 1
            position += 3 + (1 if repeats_one_byte else block >> 3)
        position += 4 * zstandard.get_frame_parameters(header).has_checksum
        if not last or position > size:
            raise EOFError("the last frame is cut off")


def _compress_snappy(source: Stream, target: Stream, level: int) -> None:
    compressor = cramjam.snappy.Compressor()
    while chunk := source.read(CHUNK):
        compressor.compress(chunk)
        target.write(bytes(compressor.flush()))


def _decompress_snappy(source: Stream, target: Stream) -> None:
    """A chunk at a time, since the library's own decompressor keeps all that it is given."""
    while header := source.read(4):
        length = int.from_bytes(header[1:], "little")
        body = source.read(length)
        if len(header) + len(body) < 4 + length:
            raise EOFError("the last chunk is cut off")
        if header[0] in _SNAPPY_DATA:
            target.write(bytes(cramjam.snappy.decompress(_SNAPPY_START + header + body)))


CODECS = {
    "gzip": _file_codec(".gz", (1, 6, 9), gzip.open, "compresslevel"),
    "bzip2": _file_codec(".bz2", (1, 5, 9), bz2.open, "compresslevel"),
    "xz": _file_codec(".xz", (1, 3, 5), lzma.open, "preset"),
    "lz4": _file_codec(".lz4", (0, 6, 10), lz4.frame.open, "compression_level", content_checksum=True),
    "zstd": Codec(".zst", (1, 4, 9), _compress_zstd, _decompress_zstd),
    "snappy": Codec(".snappy", (0, 0, 0), _compress_snappy, _decompress_snappy),
}
BY_SUFFIX = {codec.suffix: codec for codec in CODECS.values()}

_UNDECODABLE = (
    EOFError,
    OSError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    cramjam.DecompressionError,
)


def decompress(codec: Codec, source: Stream, target: Stream, name: str) -> None:
    try:
        codec.decompress(source, target)
    except _UNDECODABLE as error:
        # gzip and bzip2 report bad data as an OSError too, but with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        raise DamagedError(f"{name} is damaged in the archive: {error}") from error
