"""The pure parts: compression, choosing a route through timelines, retention, and reading an Archive."""

import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podgraft.cnpg.archive import KeyRef, Retention, read_archive
from podgraft.cnpg.sidecar.engines.compression import CODECS, decompress
from podgraft.cnpg.sidecar.engines.store import resolve
from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.cnpg.sidecar.postgres.segments import SEGMENT_SIZES, Segment
from podgraft.cnpg.sidecar.recovery.catalog import Backup, first_point, oldest_needed
from podgraft.cnpg.sidecar.recovery.route import RecoveryTarget, find_gap, route_from
from podgraft.cnpg.sidecar.stores.sources import FileSource
from podgraft.cnpg.stores import Role
from podgraft.kube.errors import InputError
from tests.cnpg.rig.pod import archive, recovering_cluster
from tests.cnpg.rig.segments import MIB, content_of, name_of
from tests.support.commands import podgraft

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def backup(first, last=None, timeline=1, days_ago=0, pinned=False):
    ended = NOW - timedelta(days=days_ago)
    position = {"begin_lsn": first * MIB + 40, "end_lsn": (last or first) * MIB + 400, "segment_size": MIB}
    return Backup(id=str(first), began=ended, ended=ended, timeline=timeline, pinned=pinned, **position)


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("content", [content_of(1), b"1\t0/200000\treason\n" * 9], ids=["segment", "history"])
def test_a_cut_stream_never_passes_for_the_whole(name, content):
    codec, packed, plain = CODECS[name], io.BytesIO(), io.BytesIO()
    codec.compress(io.BytesIO(content), packed, codec.levels[1])
    whole = packed.getvalue()
    decompress(codec, io.BytesIO(whole), plain, "file")
    assert plain.getvalue() == content

    for length in (3, 12, len(whole) // 2, len(whole) - 5, len(whole) - 1):
        with pytest.raises(DamagedError):
            decompress(codec, io.BytesIO(whole[:length]), io.BytesIO(), "file")


@given(st.integers(0, 2**64 - 1), st.sampled_from(SEGMENT_SIZES))
def test_a_segments_name_is_that_of_its_position_at_any_size(lsn, size):
    segment = Segment(3, lsn // size, size)

    assert segment.name == f"00000003{lsn >> 32:08X}{(lsn & 0xFFFFFFFF) // size:08X}"
    assert Segment.named(segment.name, size) == segment


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-01T00:00:00Z",
        "2026-06-01 00:00:00",
        "2026-06-01 00:00:00.00000+00",
        "2026-06-01 02:00:00 +02:00",
        "2026-05-31T18:30:00-0530",
        " 2026-06-01 00:00:00 UTC\n",
    ],
)
def test_a_target_time_is_read_as_people_write_it(text):
    assert RecoveryTarget.of(recovering_cluster(targetTime=text)).time == NOW


@pytest.mark.parametrize(
    "target", [{"targetTime": "yesterday"}, {"targetLSN": "3000028"}, {"targetTLI": "0"}]
)
def test_a_malformed_target_is_named(target):
    with pytest.raises(InputError, match=next(iter(target.values()))):
        RecoveryTarget.of(recovering_cluster(**target))


# Timeline 2 left 1 in segment 5 and was abandoned. Timeline 3 left 1 in segment 8.
HISTORIES = {2: "1\t0/500100\treason\n", 3: "# comment\n\n1\t0/800100\treason\n"}


@pytest.mark.parametrize(
    ("start", "timeline", "expected"),
    [
        (backup(4), "latest", [1, 1, 1, 1, 3, 3]),
        (backup(4), "2", [1, 2, 2, 2, 2, 2]),
        (backup(4), "current", [1] * 6),
        (backup(6), "2", None),
        (backup(6, timeline=2), "latest", None),
        (backup(6, timeline=2), "1", None),
    ],
)
def test_a_route_follows_the_history_of_the_target_timeline(start, timeline, expected):
    route = route_from(start, RecoveryTarget(timeline=timeline), HISTORIES.get)

    assert (route and [route.segment(number).timeline for number in range(4, 10)]) == expected


