"""Checks each request and redirect, adds credentials, and logs what went out."""

import socket
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import httpcore2
import httpx2

from sandbox.egress.connections import Connection, connect, idle_connections
from sandbox.egress.errors import Denied, EgressError, Interrupted, TimedOut, Unreachable
from sandbox.egress.hosts import HostPattern, admit
from sandbox.egress.messages import Credential, Request, Response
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
from sandbox.egress.scrubbing import Scrubber

DEFAULT_MAX_BYTES = 8 * 1024 * 1024
MAX_REDIRECTS = 5
MAX_REQUESTS = 1000
REDIRECTS = (301, 302, 303, 307, 308)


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
        self._scrubber = Scrubber(self._credentials)
        self._lock = threading.Lock()
        self._active: set[Connection] = set()
        self._aborted = False

    @property
    def may_have_changed(self) -> bool:
        """A tunnel was opened, or an unsafe request left and did not get a definite 4xx."""
        return self._open_writes > 0

    def send(self, request: Request, *, timeout: float) -> Response:
        """Follows the redirects of GET and HEAD. Any other request is sent once, to one place."""
        deadline = time.monotonic() + timeout
        method, url, headers = (
            request.method.upper(),
            parsed(request.url),
            {**self._default_headers, **request.headers},
        )
        for _ in range(MAX_REDIRECTS + 1):
            with self._logged(method, url.raw_host.decode(), port_of(url), url.path) as entry:
                response = self._exchange(replace(request, method=method, headers=headers), url, deadline)
                entry.update(status=response.status, sent=len(request.body), received=len(response.body))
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
        path = self._scrubber.scrub(path.encode()).decode()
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

    def _exchange(self, request: Request, url: httpx2.URL, deadline: float) -> Response:
        method, headers, body = request.method, dict(request.headers), request.body
        destination = admit(self._allow, url.raw_host.decode(), port_of(url))
        self._check(method, url, headers, body)
        credentials = [each for each in self._credentials if is_for(each, destination)]
        route = route_to(url, destination, credentials, self._owner)
        lines = header_lines(method, url, headers, body, credentials)
        # A kept connection may close as it is used. A read can be sent again; a write would be in doubt.
        if (method in SAFE_METHODS or request.repeatable) and (kept := idle_connections.take(route)):
            kept.deadline = deadline
            try:
                return self._converse(kept, method, url.raw_path, lines, body)
            except TimedOut:
                raise
            except Interrupted:
                if self._aborted:
                    raise
        return self._converse(Connection(route, deadline), method, url.raw_path, lines, body)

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
        self,
        connection: Connection,
        method: str,
        target: bytes,
        lines: list[tuple[bytes, bytes]],
        body: bytes,
    ) -> Response:
        origin = connection.origin
        url = httpcore2.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target)
        write = method not in SAFE_METHODS or overrides_method(name.decode() for name, _ in lines)
        try:
            self._leaving(write=write, connection=connection)
            request = httpcore2.Request(method, url, headers=lines, content=body)
            with closing(connection.http.handle_request(request)) as answer:
                response = self._read(answer, has_body=method != "HEAD")
        except TimeoutError as error:
            raise TimedOut("The host did not answer in time.") from error
        except (OSError, zlib.error, httpcore2.ProtocolError, httpcore2.ConnectionNotAvailable) as error:
            raise Interrupted("The connection broke before a whole answer came.") from error
        finally:
            with self._lock:
                self._active.discard(connection)
            idle_connections.give_back(connection)
        with self._lock:
            if self._aborted:  # an answer that ends with its connection would look whole
                raise Interrupted("The call was stopped.")
            self._open_writes -= write and 400 <= response.status < 500
        return response

    def _read(self, answer: httpcore2.Response, *, has_body: bool) -> Response:
        scrub = self._scrubber.scrub
        headers = dict(httpx2.Headers([(scrub(name), scrub(value)) for name, value in answer.headers]))
        # Some servers compress though they were asked not to.
        packed = has_body and headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        unpacker = zlib.decompressobj(wbits=47) if packed else None
        if packed:
            del headers["content-encoding"]
            headers.pop("content-length", None)
        most = self.max_bytes + self._scrubber.longest + 1
        body = bytearray()
        for chunk in answer.iter_stream():
            body += unpacker.decompress(chunk, most - len(body)) if unpacker else chunk
            if len(body) >= most:
                break
        if len(body) <= self.max_bytes:
            return Response(answer.status, headers, scrub(bytes(body)))
        length = headers.get("content-length", "")
        unread = int(length) - self.max_bytes if length.isdecimal() else -1
        kept = self._scrubber.cut(bytes(body), self.max_bytes)
        return Response(answer.status, headers, kept, unread if unread > 0 else -1)


def _short(text: str) -> str:
    return CONTROL.sub("?", text if len(text) <= 300 else text[:300] + "...")
