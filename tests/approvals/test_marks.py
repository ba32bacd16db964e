"""Votes from an account that someone else could have held."""

import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.test import override_settings
from django.utils.html import strip_tags

from accounts import actions, links
from accounts.models import Intervention
from audit.proof import sealing
from audit.proof.checking import check_receipt
from audit.proof.receipts import issue_receipt
from tests.support.accounts import PASSWORD, add_app, new_user, sign_in, text_of, visitor
from tests.support.clients import PersonClient
from tests.support.waiting import eventually

FOR_ANYONE = {"authorize": "true", "high_impact": False}
TWO = {"name": "two", "then": "hold", "approvers": {"count": 2}}


@pytest.fixture(autouse=True)
def quick_hashing():
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        yield


@pytest.fixture
def adam(cast, shop):
    cast.guard(shop, refund=FOR_ANYONE, rules=[TWO])
    return new_user(cast.tenant, "adam", ["admin", "reviewer"], email="adam@shop.example")


@pytest.fixture
def fay(cast):
    return new_user(cast.tenant, "fay", password=PASSWORD)


def entered(link):
    (client := visitor()).post(link)
    return client


def link_made_by(admin, user):
    page = visitor(admin).post(f"/settings/users/{user.id}/link/", follow=True)
    return re.search(r"http://\S+/link/skl_\w+", page.text)[0]


def vote(client, call, verb="approve", **more):
    return client.post(f"/approvals/{call['id']}/{verb}", {"digest": call["approval"]["digest"], **more})


def words(response):
    return strip_tags(text_of(response))


def marks(cast, call):
    return [(mark["what"], mark["by"]) for mark in dict(cast.events(call))["call.voted"].get("marks", [])]


def hours_pass(cast, hours):
    earlier = {name: F(name) - timedelta(hours=hours) for name in ("at", "marks_until")}
    Intervention.objects.filter(user__tenant=cast.tenant).update(**earlier)


def own_token(server, client):
    return PersonClient(server, re.search(r"sku_\w{48}", client.post("/accounts/tokens/").text)[0])


def test_the_review_page_the_api_and_the_receipt_name_who_made_the_link(cast, adam, fay):
    client, call = entered(link_made_by(adam, fay)), cast.agent.refund()
    assert "your vote will say that adam made a sign-in link" in words(client.get(f"/approvals/{call['id']}"))
    vote(client, call)

    page = words(visitor(cast.reviewer.user).get(f"/approvals/{call['id']}"))
    assert "The vote of fay may be someone else's: adam made a sign-in link for this account" in page
    assert cast.reviewer.approval(call)["votes"][0]["marks"][0]["by"] == "user:adam"
    assert cast.approved(call)["status"] == "succeeded"
    receipt = issue_receipt(cast.tenant, call["id"])
    assert ["marks" in each for each in receipt["summary"]["votes"]] == [True, False]
    assert "adam made a sign-in link for their" in " ".join(check_receipt(receipt, sealing.public_keys()))
    assert "someone else: adam made" in words(visitor(adam).get(f"/audit/calls/{call['id']}/receipt"))


def test_the_review_page_and_the_receipt_name_an_editor_and_warn_of_their_marks(cast, adam):
    fay, call = cast.new_person("fay"), cast.agent.refund(2)
    links.sign_in_link(fay.user, actor=adam.actor)
    assert fay.edit(call, {"order": "ORDER-1", "cents": 1}).status_code == 200
    eventually(lambda: cast.reviewer.approval(call)["round"] == 2)

    page = words(visitor(cast.reviewer.user).get(f"/approvals/{call['id']}"))
    assert "fay changed the arguments" in page
    assert "The edit by fay may be someone else's: adam made a sign-in link" in page
    receipt = visitor(adam).get(f"/audit/calls/{call['id']}/receipt").text
    [doubt] = re.findall('<li class="doubt">(.*?)</li>', receipt)
    assert strip_tags(doubt).startswith("The edit by fay may be someone else")


