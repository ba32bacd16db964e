"""Keeping the records and the text index in step with the events. Callers hold the tenant's lock."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

from django.conf import settings
from django.db import connection

from audit import rows
from audit.events import Kind
from audit.log import is_genuine
from audit.rows import Row
from audit.search import records, terms
from audit.search.textindex import text_index

TABLES = {terms.CALLS: "audit_callrecord", terms.EVENTS: "audit_eventrecord"}
EVENT_COLUMNS = ["key", "tenant", "at", "position", "erasable"]


def index(tenant: str, events: Sequence[Row]) -> None:
    """Make afresh the record of each of these sealed events, or of its call."""
    if call_ids := list({event.call_id for event in events if event.is_in_a_record}):
        remove(terms.CALLS, *rows.one_of("id", call_ids))
        add_calls(tenant, rows.of_calls(tenant, call_ids).values())
    if others := [event for event in events if not event.is_in_a_record]:
        condition, values = rows.one_of("position", [event.position for event in others])
        remove(terms.EVENTS, f"tenant = %s AND {condition}", [tenant, *values])
        add_events(tenant, others)


def add_calls(tenant: str, calls: Iterable[Sequence[Row]]) -> None:
    scope, stored, entries = terms.scope_term(tenant, terms.CALLS), [], []
    for events in calls:
        record = records.fold(events)
        row, its_terms = records.stored(record), terms.call_terms(record)
        # Or an event could be edited just while its call is indexed, and then put back.
        stored.append([*row, record_mac(events, row, its_terms) if all(map(is_genuine, events)) else ""])
        entries.append((record["key"], scope, its_terms))
    rows.insert(TABLES[terms.CALLS], [*records.COLUMNS, "mac"], stored)
    text_index().add(entries)


def record_mac(events: Sequence[Row], row: list[Any], its_terms: str | None) -> str:
    """Proof that the gateway made this row and these terms from these events.

    With it, `verify` adds a call up again only when something differs, which makes it twice as fast.
    """
    message = repr(([(event.mac, event.erased_by) for event in events], row, its_terms)).encode()
    return blake2b(message, key=settings.HASHING_KEY, person=b"audit record", digest_size=16).hexdigest()


def add_events(tenant: str, events: Sequence[Row]) -> None:
    scope = terms.scope_term(tenant, terms.EVENTS)
    rows.insert(TABLES[terms.EVENTS], EVENT_COLUMNS, [stored_event(event) for event in events])
    text_index().add([(records.key_of(event), scope, terms.event_terms(event)) for event in events])


def stored_event(event: Row) -> list[Any]:
    erasable = event.erased_by is None and event.kind != Kind.AUDIT_ERASED
    return [records.key_of(event), event.tenant, rows.stored_time(event.at), event.position, erasable]


def remove(what: str, condition: str, values: Sequence[Any]) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT "key" FROM {TABLES[what]} WHERE {condition}', values)
        if keys := [key for (key,) in cursor.fetchall()]:
            condition, values = rows.one_of('"key"', keys)
            cursor.execute(f"DELETE FROM {TABLES[what]} WHERE {condition}", values)
            text_index().remove(keys)
    return len(keys)
