"""Neither engine may give a backup the name of another, since it would write over that one."""

from datetime import datetime, timedelta

import pytest

from tests.cnpg.rig.bucket import Bucket
from tests.cnpg.rig.pod import recovering_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.support.requirements import require_program
from tests.support.waiting import wait_for

FAST = {"immediateCheckpoint": True, "compression": "lz4"}


@pytest.mark.wal_g
def test_wal_g_takes_no_second_backup_from_one_checkpoint(minio, start_pod, new_database):
    require_program("wal-g")
    bucket = Bucket(minio, "wal-g")
    primary = start_pod(bucket.archive(data=FAST))
    start_database(primary, new_database)
    standby = start_pod(bucket.archive(data=FAST), env={"POD_NAME": "pg-2"})
    primary.postgres.tool("pg_basebackup", "-D", standby.pgdata, "-R", "--checkpoint=fast", "--no-sync")
    standby.postgres.start()

    def replicate(row):
        insert(primary, row)
        wait_for(lambda: row in rows(standby))

    def assert_refused(taken):
        before = {key: bucket.read(key) for key in bucket.find("basebackups")}
        message = refusal("FAILED_PRECONDITION", standby.manager.back_up)
        assert taken.backup_id in message and "target: primary" in message
        assert {key: bucket.read(key) for key in bucket.find("basebackups")} == before

    first = standby.manager.back_up()
    replicate("a")
    assert_refused(first)

    # The standby has replayed this one's checkpoint, though its control file does not show that yet.
    second = primary.manager.back_up()
    replicate("b")
    assert_refused(second)

    primary.postgres.sql("checkpoint")
    replicate("c")
    third = standby.manager.back_up()
    fourth, fifth = primary.manager.back_up(), primary.manager.back_up()
    assert len({backup.backup_id for backup in (first, second, third, fourth, fifth)}) == 5
    insert(primary, "d")
    standby.postgres.destroy()
    standby.recover(recovering_cluster(backupID=first.backup_id))
    assert rows(standby) == "abcd"


def test_barman_waits_out_the_seconds_that_other_backups_are_named_after(bucket, start_pod, new_database):
    pod = start_pod(bucket.archive(data=FAST))
    start_database(pod, new_database)
    pod.postgres.archive_everything()
    # As if the clock had been set back.
    taken = [f"{datetime.now() + timedelta(seconds=ahead):%Y%m%dT%H%M%S}" for ahead in range(5)]
    for backup_id in taken:
        bucket.write(f"pre/pg/base/{backup_id}/data.tar.lz4", b"another backup")

    assert pod.manager.back_up().backup_id > taken[-1]
    assert {bucket.read(f"pre/pg/base/{backup_id}/data.tar.lz4") for backup_id in taken} == {
        b"another backup"
    }
