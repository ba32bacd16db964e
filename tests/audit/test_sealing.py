import json
import threading

import pytest
import rfc8785
from django.db import connection, transaction
from pymerkle import InmemoryTree

from accounts.events import USER_ADDED
from audit import upkeep
from audit.events import Kind
from audit.log import record
from audit.models import Event
from audit.proof import formats, sealing
from audit.proof.verify import verify
from audit.signals import checkpoint_signed
from tests.audit.intruder import audit
from tests.audit.stories import add_call, found, hashed, search, settle, write
from tests.support.statements import statements
from tests.support.waiting import at_once


def test_an_event_is_one_insert_and_needs_a_transaction(tenant):
    with transaction.atomic(), statements("MainThread") as seen:
        record(USER_ADDED, tenant, "cli", {"user": "rita"})
    assert [each.split()[0] for each in seen] == ["INSERT"]
    with pytest.raises(RuntimeError):
        record(USER_ADDED, tenant, "cli", {"user": "rita"})


def test_an_event_that_commits_after_a_later_one_is_not_lost(tenant):
    written, go = threading.Event(), threading.Event()

    def slow_writer():
        with transaction.atomic():
            record(USER_ADDED, tenant, "cli", {"user": "slow"})
            written.set()
            go.wait(60)
        connection.close()

    thread = threading.Thread(target=slow_writer)
    thread.start()
    assert written.wait(60)
    if connection.vendor == "sqlite":  # its one writer commits in order
        go.set()
    write(tenant, Kind.USER_ADDED, {"user": "quick"})
    settle(tenant)
    go.set()
    thread.join()
    assert {item["payload"]["user"] for item in search(tenant, "", "events")} == {"slow", "quick"}
    assert verify(tenant).findings == []


def test_many_writers_sealers_and_verifiers_at_once_make_one_log(tenant, monkeypatch):
    monkeypatch.setattr(sealing, "BATCH", 5)

    def work(_):
        for _ in range(4):
            add_call(tenant)
            upkeep.tick()
        return verify(tenant).findings

    assert at_once(5, work) == [[]] * 5
    assert len(found(tenant, "status:succeeded")) == 20
    assert sorted(Event.objects.filter(tenant=tenant).values_list("position", flat=True)) == list(range(60))


def test_a_checkpoint_is_announced_in_the_transaction_that_stores_it(tenant):
    heard, failing = [], [True]

    def listen(checkpoint, **details):
        if details["tenant"] == tenant:
            if failing:
                raise OSError("the outbox is full")
            heard.append(checkpoint)

    checkpoint_signed.connect(listen)
    try:
        add_call(tenant)
        upkeep.tick()
        assert sealing.latest_checkpoint(tenant) is None
        failing.clear()
        settle(tenant)
    finally:
        checkpoint_signed.disconnect(listen)
    assert heard == [sealing.latest_checkpoint(tenant)]
    formats.check_signature(heard[0], formats.CHECKPOINT, sealing.public_keys())


def test_another_implementation_gets_the_signed_root_from_the_exported_log(tenant):
    """By docs/reference/evidence.md alone."""
    for number in range(7):
        add_call(tenant, approver="rita", arguments={"n": 10.0 ** (number * 4), "text": "é\u2028\n"})
        settle(tenant)
    checkpoint, *events = (
        json.loads(line, parse_int=float) for line in audit(tenant, "export", "--log").stdout.splitlines()
    )
    tree = InmemoryTree(algorithm="sha256")
    for event in events:
        assert hashed(event["payload"], event["salt"]) == event["payload_hash"]
        leaf = {name: event[name] for name in ("kind", "at", "actor", "call", "payload_hash")}
        tree.append_entry(rfc8785.dumps({**leaf, "tenant": tenant}))
    assert (len(events), tree.get_root().hex()) == (43, checkpoint["root"])
