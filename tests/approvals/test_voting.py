"""Who may vote, how many must, and what a rule can ask of them."""

from datetime import timedelta

import pytest
from django.test import override_settings
from django.utils import timezone

from accounts.interventions import Custody
from accounts.sessions import Proof
from approvals import actions, granting
from dispatch.models import Grant
from secondkey_common.errors import Forbidden
from tests.support.waiting import at_once


def hold(name="rule", **terms):
    return {"name": name, "tools": ["refund_order"], "then": "hold", **terms}


def statuses_after_each(cast, call, *people):
    found = []
    for person in people:
        response = person.approve(call)
        found.append(response.json()["status"] if response.status_code == 200 else response.status_code)
    return found


def test_a_quorum_takes_one_vote_from_each_member_of_the_group(cast, shop):
    cast.guard(shop, rules=[hold(approvers={"group": "finance", "count": 2})])
    first, second = (cast.new_person(name, groups=["finance"]) for name in ("fay", "finn"))
    held = cast.agent.refund()

    assert statuses_after_each(cast, held, cast.reviewer, first, first, second) == [
        403,
        "pending_approval",
        409,
        "queued",
    ]
    assert cast.agent.outcome(held)["status"] == "succeeded"
    assert dict(cast.events(held))["call.started"]["approvers"] in (["fay", "finn"], ["finn", "fay"])


def test_one_reviewer_voting_many_times_at_once_has_one_vote(cast, shop):
    cast.guard(shop, rules=[hold(approvers={"count": 2})])
    held, reviewer = cast.agent.refund(), cast.reviewer

    assert sorted(at_once(8, lambda _: reviewer.approve(held).status_code)) == [200] + [409] * 7
    assert cast.agent.now(held)["status"] == "pending_approval"


def test_nobody_fills_two_seats_and_whoever_fits_both_makes_room(cast, shop):
    cast.guard(
        shop, rules=[hold("money", approvers={"group": "finance"}), hold("law", approvers={"group": "legal"})]
    )
    both, finance = (
        cast.new_person("bo", groups=["finance", "legal"]),
        cast.new_person("fay", groups=["finance"]),
    )

    assert statuses_after_each(cast, cast.agent.refund(), both, finance) == ["pending_approval", "queued"]


@pytest.mark.parametrize("fields", [{"name": "Ada"}, {"name": "x", "principal_ids": ["ada"]}])
def test_nobody_approves_a_call_made_on_their_own_behalf(cast, shop, fields):
    cast.guard(shop)

    response = cast.new_person(**fields).approve(cast.agent.refund())

    assert (response.status_code, "your behalf" in response.json()["detail"]) == (403, True)


def test_a_rule_can_ask_for_the_principals_own_confirmation_as_well(cast, shop):
    cast.guard(shop, rules=[hold("own", approvers="principal"), hold("other")])

    votes = statuses_after_each(
        cast, cast.agent.refund(), cast.reviewer, cast.new_person("rob"), cast.new_person("ada")
    )

    assert votes == ["pending_approval", "pending_approval", "queued"]


def test_a_token_votes_only_if_it_was_made_to(cast, shop):
    cast.guard(shop)
    held = cast.agent.refund()

    assert statuses_after_each(
        cast, held, cast.new_person("ro", can_vote=False), cast.new_person("ad", "admin")
    ) == [403, 403]


def test_a_held_call_must_satisfy_the_holds_it_had_and_those_in_force(cast, shop):
    cast.guard(shop, refund={"high_impact": False}, rules=[hold("money", approvers={"group": "finance"})])
    finance, legal = cast.new_person("fay", groups=["finance"]), cast.new_person("lee", groups=["legal"])
    held = cast.agent.refund()
    cast.guard(shop, refund={"high_impact": False}, rules=[hold("law", approvers={"group": "legal"})])

    assert statuses_after_each(cast, held, legal, finance) == [403, "queued"]
    assert (cast.back_in_review(held)["status"], shop.writes) == ("pending_approval", [])
    assert statuses_after_each(cast, held, legal) == ["queued"]
    assert cast.agent.outcome(held)["status"] == "succeeded"


