"""An approval binds the request itself, and no argument can steer a request to another route."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from audit.proof.checking import check_receipt
from dispatch.catalog.problems import BadFile
from tests.support.catalogs import taking
from tests.support.ports import free_port
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually


def catalog(rules=(), **tools):
    return {"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}, *rules]}


@pytest.fixture
def bank():
    with scripted_upstream() as server:
        server.invoice = {"payee": "A", "revision": 1, "seen": 1, "route": "slow", "desk": "one"}
        server.routes = {"GET /invoice": (200, server.invoice), "POST /pay": (200, {"paid": True})}
        server.payments = lambda: [seen for seen in server.seen if seen.method == "POST"]
        yield server


def pay(bank, **inspect):
    http = {
        "method": "POST",
        "url": f"{bank.url}/pay?route={{resource.route}}",
        "headers": {"X-Desk": "{resource.desk}"},
        "body": '{"payee": resource.payee, "meta": [{"seen": resource.seen}]}',
        "inspect": {"url": f"{bank.url}/invoice", "version": "resource.revision", **inspect},
    }
    return {"effect": "write", "high_impact": True, "http": http}


@pytest.mark.parametrize("moved", ["payee", "route", "desk"])
def test_a_request_that_moves_under_the_same_version_comes_back(cast, bank, moved):
    cast.apply(catalog(pay=pay(bank)))
    held = cast.agent.call("pay")
    bank.invoice[moved] = "B"
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)
    assert (again["status"], bank.payments()) == ("pending_approval", [])
    assert again["approval"]["digest"] != held["approval"]["digest"]
    shown = cast.reviewer.approval(again)["request"]
    assert cast.approved(again)["status"] == "succeeded"
    (sent,) = bank.payments()
    assert (bank.url + sent.target, json.loads(sent.body)) == (shown["url"], shown["body"])
    assert sent.headers["X-Desk"] == shown["headers"]["X-Desk"]


@pytest.mark.parametrize(
    ("path", "moved"),
    [
        ("body.meta[0].seen", "seen"),
        ("request.body.meta.*.seen", "seen"),
        ("meta[*].seen", "seen"),
        ("query.route", "route"),
        ("headers.x-desk", "desk"),
    ],
)
def test_what_is_volatile_may_move_and_nothing_else(cast, bank, path, moved):
    cast.apply(catalog(pay=pay(bank, volatile=[path])))
    held = cast.agent.call("pay")
    assert cast.reviewer.approval(held)["volatile"] == [path]
    bank.invoice[moved] = "B"
    assert cast.approved(held)["status"] == "succeeded"

    held = cast.agent.call("pay")
    bank.invoice["payee"] = "B"
    cast.reviewer.approve(held)
    assert (cast.back_in_review(held)["status"], len(bank.payments())) == ("pending_approval", 1)


@pytest.mark.parametrize("padding", [0, 300_000], ids=["whole", "sampled"])
def test_a_part_of_the_preview_may_be_volatile(cast, bank, padding):
    bank.invoice.update(clock=1, notes="x" * padding)
    cast.apply(catalog(pay=pay(bank, before="resource", after='{"paid": true}', volatile=["clock"])))
    held = cast.agent.call("pay")
    assert ("sample" in cast.reviewer.approval(held)["preview"]) == bool(padding)
    bank.invoice["clock"] = 2
    assert cast.approved(held)["status"] == "succeeded"


@pytest.mark.parametrize("path", ["body", "url", "request.method", "*", "body.*", "headers", "a..b", ""])
def test_volatile_cannot_unbind_a_whole_part(cast, bank, path):
    with pytest.raises(BadFile, match="volatile"):
        cast.apply(catalog(pay=pay(bank, volatile=[path])))


def test_a_receipt_proves_the_request_unless_it_is_made_from_something_redacted(cast, bank):
    cast.apply(catalog(pay=pay(bank), hidden=pay(bank) | {"redact": ["seen"]}))
    for tool, is_disclosed in (("pay", True), ("hidden", False)):
        held = cast.agent.call(tool)
        cast.reviewer.post(f"/approvals/{held['id']}/reveal")
        cast.approved(held)
        receipt = cast.auditor.get(f"/audit/calls/{held['id']}/receipt").json()
        assert check_receipt(receipt, [receipt["key"]])
        event = dict(cast.events(held))["call.held"]
        assert (event["bound"]["format"], "request" in event["disclosed"]) == (2, is_disclosed)


def test_a_retry_does_not_send_a_request_that_has_moved_since_the_vote(cast, bank):
    def busy(_):
        bank.invoice["payee"] = "B"
        return 429, {}

    cast.apply(catalog(pay=pay(bank)))
    bank.routes["POST /pay"] = busy
    held = cast.agent.call("pay")
    cast.reviewer.approve(held)
    assert (cast.back_in_review(held)["status"], len(bank.payments())) == ("pending_approval", 1)


@pytest.fixture
def orders():
    """A stock Starlette service, which decodes a path before it routes."""
    reached, port = [], free_port()

    def route(path):
        async def answer(request):
            reached.append((path, *request.path_params.values()))
            return JSONResponse({})

        return Route(path, answer, methods=["POST"])

    paths = [
        "/orders/refund_all",
        "/orders/{id}:refund",
        "/orders/{id}/refund",
        "/orders/{id}",
        "/{rest:path}",
    ]
    server = uvicorn.Server(
        uvicorn.Config(Starlette(routes=list(map(route, paths))), port=port, log_config=None)
    )
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)

    def tool(path, **keys):
        http = {"method": "POST", "url": f"http://127.0.0.1:{port}{path}"}
        return {"effect": "write", "input": taking(order="string"), "http": http, **keys}

    yield tool, reached
    server.should_exit = True
    thread.join()


def test_a_path_argument_is_one_segment_and_never_another_tools_route(cast, orders):
    tool, reached = orders
    held = {"one": tool("/orders/{order}:refund"), "all": tool("/orders/refund_all")}
    cast.apply(catalog(note=tool("/orders/{order}"), **held))
    slashes = ["A1/refund", "A1\\refund", "A1%2Frefund", "A1%252frefund", "A1\uff0frefund"]
    for order in [
        *slashes,
        "..",
        "%2e%2e",
        "..;x",
        "",
        "A1:refund",
        "refund_all",
        "Refund_All;x",
        "refund_all.json",
        "refund_all ",
    ]:
        assert cast.agent.call("note", {"order": order})["error"]["code"] == "invalid_arguments", order
    assert reached == []
    for order in ("A1", "a b.c:d", "50%"):
        assert cast.agent.call("note", {"order": order})["status"] == "succeeded"
        assert reached.pop() == ("/orders/{id}", order)
    assert cast.agent.call("one", {"order": "A1"})["status"] == "succeeded"


def test_a_placeholder_may_opt_in_to_slashes(cast):
    with scripted_upstream() as files:

        def tool(path):
            http = {"method": "POST", "url": files.url + path}
            return {"effect": "write", "input": taking(name="string"), "http": http}

        cast.apply(catalog(a=tool("/a/{+name}"), b=tool("/b/{name*}"), purge=tool("/a/{+name}/purge")))
        for name in ("x/../y", "./x", "x/%2E%2E/y", "x\\..\\y", "/", "x/.."):
            assert {cast.agent.call(each, {"name": name})["status"] for each in "ab"} == {"invalid"}, name
        assert cast.agent.call("a", {"name": "x/y/purge/"})["status"] == "invalid"
        for each in ("a", "b", "purge"):
            cast.agent.call(each, {"name": "x/y?z"})
        assert [seen.target for seen in files.seen] == ["/a/x/y%3Fz", "/b/x%2Fy%3Fz", "/a/x/y%3Fz/purge"]


def test_a_hold_for_the_principal_adds_to_the_reviewer_of_a_high_impact_tool(cast):
    rule = {"name": "own", "then": "hold", "approvers": "principal", "expires": "7d"}
    cast.apply(catalog([rule], refund={"effect": "write", "high_impact": True, "mock": {}}))
    held = cast.agent.call("refund")
    assert datetime.fromisoformat(held["approval"]["expires_at"]) > datetime.now(UTC) + timedelta(days=6)
    assert cast.new_person("ada").approve(held).status_code == 200
    assert (cast.agent.now(held)["status"], cast.reviewer.approval(held)["needed"]) == ("pending_approval", 2)
    assert cast.approved(held)["status"] == "succeeded"


@pytest.mark.parametrize("where", ["url", "also"])
def test_an_inspection_cannot_be_steered_to_another_tools_route(cast, bank, where):
    steered = f"{bank.url}/orders/{{order}}"
    tool = pay(bank, **({"url": steered} if where == "url" else {"also": {"order": steered}}))
    purge = {"effect": "write", "high_impact": True, "http": {"url": f"{bank.url}/orders/purge"}}
    cast.apply(catalog(pay=tool | {"input": taking(order="string")}, purge=purge))
    assert "another tool" in cast.agent.call("pay", {"order": "purge"})["content"]
    assert "/orders/purge" not in [seen.target for seen in bank.seen]
