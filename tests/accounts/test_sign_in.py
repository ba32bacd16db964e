import os
import secrets
import subprocess
import sys
from datetime import timedelta

import pytest
from django.conf import settings
from django.contrib.sessions.backends.base import UpdateError
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import connection
from django.utils import timezone

from accounts import actions
from accounts.links import sign_in_link
from accounts.sessions import reauthenticate_url, signed_in_at
from accounts.signin.store import SessionStore, row_key
from accounts.upkeep import forget_expired
from tests.support.accounts import (
    PASSWORD,
    events,
    is_signed_in,
    new_user,
    sign_in,
    text_of,
    visitor,
    whole_log,
)
from tests.support.stored import copy_of

NEW = {"password": "walnut kazoo 77", "again": "walnut kazoo 77"}


def unique():
    return f"u{secrets.token_hex(5)}"


def who(client):
    return client.get("/accounts/").wsgi_request.user


def test_signing_in_is_recorded(tenant, ada):
    assert sign_in(client := visitor(), f" {tenant}/ADA ").url == "/"
    assert events(tenant, "user.signed_in") == [
        {
            "actor": "user:ada",
            "user": "ada",
            "methods": ["password"],
            "again": False,
            "address": client.defaults["REMOTE_ADDR"],
        }
    ]


def test_a_bare_name_serves_until_two_tenants_have_it(tenant):
    user = new_user(tenant, name := unique(), password=PASSWORD)
    sign_in(client := visitor(), name)
    assert who(client) == user
    new_user(actions.add_tenant(f"{tenant}-b", actor="cli").name, name, password=PASSWORD)
    assert "do not match" in text_of(sign_in(visitor(), name))


def test_a_bare_name_means_the_default_tenant_first(tenant):
    new_user(tenant, name := unique(), password=PASSWORD)
    local = new_user("default", name, password=PASSWORD)
    for typed in (name, f"default/{name}"):
        sign_in(client := visitor(), typed)
        assert who(client) == local


def test_every_failure_reads_the_same_and_is_recorded(tenant, ada):
    stranger = unique()
    assert "do not match" in text_of(sign_in(visitor(), stranger))
    assert "do not match" in text_of(sign_in(visitor(), ada.username, "wrong"))
    actions.change_user(ada, actor="cli", is_active=False)
    assert "do not match" in text_of(sign_in(visitor(), ada.username))
    assert [each["reason"] for each in events(tenant, "user.sign_in_failed")] == [
        "wrong password",
        "deactivated",
    ]
    assert stranger not in whole_log("default")


@pytest.mark.parametrize("name", ["a\0b", "/", "%", "x" * 5000])
def test_an_impossible_name_only_fails(db, name):
    assert sign_in(visitor(), name).status_code == 200


@pytest.mark.parametrize(
    "path", ["signup/", "password/reset/", "email/", "3rdparty/signup/", "sso/callback/"]
)
def test_there_is_no_other_way_in(db, path):
    assert visitor().get(f"/accounts/{path}").status_code == 404


def test_five_wrong_passwords_lock_a_name_however_it_is_spelled(tenant):
    user = new_user(tenant, name := unique(), password=PASSWORD)
    for port, typed in enumerate([name, name.upper(), user.username, f" {name}", name], 8001):
        sign_in(visitor(HTTP_HOST=f"127.0.0.1:{port}"), typed, "wrong")
    assert "Too many failed attempts" in text_of(sign_in(visitor(), user.username))


def test_ten_failures_lock_an_address(ada):
    client = visitor()
    for _ in range(10):
        sign_in(client, unique())
    assert "Too many failed attempts" in text_of(sign_in(client, ada.username))
    assert sign_in(visitor(), ada.username).status_code == 302


ANOTHER_PROCESS = """
import sys
from secondkey.startup import set_up_django
set_up_django()
from tests.support.accounts import sign_in, text_of, visitor
print("Too many failed attempts" in text_of(sign_in(visitor(), sys.argv[1])))
"""


def test_the_limit_holds_in_another_process(ada):
    for _ in range(5):
        sign_in(visitor(), ada.username, "wrong")
    command = [sys.executable, "-c", ANOTHER_PROCESS, ada.username]
    result = subprocess.run(command, env=os.environ, capture_output=True, text=True)
    assert result.stdout == "True\n", result.stderr


@pytest.mark.parametrize("by_link", [False, True])
def test_a_session_ends_at_a_fixed_time_however_it_is_used(ada, by_link):
    client = visitor()
    client.post(sign_in_link(ada)) if by_link else sign_in(client, ada.username)
    session = Session.objects.filter(pk=row_key(client.session.session_key))
    ends_at = session.get().expire_date
    assert timedelta(hours=11) < ends_at - timezone.now() <= timedelta(hours=12)
    assert client.post("/accounts/confirm/password/", {"password": PASSWORD}).status_code == 302
    assert session.get().expire_date == ends_at
    session.update(expire_date=timezone.now())
    assert not is_signed_in(client)


