"""An approval covers one digest, once, and everything is checked again just before the effect."""

import pytest
from django.db import OperationalError, transaction
from django.utils import timezone

from accounts.actions import revoke_key
from accounts.models import User
from audit.events import Kind
from dispatch import actions, events, transitions
from dispatch.calls import pipeline
from dispatch.models import Call
from dispatch.scheduling import queue
from tests.support.pausing import let_expire, worker_paused
from tests.support.waiting import at_once, eventually


@pytest.fixture
def held(cast, shop):
    cast.guard(shop)
    return cast.agent.refund(run="ticket")


def test_a_vote_with_another_digest_runs_nothing(cast, shop, held):
    other = cast.agent.refund(501)

    assert cast.reviewer.approve(held, digest=other["approval"]["digest"]).status_code == 409
    assert (cast.agent.now(held)["status"], cast.reviewer.approval(held)["votes"]) == ("pending_approval", [])
    assert shop.writes == []


def test_a_changed_resource_runs_nothing_and_comes_back(cast, shop, held):
    shop.change_order("ORDER-1", refunded_cents=700)
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)

    approval = cast.reviewer.approval(again)
    assert (approval["round"], approval["cause"], approval["votes"]) == (2, "changed", [])
    assert approval["preview"]["after"]["refunded_cents"] == 1200
    assert again["approval"]["expires_at"] == held["approval"]["expires_at"]
    assert cast.reviewer.approve(held).status_code == 409
    assert shop.writes == []

    assert cast.approved(again)["status"] == "succeeded"


def test_the_third_change_makes_it_stale(cast, shop, held):
    statuses = []
    for _ in range(3):
        shop.change_order("ORDER-1")
        cast.reviewer.approve(held)
        held = cast.back_in_review(held)
        statuses.append(held["status"])

    assert (statuses, shop.writes) == (["pending_approval", "pending_approval", "stale"], [])


def test_a_change_in_the_last_instant_is_refused_by_the_upstream_and_needs_a_new_vote(cast, shop, held):
    def change_first(carry_on):
        shop.change_order("ORDER-1")
        return carry_on()

    shop.on_next("POST", change_first)
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)

    assert (again["status"], shop.effects) == ("pending_approval", [])
    assert cast.approved(again)["status"] == "succeeded"
    assert len({write.headers["Idempotency-Key"] for write in shop.writes}) == 2


def test_an_approval_is_used_once_even_if_the_resource_looks_the_same(cast, shop, held):
    shop.fail_next("POST", 412)
    cast.reviewer.approve(held)

    assert (cast.back_in_review(held)["status"], len(shop.writes)) == ("pending_approval", 1)


def test_a_changed_tool_runs_nothing(cast, shop, held):
    config = shop.config()
    config["tools"]["refund_order"]["http"]["body"] = '{"amount": args.cents * 10}'
    cast.apply(config)
    cast.reviewer.approve(held)

    approval = cast.reviewer.approval(cast.back_in_review(held))
    assert (approval["round"], approval["request"]["body"], shop.writes) == (2, {"amount": 5000}, [])


def test_a_change_to_another_tool_leaves_the_approval_standing(cast, shop, held):
    config = shop.config()
    config["tools"]["echo"]["description"] = "Something else."
    cast.apply(config)

    assert cast.approved(held)["status"] == "succeeded"


def withdraw_tool(cast, shop):
    config = shop.config()
    del config["tools"]["refund_order"]
    cast.apply(config)


WITHDRAWALS = {
    "revoked key": ("forbidden", lambda cast, shop: revoke_key(cast.agent.row.keys.get(), actor="cli")),
    "new deny rule": (
        "forbidden",
        lambda cast, shop: cast.guard(shop, rules=[{"name": "no", "then": "deny"}]),
    ),
    "withdrawn tool": ("forbidden", withdraw_tool),
    "new owner": ("not_found_or_forbidden", lambda cast, shop: shop.change_order("ORDER-1", owner="ben")),
    "frozen writes": ("frozen", lambda cast, shop: actions.freeze(cast.tenant, "writes", actor="cli")),
    "frozen tool": (
        "frozen",
        lambda cast, shop: actions.freeze(cast.tenant, "tool", "refund_order", actor="cli"),
    ),
    "frozen agent": (
        "frozen",
        lambda cast, shop: actions.freeze(cast.tenant, "agent", "helper", actor="cli"),
    ),
    "cancelled run": ("cancelled", lambda cast, shop: cast.agent.post("/runs/ticket/cancel")),
    "passed deadline": (
        "deadline_exceeded",
        lambda cast, shop: cast.agent.request(
            "PUT", "/runs/ticket", {"deadline": timezone.now().isoformat()}
        ),
    ),
}


