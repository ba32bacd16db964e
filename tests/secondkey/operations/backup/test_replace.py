"""An instance goes on after its backup, and is then replaced by it, by an earlier one, and by it again."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support.clients import AgentClient
from tests.support.needs import ROOT
from tests.support.processes import Instance
from tests.support.shop import WatchedShop

pytestmark = pytest.mark.timeout(600)

RULES = [{"name": "held", "tools": ["send"], "when": "has(args.held)", "then": "hold"}]
PRELUDE = """
import json
from datetime import timedelta
from secondkey.startup import open_data
open_data()
from allauth.mfa.models import Authenticator
from django.utils import timezone
from accounts import actions
from accounts.models import *
from dispatch.actions import freeze
from dispatch.models import *
T, BY, OLD = "default", {"actor": "cli"}, "a long old phrase"
user, agent = (lambda name: User.objects.get(name=name)), (lambda name: Agent.objects.get(name=name))
"""
EARLIER = """
actions.add_user(T, "carl", roles=["auditor"], groups=["ops"], password=OLD, **BY)
actions.add_agent(T, "grown", roles=["a"], acts_for=["ann"], **BY)
actions.set_secret(T, "DROPPED", "first value", **BY)
"""
BEFORE = """
actions.change_user(user("carl"), roles=["reviewer"], groups=["finance"], email="carl@shop.example", **BY)
actions.set_password(user("carl"), "a long new phrase", **BY)
actions.change_agent(agent("grown"), roles=["b"], acts_for=["bob"], **BY)
actions.remove_secret(T, "DROPPED", **BY)
actions.set_secret(T, "ADDED", "first value", **BY)
actions.add_tenant("other", **BY)
for name in ("gone", "demoted", "phished", "mugged", "steady"):
    actions.add_user(T, name, roles=["reviewer", "auditor"], groups=["finance"], password=OLD, **BY)
actions.issue_token(user("steady"), can_vote=True, **BY)
Authenticator.objects.create(user=user("mugged"), type="totp", data={})
for name in ("OLD", "LEAKED"):
    actions.set_secret(T, name, "first value", **BY)
