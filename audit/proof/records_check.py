"""Checking that what search shows is what the events say."""

from collections.abc import Sequence
from typing import Any

from django.db import connection

from audit import rows
from audit.models import CallRecord, EventRecord
from audit.rows import Row
from audit.search import indexing, records, terms
from audit.search.textindex import text_index

_TIMES = ("at", "changed_at")
_KEY, _ID, _POSITION = (records.COLUMNS.index(name) for name in ("key", "id", "position"))


class RecordsCheck:
    """Takes a tenant's events in order. It holds only the calls whose last event is still to come."""

    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.calls = self.others = 0
        self._open: dict[str, list[Row]] = {}

    def take(self, events: Sequence[Row]) -> str | None:
        """The first disagreement among the records that these events complete."""
        touched: dict[str, list[Row]] = {}
        for event in events:
            if event.is_in_a_record:
                touched[event.call_id] = self._open.setdefault(event.call_id, [])
                touched[event.call_id].append(event)
        stored = _stored_calls(list(touched))
        complete = [
            self._open.pop(call_id)
            for call_id, so_far in touched.items()
            if call_id not in stored or _is_complete(stored[call_id], so_far)
        ]
        others = [event for event in events if not event.is_in_a_record]
        self.calls, self.others = self.calls + len(complete), self.others + len(others)
        return _compare_calls(self.tenant, complete, stored) or _compare_events(self.tenant, others)

    def finish(self) -> str | None:
        for events in self._open.values():
            return f"The record of call {events[0].call_id} counts events that the log does not have."
        if CallRecord.objects.filter(tenant=self.tenant).count() > self.calls:
            return f"The record of call {self._first_without_events()} has no events."
        if EventRecord.objects.filter(tenant=self.tenant).count() > self.others:
            return "Search lists an event that the log does not have."
        return None

    def _first_without_events(self) -> str:
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT id FROM audit_callrecord AS record WHERE tenant = %s AND NOT EXISTS (
                    SELECT 1 FROM audit_event AS event
                    WHERE call_id = record.id AND event.tenant = record.tenant AND event.position + 0 >= 0
                ) ORDER BY at LIMIT 1""",
                [self.tenant],
            )
            return str((cursor.fetchone() or ["(unknown)"])[0])


def disagreement(tenant: str, events: list[Row]) -> str | None:
    """For one call, given all its events."""
    if not (recorded := [event for event in events if event.is_in_a_record]):
        return f"Call {events[0].call_id} has lost its events."
    return _compare_calls(tenant, [recorded], _stored_calls([events[0].call_id]))


def _is_complete(stored: Sequence[Any], so_far: list[Row]) -> bool:
    return not isinstance(stored[_POSITION], int) or stored[_POSITION] <= so_far[-1].position


def _select(what: str, columns: list[str], condition: str, values: Sequence[Any]) -> list[list[Any]]:
    """Rows as `indexing` would write them."""
    selected = ", ".join(f"CAST({name} AS TEXT)" if name in _TIMES else f'"{name}"' for name in columns)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {selected} FROM {indexing.TABLES[what]} WHERE {condition}", values)
        found = [list(row) for row in cursor.fetchall()]
    if connection.vendor == "postgresql":
        for place in (place for place, name in enumerate(columns) if name in _TIMES):
            for row in found:
                moment = rows.leaf_time(row[place])
                row[place] = rows.stored_time(moment) if moment.endswith("Z") else moment
    return found


def _stored_calls(ids: list[str]) -> dict[str, list[Any]]:
    found = _select(terms.CALLS, [*records.COLUMNS, "mac"], *rows.one_of("id", ids))
    return {row[_ID]: row for row in found}


def _first_difference(columns: list[str], stored: list[Any], expected: list[Any]) -> str | None:
    # A key's tie-break comes from an event's id, which a copy of the database need not keep.
    if records.same_moment(stored[_KEY], expected[_KEY]):
        expected[_KEY] = stored[_KEY]
    for column, has, due in zip(columns, stored, expected, strict=True):
        if column in records.ENCRYPTED:
            fields, due_fields = records.decrypted(column, has), records.decrypted(column, due)
            if wrong := [name for name in fields if fields[name] != due_fields[name]]:
                return wrong[0]
        elif has != due:
            return column
    return None


def _compare_calls(tenant: str, calls: list[list[Row]], stored: dict[str, list[Any]]) -> str | None:
    keys = [row[_KEY] for row in stored.values()]
    indexed = text_index().stored(keys, terms.scope_term(tenant, terms.CALLS))
    for events in calls:
        call_id = events[0].call_id
        if call_id not in stored:
            return f"Call {call_id} has no record, so search does not find it."
        *row, mac = stored[call_id]
        if mac == indexing.record_mac(events, row, indexed.get(row[_KEY])):
            continue
        record = records.fold(events)
        if column := _first_difference(records.COLUMNS, row, records.stored(record)):
            return f"The record of call {call_id} disagrees with its events about `{column}`."
        if indexed.get(row[_KEY]) != terms.call_terms(record):
            return f"The text index disagrees with the events of call {call_id}."
    return None


def _compare_events(tenant: str, events: list[Row]) -> str | None:
    if not events:
        return None
    columns, span = indexing.EVENT_COLUMNS, [tenant, events[0].position, events[-1].position]
    found = _select(terms.EVENTS, columns, "tenant = %s AND position BETWEEN %s AND %s", span)
    stored = {row[columns.index("position")]: row for row in found}
    indexed = text_index().stored([row[_KEY] for row in found], terms.scope_term(tenant, terms.EVENTS))
    for event in events:
        row = stored.get(event.position)
        if (
            row is None
            or _first_difference(columns, row, indexing.stored_event(event))
            or indexed.get(row[_KEY]) != terms.event_terms(event)
        ):
            return (
                f"Search disagrees with the log about the event at position {event.position} ({event.kind})."
            )
    return None
