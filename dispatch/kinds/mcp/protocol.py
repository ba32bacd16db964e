"""The client's side of MCP, for either transport and either era.

The SDK's client opens its own sockets and processes. This one can only use the door or a sandbox.
A failure leaves as `Declined`, and its `no_effect` says whether the server certainly did not act.
"""

import itertools
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from django.conf import settings

from dispatch.catalog.kind import Confinement, Failure, Success
from dispatch.kinds.previews import Declined

Json = dict[str, Any]

MODERN = "2026-07-28"
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
CLIENT = {"name": "secondkey", "version": version("secondkey")}
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
TASKS = "io.modelcontextprotocol/tasks"
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientInfo": CLIENT,
    CAPABILITIES: {},
}
# Only a transport raises these: unreadable JSON, mismatched headers, an unknown revision.
UNREAD = (-32700, -32020, -32022)
# "Invalid request" and "invalid params" are the counterparts of HTTP's 400, if a server means them.
INVALID = (-32600, -32602)
MOST_PAGES = 1000

_ids = itertools.count(1)


class Forgotten(Exception):
    """The server has restarted or dropped the session, and did not take the request."""


class RpcError(Declined):
    def __init__(self, error: Any, *, may_be_accidental: bool = False) -> None:
        error = error if isinstance(error, dict) else {}
        self.said = str(error.get("message", ""))
        # The Python SDK sends any ValidationError that escapes a handler as -32602, with empty data.
        may_be_accidental |= error.get("data") == ""
        refused = error.get("code") in (UNREAD if may_be_accidental else UNREAD + INVALID)
        answer = Success({"code": error.get("code"), "message": self.said})
        message = "The tool's server refused the request." if refused else "The tool's server failed."
        self.failure = Failure("tool", "tool_error", message, no_effect=refused, answer=answer)


@dataclass
class Link:
    """What is known of one server, for one tenant, between calls."""

    revision: str = ""  # empty until the greeting is over
    session_id: str = ""
    lock: threading.Lock = field(default_factory=threading.Lock)
    # The latest comparison with the pins: when it began, with which pins, and why tools may not be used.
    checked_at: float = 0.0
    checked_pins: str = ""
    barred: dict[str, Failure] = field(default_factory=dict)


class Wire(ABC):
    """One call's way to its server."""

    link: Link
    # Some older programs stall or exit at a method that they do not know. A web server always answers.
    handshake_first = False

    @abstractmethod
    def open(self) -> Confinement | None:
        """Make `link` and `send` usable."""

    @abstractmethod
    def send(self, message: Json, deadline: float, *, repeatable: bool, headers: dict[str, str]) -> Json:
        """The answer, or {} for a notification."""

    @abstractmethod
    def forget(self) -> None:
        """Let go of the link, so that the next `open` starts afresh."""

    @abstractmethod
    def stop(self) -> None:
        """Called from another thread."""

    def close(self) -> None:  # noqa: B027
        """Hand back what `open` borrowed."""


def garbled(what: str = "something that is not MCP") -> Declined:
    return Declined.by(Failure("tool", "invalid_result", f"The tool's server answered with {what}."))


def greet(wire: Wire, deadline: float) -> None:
    first, second = (_shake_hands, _discover) if wire.handshake_first else (_discover, _shake_hands)
    try:
        first(wire, deadline)
    except Declined as declined:
        # Any answer at all may be how a server of the other era says no.
        if declined.failure.code not in ("tool_error", "invalid_result"):
            raise
        second(wire, deadline)


def list_tools(wire: Wire, deadline: float) -> list[Json]:
    tools: list[Json] = []
    params: Json = {}
    seen: set[str] = set()
    while len(seen) < MOST_PAGES and len(tools) <= settings.MAX_TOOLS:
        page = request(wire, "tools/list", params, deadline)
        if not isinstance(page.get("tools"), list):
            raise garbled()
        tools += [tool for tool in page["tools"] if isinstance(tool, dict)]
        # An empty string is a cursor too, but some servers end their list with one, again and again.
        cursor = page.get("nextCursor")
        if cursor is None or (cursor == "" and cursor in seen):
            return tools
        if not isinstance(cursor, str) or cursor in seen:
            break
        seen.add(cursor)
        params = {"cursor": cursor}
    raise garbled("a list of tools that does not end")


def request(
    wire: Wire,
    method: str,
    params: Json,
    deadline: float,
    *,
    repeatable: bool = True,
    headers: dict[str, str] | None = None,
) -> Json:
    if wire.link.revision == MODERN or method == "server/discover":
        params = {**params, "_meta": {**MODERN_META, **params.get("_meta", {})}}
    if time.monotonic() >= deadline:
        raise Declined("tool", "timeout", "The tool's server did not answer in time.")
    message = {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}
    answer = wire.send(message, deadline, repeatable=repeatable, headers=headers or {})
    if answer.get("error") is not None:
        raise RpcError(answer["error"])
    result = answer.get("result")
    if not isinstance(result, dict):
        raise garbled()
    if result.get("resultType") not in (None, "complete"):
        raise garbled("a task or a question for its client, and the gateway takes neither")
    return result


def _discover(wire: Wire, deadline: float) -> None:
    offered = request(wire, "server/discover", {}, deadline).get("supportedVersions")
    if not isinstance(offered, list) or MODERN not in offered:
        raise garbled("a revision of MCP that the gateway does not speak")
    wire.link.revision = MODERN


def _shake_hands(wire: Wire, deadline: float) -> None:
    hello = {"protocolVersion": WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": CLIENT}
    revision = request(wire, "initialize", hello, deadline).get("protocolVersion")
    if revision not in WITH_HANDSHAKE:
        raise garbled("a revision of MCP that the gateway does not speak")
    done = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    wire.send(done, deadline, repeatable=True, headers={"MCP-Protocol-Version": revision})
    wire.link.revision = revision
