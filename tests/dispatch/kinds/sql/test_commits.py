"""A commit that is cut off is settled by asking the server, with no person."""

import signal
from contextlib import suppress

import httpx2
import psycopg
import pytest
from django.utils import timezone

from dispatch.kinds.sql import commits
from dispatch.kinds.sql.connections import Connection
from dispatch.models import Call
from tests.support.deployment import Deployment
from tests.support.postgres import database_settings
from tests.support.proxy import Proxy
from tests.support.sql import Database, catalog

ADD = "UPDATE orders SET total = total + 1 WHERE id = 2"
TOTAL = "SELECT total FROM orders WHERE id = 2"


def at_the_commit(monkeypatch, fault):
    """`fault(connection, commit)` stands in for the write's own commit, which follows the witness's."""
    commit, seen = Connection.commit, []

    def faulty(connection):
        seen.append(connection)
        return fault(connection, commit) if len(seen) == 2 else commit(connection)

    monkeypatch.setattr(Connection, "commit", faulty)


def ending(shop, call):
    call = shop.cast.approved(call)
    return call["status"], call["error"] and call["error"]["code"], shop.value(TOTAL)


@pytest.mark.no_database
@pytest.mark.parametrize("is_sent", [True, False])
@pytest.mark.parametrize("loss", ["backend", "server"])
def test_a_connection_or_a_server_that_dies_at_the_commit(shop, postgres, monkeypatch, loss, is_sent):
    def fault(connection, commit):
        if is_sent:
            commit(connection)
        if loss == "backend":
            shop.value(f"SELECT pg_terminate_backend({connection.info.backend_pid}, 60000)")
        else:
            postgres.kill()
            postgres.start()
            for _ in range(5):  # one of these would be given its id, if the crash had lost that
                shop.value("SELECT pg_current_xact_id()")
        connection.execute("COMMIT")

    call = shop.held(ADD)
    at_the_commit(monkeypatch, fault)

    assert ending(shop, call) == (("succeeded", None, 21) if is_sent else ("failed", "rolled_back", 20))


@pytest.mark.no_database
def test_a_silent_network_is_given_up_on_and_the_server_ends_the_transaction(shop, postgres, monkeypatch):
    def fault(connection, commit):
        proxy.go_silent()
        proxy.forward_new_connections()
        commit(connection)

    monkeypatch.setattr("dispatch.kinds.sql.connections.GRACE_SECONDS", 0)
    shop.guard(tool={"timeout": 2})
    with Proxy(postgres.port) as proxy:
        shop.connect_by(shop.url.replace(str(postgres.port), str(proxy.port), 1))
        call = shop.held(ADD)
        at_the_commit(monkeypatch, fault)

        assert ending(shop, call) == ("failed", "rolled_back", 20)


@pytest.mark.no_database
def test_a_server_with_another_history_is_not_believed(shop, monkeypatch):
    def fault(connection, commit):
        commit(connection)
        raise psycopg.OperationalError("lost")

    call, handle_of = shop.held(ADD), commits.handle_of
    monkeypatch.setattr(commits, "handle_of", lambda *given: handle_of(*given) | {"history": "1/00000001"})
    at_the_commit(monkeypatch, fault)

    assert shop.approve(call)["status"] == "unknown"


def test_a_worker_that_has_lost_its_lease_cannot_commit(shop, monkeypatch):
    call, handle_of, seen = shop.held(ADD), commits.handle_of, []

    def overtaken(*given):
        if not seen:
            seen.append(Call.objects.filter(id=call["id"]).update(lease="", due_at=timezone.now()))
        return handle_of(*given)

    monkeypatch.setattr(commits, "handle_of", overtaken)

    assert ending(shop, call) == ("succeeded", None, 21)
    assert Call.objects.get(id=call["id"]).attempts == 2


def test_a_kill_at_each_step_of_a_commit_leaves_nothing_unknown(postgres, tmp_path):
    steps = [
        (("before", "dispatch.calls.execution:_attempt", 1), "succeeded"),
        (("after", "dispatch.kinds.sql.commits:handle_of", 1), "succeeded"),
        (("after", "dispatch.calls.sessions:_record_commit", 1), "failed"),
        (("after", "dispatch.calls.execution:_attempt", 1), "succeeded"),
    ]
    shop, trigger, ends = Database(postgres), tmp_path / "trigger", []
    traps = [["tests.faults.hooks:set_trap", *step, str(trigger)] for step, _ in steps]
    trigger.touch()
    with Deployment(tmp_path, **database_settings()) as deployment:
        deployment.guard(catalog("SHOP_TOKEN"), shop.url)
        (web,) = deployment.webs
        for trap in traps:
            web.start(first=trap)
            before, call = shop.value(TOTAL), web.agent.call("change", {"sql": ADD})
            with suppress(httpx2.TransportError):
                web.reviewer.approve(call)
            assert web.process.wait(60) == -signal.SIGKILL
            web.start(first=["tests.faults.hooks:start_later"])
            ends.append((web.agent.outcome(call)["status"], shop.value(TOTAL) - before))
            web.kill()

    assert ends == [(status, int(status == "succeeded")) for _, status in steps]
