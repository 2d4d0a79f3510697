"""WAL through the sidecar, beside one barman-cloud process for each segment, as barman's plugin runs.

The segments have 16 MiB each, and are stored with zstd at each side's default level in one MinIO on loopback.
The sidecar is called for one segment after another, on a new connection each time, as PostgreSQL's commands
do. With a backlog, which is of pgbench's WAL, it uploads ahead. Without one it cannot, and that is measured
on WAL that compresses poorly too: rows of hashes.
"""

import filecmp
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.figure import Figure, Size
from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.minio import Minio
from tests.cnpg.rig.pod import Pod, running_cluster
from tests.cnpg.rig.postgres import Postgres
from tests.cnpg.rig.segments import MIB, write_ready


def measure(size: Size) -> list[Figure]:
    count = size.of(16, 4) + 1
    with tempfile.TemporaryDirectory() as name, Minio(Path(name, "minio")) as minio:
        pgbench = _segments(Path(name, "pgbench"), count, _load_pgbench)
        hashes = _segments(Path(name, "hashes"), count, _load_hashes)
        return [
            *(
                figure
                for parallel in ((1, 4) if size is Size.USUAL else (4,))
                for figure in _compare(minio, pgbench, parallel)
            ),
            *_without_backlog(minio, pgbench, "pgbench"),
            *_without_backlog(minio, hashes, "hashes"),
        ]


def _load_pgbench(postgres: Postgres, count: int) -> None:
    postgres.tool("pgbench", "--initialize", f"--scale={count * 3 // 2}", "--quiet")


def _load_hashes(postgres: Postgres, count: int) -> None:
    text = " || ".join(f"md5(n || '{part}')" for part in range(12))
    postgres.sql(f"create table hashes as select {text} from generate_series(1, {count * 40_000}) n")


def _segments(folder: Path, count: int, load: Callable[[Postgres, int], None]) -> list[Path]:
    folder.mkdir()
    postgres = Postgres(folder / "pgdata", folder)
    postgres.initdb(segment_mib=16)
    postgres.configure("wal_keep_size = 4GB")
    postgres.start()
    try:
        load(postgres, count)
    finally:
        postgres.stop()
    return sorted((postgres.pgdata / "pg_wal").glob("0*"))[:count]


def _without_backlog(minio: Minio, originals: list[Path], content: str) -> list[Figure]:
    """Each segment becomes ready only once the one before it is archived. The two sides take turns."""
    bucket, seconds = Bucket(minio), []
    with Pod([bucket.archive(wal={"compression": "zstd"})], running_cluster()) as pod:

        def barman_archive(path: Path) -> None:
            bucket.barman("wal-archive", path, options=("--zstd",), server="peer")

        for original in originals:
            segment = [write_ready(pod.pg_wal, original.name, original.read_bytes())]
            seconds.append([1 / _rate(action, segment) for action in (pod.manager.archive, barman_archive)])
    # The first opens the store.
    rates = [(len(originals) - 1) / sum(side) for side in zip(*seconds[1:], strict=True)]
    stored = [
        sum(len(bucket.read(key)) for key in bucket.find(f"/{server}/")) / MIB for server in ("pg", "peer")
    ]
    what, peer = f"WAL archive, no backlog, {content}", "barman-cloud-wal-archive"
    return [
        Figure(what, *rates, peer, "segments/s", goal=8, higher_is_better=True),
        Figure(f"{what}, stored", *stored, peer, "MiB", goal=0.98),
    ]


def _rate(action: Callable[[Path], object], segments: list[Path], workers: int = 1) -> float:
    # As PostgreSQL leaves them. Otherwise the first contender pays for writing the files out.
    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(action, segments))
    return len(segments) / (time.perf_counter() - start)


def _compare(minio: Minio, originals: list[Path], parallel: int) -> list[Figure]:
    bucket = Bucket(minio)
    with Pod(
        [bucket.archive(wal={"compression": "zstd", "maxParallel": parallel})], running_cluster()
    ) as pod:
        # The first opens the store. The others are not ready yet, so none goes ahead of the clock.
        pod.manager.archive(write_ready(pod.pg_wal, originals[0].name, originals[0].read_bytes()))
        segments = [write_ready(pod.pg_wal, path.name, path.read_bytes()) for path in originals[1:]]

        def barman_archive(path: Path) -> None:
            bucket.barman("wal-archive", path, options=("--zstd",), server="peer")

        archive = _rate(pod.manager.archive, segments), _rate(barman_archive, segments, parallel)
        for path in segments:
            path.unlink()
        ours = _rate(lambda path: pod.manager.restore_wal(path.name, path), segments)
        assert all(map(filecmp.cmp, segments, originals[1:]))
        for path in segments:
            path.unlink()
        peer = _rate(
            lambda path: bucket.barman("wal-restore", path.name, path, server="peer"), segments, parallel
        )
        memory = pod.sidecar.memory("VmRSS")
    rates = {"unit": "segments/s", "goal": 8, "higher_is_better": True}
    return [
        Figure(
            f"WAL archive, {len(segments)} segments, {parallel} at once",
            *archive,
            "barman-cloud-wal-archive",
            **rates,
        ),
        Figure(
            f"WAL restore, {len(segments)} segments, {parallel} at once",
            ours,
            peer,
            "barman-cloud-wal-restore",
            **rates,
        ),
        Figure(f"sidecar at rest after {parallel} at once", memory, 100, "limit", "MiB", goal=1),
    ]