def test_what_has_expired_is_forgotten(ada):
    stale = Session.objects.create(session_key=unique(), expire_date=timezone.now())
    cache.set(gone := unique(), 1, timeout=-5)
    cache.set(kept := unique(), 1, timeout=300)
    forget_expired()
    with connection.cursor() as cursor:
        cursor.execute("SELECT cache_key FROM accounts_cache")
        keys = str(cursor.fetchall())
    assert (gone in keys, kept in keys) == (False, True)
    assert not Session.objects.filter(pk=stale.pk).exists()


def test_signing_out_takes_a_post(ada):
    client = visitor(ada)
    client.get("/accounts/logout/")
    assert is_signed_in(client)
    client.post("/accounts/logout/")
    assert not is_signed_in(client)


def test_ending_the_other_sessions_keeps_this_one(ada):
    here, there = visitor(ada), visitor(ada)
    here.post("/accounts/sessions/end/")
    assert (is_signed_in(here), is_signed_in(there)) == (True, False)


def test_confirming_the_password_makes_the_sign_in_recent(tenant, ada):
    client = visitor(ada)
    form = client.get(reauthenticate_url("/approvals/?a=1&b=2")).url
    assert signed_in_at(client.post(form, {"password": "wrong"}).wsgi_request) is None
    response = client.post(form, {"password": PASSWORD})
    assert response.url == "/approvals/?a=1&b=2"
    assert signed_in_at(response.wsgi_request) is not None
    assert events(tenant, "user.signed_in")[0]["again"]


def test_someone_with_nothing_to_confirm_with_is_told_what_to_do(tenant):
    client = visitor(new_user(tenant))
    for path in (reauthenticate_url("/"), "/accounts/app/add/", "/accounts/confirm/password/"):
        assert "secondkey user link" in text_of(client.get(path, follow=True))


def test_an_old_session_cannot_change_the_password(ada):
    assert visitor(ada).post("/accounts/password/", NEW).url.startswith("/accounts/confirm/")
    ada.refresh_from_db()
    assert ada.check_password(PASSWORD)


def test_a_link_lets_a_forgotten_password_be_replaced(tenant, ada):
    elsewhere, client = visitor(ada), visitor()
    client.post(sign_in_link(ada))
    client.post("/accounts/password/", NEW)
    assert (is_signed_in(client), is_signed_in(elsewhere)) == (True, False)
    assert sign_in(visitor(), ada.username, NEW["password"]).status_code == 302
    assert events(tenant, "user.changed") == [{"actor": "user:ada", "user": "ada", "change": "password set"}]


def test_a_user_revokes_only_their_own_tokens(tenant, ada):
    hint = actions.issue_token(ada, actor="cli", can_vote=False)[:12]
    assert visitor(new_user(tenant, "bea")).post(f"/accounts/tokens/{hint}/revoke/").status_code == 404
    visitor(ada).post(f"/accounts/tokens/{hint}/revoke/")
    assert ada.tokens.get().state == "revoked"


def test_a_copy_of_the_database_has_no_cookie_and_nothing_that_a_session_holds(ada):
    sign_in(client := visitor(), ada.username)
    cookie = client.cookies[settings.SESSION_COOKIE_NAME].value
    assert cookie.encode() not in copy_of(os.environ["SECONDKEY_DATABASE_URL"], settings.DATA_FOLDER)

    row = Session.objects.get(pk=row_key(cookie))
    assert row.get_decoded() == {}  # Django's own form is signed, and anyone can read it
    (thief := visitor()).cookies[settings.SESSION_COOKIE_NAME] = row.pk
    assert (is_signed_in(client), is_signed_in(thief)) == (True, False)


def test_a_sessions_row_opens_only_with_its_own_cookie(ada):
    row = Session.objects.get(pk=row_key(visitor(ada).session.session_key))
    Session.objects.create(
        pk=row_key(cookie := unique()), session_data=row.session_data, expire_date=row.expire_date
    )
    (thief := visitor()).cookies[settings.SESSION_COOKIE_NAME] = cookie
    assert not is_signed_in(thief)


@pytest.mark.parametrize("chosen", ["a" * 32, "nul\0in-a-cookie"])
def test_nobody_chooses_a_sessions_cookie(db, chosen):
    (session := SessionStore(chosen))["said"] = "this"
    session.save()
    assert session.session_key != chosen
    assert (SessionStore(session.session_key).load(), SessionStore(chosen).load()) == ({"said": "this"}, {})


def test_a_request_under_way_does_not_bring_an_ended_session_back(ada):
    cookie = visitor(ada).session.session_key
    (under_way := SessionStore(cookie))["said"] = "this"
    SessionStore(cookie).flush()
    with pytest.raises(UpdateError):
        under_way.save()
    assert SessionStore(cookie).load() == {}
