"""What a connection means for an approval, and for those who look after the gateway."""

import json

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

from dispatch.catalog.problems import BadFile
from dispatch.models import Connection, ConnectLink
from tests.support.commands import secondkey
from tests.support.oauth import Browser, guard_mail, mail_config


def run(cast, *words):
    result = secondkey(*words, "--tenant", cast.tenant)
    assert result.exit_code == 0, result.output
    return result


def reconnect(cast, ada, account):
    ada.connect(run(cast, "connection", "link", "mail", "--principal", "ada").stdout.strip(), account)


def test_a_hold_outlasts_its_token_and_the_receipt_binds_the_account(cast, mail, connected):
    held = cast.agent.call("send", {"to": "x"})
    shown = cast.reviewer.approval(held)["accounts"]
    mail.access_tokens.clear()
    Connection.objects.filter(tenant_id=cast.tenant).update(renew_at=timezone.now())

    assert cast.approved(held)["data"]["from"] == shown[0]["name"] == "ada@mail.example"
    (receipt := cast.folder / "receipt.json").write_text(run(cast, "audit", "receipt", held["id"]).stdout)
    (key := cast.folder / "key.txt").write_text(secondkey("audit", "key").stdout)
    assert "the disclosed accounts" in secondkey("audit", "verify", "--receipt", receipt, "--key", key).output


def test_another_account_needs_another_approval(cast, mail, ada, connected):
    held = cast.agent.call("send", {"to": "x"})
    reconnect(cast, ada, "boss@mail.example")

    cast.reviewer.approve(held)
    again = cast.back_in_review(held)

    assert (again["status"], mail.sent) == ("pending_approval", [])
    assert again["approval"]["digest"] != held["approval"]["digest"]
    assert cast.approved(again)["data"]["from"] == "boss@mail.example"


@pytest.mark.parametrize(
    ("named", "status"), [({}, "succeeded"), ({"account_url": None}, "pending_approval")]
)
def test_connecting_again_keeps_an_approval_only_if_the_account_is_known_to_be_the_same(
    cast, mail, ada, named, status
):
    guard_mail(cast, mail, **named)
    reconnect(cast, ada, "ada@mail.example")
    held = cast.agent.call("send", {"to": "x"})
    reconnect(cast, ada, "ada@mail.example")

    cast.reviewer.approve(held)

    assert cast.back_in_review(held)["status"] == status


def test_a_grant_covers_only_the_account_that_was_shown(cast, mail, ada, connected):
    config = mail_config(mail)
    config["rules"].append({"name": "notes", "tools": ["note"], "then": "hold", "grantable": "1h"})
    cast.apply(config)
    cast.reviewer.approve(first := cast.agent.call("note", {"to": "a"}), grant=True)
    cast.agent.outcome(first)
    assert cast.agent.call("note", {"to": "b"})["status"] == "succeeded"

    reconnect(cast, ada, "boss@mail.example")

    assert cast.agent.call("note", {"to": "c"})["status"] == "pending_approval"


@pytest.mark.no_database
def test_a_plans_page_names_the_account(cast, mail, connected):
    plan = cast.agent.plan([("send", {"to": "x"}), ("send", {"to": "y"})])

    assert Browser(cast.reviewer.user).get(plan["approval"]["url"]).text.count("ada@mail.example") == 1


def test_revoking_stops_an_approved_call_and_reaches_the_provider(cast, mail, connected):
    held = cast.agent.call("send", {"to": "x"})
    (listed,) = json.loads(run(cast, "connection", "list", "--json").stdout)

    said = run(cast, "connection", "revoke", listed["id"]).stderr

    assert (listed["principal"], listed["account"], listed["state"]) == ("ada", "ada@mail.example", "active")
    assert "and at the provider" in said
    assert all(each.is_revoked for each in mail.refresh_tokens.values())
    assert (cast.approved(held)["error"]["code"], mail.sent) == ("connection_required", [])
    assert [kind for kind, _ in cast.events() if kind.startswith("connection.")] == [
        "connection.made",
        "connection.revoked",
    ]


def test_a_revoke_url_that_is_added_later_serves_earlier_connections(cast, mail, ada):
    guard_mail(cast, mail, revoke_url=None)
    reconnect(cast, ada, "ada@mail.example")
    guard_mail(cast, mail)

    run(cast, "connection", "revoke", Connection.objects.get(tenant_id=cast.tenant).id)

    assert [each.is_revoked for each in mail.refresh_tokens.values()] == [True]


def test_nobody_else_revokes_a_connection(cast, outsiders, connected):
    which = {"connection": Connection.objects.get(tenant_id=cast.tenant).id}
    tries = [
        (cast.reviewer, "connect/"),
        (cast.reviewer, "settings/connections/revoke/"),
        (outsiders.admin, "settings/connections/revoke/"),
    ]

    answers = [Browser(who.user).submit(f"{settings.PUBLIC_URL}/{path}", **which) for who, path in tries]

    assert [each.status_code for each in answers] == [404, 403, 404]


def test_the_database_shows_no_token_account_or_principal(cast, mail, connected):
    with connection.cursor() as cursor:
        stored = ""
        for table in ("dispatch_connection", "dispatch_connectlink"):
            cursor.execute(f"SELECT * FROM {table} WHERE tenant_id = %s", [cast.tenant])
            stored += str(cursor.fetchall())

    assert not [
        each
        for each in (*mail.access_tokens, *mail.refresh_tokens, "mail.example", "'ada'")
        if each in stored
    ]


def test_erasing_a_principal_takes_their_tokens_links_and_events(cast, mail, connected):
    cast.agent.call("me", {})

    run(cast, "audit", "erase", "--principal", "ada", "--reason", "asked", "--yes")

    assert not any(model.objects.filter(tenant_id=cast.tenant) for model in (Connection, ConnectLink))
    assert "mail.example" not in str(cast.events())
    assert all(each.is_revoked for each in mail.refresh_tokens.values())


@pytest.mark.no_database
@pytest.mark.parametrize(
    ("oauth", "told"),
    [
        ({"token_url": "http://mail.example/token"}, "must begin with https://"),
        ({"authorize_url": "javascript:alert(1)"}, "must begin with https://"),
        ({"authorize_url": None}, "give authorize_url"),
        ({"token_url": None, "authorize_url": None}, "the issuer that this client is registered with"),
        ({"params": {"redirect_uri": "x"}}, "params may not set redirect_uri"),
        ({"per": "tenant", "confirm_url": "https://app.example"}, "goes with per: principal"),
        ({"secret": "not a name!"}, "must be the name of a secret"),
    ],
)
def test_apply_names_what_is_wrong(cast, mail, oauth, told):
    with pytest.raises(BadFile, match=told):
        cast.apply(mail_config(mail, **oauth))
