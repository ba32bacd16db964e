"""A copy of the database, without keys.json, gives up nothing that agents, people and tools wrote."""

import base64
import os
import secrets
import stat
import subprocess
import sys

import pytest
from django.conf import settings
from django.core.exceptions import FieldError

from accounts import links
from accounts.actions import set_secret
from approvals.models import Delivery
from approvals.notifications import sending
from audit import rows
from audit.events import Kind
from audit.search.tokens import tokens
from dispatch.actions import freeze
from dispatch.kinds import quarantine
from dispatch.models import Run
from tests.audit.intruder import audit, sql
from tests.audit.stories import add_call, found, search, settle, write
from tests.support.cast import new_tenant
from tests.support.ports import free_port
from tests.support.processes import Instance
from tests.support.stored import copy_of, decrypted_tables


class Planted(dict):
    """A new word for each field. It has no digits, so nothing takes it for a secret and redacts it."""

    def __getattr__(self, field):
        return self.setdefault(field, "zq" + "".join(secrets.choice("ghjkmnpqrstvwxyz") for _ in range(12)))


def furnish(cast, shop, the):
    set_secret(cast.tenant, "HOOK", f"http://127.0.0.1:{free_port()}/{the.secret}", actor="cli")
    set_secret(cast.tenant, "SIGNING", "whsec_" + "a" * 32, actor="cli")
    shop.add_order("ORDER-7", the.principal, 5000, notes=the.resource)
    tools = shop.config()["tools"]
    tools["refund_order"]["http"]["inspect"]["summary"] = '"Refund for " + args.note'
    local = {"description": "Runs in the agent.", "effect": "write", "external": True}
    cast.guard(
        shop,
        tools={**tools, "echo": {**tools["echo"], "labels": ["untrusted"]}, "local": local},
        rules=[{"name": "sends", "tools": ["send"], "when": "has(args.held)", "then": "hold"}],
        budgets=[{"name": "daily", "per": "principal", "window": "1d", "measure": "calls", "limit": 99}],
        notifications={"webhooks": {"ops": {"url": {"secret": "HOOK"}, "signing": {"secret": "SIGNING"}}}},
    )


def act_as_an_agent(cast, shop, the):
    who = {"id": the.principal, "attributes": {the.attribute_name: the.attribute}, "locale": the.locale}
    agent, mine = cast.agent, {"on_behalf_of": who, "run": the.run}
    agent.request("PUT", f"/runs/{the.run}", {"task": the.task, "answer": the.answer})
    the["trace"] = secrets.token_hex(16)
    body = {"tool": "echo", "arguments": {the.argument_name: the.argument}, "id": the.provider_id, **mine}
    traced = {"traceparent": f"00-{the.trace}-{'1' * 16}-01"}
    assert agent.post("/calls", body, headers=traced, wait=60).json()["status"] == "succeeded"
    assert agent.call(the.unknown_tool, {}, **mine)["status"] == "invalid"
    agent.call("send", {}, on_behalf_of=the.default_runs_principal)
    described = {"turn": the.turn, "model": the.model, "prompt_version": the.prompt}
    assert agent.turn([("send", {"to": the.in_a_turn})], **described, **mine).json()["done"]
    item = {"type": "function_call", "call_id": "c", "name": "echo", "arguments": "{}", "namespace": the.echo}
    turn = {"format": "openai-responses", "turn": 2, "message": [item], **mine}
    assert agent.post("/turns", turn, wait=60).json()["done"]
    error = {"code": the.error_code, "message": the.error_message, "no_effect": True}
    for report in ({"error": error}, {"data": the.reported}):
        call = agent.call("local", {}, key=secrets.token_hex(4), **mine)
        claim = agent.post(f"/calls/{call['id']}/claim").json()["claim"]
        assert agent.post(f"/calls/{call['id']}/result", {"claim": claim, **report}).status_code == 200
    shop.on_next("POST", lambda carry_on: type(carry_on())(200, {"said": the.result}))
    agent.call("echo", {}, **mine)
    return mine


def act_as_people(cast, shop, the, mine):
    agent, reviewer = cast.agent, cast.reviewer
    refund = {"order": "ORDER-7", "cents": 5, "note": the.preview}
    held = agent.call("refund_order", refund, **mine)
    assert reviewer.edit(held, {**refund, "note": the.edit}).status_code in (200, 202)
    reviewer.approve(cast.back_in_review(held), comment=the.comment)
    assert agent.outcome(held)["status"] == "succeeded"
    held = agent.call("send", {"held": True, the.untrusted_path: the.result}, **mine)
    assert reviewer.approval(held)["untrusted"]
    assert reviewer.reject(held, reason=the.guidance).status_code == 200
    rows = [("refund_order", {**refund, "note": the.planned}), ("send", {"held": True, "to": the.left_out})]
    plan = agent.plan(rows, title=the.plans_title, **mine)
    assert reviewer.approve(plan, exclude=[plan["calls"][1]["id"]], comment=the.on_a_plan).status_code == 200
    assert agent.plan_outcome(plan)["done"]
    shop.fail_next("POST", 503)
    unknown = agent.call("send", {"n": 1}, **mine)
    reviewer.post(f"/approvals/{unknown['id']}/settle", {"happened": False, "note": the.settling})

    audit(cast.tenant, "export", the.query)
    cast.new_agent("other", acts_for=[the.acts_for])
    cast.new_person("omar", principal_ids=[the.users_principal])
    links.invite(cast.tenant, "ines", roles=["reviewer"], principal_ids=[the.invited], actor="cli")
    freeze(cast.tenant, "tool", "echo", reason=the.freeze, actor="cli")
    quarantine.impose(cast.tenant, "look", "0" * 64, the.diff, server="board")
    waiting = {"route": "channel", "destination": "chat", "event": "held", "attempts": 1, "due_at": None}
    delivery = Delivery.objects.create(id=cast.tenant, tenant_id=cast.tenant, data=[the.outbox], **waiting)
    sending._retry(delivery, the.receivers_answer, 3600, is_final=False)


