"""Calls that are held together, and then each checked again and run once."""

import json

import pytest
from django.test import override_settings

from dispatch.models import Call
from tests.support.plans import ids, outcomes, refund, refunded, refunds
from tests.support.waiting import at_once, eventually

HELD, LOST = "approval_required", "dependency_failed"


@pytest.fixture(autouse=True)
def guarded(cast, shop):
    cast.guard(shop)


def carried_out(cast, plan, **vote):
    response = cast.reviewer.approve(plan, **vote)
    assert response.status_code == 200, response.text
    return cast.agent.plan_outcome(plan)


def once(cast, plan, expected):
    return eventually(lambda: outcomes(now := cast.agent.plan_outcome(plan, wait=0)) == expected and now)


def as_turn(calls):
    return [(tool, json.dumps(arguments)) for tool, arguments in calls]


@pytest.mark.parametrize("independent", [False, True])
def test_every_row_is_held_and_one_vote_runs_them_in_order(cast, shop, independent):
    plan = cast.agent.plan(refunds(shop, 1, 2, 3, 4, 5), independent=independent)

    assert (outcomes(plan), plan["done"], shop.writes) == ([HELD] * 5, False, [])
    assert len({plan["approval"]["digest"], *(call["approval"]["digest"] for call in plan["calls"])}) == 6

    ended = carried_out(cast, plan)

    assert (outcomes(ended), ended["done"], ended["approval"]) == (["succeeded"] * 5, True, None)
    assert refunded(shop) == [1, 2, 3, 4, 5]


def test_many_votes_at_once_give_each_effect_once(cast, shop):
    plan = cast.agent.plan(refunds(shop, 1, 2, 3))

    statuses = at_once(6, lambda _: cast.reviewer.approve(plan).status_code)

    assert (sorted(statuses), cast.agent.plan_outcome(plan)["done"]) == ([200] + [409] * 5, True)
    assert refunded(shop) == [1, 2, 3]


@pytest.mark.parametrize("independent", [False, True])
def test_a_row_whose_resource_changed_comes_back_alone(cast, shop, independent):
    plan = cast.agent.plan(refunds(shop, 1, 2, 3), independent=independent)
    shop.change_order("ORDER-101")
    cast.reviewer.approve(plan)

    now = once(cast, plan, ["succeeded", HELD, "succeeded" if independent else "queued"])

    assert (now["approval"], cast.reviewer.approve(plan).status_code) == (None, 409)
    assert cast.reviewer.approval(now["calls"][1])["plan"] is None
    cast.approved(now["calls"][1])
    assert outcomes(cast.agent.plan_outcome(plan)) == ["succeeded"] * 3
    assert refunded(shop) == ([1, 3, 2] if independent else [1, 2, 3])


@pytest.mark.parametrize(("independent", "last"), [(False, LOST), (True, "succeeded")])
def test_a_failure_cancels_later_rows_unless_they_are_independent(cast, shop, independent, last):
    plan = cast.agent.plan(refunds(shop, 1, 2, 3), independent=independent)
    shop.fail_next("POST", 400)

    assert outcomes(carried_out(cast, plan)) == ["tool_error", last, last]


def test_a_row_that_an_early_look_refuses_is_judged_at_its_turn(cast, shop):
    plan = cast.agent.plan([*refunds(shop, 1), refund("ORDER-LATE", 2), *refunds(shop, 3, first=200)])
    assert outcomes(plan) == [HELD, "queued", HELD]

    shop.add_order("ORDER-LATE", "ada", 100)
    cast.reviewer.approve(plan)
    cast.approved(once(cast, plan, ["succeeded", HELD, "queued"])["calls"][1])

    assert (outcomes(cast.agent.plan_outcome(plan)), refunded(shop)) == (["succeeded"] * 3, [1, 2, 3])


@pytest.mark.parametrize("independent", [False, True])
def test_a_row_on_an_earlier_rows_resource_waits_and_is_shown_what_that_left(cast, shop, independent):
    plan = cast.agent.plan([refund("ORDER-1", 7), refund("ORDER-1", 7)], independent=independent)
    assert outcomes(plan) == [HELD, "queued"]

    cast.reviewer.approve(plan)
    second = once(cast, plan, ["succeeded", HELD])["calls"][1]

    assert cast.reviewer.approval(second)["resource"]["refunded_cents"] == 7


