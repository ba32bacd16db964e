"""Each test edits the database directly, and `secondkey audit verify` must say what was done."""

import json
import secrets

import pytest
import rfc8785
from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.test import override_settings
from hypothesis import given
from hypothesis import strategies as st

from audit import rows
from audit.events import Kind
from audit.log import Serialized, _canonical
from audit.models import CallRecord, Event
from audit.proof import formats
from tests.audit.intruder import COLUMNS, audit, copy_of, edited, saved, sql, tamper
from tests.audit.stories import add_call, found, settle, write
from tests.support.cast import new_tenant

EVENT = "UPDATE audit_event SET {} WHERE MINE AND position = {}"
RECORD = "UPDATE audit_callrecord SET {} WHERE MINE AND position = 11"
WIPE = (
    "DELETE FROM audit_event WHERE MINE; DELETE FROM audit_node WHERE MINE; DELETE FROM audit_head WHERE MINE"
)


@pytest.fixture
def log(tenant):
    """Three approved calls, at positions 0 to 17, and then a sign-in."""
    for _ in range(3):
        add_call(tenant, approver="rita")
    write(tenant, Kind.USER_SIGNED_IN, {"user": "rita"})
    settle(tenant)
    return tenant


def complaint(tenant, *options):
    result = audit(tenant, "verify", *options)
    assert result.exit_code == 1, result.output
    return result.stderr


def id_at(tenant, position):
    return Event.objects.get(tenant=tenant, position=position).id


def text_key():
    return "rowid" if connection.vendor == "sqlite" else "key"


def test_an_untouched_log_verifies(log):
    result = audit(log, "verify")
    assert result.exit_code == 0
    assert "Verified 19 events and the records of 3 calls" in result.stdout


def test_an_empty_log_verifies(tenant):
    assert "Verified 0 events" in audit(tenant, "verify").stdout


@pytest.mark.parametrize(
    "statement",
    [
        EVENT.format("actor = 'user:omar'", 2),
        EVENT.format("payload = '{}'", 2),
        EVENT.format("position = 99", 2),
        EVENT.format("position = NULL", 2),
        EVENT.format("payload = '', salt = ''", 2),
        EVENT.format("payload = '{}', erased_by = 18", 2),
        "DELETE FROM audit_event WHERE MINE",
        "wholesale",
    ],
)
def test_the_database_refuses_to_change_an_event(log, statement):
    if statement == "wholesale":
        replace = f"REPLACE INTO audit_event (id, {COLUMNS}) SELECT id, {COLUMNS} FROM audit_event WHERE MINE"
        statement = replace if connection.vendor == "sqlite" else "TRUNCATE audit_event"
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        sql(statement.replace("MINE", f"tenant = '{log}'"))


