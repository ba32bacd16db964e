"""One instance is backed up while it serves and then carries on. Its backup is restored elsewhere.

The PostgreSQL run goes from SQLite to PostgreSQL, and from there back to SQLite.
"""

import json
from types import SimpleNamespace

import pytest

from audit.proof.checking import check_receipt
from secondkey.operations.backup import archive
from tests.support.clients import AgentClient, PersonClient
from tests.support.processes import Instance
from tests.support.shop import WatchedShop

SQLITE = {"SECONDKEY_DATABASE_URL": ""}
RULES = [
    {"name": "two", "tools": ["send"], "when": "has(args.two)", "then": "hold", "approvers": {"count": 2}},
    {"name": "one", "tools": ["send"], "when": "has(args.one)", "then": "hold"},
    {"name": "reads", "tools": ["echo"], "then": "hold"},
]


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    with WatchedShop() as shop, Instance(folder, **SQLITE) as source:
        source.guard(shop, refund={"idempotent": True, "timeout": "5m"}, rules=RULES)
        source.serve()
        agent, reviewer, calls = source.agent, source.reviewer, SimpleNamespace()

        calls.done = agent.refund(1, "ORDER-2", key="once")
        reviewer.approve(calls.done)
        agent.outcome(calls.done)
        calls.half_approved = agent.call("send", {"two": 1})
        reviewer.approve(calls.half_approved)
        calls.read = agent.call("echo", {})
        calls.run_since = agent.call("send", {"one": 1})
        calls.waiting = agent.refund(2, "ORDER-2")
        calls.running, calls.queued = agent.refund(3), agent.refund(4)
        arrived, go = shop.stall_next("POST")
        reviewer.approve(calls.running)
        assert arrived.wait(60)
        reviewer.approve(calls.queued)  # it waits for the same order
        receipt = reviewer.get(f"/audit/calls/{calls.done['id']}/receipt").json()

        source.run("backup", "file", "--passphrase", stdin="open sesame\n")

        go.set()
        reviewer.approve(calls.run_since)
        assert [agent.outcome(c)["status"] for c in (calls.running, calls.run_since)] == ["succeeded"] * 2
        source.processes[0].stop()
        with (folder / "file").open("rb") as file:
            records = list(archive.Archive(file).records("open sesame"))
        yield SimpleNamespace(shop=shop, source=source, calls=calls, receipt=receipt, records=records)


@pytest.fixture(scope="module")
def restored(past, tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("restored")) as target:
        past.writes = len(past.shop.writes)
        target.said = target.run("restore", past.source.folder / "file", stdin="open sesame\r\n").stderr
        target.run("freeze", "--writes", "--lift")
        target.serve()
        target.agent = AgentClient(target.url, past.source.agent.bearer)
        target.reviewer = PersonClient(target.url, past.source.reviewer.bearer)
        yield target


def tables_of(records):
    tables = {}
    for record in records[1:-1]:
        if isinstance(record, dict):
            columns, rows = record["columns"], tables.setdefault(record["table"], [])
        else:
            rows.append(dict(zip(columns, record, strict=True)))
    return tables


def test_a_write_that_was_running_or_queued_is_unknown_even_if_it_is_idempotent(past, restored):
    for call in (past.calls.running, past.calls.queued):
        now = restored.agent.now(call)
        assert (now["status"], now["error"]["code"]) == ("unknown", "restored")
    assert len(past.shop.writes) == past.writes
    assert "to settle: 2" in restored.said

    later = restored.reviewer.approval(restored.agent.refund(5))
    assert f"unknown:{past.calls.queued['id']}" in [hold["name"] for hold in later["holds"]]
    settled = restored.reviewer.post(f"/approvals/{past.calls.running['id']}/settle", {"happened": True})
    assert settled.json()["status"] == "succeeded"


def test_a_held_write_loses_its_votes_and_warns_its_reviewers(past, restored):
    for call, needed in ((past.calls.run_since, 1), (past.calls.half_approved, 2)):
        approval = restored.reviewer.approval(call)
        assert (approval["status"], approval["votes"], approval["needed"]) == ("pending_approval", [], needed)
        assert "may have been approved and run" in approval["holds"][0]["message"]
    assert [hold["name"] for hold in restored.reviewer.approval(past.calls.read)["holds"]] == ["reads"]


def test_a_pending_approval_can_be_approved_and_its_receipt_holds(past, restored):
    call = past.calls.waiting
    assert restored.reviewer.approve(call).status_code == 200
    assert restored.agent.outcome(call)["status"] == "succeeded"
    assert past.shop.effects.count(("ORDER-2", {"amount": 2})) == 1

    receipt = restored.reviewer.get(f"/audit/calls/{call['id']}/receipt").json()
    assert "call.restored" in [event["kind"] for event in receipt["events"]]
    assert check_receipt(receipt, [past.receipt["key"]])