DEEDS = {
    "link": lambda user, actor: links.sign_in_link(user, actor=actor),
    "password": lambda user, actor: actions.set_password(user, PASSWORD, actor=actor),
    "factors": lambda user, actor: (add_app(user), actions.remove_second_factors(user, actor=actor)),
    "email": lambda user, actor: actions.change_user(user, actor=actor, email="other@shop.example"),
}


@pytest.mark.parametrize("what", DEEDS)
def test_for_a_day_votes_are_marked_and_have_no_say_in_that_admins_calls(cast, adam, what):
    fay = cast.new_person("fay", password=PASSWORD)
    DEEDS[what](fay.user, adam.actor)
    theirs, anothers = cast.agent.refund(1, on_behalf_of="Adam@shop.example"), cast.agent.refund(2)

    refused = [fay.approve(theirs), fay.reject(theirs), fay.edit(theirs, {}), vote(visitor(fay.user), theirs)]
    assert [each.status_code for each in refused] == [403] * 4
    assert "This call is for adam" in refused[0].text
    fay.approve(anothers)
    assert marks(cast, anothers) == [(what, "user:adam")]

    hours_pass(cast, 25)
    assert (fay.approve(theirs).status_code, marks(cast, theirs)) == (200, [])


@pytest.mark.parametrize("what", DEEDS)
def test_what_owners_do_themselves_marks_nothing(cast, adam, fay, what):
    DEEDS[what](fay, fay.actor)
    vote(visitor(fay), call := cast.agent.refund())
    assert marks(cast, call) == []


def test_a_session_and_its_token_stay_marked_after_the_day(cast, server, adam, fay):
    client = entered(link_made_by(adam, fay))
    token, call = own_token(server, client), cast.agent.refund(on_behalf_of="adam")
    hours_pass(cast, 25)
    assert (vote(client, call).status_code, token.approve(call).status_code) == (403, 403)


def test_a_password_that_is_kept_for_later_marks_the_day_of_its_first_use(cast, adam, fay):
    actions.set_password(fay, "known to the operator", actor="cli")
    hours_pass(cast, 100)
    sign_in(client := visitor(), fay.username, "known to the operator")
    vote(client, call := cast.agent.refund())
    assert marks(cast, call) == [("password", "cli")]


def test_a_token_from_the_command_line_marks_its_own_votes_for_good(cast, server, adam, fay):
    token = PersonClient(server, actions.issue_token(fay, actor="cli", can_vote=True))
    vote(visitor(fay), in_browser := cast.agent.refund(1))
    hours_pass(cast, 1000)
    token.approve(by_token := cast.agent.refund(2))
    assert (marks(cast, in_browser), marks(cast, by_token)) == ([], [("token", "cli")])


def test_going_through_another_admins_account_hides_nobody(cast, adam, fay):
    bea = new_user(cast.tenant, "bea", ["admin", "reviewer"])
    link_made_by(adam, bea)
    hours_pass(cast, 23)
    through_bea, beas_own = link_made_by(bea, fay), link_made_by(bea, bea)
    hours_pass(cast, 2)
    call = cast.agent.refund(on_behalf_of="adam")

    assert [vote(entered(link), call).status_code for link in (through_bea, beas_own)] == [403, 403]
    assert "bea, whose account adam could have held, made" in words(vote(visitor(fay), call))


@pytest.mark.parametrize(("inviter", "status"), [("user:adam", 403), ("cli", 302)])
def test_a_reviewer_whom_an_admin_has_just_invited_cannot_pass_that_admins_call(cast, adam, inviter, status):
    link = links.invite(cast.tenant, "new", actor=inviter, roles=["reviewer"])
    (client := visitor()).post(link, {"password": PASSWORD, "again": PASSWORD})
    assert vote(client, cast.agent.refund(on_behalf_of="adam")).status_code == status
    assert "account-notices" not in client.get("/approvals/").text


