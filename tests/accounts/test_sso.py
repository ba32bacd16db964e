import secrets
import time
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.test import override_settings

from accounts import actions
from accounts.actions.provided import MOST_ALIASES, hand_to_provider
from accounts.identity import SingleSignOn, single_sign_on
from accounts.interventions import Custody
from accounts.links import sign_in_link
from accounts.models import User
from accounts.sessions import proof_of, signed_in_recently
from tests.support.accounts import events, is_signed_in, sign_in, text_of, visitor
from tests.support.ports import free_port

ROLES = {"reviewer": ["finance", "support"], "auditor": [], "admin": ["platform"]}


@pytest.fixture
def config(tenant, provider):
    config = SingleSignOn(provider, "secondkey", "secret", ROLES, label="Example ID", tenant=tenant)
    with override_settings(SINGLE_SIGN_ON=config):
        yield config


@pytest.fixture(scope="module")
def http():
    with httpx2.Client() as client:
        yield client


@pytest.fixture
def arrive(config, http):
    """Go to the provider as a person with these claims, and come back."""
    subject = secrets.token_hex(8)

    def journey(client=None, start="/accounts/sso/", sub=subject, **claims):
        http.put(f"{config.issuer}/users/{sub}", json={"preferred_username": "Bea", **claims})
        client = client or visitor()
        there = client.post(start, {"next": "/approvals/"}).url
        return client, client.get(http.post(there, data={"sub": sub}).headers["location"])

    journey.subject = subject
    return journey


def test_the_providers_groups_become_roles_and_groups(tenant, arrive):
    groups = ["/finance", "platform", "<not a name>", 7]
    client, response = arrive(groups=groups, email="bea@shop.example", email_verified=True)
    bea = User.objects.get(tenant_id=tenant)
    assert (response.url, is_signed_in(client)) == ("/approvals/", True)
    assert (bea.name, bea.roles, bea.groups) == ("Bea", ["reviewer", "admin"], ["finance", "platform"])
    assert bea.is_principal(arrive.subject)
    assert bea.is_principal("bea@shop.example")
    assert events(tenant, "user.signed_in")[0]["methods"] == ["single sign-on"]


def test_the_providers_claims_are_not_stored_in_plain(tenant, arrive):
    for _ in range(2):
        assert is_signed_in(arrive(groups=["finance"], birthdate="1990-01-02")[0])
    assert [each.extra_data for each in User.objects.get(tenant_id=tenant).socialaccount_set.all()] == [{}]


def test_an_unverified_email_makes_nobody_a_principal(tenant, arrive):
    arrive(groups=["finance"], email="chief@shop.example", email_verified=False)
    assert not User.objects.get(tenant_id=tenant).is_principal("chief@shop.example")


def test_someone_in_no_mapped_group_is_turned_away_and_not_added(tenant, arrive):
    client, response = arrive(groups=["interns"])
    assert (response.status_code, is_signed_in(client)) == (403, False)
    assert not User.objects.filter(tenant_id=tenant).exists()
    assert "none of the provider's groups" in events(tenant, "user.sign_in_failed")[0]["reason"]


def test_leaving_a_group_takes_the_role_from_earlier_sessions_too(arrive):
    earlier, _ = arrive(groups=["platform"])
    assert earlier.get("/settings/users/").status_code == 200
    assert arrive(groups=[])[1].status_code == 403
    assert earlier.get("/settings/users/").status_code == 403


def test_a_deactivated_user_stays_out(tenant, arrive):
    arrive(groups=["finance"])
    actions.change_user(User.objects.get(tenant_id=tenant), actor="cli", is_active=False)
    assert "deactivated" in text_of(arrive(groups=["finance"])[1])


def test_a_matching_name_takes_over_no_account_until_an_operator_joins_them(ada, config, arrive):
    client, response = arrive(groups=["finance"], preferred_username="ada")
    assert not is_signed_in(client)
    assert "secondkey user sso" in text_of(response)
    hand_to_provider(ada, config, arrive.subject, actor="cli")
    assert arrive(groups=["finance"])[0].get("/accounts/").wsgi_request.user == ada
    assert "sso" in [mark["what"] for mark in Custody.of(ada).marks]
    assert "do not match" in text_of(sign_in(visitor(), ada.username))