terms = {"roles": ["a", "b"], "acts_for": ["*"], **BY}
print(json.dumps([actions.add_agent(T, name, **terms)[1] for name in ("revoked", "rotated")]))
"""
IDLE = "Run.objects.exclude(default_for='').update(active_at=timezone.now() - timedelta(days=2))"
SINCE = """
actions.revoke_key(agent("revoked").keys.get(), **BY)
actions.rotate_keys(agent("rotated"), overlap=timedelta(0), **BY)
actions.change_agent(agent("rotated"), roles=["a", "c"], acts_for=["ann"], **BY)
actions.change_user(user("gone"), is_active=False, **BY)
actions.change_user(user("demoted"), roles=["reviewer", "admin"], groups=[], **BY)
actions.set_password(user("phished"), "a long new phrase", **BY)
actions.remove_second_factors(user("mugged"), **BY)
actions.revoke_token(user("steady").tokens.get(), **BY)
actions.require_second_factor("other", True, **BY)
actions.remove_secret(T, "OLD", **BY)
actions.set_secret(T, "LEAKED", "second value", **BY)
freeze(T, "tool", "echo", reason="it leaks", **BY)
freeze("other", "writes", reason="an incident", **BY)
Run.objects.filter(name="turns").update(labels=["untrusted"])
Run.objects.exclude(default_for="").update(labels=["private"])
lost = Call.objects.latest("created_at").id
Call.objects.filter(id=lost).update(status="unknown")
print(json.dumps(lost))
"""
NAME_TAKEN = """
Run.objects.create(
    id=new_id("run"), tenant_id=T, agent=Run.objects.get(name="old").agent, name="hers", labels=["untrusted"]
)
"""
AFTER = """
print(json.dumps({
    "users": {u.name: [u.is_active, u.roles, u.groups, u.has_usable_password()] for u in User.objects.all()},
    "token": user("steady").tokens.get().state,
    "factors": Authenticator.objects.count(),
    "agent": [agent("rotated").roles, agent("rotated").acts_for],
    "grown": [agent("grown").roles, agent("grown").acts_for, user("carl").email],
    "strict": Tenant.objects.get(name="other").requires_second_factor,
    "secrets": dict(Secret.objects.values_list("name", "value")),
    "freezes": sorted(Freeze.objects.values_list("tenant_id", "scope", "target")),
    "labels": {r.name[:7]: [r.labels, r.ledger.count()] for r in Run.objects.all() if r.labels},
    "idle": [r.name for r in Run.objects.filter(active_at__lt=timezone.now() - timedelta(days=1))],
    "names": repr([list(model.objects.values()) for model in (Run, Call, Approval, Meter)]),
}))
"""


def script(instance, text):
    command = [sys.executable, "-c", PRELUDE + text]
    return json.loads(subprocess.check_output(command, env=os.environ | instance.settings) or "null")


def writes_again(agent):
    """The same write under each name that a retry can give it."""
    return [
        agent.post(
            "/calls", {"tool": "send", "arguments": {"n": 1}}, headers={"Idempotency-Key": "once"}, wait=60
        ),
        agent.turn([("send", '{"n": 2}')], run="turns"),
        agent.post("/calls", {"tool": "send", "arguments": {"n": 3}, "run": "new", "turn": "2"}, wait=60),
    ]


def joining_turn(agent):
    return agent.turn([("send", '{"held": 0}')], run="old", wait=0)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    with (
        WatchedShop() as shop,
        Instance(tmp_path_factory.mktemp("replaced"), SECONDKEY_LEASE_SECONDS="5") as made,
    ):
        made.guard(shop, rules=RULES)
        script(made, EARLIER)
        made.run("backup", "--unencrypted", "earlier")
        keys, server = script(made, BEFORE), made.serve()
        agent, reviewer = made.agent, made.reviewer
        ran, rejected, waiting = (agent.call("send", {"held": n}, run="old") for n in range(3))
        agent.call("echo", {"note": "zoe-private"}, on_behalf_of="zoe-private", run="hers")
        hers = agent.call("send", {"held": "zoe-private"}, on_behalf_of="zoe-private", run="zoe-private")
        agent.call("get_order", {"order": "ORDER-1"}, on_behalf_of=None)
        script(made, IDLE)
        made.run("backup", "--unencrypted", "file")

        assert joining_turn(agent).json()["calls"][0]["id"] == ran["id"]
        reviewer.approve(ran)
        reviewer.reject(rejected)
        reviewer.reject(hers)
        agent.outcome(ran)
        agent.call("get_order", {"order": "ORDER-1"}, on_behalf_of="zoe-private")
        assert [each.status_code for each in writes_again(agent)] == [200] * 3
        assert len(shop.writes) == 5  # with the echo
        server.stop()
        made.run("keys", "rotate", "encryption", "--wait", "60")
        lost = script(made, SINCE)
        made.run("audit", "erase", "--principal", "zoe-private", "--yes")
        script(made, NAME_TAKEN)

        said = made.run("restore", "file", "--replace").stderr
        state = script(made, AFTER)
        log = made.run("audit", "export", "--log").stdout
        made.run("restore", "earlier", "--replace")  # it lacks most of what was withdrawn
        said_again = made.run("restore", "file", "--replace").stderr
        again = script(made, AFTER)
        made.serve()
        frozen = agent.call("send", {"n": 9})
        made.run("freeze", "--writes", "--lift")
        calls = SimpleNamespace(ran=ran, rejected=rejected, waiting=waiting, frozen=frozen, lost=lost)
        yield SimpleNamespace(
            made=made,
            shop=shop,
            keys=keys,
            said=said,
            state=state,
            calls=calls,
            log=log,
            said_again=said_again,
            again=again,
        )


def test_every_tenants_writes_are_frozen_and_it_says_how_to_lift_that(story):
    assert story.calls.frozen["error"]["code"] == "frozen"
    assert story.state["freezes"] == [
        ["default", "tool", "echo"],
        ["default", "writes", ""],
        ["other", "writes", ""],
    ]
    assert "secondkey freeze --writes --lift --tenant other" in story.said
    assert "A key was rotated" in story.said
    assert "could not be read" not in story.said


def test_what_was_withdrawn_stays_withdrawn_and_nothing_granted_since_is_given(story):
    for key in story.keys:
        assert AgentClient(story.made.url, key).get("/tools").status_code == 401
    state, users = story.state, story.state["users"]
    assert users["steady"] == [True, ["reviewer", "auditor"], ["finance"], True]
    assert users["demoted"] == [True, ["reviewer"], [], True]
    assert (users["gone"][0], users["phished"][3], users["mugged"][3]) == (False, False, False)
    assert (state["token"], state["factors"], state["strict"]) == ("revoked", 0, True)
    assert state["agent"] == [["a"], ["ann"]]
    assert (state["secrets"]["LEAKED"], "OLD" in state["secrets"]) == ("second value", False)


def test_a_run_that_began_after_the_backup_keeps_its_labels_and_may_have_written_anything(story):
    assert story.state["labels"] == {
        "turns": [["untrusted"], 1],
        "hers": [["untrusted"], 1],  # an erased run had this name
        "default": [["private"], 0],
        "erased-": [["private"], 0],  # a default run, which still hands on its labels
    }


def test_what_a_run_hands_on_lapses_from_its_last_call_and_not_from_the_backup(story):
    assert story.state["idle"] == story.again["idle"] == []


def test_a_chain_of_restores_gives_nothing_back_and_takes_nothing_more(story):
    state, again = story.state, story.again
    assert again["users"]["carl"] == [True, ["reviewer"], ["finance"], True]
    assert again["grown"] == [["b"], ["bob"], "carl@shop.example"]
    # Its new value went with the database that the earlier backup replaced.
    secrets = {name: value for name, value in state["secrets"].items() if name != "LEAKED"}
    assert "ADDED" in secrets
    assert {**again, "names": ""} == {**state, "names": "", "secrets": secrets}


def test_it_says_when_the_replaced_database_cannot_know(story):
    assert ["did not see all" in said for said in (story.said, story.said_again)] == [False, True]


def test_writes_that_are_lost_are_counted_and_those_in_doubt_are_listed_and_recorded(story):
    assert "now gone: 2 succeeded, 1 unknown." in story.said
    assert re.search(rf"{story.calls.lost}  send  20\S+ \S+ UTC  unknown", story.said)
    [own] = [json.loads(line)["payload"] for line in story.log.splitlines() if '"backup.restored"' in line]
    assert own["lost"] == {"succeeded": 2, "unknown": 1}
    assert [(each["call"], each["tool"]) for each in own["lost_in_doubt"]] == [(story.calls.lost, "send")]


def test_each_earlier_freeze_is_shown_and_so_is_a_lift_that_would_end_one(story):
    for said in (story.said, story.said_again):
        assert "tool echo in default, by cli: it leaks" in said
        assert "writes in other, by cli: an incident" in said
        assert "--tenant other\n    That also ends the earlier freeze" in said
        assert said.count("That also ends") == 1


def test_a_write_that_was_made_since_is_not_made_again(story):
    refused = [*writes_again(story.made.agent), joining_turn(story.made.agent)]
    assert [(each.status_code, "already made" in each.text) for each in refused] == [(409, True)] * 4
    assert len(story.shop.writes) == 5
    assert story.made.agent.call("send", {"n": 1}, key="another")["status"] == "succeeded"


def test_a_held_call_that_ended_since_is_not_put_to_reviewers_again(story):
    calls = (story.calls.ran, story.calls.rejected, story.calls.waiting)
    assert [story.made.agent.now(c)["status"] for c in calls] == [
        "succeeded",
        "cancelled",
        "pending_approval",
    ]


def test_what_was_erased_stays_erased_and_the_log_verifies(story):
    assert (
        "zoe-private"
        not in story.state["names"] + story.again["names"] + story.made.run("audit", "export", "--log").stdout
    )
    assert "The audit log verifies" in story.said


@pytest.mark.no_database
def test_an_earlier_releases_database_is_read_as_it_stands(tmp_path):
    release = ROOT / "tests/released/0.1"
    shutil.copytree(release / "data", tmp_path / "data")
    passphrase = json.loads((release / "facts.json").read_text())["passphrase"]
    old = Instance(tmp_path, SECONDKEY_DATABASE_URL="")
    said = old.run("restore", release / "backup.skb", "--replace", stdin=passphrase).stderr
    assert ("Carried over" in said, "could not be read" in said) == (True, False)