def test_an_allowed_row_never_runs_ahead_of_a_held_one(cast, shop):
    cast.guard(
        shop,
        refund={"high_impact": False},
        rules=[{"name": "big", "when": "args.cents > 5", "then": "hold", "tools": ["refund_order"]}],
    )

    plan = cast.agent.plan([*refunds(shop, 1, 10, 2, 20), ("send", {})])

    assert (outcomes(plan), refunded(shop)) == (["succeeded", HELD, "queued", HELD, "queued"], [1])
    assert (outcomes(carried_out(cast, plan)), refunded(shop)) == (["succeeded"] * 5, [1, 10, 2, 20])


def test_a_plan_with_nothing_to_hold_just_runs(cast, shop):
    plan = cast.agent.plan([("send", {"n": number}) for number in range(4)], independent=True)

    assert (plan["done"], plan["approval"]) == (True, None)
    assert [request.body["n"] for request in shop.requests] == [0, 1, 2, 3]
    assert cast.reviewer.get(f"/approvals/{plan['id']}").status_code == 404


@pytest.mark.parametrize(("independent", "last"), [(False, LOST), (True, HELD)])
def test_bad_arguments_spoil_their_row_and_not_the_request(cast, shop, independent, last):
    first, second, third = refunds(shop, 1, 2, 3)

    plan = cast.agent.plan([first, ("refund_order", "{"), second, third], independent=independent)

    assert outcomes(plan) == [HELD, "invalid_json", last, last]
    assert plan["approval"]


def test_rows_meet_a_budget_in_order_and_give_it_back_when_cancelled(cast, shop):
    budget = {"name": "money", "per": "run", "amount": "args.cents", "limit": 10, "tools": ["refund_order"]}
    cast.guard(shop, budgets=[budget])
    plan = cast.agent.plan(refunds(shop, 4, 5, 6, 1), independent=True)
    assert outcomes(plan) == [HELD, HELD, "queued", HELD]

    cancelled = cast.agent.post(f"/plans/{plan['id']}/cancel").json()

    assert (outcomes(cancelled), cancelled["approval"]) == (["cancelled"] * 4, None)
    assert cast.agent.get("/runs/run").json()["budgets"][0]["used"] == 0


def test_cancelling_leaves_a_write_that_has_started(cast, shop):
    plan, (arrived, go) = cast.agent.plan(refunds(shop, 1, 2)), shop.stall_next("POST")
    cast.reviewer.approve(plan)
    assert arrived.wait(60)

    assert outcomes(cast.agent.post(f"/plans/{plan['id']}/cancel").json()) == ["running", "cancelled"]
    go.set()
    assert (outcomes(cast.agent.plan_outcome(plan)), refunded(shop)) == (["succeeded", "cancelled"], [1])


def test_a_plan_cannot_be_voted_on_until_its_last_row_has_been_seen(cast, shop):
    shop.on_next("GET", lambda carry_on: carry_on())
    arrived, go = shop.stall_next("GET")
    plan = cast.agent.plan(refunds(shop, 1, 2, 3), wait=0)
    assert arrived.wait(60)

    assert cast.agent.plan_outcome(plan, wait=0)["approval"] is None
    assert cast.reviewer.post(f"/approvals/{plan['id']}/approve", {"digest": ""}).status_code == 409

    cast.agent.post(f"/calls/{ids(plan, 1)[0]}/cancel")
    go.set()
    assert outcomes(carried_out(cast, once(cast, plan, [HELD, "cancelled", LOST])))[0] == "succeeded"


def test_the_same_plan_again_is_the_same_plan(cast, shop):
    calls = refunds(shop, 1, 2)
    keyed, unkeyed = cast.agent.plan(calls, key="k"), cast.agent.plan(calls, run="other")

    assert cast.agent.plan(calls, key="k")["id"] == keyed["id"]
    assert cast.agent.plan(calls, run="other")["id"] == unkeyed["id"]
    other = {"calls": [{"tool": "send"}], "run": "run", "on_behalf_of": "ada"}
    assert cast.agent.post("/plans", other, headers={"Idempotency-Key": "k"}).status_code == 422
    assert Call.objects.filter(tenant=cast.tenant).count() == 4


def test_a_row_that_repeats_a_held_call_joins_it_and_the_rest_wait_for_it(cast, shop):
    alone = cast.agent.refund(7, run="run")

    plan = cast.agent.plan([refund("ORDER-1", 7), ("send", {})])

    assert (ids(plan, 0), plan["calls"][0]["joined"], outcomes(plan)) == (
        [alone["id"]],
        True,
        [HELD, "queued"],
    )
    cast.approved(alone)
    assert (outcomes(cast.agent.plan_outcome(plan)), refunded(shop)) == (["succeeded"] * 2, [7])


