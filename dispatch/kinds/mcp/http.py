"""MCP's Streamable HTTP, through the egress door."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import httpx2
from mcp.shared.inbound import encode_header_value

from dispatch.catalog import content_hash
from dispatch.config.document import Bundle
from dispatch.config.mcp import McpServerConfig, host_of
from dispatch.kinds.base import Failure, Invocation, Session
from dispatch.kinds.egress import credentials_for
from dispatch.kinds.http import answers
from dispatch.kinds.mcp.protocol import MODERN, Forgotten, Json, Link, Wire, garbled
from dispatch.kinds.previews import Declined
from sandbox.egress import Credential, Door, EgressError, Request, Response

MAX_ANSWER_BYTES = 16 * 1024**2


@dataclass
class _Place:
    """Holds a tenant's current link to a server. Calls in flight keep the one that they began with."""

    link: Link


@lru_cache(maxsize=4096)
def _place(tenant: str, server: str) -> _Place:
    return _Place(Link())


class HttpWire(Wire):
    def __init__(
        self, server: McpServerConfig, bundle: Bundle, invocation: Invocation, session: Session
    ) -> None:
        assert server.url
        self._server, self._url, self._bundle = server, server.url, bundle
        self._invocation, self._session = invocation, session
        self._credentials: list[Credential] = []
        self._door: Door | None = None
        self._stopped = False
        self._place: _Place | None = None

    def open(self) -> None:
        if self._place is None:
            found = credentials_for(filter(None, [self._server.credential]), self._bundle, self._invocation)
            if isinstance(found, Failure):
                raise Declined.by(found)
            self._credentials = found
            # A session belongs to whoever opened it, so another credential gets another.
            who = [self._url, self._server.headers, [[each.value, each.client_cert] for each in found]]
            self._place = _place(self._invocation.tenant, content_hash(who))
        self.link = self._place.link

    def forget(self) -> None:
        if self._place and self._place.link is self.link:
            self._place.link = Link()

    def stop(self) -> None:
        self._stopped = True
        if door := self._door:
            door.abort()

    def send(self, message: Json, deadline: float, *, repeatable: bool, headers: dict[str, str]) -> Json:
        body = json.dumps(message).encode()
        request = Request("POST", self._url, self._headers(message, headers), body, repeatable=repeatable)
        response = self._post(request, deadline)
        if message["method"] == "initialize":
            self.link.session_id = response.headers.get("mcp-session-id", "")
        if not 200 <= response.status < 300:
            said = response.headers.get("location") or response.body[:4000].decode(errors="replace")
            self._session.diagnostics += f"HTTP {response.status}\n{said}\n"
            # The specification says 404 for a session that is gone, and many servers say 400.
            if response.status in (400, 404) and self.link.revision:
                raise Forgotten
            raise Declined.by(answers.failure(response, is_write=True))
        return self._answer(response, message["id"]) if "id" in message else {}

    def _headers(self, message: Json, more: dict[str, str]) -> dict[str, str]:
        link, method = self.link, message["method"]
        revision = MODERN if method == "server/discover" else link.revision
        own = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "traceparent": self._invocation.traceparent,
            "MCP-Protocol-Version": revision,
            "Mcp-Session-Id": "" if method == "initialize" else link.session_id,
        }
        if revision == MODERN:
            own |= {"Mcp-Method": method, "Mcp-Name": encode_header_value(message["params"].get("name", ""))}
        return {**self._server.headers, **{name: value for name, value in own.items() if value}, **more}

    def _post(self, request: Request, deadline: float) -> Response:
        door = self._door = Door(
            [host_of(self._url)], self._credentials, max_bytes=MAX_ANSWER_BYTES, owner=self._invocation.tenant
        )
        if self._stopped:
            door.abort()
        try:
            return door.send(request, timeout=deadline - time.monotonic())
        except EgressError as error:
            raise Declined.by(answers.unanswered(error, is_write=True, sent=door.sent_write)) from None
        finally:
            self._session.trace.setdefault("requests", []).extend(door.log)

    def _answer(self, response: Response, id: int) -> Json:
        for message in _messages(response):
            if message.get("method") == "notifications/tools/list_changed":
                self.link.checked_at = 0
            elif "method" not in message and message.get("id") == id:
                return message
        if response.unread_bytes:
            raise garbled(f"more than {MAX_ANSWER_BYTES // 1024**2} MB")
        raise garbled("no result")


def _messages(response: Response) -> Iterator[Json]:
    texts: list[str | bytes] = [response.body]
    if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        stream = httpx2.Response(
            200,
            headers={"content-type": "text/event-stream; charset=utf-8"},
            content=response.body,
            request=httpx2.Request("POST", "/"),
        )
        texts = [event.data for event in httpx2.EventSource(stream, max_event_size=None)]
    for text in texts:
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(text, strict=False), dict):
                yield message
