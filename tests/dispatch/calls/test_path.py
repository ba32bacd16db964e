"""The path of a call, from proposal to result."""

import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from dispatch import changes
from dispatch.api import long_polls
from dispatch.api.responses import CallObject, RunObject, TurnObject
from dispatch.models import Call
from tests.support.waiting import at_once, eventually


@pytest.fixture(autouse=True)
def guarded(cast, shop):
    cast.guard(shop)


def test_an_allowed_read_returns_the_tools_result(cast):
    call = cast.agent.call("list_my_orders", id="toolu_1", run="ticket-17")

    assert (call["status"], call["is_error"], call["error"]) == ("succeeded", False, None)
    assert [order["id"] for order in call["data"]] == ["ORDER-1", "ORDER-2"]
    assert (call["provider_id"], call["run"]) == ("toolu_1", "ticket-17")
    assert [kind for kind, _ in cast.events(call)] == ["call.proposed", "call.started", "call.finished"]


def test_a_high_impact_write_waits_at_a_preview_and_runs_once_approved(cast, shop):
    held = cast.agent.refund(42_000)

    assert (held["status"], held["error"]["code"], shop.writes) == (
        "pending_approval",
        "approval_required",
        [],
    )
    approval = cast.reviewer.approval(held)
    assert approval["binding"] == "atomic"
    assert approval["preview"]["summary"] == "Refund $420.00 on ORDER-1"
    assert approval["preview"]["after"]["refunded_cents"] == 42_000

    done = cast.approved(held)

    assert (done["status"], done["data"]["refunded_cents"]) == ("succeeded", 42_000)
    assert shop.effects == [("ORDER-1", {"amount": 42_000})]
    assert [kind.removeprefix("call.") for kind, _ in cast.events(done)] == [
        *("proposed", "held", "voted", "approved", "started", "finished")
    ]


def test_a_missing_object_and_someone_elses_give_the_same_answer(cast, shop):
    answers = [cast.agent.refund(order=order) for order in ("ORDER-9", "ORDER-404")]

    assert answers[0]["error"]["code"] == "not_found_or_forbidden"
    assert {**answers[0], "id": ""} == {**answers[1], "id": ""}
    assert shop.writes == []


def test_a_business_refusal_is_told_only_to_the_owner(cast):
    own, others = cast.agent.refund(100_001), cast.agent.refund(100_001, "ORDER-9")

    assert (own["status"], own["error"]) == (
        "failed",
        {"class": "tool", "code": "too_much", "message": "More than was paid."},
    )
    assert others["error"]["code"] == "not_found_or_forbidden"


def test_a_tool_that_the_agent_can_never_use_does_not_exist_for_it(cast):
    stranger = cast.new_agent("stranger", roles=["sales"])

    hidden, absent = stranger.call("get_order"), stranger.call("get_ordre")

    assert hidden["error"] == absent["error"]
    assert (hidden["status"], hidden["error"]["code"]) == ("invalid", "unknown_tool")
    assert stranger.get("/tools").json() == {"tools": []}
    assert "Did you mean get_order?" in cast.agent.call("get_ordre")["content"]


def test_with_no_catalog_nothing_is_allowed(outsiders):
    assert outsiders.agent.call("get_order")["error"]["code"] == "unknown_tool"


@pytest.mark.parametrize(
    ("arguments", "code", "mention"),
    [
        ('{"order": "ORDER-1", "cents": 1, "cents": 2}', "invalid_json", "cents"),
        ('{"order": "ORDER-1", "cents": NaN}', "invalid_json", "cents"),
        ('{"order": "ORDER-1\\u0000", "cents": 1}', "invalid_json", "order"),
        ('{"order": "\\ud800", "cents": 1}', "invalid_json", "order"),
        ('{"order": "ORDER-1", "cents": 9007199254740993}', "invalid_json", "cents"),
        ('{"order": "ORDER-1\\n", "cents": 1}', "invalid_arguments", "order"),
        ('{"order": "ORDER-1", "cents": 1, "is_admin": true}', "invalid_arguments", "is_admin"),
        ('{"order": "ORDER-1", "cents": 1, "note": "[REDACTED:card]"}', "invalid_arguments", "marker"),
        ("{}", "invalid_arguments", "order"),
    ],
)
def test_bad_arguments_spoil_the_call_and_not_the_request(cast, shop, arguments, code, mention):
    inline = cast.agent.post("/calls", content=f'{{"tool": "refund_order", "arguments": {arguments}}}').json()
    as_text = cast.agent.call("refund_order", arguments, run="text")

    for call in (inline, as_text):
        assert (call["status"], call["error"]["class"], call["error"]["code"]) == ("invalid", "model", code)
        assert mention in call["content"]
    assert shop.requests == []


@pytest.mark.parametrize("blank", [None, "", "  ", "{}"])
def test_blank_arguments_mean_none(cast, blank):
    assert cast.agent.call("list_my_orders", blank)["status"] == "succeeded"