def test_a_rule_can_require_a_comment_and_a_typed_confirmation(cast, shop):
    cast.guard(shop, rules=[hold(require=["comment", "confirmation"])])
    held = cast.agent.refund()
    votes = (
        {"comment": "ok"},
        {"confirmation": "refund_order", "comment": " "},
        {"comment": "ok", "confirmation": "refund_order"},
    )

    assert [cast.reviewer.approve(held, **vote).status_code for vote in votes] == [422, 422, 200]


def test_a_rule_can_require_a_recent_sign_in(cast, shop):
    cast.guard(shop, rules=[hold(require=["recent_sign_in"])])
    held = cast.agent.refund()

    def approve(minutes_ago):
        user = cast.reviewer.user
        user.custody = Custody(user, Proof(timezone.now() - timedelta(minutes=minutes_ago)))
        actions.approve(user, held["id"], digest=held["approval"]["digest"])

    assert cast.reviewer.approve(held).status_code == 403
    with pytest.raises(Forbidden):
        approve(6)
    approve(1)
    assert cast.agent.outcome(held)["status"] == "succeeded"


def test_a_rejection_reaches_the_model_and_is_remembered_in_that_run(cast, shop):
    cast.guard(shop)
    held = cast.agent.refund(run="one")
    cast.reviewer.reject(held, reason="Offer store credit.")

    rejected, again = cast.agent.outcome(held), cast.agent.refund(run="one")

    for call in (rejected, again):
        assert (call["status"], "Offer store credit." in call["content"]) == ("rejected", True)
    assert cast.reviewer.get("/approvals").json()["items"] == []
    assert [cast.agent.refund(run="two")["status"], cast.agent.refund(1, run="one")["status"]] == [
        "pending_approval"
    ] * 2


def test_an_edit_opens_a_new_round_keeps_its_holds_and_tells_the_model_what_ran(cast, shop):
    large = hold(when="args.cents > 5000", approvers={"group": "finance"})
    cast.guard(shop, refund={"high_impact": False}, rules=[large])
    finance, held = cast.new_person("fay", groups=["finance"]), cast.agent.refund(9000)

    answer = finance.edit(held, {"order": "ORDER-1", "cents": 100}).json()
    edited = cast.agent.now(held)

    assert (answer["round"], answer["arguments"]["cents"]) == (2, 100)
    assert answer["digest"] == edited["approval"]["digest"] != held["approval"]["digest"]
    assert (finance.approval(edited)["preview"]["summary"], shop.writes) == ("Refund $1.00 on ORDER-1", [])
    assert [finance.approve(held).status_code, cast.reviewer.approve(edited).status_code] == [409, 403]
    finance.approve(edited)
    done = cast.agent.outcome(held)
    assert (done["edited"], shop.effects) == (True, [("ORDER-1", {"amount": 100})])
    assert '{"cents":100,"order":"ORDER-1"}' in done["content"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"order": "ORDER-1", "cents": 0},
        {"order": "ORDER-1", "cents": 666},
        {"order": "ORDER-1", "cents": 500},
    ],
)
def test_an_edit_that_is_invalid_denied_or_no_change_is_refused_at_once(cast, shop, arguments):
    cast.guard(
        shop, rules=[{"name": "no", "tools": ["refund_order"], "when": "args.cents == 666", "then": "deny"}]
    )
    held = cast.agent.refund(500)

    assert cast.reviewer.edit(held, arguments).status_code == 422
    assert cast.agent.now(held) == held


@pytest.mark.parametrize(
    ("arguments", "notice"),
    [({"order": "ORDER-9", "cents": 5}, "may not"), ({"order": "ORDER-1", "cents": 999_999}, "More than")],
)
def test_an_edit_that_the_inspection_refuses_loses_nothing(cast, shop, arguments, notice):
    cast.guard(shop)
    held = cast.agent.refund(500)

    assert notice in cast.reviewer.edit(held, arguments).json()["notice"]

    assert cast.back_in_review(held) == held
    assert notice in cast.reviewer.approval(held)["notice"]
    assert (cast.approved(held)["edited"], shop.effects) == (False, [("ORDER-1", {"amount": 500})])


