"""PostgreSQL behind a proxy that stops forwarding and closes nothing, as in a failover."""

from contextlib import closing
from functools import partial

import psycopg
import pytest

from secondkey import postgresql
from tests.support.clients import http
from tests.support.needs import lacking
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres, new_database, postgres_programs
from tests.support.processes import Instance
from tests.support.proxy import Proxy
from tests.support.waiting import at_once, eventually

pytestmark = pytest.mark.no_database


@pytest.fixture(scope="module")
def postgres():
    if not postgres_programs():
        lacking("PostgreSQL's server programs")
    with Postgres() as server:
        yield server


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as running:
        running.url = new_database(postgres.url).replace(f":{postgres.port}/", f":{running.port}/")
        yield running


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgresql, "SILENT_SECONDS", 0.2)


def connect(url):
    return closing(postgresql.Connection.connect(url, autocommit=True))


def test_a_silent_database_gives_503_and_one_log_line_and_needs_no_restart(proxy, shop, tmp_path):
    with Instance(tmp_path, SECONDKEY_DATABASE_URL=proxy.url) as instance:
        instance.guard(shop)
        server, agent = instance.serve(), instance.agent
        held = agent.refund(1)

        proxy.go_silent()
        assert http().get(f"{instance.url}/healthz").json()["database"] is False
        page = partial(http().get, f"{instance.url}/approvals/", headers={"Cookie": "sessionid=" + "a" * 32})
        refused = at_once(30, lambda number: agent.post("/calls", {"tool": "echo"}) if number else page())
        assert {response.status_code for response in refused} == {503}

        proxy.forward_new_connections()
        eventually(lambda: http().get(f"{instance.url}/healthz").status_code == 200, 60)
        assert instance.reviewer.approve(held).status_code == 200
        assert (agent.outcome(held)["status"], len(shop.effects)) == ("succeeded", 1)
        assert server.output.count(" WARNING ") + server.output.count(" ERROR ") == 1, server.output


def test_a_slow_statement_is_not_taken_for_silence(proxy, impatient):
    with connect(proxy.url) as connection:
        assert connection.execute("SELECT 7, pg_sleep(1)").fetchone()[0] == 7


def test_the_locks_of_a_silent_connection_are_freed(proxy, impatient):
    with connect(proxy.url) as lost:
        lost.execute("SELECT pg_advisory_lock(1)")
        proxy.go_silent()
        proxy.forward_new_connections()
        with pytest.raises(psycopg.OperationalError, match="stopped answering"):
            lost.execute("SELECT 1")

    with connect(proxy.url) as fresh:
        eventually(lambda: fresh.execute("SELECT pg_try_advisory_lock(1)").fetchone()[0])


def test_a_write_refused_for_lack_of_room_is_remembered(proxy, monkeypatch):
    monkeypatch.setattr(postgresql, "_full_until", 0.0)
    with connect(proxy.url) as connection, pytest.raises(psycopg.errors.DiskFull):
        connection.execute("DO $$ BEGIN RAISE disk_full; END $$")

    assert postgresql.is_disk_full()


def test_a_pooler_in_session_mode_serves_and_one_in_transaction_mode_is_refused(postgres, shop, tmp_path):
    database = new_database(postgres.url).removeprefix(postgres.url)
    with pgbouncer(postgres) as url, Instance(tmp_path, SECONDKEY_DATABASE_URL=url + database) as instance:
        instance.guard(shop)
        instance.serve()
        held = instance.agent.refund(1)
        instance.reviewer.approve(held)
        assert instance.agent.outcome(held)["status"] == "succeeded"

    with pgbouncer(postgres, pool_mode="transaction") as url:
        refused = Instance(tmp_path, SECONDKEY_DATABASE_URL=url + database).run("agent", "list", check=False)
        assert (refused.returncode, "pool_mode = session" in refused.stderr) == (1, True)


def test_a_full_pooler_does_not_cut_off_a_slow_statement_and_is_named_to_a_newcomer(postgres, impatient):
    with pgbouncer(postgres, default_pool_size=1) as url, connect(f"{url}/postgres") as connection:
        assert connection.execute("SELECT 7, pg_sleep(1)").fetchone()[0] == 7
        with pytest.raises(psycopg.OperationalError, match="pooler"):
            connect(f"{url}/postgres")


def test_a_backend_that_the_pooler_has_handed_on_is_not_ended(postgres):
    with pgbouncer(postgres, default_pool_size=1) as url:
        with connect(f"{url}/postgres") as lost:
            pid = lost.execute("SELECT pg_backend_pid()").fetchone()
            lost._abandon()
        with connect(f"{url}/postgres") as fresh:
            assert fresh.execute("SELECT pg_backend_pid()").fetchone() == pid
