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
def test_a_newcomer_starts_from_init_and_gets_a_link_that_makes_the_admin(instance):
    instance.run("init")
    key = instance.run("agent", "add", "mine").stdout.strip()

    server = instance.serve("--config", "secondkey.yaml")

    assert server.says(rf"{instance.url}/accounts/link/\S+")
    assert (
        AgentClient(instance.url, key).call("get_ticket", {"number": 1}, on_behalf_of=None)["status"]
        == "succeeded"
    )
    assert http_client().get(f"{instance.url}/healthz").status_code == 200
    busy = instance.run("serve", "--port", str(instance.port), check=False)
    assert (busy.returncode, "--port" in busy.stderr, "Traceback" in busy.stderr) == (1, True, False)
