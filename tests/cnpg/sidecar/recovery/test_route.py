"""Reading a recovery target, following timelines, finding gaps, and what retention keeps."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podgraft.cnpg.archive import Retention
from podgraft.cnpg.sidecar.recovery.catalog import oldest_needed
from podgraft.cnpg.sidecar.recovery.route import RecoveryTarget, find_gap, route_from
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from podgraft.kube.errors import InputError
from tests.cnpg.rig.backups import NOW, backup
from tests.cnpg.rig.pod import recovering_cluster
from tests.cnpg.rig.segments import MIB, name_of


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-01t00:00:00z",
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
    "target",
    [
        {"targetTime": "yesterday"},
        {"targetTime": "9999-12-31 23:00-05"},
        {"targetLSN": "3000028"},
        {"targetTLI": "0"},
    ],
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
    route = route_from(backup(2, 3, timeline=2), target, {}.get)
    # An earlier timeline's segments are not on the way.
    names = [*(name_of(number, timeline=2) for number in stored), name_of(9)]

    gap = find_gap(route, target, WalIndex(((name, NOW) for name in names), MIB))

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
        assert kept[0].ended <= max(NOW - timedelta(days=days), governed[0].ended)
        assert all(each in kept for each in governed if each.ended > NOW - timedelta(days=days))
