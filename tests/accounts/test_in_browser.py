import pytest
from django.test import override_settings
from playwright.sync_api import expect

from accounts import links
from accounts.identity import SingleSignOn
from tests.support.accounts import PASSWORD, events
from tests.support.browser import PHONE, chromium, overflows, serious_findings, watched_page

pytestmark = pytest.mark.no_database

DEVICE = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server):
    # WebAuthn needs a name, not an IP address.
    with watched_page(browser, base_url=server.replace("127.0.0.1", "localhost"), viewport=PHONE) as opened:
        yield opened


def press(page, name):
    page.get_by_role("button", name=name, exact=True).or_(
        page.get_by_role("link", name=name, exact=True)
    ).click()


def sign_in_by_password(page, user):
    page.goto("/accounts/login/?next=/accounts/")
    page.get_by_label("Name").fill(user.username)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def is_sound(page):
    page.wait_for_load_state()
    return serious_findings(page) == [] and not overflows(page)


def test_a_passkey_signs_in_alone_and_guards_the_password(tenant, ada, page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})
    account = page.get_by_role("heading", name="Your account")

    sign_in_by_password(page, ada)
    press(page, "Add a passkey")
    expect(page.get_by_role("heading", name="Add a passkey")).to_be_visible()
    assert is_sound(page)
    press(page, "Add the passkey")
    expect(page.get_by_label("Unused codes")).to_be_visible()

    page.context.clear_cookies()
    page.goto("/accounts/")
    assert is_sound(page)
    press(page, "Use a passkey")
    expect(account).to_be_visible()
    assert is_sound(page)

    page.context.clear_cookies()
    sign_in_by_password(page, ada)
    press(page, "Use a passkey")
    expect(account).to_be_visible()
    methods = [each["methods"] for each in events(tenant, "user.signed_in")]
    assert methods == [["password"], ["passkey"], ["password", "passkey"]]

    press(page, "Remove")
    expect(page.get_by_text("Are you sure")).to_be_visible()
    press(page, "Remove")
    expect(account).to_be_visible()
    assert not ada.authenticator_set.exists()


def test_an_invited_user_joins_and_is_offered_an_app(tenant, page):
    page.goto(links.invite(tenant, "Bea", actor="cli", roles=["reviewer"]) + "?next=/accounts/")
    assert is_sound(page)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    press(page, "Create my account")
    press(page, "Add an app")
    expect(page.get_by_alt_text("QR code")).to_be_visible()
    assert is_sound(page)


def test_single_sign_on_gets_through_the_security_policy(tenant, provider, page):
    config = SingleSignOn(provider, "secondkey", "secret", {"reviewer": ["finance"]}, tenant=tenant)
    page.request.put(f"{provider}/users/bea", data={"groups": ["finance"]})
    page.route(lambda url: not url.startswith("http://localhost:"), lambda route: route.abort())  # its styles
    with override_settings(SINGLE_SIGN_ON=config):
        page.goto("/accounts/")
        press(page, "Continue with single sign-on")
        page.locator("input[name=sub]").fill("bea")
        press(page, "Authorize")
        expect(page.get_by_text("Your identity provider manages")).to_be_visible()
