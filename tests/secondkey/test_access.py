"""Every route refuses strangers, the wrong role and another tenant. The routes come from the URL table."""

import re

import pytest
from django.conf import settings
from django.urls import URLResolver, get_resolver

from secondkey.api import api
from tests.support.browser import session_cookie
from tests.support.clients import Client, http

# What a stranger needs in order to sign in, or to learn how. /metrics has a token of its own.
# Connecting an account takes no role, and tests/dispatch/oauth tries those pages.
PUBLIC = re.compile(r"accounts/|\^?connect/|\.well-known/|\^?api\b|healthz$|metrics$")


def pages(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from pages(each.url_patterns, route)
        elif not PUBLIC.match(route):
            yield route, each.callback


def operations():
    for path, methods in api.get_openapi_schema()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path.removeprefix("/api/v1"), operation


@pytest.fixture
def held(cast, shop):
    cast.guard(shop)
    return cast.agent.refund(run="ticket")


def test_every_api_route_refuses_strangers_and_the_wrong_kind_of_caller(cast, held):
    nobody, wrong = Client(cast.agent.url, "ska_" + "0" * 48), set()
    for method, path, _ in operations():
        address = re.sub(r"\{\w+\}", held["id"], path)
        refused = {
            "approvals": [(cast.agent, 401), (cast.auditor, 403)],
            "audit": [(cast.agent, 401), (cast.reviewer, 403)],
        }.get(path.split("/")[1], [(cast.admin, 401), (cast.reviewer, 401)])
        for caller, status in [(nobody, 401), *refused]:
            if caller.request(method, address, {}).status_code != status:
                wrong.add((method, path))
        if http().request(method, f"{cast.agent.url}/api/v1{address}").status_code != 401:
            wrong.add((method, path))

    assert (wrong, len(list(operations())) > 20) == (set(), True)
    assert http().post(f"{cast.agent.url}/mcp", json={}).status_code == 401


def test_no_api_route_reaches_another_tenant_or_another_agents_calls(cast, outsiders, held):
    digest = {"digest": held["approval"]["digest"]}
    bodies = {"result": {"claim": "x"}, "edit": {**digest, "arguments": {}}, "settle": {"happened": True}}
    everything, neighbour = (
        outsiders.new_person("all", "reviewer", "auditor", "admin"),
        cast.new_agent("neighbour"),
    )
    for method, path, _ in operations():
        callers = [everything] if path.startswith(("/approvals", "/audit")) else [outsiders.agent, neighbour]
        for caller in callers if method != "PUT" else ():
            address = re.sub(r"\{\w+\}", "ticket" if path.startswith("/runs") else held["id"], path)
            response = caller.request(method, address, bodies.get(path.rpartition("/")[2], digest), wait=0)
            assert response.status_code == 404 or "{" not in path, (method, path, response.text)
            assert "ORDER-1" not in response.text

    assert cast.agent.now(held) == held


def browse(person, method, path):
    cookie, token = person and session_cookie(person.user), "t" * 32
    cookies = f"csrftoken={token}" + (f"; {cookie['name']}={cookie['value']}" if person else "")
    url = settings.PUBLIC_URL + path
    return http().request(method, url, headers={"Cookie": cookies, "X-CSRFToken": token})


def filled(route, held):
    return "/" + re.sub(r"<(\w+:)?\w+>", lambda found: "1" if found[1] == "int:" else held["id"], route)


def test_every_page_refuses_strangers_and_the_wrong_role(cast, held):
    people = {"reviewer": cast.reviewer, "auditor": cast.auditor, "admin": cast.admin}
    for route, view in pages():
        path = filled(route, held)
        for method in ("GET", "POST"):
            stranger = browse(None, method, path)
            assert (
                "/accounts/login/" in stranger.headers.get("Location", "") or stranger.status_code == 405
            ), route
            for role in people.keys() - set(view.roles):
                assert browse(people[role], method, path).status_code in (403, 405), (route, role)

    assert cast.agent.now(held) == held


def test_no_page_shows_another_tenants_call(cast, outsiders, held):
    everything = outsiders.new_person("all", "reviewer", "auditor", "admin")
    for route, _ in pages():
        response = browse(everything, "GET", filled(route, held))
        assert response.status_code < 500, route
        assert "ORDER-1" not in response.text, route

    assert "ORDER-1" in browse(cast.reviewer, "GET", f"/approvals/{held['id']}").text


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed"),
    [
        ("GET", "/api/v1/turns", 405, "POST"),
        ("DELETE", "/api/v1/runs/ticket", 405, "GET, PUT"),
        ("GET", "/api/v1/approvals/call_1/approve", 405, "POST"),
        ("POST", "/api/v1/audit/calls", 405, "GET"),
        *(("POST", path, 404, None) for path in ("/api", "/api/", "/api/v1", "/api/v1/", "/api/v1/calls/")),
    ],
)
def test_a_wrong_method_or_route_is_a_problem_document(cast, method, path, status, allowed):
    response = http().request(method, cast.agent.url + path)

    assert response.headers["Content-Type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert response.headers.get("Allow") == allowed
