import time
from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from dispatch.models import Call, Spend
from tests.support.pausing import let_expire
from tests.support.waiting import at_once

REFUNDS = {
    "name": "refunds",
    "per": "agent",
    "window": "1d",
    "tools": ["refund_order"],
    "amount": "args.cents",
    "limit": 1000,
}
ALLOWED = {"high_impact": False}


def budget(measure, limit, per="run", **more):
    return {"name": "cap", "per": per, "measure": measure, "limit": limit, **more}


def code(call):
    return call["error"]["code"] if call["error"] else "ok"


def used(cast, run="r"):
    return cast.agent.get(f"/runs/{run}").json()["budgets"][0]["used"]


def test_200_calls_at_once_against_a_budget_of_50_admit_exactly_50(cast, shop):
    cast.guard(shop, budgets=[budget("calls", 50, "agent")])
    agent = cast.agent

    calls = at_once(200, lambda number: agent.call("echo", {"n": number}, run=f"run-{number % 20}"))

    assert sorted(map(code, calls)) == ["budget_exhausted"] * 150 + ["ok"] * 50
    assert len(shop.requests) == 50


@pytest.mark.parametrize(
    ("per", "codes"),
    [
        ("run", "ok ok ok"),
        ("principal", "budget_exhausted ok budget_exhausted"),
        ("agent", "budget_exhausted budget_exhausted ok"),
        ("tenant", "budget_exhausted " * 3),
    ],
)
def test_each_scope_counts_apart(cast, shop, per, codes):
    cast.guard(shop, budgets=[budget("calls", 1, per)])
    cast.agent.call("echo", run="first")

    later = [
        cast.agent.call("echo", run="other run"),
        cast.agent.call("echo", run="other principal", on_behalf_of="ben"),
        cast.new_agent("other").call("echo"),
    ]

    assert list(map(code, later)) == codes.split()


def test_a_held_amount_stays_reserved_until_the_call_ends_without_effect(cast, shop):
    cast.guard(shop, budgets=[REFUNDS])
    rejected, expired = cast.agent.refund(600, run="r"), cast.agent.refund(400)

    assert (used(cast), code(cast.agent.refund(1))) == (1000, "budget_exhausted")

    cast.reviewer.reject(rejected)
    let_expire(expired)
    cast.agent.outcome(expired)
    assert used(cast) == 0
    cast.approved(cast.agent.refund(999))
    assert (used(cast), code(cast.agent.refund(2))) == (999, "budget_exhausted")


def test_a_failed_write_gives_its_amount_back_and_an_unknown_one_keeps_it_until_settled(cast, shop):
    cast.guard(shop, refund=ALLOWED, budgets=[REFUNDS])
    shop.fail_next("POST", 400)
    shop.fail_next("POST", 500)
    cast.agent.refund(700, run="r")
    unknown = cast.agent.refund(800)

    assert used(cast) == 800
    cast.reviewer.post(f"/approvals/{unknown['id']}/settle", {"happened": False})
    assert used(cast) == 0


def test_an_amount_is_adjusted_at_the_last_inspection(cast, shop):
    cast.guard(shop, budgets=[{**REFUNDS, "amount": "args.cents + resource.refunded_cents"}])
    held = cast.agent.refund(600, run="r")
    shop.change_order("ORDER-1", refunded_cents=500)

    assert (code(cast.approved(held)), used(cast), shop.writes) == ("budget_exhausted", 0, [])


def test_an_edit_moves_the_reservation(cast, shop):
    cast.guard(shop, budgets=[REFUNDS])
    held = cast.agent.refund(600, run="r")
    for cents, reserved in ((100, 100), (1001, 100), (1000, 1000)):
        cast.reviewer.edit(held, {"order": "ORDER-1", "cents": cents})
        held = cast.back_in_review(held)
        assert used(cast) == reserved


@pytest.mark.parametrize(
    "amount", ["0 - args.cents", "resource.id", "double(args.cents) / 3.0", "resource.missing"]
)
def test_an_amount_that_is_not_a_non_negative_integer_denies(cast, shop, amount):
    cast.guard(shop, refund=ALLOWED, budgets=[{**REFUNDS, "amount": f"dyn({amount})"}])

    assert (cast.agent.refund()["status"], shop.writes) == ("denied", [])


def test_a_window_rolls_and_usage_follows_the_name_across_catalogs(cast, shop):
    cast.guard(shop, refund=ALLOWED, budgets=[REFUNDS])
    cast.agent.refund(1000, run="r")
    cast.guard(shop, refund=ALLOWED, budgets=[{**REFUNDS, "limit": 1001}])
    assert code(cast.agent.refund(2)) == "budget_exhausted"

    Spend.objects.filter(meter__tenant=cast.tenant).update(settled_at=timezone.now() - timedelta(hours=25))
    assert code(cast.agent.refund(3)) == "ok"

    cast.guard(shop, refund=ALLOWED, budgets=[{**REFUNDS, "window": "2d"}])
    assert (code(cast.agent.refund(4)), used(cast)) == ("budget_exhausted", 1003)


def test_a_call_that_one_budget_refuses_uses_none_of_another(cast, shop):
    cast.guard(shop, refund=ALLOWED, budgets=[budget("calls", 5), REFUNDS])

    assert (code(cast.agent.refund(1001, run="r")), used(cast)) == ("budget_exhausted", 0)


def test_probing_for_resources_uses_up_calls(cast, shop):
    cast.guard(shop, budgets=[budget("calls", 2)])

    probes = [cast.agent.call("get_order", {"order": f"ORDER-{number}00"}) for number in range(3)]

    assert list(map(code, probes)) == ["not_found_or_forbidden"] * 2 + ["budget_exhausted"]


