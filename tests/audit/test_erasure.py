import re
import secrets
import subprocess
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from django.utils import timezone

from accounts.actions import set_secret
from accounts.models import Tenant
from audit.events import Kind
from audit.models import Event
from audit.proof import sealing
from audit.proof.checking import check_receipt
from audit.proof.verify import verify
from audit.search.tokens import tokens
from dispatch.models import Call
from secondkey.operations import erasure
from tests.audit.intruder import audit, sql, tamper
from tests.audit.stories import add_call, clock_at, found, search, settle, write
from tests.support.ports import free_port
from tests.support.stored import decrypted_tables

BUDGET = {
    "name": "daily",
    "per": "principal",
    "window": "1d",
    "measure": "calls",
    "limit": 6,
    "tools": ["send"],
}


def places_holding(text):
    """Every table with this text in it, decrypted where the gateway could decrypt it."""
    places = {table for table, rows in decrypted_tables().items() if text in rows}
    words = [tokens(tenant, [text])[0] for tenant in Tenant.objects.values_list("name", flat=True)]
    indexed = repr(sql("SELECT CAST(terms AS TEXT) FROM audit_text"))
    return sorted(places | ({"audit_text"} if set(words) & set(re.findall(r"\w+", indexed)) else set()))


def erase(tenant, principal, *options):
    return audit(tenant, "erase", "--principal", principal, "--yes", *options)


@pytest.fixture
def person(cast, shop):
    """Someone whose id is in every kind of payload, with a notification about them waiting to be sent."""
    name = f"zoe{secrets.token_hex(6)}"
    shop.add_order("ORDER-7", name, 5000)
    set_secret(cast.tenant, "HOOK", f"http://127.0.0.1:{free_port()}/nobody", actor="cli")
    set_secret(cast.tenant, "SIGNING", "whsec_" + "a" * 32, actor="cli")
    hook = {"url": {"secret": "HOOK"}, "signing": {"secret": "SIGNING"}, "events": ["finished"]}
    cast.guard(shop, budgets=[BUDGET], notifications={"webhooks": {"ops": hook}})
    return name


def live_a_little(cast, person, run):
    mine = {"on_behalf_of": person, "run": run}
    held = cast.agent.call(
        "refund_order", {"order": "ORDER-7", "cents": 5, "note": person}, id=person, **mine
    )
    cast.reviewer.approve(held, comment=f"Spoke to {person}")
    assert cast.agent.outcome(held)["status"] == "succeeded"
    assert cast.agent.turn([("send", {"to": person})], **mine).json()["done"]
    cast.agent.call(f"no_such_{person}", {}, **mine)
    cast.agent.request("PUT", f"/runs/{run}", {"task": f"Help {person}", "answer": f"Bye, {person}"})
    cast.agent.call("send", {"to": person}, on_behalf_of=person, key="once")
    return held


def test_erasing_a_principal_leaves_no_trace_of_them_and_every_proof_valid(cast, shop, person, tmp_path):
    held = live_a_little(cast, person, f"chat-{person}")
    others = cast.agent.call("get_order", {"order": "ORDER-1"})
    audit(cast.tenant, "export", f"principal:{person}")
    before = cast.auditor.get(f"/audit/calls/{held['id']}/receipt").json()
    (tmp_path / "kept").write_text(audit(cast.tenant, "checkpoint").stdout)
    assert set(places_holding(person)) >= {
        *("audit_event", "audit_callrecord", "audit_text", "approvals_delivery", "dispatch_call"),
        *("dispatch_approval", "dispatch_vote", "dispatch_run", "dispatch_meter"),
    }

    result = erase(cast.tenant, person, "--reason", "PRIVACY-12")
    assert "Erased 4 calls, 2 runs" in result.stdout
    assert places_holding(person) == []
    if connection.vendor == "sqlite":
        sql("PRAGMA wal_checkpoint(TRUNCATE)")  # again, as another test's reader may have been in the way
        files = list(settings.DATA_FOLDER.glob("secondkey.sqlite3*"))
        assert files
        assert not in_files(tokens(cast.tenant, [person])[0], files)

    assert (
        "erased, each on the record" in audit(cast.tenant, "verify", "--checkpoint", tmp_path / "kept").stdout
    )
    after = cast.auditor.get(f"/audit/calls/{held['id']}/receipt").json()
    assert after["erasures"][0]["payload"]["reason"] == "PRIVACY-12"
    assert [event["payload_hash"] for event in after["events"]] == [
        each["payload_hash"] for each in before["events"]
    ]
    assert "were erased" in " ".join(check_receipt(after, sealing.public_keys()))
    check_receipt(before, sealing.public_keys())
    assert len(found(cast.tenant, "status:erased agent:helper")) == 4
    assert found(cast.tenant, "principal:ada args.order:ORDER-1") == [others["id"]]
    assert "Erased 0 calls, 0 runs and 0" in erase(cast.tenant, person).stdout

    browser, run = Client(SERVER_NAME="localhost"), Call.objects.get(id=held["id"]).run_id
    browser.force_login(cast.admin.user)
    for page in ("/", "/audit/", "/audit/calls/{}/receipt", "/calls/{}", "/approvals/{}", f"/runs/{run}"):
        assert browser.get(page.format(held["id"]), follow=True).status_code == 200, page


