from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from accounts import actions
from accounts.bearers import agent_key, user_token
from accounts.models import Agent, AgentKey, Secret, User
from accounts.secrets import read_secret
from secondkey_common.errors import NotFound, Refusal
from tests.support.accounts import events, new_user, whole_log
from tests.support.waiting import at_once


def test_a_key_finds_its_agent_and_is_stored_nowhere(tenant):
    agent, key = actions.add_agent(tenant, "bot", actor="cli", roles=["support"])
    assert agent_key(key).agent.roles == ["support"]
    assert key not in str(list(agent.keys.values())) + whole_log(tenant)


@pytest.mark.parametrize(
    "text", ["", "ska_", "a.b", "a.b.c", "\0", "\ud800", "é.é.é", "e30.e30.", "." * 50_000]
)
def test_nonsense_is_nobodys_credential(db, text):
    assert agent_key(text) is None
    assert user_token(text) is None


def test_keys_and_tokens_do_not_stand_in_for_each_other(tenant, ada):
    _, key = actions.add_agent(tenant, "bot", actor="cli")
    token = actions.issue_token(ada, actor="cli", can_vote=True)
    assert user_token(token).user == ada
    assert (agent_key(token), user_token(key)) == (None, None)


def test_a_revoked_key_stops_working_and_is_recorded_once(tenant):
    _, text = actions.add_agent(tenant, "bot", actor="cli")
    key = agent_key(text)
    actions.revoke_key(key, actor="user:ada")
    actions.revoke_key(key, actor="user:ada")
    assert agent_key(text) is None
    assert events(tenant, "key.revoked") == [{"actor": "user:ada", "agent": "bot", "hint": text[:12]}]


def test_keys_and_tokens_expire(tenant, ada):
    _, key = actions.add_agent(tenant, "bot", actor="cli", lifetime=timedelta(0))
    assert agent_key(key) is None
    assert user_token(actions.issue_token(ada, actor="cli", can_vote=False, lifetime=timedelta(0))) is None


def test_rotating_gives_old_keys_an_end_and_never_extends_one(tenant):
    agent, lasting = actions.add_agent(tenant, "bot", actor="cli")
    brief = actions.issue_key(agent, actor="cli", lifetime=timedelta(minutes=10))
    new = actions.rotate_keys(agent, actor="cli", overlap=timedelta(hours=1))
    assert (
        agent_key(brief).expires_at < timezone.now() + timedelta(minutes=11) < agent_key(lasting).expires_at
    )
    assert agent_key(new).expires_at is None


def test_a_change_whose_event_cannot_be_written_does_not_happen(tenant, monkeypatch):
    def broken(*_, **__):
        raise OSError("disk full")

    monkeypatch.setattr("accounts.actions.agents.record", broken)
    with pytest.raises(OSError, match="disk full"):
        actions.add_agent(tenant, "bot", actor="cli")
    assert not Agent.objects.filter(tenant_id=tenant).exists()
    assert not AgentKey.objects.filter(agent__tenant_id=tenant).exists()


@pytest.mark.parametrize(
    "name", ["", " ", "a/b", "a\nb", "a\0", "a\u202eb", "<b>", "-x", "x" * 151, "\ud800"]
)
def test_a_bad_name_is_refused(tenant, name):
    for add in (
        lambda: new_user(tenant, name),
        lambda: actions.add_agent(tenant, name, actor="cli"),
        lambda: actions.add_tenant(name, actor="cli"),
        lambda: actions.set_secret(tenant, name, "value", actor="cli"),
    ):
        with pytest.raises(Refusal, match="cannot be"):
            add()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"roles": ["owner"]}, "not a role"),
        ({"email": "ada"}, "not an email address"),
        ({"groups": ["a,b"]}, "cannot be a group"),
        ({"principal_ids": ["a\0"]}, "cannot be a principal"),
        ({"password": "short"}, "too short"),
        ({"password": "password1"}, "too common"),
    ],
)
def test_a_bad_user_is_refused_with_the_cause(tenant, fields, cause):
    with pytest.raises(Refusal, match=cause):
        new_user(tenant, **fields)


def test_names_that_differ_only_in_case_are_one_user(tenant, ada):
    with pytest.raises(Refusal, match="already a user"):
        new_user(tenant, "ADA")


def test_a_change_records_what_it_was_before(tenant, ada):
    actions.change_user(ada, actor="cli", roles=["reviewer"], groups=["finance"])
    actions.change_user(ada, actor="cli", groups=["finance"])
    assert [each["changes"] for each in events(tenant, "user.changed")] == [
        {"groups": {"before": [], "after": ["finance"]}}
    ]


def test_tokens_stay_revoked_when_a_user_is_activated_again(ada):
    token = actions.issue_token(ada, actor="cli", can_vote=True)
    actions.change_user(ada, actor="cli", is_active=False)
    with pytest.raises(Refusal, match="deactivated"):
        actions.issue_token(ada, actor="cli", can_vote=True)
    actions.change_user(ada, actor="cli", is_active=True)
    assert user_token(token) is None


@pytest.mark.parametrize("change", [{"is_active": False}, {"roles": ["reviewer"]}])
def test_the_last_admin_stays(tenant, change):
    with pytest.raises(Refusal, match="only admin"):
        actions.change_user(new_user(tenant, roles=["admin"]), actor="cli", **change)


def test_admins_who_all_step_down_at_once_leave_one(tenant):
    admins = [new_user(tenant, f"admin{n}", roles=["admin"]) for n in range(6)]

    def step_down(number):
        with suppress(Refusal):
            actions.change_user(admins[number], actor="cli", is_active=False)

    at_once(len(admins), step_down)
    assert User.objects.filter(tenant_id=tenant, is_active=True).count() == 1


def test_a_secret_is_encrypted_and_belongs_to_its_tenant(tenant):
    actions.set_secret(tenant, "TOKEN", "first", actor="cli")
    actions.set_secret(tenant, "TOKEN", "tiger lily", actor="cli")
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT value FROM {Secret._meta.db_table} WHERE tenant_id = %s", [tenant])
        assert "tiger" not in str(cursor.fetchall()) + whole_log(tenant)
    assert read_secret(tenant, "TOKEN") == "tiger lily"
    assert read_secret(actions.add_tenant(f"{tenant}-b", actor="cli").name, "TOKEN") is None


def test_a_removed_secret_is_gone(tenant):
    actions.set_secret(tenant, "TOKEN", "value", actor="cli")
    actions.remove_secret(tenant, "TOKEN", actor="cli")
    assert read_secret(tenant, "TOKEN") is None
    assert events(tenant, "secret.removed") == [{"actor": "cli", "name": "TOKEN"}]
    with pytest.raises(NotFound):
        actions.remove_secret(tenant, "TOKEN", actor="cli")
