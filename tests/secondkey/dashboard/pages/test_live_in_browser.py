import re
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from accounts.models import User
from dispatch.models import Call
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

# Stands in for the network, which Chromium's offline mode does not cut for a socket that is open.
CUTTABLE = """
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(url) { super(window.cut ? url.replace("/live", "/nowhere") : url); sockets.push(this); }
};
"""
# A tab that is in the background, and keeps the notifications that it raises.
UNWATCHED = """
document.hasFocus = () => false;
window.raised = [];
window.Notification = class {
  static permission = "granted";
  constructor(_, { body }) { raised.push(body); }
};
"""


def row(page, call):
    return page.locator(f"#{call['id']}")


def test_calls_flow_past_and_change_in_place(cast, shop, tab):
    cast.guard(shop)
    page = tab(cast.auditor, "/")
    expect(page.locator(".empty")).to_contain_text("secondkey agent add")
    held, denied = cast.agent.refund(), cast.agent.call("get_order", {"order": "ORDER-9"})
    expect(row(page, held)).to_contain_text("Held")
    expect(row(page, denied)).to_contain_text("not_found_or_forbidden")
    cast.approved(held)
    expect(row(page, held)).to_contain_text("Succeeded")
    expect(page.locator("#figures")).to_contain_text(re.compile("succeeded 1.*policy 1", re.S))
    expect(page.locator("#gauges")).to_contain_text("ready")
    expect(page.locator(".feed tbody tr").first).to_have_id(denied["id"])


def test_a_pause_holds_arrivals_back_and_a_filter_applies_to_them(cast, shop, tab):
    cast.guard(shop)
    page = tab(cast.auditor, "/?outcome=held")
    page.keyboard.press("p")
    cast.agent.call("echo")
    held = cast.agent.refund()
    expect(page.locator("#pause")).to_contain_text("1 new")
    expect(page.locator(".feed tbody tr")).to_have_count(0)
    page.keyboard.press("p")
    expect(page.locator(".feed tbody tr")).to_have_id(held["id"])
    cast.approved(held)
    expect(page.locator(".feed tbody tr")).to_have_count(0)


def test_it_says_when_it_is_disconnected_and_afterwards_equals_a_reload(cast, shop, tab):
    cast.guard(shop)
    held, page = cast.agent.refund(), tab(cast.auditor)
    page.add_init_script(CUTTABLE)
    page.goto("/")
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    page.evaluate("window.cut = true; sockets.forEach((socket) => socket.close())")
    expect(page.locator(".toast:visible")).to_contain_text("Disconnected")
    cast.approved(held)
    missed = cast.agent.call("echo")
    expect(row(page, held)).to_contain_text("Held")

    page.evaluate("window.cut = false")
    expect(row(page, missed)).to_be_visible()
    expect(page.locator(".toast:visible")).to_have_count(0)
    expect(row(page, held)).to_contain_text("Succeeded")
    reconnected = page.inner_text(".feed")
    page.reload()
    assert page.inner_text(".feed") == reconnected
    assert reconnected.count("Succeeded") == 2

    page.wait_for_selector("body[data-connection=live]")
    User.objects.filter(id=cast.auditor.user.id).update(roles=[])
    expect(page.locator(".toast:visible")).to_contain_text("Your access has ended")


def test_the_queue_never_moves_under_the_cursor(cast, shop, tab):
    cast.guard(shop)
    page = tab(cast.reviewer)
    page.add_init_script(UNWATCHED)
    page.goto("/approvals/")
    first = cast.agent.refund(100)
    expect(row(page, first)).to_be_visible()  # an empty queue has nothing to move
    second = cast.agent.refund(200)
    page.get_by_role("button", name="Show 1 new").click()
    page.keyboard.type("jjx")
    place = row(page, second).bounding_box()

    cast.reviewer.reject(first)
    later = [cast.agent.refund(cents) for cents in (300, 400)]
    expect(row(page, first)).to_contain_text("Rejected")
    expect(page.locator("#arrivals")).to_have_text("Show 2 new")
    expect(row(page, second).locator("input")).to_be_checked()
    expect(row(page, second).locator("a")).to_be_focused()
    assert row(page, second).bounding_box() == place
    expect(page).to_have_title("(3) Approvals · Secondkey")
    eventually(lambda: "3 calls are waiting for approval." in page.evaluate("raised"))

    page.keyboard.press("n")
    assert page.locator("#queue tbody tr").evaluate_all("rows => rows.map(row => row.id)") == [
        call["id"] for call in (second, *later)
    ]
    page.keyboard.type("jxr")
    page.keyboard.type("Too many.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".notice.success")).to_have_text("Rejected 2 calls.")
    assert [cast.agent.now(call)["status"] for call in (second, *later)] == [
        *("rejected", "rejected", "pending_approval")
    ]
    page.wait_for_selector("body[data-connection=live]")  # its scripts are listening for keys
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Refund $4.00 on ORDER-1")


def test_times_are_in_the_readers_zone(cast, shop, tab):
    cast.guard(shop)
    call = cast.agent.call("echo")
    page = tab(cast.auditor, f"/calls/{call['id']}", timezone_id="Asia/Kathmandu")
    there = Call.objects.get(id=call["id"]).created_at.astimezone(ZoneInfo("Asia/Kathmandu"))
    expect(page.locator(".facts time")).to_contain_text(f"{there:%H:%M:%S} GMT+5:45")
