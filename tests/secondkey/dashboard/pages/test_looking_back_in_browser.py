import pytest
from playwright.sync_api import expect

from tests.support.browser import overflows, serious_findings

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    "size", [{"width": 390, "height": 844}, {"width": 1440, "height": 900}], ids=["phone", "desk"]
)
def test_an_admin_reads_a_denial_a_total_a_days_charts_and_an_agents_reach(cast, shop, tab, size, tmp_path):
    config = shop.config()
    config["tools"]["refund_order"]["input"]["properties"]["cents"]["x-money"] = "USD"
    cast.guard(shop, tools=config["tools"])
    cast.approved(cast.agent.refund(42_000))
    cast.reviewer.reject(cast.agent.refund(1250, "ORDER-2"), reason="Already refunded.")
    denied = cast.agent.refund(order="ORDER-9")
    page = tab(cast.admin, viewport=size, timezone_id="Asia/Tokyo")

    def check(name):
        page.screenshot(path=tmp_path / f"{name}.png")
        assert (overflows(page), serious_findings(page)) == (False, []), name

    page.goto(f"/calls/{denied['id']}")
    expect(page.locator("#decision dd", has_text='"ben"')).to_be_in_viewport()
    check("trace")

    page.goto("/audit/?q=date:7d")
    page.get_by_role("link", name="Total the amounts").click()
    expect(page.locator("#total tr", has_text="Succeeded")).to_contain_text("$420.00")
    expect(page.get_by_text("Dates are in Asia/Tokyo")).to_be_visible()
    check("audit")

    page.goto("/?writes=on")
    page.get_by_role("link", name="Last day").click()
    page.wait_for_url("**/?writes=on&span=24h")
    page.wait_for_selector("body[data-connection=live]")
    cast.agent.call("echo", {})
    expect(page.locator(".chart > b").first).to_have_text("4")
    expect(page.locator(".chart .axis").first).to_contain_text("in 36 min")
    check("live")

    page.goto(f"/settings/agents/{cast.agent.row.id}/")
    expect(page.locator("#reach tbody tr")).to_have_count(5)
    check("agent")
