"""Asks PostgreSQL in which WAL segment a base backup would start, if one were begun now."""

from collections.abc import Mapping

from podgraft.cnpg.sidecar.postgres.segments import Segment, parse_lsn
from podgraft.kube.errors import PodgraftError

# The first record of a segment follows the long page header.
_FIRST_RECORD_OFFSET = 40


def earliest_backup_start(env: Mapping[str, str], segment_size: int) -> Segment:
    """A backup starts in this segment or a later one. `env` holds libpq's variables, such as PGHOST."""
    from pg8000.native import Connection, Error

    host, port = env.get("PGHOST") or "/var/run/postgresql", env.get("PGPORT") or "5432"
    user = env.get("PGUSER") or "postgres"
    address = (
        {"unix_sock": f"{host}/.s.PGSQL.{port}"} if host[0] == "/" else {"host": host, "port": int(port)}
    )
    try:
        with Connection(
            user, database=env.get("PGDATABASE") or user, password=env.get("PGPASSWORD"), **address
        ) as database:
            database.run("set statement_timeout = 0")
            if database.run("select pg_is_in_recovery()")[0][0]:
                # A standby's backup starts at the last checkpoint that it has replayed. This brings
                # the control file up to that one, as the start of the backup would.
                database.run("checkpoint")
                ((timeline, lsn),) = database.run(
                    "select timeline_id, redo_lsn::text from pg_control_checkpoint()"
                )
                return Segment(timeline, parse_lsn(lsn) // segment_size, segment_size)
            ((name, lsn),) = database.run(
                "select pg_walfile_name(l), l::text from pg_current_wal_insert_lsn() l"
            )
    except (Error, OSError) as error:
        raise PodgraftError(
            f"cannot ask PostgreSQL at {host} where the backup would start: {error}"
        ) from None
    # A primary first switches to a new segment, unless it has written nothing to the present one.
    number, offset = divmod(parse_lsn(lsn), segment_size)
    return Segment(int(name[:8], 16), number + (offset > _FIRST_RECORD_OFFSET), segment_size)
