"""The pages on which a person connects an account. A principal need not be a user, or have any role."""

import secrets

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods

from accounts.signin.views import user_of
from dispatch.catalog.in_force import current_catalog
from dispatch.models import ConnectLink
from dispatch.oauth import addresses, connections, consent, links
from secondkey_common.errors import NotFound, Refusal

_BROWSER = "connecting"


@require_http_methods(["GET", "HEAD", "POST"])
def link_page(request: HttpRequest, link_id: str, key: str) -> HttpResponse:
    """Looking spends nothing, so a chat's preview of the link leaves it whole."""
    try:
        link = consent.find_link(link_id, key)
        if not (by_application := consent.application_confirms(link)):
            if not request.user.is_authenticated:
                return redirect_to_login(request.path)
            consent.check_is_for(link, user_of(request))
        if request.method != "POST":
            entry = connections.entry_of(link)
            scopes = entry.oauth.scopes or link.asked["scopes"]
            return render(
                request,
                "connect/link.html",
                {"link": link, "hosts": ", ".join(entry.hosts), "scopes": scopes},
            )
        browser = request.session.setdefault(_BROWSER, secrets.token_urlsafe(32))
        if by_application:
            return HttpResponseRedirect(consent.begin_with_application(link, browser))
        return HttpResponseRedirect(consent.begin_signed_in(link, user_of(request), browser))
    except Refusal as refusal:
        return _refused(request, refusal)


@require_GET
def callback(request: HttpRequest, tenant: str, credential: str) -> HttpResponse:
    try:
        made = consent.finish(tenant, credential, request.GET.dict(), request.session.get(_BROWSER, ""))
    except Refusal as refusal:
        return _refused(request, refusal)
    return render(request, "connect/done.html", {"connection": made})


@require_GET
def client_metadata(request: HttpRequest, tenant: str, credential: str) -> HttpResponse:
    """The same for any names, so it tells a stranger nothing about the catalog."""
    client_id = addresses.metadata_url(tenant, credential)
    return JsonResponse({"client_id": client_id, **addresses.client_metadata(tenant, credential)})


@require_http_methods(["GET", "HEAD", "POST"])
def own_connections(request: HttpRequest) -> HttpResponse:
    """With the links that wait for this user, since many MCP clients would never show them one."""
    if not request.user.is_authenticated:
        return redirect_to_login(request.path)
    user = user_of(request)
    if request.method == "POST":
        found = connections.find_connection(user.tenant_id, request.POST.get("connection", ""))
        if not user.is_principal(found.principal_id):
            raise NotFound("There is no such connection.")
        connections.revoke(found, actor=user.actor)
        messages.success(request, f"Disconnected {found.credential}.")
        return redirect(request.path)
    owners = connections.connections_of(user.tenant_id).values_list("id", "principal_id")
    mine = connections.connections_of(user.tenant_id).filter(
        id__in=[id for id, who in owners if user.is_principal(who)]
    )
    config = current_catalog(user.tenant_id).config
    unopened = links.unexpired().filter(tenant_id=user.tenant_id, stage=ConnectLink.Stage.NEW).order_by("id")
    latest = {
        (each.credential, each.principal_id): each
        for each in unopened
        if user.is_principal(each.principal_id)
    }
    for each in mine:
        if (
            link := latest.get((each.credential, each.principal_id))
        ) and link.expires_at - links.LIFETIME < each.created_at:
            del latest[each.credential, each.principal_id]
    context = {
        "connections": [(each, connections.state_of(each, config)) for each in mine],
        "links": [(each, addresses.link_url(each.id)) for each in latest.values()],
    }
    return render(request, "connect/own.html", context)


def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return render(request, "connect/refused.html", {"reason": str(refusal)}, status=refusal.status)
