"""The table of rows, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, overflows, serious_findings, watched_page

pytestmark = pytest.mark.no_database

MANY = "INSERT INTO orders (owner) SELECT 'customer ' || n FROM generate_series(4, 250) n"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def test_the_page_shows_inert_rows_and_then_how_they_moved(shop, cast, browser):
    shop.run("UPDATE orders SET owner = E'<img src=x>\\u202e' WHERE id = 2")
    call = shop.held("UPDATE orders SET total = total * 2, updated_at = now() WHERE id < 3 OR owner = 'new'")
    with watched_page(browser, cast.reviewer.user, viewport={"width": 390, "height": 844}) as page:
        page.goto(call["approval"]["url"])
        expect(page.locator("h1")).to_have_text("2 rows to update in public.orders")
        expect(page.locator("#effect th")).to_have_text(
            ["id key", "total", "owner", "status", "updated_at exempt"]
        )
        expect(page.locator("#effect tbody tr").first).to_contain_text("10.50 → 21.00")
        expect(page.locator("#effect tbody tr").last).to_contain_text("<img src=x>U+202E")
        expect(page.locator("#effect tbody td").last).to_contain_text("→ the time it runs")
        expect(page.locator(".exempt-note")).to_contain_text("updated_at")
        assert (overflows(page), serious_findings(page)) == (False, [])

        shop.run("UPDATE orders SET total = 11 WHERE id = 1; UPDATE orders SET owner = 'new' WHERE id = 3")
        shop.run("DELETE FROM orders WHERE id = 2")
        shop.approve(call)
        page.reload()
        expect(page.locator("#since .path")).to_have_text(
            [
                f"public.orders (id = {each}"
                for each in (
                    "1) total, before",
                    "1) total, after",
                    "3) now changes too",
                    "2) no longer changes",
                )
            ]
        )
        expect(page.locator("#since .change").first).to_contain_text("10.50")
        expect(page.locator("#since .removed")).to_contain_text("id = 2")


def test_every_row_can_be_reviewed_and_is_bound_though_events_hold_only_the_first(shop, cast, browser):
    shop.run(MANY)
    call = shop.held("DELETE FROM orders WHERE id > 1")
    with watched_page(browser, cast.reviewer.user) as page:
        page.goto(call["approval"]["url"])
        page.get_by_label("Pages of rows").get_by_role("link", name="3").click()
        expect(page.locator("#pages")).to_contain_text("Rows 201 to 249 of 249")
        expect(page.locator("#effect tbody tr").last).to_contain_text("customer 250")
        assert page.goto(f"/calls/{call['id']}").ok

    assert [row["before"]["id"] for row in shop.rows(call, cursor=247)] == [249, 250]
    assert "sample" in cast.reviewer.approval(call)["preview"]
    logged = json.dumps(cast.events(call))
    assert ("customer 101" in logged, "customer 102" in logged) == (True, False)
    shop.run("UPDATE orders SET total = 1 WHERE id = 250")
    assert shop.approve(call)["status"] == "pending_approval"


@pytest.mark.parametrize("field", ["owner", "orders.owner", "public.orders"])
def test_a_redacted_column_is_masked_on_every_page_until_it_is_revealed(shop, cast, browser, field):
    shop.run(MANY)
    shop.guard(tool={"redact": [field]})
    call = shop.held("DELETE FROM orders")
    with watched_page(browser, cast.reviewer.user) as page:
        page.goto(f"{call['approval']['url']}?page=2")
        expect(page.locator("#effect tbody tr").last).to_contain_text("[REDACTED:field]")
        assert "customer " not in page.content() + json.dumps([shop.rows(call), cast.events(call)])
        page.get_by_role("button", name="Reveal the redacted values").click()
        expect(page.locator("#effect tbody tr").last).to_contain_text("customer 100")


def test_approving_needs_a_reveal_only_if_a_mask_hides_a_change_however_far_down(shop, cast):
    shop.run(f"{MANY}; ALTER TABLE orders ADD details jsonb")
    shop.run("""UPDATE orders SET details = '{"iban": "DE89"}' WHERE id = 250""")
    shop.guard(tool={"redact": ["iban", "owner"]})

    def must_reveal(sql):
        return cast.reviewer.approval(shop.held(sql))["must_reveal"]

    assert not must_reveal("UPDATE orders SET total = 1")
    assert must_reveal("UPDATE orders SET total = 1, details = jsonb_build_object('was', details)")


def test_a_write_to_other_rows_is_no_warning_and_the_same_statement_again_is(shop, cast, browser):
    double = "UPDATE orders SET total = total * 2 WHERE id = {}"
    assert shop.approve(shop.held(double.format(1)))["status"] == "succeeded"
    with watched_page(browser, cast.reviewer.user) as page:
        page.goto(shop.held(double.format(2))["approval"]["url"])
        expect(page.locator("#overlap")).to_have_count(0)
        page.goto(shop.held(double.format(1))["approval"]["url"])
        expect(page.locator("#overlap")).to_contain_text("Duplicate")
