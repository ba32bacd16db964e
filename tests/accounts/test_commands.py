import json

import pytest
from click.testing import CliRunner

from accounts.bearers import agent_key, user_token
from accounts.secrets import read_secret
from secondkey.cli import main
from tests.support.accounts import PASSWORD, is_signed_in, sign_in, visitor


@pytest.fixture
def run(tenant):
    def invoke(*words, stdin=None, fails=False):
        result = CliRunner().invoke(main, [*words, "--tenant", tenant], stdin, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr if fails else result.stdout

    return invoke


def test_agent_add_prints_the_key_alone(run):
    printed = run("agent", "add", "bot", "--role", "a", "--role", "b", "--acts-for", "c-*")
    agent = agent_key(printed.removesuffix("\n")).agent
    assert (agent.roles, agent.may_act_for("c-1"), agent.may_act_for("d-1")) == (["a", "b"], True, False)


def test_an_agent_without_acts_for_names_nobody(run):
    assert not agent_key(run("agent", "add", "bot").strip()).agent.may_act_for("ann")


def test_a_tenant_requires_a_second_factor_or_stops(run, tenant):
    for wanted in ("required", "optional"):
        run("tenant", "change", tenant, "--second-factor", wanted)
        listed = {each["name"]: each["second_factor"] for each in json.loads(run("tenant", "list", "--json"))}
        assert listed[tenant] == wanted
    assert "nowhere" in run("tenant", "change", "nowhere", "--second-factor", "required", fails=True)


def test_one_key_or_all_can_be_revoked(run):
    first, second = run("agent", "add", "bot").strip(), run("agent", "key", "bot", "--expires", "90d").strip()
    run("agent", "revoke", "bot", first)
    assert [each["state"] for each in json.loads(run("agent", "keys", "bot", "--json"))] == [
        "revoked",
        "active",
    ]
    run("agent", "revoke", "bot")
    assert agent_key(second) is None


def test_rotating_with_no_overlap_ends_the_old_key(run):
    old, new = run("agent", "add", "bot").strip(), run("agent", "rotate", "bot", "--overlap", "0s").strip()
    assert agent_key(old) is None
    assert agent_key(new).hint in run("agent", "list")


def test_a_list_is_replaced_emptied_or_left_alone(run):
    run("user", "add", "ada", "--role", "reviewer", "--group", "finance", "--principal", "u-1")
    run("user", "change", "ada", "--role", "auditor", "--group", "")
    [ada] = json.loads(run("user", "list", "--json"))
    assert (ada["roles"], ada["groups"], ada["principals"]) == (["auditor"], [], ["u-1"])


def test_a_user_added_with_a_password_can_sign_in(run, tenant):
    assert run("user", "add", "Ada", "--role", "admin", "--password-stdin", stdin=f"{PASSWORD}\r\n") == ""
    sign_in(client := visitor(), f"{tenant}/Ada")
    assert is_signed_in(client)


def test_a_token_votes_only_when_asked_to(run, ada):
    assert not user_token(run("user", "token", "ada").removesuffix("\n")).can_vote
    token = run("user", "token", "ada", "--can-vote").removesuffix("\n")
    assert user_token(token).can_vote
    run("user", "revoke", "ada", token[:12])
    assert [each["state"] for each in json.loads(run("user", "tokens", "ada", "--json"))] == [
        "active",
        "revoked",
    ]


@pytest.mark.parametrize("command", [["sign-out"], ["deactivate"], ["password"]])
def test_commands_that_end_sessions(run, ada, command):
    client = visitor(ada)
    assert is_signed_in(client)
    run("user", *command, "ada", stdin="another long one")
    run("user", "activate", "ada")
    assert not is_signed_in(client)


@pytest.mark.parametrize(
    "stdin",
    [b"a b\nc", b"a b\nc\n", b"a b\nc\r\n", "a b\nc\n".encode("utf-8-sig"), "a b\nc\r\n".encode("utf-16")],
)
def test_a_secret_reads_the_same_from_any_shell(run, tenant, stdin):
    run("secret", "set", "TOKEN", stdin=stdin)
    assert read_secret(tenant, "TOKEN") == "a b\nc"
    assert "a b" not in run("secret", "list")


def test_a_new_tenant_is_listed(run, tenant):
    run("tenant", "add", f"{tenant}-b")
    assert f"{tenant}-b" in run("tenant", "list")


@pytest.mark.parametrize(
    ("words", "stdin", "cause"),
    [
        (["tenant", "add", "default"], None, "already a tenant"),
        (["user", "token", "nobody"], None, "no user named"),
        (["user", "add", "ada"], None, "--role"),
        (["user", "add", "ada", "--role", "boss"], None, "not a role"),
        (["user", "add", "ada", "--role", "admin", "--password-stdin"], "", "too short"),
        (["agent", "revoke", "nobody"], None, "no agent named"),
        (["agent", "add", "bot", "--expires", "soon"], None, "write it like"),
        (["agent", "add", "bot", "--expires", "9" * 30 + "d"], None, "at most"),
        (["secret", "set", "TOKEN"], "\n", "cannot be empty"),
        (["secret", "set", "TOKEN"], b"\x80\x81", "not UTF-8"),
        (["secret", "remove", "TOKEN"], None, "no secret named"),
    ],
)
def test_a_mistake_is_named(run, words, stdin, cause):
    assert cause in run(*words, stdin=stdin, fails=True)
