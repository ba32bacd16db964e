"""docs/guides/oauth.md, in a browser."""

import pytest
from playwright.sync_api import expect

from accounts.actions import add_user, set_secret
from examples.oauth.provider import CLIENT_SECRET
from tests.support.browser import PHONE, chromium, overflows, serious_findings, watched_page
from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database


def test_from_nothing_to_a_held_call_made_with_ones_own_account(cast, mail):
    set_secret(cast.tenant, "MAIL_SECRET", CLIENT_SECRET, actor="cli")
    cast.apply((ROOT / "examples/oauth/secondkey.yaml").read_text().replace("127.0.0.1:8300", mail.host))
    agent, message = cast.new_agent("assistant", ["assistant"]), {"to": "bob@example.com", "text": "Hello"}
    ada, account = (
        add_user(cast.tenant, "ada", roles=["reviewer", "admin"], actor="cli"),
        "<i>ada</i>@mail.example",
    )
    agent.call("send_email", message)

    with chromium() as browser, watched_page(browser, ada) as page:
        page.goto("/connect/")
        page.get_by_role("link", name="Connect", exact=True).click()
        assert serious_findings(page) == []
        page.get_by_role("button", name="Continue").click()
        page.get_by_label("Account").fill(account)
        page.get_by_role("button", name="Allow").click()
        expect(page.locator("main")).to_contain_text(f"{account} is now connected to mail for ada")

        held = agent.call("send_email", message)
        page.goto(held["approval"]["url"])
        expect(page.locator(".lede")).to_contain_text(f"acting as {account} at mail")
        page.get_by_role("button", name="Approve").click()
        assert agent.outcome(held)["data"] == {"from": account, **message}

        page.set_viewport_size(PHONE)
        page.goto("/settings/connections/")
        assert (serious_findings(page), overflows(page)) == ([], False)
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Revoke").click()
        expect(page.locator("main")).to_contain_text("Revoked mail here, and at the provider.")
