"""MCP on both sides of the gateway: clients of it, and a scripted server behind it."""

import asyncio
import json
import secrets
import threading
from collections import deque
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
from click.testing import CliRunner

from secondkey.cli import main
from tests.support.clients import http

MODERN, LEGACY = "2026-07-28", "2025-11-25"
TASKS = "io.modelcontextprotocol/tasks"
ANYTHING = {"type": "object", "additionalProperties": True}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def headers_for(agent, **named):
    """Keywords become Secondkey-* headers. A held call answers at once unless `wait` says otherwise."""
    named = {"on_behalf_of": "ada", "wait": "0", **named}
    own = {f"Secondkey-{name.replace('_', '-')}": value for name, value in named.items() if value is not None}
    return {"Authorization": f"Bearer {agent.bearer}", **own}


@asynccontextmanager
async def official_client(agent, revision=MODERN, **named):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with httpx2.AsyncClient(
        headers=headers_for(agent, **named), timeout=120, trust_env=False, verify=False
    ) as web:
        transport = streamable_http_client(f"{agent.url}/mcp", http_client=web)
        async with Client(transport, mode="auto" if revision == MODERN else "legacy") as client:
            assert client.protocol_version == revision
            yield client


async def call_together(agent, revision, calls, named):
    """The official client's results for these (tool, arguments), all sent at once."""
    async with official_client(agent, revision, **named) as client:
        return await asyncio.gather(*(client.call_tool(*call) for call in calls))


def message(method, *, tasks=False, **params):
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}}} if tasks else {},
    }
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}


class RawClient:
    """Speaks 2026-07-28 over plain HTTP."""

    def __init__(self, agent, *, tasks=False, **named):
        self.url, self.tasks, self.headers = f"{agent.url}/mcp", tasks, headers_for(agent, **named)

    def headers_of(self, sent):
        name = sent["params"].get("name") or sent["params"].get("taskId")
        return {
            **self.headers,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": MODERN,
            "Mcp-Method": sent["method"],
            **({"Mcp-Name": name} if name else {}),
        }

    def post(self, method, *, headers=None, rewrite=str, **params):
        sent = message(method, tasks=self.tasks, **params)
        return http().post(
            self.url, content=rewrite(json.dumps(sent)), headers=self.headers_of(sent) | (headers or {})
        )

    def ask(self, method, **params):
        answer = self.post(method, **params).json()
        assert "result" in answer, answer
        return answer["result"]

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)


def facts(result):
    """What the gateway says of the call behind a result, from either client."""
    return (result["_meta"] if isinstance(result, dict) else result.meta)["secondkey/call"]


def as_call(cast, result):
    """The REST object of that call, which is what a reviewer's client takes."""
    return cast.agent.now(facts(result))


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def import_mcp(cast, config=None, *options):
    """Runs the real command on the cast's file."""
    path = cast.folder / "secondkey.yaml"
    if config:
        path.write_text(json.dumps(config))
    arguments = ["tools", "import", "mcp", str(path), "--tenant", cast.tenant, *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def guard(cast, **servers):
    """Import and apply these servers, with every tool allowed."""
    sections = {key: servers.pop(key) for key in ("credentials", "tools") if key in servers}
    config = {"version": 1, **sections, "mcp_servers": servers, "rules": [{"name": "all", "then": "allow"}]}
    imported = import_mcp(cast, config)
    assert imported.exit_code == 0, imported.output
    cast.apply(config)
    return config


class ScriptedServer(ThreadingHTTPServer):
    """Keeps one note. With a handshake it has sessions and answers in event streams."""

    daemon_threads = True

    def __init__(self, revision=LEGACY):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revision, self.page_size = revision, 2
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/mcp"
        self.tools = {
            name: {"name": name, "description": f"The {name} tool.", "inputSchema": ANYTHING}
            for name in ("read_note", "write_note", "echo")
        }
        self.tools["read_note"]["annotations"] = {"readOnlyHint": True}
        self.note, self.sessions = "first", set()
        self.seen = []  # (message, headers, the client's port)
        self.faults = deque()  # each takes the place of one tools/call: a function of the handler
        self.closing = threading.Event()
        self.stalls = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def entry(self, **settings):
        reads = {"read_note": {"effect": "read"}, "echo": {"effect": "read"}}
        return {"url": self.url, "tools": reads | settings}

    def requests(self, method):
        return [each for each in self.seen if each[0]["method"] == method]

    def calls(self, name):
        return [sent["params"] for sent, *_ in self.requests("tools/call") if sent["params"]["name"] == name]

    def result(self, method, params):
        if method == "tools/list":
            start, tools = int(params.get("cursor", 0)), list(self.tools.values())
            end = start + self.page_size
            return {"tools": tools[start:end], **({"nextCursor": str(end)} if end < len(tools) else {})}
        if params["name"] == "write_note":
            self.note = params["arguments"]["text"]
        return params["arguments"] if params["name"] == "echo" else text(self.note)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        sent = self.sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.seen.append((sent, self.headers, self.client_address[1]))
        method, session = sent["method"], self.headers.get("Mcp-Session-Id")
        if server.stalls or server.closing.is_set():
            self.stall()
        elif server.revision == MODERN and method == "server/discover":
            self.answer(result={"supportedVersions": [MODERN], "capabilities": {"tools": {}}})
        elif server.revision != MODERN and method == "initialize":
            server.sessions.add(session := secrets.token_hex(8))
            self.answer({"Mcp-Session-Id": session}, result={"protocolVersion": server.revision})
        elif server.revision != MODERN and session not in server.sessions:
            self.reply(404 if session else 400)
        elif "id" not in sent:
            self.reply(202)
        elif method == "tools/call" and server.faults:
            server.faults.popleft()(self)
        else:
            self.answer(result=server.result(method, sent["params"]))

    def answer(self, headers=None, **outcome):
        body = json.dumps({"jsonrpc": "2.0", "id": self.sent["id"], **outcome})
        if self.server.revision == MODERN:
            return self.reply(200, body, {"Content-Type": "application/json"})
        progress = json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}})
        stream = f": hello\r\n\r\ndata: {progress}\r\n\r\nevent: message\r\ndata: {body}\r\n\r\n"
        return self.reply(200, stream, {"Content-Type": "text/event-stream", **(headers or {})})

    def reply(self, status, body="", headers=None):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def hang_up(self):
        self.close_connection = True

    def stall(self):
        self.server.closing.wait(120)
        self.hang_up()

    def log_message(self, *_):
        pass
