"""Each limit at its default, just within and far beyond, against a server whose memory is capped."""

import json
import socket
from pathlib import Path
from select import select

import pytest

from secondkey.demo.shop import Reply
from tests.support.deployment import Deployment
from tests.support.shop import WatchedShop

pytestmark = pytest.mark.no_database

MB = 2**20
MEMORY_CAP = 1536 * MB  # the kernel's, on address space for data: it counts 8 MB for each thread's stack
MOST_RESIDENT = 400 * MB


@pytest.fixture(scope="module")
def shop():
    with WatchedShop() as running:
        yield running


@pytest.fixture(scope="module")
def capped(shop, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("capped")) as deployment:
        slow = {"effect": "read", "timeout": "200ms", "retries": 0, "http": {"url": f"{shop.url}/echo"}}
        config = shop.config(tools={"slow": slow})
        config["tools"]["held"] = {**config["tools"]["send"], "high_impact": True}
        config["tools"]["refund_order"]["http"]["inspect"]["after"] = '{"notes": "none"}'
        deployment.guard(config, shop.token)
        deployment.webs[0].start(first=["tests.faults.hooks:cap_memory", MEMORY_CAP])
        yield deployment


@pytest.fixture
def web(capped, request):
    (web,) = capped.webs
    yield web
    assert web.agent.call("echo", {"still": "serving"}, run=request.node.name)["error"] is None
    peak = Path(f"/proc/{web.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    assert int(peak) * 1024 < MOST_RESIDENT


def message_of(call):
    return call["error"]["message"]


def test_a_request(web):
    declared = web.agent.request("POST", "/calls", content=b" " * (4 * MB + 1))
    assert (declared.status_code, "SECONDKEY_MAX_REQUEST_BYTES" in declared.text) == (413, True)

    with socket.create_connection(("127.0.0.1", int(web.url.rpartition(":")[2])), 60) as endless:
        endless.sendall(
            b"POST /api/v1/calls HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
            + f"Authorization: Bearer {web.agent.bearer}\r\n\r\n".encode()
        )
        for _ in range(MOST_RESIDENT // MB):
            if select([endless], [], [], 0)[0]:
                break
            endless.sendall(b"100000\r\n" + b" " * MB + b"\r\n")
        assert endless.recv(100).startswith(b"HTTP/1.1 413")


def test_arguments(web):
    assert web.agent.call("echo", {"text": "x" * (MB - 100)})["status"] == "succeeded"
    for too_large in ({"text": "x" * MB}, {"many": [[]] * MB}):
        assert "SECONDKEY_MAX_ARGUMENT_BYTES" in message_of(web.agent.call("echo", too_large))


def test_nesting(web):
    def nested(levels):
        return '{"a":' * levels + "1" + "}" * levels

    assert web.agent.call("echo", nested(60))["status"] == "succeeded"
    for levels in (65, 100_000):
        assert "SECONDKEY_MAX_NESTING" in message_of(web.agent.call("echo", nested(levels)))
    assert web.agent.request("POST", "/calls", content=b"[" * (3 * MB)).status_code == 400


def test_calls_in_a_turn(web):
    def turn(count):
        return web.agent.turn([("echo", json.dumps({"n": n})) for n in range(count)], turn=count)

    assert [call["status"] for call in turn(128).json()["calls"]] == ["succeeded"] * 128
    for count in (129, 30_000):
        assert "SECONDKEY_MAX_CALLS_IN_TURN" in turn(count).text


def test_a_result(web, shop):
    shop.on_next("POST", lambda _: Reply(200, {"text": "x" * (200 * MB)}))

    call = web.agent.call("echo")

    assert (call["status"], call["truncated"], len(call["content"]) < 65 * 1024) == ("succeeded", True, True)


def test_a_preview(web, shop):
    shop.add_order("ORDER-LARGE", "ada", 100)
    shop.on_next("GET", lambda carry_on: Reply(200, {**carry_on().body, "notes": "x" * (900 * 1024)}))
    held = web.agent.refund(1, "ORDER-LARGE")

    preview = web.reviewer.approval(held)["preview"]
    web.reviewer.reject(held)

    assert (preview["sample"]["bytes"] > 900 * 1024, len(json.dumps(preview)) < 256 * 1024) == (True, True)


def test_a_timeout(web, shop):
    shop.stall_next("GET")

    assert web.agent.call("slow")["error"]["code"] == "timeout"


def test_open_approvals(web):
    calls = [web.agent.call("held", {"n": number}) for number in range(201)]

    assert [call["status"] for call in calls] == ["pending_approval"] * 200 + ["denied"]
    assert "SECONDKEY_MAX_OPEN_APPROVALS" in message_of(calls[-1])


def test_tools_in_a_catalog(capped, tmp_path):
    tools = {f"tool_{number}": {"effect": "read", "external": True} for number in range(5001)}
    (file := tmp_path / "secondkey.json").write_text(json.dumps({"version": 1, "tools": tools}))

    applying = capped.forks.start("apply", file, first=["tests.faults.hooks:cap_memory", MEMORY_CAP])

    assert (applying.wait(), "SECONDKEY_MAX_TOOLS" in applying.output) == (1, True)
