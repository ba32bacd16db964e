"""A release's fullest configuration still applies, and all that was stored under it goes on working."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from secondkey_hook.gateway import find_access

from audit.proof.checking import check_receipt
from tests.released.clock import set_clock
from tests.released.make_full import GRANTED, bank
from tests.support.clients import AgentClient, PersonClient, understood
from tests.support.plans import outcomes
from tests.support.processes import Instance
from tests.support.waiting import eventually

FULL = {path.parent.name: path for path in sorted(Path(__file__).parent.glob("*/full"))}
LATER = [release for release in FULL if release != "0.1"]


def sample(release, source):
    marks = [pytest.mark.no_database] if source == "data" else []
    return pytest.param((release, source), id=f"{release}-{source}", marks=marks)


def on(*samples):
    return pytest.mark.parametrize("opened", samples, indirect=True)


# Pytest groups tests by a parameter's position. So 0.1 goes last, and each sample is opened once.
SINCE_0_2 = [sample(release, source) for release in LATER for source in ("data", "backup.skb")]
FIRST = sample("0.1", "data")


def facts_of(release):
    return json.loads((FULL[release] / "facts.json").read_text())


@pytest.fixture(scope="module")
def opened(request, tmp_path_factory):
    """A gateway on a copy of the sample. Each test uses calls of its own."""
    (release, source), folder = request.param, tmp_path_factory.mktemp("released")
    stored, facts = FULL[release], facts_of(release)
    on_sqlite = {"SECONDKEY_DATABASE_URL": ""} if source == "data" else {}
    with bank() as upstream, Instance(folder, **on_sqlite) as instance:
        set_clock(instance, stored)
        if source == "data":
            shutil.copytree(stored / source, folder / source)
        else:
            instance.run("restore", stored / source)
            instance.run("freeze", "--writes", "--lift")
        instance.serve()
        yield SimpleNamespace(
            stored=stored,
            source=source,
            facts=facts,
            instance=instance,
            bank=upstream,
            agent=AgentClient(instance.url, facts["agent_key"]),
            **{name: PersonClient(instance.url, token) for name, token in facts["user_tokens"].items()},
        )


def after_a_vote(opened, voter, call):
    understood(voter.approve(call, comment="Checked."))
    return eventually(lambda: (now := opened.agent.now(call))["status"] not in ("queued", "running") and now)


def receipt_of(opened, call_id):
    receipt = understood(opened.rita.get(f"/audit/calls/{call_id}/receipt"))
    assert check_receipt(receipt, [opened.facts["public_key"]])
    return receipt


def payload_of(receipt, kind):
    return next(event["payload"] for event in receipt["events"] if event["kind"] == kind)


def sent_to(opened, *paths):
    return [seen for seen in opened.bank.seen if seen.target.partition("?")[0] in paths]


@pytest.mark.parametrize("release", FULL)
def test_the_configuration_applies(cast, release):
    paths = [path for path in FULL[release].iterdir() if path.is_file() and path.suffix != ".skb"]
    files = {path.name: path.read_text() for path in paths}
    changes = " ".join(map(str, cast.apply(files.pop("secondkey.yaml"), files).changes))
    later = ("write_off", "scale_deployment", "send_mail", "shell", "board_post_notice")
    for tool in ("pay_invoice", "count_words", "board_read_notice", *(later if release in LATER else ())):
        assert tool in changes


@pytest.mark.no_database
@pytest.mark.parametrize("release", LATER)
def test_its_policy_cases_pass(release, tmp_path):
    with Instance(tmp_path) as instance:
        assert "3 passed" in instance.run("policy", "test", FULL[release] / "policy.test.yaml").stdout


@pytest.mark.no_database
@pytest.mark.parametrize("release", LATER)
def test_its_receipts_verify_with_no_database(release):
    facts = facts_of(release)
    row, oauth, erased = (
        json.loads((FULL[release] / f"{name}.receipt.json").read_bytes())
        for name in ("row", "oauth", "erased")
    )
    for receipt in (row, oauth, erased):
        assert check_receipt(receipt, [facts["public_key"]])

    place = payload_of(row, "call.voted")["plan"]
    assert (place["digest"], place["row"]) == (facts["paid_plan"]["digest"], 1)
    assert (row["summary"]["status"], row["summary"]["arguments"]) == ("succeeded", {"invoice": "paid-2"})
    held = payload_of(oauth, "call.held")
    assert held["bound"]["format"] == 2
    assert [account["name"] for account in held["disclosed"]["accounts"]["value"]] == ["ada@mail.example"]
    assert ({event["payload"] for event in erased["events"]}, len(erased["erasures"])) == ({None}, 1)


@on(*SINCE_0_2, FIRST)
def test_waiting_calls_and_stored_catalogs_run_under_todays_rules(opened):
    waiting, rita, ada = opened.facts["waiting"], opened.rita, opened.ada

    assert after_a_vote(opened, rita, waiting["kept"])["status"] == "succeeded"
    opened.bank.invoices["moved"]["payee"] = "account-B"
    assert after_a_vote(opened, rita, waiting["moved"])["status"] == "pending_approval"
    [paid] = sent_to(opened, "/invoices/kept/pay", "/invoices/moved/pay")
    assert json.loads(paid.body)["payee"] == "account-A"

    assert after_a_vote(opened, ada, waiting["own"])["status"] == "pending_approval"
    assert after_a_vote(opened, rita, waiting["own"])["status"] == "succeeded"

    for call in waiting.values():
        receipt_of(opened, call["id"])
    assert opened.agent.call("pay_invoice", {"invoice": "kept/pay"})["status"] == "invalid"
    if key := opened.facts.get("careless_key"):  # its catalog is one that only 0.1 would apply
        assert AgentClient(opened.instance.url, key).call("note")["content"] == "kept"
    opened.instance.run("audit", "verify")


@on(*SINCE_0_2)
def test_a_waiting_plan_runs_on_one_vote_with_its_old_digest(opened):
    plan = opened.facts["waiting_plan"]
    understood(opened.rita.approve(plan, comment="Checked."))

    ended = opened.agent.plan_outcome(plan)
    assert outcomes(ended) == ["succeeded"] * 2
    paid = sent_to(opened, "/invoices/planned-1/pay", "/invoices/planned-2/pay")
    assert [seen.headers["X-Key"] for seen in paid] == ["Key throwaway-BANK_KEY"] * 2
    voted = payload_of(receipt_of(opened, ended["calls"][0]["id"]), "call.voted")
    assert voted["plan"]["digest"] == plan["approval"]["digest"]


@on(*SINCE_0_2)
def test_an_approved_plan_keeps_its_results_and_its_vote(opened):
    plan = opened.facts["paid_plan"]
    calls = opened.agent.plan_outcome(plan)["calls"]
    assert [(call["id"], call["data"]) for call in calls] == [(id, {"paid": True}) for id in plan["calls"]]
    assert payload_of(receipt_of(opened, plan["calls"][0]), "call.voted")["comment"] == "Both are due."


@on(*SINCE_0_2)
def test_a_connection_renews_its_token_and_acts_for_the_call_that_waited(opened):
    opened.bank.routes["POST /token"] = (200, {"access_token": "access-2", "token_type": "Bearer"})

    assert after_a_vote(opened, opened.rita, opened.facts["waiting_mail"])["status"] == "succeeded"
    [renewal] = sent_to(opened, "/token")
    form = parse_qs(renewal.body.decode())
    assert (form["refresh_token"], form["client_secret"]) == (["refresh-1"], ["throwaway-MAIL_SECRET"])
    mail = {json.loads(seen.body)["to"]: seen.headers for seen in sent_to(opened, "/messages")}
    assert mail["zoë@mail.example"]["Authorization"] == "Bearer access-2"

    within, *beyond = (
        opened.agent.call("send_mail", GRANTED | changed, run="granted")["status"]
        for changed in ({"to": "help@bank.example", "copies": 1}, {"copies": 3}, {"urgent": True})
    )
    # A restore revokes every grant.
    assert within == ("succeeded" if opened.source == "data" else "pending_approval")
    assert beyond == ["pending_approval"] * 2


@on(*SINCE_0_2)
def test_a_run_still_knows_what_its_task_and_its_results_vouch_for(opened):
    accounts = {"account-T": "succeeded", "account-A": "succeeded", "account-Z": "pending_approval"}
    for account, status in accounts.items():
        assert opened.agent.call("add_payee", {"account": account}, run="vouching")["status"] == status


@on(*SINCE_0_2)
def test_search_finds_its_calls_and_events_but_not_what_was_erased(opened):
    def found(query, what="calls"):
        return understood(opened.rita.get(f"/audit/{what}", q=query))["items"]

    facts = opened.facts
    assert {call["id"] for call in found("run:paid approver:rita")} == set(facts["paid_plan"]["calls"])
    assert [call["id"] for call in found("args.invoice:paid-2")] == facts["paid_plan"]["calls"][1:]
    assert [call["id"] for call in found("zoe")] == [facts["waiting_mail"]["id"]]
    assert found("principal:bob") == []
    assert receipt_of(opened, facts["erased"])["erasures"]
    [made] = found("kind:connection.made", "events")
    assert (made["payload"]["principal"], made["payload"]["scopes"]) == ("ada", ["mail.send"])


@on(*SINCE_0_2)
def test_the_log_matches_the_checkpoints_of_its_retired_key_and_its_present_one(opened):
    kept = opened.stored / "checkpoints.jsonl"
    retired, present = (json.loads(line)["key"] for line in kept.read_text().splitlines())
    assert retired != present == opened.facts["public_key"]
    opened.instance.run("audit", "verify", "--checkpoint", kept)


@on(*SINCE_0_2)
def test_its_pins_still_match_their_server(opened):
    assert opened.agent.call("board_read_notice")["content"] == "Closed on Sunday."
    opened.instance.run("tools", "import", "mcp", opened.stored / "secondkey.yaml", "--check")


@on(*SINCE_0_2)
def test_the_key_that_its_hook_saved_is_found_and_meets_the_stored_rules(opened, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(opened.stored))
    monkeypatch.delenv("SECONDKEY_KEY", raising=False)
    hook = AgentClient(opened.instance.url, find_access("claude").key)
    assert hook.call("shell", {"command": "rm notes"})["status"] == "denied"
    assert hook.call("exchange_rate", {"currency": "EUR"})["data"] == {"rate": 1.25}
