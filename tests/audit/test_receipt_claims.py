"""A receipt vouches for no more than its votes and its digest bear out, and says who wrote what."""

import itertools

import pytest

from audit.proof import approval, sealing
from audit.proof.checking import check_receipt
from audit.proof.formats import Unproven
from audit.proof.receipts import issue_receipt
from dispatch.policy import quorum
from dispatch.policy.holds import Hold
from tests.audit.stories import story, tell

PROPOSED, HELD, VOTED, STARTED, FINISHED = 0, 1, 2, 4, 5
OTHER_PREVIEW = {"summary": "Refund $0.01", "before": {"refunded": 0}, "after": {"refunded": 1}}


def hold(count=1, group=None, require=()):
    return {"name": "rule", "approvers": {"group": group, "count": count}, "require": list(require)}


def issued(tenant, changes, approver="rita"):
    call_id, events = story(tenant, approver=approver)
    for place, change in changes.items():
        events[place][2].update(change)
    return issue_receipt(tenant, tell(tenant, call_id, events))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({HELD: {"holds": [hold(2)]}}, "with 1 of the 2 approvals"),
        ({HELD: {"holds": [hold(2)]}, STARTED: {"approvers": ["rita", "rita"]}}, "with 1 of the 2 approvals"),
        ({HELD: {"holds": [hold(group="finance"), hold(group="legal")]}}, "with 1 of the 2 approvals"),
        ({HELD: {"holds": [hold(require=["comment"])]}}, "lacks the comment"),
        ({STARTED: {"approvers": []}}, "without the votes"),
        ({VOTED: {"marks": [{"what": "link", "by": "user:Ada", "at": ""}]}}, "could have cast"),
        ({PROPOSED: {"principal": "bob"}}, "binds another principal"),
        ({HELD: {"preview": OTHER_PREVIEW}}, "digest in its preview"),
        ({HELD: {"resource": {"id": "order/other", "version": "3"}}}, "digest in its resource"),
        ({STARTED: {"arguments": {"order": "A-100", "cents": 1}}}, "digest in its arguments"),
        ({STARTED: {"preview": OTHER_PREVIEW}}, "digest in its preview"),
        ({STARTED: {"resource": {"id": "order/ticket-1", "version": "4"}}}, "digest in its resource"),
        ({FINISHED: {"preview": OTHER_PREVIEW}}, "digest in its preview"),
        ({FINISHED: {"digest": "0" * 64}}, "not the open one"),
    ],
)
def test_a_truly_logged_call_that_its_approval_does_not_cover_is_not_vouched_for(tenant, changes, expected):
    with pytest.raises(Unproven, match=expected):
        issued(tenant, changes)


def test_the_principals_own_vote_counts_only_where_a_hold_asks_for_it(tenant):
    with pytest.raises(Unproven, match="the person that it was for"):
        issued(tenant, {}, approver="ada")
    receipt = issued(tenant, {HELD: {"holds": [{**hold(), "approvers": "principal"}]}}, approver="ada")
    assert "ada approved that digest." in check_receipt(receipt, sealing.public_keys())


def test_the_offline_count_of_seats_is_the_gates():
    asks = ["principal", *({"group": group, "count": n} for group in (None, "a", "b") for n in (1, 3))]
    for chosen in itertools.combinations_with_replacement(asks, 3):
        holds = [Hold(name=f"r{n}", approvers=each) for n, each in enumerate(chosen)]
        logged = [each.model_dump(mode="json") for each in holds]
        assert approval.seats_needed(logged) == len(quorum.seats_for(holds, {})), chosen


@pytest.mark.parametrize(
    ("later", "volatile", "differs"),
    [
        ({"after": {"rows": [{"at": 2, "n": 1}]}}, [], True),
        ({"after": {"rows": [{"at": 2, "n": 1}]}}, ["rows[*].at"], False),
        ({"after": {"rows": [{"at": 2, "n": 2}]}}, ["preview.after.rows.*.at"], True),
        ({"after": {"rows": []}}, ["rows[*].at"], True),
        ({"after": {"rows": "[REDACTED:field]"}}, [], False),
        ({"summary": "Pay $5 to [REDACTED:secret] now"}, [], False),
        ({"summary": "Pay $9 to [REDACTED:secret] now"}, [], True),
    ],
)
def test_a_preview_may_differ_only_where_it_is_volatile_or_newly_masked(later, volatile, differs):
    preview = {"summary": "Pay $5 to Bo now", "after": {"rows": [{"at": 1, "n": 1}]}}
    held = {"arguments": {}, "preview": preview, "tool_version": "7"}
    bound = approval.bound_by({**held, "bound": {"resource_version": None, "volatile": volatile}})
    assert approval.unbound_in({"preview": preview | later}, bound) == ["preview"] * differs


def test_a_call_that_ended_because_it_changed_has_a_receipt_that_says_so(cast, shop):
    cast.guard(shop)
    first, second = cast.agent.refund(60_000, run="a"), cast.agent.refund(59_000, run="b")
    cast.approved(first)
    assert cast.approved(second)["status"] == "failed"  # there is no longer enough to refund

    proved = check_receipt(issue_receipt(cast.tenant, second["id"]), sealing.public_keys())
    assert any("nothing started with the change" in each for each in proved)
