"""Made-up backups, for the tests of the pure rules."""

from datetime import UTC, datetime, timedelta

from podgraft.cnpg.sidecar.recovery.catalog import Backup
from tests.cnpg.rig.segments import MIB

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def backup(first, last=None, timeline=1, days_ago=0, pinned=False):
    ended = NOW - timedelta(days=days_ago)
    position = {"begin_lsn": first * MIB + 40, "end_lsn": (last or first) * MIB + 400, "segment_size": MIB}
    return Backup(id=str(first), began=ended, ended=ended, timeline=timeline, pinned=pinned, **position)