def test_an_edit_that_is_slow_to_check_answers_202_with_no_digest(cast, shop, monkeypatch):
    monkeypatch.setattr("approvals.edits.PATIENCE_SECONDS", 0)
    cast.guard(shop)
    held = cast.agent.refund(500)
    _, go = shop.stall_next("GET")

    answer = cast.reviewer.edit(held, {"order": "ORDER-1", "cents": 100})
    go.set()

    assert (answer.status_code, answer.json()) == (202, {"call": held["id"], "status": "queued"})
    assert cast.reviewer.approval(cast.back_in_review(held))["round"] == 2


def test_redacted_fields_are_behind_a_recorded_reveal_and_detection_hides_nothing_from_a_voter(cast, shop):
    send = {**shop.config()["tools"]["send"], "high_impact": True, "redact": ["pin"]}
    cast.guard(shop, tools={"send": send})
    arguments = {"pin": "918273", "payee": "4242424242424242"}
    held = cast.agent.call("send", arguments)

    voter, onlooker = cast.reviewer.approval(held), cast.admin.approval(held)

    assert (voter["masked"], "918273" in str(voter), voter["arguments"]["payee"]) == (
        True,
        False,
        arguments["payee"],
    )
    assert "4242424242424242" not in str(onlooker)
    assert cast.reviewer.post(f"/approvals/{held['id']}/reveal").json()["arguments"] == arguments
    assert cast.events(held)[-1] == ("call.revealed", {"user": "rita", "round": 1})
    assert "arguments" not in dict(cast.events(held))["call.held"]["disclosed"]


def held_with_a_pin(cast, shop, arguments, **changes):
    send = {**shop.config()["tools"]["send"], "high_impact": True, "redact": ["pin"]}
    cast.guard(shop, tools={"send": send}, **changes)
    return cast.agent.call("send", arguments)


def reveal(person, call):
    return person.post(f"/approvals/{call['id']}/reveal").json()


def test_each_reviewer_must_reveal_what_will_run_in_each_round_before_approving(cast, shop):
    rules = [{"name": "two", "then": "hold", "approvers": {"count": 2}, "require": ["comment"]}]
    held = held_with_a_pin(cast, shop, {"pin": "918273", "payee": "a"}, rules=rules)
    rita, bo = cast.reviewer, cast.new_person("bo")

    refused = rita.approve(held, comment="ok")
    assert (refused.status_code, f"/approvals/{held['id']}/reveal" in refused.text) == (422, True)
    assert (rita.approval(held)["must_reveal"], rita.approval(held)["requires"]) == (True, ["comment"])
    assert reveal(rita, held)["must_reveal"] is False
    assert [each.approve(held, comment="ok").status_code for each in (rita, bo)] == [200, 422]

    bo.edit(held, {"pin": "555123", "payee": "a"})
    again = cast.back_in_review(held)
    assert rita.approve(again, comment="ok").status_code == 422
    assert rita.reject(again).status_code == 200
    assert shop.effects == []


def test_an_edit_that_sends_a_mask_back_keeps_the_value_behind_it(cast, shop):
    held = held_with_a_pin(cast, shop, {"pin": "918273", "payee": "a", "to": [{"pin": "445566", "n": 1}]})
    masked = cast.reviewer.approval(held)["arguments"]

    assert "Nothing was changed" in cast.reviewer.edit(held, masked).text
    moved = cast.reviewer.edit(held, {**masked, "to": [{**masked["to"][0], "n": 2}]})
    assert (moved.status_code, "to was changed but still holds a mask" in moved.text) == (422, True)
    assert cast.reviewer.edit(held, {**masked, "payee": "b"}).status_code == 200
    assert reveal(cast.reviewer, cast.back_in_review(held))["arguments"] == {
        "pin": "918273",
        "payee": "b",
        "to": [{"pin": "445566", "n": 1}],
    }


def test_a_grant_lets_one_tool_through_in_one_run_until_it_is_revoked(cast, shop):
    cast.guard(shop, refund={"high_impact": False}, rules=[hold(grantable="30m")])
    first = cast.agent.refund(9, run="one")
    assert cast.reviewer.approve(first, grant=True).status_code == 200
    cast.agent.outcome(first)

    granted = cast.agent.refund(2, run="one")
    assert (granted["status"], dict(cast.events(granted))["call.started"]["grants"]) == (
        "succeeded",
        {"rule": "rita"},
    )
    assert cast.agent.refund(2, run="two")["status"] == "pending_approval"

    granting.revoke_grant(cast.admin.user, Grant.objects.get(run__tenant=cast.tenant).id)
    assert cast.agent.refund(3, run="one")["status"] == "pending_approval"


