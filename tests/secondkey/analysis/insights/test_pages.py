import html
import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from playwright.sync_api import expect

from secondkey.dashboard.insights import replaying
from tests.support.browser import PHONE, chromium, overflows, serious_findings, watched_page


def signed_in(person):
    client = Client(HTTP_HOST="127.0.0.1")
    client.force_login(person.user)
    return client


def without_holds(cast):
    rules = [rule for rule in cast.config["rules"] if rule["then"] != "hold"]
    return json.dumps({**cast.config, "rules": rules})


def test_insights_are_for_auditors_and_admins_and_replay_for_admins(busy):
    clients = [Client(HTTP_HOST="127.0.0.1"), *map(signed_in, (busy.reviewer, busy.auditor, busy.admin))]
    assert [each.get("/insights/").status_code for each in clients] == [302, 403, 200, 200]
    draft = {"text": "version: 1", "since": "7d"}
    assert [each.post("/insights/replay", draft).status_code for each in clients] == [302, 403, 403, 200]


def test_another_tenant_sees_none_of_it(busy, outsiders):
    admin = signed_in(outsiders.admin)
    assert "No calls in this period" in admin.get("/insights/").text
    assert "Of 0 calls" in admin.post("/insights/replay", {"text": without_holds(busy), "since": "7d"}).text


def test_a_period_that_is_no_time_is_refused(busy):
    assert signed_in(busy.auditor).get("/insights/", {"since": "<soon>"}).status_code == 400


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (" ", "Paste a configuration"),
        ("version: 1\nrulez: []", "draft:2: rulez"),
        ("{", "draft:1"),
        ("\0", "Null"),
    ],
)
def test_a_bad_draft_is_explained(busy, text, told):
    page = signed_in(busy.admin).post("/insights/replay", {"text": text, "since": "7d"})
    assert (page.status_code, told in page.text) == (422, True)


def test_an_uploaded_draft_may_be_utf_16_and_a_long_list_says_that_it_is_cut(busy, monkeypatch):
    monkeypatch.setattr(replaying, "MOST_LISTED", 2)
    upload = SimpleUploadedFile("mine.json", without_holds(busy).encode("utf-16"))
    page = signed_in(busy.admin).post("/insights/replay", {"file": upload, "since": "7d"})
    assert "the newest 2 of 7" in page.text


def test_the_catalog_in_force_is_a_usable_draft_with_its_retention(cast):
    cast.apply({"version": 1, "retention": "6mo"})
    admin = signed_in(cast.admin)
    text = html.unescape(
        re.search(r"(?s)<textarea.*?>(.*)</textarea", admin.get("/insights/replay?current").text)[1]
    )
    assert "retention: 180d" in text
    assert admin.post("/insights/replay", {"text": text, "since": "7d"}).status_code == 200


def test_a_budget_that_the_page_has_no_time_to_count_is_not_passed(busy, monkeypatch):
    monkeypatch.setattr(replaying, "MOST_SECONDS", -1)
    budgets = [{"name": "many", "per": "tenant", "measure": "calls", "limit": 1000}]
    draft = {"text": json.dumps({**busy.config, "budgets": budgets}), "since": "7d"}
    assert "how much of it was used" in signed_in(busy.admin).post("/insights/replay", draft).text


@pytest.mark.no_database
def test_an_admin_follows_a_figure_and_replays_a_draft_in_a_browser(busy):
    with chromium() as browser, watched_page(browser, busy.admin.user) as page:

        def is_sound():
            assert serious_findings(page) == []
            with_room = page.viewport_size
            page.set_viewport_size(PHONE)
            page.emulate_media(color_scheme="dark")
            assert (serious_findings(page), overflows(page)) == ([], False)
            page.set_viewport_size(with_room)
            page.emulate_media(color_scheme="light")

        page.goto("/insights/")
        expect(page.get_by_role("row", name="every <b>send</b>")).to_contain_text("Always approved")
        is_sound()
        page.get_by_role("link", name="every <b>send</b>").click()
        expect(page.locator("tbody tr")).to_have_count(2)

        page.goto("/insights/replay")
        page.get_by_role("link", name="Start from the one in force").click()
        draft = page.get_by_label("Draft configuration")
        draft.fill(draft.input_value().replace("args.cents > 1000", "args.cents > 4500"))
        page.get_by_role("button", name="Replay").click()
        expect(page.locator("tbody tr")).to_have_count(3)
        expect(page.locator("tbody tr").last).to_contain_text("Refund $20.00 on ORDER-1")
        is_sound()
