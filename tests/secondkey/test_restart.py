"""The embedded server as a real process: started, killed and stopped."""

import contextlib
import http.client
import signal

import pytest

from tests.support.clients import AgentClient
from tests.support.clients import http as http_client
from tests.support.processes import Instance


@pytest.fixture
def instance(tmp_path):
    with Instance(tmp_path, SECONDKEY_LEASE_SECONDS="3") as made:
        yield made


def test_kill_9_loses_no_pending_approval_and_repeats_no_write(instance, shop):
    instance.guard(shop)
    server, agent = instance.serve(), instance.agent
    pending, started = agent.refund(1), agent.refund(2, "ORDER-2")
    arrived, _ = shop.stall_next("POST", after_effect=True)
    instance.reviewer.approve(started)
    assert arrived.wait(60)

    server.kill()
    server = instance.serve()

    assert agent.now(pending) == pending
    instance.reviewer.approve(pending)
    assert [agent.outcome(call)["status"] for call in (pending, started)] == ["succeeded", "unknown"]
    assert shop.effects == [("ORDER-2", {"amount": 2}), ("ORDER-1", {"amount": 1})]

    # SIGTERM answers the long polls at once, and lets the write that has started finish.
    held, finishing = agent.refund(3), agent.refund(4)
    arrived, go = shop.stall_next("POST")
    instance.reviewer.approve(finishing)
    assert arrived.wait(60)
    polling = http.client.HTTPConnection("127.0.0.1", instance.port, timeout=60)
    polling.request(
        "GET", f"/api/v1/calls/{held['id']}?wait=300", headers={"Authorization": f"Bearer {agent.bearer}"}
    )
    agent.now(held)  # by now the poll has been read
    server.popen.send_signal(signal.SIGTERM)
    with contextlib.closing(polling):
        assert polling.getresponse().status == 202
    go.set()
    server.popen.wait(60)

    instance.serve()
    assert [agent.now(call)["status"] for call in (held, finishing)] == ["pending_approval", "succeeded"]


@pytest.mark.no_database
def test_ctrl_c_finishes_the_calls_that_have_started_and_starts_no_other(instance, shop):
    instance.guard(shop)
    instance.settings |= {"SECONDKEY_LOG_FORMAT": "json", "SECONDKEY_LOG_LEVEL": "INFO"}
    server, agent = instance.serve(), instance.agent
    slow_arrived, end_slow = shop.stall_next("POST")
    agent.call("send", wait=0)
    assert slow_arrived.wait(60)
    first_arrived, end_first = shop.stall_next("POST")
    agent.turn([("send", '{"n": 1}'), ("send", '{"n": 2}')], wait=0)
    assert first_arrived.wait(60)

    server.popen.send_signal(signal.SIGINT)
    server.says("is finishing the calls")
    end_first.set()
    server.says(r'"status": ?"succeeded"')
    end_slow.set()

    assert (server.popen.wait(60), len(shop.writes)) == (0, 2)
    assert server.says(r'(?s)("status": ?"succeeded".*){2}')


@pytest.mark.no_database
def test_a_newcomer_starts_from_init_and_gets_a_link_that_makes_the_admin(instance):
    instance.run("init")
    key = instance.run("agent", "add", "mine", "--role", "support").stdout.strip()

    server = instance.serve("--config", "secondkey.yaml")

    assert server.says(rf"{instance.url}/accounts/link/\S+")
    assert (
        AgentClient(instance.url, key).call("get_ticket", {"number": 1}, on_behalf_of=None)["status"]
        == "succeeded"
    )
    assert http_client().get(f"{instance.url}/healthz").status_code == 200
    other = Instance(instance.folder / "other", SECONDKEY_DATABASE_URL="")
    busy = other.run("serve", "--port", str(instance.port), check=False)
    assert (busy.returncode, "--port" in busy.stderr, "Traceback" in busy.stderr) == (1, True, False)
