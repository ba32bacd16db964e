"""What an MCP server's answer proves about a write, also when that server is another Secondkey."""

import json
import socket
import threading
from contextlib import suppress
from datetime import timedelta

import httpx2
import pytest
import uvicorn

from accounts.actions import set_secret
from dispatch.calls import deferrals
from dispatch.models import Call
from tests.support.mcp import LEGACY, MODERN, RawClient, ScriptedServer, facts, guard, message, text
from tests.support.waiting import eventually

ALLOWED = {"high_impact": False}


def test_a_write_that_raises_after_its_effect_is_unknown_and_is_not_paid_again(cast):
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    bank, paid = MCPServer("bank"), []

    @bank.tool()
    def pay(cents: int) -> dict:
        if cents > 100:
            raise ToolError("Declined: over the limit")
        paid.append(cents)
        if cents == 1:
            raise ToolError("The receipt could not be mailed")
        return {"paid": cents}

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(bank.streamable_http_app(), log_config=None))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        eventually(lambda: server.started)
        settings = ALLOWED | {"failed_when": 'result.contains("Declined")'}
        guard(
            cast,
            bank={"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", "tools": {"pay": settings}},
        )
        calls = [cast.agent.call("pay", {"cents": cents}) for cents in (1, 1, 500, 2)]
        server.should_exit = True
    assert ([call["status"] for call in calls], paid) == (
        ["unknown", "unknown", "failed", "succeeded"],
        [1, 2],
    )
    assert "could not be mailed" in calls[0]["content"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize(("status", "code"), [(400, -32602), (404, -32601), (400, None), (404, None)])
def test_a_write_is_not_sent_again_after_a_400_or_404(cast, revision, status, code):
    def fault(handler):
        error = {"jsonrpc": "2.0", "id": handler.sent["id"], "error": {"code": code, "message": "No."}}
        handler.reply(status, json.dumps(error) if code else "", {"Content-Type": "application/json"})

    with ScriptedServer(revision) as notes:
        guard(cast, notes=notes.entry(write_note=ALLOWED))
        notes.faults.append(fault)
        call = cast.agent.call("write_note", {"text": "second"})
        assert (call["status"], len(notes.calls("write_note"))) == ("unknown" if code else "failed", 1)


@pytest.mark.parametrize("then", ["stall", "hang_up"])
def test_a_result_that_has_arrived_counts_whatever_becomes_of_its_stream(cast, then):
    def fault(handler):
        event = (
            f"data: {json.dumps({'jsonrpc': '2.0', 'id': handler.sent['id'], 'result': text('done')})}\n\n"
        )
        handler.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        for piece in (": hello\n\n", event[:20], event[20:-1], event[-1]):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece.encode()))
        getattr(handler, then)()

    with ScriptedServer() as notes:
        guard(cast, notes=notes.entry(write_note=ALLOWED | {"timeout": 100}))
        notes.faults.append(fault)
        assert cast.agent.call("write_note", {"text": "second"})["content"] == "done"


def test_a_client_that_gave_up_on_a_slow_write_collects_it_by_asking_again(cast, shop):
    cast.guard(shop)
    client, (arrived, go) = RawClient(cast.agent), shop.stall_next("POST")
    sent = message("tools/call", name="send", arguments={"n": 1})
    with suppress(httpx2.ReadTimeout):
        httpx2.post(client.url, json=sent, headers=client.headers_of(sent), timeout=2, trust_env=False)
    assert arrived.wait(60)
    eventually(lambda: Call.objects.filter(tenant=cast.tenant, undelivered=True).exists())
    go.set()
    eventually(lambda: "call.finished" in dict(cast.events()))
    assert (facts(client.call("send", n=1))["status"], len(shop.writes)) == ("succeeded", 1)


class TestOneGatewayBehindAnother:
    @pytest.fixture(autouse=True)
    def chain(self, cast, outsiders, shop, server):
        outsiders.guard(shop)
        set_secret(cast.tenant, "INNER", outsiders.agent.bearer, actor="cli")
        credential = {"hosts": [server.removeprefix("http://")], "prefix": "Bearer ", "secret": "INNER"}
        inner = {
            "url": f"{server}/mcp",
            "credential": "inner",
            "headers": {"Secondkey-On-Behalf-Of": "ada", "Secondkey-Wait": "0"},
            "tools": {"send": ALLOWED, "refund_order": ALLOWED},
        }
        guard(cast, credentials={"inner": credential}, inner=inner)

    def test_a_refusal_is_failed_and_an_unknown_write_is_unknown(self, cast, shop):
        shop.fail_next("POST", 400)
        shop.fail_next("POST", 500)
        assert [cast.agent.call("send", {"n": n})["status"] for n in (1, 2)] == ["failed", "unknown"]

    def held(self, cast, outsiders, **envelope):
        """The outer call, and the inner one that it waits for."""
        outer = cast.agent.refund(**envelope)
        assert (outer["status"], outer["error"]["code"]) == ("pending_approval", "approval_required")
        return outer, outsiders.agent.now({"id": outer["approval"]["url"].rpartition("/")[2]})

    def test_a_held_call_is_held_and_then_ends_as_the_inner_one_does(self, cast, outsiders, shop):
        outer, inner = self.held(cast, outsiders)
        assert (cast.agent.refund()["id"], shop.effects) == (outer["id"], [])
        outsiders.approved(inner)
        assert (cast.agent.outcome(outer)["data"]["refunded_cents"], len(shop.effects)) == (500, 1)

        outer, inner = self.held(cast, outsiders, cents=700)
        outsiders.reviewer.reject(inner, reason="Too much.")
        ended = cast.agent.outcome(outer)
        assert (ended["status"], "Too much." in ended["content"]) == ("failed", True)

    def test_cancelling_the_outer_call_cancels_the_inner_one(self, cast, outsiders):
        outer, inner = self.held(cast, outsiders)
        cast.agent.post(f"/calls/{outer['id']}/cancel")
        assert (cast.agent.outcome(outer)["status"], outsiders.agent.now(inner)["status"]) == (
            "failed",
            "cancelled",
        )

    def test_two_peoples_identical_calls_stay_two(self, cast, outsiders):
        inner = [self.held(cast, outsiders, on_behalf_of=who)[1]["id"] for who in ("ann", "bob")]
        assert inner[0] != inner[1]

    def test_an_upstream_that_can_no_longer_be_asked_leaves_it_unknown(self, cast, outsiders, monkeypatch):
        outer, _ = self.held(cast, outsiders)
        monkeypatch.setattr(deferrals, "LONGEST_SILENCE", timedelta(0))
        set_secret(cast.tenant, "INNER", "not a key", actor="cli")
        assert cast.agent.outcome(outer)["status"] == "unknown"