def test_a_repair_comes_before_policy_and_the_digest_and_is_recorded(cast, shop):
    held = cast.agent.call("refund_order", {"order": "ORDER-1", "cents": "500"})

    assert cast.reviewer.approval(held)["arguments"]["cents"] == 500
    assert "cents" in cast.events(held)[0][1]["repairs"][0]

    cast.guard(shop, refund={"repair": False})
    assert cast.agent.call("refund_order", {"order": "ORDER-1", "cents": "600"})["status"] == "invalid"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("{", 400),
        ("[]", 422),
        ("{}", 422),
        ('{"tool": "echo", "on_behalf": "ada"}', 422),
        ('{"tool": "echo", "run": "a", "run": "b"}', 422),
        ('{"tool": "echo", "run": "a\\u0000"}', 422),
        ('{"tool": "echo", "on_behalf_of": {"id": "ada", "attributes": {"n": NaN}}}', 422),
        ('{"tool": "echo", "arguments": "' + "x" * 4 * 1024 * 1024 + '"}', 413),
    ],
    ids=range(8),
)
def test_a_fault_of_the_request_is_a_problem_and_makes_no_call(cast, body, status):
    response = cast.agent.post("/calls", content=body)

    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert response.json()["detail"]
    assert not Call.objects.filter(tenant=cast.tenant).exists()


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("[]", "the body: Input should be an object"),
        ('{"tool": "a", "tool": "b"}', "tool: the key appears more than once; send it once"),
        ('{"tool": "a", "on_behalf_of": {"id": 1}}', "on_behalf_of.id: Input should be a valid string"),
    ],
)
def test_a_problem_speaks_of_the_request_and_not_of_python(cast, body, detail):
    assert detail in cast.agent.request("POST", "/calls", content=body).json()["detail"]


def test_a_blank_query_value_is_an_absent_one(cast):
    assert cast.agent.get("/tools", format="", toolset="", q="").json() == cast.agent.get("/tools").json()
    assert cast.reviewer.get("/approvals", cursor="").json() == {"items": [], "next": None}


def test_an_agent_acts_only_for_the_principals_that_its_key_allows(cast):
    narrow, bare = cast.new_agent("narrow", acts_for=["a*"]), cast.new_agent("bare", acts_for=[])

    assert narrow.call("list_my_orders")["status"] == "succeeded"
    assert narrow.post("/calls", {"tool": "list_my_orders", "on_behalf_of": "ben"}).status_code == 403
    assert bare.post("/calls", {"tool": "list_my_orders", "on_behalf_of": "ada"}).status_code == 403
    assert bare.call("get_order", {"order": "ORDER-1"}, on_behalf_of=None)["status"] == "denied"


def test_a_run_stays_with_its_principal(cast):
    cast.agent.call("list_my_orders", run="ticket")

    assert (
        cast.agent.post("/calls", {"tool": "echo", "run": "ticket", "on_behalf_of": "ben"}).status_code == 409
    )


def test_the_same_idempotency_key_gives_the_same_call(cast, shop):
    calls = at_once(10, lambda _: cast.agent.call("send", {"to": "x"}, key="one"))
    other = cast.agent.post(
        "/calls", {"tool": "send", "on_behalf_of": "ada"}, headers={"Idempotency-Key": '"one"'}
    )

    assert {(call["id"], call["status"]) for call in calls} == {(calls[0]["id"], "succeeded")}
    assert (len(shop.writes), other.status_code) == (1, 422)
    assert cast.new_agent("second").call("send", {"to": "x"}, key="one")["id"] != calls[0]["id"]


def test_one_key_sent_at_once_for_different_runs_makes_one_call(cast, shop):
    def send(number):
        return cast.agent.post(
            "/calls", {"tool": "send", "run": f"run-{number}"}, headers={"Idempotency-Key": "k"}
        )

    assert sorted(response.status_code for response in at_once(8, send)) == [200] + [422] * 7
    assert len(shop.writes) == 1


def test_long_polls_hold_no_threads_and_end_when_the_call_does(cast):
    held = cast.agent.refund()
    before = threading.active_count()
    request = f"GET /api/v1/calls/{held['id']}?wait=100 HTTP/1.0\r\n"
    request += f"Authorization: Bearer {cast.agent.bearer}\r\n\r\n"
    with ExitStack() as stack:
        address = urlsplit(cast.agent.url)
        polls = [
            stack.enter_context(socket.create_connection((address.hostname, address.port), 60))
            for _ in range(150)
        ]
        for poll in polls:
            poll.sendall(request.encode())
        eventually(lambda: len(long_polls._watches.get(held["id"], ())) == len(polls))

        assert threading.active_count() - before < 20
        assert cast.agent.call("list_my_orders")["status"] == "succeeded"  # more polls than connections

        cast.reviewer.approve(held)
        assert all(b'"succeeded"' in poll.makefile("rb").read() for poll in polls)


def test_a_long_poll_ends_even_if_every_nudge_is_lost(cast, monkeypatch):
    held = cast.agent.refund()
    monkeypatch.setattr(changes, "publish", lambda message: None)

    _, outcome = at_once(
        2, lambda number: cast.agent.outcome(held) if number else _approve_when_watched(cast, held)
    )

    assert outcome["status"] == "succeeded"


def _approve_when_watched(cast, held):
    eventually(lambda: any(watch.seen for watch in list(long_polls._watches.get(held["id"], ()))))
    cast.reviewer.approve(held)


def test_responses_are_what_the_openapi_document_says(cast):
    held = cast.agent.refund(run="r")
    turn = cast.agent.turn([("echo", "{}")], run="r").json()
    run = cast.agent.get("/runs/r").json()

    for model, body in (
        (CallObject, held),
        (CallObject, cast.approved(held)),
        (TurnObject, turn),
        (RunObject, run),
    ):
        assert model.model_validate(body).model_dump(by_alias=True).keys() == body.keys()
    assert cast.agent.get("/openapi.json").json()["paths"]["/api/v1/calls"]["post"]["security"]
