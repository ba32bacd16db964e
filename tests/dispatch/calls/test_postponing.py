"""A rate limit or an outage after the vote leaves the approval standing."""

import time

import pytest
from django.utils import timezone

from audit.proof.checking import check_receipt
from dispatch import actions
from dispatch.kinds.http import answers
from dispatch.kinds.sandboxed.session import SandboxSession
from dispatch.models import Call, Claim
from sandbox.egress import Response
from sandbox.errors import Busy, Missing
from tests.support.mcp import ScriptedServer, guard, text
from tests.support.pausing import let_expire
from tests.support.shop import Reply
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

LATER = {"Retry-After": "600"}
INSPECTS = """
def inspect(args, ctx):
    answer = ctx.http("GET", args["url"])
    page = (answer if answer.status == 404 else answer.raise_for_status()).json()
    if "raises" in page:
        raise type(page["raises"], (Exception,), {})
    return {"id": "page", "version": page["version"]}

def run(args, ctx):
    return "done"
"""


def used_up(seconds):
    return {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time() + seconds))}


def postponed(cast, call):
    assert cast.reviewer.approve(call).status_code == 200
    eventually(lambda: "call.postponed" in dict(cast.events(call)))
    return Call.objects.get(id=call["id"])


def come_due(call):
    Call.objects.filter(id=call["id"], waiting_for="upstream").update(due_at=timezone.now())


@pytest.fixture
def held(cast, shop):
    cast.guard(shop)
    return cast.agent.refund()


@pytest.mark.parametrize("status", [403, 429, 503])
def test_it_waits_as_long_as_it_is_told_holding_nothing_and_runs_on_the_same_vote(cast, shop, held, status):
    shop.fail_next("GET", status, headers=used_up(600) if status == 403 else LATER)
    row = postponed(cast, held)

    assert (row.status, row.lease, Claim.objects.filter(call=row).count()) == ("queued", "", 0)
    assert (row.due_at - row.changed_at).total_seconds() > 500
    come_due(held)
    assert (cast.agent.outcome(held)["status"], len(shop.effects)) == ("succeeded", 1)
    assert dict(cast.events(held))["call.started"]["digest"] == held["approval"]["digest"]


def test_an_outage_is_one_event_and_what_changed_meanwhile_needs_a_new_vote(cast, shop, held):
    shop.fail_next("GET", 502)
    shop.fail_next("GET", 502)
    shop.change_order("ORDER-1")
    cast.reviewer.approve(held)

    assert (cast.back_in_review(held)["status"], shop.writes) == ("pending_approval", [])
    assert [kind for kind, _ in cast.events(held)].count("call.postponed") == 1


@pytest.mark.parametrize(
    ("status", "happen"),
    [
        ("expired", lambda cast, call: let_expire(call)),
        ("denied", lambda cast, call: actions.freeze(cast.tenant, "writes", actor="cli")),
        ("cancelled", lambda cast, call: actions.cancel_call(call["id"], actor="cli")),
    ],
)
def test_it_can_still_be_withdrawn(cast, shop, held, status, happen):
    shop.fail_next("GET", 429, headers=LATER)
    postponed(cast, held)
    happen(cast, held)
    come_due(held)

    assert (cast.agent.outcome(held)["status"], shop.writes) == (status, [])


@pytest.mark.parametrize(
    ("status", "headers", "code"),
    [
        (403, {"x-ratelimit-remaining": "7"}, "not_found_or_forbidden"),
        (401, {}, "tool_error"),
        (429, {"Retry-After": "86400"}, "tool_error"),
    ],
)
def test_what_will_not_pass_in_time_ends_it_at_once(cast, shop, held, status, headers, code):
    shop.fail_next("GET", status, headers=headers)

    assert cast.approved(held)["error"]["code"] == code


def test_a_write_that_is_turned_away_runs_later_on_the_same_vote_and_key(cast, shop, held):
    shop.fail_next("POST", 429, headers=LATER)
    row = postponed(cast, held)

    assert (row.status, row.lease, Claim.objects.filter(call=row).count()) == ("queued", "", 0)
    assert (row.due_at - row.changed_at).total_seconds() > 500
    come_due(held)
    assert (cast.agent.outcome(held)["status"], len(shop.writes), len(shop.effects)) == ("succeeded", 2, 1)
    assert len({write.headers["Idempotency-Key"] for write in shop.writes}) == 1
    receipt = cast.auditor.get(f"/audit/calls/{held['id']}/receipt").json()
    assert check_receipt(receipt, [receipt["key"]])


def test_a_rate_limit_at_the_look_before_a_retry_is_not_taken_for_a_change(cast, shop, held):
    def limited(carry_on):
        shop.fail_next("GET", 429, headers=LATER)
        return Reply(429, {}, {})

    shop.on_next("POST", limited)
    postponed(cast, held)
    come_due(held)

    assert (cast.agent.outcome(held)["status"], len(shop.effects)) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("status", "happen"),
    [
        ("expired", lambda cast, shop, call: let_expire(call)),
        ("denied", lambda cast, shop, call: actions.freeze(cast.tenant, "writes", actor="cli")),
        ("pending_approval", lambda cast, shop, call: shop.change_order("ORDER-1")),
    ],
)
def test_a_write_that_was_turned_away_is_decided_afresh(cast, shop, held, status, happen):
    shop.fail_next("POST", 429, headers=LATER)
    postponed(cast, held)
    happen(cast, shop, held)
    come_due(held)

    eventually(lambda: cast.agent.now(held)["status"] == status)
    assert (len(shop.writes), shop.effects) == (1, [])


