"""Objects kept compressed in memory. Thousands of them as mappings would take hundreds of megabytes."""

import zlib

import msgspec

from podgraft.kube.objects import Obj


def pack(obj: Obj) -> bytes:
    """Keys keep their order, which diffs depend on."""
    return zlib.compress(msgspec.json.encode(obj), 1)


def unpack(packed: bytes) -> Obj:
    obj: Obj = msgspec.json.decode(zlib.decompress(packed))
    return obj