def test_no_value_planted_in_any_field_is_in_a_copy_of_the_database(cast, shop):
    the = Planted()
    furnish(cast, shop, the)
    act_as_people(cast, shop, the, act_as_an_agent(cast, shop, the))
    settle(cast.tenant)
    Delivery.objects.filter(tenant_id=cast.tenant).update(
        due_at=None
    )  # or they would be retried in other tests

    readable = "".join(decrypted_tables().values())
    assert [field for field, value in the.items() if value not in readable] == []
    copy = copy_of(os.environ["SECONDKEY_DATABASE_URL"], settings.DATA_FOLDER)
    assert cast.tenant.encode() in copy

    def spellings(value):
        encoded = (base64.b64encode(value[start : start + 9]) for start in range(3))
        return (value[:10], value[-10:], value.hex().encode(), *encoded)

    assert [field for field, value in the.items() if any(s in copy for s in spellings(value.encode()))] == []


def test_a_copy_has_no_salt_with_which_to_test_a_guess_at_a_payload(tenant):
    write(tenant, Kind.USER_ADDED, {"user": "rita"})
    [event] = rows.select("tenant = %s", [tenant])
    assert event.payload_matches()
    assert event.salt not in repr(sql("SELECT * FROM audit_event WHERE tenant = %s", tenant))


def test_two_tenants_share_no_token(tenant):
    terms = ["late", "la*", "principal=ada", "args.n=1", "args.n#1/0"]
    assert not set(tokens(tenant, terms)) & set(tokens(new_tenant(), terms))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("principal:customer-1*", "a b"),
        ("principal:customer-17*", "a"),
        ("principal:customer-17*,omar", "a c"),
        ("-principal:customer-17*", "b c d"),
        ("-principal:customer-17*,OMAR", "b d"),
        ("principal:c*", "a b"),
        ("principal:*", "a b c"),
        ("-principal:*", "d"),
        ("error:tim*", "b"),
        ("tool:refnud", "d"),
        ("tool:ref*", "a b c d"),
        ("tool:refn*", "d"),
        ("-tool:refn*", "a b c"),
        ("-tool:refu*", "d"),
        ("-tool:refnud", "a b c"),
        ("run:" + "r" * 150 + "a*", "a"),
        ("damag*", "a"),
        ("damas*", "b"),
        ("-damag*", "b c d"),
        ("args.note:damag*", "a"),
    ],
)
def test_a_prefix_finds_only_its_own_part_of_a_bucket(buckets, query, expected):
    tenant, names = buckets
    assert sorted(names[call] for call in found(tenant, query)) == expected.split()


@pytest.fixture(scope="module")
def buckets(db):
    tenant, run = new_tenant(), "r" * 150
    unknown = f"call_{tenant}"
    write(tenant, Kind.CALL_PROPOSED, {"tool": "refnud", "effect": "", "status": "queued"}, call_id=unknown)
    return tenant, {
        add_call(tenant, principal="customer-170", run=run + "ab", arguments={"note": "damaged"}): "a",
        add_call(
            tenant, principal="customer-180", run=run + "bb", arguments={"note": "damask"}, error="timeout"
        ): "b",
        add_call(tenant, principal="Omar"): "c",
        unknown: "d",
    }


def test_a_prefix_is_exact_for_other_events_too(tenant):
    for run in ("ticket-170", "ticket-171", "ticket-180"):
        write(tenant, Kind.RUN_UPDATED, {"run": run})
    assert [item["payload"]["run"] for item in search(tenant, "-run:ticket-17*", "events")] == ["ticket-180"]


def test_a_lookup_that_would_compare_ciphertext_is_refused(db):
    with pytest.raises(FieldError):
        Run.objects.filter(name__icontains="ticket")


def test_files_with_payloads_are_private_under_any_umask(tmp_path):
    usual = os.umask(0)
    try:
        with Instance(tmp_path) as instance:
            instance.serve()
            instance.run("audit", "export", "--events", "--output", "out.csv")
            instance.run("backup", "--unencrypted", "out.skb")
            with (tmp_path / "out.jsonl").open("w") as redirected:
                command = [sys.executable, "-m", "secondkey", "audit", "export", "--log"]
                subprocess.run(command, env=os.environ | instance.settings, stdout=redirected, check=True)
            files = [*tmp_path.glob("out.*"), *tmp_path.glob("data/secondkey.sqlite3*")]
            modes = [stat.S_IMODE(path.stat().st_mode) for path in files]
    finally:
        os.umask(usual)
    assert modes == [0o600] * (3 if instance.settings["SECONDKEY_DATABASE_URL"] else 6)
