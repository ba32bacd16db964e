"""Freezing from the browser. Stopping is safe, so a reviewer may; starting again takes an admin."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.models import Agent, Role
from accounts.signin.views import user_of
from approvals.requests import came_from, tenant_of
from dispatch import actions
from dispatch.catalog.in_force import current_catalog
from secondkey_common.viewers import role_required

FREEZERS = (Role.REVIEWER, Role.ADMIN)


@role_required(*FREEZERS)
@require_safe
def choose(request: HttpRequest) -> HttpResponse:
    tenant = tenant_of(request)
    agents = Agent.objects.filter(tenant_id=tenant).order_by("name").values_list("name", flat=True)
    tools = sorted(current_catalog(tenant).tools)
    scopes = [("writes", "All writes", []), ("agent", "One agent", agents), ("tool", "One tool", tools)]
    return render(request, "freezes/freezes.html", {"scopes": scopes})


@role_required(*Role.values)
@require_safe
def banner(request: HttpRequest) -> HttpResponse:
    return render(request, "freezes/banner.html")


@role_required(*FREEZERS)
@require_POST
def freeze(request: HttpRequest) -> HttpResponse:
    scope, target, reason = (request.POST.get(name, "") for name in ("scope", "target", "reason"))
    actions.freeze(tenant_of(request), scope, target, reason=reason, actor=user_of(request).actor)
    return redirect(came_from(request))


@role_required(Role.ADMIN)
@require_POST
def lift(request: HttpRequest) -> HttpResponse:
    scope, target = (request.POST.get(name, "") for name in ("scope", "target"))
    actions.lift(tenant_of(request), scope, target, actor=user_of(request).actor)
    messages.success(request, "The freeze is lifted.")
    return redirect(came_from(request))
