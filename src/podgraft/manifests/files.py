"""Finding, reading and decoding input files."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import cast

from msgspec import Struct

from podgraft.kube.errors import InputError
from podgraft.manifests.errors import ManifestError, location_in
from podgraft.manifests.limits import MAX_FILE_BYTES, MIB

STDIN = "<stdin>"
BOM = "\ufeff"
_SUFFIXES = (".yaml", ".yml", ".json")
# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class ManifestFile(Struct, frozen=True):
    """A file's text, with what it takes to write it back the way it was saved."""

    name: str
    text: str
    encoding: str = "utf-8"
    bom: bool = False
    # Found by searching a directory, where files that are not manifests are to be expected.
    in_directory: bool = False

    def encode(self, text: str) -> bytes:
        return (BOM + text if self.bom else text).encode(self.encoding)


def read_files(paths: Iterable[str]) -> list[ManifestFile]:
    """Read files, directories and `-`. A file that is named twice is read once."""
    files: dict[str, ManifestFile] = {}
    for path in paths:
        in_directory = path != "-" and os.path.isdir(path)
        names = list(_search(path)) if in_directory else [path]
        if not names:
            raise InputError(f"{path}: the directory holds no .yaml, .yml or .json file")
        for name in names:
            identity = name if name == "-" else os.path.realpath(name)
            if identity not in files:
                files[identity] = read_file(name, in_directory=in_directory)
    return list(files.values())


def _search(directory: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read the directory: {error.strerror}")

    for parent, directories, names in os.walk(directory, onerror=fail):
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield os.path.join(parent, name)


def read_file(path: str, *, in_directory: bool = False, errors: str = "strict") -> ManifestFile:
    """Read one file, or standard input for `-`. `errors` is as for `bytes.decode`."""
    name = STDIN if path == "-" else path
    if path == "-" and sys.stdin is None:
        raise InputError("standard input is closed")
    try:
        if path == "-":
            data = _read(cast(BufferedIOBase, sys.stdin.buffer), name)
        else:
            with open(path, "rb") as stream:
                _check_size(os.fstat(stream.fileno()).st_size, name)
                data = _read(stream, name)
    except OSError as error:
        raise InputError(f"{name}: cannot read the file: {error.strerror}") from error
    return decode(data, name, in_directory=in_directory, errors=errors)


def _read(stream: BufferedIOBase, name: str) -> bytearray:
    data = bytearray()
    # `read` would use up a terminal's Ctrl-D, and this loop would then wait for a second one.
    while block := stream.read1(MIB):
        data += block
        _check_size(len(data), name)
    return data


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than {MAX_FILE_BYTES // MIB} MiB, which is the limit: split it")


def decode(
    data: bytes | bytearray, name: str, *, in_directory: bool = False, errors: str = "strict"
) -> ManifestFile:
    """Decode as UTF-8, or as the byte order mark says, which is kubectl's rule."""
    mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
    body = data[len(mark) :] if mark else data
    try:
        return ManifestFile(name, body.decode(encoding, errors), encoding, bool(mark), in_directory)
    except UnicodeDecodeError as error:
        good = body[: error.start].decode(encoding)
        cause = f"not valid {encoding.upper()} text: save the file as UTF-8"
        raise ManifestError(location_in(name, good, len(good)), cause) from None
