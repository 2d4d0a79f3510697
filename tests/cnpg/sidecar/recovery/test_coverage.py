"""Which times can be recovered, from made-up listings. Segment N is stored N minutes after NOW."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from podgraft.cnpg.sidecar.postgres.segments import Segment
from podgraft.cnpg.sidecar.recovery import coverage
from podgraft.cnpg.sidecar.recovery.route import Route, follow
from podgraft.cnpg.sidecar.recovery.wal_index import WalIndex
from tests.cnpg.rig.backups import NOW, backup
from tests.cnpg.rig.segments import MIB, name_of

# Timeline 2 leaves timeline 1 in segment 5.
HISTORY = "1\t0/500100\treason\n"


def minute(number):
    return NOW + timedelta(minutes=number)


def at(number, **fields):
    return replace(backup(number, **fields), ended=minute(number))


def covered(backups, segments, second=(), history=True, queued=(), now=NOW):
    """The state of each backup, the windows in minutes, and the findings."""
    files = [(name_of(n, timeline=line), minute(n)) for line, ns in ((1, segments), (2, second)) for n in ns]
    histories = {2: HISTORY} if second and history else {}
    stored = WalIndex(files, MIB)
    chains = [coverage.chain_from(each, stored, histories.get, queued, now) for each in backups]
    windows = [(w.start.minute, w.end.minute, w.current) for w in coverage.windows(chains)]
    findings = [(f.code, f.severity) for f in coverage.chain_findings(chains, "Archive/a", "s3://b/pg")]
    return [chain.state for chain in chains], windows, findings


GAP, NO_BACKUP = ("wal-gap", "error"), ("no-base-backup", "error")
OLD_GAP = ("wal-gap", "warning")


@pytest.mark.parametrize(
    ("given_", "states", "windows", "findings"),
    [
        (([at(2), at(4)], range(1, 8)), ["recoverable"] * 2, [(2, 7, True)], []),
        (([], range(1, 8)), [], [], [NO_BACKUP]),
        (([at(2)], [2, 3, 6]), ["stops-at-gap"], [(2, 3, False)], [GAP]),
        (
            ([at(2), at(6)], [2, 3, 6, 7]),
            ["stops-at-gap", "recoverable"],
            [(2, 3, False), (6, 7, True)],
            [OLD_GAP],
        ),
        (([at(2), at(4)], [3, 4]), ["lacks-wal", "recoverable"], [(4, 4, True)], [OLD_GAP]),
        (
            ([at(2, pinned=True), at(6)], [2, 6]),
            ["stops-at-gap", "recoverable"],
            [(2, 2, False), (6, 6, True)],
            [],
        ),
        (([at(2), at(4)], [2, 3]), ["recoverable", "awaits-wal"], [(2, 3, True)], []),
        (([at(4)], [2, 3]), ["awaits-wal"], [], [NO_BACKUP]),
        (([at(2), at(7)], range(1, 9), [5, 6]), ["recoverable", "other-timeline"], [(2, 6, True)], []),
        (([at(2)], [2, 3], [5, 6]), ["stops-at-gap"], [(2, 3, False)], [GAP]),
        (([at(2)], range(1, 9), [6]), ["stops-at-gap"], [(2, 4, False)], [GAP]),
        (([at(2)], [2, 3, 4], [5, 6], False), ["stops-at-gap"], [(2, 4, False)], [GAP]),
    ],
    ids=[
        "whole",
        "no backup",
        "gap after the newest backup",
        "gap between backups",
        "a backup's own WAL lost",
        "pinned, with later WAL expired",
        "a standby's backup",
        "only a standby's backup",
        "abandoned timeline",
        "gap before a fork",
        "first segment of a timeline lost",
        "history file lost",
    ],
)
def test_the_window_is_what_replay_reaches(given_, states, windows, findings):
    assert covered(*given_) == (states, windows, findings)


def test_a_segment_that_is_still_queued_is_no_gap():
    assert covered([at(2)], [2, 3, 5], queued=[name_of(4)]) == (["recoverable"], [(2, 3, True)], [])


def test_a_backup_whose_wal_never_came_is_reported():
    assert covered([at(2), at(4)], [2, 3], now=minute(60))[::2] == (["recoverable", "lacks-wal"], [OLD_GAP])


@given(st.lists(st.integers(4090, 4100)), st.integers(4090, 4100))
def test_the_index_agrees_with_a_walk_over_a_listing_in_any_order(numbers, first):
    stored = WalIndex(((name_of(number), minute(number)) for number in numbers), MIB)

    end = follow(Route.on_own_timeline(backup(first)), stored)

    missing = next(number for number in range(first, 5000) if number not in numbers)
    assert (end.missing.number, end.is_gap) == (missing, any(number > missing for number in numbers))
    assert all(stored.stored_at(Segment(1, number, MIB)) == minute(number) for number in numbers)
