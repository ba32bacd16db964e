"""Who may say what became of an `unknown` write."""

import pytest


def guard(cast, shop, *holds):
    rules = [{"name": f"rule{n}", "then": "hold", **terms} for n, terms in enumerate(holds)]
    cast.guard(shop, refund={"high_impact": False}, rules=rules)


def settle(person, call):
    return person.post(f"/approvals/{call['id']}/settle", {"happened": False})


def unknown_after(cast, shop, *voters):
    held = cast.agent.refund()
    shop.fail_next("POST", 500)
    assert [voter.approve(held).status_code for voter in voters] == [200] * len(voters)
    assert cast.agent.outcome(held)["status"] == "unknown"
    return held


@pytest.fixture
def fay(cast):
    return cast.new_person("fay", groups=["finance"])


def test_it_takes_someone_who_had_a_seat_though_they_need_not_have_voted(cast, shop, fay):
    guard(cast, shop, {"approvers": {"group": "finance"}})
    call = unknown_after(cast, shop, fay)

    refused = settle(cast.reviewer, call)
    assert (refused.status_code, "could have voted on this call" in refused.text) == (403, True)
    assert settle(cast.new_person("finn", groups=["finance"]), call).status_code == 200


def test_a_call_that_a_grant_let_through_is_settled_by_that_rules_reviewers(cast, shop, fay):
    guard(cast, shop, {"approvers": {"group": "finance"}, "grantable": "30m"})
    fay.approve(first := cast.agent.refund(2, run="one"), grant=True)
    cast.agent.outcome(first)
    shop.fail_next("POST", 500)
    call = cast.agent.refund(1, run="one")

    assert [settle(each, call).status_code for each in (cast.reviewer, fay)] == [403, 200]


def test_the_principal_settles_a_call_that_was_theirs_alone_to_confirm(cast, shop):
    guard(cast, shop, {"approvers": "principal"})
    call = unknown_after(cast, shop, ada := cast.new_person("ada"))

    assert [settle(each, call).status_code for each in (cast.reviewer, ada)] == [403, 200]


def test_the_principal_does_not_settle_a_call_that_also_needed_someone_else(cast, shop, fay):
    guard(cast, shop, {"approvers": "principal"}, {"approvers": {"group": "finance"}})
    call = unknown_after(cast, shop, ada := cast.new_person("ada"), fay)

    assert [settle(each, call).status_code for each in (ada, fay)] == [403, 200]
