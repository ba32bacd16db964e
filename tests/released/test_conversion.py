"""What 0.1 stored in plain is encrypted by the upgrade, whole, however often that is interrupted."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest

from secondkey.operations.conversion import COLUMNS
from tests.released.as_stored import NAME, RELEASE
from tests.released.test_released import check, facts_of
from tests.support.needs import ROOT
from tests.support.processes import Instance
from tests.support.stored import copy_of
from tests.support.waiting import eventually

# From the samples' arguments, results, run and index, and from `fill`.
PLAIN = (b'"cents":200', b'"content":"', b"ticket", b"args.cents=", NAME.encode())
TABLE_FILES = """
    SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')
"""


def as_stored(instance, *arguments):
    command = [sys.executable, "-m", "tests.released.as_stored", *arguments]
    env = os.environ | instance.settings
    return subprocess.run(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)


def plain_in(instance):
    copy = copy_of(instance.settings["SECONDKEY_DATABASE_URL"], instance.folder / "data")
    if instance.settings["SECONDKEY_DATABASE_URL"]:  # a dump leaves out dead rows, which the files keep
        run_sql(instance, "CHECKPOINT")
        copy += b"".join(content for (content,) in run_sql(instance, TABLE_FILES))
    return [text for text in PLAIN if text in copy]


def run_sql(instance, statement):
    if url := instance.settings["SECONDKEY_DATABASE_URL"]:
        database = psycopg.connect(url, autocommit=True)
    else:
        database = sqlite3.connect(instance.folder / "data/secondkey.sqlite3", isolation_level=None)
    with closing(database):
        cursor = database.execute(statement)
        return cursor.description and cursor.fetchall()


def assert_append_only(instance):
    for statement in ("UPDATE audit_event SET payload = 'x'", "DELETE FROM audit_event"):
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="append-only"):
            run_sql(instance, statement)


def assert_shuts_out_its_first_release(instance):
    """0.1 looks up each mark's purpose among its own before it does anything, and stops at any other."""
    purposes = {purpose for (purpose,) in run_sql(instance, "SELECT purpose FROM secondkey_keymark")}
    assert purposes - {"hashing", "encryption", "signing", "session"} == {"needs later release"}


@pytest.fixture
def old(tmp_path):
    with Instance(tmp_path) as instance:
        assert as_stored(instance, "fill").returncode == 0
        yield instance


def test_a_conversion_that_is_killed_in_each_step_goes_on_and_loses_nothing(old):
    assert len(plain_in(old)) == 4  # a backup has no index
    for step in ("columns", "events", "search"):
        assert as_stored(old, "killed", step).returncode == -signal.SIGKILL
        assert_append_only(old)
        if step == "events":
            assert run_sql(old, "SELECT count(*) FROM audit_event WHERE salt = ''") == [(6,)]

    finishing = old.run("audit", "search", "args.cents>150 run:tick*", "--json")
    assert ("Indexing" in finishing.stderr, "Encrypting events" in finishing.stderr) == (True, False)
    assert facts_of("0.1")["pending"] in finishing.stdout
    assert facts_of("0.1")["done"] not in finishing.stdout
    assert plain_in(old) == []
    assert_append_only(old)
    every = {f"{name}.{column}" for name, columns in COLUMNS.items() for column in columns}
    assert every - set(as_stored(old, "planted").stdout.split()) == {
        "dispatch.Call.tool",  # `check` reads these two
        "dispatch.Call.traceparent",
    }
    assert "Encrypting" not in old.run("agent", "list").stderr
    check(old, "0.1")


@pytest.mark.no_database
def test_no_plain_copy_is_left_in_a_data_folder_and_its_files_are_private(tmp_path):
    shutil.copytree(RELEASE / "data", tmp_path / "data")
    (tmp_path / "data/secondkey.sqlite3").chmod(0o644)
    with Instance(tmp_path, SECONDKEY_DATABASE_URL="") as instance:
        # Free pages that still hold the text, as a database that was once opened by another program may have.
        with closing(sqlite3.connect(tmp_path / "data/secondkey.sqlite3")) as database:
            database.executescript(
                f"""PRAGMA secure_delete = OFF; CREATE TABLE gone (text);
                INSERT INTO gone VALUES (replace(hex(zeroblob(20000)), '00', '{NAME}')); DROP TABLE gone;
                INSERT INTO django_session VALUES ('cookie', '{NAME}', '2999-01-01')"""
            )
        assert plain_in(instance) == list(PLAIN)
        instance.serve()
        assert plain_in(instance) == []
        assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("data/secondkey.sqlite3*")} == {0o600}


