"""Keeping the records and the text index in step with the events. Callers hold the tenant's lock."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection

from audit import rows
from audit.events import Kind
from audit.rows import Row
from audit.search import records, terms
from audit.search.textindex import text_index

TABLES = {terms.CALLS: "audit_callrecord", terms.EVENTS: "audit_eventrecord"}
EVENT_COLUMNS = ["key", "tenant", "at", "position", "erasable"]


def index(tenant: str, events: Sequence[Row]) -> None:
    """Make afresh the record of each of these sealed events, or of its call."""
    if call_ids := list({event.call_id for event in events if event.call_id}):
        remove(terms.CALLS, f"id IN ({rows.marks(call_ids)})", call_ids)
        add_calls(tenant, rows.of_calls(tenant, call_ids).values())
    if others := [event for event in events if not event.call_id]:
        positions = [event.position for event in others]
        remove(terms.EVENTS, f"tenant = %s AND position IN ({rows.marks(positions)})", [tenant, *positions])
        add_events(tenant, others)


def add_calls(tenant: str, calls: Iterable[Sequence[Row]]) -> None:
    folded, scope = [records.fold(events) for events in calls], terms.scope_term(tenant, terms.CALLS)
    rows.insert(TABLES[terms.CALLS], records.COLUMNS, [records.stored(record) for record in folded])
    text_index().add([(record["key"], scope, " ".join(terms.call_terms(record))) for record in folded])


def add_events(tenant: str, events: Sequence[Row]) -> None:
    scope = terms.scope_term(tenant, terms.EVENTS)
    rows.insert(TABLES[terms.EVENTS], EVENT_COLUMNS, [stored_event(event) for event in events])
    text_index().add([(records.key_of(event), scope, " ".join(terms.event_terms(event))) for event in events])


def stored_event(event: Row) -> list[Any]:
    erasable = event.erased_by is None and event.kind != Kind.AUDIT_ERASED
    return [records.key_of(event), event.tenant, rows.stored_time(event.at), event.position, erasable]


def remove(what: str, condition: str, values: Sequence[Any]) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT "key" FROM {TABLES[what]} WHERE {condition}', values)
        if keys := [key for (key,) in cursor.fetchall()]:
            cursor.execute(f'DELETE FROM {TABLES[what]} WHERE "key" IN ({rows.marks(keys)})', keys)
            text_index().remove(keys)
    return len(keys)
