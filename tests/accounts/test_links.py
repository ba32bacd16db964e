import os
import subprocess
import sys

import pytest
from django.utils import timezone

from accounts import actions, links
from accounts.models import User
from tests.support.accounts import PASSWORD, events, is_signed_in, new_user, text_of, visitor, whole_log

CHOSEN = {"password": PASSWORD, "again": PASSWORD}


def test_a_preview_does_not_use_a_link_up_and_signing_in_does(tenant, ada):
    link, previewer, person, latecomer = links.sign_in_link(ada), visitor(), visitor(), visitor()
    assert previewer.get(link).status_code == previewer.head(link).status_code == 200
    assert person.post(f"{link}?next=/approvals/").url == "/approvals/"
    assert "has been used" in text_of(latecomer.post(link))
    assert [is_signed_in(each) for each in (previewer, person, latecomer)] == [False, True, False]
    assert [each["methods"] for each in events(tenant, "user.signed_in")] == [["link"]]
    assert link.rpartition("/")[2] not in whole_log(tenant)


def test_a_link_needs_the_pages_own_form(ada):
    assert visitor(enforce_csrf_checks=True).post(links.sign_in_link(ada)).status_code == 403


@pytest.mark.parametrize(
    "elsewhere", ["https://elsewhere.example/", "//elsewhere.example", "http://127.0.0.1:1/"]
)
def test_signing_in_never_leads_to_another_site(ada, elsewhere):
    assert visitor().post(links.sign_in_link(ada), {"next": elsewhere}).url == "/"


def test_a_link_expires(ada):
    link = links.sign_in_link(ada)
    ada.links.update(expires_at=timezone.now())
    assert visitor().post(link).status_code == 404


def test_deactivating_a_user_ends_their_links(ada):
    link = links.sign_in_link(ada)
    for is_active in (False, True):
        actions.change_user(ada, actor="cli", is_active=is_active)
    assert visitor().post(link).status_code == 404


def test_of_two_who_opened_one_link_only_the_first_gets_in(ada):
    text = links.sign_in_link(ada).rpartition("/")[2]
    first, second = links.find_link(text), links.find_link(text)
    assert links.use_link(first) == ada
    with pytest.raises(links.LinkSpent):
        links.use_link(second)


def test_a_link_replaces_whoever_was_signed_in(tenant, ada):
    client = visitor(new_user(tenant, "bea"))
    client.post(links.sign_in_link(ada))
    assert client.get("/accounts/").wsgi_request.user == ada


def test_an_invitation_makes_the_user_that_the_admin_described(tenant):
    link = links.invite(tenant, "Bea", actor="user:ada", roles=["reviewer"], groups=["finance"])
    client = visitor()
    assert "differ" in text_of(client.post(link, {"password": PASSWORD, "again": "other"}))
    assert "too common" in text_of(client.post(link, {"password": "password", "again": "password"}))
    client.post(link, {**CHOSEN, "name": "root", "roles": "admin"})
    bea = User.objects.get(tenant_id=tenant)
    assert (bea.name, bea.roles, bea.groups) == ("Bea", ["reviewer"], ["finance"])
    assert bea.check_password(PASSWORD)
    assert is_signed_in(client)
    assert events(tenant, "user.added")[0]["actor"] == "user:ada"


def test_inviting_someone_again_withdraws_the_first_link(tenant):
    first = links.invite(tenant, "bea", actor="cli", roles=["admin"])
    second = links.invite(tenant, "Bea", actor="cli", roles=["reviewer"])
    assert [visitor().get(link).status_code for link in (first, second)] == [404, 200]


def test_an_invitation_cannot_take_over_a_user_added_since(tenant):
    link = links.invite(tenant, "bea", actor="cli", roles=["reviewer"])
    new_user(tenant, "bea", roles=["admin"])
    assert "already a user" in text_of((client := visitor()).post(link, CHOSEN))
    assert not is_signed_in(client)


FIRST_START = f"""
from secondkey.startup import open_data
open_data(create=True)
from accounts.links import first_admin_link
from accounts.models import User
from tests.support.accounts import is_signed_in, text_of, visitor

earlier, link, client = first_admin_link(), first_admin_link(), visitor()
assert "no users yet" in text_of(client.get("/accounts/login/"))
assert "cannot be a user's name" in text_of(client.post(link, {CHOSEN} | dict(name="a/b")))
client.post(link, {CHOSEN} | dict(name="Ada"))
print(User.objects.get().roles, is_signed_in(client), first_admin_link(), visitor().get(earlier).status_code)
"""


@pytest.mark.no_database
def test_the_first_start_makes_one_admin_with_every_role(tmp_path):
    fresh = os.environ | {"SECONDKEY_DATA": str(tmp_path), "SECONDKEY_DATABASE_URL": ""}
    result = subprocess.run([sys.executable, "-c", FIRST_START], env=fresh, capture_output=True, text=True)
    assert result.stdout == "['reviewer', 'auditor', 'admin'] True None 404\n", result.stderr
