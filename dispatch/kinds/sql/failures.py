"""What the model is told of a database's error. Each of these came before any commit."""

import psycopg

from dispatch.catalog.kind import Failure

LONGEST = 1000
_BUSY = ("40001", "40P01", "55P03")  # a concurrent update, a deadlock, a lock that was not freed in time
_UNAVAILABLE = ("08", "53", "57P", "58", "25P03")


def failure_of(error: psycopg.Error) -> Failure:
    state = error.sqlstate or ""
    if state in _BUSY:
        message = "Another transaction is using the same rows. Nothing was changed."
        return Failure("tool", "conflict", message, no_effect=True, transient=True)
    if state == "57014":
        return Failure("tool", "timeout", "The statement took too long, and was stopped.", no_effect=True)
    if not state or state.startswith(_UNAVAILABLE):
        message = "The database could not be reached, or refused the connection. Nothing was changed."
        return Failure("tool", "unavailable", message, no_effect=True, transient=True)
    # Never the detail, which quotes whole rows.
    said = " ".join(
        f"{each.rstrip('.')}." for each in (error.diag.message_primary, error.diag.message_hint) if each
    )
    return Failure("tool", "sql_error", f"PostgreSQL said ({state}): {said[:LONGEST]}", no_effect=True)
