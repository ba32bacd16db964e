"""The path of a call, from proposal to result."""

import pytest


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
