import json
import re
import tomllib

import pytest
from django.conf import settings
from django.urls import reverse

from accounts import actions, links
from accounts.bearers import agent_key, user_token
from accounts.models import Agent, User
from accounts.secrets import read_secret
from secondkey.dashboard.settings.snippets import snippets
from secondkey.dashboard.settings.urls import urlpatterns
from tests.support.accounts import events, is_signed_in, new_user, text_of, visitor

KEY = re.compile(r"ska_[0-9a-f]{48}")
LINK = re.compile(r"http://\S+/accounts/link/skl_[0-9a-f]{48}")


@pytest.fixture
def admin(tenant):
    return new_user(tenant, "adam", ["admin"])


@pytest.fixture
def client(admin):
    return visitor(admin)


def at(name, *ids):
    return reverse(f"settings:{name}", args=ids)


def submit(client, path, **fields):
    return text_of(client.post(path, fields, follow=True))


def addresses(tenant):
    """Every settings address, and whether it names one of this tenant's rows."""
    agent, key = actions.add_agent(tenant, "bot", actor="cli")
    user = new_user(tenant, "rita")
    links.invite(tenant, "ivy", actor="cli", roles=["reviewer"])
    token = user_token(actions.issue_token(user, actor="cli", can_vote=False))
    rows = {"agents": agent, "keys": agent_key(key), "tokens": token, "users": user}
    rows["invitations"] = links.open_invitations(tenant)[0]
    for pattern in urlpatterns:
        names_row = "<int:id>" in (route := str(pattern.pattern))
        yield at(pattern.name, *([rows[route.partition("/")[0]].id] if names_row else [])), names_row


def test_only_an_admin_gets_in(tenant):
    stranger, other = visitor(), visitor(new_user(tenant, "olga", ["reviewer", "auditor"]))
    for path, _ in addresses(tenant):
        assert {stranger.get(path).url, stranger.post(path).url} == {f"/accounts/login/?next={path}"}
        assert {other.get(path).status_code, other.post(path).status_code} == {403}


def test_another_tenants_admin_finds_nothing(tenant, client):
    theirs = actions.add_tenant(f"{tenant}-b", actor="cli").name
    for path, names_row in addresses(theirs):
        if names_row:
            assert client.post(path).status_code == 404
        else:
            assert not re.search(r"\b(bot|rita|ivy)\b|sk[au]_", text_of(client.get(path)))


def test_a_new_agents_key_is_shown_once_inside_the_snippets(tenant, client):
    page = submit(client, at("agents"), name="bot", roles="a, b", acts_for="c-*\r\ncn=x,dc=y", lifetime="30")
    [key] = set(KEY.findall(page))
    agent = agent_key(key).agent
    assert (agent.roles, agent.acts_for) == (["a", "b"], ["c-*", "cn=x,dc=y"])
    assert agent_key(key).expires_at is not None
    assert f'"SECONDKEY_KEY": "{key}"' in page
    assert not KEY.search(text_of(client.get(at("agent", agent.id))))
    assert events(tenant, "agent.added")[0]["actor"] == "user:adam"


def test_the_snippets_parse_as_their_clients_read_them():
    texts = {snippet.client.partition(",")[0]: snippet.text for snippet in snippets("KEY")}
    remote = {"url": f"{settings.PUBLIC_URL}/mcp", "headers": {"Authorization": "Bearer KEY"}}
    assert json.loads(texts["Cursor"])["mcpServers"]["secondkey"] == remote
    assert tomllib.loads(texts["Codex"])["mcp_servers"]["secondkey"]["http_headers"] == remote["headers"]
    bridge = json.loads(texts["Claude Desktop"])["mcpServers"]["secondkey"]
    assert (bridge["args"], bridge["env"]["SECONDKEY_URL"]) == (["connect"], settings.PUBLIC_URL)


def test_a_refused_form_names_the_cause_and_keeps_what_was_typed(tenant, client):
    page = client.post(at("agents"), {"name": "<b>x</b>", "roles": "kept"}).content.decode()
    assert ("cannot be an agent" in page, 'value="kept"' in page, "<b>x" in page) == (True, True, False)
    assert not Agent.objects.filter(tenant_id=tenant).exists()