def test_an_admin_who_sheds_an_id_is_still_the_person_that_its_calls_are_for(cast, adam, fay):
    call = cast.agent.refund(on_behalf_of="adam@shop.example")
    visitor(adam).post(f"/settings/users/{adam.id}/", {"roles": ["admin", "reviewer"], "email": ""})
    hours_pass(cast, 12)
    assert [vote(each, call).status_code for each in (visitor(adam), entered(link_made_by(adam, fay)))] == [
        403
    ] * 2


def test_an_admin_who_takes_on_an_id_cannot_confirm_its_calls(cast, shop, adam):
    cast.guard(shop, refund=FOR_ANYONE, rules=[{**TWO, "approvers": "principal"}])
    actions.change_user(adam, actor=adam.actor, principal_ids=["ada"])
    assert vote(visitor(adam), cast.agent.refund(on_behalf_of="ada")).status_code == 403


def test_a_marked_account_gives_no_grant_and_settles_nothing_of_that_admins(cast, shop, adam, fay):
    cast.guard(shop, refund=FOR_ANYONE, rules=[{"name": "one", "then": "hold", "grantable": "1h"}])
    client, held = entered(link_made_by(adam, fay)), cast.agent.refund(1)
    assert vote(client, held, grant="on").status_code == 403
    assert cast.agent.now(held)["status"] == "pending_approval"

    theirs = cast.agent.refund(2, on_behalf_of="adam")
    shop.fail_next("POST", 500)
    assert cast.approved(theirs)["status"] == "unknown"
    assert client.post(f"/approvals/unknown/{theirs['id']}/settle", {"happened": "no"}).status_code == 403


def test_a_token_made_just_after_signing_in_meets_recent_sign_in_and_ends_with_the_sessions(
    cast, server, shop, fay
):
    cast.guard(shop, rules=[{"name": "fresh", "then": "hold", "require": ["recent_sign_in"]}])
    call = cast.agent.refund()
    assert "make a new token" in cast.reviewer.approve(call).text
    assert visitor(fay).post("/accounts/tokens/").url.startswith("/accounts/confirm/")

    sign_in(client := visitor(), fay.username)
    token = own_token(server, client)
    assert abs(fay.tokens.get().expires_at - client.session.get_expiry_date()) < timedelta(seconds=5)
    assert (token.approve(call).status_code, marks(cast, call)) == (200, [])
    client.post("/accounts/sessions/end/")
    assert token.get("/approvals").status_code == 401


def test_a_tenant_can_require_a_second_factor_for_voting(cast, server, adam, fay):
    visitor(adam).post("/settings/second-factor/on/")
    call = cast.agent.refund()
    sign_in(without := visitor(), fay.username)
    early = own_token(server, without)
    assert "Give your second factor" in without.get(f"/approvals/{call['id']}").text
    assert without.get("/accounts/confirm/?second_factor").url == "/accounts/"

    client, _ = add_app(fay)
    refused = [
        vote(without, call),
        vote(without, call, "reject"),
        early.approve(call),
        cast.reviewer.approve(call),
    ]
    assert [each.status_code for each in refused] == [403] * 4
    assert own_token(server, client).approve(call).status_code == 200

    actions.remove_second_factors(fay, actor="cli")
    assert vote(client, cast.agent.refund(2)).status_code == 403
    visitor(adam).post("/settings/second-factor/off/")
    assert cast.approved(call)["status"] == "succeeded"
    assert [kind for kind, _ in cast.events()].count("tenant.changed") == 2


@pytest.mark.parametrize("when", ["signing in", "later"])
def test_a_code_lets_a_session_vote(cast, adam, fay, when):
    actions.require_second_factor(cast.tenant, True, actor="cli")
    sign_in(client := visitor(), fay.username)
    _, code = add_app(fay)
    if when == "later":
        client.post(client.get("/accounts/confirm/?second_factor").url, {"code": code})
    else:
        client.post(sign_in(client := visitor(), fay.username).url, {"code": code})
    assert vote(client, cast.agent.refund()).status_code == 302
