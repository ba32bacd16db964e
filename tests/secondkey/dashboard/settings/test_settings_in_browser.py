import re

import pytest
from playwright.sync_api import expect

from accounts import links
from accounts.actions import set_secret
from accounts.bearers import agent_key
from tests.support.browser import DESKTOP, PHONE, chromium, overflows, serious_findings, watched_page
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

CLIPPED = "[...document.querySelectorAll('.card')].filter(card => card.scrollWidth > card.clientWidth).length"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def test_an_admin_adds_an_agent_copies_its_key_and_revokes_it(browser, cast):
    with watched_page(browser, cast.admin.user, permissions=["clipboard-read", "clipboard-write"]) as page:
        assert page.goto("/settings/").ok
        page.get_by_label("Name").fill("support-bot")
        page.get_by_role("button", name="Add the agent").click()
        page.wait_for_url(re.compile(r"/agents/\d+/"))  # and for its script to load
        page.get_by_role("status").get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        key = page.evaluate("navigator.clipboard.readText()")
        assert agent_key(key).agent.name == "support-bot"
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("Revoked", exact=True)).to_be_visible()
        assert agent_key(key) is None


def test_a_test_notification_is_seen_to_arrive(browser, cast):
    with scripted_upstream() as chat, watched_page(browser, cast.admin.user) as page:
        chat.routes["POST /"] = (200, {})
        set_secret(cast.tenant, "CHAT", f"json://{chat.host}/", actor="cli")
        channel = {"url": {"secret": "CHAT"}, "private_hosts": [chat.host]}
        cast.apply({"version": 1, "notifications": {"channels": {"chat": channel}}})
        page.goto("/settings/notifications/")
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("Sent", exact=True)).to_be_visible()
        assert b"Secondkey test" in chat.seen[0].body


@pytest.mark.parametrize(("viewport", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_every_page_fits_and_is_accessible(browser, cast, shop, viewport, scheme):
    long = "x" * 150
    rule = {"name": "large", "then": "hold", "approvers": {"group": "finance", "count": 2}}
    cast.guard(shop, rules=[rule], notifications={"channels": {"chat": {"url": {"secret": long}}}})
    agent, person = cast.new_agent(long, acts_for=[long]).row, cast.new_person(long, groups=[long]).user
    links.invite(cast.tenant, "y" * 150, actor="cli", roles=["reviewer"])
    tabs = ["agents", "keys", "users", "invitations", "groups", "secrets", "notifications"]
    with watched_page(browser, cast.admin.user, viewport=viewport, color_scheme=scheme) as page:
        for path in (*tabs, f"agents/{agent.id}", f"users/{person.id}"):
            assert page.goto(f"/settings/{path}/").ok
            assert (path, serious_findings(page), overflows(page)) == (path, [], False)
            assert page.evaluate(CLIPPED) == 0, path
