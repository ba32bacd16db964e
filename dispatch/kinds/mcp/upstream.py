"""One call's dealings with an MCP server: greeting it, holding it to its pins, outlasting its restarts."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from dispatch.catalog.kind import Confinement, Failure, Invocation, Session
from dispatch.kinds.mcp import protocol, quarantine
from dispatch.kinds.mcp.gateways import KEY_META
from dispatch.kinds.mcp.protocol import MODERN, Forgotten, Json, Wire
from dispatch.kinds.mcp.stdio import StdioWire
from dispatch.kinds.previews import Declined
from secondkey_common.threads import release_connection

if TYPE_CHECKING:
    from dispatch.kinds.mcp.kind import McpKind

T = TypeVar("T")

# How old a comparison with the pins may be. For a high-impact tool it is always made afresh.
CHECK_SECONDS = 2.0
# A program may have to fetch or compile itself before it first answers.
LEAST_START_SECONDS = 60.0
# After a server has stalled, its tools fail at once for this long, and leave the workers to other tools.
REST_SECONDS = 10.0
STALLED = Failure(
    "tool", "unreachable", "The tool's server is not answering. Try again later.", no_effect=True, outage=True
)
REFUSED = Failure("tool", "tool_error", "The tool's server refused the request.", no_effect=True)

_resting_until: dict[tuple[str, str], float] = {}


class Upstream:
    def __init__(self, kind: "McpKind", invocation: Invocation, session: Session) -> None:
        self.kind, self.invocation = kind, invocation
        self._name = (invocation.tenant, kind.source.server)
        self._began = time.monotonic()
        self._confinement: Confinement | None = None
        if kind.remote:
            from dispatch.kinds.mcp.http import HttpWire  # it needs the SDK, which is slow to import

            self.wire: Wire = HttpWire(kind.server, kind.bundle, invocation, session)
        else:
            self.wire = StdioWire(kind.name, kind.bundle, invocation, session)

    def make_ready(self) -> Confinement | None:
        """Raises unless the server is there, and describes this tool as it was pinned."""
        self._once_more_if_forgotten(self._make_ready)
        return self._confinement

    def list_tools(self) -> list[Json]:
        def listing() -> list[Json]:
            self.wire.open()
            with self.wire.link.lock:
                return self._list()

        return self._once_more_if_forgotten(listing)

    def call(self, name: str, arguments: Json, write_key: str) -> Json:
        def attempt() -> Json:
            self._make_ready()
            meta = {"traceparent": self.invocation.traceparent}
            headers = self._mirrored(name, arguments)
            if write_key:
                meta[KEY_META] = headers["Idempotency-Key"] = write_key
            params = {"name": name, "arguments": arguments, "_meta": meta}
            deadline = time.monotonic() + self.kind.tool.timeout
            return protocol.request(
                self.wire, "tools/call", params, deadline, repeatable=not write_key, headers=headers
            )

        return self._once_more_if_forgotten(attempt)

    def cancel(self, task_id: str) -> None:
        """An upstream that cannot leaves the call to end by itself."""
        self.make_ready()
        params = {"taskId": task_id, "_meta": {protocol.CAPABILITIES: {"extensions": {protocol.TASKS: {}}}}}
        with suppress(Declined, Forgotten):
            protocol.request(self.wire, "tasks/cancel", params, time.monotonic() + self.kind.tool.timeout)

    def _once_more_if_forgotten(self, step: Callable[[], T]) -> T:
        for _ in range(2):
            try:
                return step()
            except Forgotten:
                self.wire.forget()
        raise Declined.by(REFUSED)

    def _make_ready(self) -> None:
        self._refuse_if_resting()
        self._confinement = self.wire.open()
        link, source = self.wire.link, self.kind.source
        needed = [source.name, *([source.inspect.tool] if source.inspect else ())]
        with link.lock:
            oldest = self._began - (0 if self.kind.tool.high_impact else CHECK_SECONDS)
            if any(name in link.barred for name in needed):
                oldest = self._began  # it may have been released since
            if link.checked_pins != self.kind.pins_hash or link.checked_at < oldest:
                self._refuse_if_resting()
                asked_at, listed = time.monotonic(), self._list()
                link.barred = quarantine.compare(
                    self.invocation.tenant, self.kind.bundle, source.server, listed
                )
                link.checked_at, link.checked_pins = asked_at, self.kind.pins_hash
                release_connection()
            for name in needed:
                if name in link.barred:
                    raise Declined.by(link.barred[name])
            self.kind.fresh_until[self.invocation.tenant] = link.checked_at + CHECK_SECONDS

    def _list(self) -> list[Json]:
        link, timeout = self.wire.link, self.kind.tool.timeout
        is_starting = not link.revision and not self.kind.remote
        deadline = time.monotonic() + (max(timeout, LEAST_START_SECONDS) if is_starting else timeout)
        try:
            if not link.revision:
                protocol.greet(self.wire, deadline)
            return protocol.list_tools(self.wire, deadline)
        except Declined as declined:
            self.wire.forget()
            if declined.failure.code == "timeout":
                _resting_until[self._name] = time.monotonic() + REST_SECONDS
                raise Declined.by(STALLED) from None
            raise Declined.by(replace(declined.failure, no_effect=True)) from None

    def _refuse_if_resting(self) -> None:
        if time.monotonic() < _resting_until.get(self._name, 0):
            raise Declined.by(STALLED)

    def _mirrored(self, name: str, arguments: Json) -> dict[str, str]:
        """The arguments that the server's schema asks to have repeated as headers."""
        if not self.kind.remote or self.wire.link.revision != MODERN or name not in self.kind.pins:
            return {}
        from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

        return mcp_param_headers(x_mcp_header_map(self.kind.pins[name]["inputSchema"]), arguments)
