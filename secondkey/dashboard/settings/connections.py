"""OAuth credentials, and the accounts that are connected to them."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from accounts.signin.views import user_of
from dispatch.catalog.in_force import current_catalog
from dispatch.oauth import addresses, links
from dispatch.oauth.connections import connections_of, find_connection, revoke, state_of
from secondkey.dashboard.settings.common import done, show

ON_A_PAGE = 100


def connections(request: HttpRequest) -> HttpResponse:
    tenant, principal = user_of(request).tenant_id, request.GET.get("principal", "").strip()
    config, found = current_catalog(tenant).config, connections_of(tenant)
    page = Paginator(found.filter(principal_id=principal) if principal else found, ON_A_PAGE).get_page(
        request.GET.get("page")
    )
    credentials = [
        (name, entry.oauth2, addresses.redirect_uri(tenant, name))
        for name, entry in config.credentials.items()
        if entry.oauth2
    ]
    rows = [(each, state_of(each, config)) for each in page]
    return show(
        request,
        "connections",
        "connections",
        credentials=credentials,
        connections=rows,
        page=page,
        principal=principal,
    )


def connect_shared(request: HttpRequest) -> HttpResponse:
    tenant, name = user_of(request).tenant_id, request.POST.get("credential", "")
    return redirect(links.issue(tenant, name, current_catalog(tenant).config.credentials.get(name)))


def revoke_connection(request: HttpRequest) -> HttpResponse:
    admin = user_of(request)
    found = find_connection(admin.tenant_id, request.POST.get("connection", ""))
    where = (
        "and at the provider" if revoke(found, actor=admin.actor) else "but the provider did not confirm it"
    )
    return done(request, reverse("settings:connections"), f"Revoked {found.credential} here, {where}.")