@pytest.mark.parametrize(
    "change",
    [
        "payload = substr(payload, 1, 40) || 'AAAAAAAA' || substr(payload, 49)",
        "payload = '00000000' || substr(payload, 9)",
        "payload = (SELECT payload FROM audit_event WHERE MINE AND position = 2)",
        "payload = payload || ' '",
        "salt = '00'",
        "actor = 'user:omar'",
        "kind = 'call.joined'",
        "at = '2020-01-01 00:00:00'",
        "call_id = 'call_other'",
        "mac = ''",
        "erased_by = 18",
        f"payload = '{{}}', salt = '{'0' * 32}', payload_hash = '{formats.salted_hash('0' * 32, b'{}')}'",
    ],
    ids=lambda change: change[:20],
)
def test_the_first_edited_event_is_named(log, change):
    first = id_at(log, 8)
    tamper(log, f"{EVENT.format(change, 14)}; {EVENT.format(change, 8)}")
    said = complaint(log)
    assert f"Event {first} " in said
    assert "at position 8 was edited" in said
    assert "position 14" not in said


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("DELETE FROM audit_event WHERE MINE AND position = 0", "position 0 was removed"),
        ("DELETE FROM audit_event WHERE MINE AND position IN (8, 12)", "position 8 was removed"),
        ("DELETE FROM audit_event WHERE MINE AND position > 16", "position 17 was removed"),
        (EVENT.format("tenant = 'elsewhere'", 8), "position 8 was removed"),
        (EVENT.format("position = NULL", 8), "position 8 was removed"),
        (
            "DELETE FROM audit_event WHERE MINE AND position = 8;"
            "UPDATE audit_event SET position = position - 1 WHERE MINE AND position > 8",
            "moved from position 9 to 8",
        ),
        (
            "UPDATE audit_event SET position = 17 - position WHERE MINE AND position IN (8, 9)",
            "from position 9 to 8",
        ),
        (copy_of(8), "inserted at position 8"),
        (copy_of(8, new_position=19), "inserted at position 19"),
        (copy_of(8, new_position="NULL", new_actor="'user:omar'"), "was inserted"),
        (
            "UPDATE audit_event SET position = position + 1 WHERE MINE AND position > 8;"
            + copy_of(8, new_position=9, new_actor="'user:omar'"),
            "at position 9 was edited, or put in place",
        ),
        (EVENT.format("payload = '', salt = ''", 8), "position 8 lost its payload"),
        (EVENT.format("payload = '', salt = '', erased_by = 18", 8), "position 8 lost its payload"),
        ("UPDATE audit_node SET hash = '00' WHERE MINE", "disagrees with the events at positions 0 to 15"),
        ("DELETE FROM audit_node WHERE MINE", "disagrees with the events at positions 0 to 15"),
        (
            "UPDATE audit_head SET checkpoint = replace(checkpoint, ': 19', ': 17') WHERE MINE",
            "has changed since",
        ),
        ("UPDATE audit_head SET frontier = '' WHERE MINE", "not the one that the latest checkpoint signed"),
        ("DELETE FROM audit_head WHERE MINE", "no checkpoint"),
        (RECORD.format("status = 'denied'"), "disagrees with its events about `status`"),
        (RECORD.format("approvers = '[\"omar\"]'"), "about `approvers`"),
        (RECORD.format("contents = '{}', mac = ''"), "about `arguments`"),
        (RECORD.format("brief = contents"), "about `tool`"),
        (RECORD.format("at = '2020-01-01 00:00:00'"), "about `at`"),
        (RECORD.format("tenant = 'elsewhere'"), "about `tenant`"),
        (RECORD.format("position = 999"), "counts events that the log does not have"),
        ("DELETE FROM audit_callrecord WHERE MINE AND position = 11", "has no record"),
        ("DELETE FROM audit_eventrecord WHERE MINE", "about the event at position 18"),
    ],
    ids=lambda text: text[-28:],
)
def test_each_other_change_is_found(log, statements, expected):
    tamper(log, statements)
    assert expected in complaint(log)


def test_a_change_of_one_microsecond_is_found(log):
    event = Event.objects.get(tenant=log, position=3)
    tamper(log, EVENT.format(f"at = '{event.at:%Y-%m-%d %H:%M:%S}.{event.at.microsecond + 1:06d}'", 3))
    assert "position 3 was edited" in complaint(log)


def test_an_edit_that_was_put_back_after_spoiling_a_record_is_found(log):
    tamper(log, EVENT.format("payload = " + edited(log, 0, '"ada"', '"zzz"'), 0))
    audit(log, "reindex")
    tamper(log, EVENT.format("payload = " + edited(log, 0, '"zzz"', '"ada"'), 0))
    assert "disagrees with its events about `principal`" in complaint(log)


def test_an_invented_record_is_found(log):
    record = CallRecord.objects.filter(tenant=log).first()
    record.key, record.id = record.key + 999, f"call_invented_{log}"
    record.save(force_insert=True)
    assert f"{record.id} has no events" in complaint(log)


def test_a_call_hidden_from_the_text_index_is_found_and_reindexing_mends_it(log):
    record, before = CallRecord.objects.get(tenant=log, position=11), found(log, "approver:rita")
    tamper(log, f"DELETE FROM audit_text WHERE {text_key()} = {record.key}")
    tamper(log, "DELETE FROM audit_callrecord WHERE MINE AND position = 17")
    assert f"The text index disagrees with the events of call {record.id}" in complaint(log)
    assert audit(log, "reindex").exit_code == audit(log, "verify").exit_code == 0
    assert found(log, "approver:rita") == before


def test_a_call_that_spans_batches_is_checked_whole(log, monkeypatch):
    monkeypatch.setattr(rows.sealed, "__defaults__", (4,))
    assert audit(log, "verify").exit_code == 0
    tamper(log, copy_of(3))
    assert "inserted at position 3" in complaint(log)


def test_an_event_replayed_before_sealing_is_not_sealed_twice(log):
    with transaction.atomic():
        write(log, Kind.USER_ADDED, {"user": "omar"})
        tamper(log, copy_of(None))
    settle(log)
    assert "was inserted" in complaint(log)
    assert Event.objects.filter(tenant=log, kind=Kind.USER_ADDED, position__gte=0).count() == 1


