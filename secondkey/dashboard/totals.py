"""A query's total, on the audit page. It needs the catalogs, which `audit` cannot read."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.timezone import get_current_timezone
from django.views.decorators.http import require_safe

from audit.search.plan import plan
from audit.views import for_auditors
from secondkey.analysis import totals
from secondkey_common.errors import TooLarge
from secondkey_common.viewers import viewer_of


@for_auditors
@require_safe
def total_card(request: HttpRequest) -> HttpResponse:
    planned = plan(viewer_of(request).tenant_id, request.GET.get("q", ""), zone=get_current_timezone())
    try:
        return render(request, "audit/total.html", {"total": totals.for_a_request(planned)})
    except TooLarge as refusal:
        return render(request, "audit/total.html", {"refusal": refusal})
