"""Running a query. The page, the API, the command line and exports all come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db import connection

from audit import rows, trace
from audit.models import CallRecord, EventRecord
from audit.proof.formats import read_canonical
from audit.rows import Row
from audit.search import records, terms
from audit.search.plan import END, Plan
from audit.search.textindex import text_index
from secondkey_common.errors import Malformed, NotFound

PAGE, LARGEST_PAGE, BATCH = 50, 500, 1000
Item = dict[str, Any]

_TESTED_TOGETHER = 100
CALL_COLUMNS = records.FIELDS
_COLUMN_OF = {name: column for column, fields in records.ENCRYPTED.items() for name in fields}
_TIMES = ("at", "changed_at")


@dataclass(frozen=True)
class Page:
    items: list[Item]
    next: str | None  # the cursor of the page after this one


def page(plan: Plan, cursor: str = "", limit: int = PAGE) -> Page:
    if not 1 <= limit <= LARGEST_PAGE:
        raise Malformed(f"limit must be from 1 to {LARGEST_PAGE}.")
    keys = list(islice(matching(plan, before=_read_cursor(cursor), expected=limit + 1), limit + 1))
    return Page(load(plan, keys[:limit]), f"{keys[limit - 1]:x}" if len(keys) > limit else None)


def batches(plan: Plan) -> Iterator[list[Item]]:
    """Every match, newest first. No cursor or transaction stays open from one batch to the next."""
    keys = matching(plan, expected=BATCH)
    while batch := list(islice(keys, BATCH)):
        yield load(plan, batch)


def matching(plan: Plan, *, before: int = END, expected: int = BATCH) -> Iterator[int]:
    """The keys that match, newest first. `expected` is how many are likely to be wanted."""
    exact = not (plan.name_tests or plan.value_tests or plan.text_tests)
    count = expected if exact else min(expected * 4 // 3, BATCH)
    for start, end in reversed(plan.spans):
        end = min(end, before)
        while start < end:
            keys = text_index().newest(plan.match, start, end, count)
            yield from keys if exact else _passing(plan, keys)
            end = keys[-1] if len(keys) == count else start
            count = max(count, min(count * 2, BATCH))


def load(plan: Plan, keys: Sequence[int]) -> list[Item]:
    if plan.what == terms.EVENTS:
        return [trace.as_json(event) for event in events_at(plan.tenant, keys).values()]
    return list(calls_at(plan.tenant, keys).values())


def call(tenant: str, call_id: str) -> Item:
    found = CallRecord.objects.filter(id=call_id) if call_id.isprintable() else CallRecord.objects.none()
    for item in calls_at(tenant, list(found.values_list("key", flat=True))).values():
        return item
    raise NotFound("There is no such call.")


def calls_at(tenant: str, keys: Sequence[int], fields: Sequence[str] = CALL_COLUMNS) -> dict[int, Item]:
    columns = list(dict.fromkeys(_COLUMN_OF.get(name, name) for name in fields))
    selected = ", ".join(f"CAST({name} AS TEXT)" if name in _TIMES else f'"{name}"' for name in columns)
    condition, values = rows.one_of('"key"', keys)
    with connection.cursor() as cursor:
        cursor.execute(
            f'SELECT "key", tenant, {selected} FROM audit_callrecord WHERE {condition} ORDER BY 1 DESC',
            values,
        )
        mine = [row for row in cursor.fetchall() if row[1] == tenant]
    found = {row[0]: dict(zip(columns, row[2:], strict=True)) for row in mine}
    for name in columns:
        if name in records.ENCRYPTED:
            for item in found.values():
                item.update(records.decrypted(name, item[name]))
        elif (
            read := read_canonical
            if name in records.JSON_COLUMNS
            else rows.leaf_time
            if name in _TIMES
            else None
        ):
            for item in found.values():
                item[name] = item[name] and read(item[name])
    return {key: {name: item[name] for name in fields} for key, item in found.items()}


def events_at(tenant: str, keys: Sequence[int]) -> dict[int, Row]:
    found = EventRecord.objects.filter(key__in=keys).order_by("-key").values_list("key", "tenant", "position")
    positions = {key: position for key, owner, position in found if owner == tenant}
    events = {event.position: event for event in rows.at_positions(tenant, list(positions.values()))}
    return {key: events[position] for key, position in positions.items() if position in events}


def _read_cursor(cursor: str) -> int:
    if len(cursor) > 16 or cursor.strip("0123456789abcdef"):
        raise Malformed("The cursor must be the `next` of an earlier page.")
    return int(cursor, 16) if cursor else END


def _passing(plan: Plan, keys: list[int]) -> Iterator[int]:
    """Those of the index's candidates that really match. A few at a time, as a page may soon be full."""
    for start in range(0, len(keys), _TESTED_TOGETHER):
        some = keys[start : start + _TESTED_TOGETHER]
        if plan.name_tests:
            names = _names(plan, some)
            some = [key for key in names if all(test(names[key]) for test in plan.name_tests)]
        if plan.value_tests:
            calls = calls_at(plan.tenant, some, ["arguments", "resource"])
            values = {key: terms.call_values(**item) for key, item in calls.items()}
            some = [key for key in values if all(test(values[key]) for test in plan.value_tests)]
        if plan.text_tests:
            texts = {key: f" {' '.join(terms.words(text))} " for key, text in _texts(plan, some).items()}
            some = [key for key in texts if all(test(texts[key]) for test in plan.text_tests)]
        yield from some


def _names(plan: Plan, keys: list[int]) -> dict[int, list[tuple[str, str]]]:
    if plan.what == terms.EVENTS:
        return {key: terms.event_names(event) for key, event in events_at(plan.tenant, keys).items()}
    return {key: terms.call_names(item) for key, item in calls_at(plan.tenant, keys, terms.NAMED).items()}


def _texts(plan: Plan, keys: list[int]) -> dict[int, str]:
    if plan.what == terms.EVENTS:
        return {key: terms.event_text(event) for key, event in events_at(plan.tenant, keys).items()}
    ids = {key: item["id"] for key, item in calls_at(plan.tenant, keys, ["id"]).items()}
    events = rows.of_calls(plan.tenant, list(ids.values()))
    folded = {key: records.fold(events[call_id]) for key, call_id in ids.items() if call_id in events}
    return {
        key: terms.call_text(record, terms.call_values(record["arguments"], record["resource"]))
        for key, record in folded.items()
    }