def test_a_plan_is_one_open_approval(cast, shop):
    with override_settings(MAX_OPEN_APPROVALS=2):
        plan = cast.agent.plan(refunds(shop, 1, 2, 3, 4))
        alone = cast.agent.refund()
        third = cast.agent.plan(refunds(shop, 1, 2, first=200))

    assert (outcomes(plan), alone["status"]) == ([HELD] * 4, "pending_approval")
    assert outcomes(third) == ["too_many_approvals", LOST]


def test_plans_over_a_limit_are_refused_whole(cast, shop):
    def post(count):
        rows = [
            {"tool": "refund_order", "arguments": {"order": "ORDER-2", "cents": n + 1}} for n in range(count)
        ]
        return cast.agent.post("/plans", {"calls": rows, "on_behalf_of": "ada"})

    with override_settings(MAX_QUEUED_CALLS=4):
        cast.agent.plan(refunds(shop, 1, 2, 3))
        assert [post(count).status_code for count in (0, 2, 5, 1001)] == [422, 429, 413, 413]
    assert Call.objects.filter(tenant=cast.tenant).count() == 3


def test_a_plan_is_its_own_agents_and_tenants(cast, outsiders, shop):
    plan = cast.agent.plan(refunds(shop, 1, 2))

    for agent in (cast.new_agent("neighbour"), outsiders.agent):
        assert agent.get(f"/plans/{plan['id']}").status_code == 404
        assert agent.post(f"/plans/{plan['id']}/cancel").status_code == 404
    assert outsiders.reviewer.get(f"/approvals/{plan['id']}").status_code == 404
    assert outsiders.reviewer.approve(plan).status_code == 404


def test_a_turns_held_writes_become_a_plan(cast, shop):
    calls = as_turn(
        [*refunds(shop, 1, 2), ("echo", {}), *refunds(shop, 3, first=200), refund("ORDER-100", 4)]
    )

    turn = cast.agent.turn(calls).json()

    assert outcomes(turn) == [HELD, HELD, "queued", HELD, "queued"]
    listed = cast.reviewer.get("/approvals").json()["items"]
    assert [(item["call"], item["plan"]) for item in listed] == [
        (id, turn["plan"]["id"]) for id in ids(turn, 0, 1, 3)
    ]
    assert cast.reviewer.approve(turn["plan"]).status_code == 200
    cast.approved(eventually(lambda: (now := cast.agent.now(turn["calls"][4]))["approval"] and now))
    assert (outcomes(cast.agent.turn(calls).json()), refunded(shop)) == (["succeeded"] * 5, [1, 2, 3, 4])


def test_a_turn_with_one_held_write_makes_no_plan(cast, shop):
    turn = cast.agent.turn(as_turn([refund("ORDER-1", 1), refund("ORDER-1", 2)])).json()

    assert (outcomes(turn), turn["plan"]) == ([HELD, "queued"], None)
    assert cast.reviewer.approval(turn["calls"][0])["plan"] is None


def test_rows_keep_their_own_votes_and_their_order(cast, shop):
    turn = cast.agent.turn(calls := as_turn([*refunds(shop, 1, 2, 3, 4), ("echo", {})])).json()
    first, second, third, *_ = turn["calls"]

    cast.reviewer.approve(second)
    cast.reviewer.reject(third)
    assert (cast.agent.now(turn["calls"][3])["error"]["code"], shop.writes) == (LOST, [])

    cast.reviewer.approve(first)
    assert outcomes(cast.agent.turn(calls).json()) == [
        "succeeded",
        "succeeded",
        "rejected",
        LOST,
        "succeeded",
    ]
    assert refunded(shop) == [1, 2]


def test_an_edited_row_is_checked_at_once_and_leaves_the_plans_digest(cast, shop):
    plan = cast.agent.plan(refunds(shop, 1, 2))

    edited = cast.reviewer.edit(plan["calls"][1], {"order": "ORDER-101", "cents": 9}).json()
    cast.reviewer.approve(plan)

    assert (edited["round"], edited["plan"]) == (2, None)
    once(cast, plan, ["succeeded", HELD])
    assert refunded(shop) == [1]