@pytest.mark.parametrize("limited", [budget("calls", 1), REFUNDS])
def test_a_budget_can_hold_instead_of_deny(cast, shop, limited):
    cast.guard(shop, refund=ALLOWED, budgets=[{**limited, "then": "hold"}])

    within, over = cast.agent.refund(900), cast.agent.refund(901)

    assert (code(within), code(over)) == ("ok", "approval_required")
    assert cast.reviewer.approval(over)["holds"][0]["name"] == f"budget:{limited['name']}"
    assert code(cast.approved(over)) == "ok"


def test_a_budget_applies_only_when_its_condition_holds(cast, shop):
    cast.guard(shop, budgets=[budget("calls", 0, when='tool.effect == "write"')])

    assert [code(cast.agent.call(tool)) for tool in ("echo", "send")] == ["ok", "budget_exhausted"]


@pytest.mark.parametrize(("measure", "limit"), [("result_bytes", 10), ("seconds", 0.001)])
def test_the_call_that_crosses_a_measured_limit_finishes_and_the_next_is_stopped(cast, shop, measure, limit):
    cast.guard(shop, budgets=[budget(measure, limit)])
    shop.on_next("POST", lambda carry_on: time.sleep(0.002) or carry_on())

    assert [code(cast.agent.call("echo", {"n": number})) for number in range(2)] == ["ok", "budget_exhausted"]


@pytest.mark.parametrize("set_by", ["catalog", "run"])
def test_a_measured_limit_also_stops_the_later_calls_of_a_turn(cast, shop, set_by):
    cast.guard(shop, budgets=[budget("result_bytes", 1)] if set_by == "catalog" else [])
    if set_by == "run":
        cast.agent.request("PUT", "/runs/run", {"budgets": {"result_bytes": 1}})

    turn = cast.agent.turn([("send", '{"n": 1}'), ("send", '{"n": 2}')]).json()

    assert ([code(call) for call in turn["calls"]], len(shop.writes)) == (["ok", "budget_exhausted"], 1)


def test_a_budget_that_asks_the_principal_denies_a_call_made_for_nobody(cast, shop):
    cast.guard(shop, budgets=[budget("calls", 1, then="hold", approvers="principal")])

    calls = [cast.agent.call("echo", {"n": number}, on_behalf_of=None) for number in range(2)]

    assert [code(call) for call in calls] == ["ok", "budget_exhausted"]


def test_waiting_for_a_person_uses_no_seconds_but_does_meet_the_deadline(cast, shop):
    cast.guard(shop, budgets=[budget("seconds", 600)])
    deadline = (timezone.now() + timedelta(hours=2)).replace(microsecond=0)
    cast.agent.request("PUT", "/runs/r", {"deadline": deadline.isoformat()})
    held = cast.agent.refund(run="r")
    an_hour_ago = timezone.now() - timedelta(hours=1)
    Call.objects.filter(id=held["id"]).update(created_at=an_hour_ago, changed_at=an_hour_ago)

    assert datetime.fromisoformat(held["approval"]["expires_at"]) == deadline
    assert (code(cast.approved(held)), code(cast.agent.call("echo", run="r"))) == ("ok", "ok")
    assert used(cast) < 600


@pytest.mark.parametrize(("measure", "limit"), [("turns", 2), ("tokens", 2500), ("cost", 0.015)])
def test_what_turns_report_stops_the_loop(cast, shop, measure, limit):
    cast.guard(
        shop, budgets=[budget(measure, limit)], prices={"m-*": {"input": 5, "output": 20, "cache_read": 1}}
    )
    usage = {
        "prompt_tokens": 900,
        "completion_tokens": 100,
        "total_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 100},
    }

    def turn(number, calls):
        return cast.agent.turn(calls, run="r", turn=number, usage=usage, model="m-1").json()

    turns = [turn(number, [("echo", f'{{"n": {number}}}')]) for number in (1, 2, 2, 3)]

    assert [each["stop_reason"] for each in turns] == [None, None, None, "budget_exhausted"]
    assert (turn(4, [])["stop_reason"], code(cast.agent.call("echo", run="r"))) == ("budget_exhausted",) * 2
    totals = cast.agent.get("/runs/r").json()["usage"]
    assert (totals["turns"], totals["tokens"], totals["cost"]) == (4, 4000, pytest.approx(4 * 0.0061))


def test_a_cost_budget_refuses_a_model_with_no_price(cast, shop):
    cast.guard(shop, budgets=[budget("cost", 1)], prices={"known": {"input": 1, "output": 1}})

    response = cast.agent.turn(
        [], usage={"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}, model="new"
    )

    assert (response.status_code, "'new'" in response.json()["detail"]) == (422, True)


def test_a_run_can_be_given_tighter_budgets_but_not_looser_ones(cast, shop):
    cast.guard(shop, budgets=[budget("calls", 2)])
    for run, limit, admitted in (("tight", 1, 1), ("loose", 9, 2)):
        cast.agent.request("PUT", f"/runs/{run}", {"budgets": {"calls": limit}})
        assert [code(cast.agent.call("echo", {"n": n}, run=run)) for n in range(3)].count("ok") == admitted


def test_too_many_requests_get_429_with_retry_after(cast, shop):
    cast.guard(shop, rate_limits=[{"requests": 2, "window": "1h"}])

    responses = [cast.agent.get("/tools") for _ in range(3)]

    assert [response.status_code for response in responses] == [200, 200, 429]
    assert 0 < int(responses[2].headers["Retry-After"]) <= 3600
    assert cast.new_agent("other").get("/tools").status_code == 200
