import copy
import json
import os
import re
import subprocess
import sys

import pytest
from django.conf import settings

from audit.events import Kind
from audit.proof import formats, sealing
from audit.proof.checking import check_receipt
from audit.proof.formats import Unproven
from audit.proof.receipts import issue_receipt
from tests.audit.intruder import audit, saved, tamper
from tests.audit.stories import add_call, settle, story, tell, write
from tests.support.cast import new_tenant


@pytest.fixture(scope="module")
def receipt(db):
    tenant = new_tenant()
    calls = [add_call(tenant, approver="rita") for _ in range(7)]
    return issue_receipt(tenant, calls[2])


def check(receipt):
    return check_receipt(receipt, sealing.public_keys())


def receipt_of(cast, call):
    response = cast.auditor.get(f"/audit/calls/{call['id']}/receipt")
    assert response.status_code == 200, response.text
    return response.json()


def test_a_real_refund_has_a_receipt_that_verifies_with_nothing_but_the_key(cast, shop, tmp_path):
    cast.guard(shop)
    held = cast.agent.refund(60_000)
    cast.approved(held)
    receipt = receipt_of(cast, held)
    summary = receipt["summary"]
    assert summary["arguments"] == {"order": "ORDER-1", "cents": 60_000}
    assert summary["preview"]["summary"] == "Refund $600.00 on ORDER-1"
    assert (summary["digest"], summary["decision"]["outcome"]) == (held["approval"]["digest"], "hold")
    assert [(vote["user"], vote["approve"]) for vote in summary["votes"]] == [("rita", True)]
    assert '"refunded_cents":60000' in summary["result"]["content"]

    nowhere = {
        "SECONDKEY_DATA": str(tmp_path / "none"),
        "SECONDKEY_DATABASE_URL": "broken",
        "HOME": str(tmp_path / "none"),
    }
    command = ["audit", "verify", "--receipt", saved(tmp_path / "r.json", receipt), "--key", receipt["key"]]
    done = subprocess.run(
        [sys.executable, "-m", "secondkey", *command],
        env=os.environ | nowhere,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "is valid: refund_order, succeeded" in done.stdout
    assert f"{summary['agent']} proposed it for ada at {receipt['events'][0]['at']}" in done.stdout
    assert 'Its arguments are {"cents": 60000, "order": "ORDER-1"}' in done.stdout
    assert "rita approved that digest" in done.stdout
    assert not (tmp_path / "none").exists()


def test_every_way_that_a_real_call_goes_has_a_receipt(cast, shop):
    cast.guard(shop, refund={"redact": ["note"]})
    agent, reviewer = cast.agent, cast.reviewer
    calls = [agent.call("nonsense"), agent.call("get_order", "{"), agent.refund(order="ORDER-9")]
    calls += [agent.call("get_order", {"order": "ORDER-1"}), agent.refund(1), agent.refund(2)]
    reviewer.reject(calls[-1], reason="No")
    outdated, edited = agent.refund(3), agent.refund(4, "ORDER-2")
    secret = agent.call("refund_order", {"order": "ORDER-1", "cents": 5, "note": "hush-hush"})
    cast.approved(secret)
    reviewer.approve(outdated)
    assert cast.approved(cast.back_in_review(outdated))["status"] == "succeeded"
    reviewer.edit(edited, {"order": "ORDER-2", "cents": 10**7})
    reviewer.edit(cast.back_in_review(edited), {"order": "ORDER-2", "cents": 6})
    assert cast.approved(cast.back_in_review(edited))["status"] == "succeeded"
    for call in [*calls, outdated, edited, secret]:
        receipt = receipt_of(cast, call)
        assert receipt["summary"]["status"] == agent.now(call)["status"]
        proved = " ".join(check(receipt))
    assert "the redacted arguments, request by hash only" in proved
    assert "hush" not in json.dumps(receipt)


def test_a_vote_stands_when_its_round_opens_again(cast, shop):
    cast.guard(shop, rules=[{"name": "two", "then": "hold", "approvers": {"count": 2}}])
    held, omar = cast.agent.refund(), cast.new_person("omar")
    omar.approve(held)
    cast.reviewer.edit(held, {"order": "ORDER-1", "cents": 10**7})  # more than was paid
    assert cast.approved(cast.back_in_review(held))["status"] == "succeeded"
    assert {"omar approved that digest.", "rita approved that digest."} < set(check(receipt_of(cast, held)))
    assert cast.auditor.get(f"/audit/calls/{held['id']}").json()["approvers"] == ["omar", "rita"]


def places(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, part in parts:
        yield (*path, name)
        yield from places(part, (*path, name))


def test_changing_or_dropping_any_part_is_found(receipt):
    assert receipt["summary"]["confinement"]["image"].startswith("sha256:")
    check(receipt)
    for number, (*path, last) in enumerate(list(places(receipt))[::3]):
        parent = changed = copy.deepcopy(receipt)
        for name in path:
            parent = parent[name]
        if number % 2:
            del parent[last]
        else:
            parent[last] = "00"
        with pytest.raises(Unproven):
            check(changed)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda events: events[2]["payload"].update(user="omar"), "does not match its hash"),
        (lambda events: events[2].update(actor="user:omar"), "not in the signed log"),
        (lambda events: events[2].update(payload=None), "no erasure accounts for that"),
        (lambda events: events.reverse(), "not in the log's order"),
        (lambda events: events.pop(2), "without the votes"),
        (lambda events: events.pop(), "summary"),
    ],
)
def test_signing_a_changed_receipt_again_does_not_make_it_true(receipt, change, expected):
    changed = copy.deepcopy(receipt)
    change(changed["events"])
    del changed["signature"]
    with pytest.raises(Unproven, match=expected):
        check(formats.sign(changed, settings.SIGNING_KEYS[0]))


