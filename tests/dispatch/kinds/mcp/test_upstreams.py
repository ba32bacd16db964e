"""Servers that are reached over HTTP."""

import asyncio
import json
import socket
import threading
from typing import Annotated

import pytest
import uvicorn
from pydantic import Field

from accounts.actions import set_secret
from dispatch.kinds.mcp.http import _place
from tests.support.mcp import LEGACY, MODERN, PNG, ScriptedServer, guard, official_client, text
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

ALLOWED = {"high_impact": False}


@pytest.fixture
def notes():
    with ScriptedServer() as server:
        yield server


@pytest.mark.parametrize("revision", [MODERN, LEGACY, "2025-03-26"])
def test_a_read_runs_and_a_write_waits_for_approval(cast, revision):
    with ScriptedServer(revision) as notes:
        guard(cast, notes=notes.entry())
        assert cast.agent.call("read_note")["content"] == "first"
        held = cast.agent.call("write_note", {"text": "second"})
        assert (held["status"], notes.note) == ("pending_approval", "first")
        assert cast.approved(held)["status"] == "succeeded"
        assert [each["arguments"] for each in notes.calls("write_note")] == [{"text": "second"}]


def test_a_server_built_on_the_sdk_works_with_arguments_mirrored_in_headers(cast):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("sums", log_level="WARNING")

    @server.tool()
    def add(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], a: int) -> str:
        return f"{region} {a + 1}"

    running = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread.start()
        try:
            eventually(lambda: running.started)
            guard(cast, sums={"url": url, "tools": {"add": {"effect": "read"}}})
            assert cast.agent.call("add", {"region": "Zürich", "a": 1})["content"] == "Zürich 2"
        finally:
            running.should_exit = True
            thread.join(60)


def test_the_stored_credential_is_sent_and_the_callers_key_is_not(cast, notes):
    set_secret(cast.tenant, "NOTES", "stored-token-1", actor="cli")
    credentials = {"notes": {"hosts": [notes.address], "prefix": "Bearer ", "secret": "NOTES"}}
    guard(cast, credentials=credentials, notes=notes.entry() | {"credential": "notes"})
    notes.note = "It is stored-token-1."

    assert "stored-token-1" not in cast.agent.call("read_note")["content"]
    assert {headers["Authorization"] for _, headers, _ in notes.seen} == {"Bearer stored-token-1"}
    assert cast.agent.bearer not in str([(sent, dict(headers)) for sent, headers, _ in notes.seen])


def test_sessions_and_connections_are_reused_but_never_across_tenants(cast, outsiders, notes):
    outsiders.folder.mkdir()
    used = []
    for each in (cast, outsiders):
        notes.seen.clear()
        guard(each, notes=notes.entry())
        for number in range(3):
            assert each.agent.call("read_note", {"n": number})["status"] == "succeeded"
        sessions = {headers["Mcp-Session-Id"] for _, headers, _ in notes.requests("tools/call")}
        ports = {port for *_, port in notes.seen}
        assert len(sessions) == 1
        assert len(ports) < len(notes.seen) / 2
        used.append(sessions | ports)
    assert used[0].isdisjoint(used[1])


@pytest.mark.parametrize(("settings", "sessions"), [({}, 3), ({"stateless": True}, 1)])
def test_principals_share_a_session_only_if_the_server_is_stateless(cast, notes, settings, sessions):
    guard(cast, notes=notes.entry() | settings)
    for principal in ("ada", "ben", None, "ada"):
        assert cast.agent.call("read_note", on_behalf_of=principal)["status"] == "succeeded"
    assert len({headers["Mcp-Session-Id"] for _, headers, _ in notes.requests("tools/call")}) == sessions


def test_a_server_without_sessions_is_not_greeted_again_for_each_principal(cast):
    with ScriptedServer(MODERN) as notes:
        guard(cast, notes=notes.entry())
        notes.seen.clear()
        _place.cache_clear()
        for principal in ("ada", "ben", "cy"):
            assert cast.agent.call("read_note", on_behalf_of=principal)["status"] == "succeeded"
        assert len(notes.requests("server/discover")) == 1


