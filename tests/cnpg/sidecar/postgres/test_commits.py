"""The times of commits, from a real PostgreSQL's WAL. pg_waldump is the judge."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podgraft.cnpg.sidecar.errors import DamagedError
from podgraft.cnpg.sidecar.postgres.commits import last_commit
from tests.cnpg.rig.postgres import Postgres
from tests.cnpg.rig.segments import MIB, content_of

NO_COMMIT = "select from pg_logical_emit_message(false, 'test', repeat('x', {}))"
TABLES = "do $$ begin for n in 1..200 loop execute format('create table t%s (a text)', n); end loop; end $$"
ORIGIN = "select pg_replication_origin_session_setup('elsewhere')"


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wal")
    server = Postgres(folder / "pgdata", folder)
    server.env["TZ"] = "UTC"
    server.initdb()
    server.configure("wal_keep_size = 100MB\nmax_prepared_transactions = 1\nwal_level = logical")
    server.start()
    server.sql("create table t (a text)", "select pg_replication_origin_create('elsewhere')")
    yield server
    server.destroy()


def written_by(postgres, *statements):
    """The segments that hold these statements' WAL and nothing else."""
    switch = NO_COMMIT.format(1), "select pg_walfile_name(pg_switch_wal() - 1)"
    before, last = postgres.sql(*switch), postgres.sql(*statements, *switch).split()[-1]
    return [path for path in sorted((postgres.pgdata / "pg_wal").glob("0*")) if before < path.name <= last]


def dumped(postgres, segments):
    done = postgres.tool("pg_waldump", "--rmgr=Transaction", segments[0], segments[-1], check=False)
    times = re.findall(r"desc: (?:COMMIT|ABORT)\S*(?: \d+:)? (\S+ \S+) UTC", done.stdout)
    return datetime.fromisoformat(max(times)).replace(tzinfo=UTC) if times else None


@pytest.mark.parametrize(
    ("statements", "ends"),
    [
        (["insert into t values ('a')", "insert into t values ('b')"], True),
        (["begin", "insert into t values ('a')", "rollback"], True),
        (["begin", "insert into t values ('a')", "prepare transaction 'p'", "commit prepared 'p'"], True),
        (["begin", "insert into t values ('a')", "prepare transaction 'p'", "rollback prepared 'p'"], True),
        (["begin", "savepoint s", "insert into t values ('a')", "commit"], True),
        ([ORIGIN, "insert into t values ('a')"], True),
        ([NO_COMMIT.format(100_000), "insert into t values ('a')", NO_COMMIT.format(100_000)], True),
        (["checkpoint", "select pg_create_restore_point('point')"], False),
    ],
    ids=["commit", "rollback", "prepared", "prepared rollback", "nested", "origin", "long records", "none"],
)
def test_the_last_ending_of_a_transaction_is_found(postgres, statements, ends):
    (segment,) = written_by(postgres, *statements)

    assert last_commit(segment) == dumped(postgres, [segment])
    assert (last_commit(segment) is not None) == ends


def test_a_commit_that_runs_into_the_next_segment_counts_only_with_that_one(postgres):
    # The commit of so many tables is longer than the room that the message leaves for it.
    room = f"{MIB} - (pg_current_wal_insert_lsn() - '0/0')::bigint % {MIB}"
    fill = NO_COMMIT.format(f"(({room}) * 0.99 - 2000)::int")
    segments = written_by(postgres, "begin", TABLES, "select pg_switch_wal()", fill, "commit")

    assert [last_commit(segment) for segment in segments[-2:]] == [None, None]
    assert last_commit(*segments[-2:]) == dumped(postgres, segments) is not None


@given(st.lists(st.tuples(st.integers(0, 400), st.binary(min_size=1, max_size=8)), max_size=8))
def test_damaged_wal_gives_an_answer_or_a_clear_error(tmp_path_factory, edits):
    # One commit, at the start of the year 2000.
    record = (34).to_bytes(4, "little") + bytes(13) + b"\x01" + bytes(6) + b"\xff\x08" + bytes(8)
    content = bytearray((content_of("")[:40] + record).ljust(8192, b"\0"))
    for place, replacement in edits:
        content[place : place + len(replacement)] = replacement
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)

    try:
        found = last_commit(path)
    except DamagedError:
        assert any(place < 40 for place, _ in edits)
    else:
        assert any(place < 80 for place, _ in edits) or found >= datetime(2000, 1, 1, tzinfo=UTC)