def test_erasure_reaches_a_plan_and_leaves_its_pages_and_receipts(cast, shop, person):
    rows = [("refund_order", {"order": "ORDER-7", "cents": 5, "note": person}), ("send", {"to": person})]
    plan = cast.agent.plan(rows, title=f"Repay {person}", on_behalf_of=person, key="once")
    cast.reviewer.approve(plan, comment=f"Spoke to {person}")
    assert cast.agent.plan_outcome(plan)["done"]
    assert "dispatch_plan" in places_holding(person)

    assert "Erased 2 calls" in erase(cast.tenant, person).stdout

    assert places_holding(person) == []
    receipt = cast.auditor.get(f"/audit/calls/{plan['calls'][0]['id']}/receipt").json()
    assert "were erased" in " ".join(check_receipt(receipt, sealing.public_keys()))
    assert cast.agent.plan_outcome(plan)["done"]
    assert len(cast.reviewer.approval(plan)["items"]) == 2
    browser = Client(SERVER_NAME="localhost")
    browser.force_login(cast.admin.user)
    for page in ("/approvals/decided/", f"/approvals/{plan['id']}"):
        assert plan["id"] in browser.get(page).text


def in_files(text, files):
    """Read by another process: closing a file here would drop this process's locks on it."""
    return subprocess.run(["grep", "-q", text, *files], check=False).returncode != 1


def test_erasure_resets_no_budget_and_repeats_no_write(cast, shop, person):
    def send(number):
        return cast.agent.call("send", {"n": number}, on_behalf_of=person, key=f"key-{number}")

    sent = [send(number) for number in range(6)]
    assert erase(cast.tenant, person).exit_code == 0
    again = send(0)
    assert (again["id"], again["status"], len(shop.writes)) == (sent[0]["id"], "succeeded", 6)
    assert "erased" in again["content"]
    assert send(7)["error"]["code"] == "budget_exhausted"


def test_a_turn_that_is_sent_again_after_an_erasure_does_not_run_again(cast, shop, person):
    def send(number):
        return cast.agent.turn([("send", {"n": number})], run="ticket", turn=1, on_behalf_of=person)

    alone = {"tool": "send", "arguments": {"n": 0}, "run": "ticket", "turn": "0", "on_behalf_of": person}
    assert cast.agent.post("/calls", alone, wait=60).json()["status"] == "succeeded"
    assert send(1).json()["done"]
    assert erase(cast.tenant, person).exit_code == 0
    assert (send(1).status_code, cast.agent.post("/calls", alone).status_code, len(shop.writes)) == (
        409,
        409,
        2,
    )
    assert (send(2).json()["done"], len(shop.writes)) == (True, 3)


def test_a_turn_that_only_joined_a_write_does_not_run_it_again_after_an_erasure(cast, shop, person):
    def send(turn):
        refund = [("refund_order", {"order": "ORDER-7", "cents": 5})]
        return cast.agent.turn(refund, run="ticket", turn=turn, on_behalf_of=person)

    [first], [second] = (send(turn).json()["calls"] for turn in (1, 2))
    assert first["id"] == second["id"]
    assert cast.approved(first)["status"] == "succeeded"
    assert erase(cast.tenant, person).exit_code == 0
    assert send(2).status_code == 409


def test_a_turn_that_retention_erased_does_not_run_again_after_an_erasure(cast, shop, person):
    def send(turn):
        return cast.agent.turn([("send", {"n": turn})], run="ticket", turn=turn, on_behalf_of=person)

    assert send(1).json()["done"]
    cutoff = timezone.now()
    assert send(2).json()["done"]
    settle(cast.tenant)
    assert erasure.erase_before(cast.tenant, cutoff).calls == 1
    assert erase(cast.tenant, person).exit_code == 0
    assert (send(1).status_code, len(shop.writes)) == (409, 2)