def test_the_providers_users_cannot_give_themselves_another_way_in(arrive):
    client, _ = arrive(groups=["finance"], auth_time=int(time.time()))
    for path in ("password/", "passkeys/add/", "app/add/"):
        assert client.get(f"/accounts/{path}").status_code == 403


def test_an_old_session_at_the_provider_is_no_recent_sign_in(arrive):
    client, response = arrive(groups=["finance"], auth_time=int(time.time()) - 3600)
    assert not signed_in_recently(response.wsgi_request)
    assert "prompt=login" in client.post("/accounts/confirm/").url
    _, response = arrive(client, "/accounts/confirm/", groups=["finance"], auth_time=int(time.time()))
    assert (response.url, signed_in_recently(response.wsgi_request)) == ("/approvals/", True)


def test_a_provider_that_gives_no_auth_time_gives_no_recent_sign_in(arrive):
    client, response = arrive(groups=["finance"], auth_time=None)
    assert (is_signed_in(client), signed_in_recently(response.wsgi_request)) == (True, False)
    _, response = arrive(client, "/accounts/confirm/", groups=["finance"], auth_time=None)
    assert (response.status_code, "auth_time claim" in text_of(response)) == (403, True)
    assert not signed_in_recently(client.get("/accounts/").wsgi_request)


ENTRA = {"oid": "0d1f-oid", "tid": "9a2c", "email": "bea@shop.example", "upn": "b.lee@shop.example"}


@pytest.mark.parametrize("principal", ["0d1f-oid", "Bea@shop.example", "b.lee@shop.example"])
def test_under_entra_nobody_approves_their_own_call(cast, shop, arrive, principal):
    cast.guard(shop, refund={"authorize": "true"})
    arrive(groups=["finance"])  # a user from before these claims were read
    client, _ = arrive(groups=["finance"], **ENTRA)

    def status(call):
        return client.post(
            f"/approvals/{call['id']}/approve", {"digest": call["approval"]["digest"]}
        ).status_code

    assert [status(cast.agent.refund(on_behalf_of=each)) for each in (principal, "ada")] == [403, 302]


@pytest.mark.parametrize("verified", [{}, {"xms_edov": False}, {"xms_edov": True}])
def test_under_entra_an_email_takes_the_principals_seat_only_if_verified(tenant, arrive, verified):
    arrive(groups=["finance"], **ENTRA, **verified)
    bea = User.objects.get(tenant_id=tenant)
    assert (bea.is_principal("0d1f-oid"), bea.is_principal("bea@shop.example")) == (
        True,
        any(verified.values()),
    )


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_too_many_groups_to_list_is_named_and_takes_no_role_away(tenant, arrive, overage):
    arrive(groups=["finance"])
    client, response = arrive(**overage)
    assert ("too many groups" in text_of(response), is_signed_in(client)) == (True, False)
    assert User.objects.get(tenant_id=tenant).roles == ["reviewer"]


@pytest.mark.parametrize(
    ("amr", "always", "lacks"),
    [
        (["pwd"], False, True),
        (["otp"], False, True),
        (["mfa"], False, False),
        (["pwd", "otp"], False, False),
        (None, True, False),
    ],
)
def test_the_provider_says_whether_a_second_factor_was_given(tenant, config, arrive, amr, always, lacks):
    actions.require_second_factor(tenant, True, actor="cli")
    with override_settings(SINGLE_SIGN_ON=replace(config, always_mfa=always)):
        request = arrive(groups=["finance"], amr=amr)[1].wsgi_request
        by_link = visitor().post(sign_in_link(request.user)).wsgi_request
    assert [Custody(each.user, proof_of(each)).lacks_second_factor for each in (request, by_link)] == [
        lacks,
        True,
    ]