@pytest.mark.parametrize(
    ("event", "change", "expected"),
    [
        (1, lambda held: held["bound"].update(resource_version="4"), "not the hash of what it binds"),
        (
            1,
            lambda held: held["disclosed"]["preview"].update(value="other"),
            "not the value that its digest binds",
        ),
        (1, lambda held: held.update(arguments={"cents": 1}), "shows other arguments"),
        (0, lambda proposed: proposed.update(tool="other"), "binds another tool"),
        (2, lambda vote: vote.update(digest="0" * 64), "not the open one"),
        (2, lambda vote: vote.update(approve=False), "without the votes"),
        (4, lambda start: start.pop("digest"), "not the open one"),
        (4, lambda start: start.update(approvers=["rita", "omar"]), "without the votes"),
        (4, lambda start: start.update(tool_version="8" * 64), "another version of the tool"),
    ],
)
def test_a_truly_logged_call_that_broke_its_approval_is_not_vouched_for(tenant, event, change, expected):
    call_id, events = story(tenant, approver="rita")
    change(events[event][2])
    with pytest.raises(Unproven, match=expected):
        issue_receipt(tenant, tell(tenant, call_id, events))


def test_votes_from_before_a_restore_do_not_count(tenant):
    call_id, events = story(tenant, approver="rita")
    events[4:4] = [(Kind.CALL_RESTORED, "cli", {}), events[1]]
    with pytest.raises(Unproven, match="without the votes"):
        issue_receipt(tenant, tell(tenant, call_id, events))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_event SET payload = (SELECT payload FROM audit_event WHERE MINE AND position = 0)"
        " WHERE MINE AND position = 1",
        "DELETE FROM audit_event WHERE MINE AND position = 2",
    ],
)
def test_no_receipt_is_signed_for_an_altered_call(tenant, statement):
    call_id = add_call(tenant)
    write(tenant, Kind.USER_ADDED, {})
    settle(tenant)
    tamper(tenant, statement)
    with pytest.raises(Unproven, match="No receipt can be issued"):
        issue_receipt(tenant, call_id)


def test_the_command_names_what_is_wrong_with_its_input(receipt, tmp_path):
    def said(text, *options):
        (tmp_path / "r.json").write_text(text)
        result = audit("default", "verify", "--receipt", tmp_path / "r.json", *options)
        assert result.exit_code
        return result.stderr

    whole, key = json.dumps(receipt), ("--key", receipt["key"])
    assert "goes with --key" in said(whole)
    assert "64 hexadecimal digits" in said(whole, "--key", "x" * 5000)
    assert "another key" in said(whole, "--key", "ab" * 32)
    assert "not valid JSON" in said(whole[:-9], *key)
    assert "not valid JSON" in said("[" * 100_000, *key)
    assert "same name twice" in said('{"call": "call_other", ' + whole[1:], *key)
    assert "not a receipt" in said(json.dumps(receipt["checkpoint"]), *key)
    (tmp_path / "key.txt").write_text(receipt["key"] + "\r\n")
    (tmp_path / "r.json").write_text(whole, encoding="utf-16")
    assert (
        audit("default", "verify", "--receipt", tmp_path / "r.json", "--key", tmp_path / "key.txt").exit_code
        == 0
    )


@pytest.mark.parametrize(("number", "encoding"), [("{}.0", "utf-8"), ("{}e0", "utf-8-sig"), ("{}", "utf-16")])
def test_a_receipt_that_another_program_wrote_out_again_still_verifies(receipt, number, encoding):
    text = re.sub(
        r'(?<=": )[0-9]+(?=,?$)',
        lambda found: number.format(found[0]),
        json.dumps(receipt, indent=1),
        flags=re.MULTILINE,
    )
    assert f'"size": {number.format(receipt["checkpoint"]["size"])}' in text
    assert check(formats.read_document(text.encode(encoding))) == check(receipt)


@pytest.mark.parametrize("position", ["12", 12.5, None, True])
def test_a_position_that_is_no_whole_number_is_named(receipt, position):
    changed = copy.deepcopy(receipt)
    changed["events"][0]["position"] = position
    with pytest.raises(Unproven, match="position must be a whole number"):
        check(changed)