def test_unfinished_calls_are_left_whole_and_named(cast, shop, person):
    shop.fail_next("POST", 503)
    unknown = cast.agent.call("send", {"to": person}, on_behalf_of=person)
    held = cast.agent.refund(5, "ORDER-7", on_behalf_of=person)
    result = erase(cast.tenant, person)
    assert result.exit_code == 1
    assert unknown["id"] in result.stderr
    assert held["id"] in result.stderr
    assert erasure.erase_before(cast.tenant, timezone.now()).calls == 0

    assert cast.approved(held)["status"] == "succeeded"
    cast.reviewer.post(f"/approvals/{unknown['id']}/settle", {"happened": False, "note": f"Asked {person}"})
    assert erase(cast.tenant, person).exit_code == 0
    assert places_holding(person) == []


def test_retention_erases_what_ended_before_its_cutoff_everywhere(cast, shop, person):
    live_a_little(cast, person, "chat-1")
    cutoff = timezone.now()
    newer = cast.agent.call("get_order", {"order": "ORDER-1"})
    settle(cast.tenant)
    assert erasure.erase_before(cast.tenant, cutoff).calls == 4
    assert places_holding(person) == []
    assert found(cast.tenant, "-status:erased") == [newer["id"]]
    assert verify(cast.tenant).findings == []
    assert erasure.erase_before(cast.tenant, cutoff).events == 0
    # The run keeps its name, so that a turn sent again cannot run again.
    assert cast.agent.turn([("send", {"to": person})], on_behalf_of=person, run="chat-1").status_code == 409


def test_erasing_again_after_a_restore_reaches_a_run_with_no_principal(cast, shop, person):
    call = cast.agent.call("echo", {}, on_behalf_of=None, run="alone")
    cast.agent.request("PUT", "/runs/alone", {"task": person})
    settle(cast.tenant)
    nothing_else = {"payload_hashes": (), "runs": {}, "meter_ids": (), "actor": "cli"}
    erasure.erase_again(cast.tenant, call_ids=[call["id"]], **nothing_else)
    assert Call.objects.get(id=call["id"]).run.task is None


def test_the_catalogs_retention_is_applied_to_its_own_tenant_only(cast, outsiders):
    with clock_at((timezone.now() - timedelta(days=31)).isoformat()):
        old, theirs = add_call(cast.tenant), add_call(outsiders.tenant)
        write(cast.tenant, Kind.USER_SIGNED_IN, {"user": "rita"})
    with clock_at((timezone.now() - timedelta(days=29)).isoformat()):
        add_call(cast.tenant)
    cast.apply({"version": 1, "retention": "30d"})
    settle(cast.tenant)
    erasure.tick()
    assert found(cast.tenant, "status:erased") == [old]
    assert found(outsiders.tenant, "status:succeeded") == [theirs]
    assert [item["erased"] for item in search(cast.tenant, "kind:user.signed_in", "events")] == [True]


def test_an_erasure_covers_only_the_events_that_it_names_and_outlives_retention(tenant):
    with clock_at("2020-01-01T00:00:00Z"):
        add_call(tenant)
    settle(tenant)
    erasure.erase_before(tenant, timezone.now() - timedelta(days=1))
    erasure.erase_before(tenant, timezone.now() + timedelta(days=1))
    add_call(tenant)
    settle(tenant)
    assert (verify(tenant).findings, Event.objects.get(tenant=tenant, position=3).erased_by) == ([], None)
    tamper(
        tenant, "UPDATE audit_event SET payload = '', salt = '', erased_by = 3 WHERE MINE AND position = 5"
    )
    assert "position 5 lost its payload" in verify(tenant).findings[0]


def test_a_mistaken_request_erases_nothing(cast, shop):
    cast.guard(shop)
    cast.agent.call("echo", {}, on_behalf_of=None)
    cast.agent.call("echo", {}, on_behalf_of="adam")
    assert "Name the principal" in erase(cast.tenant, "").stderr
    assert "must not name" in erase(cast.tenant, "adam", "--reason", "Adam asked").stderr
    assert audit(cast.tenant, "erase", "--principal", "adam", input="n\n").exit_code == 1
    assert "Erased 0 calls" in erase(cast.tenant, "ada").stdout
    assert found(cast.tenant, "status:erased") == []


def test_repeats_are_events_of_their_own_and_go_with_their_call(cast, shop, person):
    held, *repeats = (cast.agent.refund(5, "ORDER-7", on_behalf_of=person) for _ in range(3))
    assert [call["joined"] for call in repeats] == [True, True]
    assert [item["call"] for item in search(cast.tenant, f"kind:call.joined {held['id']}", "events")] == [
        held["id"]
    ] * 2
    erasure.erase_before(cast.tenant, timezone.now())
    cast.approved(held)
    receipt = cast.auditor.get(f"/audit/calls/{held['id']}/receipt").json()
    assert "rita approved that digest." in check_receipt(receipt, sealing.public_keys())
    assert erase(cast.tenant, person).exit_code == audit(cast.tenant, "verify").exit_code == 0