@pytest.mark.parametrize(
    ("stored", "target", "missing"),
    [
        ([2, 3, 4], RecoveryTarget(), None),
        ([2, 4], RecoveryTarget(immediate=True), 3),
        ([2, 3, 5], RecoveryTarget(), 4),
        ([2, 3, 5], RecoveryTarget(immediate=True), None),
        ([2, 3, 5], RecoveryTarget(time=NOW), None),
        ([2, 3, 5], RecoveryTarget(time=NOW + timedelta(seconds=1)), 4),
        ([2, 3, 5], RecoveryTarget(lsn=4 * MIB - 1), None),
        ([2, 3], RecoveryTarget(lsn=4 * MIB), 4),
    ],
)
def test_a_gap_counts_only_on_the_way_to_the_target(stored, target, missing):
    route = route_from(backup(2, 3), target, {}.get)
    # Another timeline's segments are not on the way.
    listing = dict.fromkeys([*map(name_of, stored), name_of(9, timeline=7)], NOW)

    gap = find_gap(route, target, listing)

    assert (gap and gap.missing.number) == missing


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 99), st.booleans())),
    st.integers(1, 30),
    st.integers(1, 5),
)
def test_retention_keeps_the_minimum_and_a_way_to_every_promised_point(drawn, days, minimum):
    backups = [
        backup(first, days_ago=age, pinned=pinned) for age, first, pinned in sorted(drawn, reverse=True)
    ]
    governed = [each for each in backups if not each.pinned]

    oldest = oldest_needed(backups, Retention(timedelta(days=days), minimum), NOW)

    kept = [each for each in governed if each.begin_lsn >= oldest.begin_lsn]
    assert len(kept) >= min(minimum, len(governed))
    if governed:
        assert first_point(kept) <= max(NOW - timedelta(days=days), first_point(governed))
        assert all(each in kept for each in governed if each.ended > NOW - timedelta(days=days))


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (archive("s3://b", spec={"retentionPolicy": "30"}), "spec.retentionPolicy is '30'"),
        (archive("s3://b", spec={"retentionPolici": "30d"}), "did you mean retentionPolicy"),
        (archive("s3://b", wal={"compression": "zip"}), "spec.configuration.wal.compression"),
        (archive("s3://b", wal={"maxParallel": 0}), "maxParallel"),
        (archive("s3://b", spec={"engine": "wal-g"}, wal={"compression": "xz"}), "wal-g takes"),
        (archive("s3://b", serverName="pg"), "plugin parameter serverName"),
        (archive("bucket/path"), "must be s3://"),
        (archive("s3://user:hunter2@bucket"), "credentials go in a Secret"),
        (archive("s3://b", "https://user:hunter2@store.example"), "credentials go in a Secret"),
        (archive("s3://b", "store.example:9000"), "must be a URL"),
    ],
)
def test_a_bad_archive_is_named_with_its_fault(manifest, words, tmp_path):
    with pytest.raises(InputError) as caught:
        resolve(read_archive(manifest), "pg", {}, tmp_path)

    assert "Archive/store" in str(caught.value) and words in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_complaint_loses_its_credentials(tmp_path):
    selector = {"name": "azure", "key": "key"}
    manifest = archive("https://a.blob.core.windows.net/box", azureCredentials={"storageKey": selector})
    store = resolve(
        read_archive(manifest), "pg", {KeyRef("Secret", "azure", "key"): "hunter2+/=\n"}, tmp_path
    )

    said = store.explain("AuthenticationFailed for 'hunter2+/=' at /box?sig=abc&x=1\nAccountKey=def;")

    assert said == (
        "AuthenticationFailed for '***' at /box?sig=***&x=1 AccountKey=***; "
        "(the credentials come from key key of Secret azure)"
    )
    assert "hunter2" not in repr(store)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lone_archive_as_windows_saves_it_serves_a_request_with_no_cluster(encoding, tmp_path):
    text = "kind: Archive\r\nmetadata: {name: pg}\r\nspec:\r\n"
    text += "  configuration:\r\n    destinationPath: s3://b/ \r\n    wal:\r\n"
    (tmp_path / "archive.yaml").write_bytes(text.encode(encoding))
    source = FileSource(tmp_path / "archive.yaml")

    ref = source.stores({})[Role.OWN]

    assert resolve(source.read({}, ref)[0], ref.server_name, {}, tmp_path).url == "s3://b/pg"


@pytest.mark.parametrize(
    ("content", "socket", "pgdata", "words"),
    [
        ("kind: ConfigMap", "socket", "data", "holds no Archive"),
        (json.dumps(archive("s3://b")), "socket", "", "PGDATA is not set"),
        (json.dumps(archive("s3://b")), "s" * 120, "data", "cannot listen"),
        (json.dumps(archive("s3://b")), ".", "data", "cannot listen"),
    ],
    ids=["no store", "no PGDATA", "long socket", "directory as socket"],
)
def test_a_bad_start_is_an_error_and_not_a_traceback(content, socket, pgdata, words, tmp_path):
    (tmp_path / "archive.yaml").write_text(content)
    env = {"PGDATA": pgdata, "PODGRAFT_SCRATCH": tmp_path}

    done = podgraft("cnpg", "sidecar", "--archive", "archive.yaml", "--socket", socket, cwd=tmp_path, env=env)

    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
