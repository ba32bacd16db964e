"""Someone with the database's password, on the suite's own database."""

import json
from contextlib import contextmanager

from click.testing import CliRunner
from django.db import connection, transaction

from audit import guards, payloads, rows
from secondkey.cli import main

COLUMNS = "tenant, kind, at, actor, call_id, payload, salt, payload_hash, mac, position, erased_by"


def sql(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def triggers_off():
    """Only within one transaction, so that no other test ever runs without them."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            sql("SET LOCAL session_replication_role = replica")
            yield
            return
        for name in guards.TRIGGERS["sqlite"]:
            sql(f"DROP TRIGGER {name}")
        yield
        for name, definition in guards.TRIGGERS["sqlite"].items():
            sql(f"CREATE TRIGGER {name} {definition}")


def tamper(tenant, statements):
    """In each statement, MINE stands for the condition that a row is this tenant's."""
    with triggers_off():
        for statement in statements.split(";"):
            sql(statement.replace("MINE", f"tenant = '{tenant}'"))


def copy_of(position, **changes):
    """SQL that adds a copy of an event, with these columns set to these expressions."""
    selected = ", ".join(str(changes.get(f"new_{name}", name)) for name in COLUMNS.split(", "))
    which = "IS NULL" if position is None else f"= {position}"
    source = f"SELECT {selected} FROM audit_event WHERE MINE AND position {which}"
    return f"INSERT INTO audit_event ({COLUMNS}) {source}"


def edited(tenant, position, old, new):
    """An SQL value: this event's payload with some text replaced, by someone who also has the keys."""
    [event] = rows.at_positions(tenant, [position])
    assert old in event.payload
    return f"'{payloads.stored(event.salt, event.payload.replace(old, new))}'"


def audit(tenant, *arguments, **options):
    """`secondkey audit`, in this process."""
    return CliRunner().invoke(
        main, ["audit", *map(str, arguments), "--tenant", tenant], catch_exceptions=False, **options
    )


def saved(path, document):
    path.write_text(json.dumps(document))
    return path