@pytest.mark.parametrize("name", WITHDRAWALS)
def test_an_approved_call_that_has_lost_its_standing_runs_nothing(cast, shop, held, name):
    code, withdraw = WITHDRAWALS[name]
    with worker_paused():
        assert cast.reviewer.approve(held).status_code == 200
        withdraw(cast, shop)

    assert eventually(lambda: Call.objects.get(id=held["id"]).error_code) == code
    assert shop.writes == []


@pytest.mark.parametrize("name", ["revoked key", "new deny rule", "frozen writes", "cancelled run"])
def test_standing_lost_during_the_last_inspection_still_stops_it(cast, shop, held, name):
    code, withdraw = WITHDRAWALS[name]
    inspecting, go = shop.stall_next("GET")
    cast.reviewer.approve(held)
    assert inspecting.wait(60)
    withdraw(cast, shop)
    go.set()

    assert eventually(lambda: Call.objects.get(id=held["id"]).error_code) == code
    assert shop.writes == []


def test_an_approval_expires(cast, shop, held):
    let_expire(held)

    assert cast.reviewer.approve(held).status_code == 409
    assert (cast.agent.outcome(held)["status"], shop.writes) == ("expired", [])


def test_an_approval_that_expires_before_its_call_starts_runs_nothing(cast, shop, held):
    with worker_paused():
        cast.reviewer.approve(held)
        let_expire(held)

    assert (cast.agent.outcome(held)["status"], shop.writes) == ("expired", [])


def test_an_approver_who_has_lost_the_role_no_longer_counts(cast, shop, held):
    with worker_paused():
        cast.reviewer.approve(held)
        User.objects.filter(id=cast.reviewer.user.id).update(roles=["auditor"])
    again = cast.back_in_review(held)

    assert (again["status"], shop.writes) == ("pending_approval", [])
    cast.new_person("second").approve(again)
    assert cast.agent.outcome(held)["status"] == "succeeded"


def test_twenty_approvals_at_once_give_one_effect(cast, shop, held):
    reviewers = [cast.new_person(f"reviewer-{number}") for number in range(20)]

    statuses = at_once(20, lambda number: reviewers[number].approve(held).status_code)

    assert sorted(statuses) == [200] + [409] * 19
    assert (cast.agent.outcome(held)["status"], len(shop.writes)) == ("succeeded", 1)


def test_a_task_delivered_many_times_gives_one_effect(cast, shop, held):
    with worker_paused():
        cast.reviewer.approve(held)
        at_once(10, lambda _: pipeline.advance(held["id"]))
    queue.send(held["id"])
    pipeline.advance(held["id"])

    assert (cast.agent.outcome(held)["status"], len(shop.writes)) == ("succeeded", 1)


def test_writes_at_once_cannot_slip_past_a_rule_on_the_resources_state(cast, shop):
    config = shop.config(
        refund={"high_impact": False, "conditional": False},
        rules=[
            {
                "name": "cap",
                "tools": ["refund_order"],
                "when": "resource.refunded_cents + args.cents > 3000",
                "then": "deny",
            }
        ],
    )
    del config["tools"]["refund_order"]["http"]["headers"]  # so that only the gateway keeps them apart
    cast.guard(shop)
    cast.apply(config)

    calls = at_once(12, lambda number: cast.agent.refund(1000, run=f"run-{number}"))

    assert sorted(call["status"] for call in calls) == ["denied"] * 9 + ["succeeded"] * 3
    assert shop.orders["ORDER-1"]["refunded_cents"] == 3000


@pytest.mark.parametrize("broken", [Kind.CALL_PROPOSED, Kind.CALL_STARTED])
def test_a_failing_audit_write_leaves_the_tool_unrun(cast, shop, monkeypatch, broken):
    cast.guard(shop)
    record = transitions.record

    def failing(event, *args, **options):
        if event.kind == broken:
            raise OperationalError("disk I/O error")
        record(event, *args, **options)

    monkeypatch.setattr(transitions, "record", failing)
    response = cast.agent.post("/calls", {"tool": "send"}, wait=0.5)

    assert response.json()["status"] != "succeeded"
    assert not Call.objects.filter(tenant=cast.tenant, attempts__gt=0).exists()
    assert shop.requests == []
    cast.agent.post(f"/calls/{response.json().get('id')}/cancel")


def test_a_result_that_cannot_be_recorded_is_not_released(cast, shop, monkeypatch):
    cast.guard(shop)
    record = transitions.record

    def failing(event, tenant, actor, payload, **options):
        if payload.get("status") == "succeeded":
            raise ValueError("it cannot be written")
        record(event, tenant, actor, payload, **options)

    monkeypatch.setattr(transitions, "record", failing)
    call = cast.agent.call("send", {"word": "swordfish"})

    assert (call["status"], call["error"]["code"], call["data"]) == ("unknown", "internal_error", None)


def test_a_final_call_cannot_be_moved(cast, shop):
    cast.guard(shop)
    call = Call.objects.get(id=cast.agent.call("echo")["id"])

    with pytest.raises(RuntimeError), transaction.atomic():
        transitions.move(call, "queued", events.APPROVED, {})
