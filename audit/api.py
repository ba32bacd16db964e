"""The auditors' routes. `request.auth` is a viewer whose role has already been checked."""

from dataclasses import asdict
from typing import Any, Literal

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Router

from audit import downloads, trace, upkeep
from audit.proof.receipts import issue_receipt
from audit.search import finder, records, terms
from audit.search.overview import overview
from audit.search.plan import plan
from secondkey_common.viewers import Viewer

DESCRIPTION = """
These routes need an auditor's or admin's token, from `secondkey user token NAME`. The
[commands](commands.md#secondkey-audit) do the same, but they read the database, so run them where the server
runs.

`q` is a [query](../guides/audit.md#the-query-language), and `what` is `calls` or `events`. A search first
indexes new events. If that takes over two seconds, the answer has a `warning`.
"""
router = Router(tags=["Audit"])

Json = dict[str, Any]
What = Literal["calls", "events"]

_RECORD = {
    "title": "CallRecord",
    "type": "object",
    "description": "A call's events, combined into one searchable record.",
    "properties": {name: {"description": meaning} for name, meaning in records.MEANINGS.items()},
}
ANSWERS_A_RECORD = {"responses": {200: {"content": {"application/json": {"schema": _RECORD}}}}}


def _viewer(request: HttpRequest) -> Viewer:
    viewer: Viewer = request.auth  # type: ignore[attr-defined]
    return viewer


def _search(request: HttpRequest, what: str, query: str, cursor: str, limit: int) -> Json:
    planned = plan(_viewer(request).tenant_id, query, what)
    warning = upkeep.bring_up_to_date(planned.tenant)
    page = finder.page(planned, cursor, limit)
    return {"items": page.items, "next": page.next, **({"warning": warning} if warning else {})}


@router.get("/calls")
def search_calls(request: HttpRequest, q: str = "", cursor: str = "", limit: int = finder.PAGE) -> Json:
    """Finds the records of calls, newest first, as `{"items", "next"}`: 50 by default, and 500 at most. Pass
    `next` back as `cursor`. A cursor stays valid while new calls arrive."""
    return _search(request, terms.CALLS, q, cursor, limit)


@router.get("/calls/{call_id}", openapi_extra=ANSWERS_A_RECORD)
def read_trace(request: HttpRequest, call_id: str) -> Json:
    """Gives a call's record, with its `events`."""
    tenant = _viewer(request).tenant_id
    upkeep.bring_up_to_date(tenant)
    return {**finder.call(tenant, call_id), "events": trace.events_of(tenant, call_id)}


@router.get("/calls/{call_id}/receipt")
def read_receipt(request: HttpRequest, call_id: str) -> Json:
    """Gives the signed receipt: a call's events with their proof. Check it with `secondkey audit verify
    --receipt`."""
    return issue_receipt(_viewer(request).tenant_id, call_id)


@router.get("/events")
def search_events(request: HttpRequest, q: str = "", cursor: str = "", limit: int = finder.PAGE) -> Json:
    """Finds events that belong to no call, such as sign-ins, account changes, catalogs, freezes and exports.
    Its pages work like those of calls."""
    return _search(request, terms.EVENTS, q, cursor, limit)


@router.get("/overview")
def read_overview(request: HttpRequest, q: str = "", what: What = "calls") -> Json:
    """Gives facets and a histogram of the newest 10,000 matches."""
    planned = plan(_viewer(request).tenant_id, q, what)
    upkeep.bring_up_to_date(planned.tenant)
    found = overview(planned)
    facets = {name: [{"value": value, "count": n} for value, n in top] for name, top in found.facets.items()}
    return {**asdict(found), "facets": facets}


@router.get("/export")
def export_matches(
    request: HttpRequest, q: str = "", what: What = "calls", format: Literal["jsonl", "csv"] = "jsonl"
) -> StreamingHttpResponse:
    """Streams every match, with `format` as `jsonl` or `csv`. The export is itself recorded as an event."""
    return downloads.export_response(request, _viewer(request), q, what, format)


@router.get("/checkpoint")
def read_checkpoint(request: HttpRequest) -> Json:
    """Gives the latest signed checkpoint. Keep it elsewhere, to show later that the log has only grown."""
    return upkeep.checkpoint_now(_viewer(request).tenant_id)
