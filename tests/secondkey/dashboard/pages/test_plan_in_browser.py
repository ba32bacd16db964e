import pytest
from playwright.sync_api import expect

from tests.support.browser import overflows, serious_findings
from tests.support.plans import in_dollars, outcomes, refunded, refunds

pytestmark = pytest.mark.no_database

SIZES = {"phone": {"width": 390, "height": 844}, "desktop": {"width": 1440, "height": 900}}
BUDGET = {
    "name": "daily-refunds",
    "per": "agent",
    "tools": ["refund_order"],
    "amount": "args.cents",
    "limit": 200_000,
    "currency": "USD",
}


@pytest.fixture(autouse=True)
def guarded(cast, shop):
    cast.guard(
        shop,
        refund=in_dollars(shop),
        budgets=[BUDGET],
        rules=[{"name": "mail", "tools": ["send"], "then": "hold"}],
    )


@pytest.mark.parametrize("size", SIZES)
def test_odd_rows_come_first_and_an_untick_shows_what_it_cancels(cast, shop, tab, size):
    calls = refunds(shop, 1200, 1500, 990, 1100, 2400, 1800, 1250, 1300, 92_000, 1400, 700)
    cast.agent.request("PUT", "/runs/run", {"task": "Refund shipping on last week's late orders."})
    plan = cast.agent.plan([*calls, calls[9], ("send", {"to": "ada@shop.example"})], title="<b>All fine</b>")
    page = tab(cast.reviewer, "/approvals/", viewport=SIZES[size])
    page.locator("#queue tbody a").click()

    expect(page.locator("h1")).to_have_text("12 calls to 2 tools, for $1,056.40")
    expect(page.locator("#title")).to_contain_text("<b>All fine</b>")
    expect(page.locator("#totals")).to_contain_text("Takes $1,056.40 of daily-refunds")
    expect(page.locator("#odd tr").nth(1)).to_contain_text("refunded_cents: $0.00 → $14.00")
    expect(page.locator("#odd .what > .badge")).to_have_text(
        ["duplicate", "duplicate", "largest", "another tool"]
    )
    assert (overflows(page), serious_findings(page)) == (False, [])

    page.get_by_label("Approve row 9", exact=True).uncheck()
    page.locator("#odd tr").last.scroll_into_view_if_needed()
    page.mouse.wheel(0, 200)
    expect(page.locator("#consequence")).to_have_text("This rejects row 9, and cancels rows 10 to 13.")
    expect(page.locator("#odd .fate").first).to_have_text("Will be cancelled: it needs row 9.")
    page.get_by_role("button", name="Approve 8 · $115.40").click()

    expect(page.locator("#counts")).to_contain_text("8 Succeeded")
    assert outcomes(cast.agent.plan_outcome(plan))[8:] == ["rejected", *["dependency_failed"] * 4]
    assert sum(refunded(shop)) == 11_540


def test_a_reader_is_told_when_someone_else_decides_a_row(cast, shop, tab):
    plan = cast.agent.plan(refunds(shop, 5, 5, 5), independent=True)
    page = tab(cast.reviewer, f"/approvals/{plan['id']}")

    cast.new_person("ravi").reject(plan["calls"][1])

    page.get_by_role("link", name="Show how it stands").click()
    expect(page.get_by_role("button", name="Approve 2 · $0.10")).to_be_enabled()
