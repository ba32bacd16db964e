from urllib.parse import parse_qsl, urlsplit

import pytest
from django.conf import settings
from django.utils import timezone

from dispatch.models import Connection, ConnectLink
from tests.support.commands import secondkey
from tests.support.mcp import RawClient, facts
from tests.support.oauth import Browser, guard_mail

APPLICATION = "https://app.example/connected"


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def link_for(cast, principal="ada"):
    return cast.agent.call("me", {}, on_behalf_of=principal)["connect_url"]


def nothing_is_connected(cast):
    return not Connection.objects.filter(tenant_id=cast.tenant).exists()


def confirm(agent, address, who):
    body = {"confirmation": query(address)["confirmation"], "on_behalf_of": who}
    return agent.post("/connections/confirm", body)


def test_the_link_goes_to_the_application_and_never_to_the_model_or_the_log(cast, mail):
    guard_mail(cast, mail)

    call, over_mcp = cast.agent.call("send", {}), RawClient(cast.agent).call("me")
    turn = cast.agent.turn([("me", "{}")]).json()

    assert (call["status"], call["error"]["code"]) == ("denied", "connection_required")
    for link in (call["connect_url"], facts(over_mcp)["connect_url"], turn["calls"][0]["connect_url"]):
        assert link.startswith(f"{settings.PUBLIC_URL}/connect/")
    for_the_model = [call["content"], call["error"], over_mcp["content"], turn["messages"]]
    assert "/connect/" not in str([for_the_model, cast.events()])


def test_each_principal_acts_with_their_own_account(cast, mail, connected):
    assert cast.agent.call("me", {})["data"]["email"] == "ada@mail.example"
    assert cast.agent.call("me", {}, on_behalf_of="bob")["error"]["code"] == "connection_required"
    assert cast.agent.call("me", {}, on_behalf_of=None)["error"]["code"] == "forbidden"


def test_a_link_works_once_and_looking_at_it_spends_nothing(cast, mail, ada):
    guard_mail(cast, mail)
    link = link_for(cast)

    assert [ada.get(link).status_code for _ in range(2)] == [200, 200]
    address = ada.begin(link)
    callback = ada.consent(address, "ada@mail.example")

    assert query(address)["code_challenge_method"] == "S256"
    assert [ada.submit(link).status_code, ada.get(callback).status_code, ada.get(callback).status_code] == [
        404,
        200,
        404,
    ]


def test_a_link_expires_and_cannot_be_made_from_the_calls_id(cast, mail, ada):
    guard_mail(cast, mail)
    link = link_for(cast)

    assert ada.submit(f"{link.rpartition('/')[0]}/{'0' * 32}").status_code == 404
    ConnectLink.objects.filter(tenant_id=cast.tenant).update(expires_at=timezone.now())
    assert ada.submit(link).status_code == 404


def test_a_forwarded_link_is_of_no_use_to_anyone_else(cast, outsiders, mail, ada):
    guard_mail(cast, mail)
    link, namesake = link_for(cast), outsiders.new_person("ada", "admin")

    assert Browser().submit(link).headers["location"].startswith("/accounts/login/")
    assert [Browser(each.user).submit(link).status_code for each in (cast.admin, namesake)] == [403, 403]
    ada.connect(link)


def test_a_forwarded_address_of_the_provider_connects_nothing(cast, mail, ada):
    guard_mail(cast, mail)
    victim = Browser(cast.reviewer.user)

    callback = victim.consent(ada.begin(link_for(cast)), "rita@mail.example")

    assert [victim.get(callback).status_code, ada.get(callback).status_code] == [403, 404]
    assert nothing_is_connected(cast)
    assert mail.grants == []


@pytest.mark.no_database
@pytest.mark.parametrize(
    "changed", [("/mail/callback?", "/other/callback?"), ("?", "?iss=https://other.example&")]
)
def test_a_code_from_another_provider_is_never_redeemed(cast, mail, ada, changed):
    guard_mail(cast, mail, issuer=mail.url)

    callback = ada.consent(ada.begin(link_for(cast)), "ada@mail.example")

    assert (ada.get(callback.replace(*changed)).status_code, mail.grants) == (403, [])


@pytest.mark.no_database
def test_a_person_who_says_no_is_told_that_nothing_was_connected(cast, mail, ada):
    guard_mail(cast, mail)

    page = ada.post(ada.begin(link_for(cast)), data={"account": ""}, follow_redirects=True)

    assert "access_denied" in page.text
    assert nothing_is_connected(cast)


def test_the_application_can_confirm_a_principal_who_is_no_user(cast, outsiders, mail):
    guard_mail(cast, mail, confirm_url=APPLICATION)
    browser = Browser()

    at_application = browser.begin(link_for(cast, "customer-7"))
    strangers = [
        confirm(each, at_application, "customer-7") for each in (outsiders.agent, cast.new_agent("other"))
    ]
    address = confirm(cast.agent, at_application, "customer-7").json()["url"]
    browser.get(browser.consent(address, "seven@mail.example"))

    assert at_application.startswith(f"{APPLICATION}?confirmation=")
    assert [each.status_code for each in strangers] == [404, 404]
    assert cast.agent.call("me", {}, on_behalf_of="customer-7")["data"]["sub"] == "seven@mail.example"


def test_a_link_that_the_application_sees_another_open_is_spent(cast, mail):
    guard_mail(cast, mail, confirm_url=APPLICATION)
    at_application = Browser().begin(link_for(cast))

    assert [confirm(cast.agent, at_application, who).status_code for who in (None, "bob", "ada")] == [
        422,
        403,
        404,
    ]


def test_getting_the_principal_to_confirm_for_another_browser_connects_nothing(cast, mail):
    guard_mail(cast, mail, confirm_url=APPLICATION)
    at_application, hers = Browser().begin(link_for(cast)), Browser()

    address = confirm(cast.agent, at_application, "ada").json()["url"]

    assert hers.get(hers.consent(address, "ada@mail.example")).status_code == 403
    assert nothing_is_connected(cast)


def test_only_an_admin_connects_a_shared_account(cast, mail, ada):
    guard_mail(cast, mail, per="tenant")
    lacking = cast.agent.call("me", {})
    link = secondkey("connection", "link", "mail", "--tenant", cast.tenant).stdout.strip()

    assert (lacking["error"]["code"], lacking["connect_url"]) == ("not_connected", None)
    assert ada.submit(link).status_code == 403
    Browser(cast.admin.user).connect(link, "team@mail.example")
    assert cast.agent.call("me", {}, on_behalf_of="bob")["data"]["sub"] == "team@mail.example"