def test_an_answer_meant_for_another_browser_signs_nobody_in(config, http):
    there = visitor().post("/accounts/sso/").url
    assert parse_qs(urlsplit(there).query)["code_challenge_method"] == ["S256"]
    back = http.post(there, data={"sub": "someone"}).headers["location"]
    assert "Try again" in text_of((other := visitor()).get(back))
    assert not is_signed_in(other)


def test_a_provider_that_is_down_is_named(config):
    with override_settings(SINGLE_SIGN_ON=replace(config, issuer=f"http://127.0.0.1:{free_port()}")):
        assert "cannot be reached" in text_of(visitor().post("/accounts/sso/"))


def test_when_it_is_the_only_way_passwords_fail_and_links_work(ada, config):
    with override_settings(SINGLE_SIGN_ON=replace(config, is_only_way=True)):
        page = text_of(visitor().get(settings.LOGIN_URL))
        assert ("Continue with Example ID" in page, 'type="password"' in page) == (True, False)
        assert sign_in(visitor(), ada.username).status_code == 403
        assert visitor().post(sign_in_link(ada)).url == "/"


COMPLETE = {"ISSUER": "https://id.example", "CLIENT_ID": "c", "REVIEWERS": "a, b"}


def configure(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SECONDKEY_OIDC_{name}", value)
    return single_sign_on()


def test_it_is_set_up_by_variables(monkeypatch):
    config = configure(monkeypatch, COMPLETE | {"GROUPS_CLAIM": "roles", "ONLY": "true"})
    assert (config.groups_for_role["reviewer"], config.groups_claim, config.is_only_way) == (
        ["a", "b"],
        "roles",
        True,
    )


@pytest.mark.parametrize(
    "fault", [{"ISSUER": "http://id.example"}, {"CLIENT_ID": ""}, {"REVIEWERS": ""}, {"ONLY": "si"}]
)
def test_a_bad_variable_is_named(monkeypatch, fault):
    with pytest.raises(ImproperlyConfigured, match=f"SECONDKEY_OIDC_{next(iter(fault))}"):
        configure(monkeypatch, COMPLETE | fault)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["finance"]}}),
        ("resource_access.shop.example.roles", {"resource_access": {"shop.example": {"roles": ["finance"]}}}),
        ("https://shop.example/groups", {"https://shop.example/groups": ["finance"]}),
    ],
)
def test_the_groups_claim_may_be_a_path_or_have_dots(tenant, config, arrive, name, claims):
    with override_settings(SINGLE_SIGN_ON=replace(config, groups_claim=name)):
        arrive(**claims)
    assert User.objects.get(tenant_id=tenant).roles == ["reviewer"]


def test_a_name_that_people_can_choose_bars_their_vote_and_makes_them_no_principal(tenant, arrive):
    arrive(groups=["finance"], preferred_username="Chief@shop.example")
    for number in range(MOST_ALIASES // 3 + 1):
        others = {claim: f"{claim}{number}" for claim in ("preferred_username", "upn", "unique_name")}
        arrive(groups=["finance"], **others)
    user = User.objects.get(tenant_id=tenant)
    assert (user.is_principal("chief@shop.example"), user.is_principal(arrive.subject)) == (False, True)
    assert "on your behalf" in Custody.of(user).why_barred("chief@shop.example", user.created_at)
    hand_to_provider(user, settings.SINGLE_SIGN_ON, secrets.token_hex(8), actor="cli")
    assert not User.objects.get(tenant_id=tenant).is_principal("chief@shop.example")


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize(("name_claim", "matches"), [("preferred_username", True), ("login", False)])
def test_a_name_is_a_principals_if_it_is_in_the_claim_that_the_operator_chose(
    tenant, config, arrive, name_claim, matches, is_new
):
    claims = {"groups": ["finance"], "preferred_username": "Bea@shop.example", "login": "b17"}
    if not is_new:
        arrive(**claims)
    with override_settings(SINGLE_SIGN_ON=replace(config, name_claim=name_claim)):
        arrive(**claims)
    assert User.objects.get(tenant_id=tenant).is_principal("bea@shop.example") is matches