def test_the_log_goes_on_from_its_earlier_checkpoints_and_can_be_searched(past, restored):
    (restored.folder / "kept").write_text(json.dumps(past.receipt["checkpoint"]))
    restored.run("audit", "verify", "--checkpoint", "kept")
    found = restored.reviewer.get("/audit/calls", q="tool:refund_order status:succeeded").json()["items"]
    assert past.calls.done["id"] in [item["id"] for item in found]


def test_an_idempotency_key_still_finds_its_call(past, restored):
    assert restored.agent.refund(1, "ORDER-2", key="once")["id"] == past.calls.done["id"]


def test_a_database_that_is_in_use_is_not_replaced(past, restored):
    archive.write(restored.folder / "plain", past.records, None)
    refused = restored.run("restore", "plain", "--replace", check=False)
    assert (refused.returncode, "Stop every" in refused.stderr) == (1, True)


def test_a_backup_goes_back_into_sqlite_with_its_events_unchanged(past, restored, tmp_path):
    restored.run("backup", "--unencrypted", tmp_path / "again")
    with (tmp_path / "again").open("rb") as file:
        again = tables_of(list(archive.Archive(file).records(None)))
    before = tables_of(past.records)
    sealed = [event for event in before["audit_event"] if event["position"] is not None]

    assert again["audit_event"][: len(sealed)] == sealed
    assert again["accounts_secret"] == before["accounts_secret"]
    assert not {"django_session", "dispatch_claim"} & set(again)
    if restored.settings["SECONDKEY_DATABASE_URL"]:  # from SQLite to SQLite is how `restored` was made
        assert "The audit log verifies" in Instance(tmp_path, **SQLITE).run("restore", "again").stderr


def test_data_is_replaced_only_when_asked_and_only_by_a_whole_backup(past, tmp_path):
    archive.write(tmp_path / "whole", past.records, None)
    archive.write(tmp_path / "short", past.records[:-1], None)  # found out only once all of it is loaded
    target = Instance(tmp_path)
    target.run("agent", "add", "precious")
    keys = (tmp_path / "data/keys.json").read_text()

    assert "--replace" in target.run("restore", "whole", check=False).stderr
    assert "cut short or damaged" in target.run("restore", "short", "--replace", check=False).stderr
    assert "precious" in target.run("agent", "list").stdout

    target.run("restore", "whole", "--replace")
    assert json.loads((tmp_path / "data/keys.json").read_text()) == past.records[0]["keys"]
    assert [path.read_text() for path in tmp_path.glob("data/keys.json.replaced-*")] == [keys]


def test_a_backup_from_an_earlier_schema_is_restored_at_it_and_migrated(past, tmp_path):
    """Made to look as if from before allauth's apps had a `provider_id`, and as if its holds had lapsed."""
    first, *middle, last = json.loads(json.dumps(past.records))
    first["migrations"] = [[app, n] for app, n in first["migrations"] if app != "socialaccount" or n < "0004"]
    at = next(at for at, each in enumerate(middle) if "socialaccount_socialapp" in dict_values(each))
    middle[at]["columns"] = ["id", "provider", "name", "client_id", "secret", "key"]
    middle.insert(at + 1, [1, "openid_connect", "earlier", "", "", ""])
    last["counts"]["socialaccount_socialapp"] = 1
    expires = next(each for each in middle if "dispatch_call" in dict_values(each))["columns"].index(
        "expires_at"
    )
    for row in middle:
        if isinstance(row, list) and row[0] == past.calls.run_since["id"]:
            row[expires] = "2020-01-01T00:00:00+00:00"
    archive.write(tmp_path / "earlier", [first, *middle, last], None)
    target = Instance(tmp_path)

    assert "to settle: 3" in target.run("restore", "earlier").stderr

    target.run("backup", "--unencrypted", "now")
    with (tmp_path / "now").open("rb") as file:
        [app] = tables_of(list(archive.Archive(file).records(None)))["socialaccount_socialapp"]
    assert (app["name"], app["provider_id"]) == ("earlier", "")


def dict_values(record):
    return record.values() if isinstance(record, dict) else ()


@pytest.mark.no_database
def test_a_damaged_database_is_set_aside_and_a_later_releases_backup_is_refused(past, tmp_path):
    first, *rest = past.records
    archive.write(tmp_path / "whole", past.records, None)
    archive.write(tmp_path / "later", [{**first, "migrations": [["dispatch", "9999_next"]]}, *rest], None)
    target = Instance(tmp_path, **SQLITE)
    assert "no Secondkey instance" in target.run("backup", "--unencrypted", "empty", check=False).stderr
    (tmp_path / "data").mkdir()
    (tmp_path / "data/secondkey.sqlite3").write_text("what a bad disk left" * 100)

    assert "Upgrade Secondkey" in target.run("restore", "later", "--replace", check=False).stderr
    target.run("restore", "whole", "--replace")

    [kept] = tmp_path.glob("data/secondkey.sqlite3.replaced-*")
    assert kept.read_text().startswith("what a bad disk left")