def test_an_agent_is_changed_rotated_and_revoked(tenant, client):
    agent, old = actions.add_agent(tenant, "bot", actor="cli", acts_for=["*"])
    submit(client, at("agent", agent.id), roles="ops")
    new = KEY.search(submit(client, at("issue_key", agent.id), rotate=""))[0]
    assert (agent_key(new).agent.roles, agent_key(new).agent.acts_for) == (["ops"], [])
    assert agent_key(old).expires_at is not None
    revoke = at("revoke_key", agent_key(old).id)
    assert client.get(revoke).status_code == 405
    submit(client, revoke)
    assert agent_key(old) is None


def test_the_last_admin_cannot_lock_everyone_out(tenant, admin, client):
    assert "only admin" in submit(client, at("user", admin.id), roles="reviewer")
    assert "only admin" in submit(client, at("deactivate", admin.id))
    new_user(tenant, "second", ["admin"])
    assert client.post(at("user", admin.id), {"roles": "reviewer"}).url == "/"
    assert client.get(at("users")).status_code == 403


def test_deactivating_ends_a_users_session(tenant, client):
    theirs = visitor(rita := new_user(tenant, "rita"))
    submit(client, at("deactivate", rita.id))
    assert not is_signed_in(theirs)


def test_a_sign_in_link_names_the_admin_who_made_it(tenant, client):
    link = LINK.search(submit(client, at("sign_in_link", new_user(tenant, "rita").id)))[0]
    assert "rita" in text_of(visitor().get(link))
    assert events(tenant, "link.issued")[0]["actor"] == "user:adam"


def test_an_invitation_ticks_no_role_and_needs_one(tenant, client):
    assert not re.search(r"<input[^>]* checked", client.get(at("invitations")).text)
    assert "Choose at least one role" in submit(client, at("invitations"), name="ivy")
    assert links.open_invitations(tenant) == []


def test_an_invitation_can_be_withdrawn(tenant, client):
    link = LINK.search(submit(client, at("invitations"), name="ivy", roles="reviewer"))[0]
    assert visitor().get(link).status_code == 200
    submit(client, at("withdraw", links.open_invitations(tenant)[0].id))
    assert visitor().get(link).status_code == 404


def test_a_group_that_cannot_fill_its_rule_says_so(cast, shop, client):
    cast.guard(shop, rules=[{"name": "large", "then": "hold", "approvers": {"group": "finance", "count": 2}}])
    for name in ("rita", "ray"):
        new_user(cast.tenant, name)
    edit = f"{at('groups')}?group=finance"
    assert "Needs 1 more reviewer" in submit(client, edit, members=["rita", "adam"])
    assert "Needs" not in submit(client, edit, members=["rita", "ray"])
    assert User.objects.get(tenant_id=cast.tenant, name="adam").groups == []
    assert "already a group" in submit(client, at("groups"), name="finance", members=["adam"])


def test_a_secret_is_stored_and_never_sent_back(tenant, client):
    pages = [
        submit(client, at("secrets"), name=name, value="tiger\r\nlily") for name in ("bad name", "TOKEN")
    ]
    assert "tiger" not in "".join(pages)
    assert read_secret(tenant, "TOKEN") == "tiger\nlily"
    submit(client, at("remove_secret"), name="TOKEN")
    assert read_secret(tenant, "TOKEN") is None


def test_a_secret_that_the_catalog_names_is_shown_as_missing(cast, shop, client):
    cast.apply(shop.config())
    assert re.search(r"SHOP_TOKEN.*credentials\.shop.*Not set", text_of(client.get(at("secrets"))), re.DOTALL)


@pytest.mark.parametrize("name", ["agents", "keys", "invitations", "groups", "secrets", "notifications"])
def test_an_empty_page_says_what_to_do(client, name):
    assert 'class="empty"' in text_of(client.get(at(name)))