def test_a_restored_backup_is_converted(tmp_path):
    with Instance(tmp_path) as instance:
        instance.run("restore", RELEASE / "backup.skb", stdin="throwaway")
        assert plain_in(instance) == []
        assert run_sql(instance, "SELECT step FROM secondkey_conversion") == []
        assert_append_only(instance)
        assert_shuts_out_its_first_release(instance)


@pytest.mark.parametrize("statement", ["SELECT 1", "SELECT pg_current_xact_id()"])
def test_an_open_transaction_keeps_no_plain_rows_through_the_upgrade(old, statement):
    url = old.settings["SECONDKEY_DATABASE_URL"]
    if not url:
        pytest.skip("VACUUM's horizon is PostgreSQL's.")
    with psycopg.connect(url) as other:
        other.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        other.execute(statement)
        ending = threading.Timer(12, other.rollback)
        ending.start()
        old.run("audit", "verify")
        ending.join()
    assert plain_in(old) == []


def test_the_upgrade_does_not_wait_for_a_vacuum(old):
    if not (url := old.settings["SECONDKEY_DATABASE_URL"]):
        pytest.skip("VACUUM's horizon is PostgreSQL's.")
    run_sql(old, "CREATE TABLE large AS SELECT generate_series(1, 1000000)")
    slowly = "-c vacuum_cost_delay=100 -c vacuum_cost_limit=1"
    with psycopg.connect(url, autocommit=True, options=slowly) as other, ThreadPoolExecutor() as pool:
        vacuum = pool.submit(other.execute, "VACUUM large")
        try:
            eventually(
                lambda: run_sql(
                    old, "SELECT pid FROM pg_stat_progress_vacuum WHERE relid = 'large'::regclass"
                )
            )
            old.run("audit", "verify")
            assert not vacuum.done()
        finally:
            other.cancel()
    assert plain_in(old) == []


def test_a_backup_made_in_the_middle_restores_whole(old, tmp_path):
    assert "yet to be upgraded" in old.run("backup", "--unencrypted", tmp_path / "half.skb").stderr
    assert as_stored(old, "killed", "events").returncode == -signal.SIGKILL
    assert_shuts_out_its_first_release(old)
    old.run("backup", "--unencrypted", tmp_path / "half.skb")
    with Instance(tmp_path / "new") as new:
        assert "The audit log verifies" in new.run("restore", tmp_path / "half.skb").stderr
        assert plain_in(new) == []
        assert_shuts_out_its_first_release(new)


def test_an_event_edited_before_the_upgrade_is_still_found_after_it(old):
    on_table = " ON audit_event" if old.settings["SECONDKEY_DATABASE_URL"] else ""
    run_sql(old, f"DROP TRIGGER audit_no_update{on_table}")
    run_sql(old, "UPDATE audit_event SET payload = payload || ' ' WHERE position = 3")
    assert "position 3 was edited" in old.run("audit", "verify", check=False).stderr
    assert_append_only(old)


def test_the_upgrade_is_refused_while_the_earlier_release_runs(old):
    old.settings["SECONDKEY_LEASE_SECONDS"], stopped = "3", threading.Event()
    run_sql(old, f"INSERT INTO secondkey_keyholder VALUES ('process 1', '{json.dumps({})}', '2020-01-01')")

    def report():
        while not stopped.wait(0.2):
            run_sql(old, f"UPDATE secondkey_keyholder SET seen_at = '{datetime.now(UTC)}'")

    running = threading.Thread(target=report)
    running.start()
    try:
        assert "still using: process 1" in old.run("agent", "list", check=False).stderr
    finally:
        stopped.set()
        running.join()
    assert plain_in(old)
    assert "helper" in old.run("agent", "list").stdout


def test_a_rotation_rewrites_no_event_and_the_old_key_then_opens_no_data_key(old):
    old.settings["SECONDKEY_LEASE_SECONDS"] = "1"
    old.run("audit", "verify")
    stored = "SELECT id, payload FROM audit_event ORDER BY id"
    before, wrapped = run_sql(old, stored), run_sql(old, "SELECT wrapped, wrapped_by FROM audit_datakey")

    old.run("keys", "rotate", "encryption")

    *after, (_, newest) = run_sql(old, stored)
    assert after == before
    assert newest[:8] not in {payload[:8] for _, payload in before}
    again = run_sql(old, "SELECT wrapped, wrapped_by FROM audit_datakey")
    assert not {part for row in wrapped for part in row} & {part for row in again for part in row}
    assert facts_of("0.1")["pending"] in old.run("audit", "search", "ticket", "--json").stdout
    del old.settings["SECONDKEY_LEASE_SECONDS"]
    check(old, "0.1")
