"""Erasing payloads from the log and the search tables. secondkey.erasure decides what, and does the rest."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from audit import rows
from audit.events import ERASED, Erased, Kind
from audit.log import record
from audit.models import CallRecord, Event, EventRecord, Head
from audit.proof import formats, sealing
from audit.rows import Row
from audit.search import finder, indexing, terms
from audit.search.plan import plan
from audit.search.query import Clause, Value
from audit.search.records import key_at
from secondkey_common.errors import Unavailable

BATCH = 50
_MOST_BATCHES_BEHIND = 40


def erase(
    head: Head, *, call_ids: Sequence[str] = (), positions: Sequence[int] = (), reason: str, actor: str
) -> int:
    """Erase these calls' events and these other events. The caller holds `sealing.locked`.

    An audit.erased event names their positions, which is what tells an erasure from tampering.
    """
    tenant = head.tenant
    _seal_all(head)
    events = [
        event for of_call in rows.of_calls(tenant, call_ids, repeats=True).values() for event in of_call
    ]
    events += rows.at_positions(tenant, positions)
    events = [each for each in set(events) if each.erased_by is None and each.kind != Kind.AUDIT_ERASED]
    if not events:
        return 0
    erased = [event.position for event in events]
    record(ERASED, tenant, actor, Erased(reason=reason, positions=formats.as_ranges(erased)))
    # Only the holder of the lock writes one of these, so this one is ours.
    [erasure] = [event for event in _seal_all(head) if event.kind == Kind.AUDIT_ERASED]
    Event.objects.filter(id__in=[event.id for event in events]).update(
        payload="", salt="", erased_by=erasure.position
    )
    indexing.index(tenant, rows.at_positions(tenant, erased))
    return len(events)


def _seal_all(head: Head) -> list[Row]:
    sealed: list[Row] = []
    for _ in range(_MOST_BATCHES_BEHIND):
        batch = sealing.unsealed(head.tenant, sealing.BATCH)
        sealed += sealing.seal(head, batch)
        if len(batch) < sealing.BATCH:
            return sealed
    raise Unavailable("The log is too far behind to erase from. Try again shortly.")


def calls_before(tenant: str, cutoff: datetime) -> Iterator[list[str]]:
    """Calls proposed before then that still have payloads, oldest first."""
    calls, last = CallRecord.objects.filter(tenant=tenant, erasable=True, key__lt=key_at(cutoff)), -1
    while batch := dict(calls.filter(key__gt=last).order_by("key").values_list("key", "id")[:BATCH]):
        yield list(batch.values())
        last = max(batch)


def events_before(tenant: str, cutoff: datetime) -> Iterator[list[int]]:
    """The positions of other events from before then that still have payloads."""
    events, last = EventRecord.objects.filter(tenant=tenant, erasable=True, key__lt=key_at(cutoff)), -1
    while batch := dict(events.filter(key__gt=last).order_by("key").values_list("key", "position")[:BATCH]):
        yield list(batch.values())
        last = max(batch)


def events_of_run(tenant: str, run_id: str) -> list[int]:
    return _positions(tenant, str(Clause("run", ":", (Value.exactly(run_id),))))


def exports_naming(tenant: str, text: str) -> list[int]:
    """An export's event keeps its query, which may well name a person."""
    if not terms.words(text):
        return []
    found = finder.batches(
        plan(tenant, f"kind:{Kind.AUDIT_EXPORTED} {Value(text, quoted=True)}", terms.EVENTS)
    )
    queries = {item["position"]: item["payload"].get("query", "") for batch in found for item in batch}
    return [position for position, query in queries.items() if terms.fold(text) in terms.fold(query)]


def connection_events(tenant: str, principal_id: str) -> list[int]:
    kinds = (Kind.CONNECTION_MADE, Kind.CONNECTION_BROKEN, Kind.CONNECTION_REVOKED)
    batches = (
        batch for kind in kinds for batch in finder.batches(plan(tenant, f"kind:{kind}", terms.EVENTS))
    )
    return [
        item["position"]
        for batch in batches
        for item in batch
        if (item["payload"] or {}).get("principal") == principal_id
    ]


def _positions(tenant: str, query: str) -> list[int]:
    return [item["position"] for batch in finder.batches(plan(tenant, query, terms.EVENTS)) for item in batch]
