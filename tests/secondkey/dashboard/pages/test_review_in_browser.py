import re

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from accounts.links import sign_in_link
from dispatch.models import Call
from tests.support.browser import PHONE

pytestmark = pytest.mark.no_database


def hold(**terms):
    return [{"name": "careful", "tools": ["refund_order", "send"], "then": "hold", **terms}]


def review(call):
    return f"/approvals/{call['id']}"


def test_a_reviewer_approves_with_two_keys_and_sees_it_run(cast, shop, tab):
    cast.guard(shop)
    page = tab(cast.reviewer, review(cast.agent.refund(4200)))
    expect(page.locator("h1")).to_have_text("Refund $42.00 on ORDER-1")
    expect(page.locator("#effect .changed")).to_have_text(re.compile(r"refunded_cents\s+0\s+→\s+4200"))
    expect(page.locator(".approve")).to_be_enabled()
    page.keyboard.press("a")
    expect(page.locator(".approve")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#standing")).to_contain_text("Succeeded")
    assert shop.effects == [("ORDER-1", {"amount": 4200})]
    later = cast.agent.refund(100)
    expect(page.get_by_role("link", name="Next in the queue")).to_have_attribute(
        "href", f"{review(later)}?done=1"
    )


def test_two_reviewers_at_once_fill_a_quorum_and_see_each_other(cast, shop, tab):
    cast.guard(shop, rules=hold(approvers={"group": "finance", "count": 2}))
    call = cast.agent.refund()
    first, second = (tab(cast.new_person(name, groups=["finance"]), review(call)) for name in ("ann", "bo"))
    second.fill("[name=comment]", "half typed")
    first.fill("[name=comment]", "Looks right")
    first.click(".approve")
    expect(first.locator("#choices")).to_contain_text("You have approved")
    expect(second.locator("#standing")).to_contain_text(re.compile("1 of 2.*ann approved.*Looks right", re.S))
    expect(second.locator("[name=comment]")).to_have_value("half typed")
    assert shop.effects == []
    second.get_by_role("button", name="Approve and run").click()
    expect(first.locator("#standing")).to_contain_text("Succeeded")
    assert len(shop.effects) == 1


def test_one_reviewers_rejection_disarms_the_other_and_guides_the_model(cast, shop, tab):
    cast.guard(shop)
    call = cast.agent.refund()
    first, second = tab(cast.reviewer, review(call)), tab(cast.new_person("bo"), review(call))
    first.keyboard.press("r")
    first.keyboard.type("Offer a voucher.")
    first.keyboard.press("Control+Enter")
    expect(second.locator("#standing")).to_contain_text("rita rejected it")
    expect(second.locator(".approve")).to_have_count(0)
    assert "Offer a voucher." in cast.agent.outcome(call)["content"]


def test_an_edit_is_previewed_afresh_and_stops_whoever_was_reading_the_old_one(cast, shop, tab):
    cast.guard(shop)
    call = cast.agent.refund(9000)
    editor, reader = tab(cast.reviewer, review(call)), tab(cast.new_person("bo"), review(call))
    editor.keyboard.press("e")
    editor.get_by_label("cents").fill("0")
    editor.get_by_role("button", name="Save and preview").click()
    expect(editor.locator(".errorlist")).to_contain_text("cents")
    editor.get_by_label("cents").fill("1500")
    editor.get_by_role("button", name="Save and preview").click()
    expect(editor.locator("#since")).to_contain_text(re.compile(r"arguments.cents\s+9000\s+→\s+1500"))

    expect(reader.locator("#outdated")).to_be_visible()
    expect(reader.locator(".approve")).to_be_hidden()
    expect(reader.locator("h1")).to_have_text("Refund $90.00 on ORDER-1")
    editor.click(".approve")
    assert '"cents":1500' in cast.agent.outcome(call)["content"]
    assert shop.effects == [("ORDER-1", {"amount": 1500})]


def test_a_change_during_review_runs_nothing_and_shows_what_changed(cast, shop, tab):
    cast.guard(shop)
    page = tab(cast.reviewer, review(cast.agent.refund()))
    shop.change_order("ORDER-1", refunded_cents=700)
    page.click(".approve")
    expect(page.locator("#since")).to_contain_text(re.compile(r"resource.refunded_cents\s+0\s+→\s+700"))
    expect(page.locator("#standing")).to_contain_text("0 of 1")
    assert shop.effects == []


def test_expiry_takes_the_choices_away(cast, shop, tab):
    cast.guard(shop)
    call = cast.agent.refund()
    page = tab(cast.reviewer, review(call))
    expect(page.locator("#standing time")).to_contain_text("left")
    now = timezone.now()
    Call.objects.filter(id=call["id"]).update(expires_at=now, due_at=now)
    expect(page.locator("#standing")).to_contain_text("Expired")
    expect(page.locator(".approve")).to_have_count(0)


def test_one_click_freezes_writes_and_a_held_call_waits_until_it_is_lifted(cast, shop, tab):
    cast.guard(shop)
    call = cast.agent.refund()
    reviewing, watching = tab(cast.reviewer, review(call)), tab(cast.admin, "/")
    watching.get_by_role("button", name="Freeze all writes").click()
    expect(reviewing.locator("#freezes")).to_contain_text("All writes are frozen")
    expect(reviewing.locator("#obstacle")).to_contain_text("Frozen")
    expect(reviewing.locator(".approve")).to_be_disabled()
    assert cast.reviewer.approve(call).status_code == 409
    watching.on("dialog", lambda dialog: dialog.accept())
    watching.get_by_role("button", name="Lift").click()
    expect(reviewing.locator("#freezes")).to_be_hidden()
    reviewing.click(".approve")
    expect(reviewing.locator("#standing")).to_contain_text("Succeeded")


def test_a_rule_can_ask_for_a_recent_sign_in_a_comment_and_a_typed_name(cast, shop, tab):
    cast.guard(shop, rules=hold(require=["comment", "confirmation", "recent_sign_in"]))
    call = cast.agent.refund()
    page = tab(cast.reviewer, review(call), viewport=PHONE)
    expect(page.get_by_role("link", name="Confirm that it is you")).to_be_visible()
    page.goto(sign_in_link(cast.reviewer.user))
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_selector(".rail")
    page.goto(review(call))
    expect(page.locator(".approve")).to_be_enabled()  # it has been seen, before typing scrolls it away
    page.fill("[name=comment]", "Checked with the customer")
    page.fill("[name=confirmation]", "refund")
    page.click(".approve")
    expect(page.locator(".notice.error")).to_contain_text("Type refund_order")
    page.fill("[name=confirmation]", "refund_order")
    page.click(".approve")
    expect(page.locator("#standing")).to_contain_text(
        re.compile("Succeeded.*Checked with the customer", re.S)
    )


def test_an_unknown_write_is_inspected_afresh_and_settled(cast, shop, tab):
    cast.guard(shop, refund={"high_impact": False})
    page = tab(cast.reviewer, "/approvals/unknown/")
    shop.fail_next("POST", 504, after_effect=True)
    call = cast.agent.refund()
    page.get_by_role("link", name="Refund $5.00 on ORDER-1").click()
    page.get_by_role("button", name="Inspect it now").click()
    expect(page.locator("#look")).to_contain_text(re.compile(r"resource.refunded_cents\s+0\s+→\s+500"))
    page.get_by_label("Yes, it took effect").check()
    page.get_by_role("button", name="Settle it").click()
    expect(page.locator(".history")).to_contain_text("Settled as succeeded")
    assert cast.agent.now(call)["status"] == "succeeded"
