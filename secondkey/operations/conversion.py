"""Encrypting what release 0.1 stored in plain. Its migration only lists the steps, as rows.

Every batch commits by itself, so this may be stopped at any moment: the next start goes on with it. No
process uses the database until it is done, because each must first take the lock that this one holds.
"""

import json
import logging
import time
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidTag
from django.apps import apps
from django.contrib.sessions.models import Session
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models, transaction

from audit import datakeys, guards, payloads, rows
from audit.models import Event
from audit.proof import sealing
from audit.search import indexing
from secondkey.models import Conversion
from secondkey.operations.keys import matching
from secondkey.progress import progress_bar, say
from secondkey_common import plain_sql
from secondkey_common.errors import Refusal

logger = logging.getLogger(__name__)

OUTLAST_SECONDS = 120
_IS_OLDEST = """
    SELECT pg_snapshot_xmin(pg_current_snapshot()) > %s::text::xid8 AND NOT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND age(backend_xmin) >= age(%s::text::xid8::xid)
            AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) -- which holds nothing back
    )
"""
BATCH = 1000
# Those that were plain, and for each whether it held JSON.
COLUMNS = {
    "accounts.Agent": {"acts_for": True},
    "accounts.Link": {"invited": True},
    "accounts.User": {"principal_ids": True},
    "approvals.Delivery": {"error": False},
    "dispatch.Approval": {"untrusted": True},
    "dispatch.Call": {
        "tool": False,
        "provider_id": False,
        "provider_echo": True,
        "traceparent": False,
        "error_code": False,
    },
    "dispatch.Freeze": {"reason": False},
    "dispatch.Meter": {"scope": False},
    "dispatch.Quarantine": {"diff": False},
    "dispatch.Run": {"name": False, "principal_id": False},
    "dispatch.Turn": {"name": False, "model": False, "prompt_version": False},
}
Progress = Callable[[int, int], None]  # done, and the total


def convert(*, index: bool = True) -> None:
    """Without `index`, the caller rebuilds the search tables."""
    matching.shut_out_plain_writers()
    datakeys.prepare()
    if not index:
        Conversion.objects.filter(step__startswith="search").delete()
    left = list(Conversion.objects.all())
    if left:
        say("Encrypting what an earlier release stored. If this is stopped, the next start goes on with it.")
    for kind, (label, run) in STEPS.items():
        for step in (step for step in left if step.step.partition(" ")[0] == kind):
            if kind == "files" and connection.in_atomic_block:
                continue  # a restore on PostgreSQL, which does it once it has committed
            with progress_bar(label, announce=True) as progress:
                run(step, progress)
            Conversion.objects.filter(step=step.step).delete()


def is_upgraded() -> bool:
    return (
        Conversion._meta.db_table in connection.introspection.table_names()
        and not Conversion.objects.exists()
    )


def _columns(_step: Conversion, progress: Progress) -> None:
    """A value that decrypts was done before. No other can, as making one takes the keys."""
    Session.objects.all().delete()  # their cookies were stored too, so none is honoured
    done, total = 0, sum(apps.get_model(name).objects.count() for name in COLUMNS)
    for name, columns in COLUMNS.items():
        meta = apps.get_model(name)._meta
        fields = [(meta.get_field(column), is_json) for column, is_json in columns.items()]
        select = f"SELECT id, {', '.join(columns)} FROM {meta.db_table}"
        update = f"UPDATE {meta.db_table} SET {' = %s, '.join(columns)} = %s WHERE id = %s"
        batch = plain_sql.query(f"{select} ORDER BY id LIMIT %s", BATCH)
        while batch:
            changed = []
            for id, *values in batch:
                encrypted = [_encrypted(value, *field) for value, field in zip(values, fields, strict=True)]
                if encrypted != values:
                    changed.append([*encrypted, id])
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.executemany(update, changed)
            progress(done := done + len(batch), total)
            batch = plain_sql.query(f"{select} WHERE id > %s ORDER BY id LIMIT %s", batch[-1][0], BATCH)


def _encrypted(value: str, field: Any, is_json: bool) -> Any:
    try:
        field.from_db_value(value)
    except (ValueError, InvalidTag, ImproperlyConfigured):
        return field.get_prep_value(json.loads(value) if is_json else value)
    return value


def _events(step: Conversion, progress: Progress) -> None:
    """Each as it stands, so `verify` finds afterwards whatever it would have found before."""
    total = Event.objects.aggregate(last=models.Max("id", default=0))["last"]
    waiting = "SELECT id, salt, payload FROM audit_event WHERE id >= %s AND salt <> '' ORDER BY id LIMIT %s"
    while batch := plain_sql.query(waiting, step.reached, BATCH):
        changed = [(payloads.stored(salt, payload), id) for id, salt, payload in batch]
        with guards.updates_allowed(), connection.cursor() as cursor:
            cursor.executemany("UPDATE audit_event SET payload = %s, salt = '' WHERE id = %s", changed)
            _reach(step, batch[-1][0] + 1)
        progress(batch[-1][0], total)


def _search(step: Conversion, progress: Progress) -> None:
    tenant = step.step.partition(" ")[2]
    total = Event.objects.filter(tenant=tenant, position__gte=0).count()
    for batch in rows.sealed(tenant, BATCH, start=step.reached):
        try:
            with sealing.locked(tenant):
                indexing.index(tenant, batch)
                _reach(step, batch[-1].position + 1)
        except (ValueError, TypeError):  # a damaged log must not keep the gateway from starting
            logger.error("Some events of %s cannot be indexed. Run: secondkey audit verify", tenant)
        progress(step.reached, total)


def _files(_step: Conversion, _progress: Progress) -> None:
    """Write the tables afresh, which leaves behind the free space that still holds plain text."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            tables = [
                apps.get_model(name)._meta.db_table for name in ("audit.Event", "sessions.Session", *COLUMNS)
            ]
            _outlast_open_transactions()
            cursor.execute("SET statement_timeout = 0")
            cursor.execute(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
            cursor.execute("ANALYZE audit_callrecord, audit_eventrecord, audit_text")
            cursor.execute("RESET statement_timeout")
            return
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if cursor.fetchone()[0]:
            raise Refusal(
                "Another program is reading the database, so its old pages remain. Close it, and try again."
            )


def _outlast_open_transactions() -> None:
    """VACUUM keeps a replaced row while an older transaction reads this database, or writes to any."""
    ends_at = time.monotonic() + OUTLAST_SECONDS
    [(own,)] = plain_sql.query("SELECT pg_current_xact_id()::text")
    while not plain_sql.query(_IS_OLDEST, own, own)[0][0]:
        if time.monotonic() > ends_at:
            raise Refusal(
                "Another program has a long transaction open in this PostgreSQL cluster, so plain rows "
                "would remain. End it, and try again."
            )
        time.sleep(0.2)


def _reach(step: Conversion, reached: int) -> None:
    step.reached = reached
    step.save(update_fields=["reached"])


STEPS = {
    "columns": ("Encrypting names", _columns),
    "events": ("Encrypting events", _events),
    "search": ("Indexing", _search),
    "files": ("Rewriting the database's files", _files),
}
