"""What `observe` lets through, and all that still binds."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dispatch.api.mcp.rendering import will_be_held
from dispatch.calls import gate
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Approval, Call, Freeze
from tests.support import plans
from tests.support.catalogs import taking

OBSERVE = {"agents": ["help*"], "until": "2200-01-01"}
LARGE = {"name": "large", "tools": ["refund_order"], "when": "args.cents > 1000", "then": "hold"}
HUGE = {"name": "huge", "tools": ["refund_order"], "when": "args.cents > 3000", "then": "deny"}
NO_SEND = {"name": "no-send", "tools": ["send"], "then": "deny"}


def observe(cast, shop, *rules, **sections):
    cast.guard(shop, rules=rules, **{"observe": OBSERVE, **sections})


def started(cast, call):
    return next(payload for kind, payload in cast.events(call) if kind == "call.started")


def ending(call):
    return call["status"], call["error"] and call["error"]["code"]


def listed(agent):
    return '"send"' in agent.get("/tools").text


@pytest.mark.parametrize(
    ("cents", "would"),
    [
        (500, {"outcome": "hold", "rules": ["tool:high_impact"]}),
        (2000, {"outcome": "hold", "rules": ["large", "tool:high_impact"]}),
        (4000, {"outcome": "deny", "rules": ["huge"]}),
    ],
)
def test_holds_denials_and_high_impact_are_recorded_and_not_enforced(cast, shop, cents, would):
    observe(cast, shop, LARGE, HUGE)
    call = cast.agent.refund(cents)
    decision = started(cast, call)["decision"]
    assert (call["status"], plans.refunded(shop)) == ("succeeded", [cents])
    assert (decision["outcome"], decision["holds"], decision["observed"]) == ("allow", [], would)


def test_an_observed_call_is_never_approved_and_its_agent_learns_nothing_of_the_rules(cast, shop):
    observe(cast, shop, LARGE)
    call = cast.agent.refund(2000)
    assert not {"digest", "approvers"} & started(cast, call).keys()
    assert not Approval.objects.filter(call_id=call["id"]).exists()
    assert (call["approval"], "large" in json.dumps(call), "observ" in json.dumps(call)) == (
        None,
        False,
        False,
    )
    assert cast.reviewer.approve(call, digest="0" * 64).status_code in (404, 409)


def test_an_observed_call_vouches_for_nothing(cast, shop):
    tools = shop.config()["tools"]
    tools["echo"]["labels"] = ["untrusted"]
    tools["send"] |= {"input": taking(to="string"), "sensitive": {"to": "destination"}}
    observe(cast, shop, {"name": "unvouched", "when": "size(unvouched) > 0", "then": "hold"}, tools=tools)
    cast.agent.call("echo", run="r")
    sent = [cast.agent.call("send", {"to": "eve@evil.test"}, run="r", key=key) for key in "ab"]
    assert [started(cast, call)["decision"]["observed"]["rules"] for call in sent] == [["unvouched"]] * 2


def test_an_mcp_client_is_not_told_to_expect_an_approval(cast, shop):
    observe(cast, shop)
    calls = [Call.objects.get(id=agent.refund()["id"]) for agent in (cast.agent, cast.new_agent("other"))]
    for call in calls:
        call.status, call.round = "queued", 0
    assert [will_be_held(call, current_catalog(cast.tenant)) for call in calls] == [False, True]


def test_other_agents_are_enforced(cast, shop):
    observe(cast, shop, HUGE)
    other = cast.new_agent("other")
    assert [other.refund(cents)["status"] for cents in (500, 4000)] == ["pending_approval", "denied"]


def test_it_ends_at_its_date_with_no_apply_even_for_a_call_on_its_way(cast, shop, monkeypatch):
    observe(cast, shop)
    circumstances = gate.circumstances
    late = {"now": "2200-01-01T00:00:00+00:00"}
    monkeypatch.setattr(gate, "circumstances", lambda *rows: circumstances(*rows) | late)
    assert (cast.agent.refund()["status"], shop.effects) == ("pending_approval", [])


def test_a_tool_that_is_always_denied_is_offered_only_while_it_is_observed(cast, shop):
    observe(cast, shop, NO_SEND)
    call = cast.agent.call("send")
    assert (listed(cast.agent), listed(cast.new_agent("other")), call["status"]) == (True, False, "succeeded")
    assert started(cast, call)["decision"]["observed"] == {"outcome": "deny", "rules": ["no-send"]}

    past = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    observe(cast, shop, NO_SEND, observe=OBSERVE | {"until": past})
    assert (listed(cast.agent), ending(cast.agent.call("send"))) == (False, ("invalid", "unknown_tool"))


def test_a_hold_with_nobody_to_ask_is_recorded_as_the_denial_that_it_would_be(cast, shop):
    observe(cast, shop, {"name": "own", "tools": ["send"], "then": "hold", "approvers": "principal"})
    call = cast.agent.call("send", on_behalf_of=None)
    assert started(cast, call)["decision"]["observed"] == {"outcome": "deny", "rules": ["own"]}


def test_a_plan_and_a_turn_run_through_in_order(cast, shop):
    observe(cast, shop, LARGE, HUGE)
    plan = cast.agent.plan_outcome(cast.agent.plan(plans.refunds(shop, 100, 2000, 4000)))
    assert (plans.outcomes(plan), plan["approval"]) == (["succeeded"] * 3, None)
    cast.agent.turn(
        [(tool, json.dumps(args)) for tool, args in plans.refunds(shop, 5, 6, first=200)], run="t"
    )
    assert plans.refunded(shop) == [100, 2000, 4000, 5, 6]
    rows = Call.objects.filter(id__in=plans.ids(plan, 0, 1, 2)).order_by("id")
    assert [row.observed for row in rows] == ["hold", "hold", "deny"]


def test_an_allow_rule_is_still_needed(cast, shop):
    small = {"name": "small", "roles": ["guest"], "tools": ["refund_order"], "when": "args.cents < 9"}
    observe(cast, shop, small | {"then": "allow"}, HUGE, NO_SEND)
    guest = cast.new_agent("helpful", roles=["guest"])
    assert [ending(guest.refund(cents)) for cents in (10, 4000)] == [("denied", "forbidden")] * 2
    assert (ending(hidden := guest.call("send")), shop.effects) == (("invalid", "unknown_tool"), [])
    assert cast.events(hidden)[-1][1]["denial"]["reason"].startswith("No allow rule")


@pytest.mark.parametrize("then", ["hold", "deny"])
def test_a_rule_that_errors_still_denies(cast, shop, then):
    observe(cast, shop, {"name": "vip", "when": "principal.attributes.vip", "then": then}, HUGE)
    assert [ending(cast.agent.refund(cents)) for cents in (5, 4000)] == [("denied", "forbidden")] * 2


def test_schemas_still_bind(cast, shop):
    observe(cast, shop)
    assert (ending(cast.agent.refund(-5)), shop.effects) == (("invalid", "invalid_arguments"), [])


def test_authorize_still_binds(cast, shop):
    observe(cast, shop)
    assert (ending(cast.agent.refund(on_behalf_of="eve")), shop.effects) == (
        ("denied", "not_found_or_forbidden"),
        [],
    )


def test_a_budget_still_denies_and_that_call_is_no_would_be_hold(cast, shop):
    budget = {"name": "cap", "per": "agent", "amount": "args.cents", "tools": ["refund_order"], "limit": 100}
    observe(cast, shop, budgets=[budget])
    call = cast.agent.refund(101)
    assert (ending(call), shop.effects) == (("denied", "budget_exhausted"), [])
    assert "observed" not in cast.events(call)[-1][1]["decision"]


def test_a_budget_still_holds_and_its_approval_is_enough(cast, shop):
    budget = {"name": "cap", "per": "agent", "amount": "args.cents", "tools": ["refund_order"], "limit": 100}
    observe(cast, shop, LARGE | {"approvers": {"count": 2}}, HUGE, budgets=[budget | {"then": "hold"}])
    call = cast.agent.refund(4000)
    assert ([hold["name"] for hold in cast.reviewer.approval(call)["holds"]], shop.effects) == (
        ["budget:cap"],
        [],
    )
    assert cast.approved(call)["status"] == "succeeded"
    assert started(cast, call)["decision"]["observed"]["rules"] == ["huge"]


def test_a_freeze_still_binds(cast, shop):
    observe(cast, shop)
    Freeze.objects.create(tenant_id=cast.tenant, scope="writes", set_by="cli")
    assert (ending(cast.agent.refund()), shop.effects) == (("denied", "frozen"), [])


def test_a_tool_still_needs_its_sandbox(cast):
    tool = {"effect": "write", "high_impact": True, "python": "it.py", "sandbox": {"isolation": "microvm"}}
    config = {"version": 1, "tools": {"it": tool}, "rules": [{"name": "all", "then": "allow"}]}
    cast.apply(config | {"observe": OBSERVE}, {"it.py": "def run(args, context):\n    return 1\n"})
    call = cast.agent.call("it")
    assert (call["status"], call["error"]["class"]) == ("failed", "sandbox")


def test_the_gateways_own_hold_on_a_write_in_doubt_still_binds(cast, shop):
    observe(cast, shop)
    shop.fail_next("POST", 500)
    first, again = cast.agent.refund(run="one"), cast.agent.refund(run="two")
    assert (first["status"], again["status"]) == ("unknown", "pending_approval")
    assert [hold["name"] for hold in cast.reviewer.approval(again)["holds"]] == [f"unknown:{first['id']}"]


def test_a_call_that_was_held_already_needs_all_its_votes(cast, shop):
    two = LARGE | {"approvers": {"count": 2}}
    cast.guard(shop, rules=[two])
    call = cast.agent.refund(2000)
    observe(cast, shop, two)
    cast.reviewer.approve(call)
    assert (cast.agent.refund(2000)["id"], cast.agent.now(call)["status"]) == (call["id"], "pending_approval")
    assert shop.effects == []

    cast.new_person("ron").approve(call)
    assert cast.agent.outcome(call)["status"] == "succeeded"
    assert "observed" not in started(cast, call)["decision"]


def test_a_call_that_was_held_already_still_meets_deny_rules(cast, shop):
    cast.guard(shop)
    call = cast.agent.refund(4000)
    observe(cast, shop, HUGE)
    assert (ending(cast.approved(call)), shop.effects) == (("denied", "forbidden"), [])