def test_a_forged_vote_is_never_signed_or_shown_and_sealing_goes_on(log):
    tamper(log, copy_of(2, new_position="NULL", new_payload=edited(log, 2, "rita", "omar")))
    later = add_call(log)
    assert found(log, "voter:omar") == []
    assert found(log, "-approver:*") == [later]


def test_a_damaged_tree_is_never_signed_over(log):
    tamper(log, f"UPDATE audit_head SET frontier = '{' '.join(['ab' * 32] * 3)}' WHERE MINE")
    add_call(log)
    result = audit(log, "search")
    assert "not being sealed" in result.stderr
    assert Event.objects.filter(tenant=log, position=None).count() == 3


@pytest.fixture
def kept(log, tmp_path):
    return saved(tmp_path / "kept.json", json.loads(audit(log, "checkpoint").stdout))


def test_a_log_that_has_only_grown_agrees_with_its_kept_checkpoints(log, kept):
    add_call(log)
    later = json.loads(audit(log, "checkpoint").stdout)
    kept.write_text(f"{kept.read_text()}\n{json.dumps({'type': 'checkpoint', 'data': later})}\n")
    add_call(log)
    assert "has only grown" in audit(log, "verify", "--checkpoint", kept).stdout


def test_a_log_rolled_back_is_found_only_against_a_kept_checkpoint(log, tmp_path):
    [(checkpoint, frontier)] = sql("SELECT checkpoint, frontier FROM audit_head WHERE tenant = %s", log)
    add_call(log)
    kept = saved(tmp_path / "kept.json", json.loads(audit(log, "checkpoint").stdout))
    tamper(
        log,
        "DELETE FROM audit_event WHERE MINE AND position > 18;"
        "DELETE FROM audit_callrecord WHERE MINE AND position > 18;"
        f"UPDATE audit_head SET checkpoint = '{checkpoint}', frontier = '{frontier}' WHERE MINE",
    )
    assert audit(log, "verify").exit_code == 0
    assert "cut short: it has 19 events" in complaint(log, "--checkpoint", kept)


def test_a_log_rebuilt_with_the_real_keys_is_found_only_against_a_kept_checkpoint(log, kept):
    tamper(log, WIPE)
    assert audit(log, "reindex").exit_code == 0
    for _ in range(4):
        add_call(log, approver="omar")
    assert audit(log, "verify").exit_code == 0
    assert "was rebuilt" in complaint(log, "--checkpoint", kept)


def test_a_kept_checkpoint_must_be_whole_and_of_this_tenant(log, kept):
    assert "of the tenant" in complaint(new_tenant(), "--checkpoint", kept)
    assert "another key" in complaint(log, "--checkpoint", kept, "--key", "ab" * 32)
    saved(kept, {**json.loads(kept.read_text()), "size": 3})
    assert "has changed since it was signed" in complaint(log, "--checkpoint", kept)
    kept.write_text("\n")
    assert "kept.json is empty" in complaint(log, "--checkpoint", kept)
    kept.write_text("{")
    assert "not valid JSON" in complaint(log, "--checkpoint", kept)


def test_a_retired_key_still_vouches_for_its_checkpoints(log, kept):
    old = audit(log, "key").stdout
    with override_settings(SIGNING_KEYS=[secrets.token_bytes(32), *settings.SIGNING_KEYS]):
        add_call(log)
        assert audit(log, "verify", "--checkpoint", kept).exit_code == 0
        new = audit(log, "key").stdout
        assert json.loads(audit(log, "checkpoint").stdout)["key"] == new.strip() != old.strip()
        assert audit(log, "key", "--all").stdout == new + old


def test_a_copy_of_the_events_under_new_ids_verifies_once_it_is_reindexed(log, kept):
    copy = (
        f"INSERT INTO audit_event ({COLUMNS}) SELECT {COLUMNS} FROM audit_event WHERE MINE ORDER BY id DESC"
    )
    last = id_at(log, 18)
    tamper(log, f"{copy}; DELETE FROM audit_event WHERE MINE AND id <= {last}")
    assert audit(log, "reindex").exit_code == audit(log, "verify", "--checkpoint", kept).exit_code == 0
    assert len(found(log, "approver:rita")) == 3


@given(st.dictionaries(st.text(), st.none() | st.text() | st.floats(allow_nan=False, allow_infinity=False)))
def test_a_member_that_was_serialized_ahead_gives_the_same_bytes(members):
    payload = {**members, "arguments": members}
    assert _canonical(payload | {"arguments": Serialized(members)}) == rfc8785.dumps(payload)
