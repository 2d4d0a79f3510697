"""`podgraft cnpg verify` on a barman archive of 100,000 segments, beside a bare listing of it with boto3.

The store is MinIO on loopback, which shares the cores and takes most of the time: the second figure is the
command's own CPU time. The segments are empty objects, since `verify` reads only their names.
"""

import json
import os
import resource
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from bench.figure import Figure, Size, best_time, peak_memory
from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.minio import CREDENTIALS, Minio
from tests.cnpg.rig.segments import MIB, name_of
from tests.support.commands import PODGRAFT, clean_env, run

_SEGMENT_SIZE = 16 * MIB
_BACKUPS = 30


def measure(size: Size) -> list[Figure]:
    count = size.of(100_000, 3_000)
    with tempfile.TemporaryDirectory() as name, Minio(Path(name)) as minio:
        bucket, manifest = Bucket(minio), Path(name, "archive.yaml")
        _fill(bucket, Path(name, "data", bucket.name, "pre/pg/wals"), count)
        manifest.write_text(json.dumps(bucket.archive()))
        command = [PODGRAFT, "cnpg", "verify", "--archive", manifest, "--server-name=pg", "--output=json"]

        def verify() -> None:
            report = json.loads(run(command, env=CREDENTIALS, timeout=3600).stdout)
            assert report["timelines"][0]["segments"] == count
            assert [backup["state"] for backup in report["backups"]] == ["recoverable"] * _BACKUPS

        memory = peak_memory(command, clean_env(CREDENTIALS))
        before = _cpu_of_children()
        ours = best_time(verify, runs=1)
        cpu = _cpu_of_children() - before
        peer = best_time(lambda: minio.keys(bucket.name, "pre/pg/wals/"), runs=1)
    what = f"verify, {count:,} segments"
    return [
        Figure(what, ours, peer, "listing them with boto3", goal=1),
        Figure(f"{what}, CPU", cpu, 5 * max(count / 100_000, 1), "limit", goal=1),
        Figure(f"{what}, peak memory", memory, 150, "limit", "MiB", goal=1),
    ]


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _fill(bucket: Bucket, wals: Path, count: int) -> None:
    """One segment is uploaded, and the others are copies in MinIO's folder: uploads would take minutes."""
    names = [name_of(number, _SEGMENT_SIZE) for number in range(1, count + 1)]
    first, *others = (f"{name[:16]}/{name}.zst" for name in names)
    bucket.write(f"pre/pg/wals/{first}", b"")
    record = (wals / first / "xl.meta").read_bytes()
    for key in others:
        os.makedirs(wals / key)
        (wals / key / "xl.meta").write_bytes(record)
    for index in range(_BACKUPS):
        number, ended = 1 + index * count // _BACKUPS, datetime(2026, 1, 1 + index, tzinfo=UTC)
        high, low = divmod(number * _SEGMENT_SIZE + 40, 1 << 32)
        fields = {
            "status": "DONE",
            "begin_wal": names[number - 1],
            **dict.fromkeys(("begin_time", "end_time"), ended),
            **dict.fromkeys(("begin_xlog", "end_xlog"), f"{high:X}/{low:X}"),
        }
        text = "".join(f"{name}={value}\n" for name, value in fields.items())
        bucket.write(f"pre/pg/base/{ended:%Y%m%dT%H%M%S}/backup.info", text.encode())
        bucket.write(f"pre/pg/base/{ended:%Y%m%dT%H%M%S}/data.tar", b"never read")