def test_a_server_that_begins_to_open_sessions_fails_no_call_and_mixes_no_principals(cast):
    with ScriptedServer(MODERN) as notes:
        guard(cast, notes=notes.entry(read_note={"effect": "read", "retries": 0}))
        _place.cache_clear()  # so that Ada, and not the import, is the first to greet it
        assert cast.agent.call("read_note", on_behalf_of="ada")["status"] == "succeeded"
        notes.revision = LEGACY
        for principal in ("ada", "ben"):
            assert cast.agent.call("read_note", {"n": 2}, on_behalf_of=principal)["status"] == "succeeded"
        sessions = {headers["Mcp-Session-Id"] for _, headers, _ in notes.requests("tools/call")}
        assert len(sessions - {None}) == 2


def test_a_write_outlasts_a_restart_of_its_server(cast, notes):
    guard(cast, notes=notes.entry(write_note=ALLOWED | {"retries": 0}))

    def restart(handler):
        notes.sessions.clear()
        handler.reply(404)

    notes.seen.clear()
    notes.faults.append(restart)
    assert cast.agent.call("write_note", {"text": "second"})["status"] == "succeeded"
    assert (notes.note, len(notes.requests("initialize"))) == ("second", 2)


FAULTS = {
    "isError": (lambda h: h.answer(result=text("No such note.") | {"isError": True}), "unknown"),
    "invalid params": (lambda h: h.answer(error={"code": -32602, "message": "No."}), "failed"),
    "stray ValidationError": (lambda h: h.answer(error={"code": -32602, "data": ""}), "unknown"),
    "method not found": (lambda h: h.answer(error={"code": -32601, "message": "No."}), "unknown"),
    "408": (lambda h: h.reply(408), "unknown"),
    "403": (lambda h: h.reply(403), "failed"),
    "internal error": (lambda h: h.answer(error={"code": -32603, "message": "Oops."}), "unknown"),
    "500": (lambda h: h.reply(500), "unknown"),
    "broken connection": (lambda h: h.hang_up(), "unknown"),
    "no result": (lambda h: h.reply(200, "<html>"), "unknown"),
    "a question": (lambda h: h.answer(result={"resultType": "input_required"}), "unknown"),
    "timeout": (lambda h: h.stall(), "unknown"),
    "odd content": (lambda h: h.answer(result={"content": 7}), "succeeded"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_write_fails_only_when_it_certainly_had_no_effect(cast, notes, name):
    fault, status = FAULTS[name]
    guard(cast, notes=notes.entry(write_note=ALLOWED | {"timeout": 2 if name == "timeout" else 30}))
    notes.faults.append(fault)
    assert cast.agent.call("write_note", {"text": "second"})["status"] == status
    assert len(notes.calls("write_note")) == 1


def test_a_read_and_an_idempotent_write_are_tried_again(cast, notes):
    guard(cast, notes=notes.entry(write_note=ALLOWED | {"idempotent": True}))
    for tool in ("read_note", "write_note"):
        notes.faults.append(lambda handler: handler.reply(503))
        assert cast.agent.call(tool, {"text": "second"})["status"] == "succeeded"
    first, second = (each["_meta"]["secondkey/idempotency-key"] for each in notes.calls("write_note"))
    assert first == second


def test_an_error_reaches_the_model_without_traces_or_addresses(cast, notes):
    guard(cast, notes=notes.entry())

    def told(words):
        return cast.agent.call("echo", text(words) | {"isError": True})["error"]["message"]

    assert told("No note at http://10.0.0.8/notes") == "No note at [address]"
    assert told('Traceback (most recent call last):\n  File "/srv/notes.py", line 3') == "The tool failed."


def test_a_dead_or_stalled_server_affects_only_its_own_tools(cast, notes):
    with ScriptedServer() as stalled:
        with ScriptedServer() as dead:
            guard(
                cast,
                notes=notes.entry(),
                dead=dead.entry(write_note={"retries": 0}) | {"prefix": "dead_"},
                stalled=stalled.entry(write_note={"timeout": 1}) | {"prefix": "stalled_"},
            )
        stalled.stalls = True
        for tool in ("dead_write_note", "stalled_write_note"):
            call = cast.agent.call(tool)
            assert (call["status"], call["error"]["code"]) == ("failed", "unreachable")
        asked = len(stalled.seen)
        assert cast.agent.call("stalled_read_note")["status"] == "failed"
        assert len(stalled.seen) == asked
    assert cast.agent.call("read_note")["content"] == "first"
    assert len(cast.agent.get("/tools").json()["tools"]) == 9


def test_a_read_tool_gives_a_write_its_preview_and_version(cast, notes):
    inspect = {"tool": "read_note", "after": "args.text", "summary": '"Replace the note"'}
    guard(cast, notes=notes.entry(write_note={"inspect": inspect}))
    held = cast.agent.call("write_note", {"text": "second"})
    approval = cast.reviewer.approval(held)
    assert (approval["binding"], approval["preview"]["before"], approval["preview"]["after"]) == (
        "rechecked",
        "first",
        "second",
    )

    notes.note = "changed by someone else"
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)
    assert (again["status"], notes.calls("write_note")) == ("pending_approval", [])
    assert cast.approved(again)["status"] == "succeeded"


def test_a_failed_inspection_is_explained_only_to_an_authorized_caller(cast, notes):
    inspect = {"inspect": {"tool": "read_note"}}
    guard(
        cast,
        notes=notes.entry(write_note=inspect, echo=inspect | {"authorize": "resource.owner == principal.id"}),
    )
    told = []
    for tool in ("write_note", "echo"):
        notes.faults.append(lambda h: h.answer(result=text("Ben's note is locked.") | {"isError": True}))
        told.append(cast.agent.call(tool))
    assert [(call["status"], "locked" in call["content"]) for call in told] == [
        ("failed", True),
        ("denied", False),
    ]


def test_a_large_result_is_cut_and_marked(cast, notes):
    guard(cast, notes=notes.entry())
    notes.note = "word " * 400_000
    call = cast.agent.call("read_note")
    assert (call["status"], call["truncated"]) == ("succeeded", True)
    assert "[Truncated" in call["content"][-300:]


def test_fields_are_redacted_however_the_server_sends_them(cast, notes):
    guard(cast, notes=notes.entry(echo={"effect": "read", "redact": ["pin"]}))
    card = {"name": "Ada", "pin": "hidden-value"}
    as_text = text(json.dumps(card))
    for result in (
        as_text,
        {"content": as_text["content"] * 2},
        text("The pin is hidden-value") | {"structuredContent": card},
    ):
        notes.faults.append(lambda handler, result=result: handler.answer(result=result))
        call = cast.agent.call("echo")
        assert "Ada" in call["content"]
        assert "hidden-value" not in json.dumps(call)


def test_images_and_other_content_pass_through_to_an_mcp_client(cast, notes):
    guard(cast, notes=notes.entry())
    content = [
        {"type": "image", "mimeType": "image/png", "data": PNG},
        {"type": "audio", "mimeType": "audio/wav", "data": "UklGRv8="},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Embedded."}},
        {
            "type": "resource",
            "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": "/w=="},
        },
        {"type": "resource_link", "uri": "file:///b.txt", "name": "b"},
        {"type": "hologram"},
    ]

    async def look(agent):
        async with official_client(agent) as client:
            return (await client.call_tool("echo", {"content": content})).content

    words, image, audio, file = asyncio.run(look(cast.agent))
    assert all(part in words.text for part in ("Embedded.", "file:///b.txt", "could not be read"))
    assert (image.data, image.mime_type, audio.type, file.resource.blob) == (
        PNG,
        "image/png",
        "audio",
        "/w==",
    )
