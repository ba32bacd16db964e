"""Triggers that keep events append-only. An event may be sealed once and erased once, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

MESSAGE = "audit events are append-only"


def _allowed(same: str) -> str:
    def kept(*columns: str) -> str:
        return " AND ".join(f"NEW.{column} {same} OLD.{column}" for column in columns)

    sealing = f"OLD.position IS NULL AND NEW.position IS NOT NULL AND {kept('payload', 'salt', 'erased_by')}"
    erasing = (
        "OLD.position IS NOT NULL AND OLD.erased_by IS NULL AND NEW.erased_by IS NOT NULL"
        f" AND NEW.payload = '' AND NEW.salt = '' AND {kept('position', 'mac')}"
    )
    fixed = kept("id", "tenant", "kind", "at", "actor", "call_id", "payload_hash")
    return f"{fixed} AND (({sealing}) OR ({erasing}))"


_ABORT = f"BEGIN SELECT RAISE(ABORT, '{MESSAGE}'); END"
_REFUSE = "EXECUTE FUNCTION audit_refuse()"
TRIGGERS = {
    "sqlite": {
        "audit_no_update": f"BEFORE UPDATE ON audit_event WHEN NOT ({_allowed('IS')}) {_ABORT}",
        "audit_no_delete": f"BEFORE DELETE ON audit_event {_ABORT}",
        # REPLACE deletes without firing the trigger above.
        "audit_no_replace": (
            f"BEFORE INSERT ON audit_event WHEN EXISTS (SELECT 1 FROM audit_event WHERE id = NEW.id) {_ABORT}"
        ),
    },
    "postgresql": {
        "audit_no_update": (
            "BEFORE UPDATE ON audit_event FOR EACH ROW"
            f" WHEN (NOT ({_allowed('IS NOT DISTINCT FROM')})) {_REFUSE}"
        ),
        "audit_no_delete": f"BEFORE DELETE ON audit_event FOR EACH ROW {_REFUSE}",
        "audit_no_truncate": f"BEFORE TRUNCATE ON audit_event {_REFUSE}",
    },
}


@contextmanager
def updates_allowed() -> Iterator[None]:
    """One transaction that may rewrite events. The trigger is back before it commits, so nobody else can."""
    on_table = " ON audit_event" if connection.vendor == "postgresql" else ""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"DROP TRIGGER IF EXISTS audit_no_update{on_table}")
        yield
        cursor.execute(f"CREATE TRIGGER audit_no_update {TRIGGERS[connection.vendor]['audit_no_update']}")


def install(_apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    """For migrations. SQLite drops a table's triggers whenever a migration rebuilds the table."""
    if editor.connection.vendor == "postgresql":
        editor.execute(
            "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{MESSAGE}'; END $$"
        )
    for name, definition in TRIGGERS[editor.connection.vendor].items():
        editor.execute(f"CREATE TRIGGER {name} {definition}")
