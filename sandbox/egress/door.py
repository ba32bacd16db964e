"""Checks each request and redirect, adds credentials, and logs what went out."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import httpcore2
import httpx2

from sandbox.egress.connections import Connection, connect, idle_connections
from sandbox.egress.decoding import DecodingError, decoded
from sandbox.egress.errors import Denied, EgressError, Interrupted, TimedOut, Unreachable, Unreadable
from sandbox.egress.hosts import HostPattern, admit
from sandbox.egress.messages import Credential, Request, Response, is_refusal
from sandbox.egress.requests import (
    CONTROL,
    METHODS,
    SAFE_METHODS,
    header_lines,
    is_for,
    overrides_method,
    parsed,
    port_of,
    route_to,
)
from sandbox.scrubbing import Scrubber

DEFAULT_MAX_BYTES = 8 * 1024 * 1024
MAX_REDIRECTS = 5
MAX_REQUESTS = 1000
REDIRECTS = (301, 302, 303, 307, 308)
# How long a stream that has given enough may take to end, so that its connection can be used again.
LINGER_SECONDS = 0.05
BROKEN = (OSError, httpcore2.ProtocolError, httpcore2.ConnectionNotAvailable)


class Door:
    """One call's access to the network. Threads may share it."""

    def __init__(
        self,
        allow: Iterable[str],
        credentials: Iterable[Credential] = (),
        *,
        read_only: bool = False,
        max_bytes: int = DEFAULT_MAX_BYTES,
        owner: str = "",
        traceparent: str = "",
    ) -> None:
        """Connections are reused only between doors with the same `owner`."""
        self.read_only = read_only
        self.max_bytes = max_bytes
        self.log: list[dict[str, Any]] = []
        self.sent_write = False
        self._owner = owner
        self._default_headers = {"traceparent": traceparent} if traceparent else {}
        self._open_writes = 0
        self._allow = [HostPattern.parse(text) for text in allow]
        self._credentials = list(credentials)
        self._values = [each.value for each in self._credentials if each.value]
        self._scrubber = Scrubber(self._values)
        self._lock = threading.Lock()
        self._active: set[Connection] = set()
        self._aborted = False

    @property
    def may_have_changed(self) -> bool:
        """A tunnel was opened, or an unsafe request left and was not refused."""
        return self._open_writes > 0

    def send(self, request: Request, *, timeout: float) -> Response:
        """Follows the redirects of GET and HEAD. Any other request is carried out once, in one place."""
        deadline = time.monotonic() + timeout
        method, url, headers = (
            request.method.upper(),
            parsed(request.url),
            {**self._default_headers, **request.headers},
        )
        for _ in range(MAX_REDIRECTS + 1):
            hop = replace(request, method=method, headers=headers)
            response = self._logged_exchange(hop, url, deadline)
            if response.status == 401 and self._renew(url) and time.monotonic() < deadline:
                response = self._logged_exchange(hop, url, deadline)
            location = response.headers.get("location")
            if method not in SAFE_METHODS or response.status not in REDIRECTS or not location:
                return response
            previous, url = url, parsed(location, base=url)
            if (url.scheme, url.netloc) != (previous.scheme, previous.netloc):
                headers = {name: value for name, value in headers.items() if name.lower() == "accept"}
            if (previous.scheme, url.scheme) == ("https", "http"):
                raise Denied("The host redirected from HTTPS to plain HTTP.")
        raise Denied(f"The host redirected more than {MAX_REDIRECTS} times.")

    def tunnel(self, host: str, port: int, *, timeout: float) -> tuple[socket.socket, dict[str, Any]]:
        """An opaque connection, and its log entry for the caller to count bytes in."""
        with self._logged("TUNNEL", host, port) as entry:
            destination = admit(self._allow, host, port)
            if self.read_only:
                raise Denied("Tunnels are closed during an inspection.")
            sock = connect(destination, time.monotonic() + timeout)
            try:
                self._leaving(write=True)
            except Unreachable:
                sock.close()
                raise
            sock.settimeout(None)
            entry.update(sent=0, received=0)
            return sock, entry

    def abort(self) -> None:
        """Break off requests in flight. Once this returns, no other will leave."""
        with self._lock:
            self._aborted = True
            for connection in self._active:
                connection.interrupt()

    @contextmanager
    def _logged(self, method: str, host: str, port: int, path: str = "") -> Iterator[dict[str, Any]]:
        if len(self.log) >= MAX_REQUESTS:
            raise Denied(f"A call may make at most {MAX_REQUESTS} requests.")
        path = self._scrubber.scrub_bytes(path.encode()).decode()
        entry: dict[str, Any] = {
            "method": _short(method),
            "host": _short(f"{host}:{port}"),
            "path": _short(path),
        }
        self.log.append(entry)
        started = time.monotonic()
        try:
            yield entry
        except EgressError as error:
            entry.update(error=error.message, denied=isinstance(error, Denied))
            raise
        finally:
            entry["ms"] = round((time.monotonic() - started) * 1000, 1)

    def _logged_exchange(self, request: Request, url: httpx2.URL, deadline: float) -> Response:
        with self._logged(request.method, url.raw_host.decode(), port_of(url), url.path) as entry:
            response = self._exchange(request, url, deadline)
            entry.update(status=response.status, sent=len(request.body), received=len(response.body))
        return response

    def _renew(self, url: httpx2.URL) -> bool:
        """Whether a credential for this host now has another value. The old one is still scrubbed."""
        destination, renewed = admit(self._allow, url.raw_host.decode(), port_of(url)), False
        for index, each in enumerate(self._credentials):
            if each.renew and is_for(each, destination):
                value = each.renew()
                if value:
                    self._values.append(value)
                    self._scrubber, renewed = Scrubber(self._values), True
                self._credentials[index] = replace(each, value=value or each.value, renew=None)
        return renewed

    def _exchange(self, request: Request, url: httpx2.URL, deadline: float) -> Response:
        method, headers, body = request.method, dict(request.headers), request.body
        destination = admit(self._allow, url.raw_host.decode(), port_of(url))
        self._check(method, url, headers, body)
        credentials = [each for each in self._credentials if is_for(each, destination)]
        route = route_to(url, destination, credentials, self._owner)
        lines = header_lines(method, url, headers, body, credentials)
        # A kept connection may close as it is used. A read can be sent again; a write would be in doubt.
        repeatable = method in SAFE_METHODS if request.repeatable is None else request.repeatable
        if repeatable and (kept := idle_connections.take(route)):
            kept.deadline = deadline
            try:
                return self._converse(kept, request, url.raw_path, lines)
            except (TimedOut, Unreadable):
                raise
            except Interrupted:
                if self._aborted:
                    raise
        return self._converse(Connection(route, deadline), request, url.raw_path, lines)

    def _check(self, method: str, url: httpx2.URL, headers: dict[str, str], body: bytes) -> None:
        if method not in METHODS:
            raise Denied(f"The method must be one of {', '.join(METHODS)}.")
        if self.read_only and (method not in SAFE_METHODS or overrides_method(headers)):
            raise Denied("Only GET and HEAD may be sent by an inspection, or by code that may only read.")
        if url.userinfo:
            raise Denied("A URL may not hold a user name or password.")
        if len(body) > max(self.max_bytes, DEFAULT_MAX_BYTES):
            raise Denied("The request's body is too large.")

    def _leaving(self, *, write: bool, connection: Connection | None = None) -> None:
        with self._lock:
            if self._aborted:
                raise Unreachable("The call was stopped.")
            self.sent_write |= write
            self._open_writes += write
            if connection:
                self._active.add(connection)

    def _converse(
        self, connection: Connection, request: Request, target: bytes, lines: list[tuple[bytes, bytes]]
    ) -> Response:
        origin, method = connection.origin, request.method
        url = httpcore2.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target)
        write = method not in SAFE_METHODS or overrides_method(name.decode() for name, _ in lines)
        try:
            self._leaving(write=write, connection=connection)
            sent = httpcore2.Request(method, url, headers=lines, content=request.body)
            with closing(connection.http.handle_request(sent)) as answer:
                response = self._read(answer, request, connection)
        except TimeoutError as error:
            raise TimedOut("The host did not answer in time.") from error
        except BROKEN as error:
            raise Interrupted("The connection broke before a whole answer came.") from error
        finally:
            with self._lock:
                self._active.discard(connection)
            idle_connections.give_back(connection)
        with self._lock:
            if self._aborted:  # an answer that ends with its connection would look whole
                raise Interrupted("The call was stopped.")
            self._open_writes -= write and is_refusal(response.status)
        return response

    def _read(self, answer: httpcore2.Response, request: Request, connection: Connection) -> Response:
        scrub = self._scrubber.scrub_bytes
        headers = dict(httpx2.Headers([(scrub(name), scrub(value)) for name, value in answer.headers]))
        if encoding := headers.pop("content-encoding", ""):
            headers.pop("content-length", None)
        is_stream = headers.get("content-type", "").lower().startswith("text/event-stream")
        body, pieces = bytearray(), decoded(answer.iter_stream(), encoding)
        try:
            for piece in pieces:
                body += piece
                if len(body) > self.max_bytes:
                    break
                if is_stream and request.has_enough and request.has_enough(body):
                    connection.deadline = time.monotonic() + LINGER_SECONDS
                    with suppress(DecodingError, *BROKEN):
                        next(pieces, None)
                    break
        except DecodingError as error:
            raise Unreadable(f"The host's answer cannot be read: {error}.") from error
        if len(body) <= self.max_bytes:
            return Response(answer.status, headers, scrub(bytes(body)))
        length = headers.get("content-length", "")
        unread = int(length) - self.max_bytes if length.isdecimal() else -1
        kept = scrub(bytes(body[: self.max_bytes]), is_cut=True)
        return Response(answer.status, headers, kept, unread if unread > 0 else -1)


def _short(text: str) -> str:
    return CONTROL.sub("?", text if len(text) <= 300 else text[:300] + "...")