def test_a_grant_stops_at_the_approved_amount(cast, shop):
    cast.guard(shop, refund={"high_impact": False}, rules=[hold(grantable="30m")])
    first = cast.agent.refund(100, run="one")
    cast.reviewer.approve(first, grant=True)
    cast.agent.outcome(first)
    statuses = [cast.agent.refund(cents, run="one")["status"] for cents in (99, 4999)]
    assert statuses == ["succeeded", "pending_approval"]


def test_a_grant_takes_a_ceiling_and_covers_the_waiting_calls_within_it(cast, shop):
    cast.guard(shop, rules=[{"name": "careful", "tools": ["send"], "then": "hold", "grantable": "30m"}])
    first, within, above = (cast.agent.call("send", {"cents": each}, run="one") for each in (100, 500, 501))
    elsewhere = cast.agent.call("send", {"cents": 1}, run="two")
    assert cast.reviewer.approve(first, ceiling=500).status_code == 422
    assert cast.reviewer.approve(first, grant=True, ceiling=500, cover_waiting=True).status_code == 200
    assert cast.agent.outcome(within)["status"] == "succeeded"
    assert "Not reviewed" in dict(cast.events(within))["call.voted"]["comment"]
    assert dict(cast.events())["grant.given"]["ceiling"] == {"cents": "500"}
    assert {cast.agent.now(each)["status"] for each in (above, elsewhere)} == {"pending_approval"}


def test_a_ceiling_for_money_never_lands_on_another_number(cast):
    properties = {"cents": {"type": "integer", "x-money": "USD"}, "copies": {"type": "integer"}}
    adjust = {"effect": "write", "input": {"type": "object", "properties": properties}, "mock": {"result": 1}}
    rules = [{"name": "all", "then": "allow"}, {"name": "careful", "then": "hold", "grantable": "30m"}]
    cast.apply({"version": 1, "tools": {"adjust": adjust | {"description": "Adjust."}}, "rules": rules})
    held = cast.agent.call("adjust", {"cents": -500, "copies": 2})
    assert "no one amount" in cast.reviewer.approve(held, grant=True, ceiling=1000).text
    assert cast.agent.now(held)["status"] == "pending_approval"


def test_a_high_impact_call_cannot_be_granted(cast, shop):
    cast.guard(shop)
    held = cast.agent.refund()

    assert cast.reviewer.approve(held, grant=True).status_code == 403
    assert cast.reviewer.approval(held)["votes"] == []


@override_settings(MAX_OPEN_APPROVALS=3)
def test_an_agent_cannot_flood_the_queue(cast, shop):
    cast.guard(shop, tools={"send": {**shop.config()["tools"]["send"], "high_impact": True}})
    agent = cast.agent

    calls = at_once(8, lambda number: agent.call("send", run=f"run-{number}"))

    assert (
        sorted(call["error"]["code"] for call in calls)
        == ["approval_required"] * 3 + ["too_many_approvals"] * 5
    )
    first = cast.reviewer.get("/approvals", limit=2).json()
    rest = cast.reviewer.get("/approvals", cursor=first["next"]).json()
    assert (len(first["items"]), len(rest["items"]), rest["next"]) == (2, 1, None)


@override_settings(MAX_PREVIEW_BYTES=2000)
def test_a_preview_over_the_limit_is_a_marked_sample_that_still_binds_the_whole(cast, shop):
    cast.guard(shop)
    config = shop.config()
    config["tools"]["refund_order"]["http"]["inspect"] |= {
        "version": '"1"',
        "before": "resource",
        "after": '{"notes": ""}',
    }
    cast.apply(config)
    shop.orders["ORDER-1"]["notes"] = "x" * 5000
    held = cast.agent.refund()

    assert "more bytes are not shown" in cast.reviewer.approval(held)["preview"]["before"]
    shop.orders["ORDER-1"]["notes"] = "x" * 4999 + "y"
    cast.reviewer.approve(held)
    assert (cast.back_in_review(held)["status"], shop.writes) == ("pending_approval", [])
