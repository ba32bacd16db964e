import csv
import html
import json
import re
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from audit.events import Kind
from audit.search import dates, finder
from tests.audit.intruder import audit, tamper
from tests.audit.stories import add_call, clock_at, write
from tests.support.browser import PHONE, chromium, overflows, serious_findings, watched_page

HOSTILE = '<img src=x onerror="alert(1)">\u202e' + "w" * 120


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def signed_in(person):
    client = Client(SERVER_NAME="localhost")
    client.force_login(person.user)
    return client


def follow(client, response, link):
    return client.get(html.unescape(re.search(f'href="([^"]+)">{link}', response.text)[1]))


@pytest.mark.no_database
def test_an_auditor_finds_last_quarters_large_refunds_and_proves_one(browser, cast, tmp_path):
    start, _ = dates.span_of("last-quarter", timezone.now())
    with clock_at((start + timedelta(days=3)).isoformat()):
        wanted = add_call(cast.tenant, arguments={"cents": 60000}, approver="rita")
        add_call(cast.tenant, arguments={"cents": 70000}, approver="omar", status="failed")
        add_call(cast.tenant, arguments={"cents": 100})
    add_call(cast.tenant, arguments={"cents": 80000})
    with watched_page(browser, cast.auditor.user) as page:
        page.goto("/audit/")
        page.get_by_role("button", name="Filters").click()
        page.get_by_label("Tool").fill("refund_order")
        page.get_by_label("When").select_option("Last quarter")
        page.get_by_label("Argument").fill("cents")
        page.get_by_label("Comparison").select_option("is over")
        page.get_by_label("Value").fill("50000")
        page.get_by_role("button", name="Add to the query").click()
        expect(page.get_by_role("heading", name="2 calls")).to_be_visible()
        page.locator("#facets").get_by_role("link", name="Succeeded", exact=True).click()
        query = "tool:refund_order date:last-quarter args.cents>50000 status:succeeded"
        expect(page.get_by_label("Query", exact=True)).to_have_value(query)
        expect(page.locator("tbody tr")).to_contain_text(["rita"])
        expect(page.locator(".audit-bars a")).to_have_count(1)
        assert serious_findings(page) == []

        with page.expect_download() as download:
            page.get_by_role("button", name="Export CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            assert [(row["id"], row["principal"]) for row in csv.DictReader(file)] == [(wanted, "ada")]

        page.locator(".audit-bars a").click()
        page.wait_for_url("**..*")
        page.get_by_role("link", name="Receipt").click()
        expect(page.get_by_text("rita approved that digest")).to_be_visible()
        assert serious_findings(page) == []
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the signed receipt").click()
        key = audit(cast.tenant, "key").stdout
        assert audit("default", "verify", "--receipt", download.value.path(), "--key", key).exit_code == 0
        page.emulate_media(media="print")
        expect(page.get_by_role("navigation", name="Sections")).to_be_hidden()


@pytest.mark.no_database
def test_hostile_text_stays_text_and_fits_a_phone_in_the_dark(browser, cast):
    named = dict.fromkeys(["tool", "principal", "run", "approver", "content", "error"], HOSTILE)
    call_id = add_call(cast.tenant, arguments={HOSTILE: HOSTILE}, **named)
    with watched_page(browser, cast.auditor.user, viewport=PHONE, color_scheme="dark") as page:
        for address, ready in [("/audit/?q=img", ".audit-facets"), (f"/audit/calls/{call_id}/receipt", "h1")]:
            page.goto(address)
            page.wait_for_selector(ready)
            assert (page.locator("main img").count(), overflows(page), serious_findings(page)) == (
                0,
                False,
                [],
            )


def test_a_wrong_query_is_marked_where_it_is_wrong(cast):
    response = signed_in(cast.auditor).get("/audit/", {"q": "1<b> statu:failed"})
    assert response.status_code == 400
    assert "1&lt;b&gt; <mark>statu:failed</mark>" in response.text
    assert "Did you mean status?" in response.text


def test_controls_write_the_query_and_keep_what_was_there(cast):
    client = signed_in(cast.auditor)
    given = {
        "q": "late date:2020",
        "principal": 'A "B" *',
        "since": "2026-01-01",
        "path": "a b",
        "limit": "x y",
    }
    page = client.get("/audit/filter", given)
    assert (
        parse_qs(urlsplit(page.url).query)["q"][0]
        == r'late principal:"A \"B\" *" date:2026-01-01.. args."a b":"x y"'
    )
    assert "give both" in client.get("/audit/filter", {"path": "cents"}).text
    assert "valid date" in client.get("/audit/filter", {"since": "soon"}).text
    assert "never closed" in client.get("/audit/filter", {"q": '"', "tool": "x"}).text


def test_older_matches_and_other_events_are_a_link_away(cast):
    ids, client = [add_call(cast.tenant) for _ in range(finder.PAGE + 1)], signed_in(cast.auditor)
    older = follow(client, client.get("/audit/", {"q": "tool:refund_order"}), "Older")
    assert [call_id for call_id in ids if call_id in older.text] == ids[:1]
    assert "user.added" in follow(client, client.get("/audit/", {"q": "audrey"}), "There are matches").text
    assert "user.added" in client.get("/audit/", {"q": "kind:user.*"}).text


def test_agents_turns_do_not_bury_sign_ins_and_are_there_when_asked_for(cast):
    write(cast.tenant, Kind.TURN_RECEIVED, {"run": "ticket-77"})
    client = signed_in(cast.auditor)
    tab = follow(client, client.get("/audit/"), "Sign-ins and changes")
    assert ("user.added" in tab.text, "ticket-77" in tab.text) == (True, False)
    asked = {**tab.wsgi_request.GET.dict(), "kind": "turn.received"}
    assert "ticket-77" in client.get("/audit/filter", asked, follow=True).text


def test_the_page_verifies_the_log(cast):
    client = signed_in(cast.auditor)
    assert "Nothing has been altered" in client.post("/audit/verify").text
    assert json.loads(client.get("/audit/checkpoint.json").content)["tenant"] == cast.tenant
    tamper(cast.tenant, "UPDATE audit_event SET actor = 'user:eve' WHERE MINE AND position = 0")
    assert "at position 0 was edited" in client.post("/audit/verify").text


def test_only_this_tenants_auditors_and_admins_see_the_pages(cast, outsiders):
    call_id, reviewer, outsider = (
        add_call(cast.tenant),
        signed_in(cast.reviewer),
        signed_in(outsiders.auditor),
    )
    receipts = [f"calls/{call_id}/receipt", f"calls/{call_id}/receipt.json"]
    for page in ["", "overview", "filter", "export", "verify", "checkpoint.json", *receipts]:
        assert Client(SERVER_NAME="localhost").get(f"/audit/{page}").status_code == 302
        assert reviewer.get(f"/audit/{page}").status_code == 403
    assert {outsider.get(f"/audit/{page}").status_code for page in receipts} == {404}
    assert call_id not in outsider.get("/audit/").text
    assert call_id in signed_in(cast.admin).get("/audit/").text