@pytest.mark.parametrize(
    ("tool", "first", "status"), [({"idempotent": True}, [500], "unknown"), ({"retries": 0}, [], "failed")]
)
def test_a_write_in_doubt_or_with_no_retries_never_gets_its_approval_back(cast, shop, tool, first, status):
    cast.guard(shop, refund=tool)
    for each in first:
        shop.fail_next("POST", each)
    shop.fail_next("POST", 429, headers=LATER)

    assert cast.approved(cast.agent.refund())["status"] == status


@pytest.mark.no_database
@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"x-ratelimit-remaining": "0"}, b"", 60),
        ({"ratelimit-remaining": "0", "ratelimit-reset": "30"}, b"", 30),
        ({"x-rate-limit-remaining": "0", "x-rate-limit-reset": "1700000000000"}, b"", 1),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "9" * 400}, b"", 86400),
        ({}, b'{"message": "You have exceeded a secondary rate limit."}', 60),
        ({}, b'{"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}', 60),
        ({"x-ratelimit-remaining": "10", "x-ratelimit-reset": "30"}, b"", None),
    ],
)
def test_a_403_is_a_rate_limit_in_each_way_that_services_say_so(headers, body, wait):
    failure = answers.failure(Response(403, headers, body), is_write=True)

    assert (failure.retry_after, failure.transient, failure.no_effect) == (wait, bool(wait), True)


@pytest.fixture
def python_tool(cast):
    with scripted_upstream() as server:
        server.routes["GET /page"] = (200, {"version": 1})
        tool = {
            "effect": "write",
            "high_impact": True,
            "python": "tool.py",
            "input": {"type": "object", "properties": {"url": {"type": "string"}}},
            "sandbox": {"isolation": "none", "egress": [server.host]},
        }
        config = {"version": 1, "tools": {"publish": tool}, "rules": [{"name": "all", "then": "allow"}]}
        cast.apply(config, {"tool.py": INSPECTS})
        yield server, cast.back_in_review(cast.agent.call("publish", {"url": f"{server.url}/page"}))


@pytest.mark.parametrize("answer", [(404, b"Gone"), (200, {}), (200, {"raises": "NoSuchKey"})])
def test_a_python_tool_does_not_wait_for_what_was_deleted(cast, python_tool, answer):
    server, call = python_tool
    server.routes["GET /page"] = answer

    assert cast.approved(call)["status"] == "failed"


@pytest.mark.parametrize("answer", [(403, {}, {"x-ratelimit-remaining": "0"}), (200, b"Down for repairs")])
def test_a_python_tool_waits_too(cast, python_tool, answer):
    server, call = python_tool
    server.routes["GET /page"] = answer
    postponed(cast, call)
    server.routes["GET /page"] = (200, {"version": 1})
    come_due(call)

    assert cast.agent.outcome(call)["status"] == "succeeded"


def test_a_sandbox_is_waited_for_unless_it_is_not_set_up(cast, python_tool, monkeypatch):
    _, call = python_tool
    errors = [Missing("not installed"), Busy("full")]

    def borrow(*_):
        raise errors.pop()

    monkeypatch.setattr(SandboxSession, "_borrow", borrow)

    assert "not set up" in cast.approved(call)["error"]["message"]
    assert "busy" in dict(cast.events(call))["call.postponed"]["error"]["message"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda handler: handler.reply(429, "", LATER),
        lambda handler: handler.answer(result=text("API rate limit exceeded") | {"isError": True}),
        lambda handler: handler.answer(result=text("lookup db: no such host") | {"isError": True}),
        lambda handler: handler.reply(503),
    ],
)
def test_an_mcp_tool_waits_too(cast, fault):
    with ScriptedServer() as notes:
        guard(cast, notes=notes.entry(write_note={"inspect": {"tool": "read_note"}}))
        call = cast.agent.call("write_note", {"text": "second"})
        notes.faults.append(fault)
        postponed(cast, call)
        come_due(call)

        assert (cast.agent.outcome(call)["status"], notes.note) == ("succeeded", "second")


@pytest.mark.parametrize("error", ["ENOENT: no such file, open 'a'", "GET /notes/1: 404 Not Found"])
def test_an_mcp_tool_does_not_wait_for_what_was_deleted(cast, error):
    with ScriptedServer() as notes:
        guard(cast, notes=notes.entry(write_note={"inspect": {"tool": "read_note"}}))
        call = cast.agent.call("write_note", {"text": "second"})
        notes.faults.append(lambda handler: handler.answer(result=text(error) | {"isError": True}))

        assert (cast.approved(call)["status"], notes.note != "second") == ("failed", True)


def test_an_mcp_server_that_is_down_when_its_pins_are_checked_is_waited_for(cast):
    with ScriptedServer() as notes:
        guard(cast, notes=notes.entry())
        call = cast.agent.call("write_note", {"text": "second"})
        notes.closing.set()
        postponed(cast, call)
        notes.closing.clear()

        assert (cast.agent.outcome(call)["status"], notes.note) == ("succeeded", "second")
