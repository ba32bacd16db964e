"""The auditor's pages."""

from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.utils.timezone import get_current_timezone
from django.views.decorators.http import require_POST, require_safe

from audit import controls, downloads, upkeep
from audit.controls import Filters, Search
from audit.proof import sealing
from audit.proof.checking import check_receipt
from audit.proof.edits import edits_in
from audit.proof.formats import Unproven
from audit.proof.receipts import issue_receipt
from audit.proof.verify import verify
from audit.search import finder, terms
from audit.search.overview import overview
from audit.search.plan import Plan, plan, subject_of
from audit.search.query import QueryError
from secondkey_common.errors import Malformed, TooLarge
from secondkey_common.viewers import role_required, viewer_of

for_auditors = role_required("auditor", "admin")
# A page has no progress bar, and should not keep a web process busy for minutes.
MOST_VERIFIED_ON_A_PAGE = 500_000


def _search_in(parameters: QueryDict) -> Search:
    query, what = parameters.get("q", "").strip(), parameters.get("what", "")
    if what not in ("", terms.CALLS, terms.EVENTS):
        raise Malformed("what must be calls or events.")
    with suppress(QueryError):  # the page will say what is wrong with it
        what = what or subject_of(query)
    return Search(query, what or terms.CALLS)


def _plan(tenant: str, search: Search) -> Plan:
    return plan(tenant, search.query, search.what, zone=get_current_timezone())


def _latest_checkpoint(tenant: str) -> dict[str, Any] | None:
    with suppress(Unproven):  # verifying says why
        return sealing.latest_checkpoint(tenant)
    return None


def _results(request: HttpRequest, search: Search, filters: Filters) -> HttpResponse:
    tenant, cursor = viewer_of(request).tenant_id, request.GET.get("cursor", "")
    context: dict[str, Any] = {"search": search, "filters": filters, "cursor": cursor}
    context.update(changes_url=controls.CHANGES.url(), zone=get_current_timezone())
    context.update(warning=upkeep.bring_up_to_date(tenant), checkpoint=_latest_checkpoint(tenant))
    try:
        planned = _plan(tenant, search)
        page = finder.page(planned, cursor)
    except QueryError as error:
        query = search.query.encode(errors="replace").decode()
        pieces = query[: error.start], query[error.start : error.end], query[error.end :]
        context.update(error=error, pieces=pieces)
    else:
        context.update(page=page, total=planned.total, older=page.next and search.url(cursor=page.next))
        if search.query and not page.items:
            context["elsewhere"] = _other_tab_if_it_matches(tenant, search)
    return render(request, "audit/search.html", context, status=400 if "error" in context else 200)


def _other_tab_if_it_matches(tenant: str, search: Search) -> str:
    other = Search(search.query, terms.EVENTS if search.what == terms.CALLS else terms.CALLS)
    with suppress(QueryError):
        if finder.page(_plan(tenant, other), limit=1).items:
            return other.url(what=other.what)
    return ""


@for_auditors
@require_safe
def search(request: HttpRequest) -> HttpResponse:
    asked = _search_in(request.GET)
    return _results(request, asked, Filters(asked.what))


@for_auditors
@require_safe
def add_filters(request: HttpRequest) -> HttpResponse:
    asked = _search_in(request.GET)
    filters = Filters(asked.what, request.GET)
    if filters.is_valid():
        with suppress(QueryError):
            return redirect(asked.narrowed(*filters.clauses()).url())
    return _results(request, asked, filters)


@for_auditors
@require_safe
def search_overview(request: HttpRequest) -> HttpResponse:
    asked = _search_in(request.GET)
    planned = _plan(viewer_of(request).tenant_id, asked)
    found = overview(planned)
    links: dict[str, Any] = {
        "facets": controls.facet_links(asked, found),
        "bars": controls.bar_links(asked, found),
    }
    if asked.what == terms.CALLS and not planned.total:
        links["to_total"] = asked.narrowed(controls.TOTAL).url()
    return render(request, "audit/overview.html", {"search": asked, "overview": found, **links})


@for_auditors
@require_POST
def export(request: HttpRequest) -> HttpResponseBase:
    asked, format = _search_in(request.POST), request.POST.get("format", "")
    return downloads.export_response(
        request, viewer_of(request), asked.query, asked.what, format, get_current_timezone()
    )


@for_auditors
@require_POST
def verify_log(request: HttpRequest) -> HttpResponse:
    tenant = viewer_of(request).tenant_id
    upkeep.bring_up_to_date(tenant)
    if (checkpoint := _latest_checkpoint(tenant)) and checkpoint["size"] > MOST_VERIFIED_ON_A_PAGE:
        raise TooLarge(
            f"A log of over {MOST_VERIFIED_ON_A_PAGE:,} events is verified with: secondkey audit verify"
        )
    return render(request, "audit/verified.html", {"report": verify(tenant)})


@for_auditors
@require_safe
def checkpoint_file(request: HttpRequest) -> HttpResponse:
    checkpoint = upkeep.checkpoint_now(viewer_of(request).tenant_id)
    return downloads.document_response(
        checkpoint, f"checkpoint-{checkpoint['tenant']}-{checkpoint['size']}.json"
    )


@for_auditors
@require_safe
def receipt(request: HttpRequest, call_id: str) -> HttpResponse:
    issued = issue_receipt(viewer_of(request).tenant_id, call_id)
    context = {"receipt": issued, "call": issued["summary"], "proved": check_receipt(issued, [issued["key"]])}
    return render(request, "audit/receipt.html", {**context, "edits": edits_in(issued["events"])})


@for_auditors
@require_safe
def receipt_file(request: HttpRequest, call_id: str) -> HttpResponse:
    issued = issue_receipt(viewer_of(request).tenant_id, call_id)
    return downloads.document_response(issued, f"receipt-{issued['call']}.json")
