"""`secondkey connect`: MCP on stdin and stdout, passed to a gateway. It needs no settings and no data."""

import asyncio
import base64
import json
import os
import re
import sys
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import click
import httpx2

from secondkey_common.errors import Refusal

REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
INTERNAL_ERROR = -32603
LOOPBACK = ("127.0.0.1", "localhost", "::1")


@click.command()
@click.option(
    "--url",
    envvar="SECONDKEY_URL",
    default="http://127.0.0.1:8000",
    show_default=True,
    help="The gateway's address; also SECONDKEY_URL.",
)
@click.option("--run", metavar="NAME", help="The run to use, in place of the agent's default run.")
@click.option("--on-behalf-of", metavar="ID", help="The end user that the agent acts for.")
@click.option("--task", metavar="TEXT", help="What the user asked for. It vouches for the values in it.")
@click.option("--toolset", metavar="NAME", help="Offer only this toolset.")
@click.option(
    "--wait", type=click.FloatRange(0, 300), metavar="S", help="How long a held call waits to answer."
)
def connect(
    url: str,
    run: str | None,
    on_behalf_of: str | None,
    task: str | None,
    toolset: str | None,
    wait: float | None,
) -> None:
    """Bridge an MCP client that starts a command. The agent's key comes from SECONDKEY_KEY."""
    key = os.environ.get("SECONDKEY_KEY", "").strip()
    if not key:
        raise Refusal("Set SECONDKEY_KEY to an agent's key. `secondkey agent add NAME` makes one.")
    if not _is_address(url):
        raise Refusal(f"The address must look like https://secondkey.example, not {url!r}.")
    given = {
        "Authorization": f"Bearer {key}",
        "Secondkey-Run": run,
        "Secondkey-On-Behalf-Of": on_behalf_of,
        "Secondkey-Task": task and _as_header(task),
        "Secondkey-Toolset": toolset,
        "Secondkey-Wait": None if wait is None else str(wait),
    }
    for name, value in given.items():
        if value and not value.isprintable():
            raise Refusal(f"The value for {name} holds a character that a header cannot.")
    headers = {name.encode(): value.strip().encode() for name, value in given.items() if value}
    asyncio.run(Bridge(f"{url.rstrip('/').removesuffix('/mcp')}/mcp", headers).serve())


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class Bridge:
    """Messages go on byte for byte, so that the gateway judges what the client really sent."""

    def __init__(self, url: str, headers: dict[bytes, bytes]) -> None:
        self._url = url
        self._revision = ""  # agreed by a handshake
        self._requests: dict[str, asyncio.Task[None]] = {}
        self._http = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(360, connect=10),
            # The gateway soon closes an idle connection, and a call cannot safely be sent twice.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            trust_env=urlsplit(url).hostname not in LOOPBACK,
        )

    async def serve(self) -> None:
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=_read_input, args=(asyncio.get_running_loop(), lines), daemon=True).start()
        async with self._http, asyncio.TaskGroup() as tasks:
            while line := await lines.get():
                message = _object(line)
                if message.get("method") == "notifications/cancelled":
                    # Hanging up tells the gateway that the result was not delivered.
                    if task := self._requests.get(repr(_object_at(message, "params").get("requestId"))):
                        task.cancel()
                elif line.strip():
                    self._requests[repr(message.get("id"))] = tasks.create_task(self._relay(line, message))

    async def _relay(self, line: bytes, message: dict[str, Any]) -> None:
        try:
            answer = await self._ask(line, message)
        finally:
            self._requests.pop(repr(message.get("id")), None)
        if message.get("method") == "initialize":
            self._revision = str(_object_at(answer, "result").get("protocolVersion", ""))
        if "id" in message or not message:
            answer["id"] = message.get("id")  # a refusal of the HTTP request has none
            with suppress(BrokenPipeError):
                sys.stdout.buffer.write(json.dumps(answer).encode() + b"\n")
                sys.stdout.buffer.flush()

    async def _ask(self, line: bytes, message: dict[str, Any]) -> dict[str, Any]:
        try:
            response = await self._http.post(self._url, content=line, headers=self._headers(message))
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.InvalidURL):
            return _fault(f"Secondkey cannot be reached at {self._url}, so nothing was done. Is it running?")
        except httpx2.HTTPError:
            return _fault("The connection to Secondkey broke. The request may have been carried out.")
        answer = _object(response.content)
        if response.status_code in (401, 403):
            click.echo(f"secondkey connect: {_object_at(answer, 'error').get('message')}", err=True)
        if "jsonrpc" in answer or response.status_code == 202:
            return answer
        return _fault(f"{self._url} answered HTTP {response.status_code}. {answer.get('detail', '')}".strip())

    def _headers(self, message: dict[str, Any]) -> dict[str, str]:
        params = _object_at(message, "params")
        headers = {
            "MCP-Protocol-Version": _object_at(params, "_meta").get(REVISION_KEY) or self._revision,
            "Mcp-Method": message.get("method"),
            "Mcp-Name": params.get("name") or params.get("taskId"),
        }
        return {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **{name: _as_header(str(value)) for name, value in headers.items() if value},
        }


def _read_input(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> None:
    # Not sys.stdin, whose lock this thread would still hold when an interrupt ends the program.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream, suppress(RuntimeError):
        for line in stream:
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")


def _object(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _object_at(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _as_header(text: str) -> str:
    if re.fullmatch(r"[\w./-]+", text, re.ASCII):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _fault(text: str) -> dict[str, Any]:
    click.echo(f"secondkey connect: {text}", err=True)
    return {"jsonrpc": "2.0", "error": {"code": INTERNAL_ERROR, "message": text}}
