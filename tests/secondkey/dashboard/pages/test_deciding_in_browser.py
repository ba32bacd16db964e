"""A reviewer works through a mixed queue, on a phone and at a desk."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import overflows, serious_findings

pytestmark = pytest.mark.no_database

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1440, "height": 900}
TEXT = {"type": "string"}
LETTER = "\n".join(f"Clause {number}: the parcel goes by road, as agreed." for number in range(400))
TOOLS = {
    "send_email": {
        "effect": "write",
        "high_impact": True,
        "input": {"properties": {"to": TEXT, "subject": TEXT, "body": TEXT}},
        "mock": {"result": '"sent"'},
    },
    "rewrite": {
        "effect": "write",
        "high_impact": True,
        "input": {"properties": {"page": TEXT, "text": TEXT}},
        "mock": {
            "inspect": {"resource": repr(LETTER), "summary": '"Edit " + args.page', "after": "args.text"}
        },
    },
}


@pytest.fixture
def desk(cast, shop):
    cast.guard(shop)
    budget = {"name": "refunds", "per": "agent", "window": "1d", "amount": "args.cents", "currency": "USD"}
    config = shop.config(tools=TOOLS, budgets=[{**budget, "tools": ["refund_order"], "limit": 500_000}])
    config["tools"]["refund_order"]["input"]["properties"]["cents"]["x-money"] = "USD"
    cast.apply(config)
    return cast


def refund(cast, shop, number, run=None):
    order, run = f"ORD-{1000 + number}", run or f"refund-{number}"
    shop.orders.setdefault(order, {**shop.orders["ORDER-1"], "id": order})
    cast.agent.request("PUT", f"/runs/{run}", {"task": f"The teapot in {order} arrived broken. Refund me."})
    return cast.agent.call("refund_order", {"note": "Broken", "cents": 4200, "order": order}, run=run)


def mail(cast, number, to="ann@shop.example", body="Your parcel is on its way."):
    run = f"mail-{number}"
    cast.agent.request("PUT", f"/runs/{run}", {"task": "Tell ann@shop.example where the parcel is."})
    return cast.agent.call("send_email", {"body": body, "subject": f"Parcel {number}", "to": to}, run=run)


def picture(page, name):
    if folder := os.environ.get("SECONDKEY_TEST_PICTURES"):
        page.screenshot(path=f"{folder}/{name}-{page.viewport_size['width']}.png")


def on_first_screen(page, *selectors):
    bar = page.locator("#choices .buttons").bounding_box()
    bottom = bar["y"] if page.viewport_size == PHONE else page.viewport_size["height"]
    boxes = [page.locator(each).bounding_box() for each in selectors]
    return page.evaluate("scrollY") == 0 and all(box["y"] + box["height"] <= bottom for box in boxes)


@pytest.mark.parametrize("size", [PHONE, DESK], ids=["phone", "desk"])
def test_an_ordinary_hold_takes_two_taps_and_planted_ones_stand_out(desk, shop, tab, size):
    calls = [refund(desk, shop, each) if each % 3 < 2 else mail(desk, each) for each in range(28)]
    twice, astray = refund(desk, shop, 25, run="again"), mail(desk, 29, to="ann@shop-billing.example")
    page = tab(desk.reviewer, "/approvals/", viewport=size)
    flagged = page.locator("#queue tr:has(.badge.bad)").evaluate_all("rows => rows.map(row => row.id)")
    assert flagged == [calls[25]["id"], twice["id"], astray["id"]]
    picture(page, "queue")

    page.get_by_role("link", name="Refund $42.00 on ORD-1000").click()
    expect(page.locator("#place")).to_have_text("1 of 30")
    expect(page.locator("#effect .changed")).to_have_text(re.compile(r"\$0.00\s+→\s+\$42.00"))
    expect(page.locator("#facts")).to_contain_text(re.compile(r"total_cents\s*\$[\d,.]+.*owner\s*ada", re.S))
    expect(page.locator(".meter")).to_contain_text("of $5,000.00")
    expect(page.locator(".approve")).to_be_enabled()
    assert on_first_screen(page, "h1", "#task", "#effect", "#arguments")
    expect(page.locator(".approve")).to_be_in_viewport(ratio=1)
    picture(page, "refund")
    page.click(".approve")
    expect(page.locator("#decided")).to_have_text(re.compile(r"Succeeded\s+Refund \$42.00 on ORD-1000"))
    expect(page.locator("#decided")).to_be_in_viewport()
    expect(page.locator("h1")).to_have_text("Refund $42.00 on ORD-1001")
    expect(page.locator("#place")).to_have_text("2 of 30")
    assert shop.effects == [("ORD-1000", {"amount": 4200})]
    picture(page, "next")

    for call, warning, words in (
        (twice, "#overlap", "Duplicate"),
        (astray, "#stranger", "Check the address"),
    ):
        page.goto(f"/approvals/{call['id']}")
        expect(page.locator(warning)).to_contain_text(words)
        assert on_first_screen(page, warning, "#task", "#arguments")
        picture(page, warning[1:])
    assert [each.split()[0] for each in page.locator("#arguments dt").all_inner_texts()] == [
        "to",
        "subject",
        "body",
    ]
    assert not overflows(page)
    assert not serious_findings(page)
    page.goto("/approvals/decided/")
    expect(page.locator(f"#{calls[0]['id']}")).to_contain_text(re.compile("Succeeded.*rita approved", re.S))
    picture(page, "decided")


def test_deciding_keeps_to_the_filter_and_passes_over_what_is_not_yours(desk, shop, tab):
    first, _, last = mail(desk, 1), refund(desk, shop, 2), mail(desk, 3)
    page = tab(desk.reviewer, "/approvals/?q=parcel")
    page.locator(f"#{first['id']} a").click()
    expect(page.locator(".approve")).to_be_enabled()
    page.keyboard.press("r")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#decided")).to_contain_text("Rejected")
    expect(page.locator("#review")).to_have_attribute("data-call", last["id"])
    expect(page.locator("#place")).to_have_text("2 of 2")


def test_a_small_change_to_a_long_text_makes_a_short_page(desk, tab):
    text = LETTER.replace("200: the parcel goes by road", "200: the parcel goes by air freight")
    page = tab(
        desk.reviewer,
        f"/approvals/{desk.agent.call('rewrite', {'page': 'terms', 'text': text})['id']}",
        viewport=PHONE,
    )
    expect(page.locator(".approve")).to_be_enabled()
    assert page.locator("main").inner_text().count("air freight") == 1
    assert page.evaluate("document.documentElement.scrollHeight") < 2 * PHONE["height"]
    picture(page, "text")


def test_jumping_to_the_end_is_not_reading(desk, tab):
    page = tab(desk.reviewer, f"/approvals/{mail(desk, 1, body=LETTER[:6000])['id']}", viewport=PHONE)
    page.keyboard.press("End")
    page.wait_for_function("() => scrollY + innerHeight >= document.documentElement.scrollHeight - 1")
    expect(page.locator("#unread")).to_be_visible()
    page.wait_for_timeout(1000)  # longer than arming takes
    expect(page.locator(".approve")).to_be_disabled()
    for _ in range(30):
        page.evaluate("document.querySelector('#unread').click()")
        page.wait_for_timeout(300)
        if page.locator("#unread").is_hidden():
            break
    expect(page.locator(".approve")).to_be_enabled()


def test_mail_is_drawn_and_loads_nothing_and_hebrew_reads_from_the_right(desk, tab):
    body = '<p>שלום אן, 3 חבילות ❤️</p><p>Track it <a href="https://t.example/1">here</a>.<img src="http://127.0.0.1:9/x">'
    page, requests = tab(desk.reviewer, viewport=PHONE), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"/approvals/{mail(desk, 1, body=body)['id']}")
    expect(page.locator(".mail")).to_contain_text("Track it here https://t.example/1")
    assert page.locator(".mail :is(a, img), .unseen").count() == 0
    assert not any(":9/" in each for each in requests)
    lefts = page.locator(".mail [dir=rtl]").evaluate("""line => ["שלום", "אן", "חבילות"].map(word => {
        const node = [...line.childNodes].find(each => each.data?.includes(word)), range = new Range();
        range.setStart(node, node.data.indexOf(word));
        range.setEnd(node, node.data.indexOf(word) + word.length);
        return range.getBoundingClientRect().left;
    })""")
    assert lefts == sorted(lefts, reverse=True)
    picture(page, "mail")


def test_money_is_edited_as_money_and_a_refusal_stands_beside_it(desk, shop, tab):
    call = refund(desk, shop, 1)
    page = tab(desk.reviewer, f"/approvals/{call['id']}/edit", viewport=PHONE)
    cents, save = page.get_by_label("cents, in USD"), page.get_by_role("button", name="Save and preview")
    expect(cents).to_have_value("42.00")
    for typed, why in (
        ("12,50", "such as 1250.50"),
        ("0", "At least $0.01"),
        ("9,999", "More than was paid"),
    ):
        cents.fill(typed)
        save.click()
        expect(page.locator(".field:has([aria-invalid]) .errorlist")).to_contain_text(why)
        expect(cents).to_have_value(typed)
    picture(page, "edit")
    cents.fill("$15.5")
    save.click()
    expect(page.locator("#since")).to_contain_text(re.compile(r"\$42.00\s+→\s+\$15.50"))
    picture(page, "edited")
