import json

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from accounts.models import User
from accounts.signin.store import row_key
from approvals import urls as approvals_urls
from dispatch.models import Freeze
from secondkey.dashboard import hub
from secondkey.dashboard import urls as pages_urls
from secondkey.dashboard.hub import ACCESS_ENDED
from tests.support.browser import session_cookie

ROUTES = [(f"/approvals/{each.pattern}", each.callback) for each in approvals_urls.urlpatterns]
ROUTES += [(f"/{each.pattern}", each.callback) for each in pages_urls.urlpatterns]
# Whoever holds a link may open these, and tests/dispatch/oauth tries them.
ROUTES = [(route, view) for route, view in ROUTES if "connect/" not in route]


def filled(route, call_id="call_x", run_id="run_x"):
    values = {"<slug:call_id>": call_id, "<slug:run_id>": run_id, "<path:name>": "echo"}
    for slot, value in (values | {"<int:grant_id>": "1", "<int:number>": "1"}).items():
        route = route.replace(slot, value)
    return route


def test_every_page_sends_strangers_to_sign_in(db):
    stranger = Client(headers={"host": "127.0.0.1"})
    for route, _ in ROUTES:
        for response in (stranger.get(filled(route)), stranger.post(filled(route))):
            assert response.headers["location"].startswith("/accounts/login/"), route


@pytest.mark.parametrize(
    ("role", "closed"),
    [
        ("reviewer", ("/audit/", "/catalog/", "/freezes/lift")),
        ("auditor", ("/approvals/", "/freezes/set", "/freezes/lift")),
        ("admin", ()),
    ],
)
def test_each_role_is_refused_exactly_what_is_not_its_own(cast, visitor, role, closed):
    client = visitor(getattr(cast, role))
    for route, _ in ROUTES:
        refused = route.startswith(closed) or (role, route) == ("auditor", "/freezes/")
        assert (client.get(filled(route)).status_code == 403) == refused, route


def test_another_tenant_sees_nothing_of_a_call(cast, outsiders, shop, visitor):
    cast.guard(shop)
    call = cast.agent.refund(run="private-run")
    run_id = cast.events(call)[0][1]["run_id"]
    outsider = visitor(outsiders.new_person("olga", "reviewer", "auditor", "admin"))
    posted = {"digest": call["approval"]["digest"], "happened": "yes"}
    for route, _ in ROUTES:
        path = filled(route, call["id"], run_id)
        if "<" in route:
            assert {outsider.get(path).status_code, outsider.post(path, posted).status_code} <= {404, 405}, (
                route
            )
        else:
            text = outsider.get(path, {"shown": call["id"]}).text
            assert not any(word in text for word in ("ORDER-1", "private-run", "refund_order")), route
    outsider.post("/approvals/reject", {"chosen": f"{call['id']}:{posted['digest']}"})
    assert cast.agent.now(call)["status"] == "pending_approval"


def test_a_vote_needs_a_post_with_its_csrf_token(cast, shop, visitor):
    cast.guard(shop)
    call, client = cast.agent.refund(), visitor(cast.reviewer)
    vote = (f"/approvals/{call['id']}/approve", {"digest": call["approval"]["digest"]})
    assert client.get(*vote).status_code == 405
    client.handler.enforce_csrf_checks = True
    assert "That form has expired" in client.post(*vote).text
    assert cast.agent.now(call)["status"] == "pending_approval"


def socket(server, cookie, origin=None, path="/ws/live?feed"):
    headers = {"Cookie": f"{cookie['name']}={cookie['value']}"} if cookie else {}
    return connect(server.replace("http", "ws") + path, origin=origin, additional_headers=headers, proxy=None)


def until(opened, word):
    """Every message up to the first that holds the word."""
    heard = [opened.recv(60)]
    while word not in heard[-1]:
        heard.append(opened.recv(60))
    return heard


def test_the_socket_refuses_strangers_other_origins_and_users_with_no_role(cast, server):
    cookie, roleless = session_cookie(cast.reviewer.user), session_cookie(cast.auditor.user)
    User.objects.filter(id=cast.auditor.user.id).update(roles=[])
    attempts = [(None, server), (cookie | {"value": "x" * 32}, server), (roleless, server)]
    attempts += [(cookie, origin) for origin in (None, "null", "https://other.example", "http://127.0.0.1:1")]
    for attempt in attempts:
        with pytest.raises(InvalidStatus, match="403"):
            socket(server, *attempt)


def test_a_socket_hears_only_its_own_tenant(cast, outsiders, shop, server):
    cast.guard(shop)
    with socket(server, session_cookie(outsiders.auditor.user), server) as opened:
        assert json.loads(until(opened, "reset")[-1])["rows"] == []
        theirs, ours = cast.agent.refund(), outsiders.agent.call("anything")
        assert theirs["id"] not in "".join(until(opened, ours["id"]))


@pytest.mark.parametrize("change", [{"is_active": False}, {"password": "another"}, None])
def test_a_socket_closes_when_access_ends(cast, server, change):
    cookie = session_cookie(cast.reviewer.user)
    with socket(server, cookie, server) as opened:
        until(opened, "reset")
        if change:
            User.objects.filter(id=cast.reviewer.user.id).update(**change)
        else:
            Session.objects.filter(pk=row_key(cookie["value"])).delete()
        with pytest.raises(ConnectionClosed, match=str(ACCESS_ENDED)):
            until(opened, "no message says this")


def test_a_socket_hears_of_a_freeze_that_nothing_announced(cast, server, monkeypatch):
    monkeypatch.setattr(hub, "RESET_SECONDS", 3600)
    with socket(server, session_cookie(cast.reviewer.user), server) as opened:
        until(opened, "reset")
        Freeze.objects.create(tenant_id=cast.tenant, scope="writes", set_by="cli")
        assert any("reset" in opened.recv(60) for _ in range(20))
