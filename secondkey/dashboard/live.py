from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.models import Role
from accounts.signin.views import user_of
from dispatch.catalog.in_force import current_catalog
from secondkey.dashboard import feed, panels
from secondkey.dashboard.charts import SPANS, span_in
from secondkey.dashboard.freezes import FREEZERS
from secondkey_common.viewers import role_required


@role_required(*Role.values)
@require_safe
def live_page(request: HttpRequest) -> HttpResponse:
    user, wanted = user_of(request), feed.Filter.read(request.GET)
    catalog = current_catalog(user.tenant_id)
    tools = catalog.config.tools
    isolations = {name: tool.kind.least_isolation() for name, tool in catalog.tools.items()}
    context = {
        **panels.figures(user.tenant_id, span_in(request.GET)),
        "spans": SPANS,
        "rows": feed.rows(user.tenant_id, wanted),
        "filter": wanted,
        "outcomes": feed.OUTCOMES,
        "length": feed.LENGTH,
        "has_tools": bool(tools),
        "weak_tools": [each for each in isolations.items() if each[1] in ("none", "process")],
        "may_freeze": user.has_role(*FREEZERS),
        "public_url": settings.PUBLIC_URL,
    }
    return render(request, "live/live.html", context)


@role_required(*Role.values)
@require_safe
def waiting(request: HttpRequest) -> HttpResponse:
    """The figures are drawn once for every role, so their link is resolved here."""
    return redirect(
        "/approvals/" if user_of(request).has_role(Role.REVIEWER, Role.ADMIN) else "/?outcome=held"
    )
