"""MCP's Streamable HTTP, through the egress door."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import httpx2
from mcp.shared.inbound import encode_header_value

from dispatch.catalog.in_force import content_hash
from dispatch.catalog.kind import Failure, Invocation, Session
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.mcp import McpServerConfig
from dispatch.catalog.schema.sandbox import host_of
from dispatch.kinds.egress import credentials_for
from dispatch.kinds.http import answers
from dispatch.kinds.mcp import protocol
from dispatch.kinds.mcp.protocol import MODERN, Forgotten, Json, Link, RpcError, Wire, garbled
from dispatch.kinds.previews import Declined
from dispatch.oauth.discovery import challenge
from dispatch.oauth.links import ask_for_more
from sandbox.egress import Credential, Door, EgressError, Request, Response

MAX_ANSWER_BYTES = 16 * 1024**2
_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")


@dataclass
class _Place:
    """Holds a tenant's current link to a server. Calls in flight keep the one that they began with."""

    link: Link


def _is_sessionless(link: Link) -> bool:
    return bool(link.revision) and not link.session_id


@lru_cache(maxsize=4096)
def _place(tenant: str, server: str, principal: str | None) -> _Place:
    return _Place(Link())


class HttpWire(Wire):
    def __init__(
        self, server: McpServerConfig, bundle: Bundle, invocation: Invocation, session: Session
    ) -> None:
        assert server.url
        self._server, self._url, self._bundle = server, server.url, bundle
        self._invocation, self._session = invocation, session
        self._credentials: list[Credential] = []
        self._entry = bundle.config.credentials.get(server.credential or "")
        self._door: Door | None = None
        self._stopped = False
        self._identity = ""
        self._place: _Place | None = None
        self._common: _Place | None = None

    def open(self) -> None:
        if self._common is None:
            found = self._credentials = self._find_credentials()
            # A session belongs to whoever opened it, so another credential gets another.
            who = [self._url, self._server.headers, [[each.value, each.client_cert] for each in found]]
            self._identity = content_hash(who)
            self._place = self._common = _place(self._invocation.tenant, self._identity, None)
        assert self._place
        self.link = self._place.link
        # A session may remember what it was told, so each principal has their own. A server that had
        # none may open them once it has restarted, so this is asked again at every step.
        if self._place is self._common and not (self._server.stateless or _is_sessionless(self.link)):
            self._place = _place(self._invocation.tenant, self._identity, self._invocation.principal_id)
            self.link = self._place.link

    def close(self) -> None:
        own, common = self._place, self._common
        if own and common and own is not common and _is_sessionless(link := own.link):
            common.link, own.link = link, Link()  # so the next principal needs no greeting

    def forget(self) -> None:
        if self._place and self._place.link is self.link:
            self._place.link = Link()

    def stop(self) -> None:
        self._stopped = True
        if door := self._door:
            door.abort()

    def send(self, message: Json, deadline: float, *, repeatable: bool, headers: dict[str, str]) -> Json:
        body = json.dumps(message).encode()
        id = message.get("id")
        request = Request(
            "POST", self._url, self._headers(message, headers), body, repeatable, _Watch(id).has_answer
        )
        response = self._post(request, deadline)
        if response.status in (401, 403) and self._entry and self._entry.oauth2:
            response = self._after_challenge(response, request, deadline)
        if message["method"] == "initialize":
            self.link.session_id = response.headers.get("mcp-session-id", "")
        if 200 <= response.status < 300:
            return {} if id is None else self._answer(response, id)
        said = response.headers.get("location") or response.body[:4000].decode(errors="replace")
        self._session.diagnostics += f"HTTP {response.status}\n{said}\n"
        # The specification says 404 for a session that is gone, and many servers say 400.
        if response.status in (400, 404) and self.link.revision:
            if repeatable:
                raise Forgotten
            # They also carry a handler's error, so a write is sent again only if its session is really gone.
            answer = next((each for each in _messages(response) if _answers(each, id)), None)
            if answer is None and self.link.session_id:
                with suppress(Declined):
                    protocol.request(self, "ping", {}, deadline)
            self.forget()
            if answer:
                raise RpcError(answer.get("error"), may_be_accidental=True)
        raise Declined.by(answers.failure(response, is_write=True))

    def _find_credentials(self, rejected: Sequence[Credential] = ()) -> list[Credential]:
        names = filter(None, [self._server.credential])
        found = credentials_for(names, self._bundle, self._invocation, rejected=rejected)
        if isinstance(found, Failure):
            raise Declined.by(found)
        return found

    def _after_challenge(self, response: Response, request: Request, deadline: float) -> Response:
        """Nothing ran. A new token may do, or else the principal's consent to more."""
        assert self._entry
        if response.status == 401:
            self._credentials = self._find_credentials(rejected=self._credentials)
            response = self._post(request, deadline)
        if response.status == 403 and challenge(response, "error") == "insufficient_scope":
            scopes = challenge(response, "scope").split()
            if failure := ask_for_more(self._server.credential or "", self._entry, self._invocation, scopes):
                raise Declined.by(failure)
        return response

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
            name = message["params"].get("name") or message["params"].get("taskId", "")
            own |= {"Mcp-Method": method, "Mcp-Name": encode_header_value(name)}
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
            elif _answers(message, id):
                return message
        if response.unread_bytes:
            raise garbled(f"more than {MAX_ANSWER_BYTES // 1024**2} MB")
        raise garbled("no result")


@dataclass
class _Watch:
    """Looks for a request's answer in an event stream as it grows, reading each event once."""

    id: int | None
    read_to: int = 0
    searched_to: int = 0

    def has_answer(self, stream: bytearray) -> bool:
        ends = [
            found.end() for found in _END_OF_EVENT.finditer(stream, max(self.searched_to - 3, self.read_to))
        ]
        self.searched_to = len(stream)
        if not ends:
            return False
        events, self.read_to = bytes(stream[self.read_to : ends[-1]]), ends[-1]
        response = Response(200, {"content-type": "text/event-stream"}, events)
        return any(_answers(message, self.id) for message in _messages(response))


def _answers(message: Json, id: int | None) -> bool:
    return "method" not in message and message.get("id") == id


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
