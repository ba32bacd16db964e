"""Naming a transaction before it commits, and asking the server later what became of it."""

from dispatch.kinds.sql.connections import Connection

# Another cluster, or a standby that has taken over, may have given the same id to another transaction.
_HISTORY = """
    SELECT concat(system_identifier, '/', left(pg_walfile_name(pg_current_wal_lsn()), 8))
    FROM pg_control_system()
"""
# After a crash, an id that never reached the disk is given out again. Any later commit takes it there.
_FLUSH = """
    BEGIN READ WRITE; SET LOCAL synchronous_commit = on;
    SELECT pg_catalog.pg_logical_emit_message(true, 'secondkey', ''::text)
"""


def handle_of(connection: Connection, witness: Connection) -> dict[str, str]:
    [(transaction,)] = connection.rows("SELECT pg_current_xact_id()")
    [(history,)] = connection.rows(_HISTORY)
    witness.rollback()
    witness.execute(_FLUSH)
    witness.commit()
    return {"handle": transaction, "history": history}


def status_of(connection: Connection, handle: dict[str, str]) -> str | None:
    """`committed`, `aborted` or `in progress`. None if this server cannot say."""
    if connection.rows(_HISTORY) != [(handle["history"],)]:
        return None
    status: str | None = connection.rows("SELECT pg_xact_status($1::xid8)", handle["handle"])[0][0]
    return status
