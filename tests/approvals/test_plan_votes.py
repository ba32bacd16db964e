"""One vote on a plan: which seats it fills, what unticking takes, and what a receipt then proves."""

import pytest
from django.db import connection

from approvals import masking
from approvals.plans import voting
from audit.proof import plans, sealing
from audit.proof.checking import check_receipt
from dispatch.actions import freeze
from dispatch.models import Vote
from secondkey_common.errors import Outdated
from tests.support.plans import ids, outcomes, refunded, refunds
from tests.support.waiting import eventually

HELD = "approval_required"
LEGAL = {"name": "legal", "tools": ["send"], "then": "hold", "approvers": {"group": "legal"}}
TWO = {"name": "two", "tools": ["refund_order"], "then": "hold", "approvers": {"count": 2}}


def test_it_fills_only_the_voters_seats_and_unticks_only_their_rows(cast, shop):
    cast.guard(shop, rules=[LEGAL])
    plan = cast.agent.plan([*refunds(shop, 1, 2), ("send", {})], independent=True)

    assert cast.reviewer.approve(plan, exclude=ids(plan, 0, 2)).status_code == 403
    assert cast.reviewer.approve(plan, exclude=["call_none"]).status_code in (400, 422)
    assert cast.reviewer.approve(plan, digest=plan["calls"][0]["approval"]["digest"]).status_code == 409
    assert outcomes(cast.agent.plan_outcome(plan, wait=0)) == [HELD] * 3

    assert cast.reviewer.approve(plan).status_code == 200
    eventually(lambda: outcomes(cast.agent.plan_outcome(plan, wait=0)) == ["succeeded", "succeeded", HELD])


def test_an_untick_changes_neither_the_digest_nor_earlier_votes(cast, shop):
    cast.guard(shop, rules=[TWO])
    plan = cast.agent.plan(refunds(shop, 1, 2, 3, 4), independent=True)

    first = cast.reviewer.approve(plan, exclude=ids(plan, 0)).json()
    assert (first["digest"], shop.writes) == (plan["approval"]["digest"], [])
    cast.new_person("ravi").approve(plan, exclude=ids(plan, 2))

    assert outcomes(cast.agent.plan_outcome(plan)) == ["rejected", "succeeded"] * 2
    assert refunded(shop) == [2, 4]


@pytest.mark.parametrize("row", range(3))
def test_a_receipt_proves_its_place_and_no_other(cast, shop, row):
    cast.guard(shop)
    plan = cast.agent.plan(refunds(shop, 1, 2, 3))
    cast.reviewer.approve(plan)
    call = cast.agent.plan_outcome(plan)["calls"][row]["id"]

    receipt = cast.auditor.get(f"/audit/calls/{call}/receipt").json()

    place = f"number {row + 1} of the 3 in the digest of {plan['id']}, {plan['approval']['digest'][:12]}"
    assert place in " ".join(check_receipt(receipt, sealing.public_keys()))
    [vote] = [event["payload"] for event in receipt["events"] if event["kind"] == "call.voted"]
    assert plans.fault_in_place(vote["plan"] | {"row": (row + 1) % 3}, cast.tenant, call, vote["digest"])
    assert plans.fault_in_place(vote["plan"], cast.tenant, call, "0" * 64)


def vote_while(cast, plan, monkeypatch, meanwhile):
    """Something happens after the rows were read, and before the vote is written."""
    shown_to, pending = masking.shown_to, [meanwhile]

    def interrupted(user, approval):
        if user == cast.reviewer.user:
            assert not connection.in_atomic_block
            while pending:
                pending.pop()()
        return shown_to(user, approval)

    monkeypatch.setattr(masking, "shown_to", interrupted)
    voting.approve(cast.reviewer.user, plan["id"], digest=plan["approval"]["digest"])


def test_rows_are_checked_with_no_lock_and_a_vote_cast_meanwhile_counts(cast, shop, monkeypatch):
    cast.guard(shop, rules=[TWO])
    plan, ravi = cast.agent.plan(refunds(shop, 1, 2, 3)), cast.new_person("ravi")

    vote_while(cast, plan, monkeypatch, lambda: ravi.approve(plan))

    assert outcomes(cast.agent.plan_outcome(plan)) == ["succeeded"] * 3


def test_a_row_that_was_rejected_meanwhile_stays_so(cast, shop, monkeypatch):
    cast.guard(shop)
    plan, ravi = cast.agent.plan(refunds(shop, 1, 2, 3)), cast.new_person("ravi")

    vote_while(cast, plan, monkeypatch, lambda: ravi.reject(plan["calls"][1]))

    assert outcomes(cast.agent.plan_outcome(plan)) == ["succeeded", "rejected", "dependency_failed"]


def test_a_freeze_set_meanwhile_refuses_the_whole_vote(cast, shop, monkeypatch):
    cast.guard(shop)
    plan = cast.agent.plan(refunds(shop, 1, 2))

    with pytest.raises(Outdated, match="frozen"):
        vote_while(cast, plan, monkeypatch, lambda: freeze(cast.tenant, "writes", actor="cli"))

    assert not Vote.objects.filter(approval__plan=plan["id"]).exists()
