"""Bounds on what requests can make one web process hold. Django would spool a body of any size first."""

import asyncio
import resource
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings

from secondkey.runtime.senders import Sender, identify_sender
from secondkey_common.errors import Refusal, TooLarge, Unavailable

Receive = Callable[[], Awaitable[Mapping[str, Any]]]

LARGEST_BODIES_AT_ONCE = {Sender.KNOWN: 16, Sender.STRANGER: 2}
# So many requests of this size fit in memory that they need not be turned away for the sake of large ones.
SMALL_BODY = 8 * 1024
SILENT_SECONDS = 10
BODY_SECONDS = 120
# Agents are turned away first, so that a reviewer can still decide the calls that they wait for.
EXTRA_REQUESTS_FOR_PEOPLE = 100
# Of the open files, how many may be connections. The rest are for the database, upstreams and sandboxes.
FILES_FOR_AGENTS, FILES_FOR_ALL = 5 / 8, 3 / 4
IDLE_SECONDS = 75  # longer than the usual proxy's, so that the proxy closes first

DESCRIPTION = f"""
Each open request needs a file descriptor, so `serve` raises its limit as far as the hard limit (`ulimit -Hn`)
allows. Agents get 503 when connections use {FILES_FOR_AGENTS:.1%} of that limit. Reviewers, pages and
`/healthz` may use {FILES_FOR_ALL:.0%}, and may have {EXTRA_REQUESTS_FOR_PEOPLE} more open requests than
agents.

A large request also gets 503 while the bodies in memory total {LARGEST_BODIES_AT_ONCE[Sender.KNOWN]} times
`SECONDKEY_MAX_REQUEST_BYTES`. An agent's key is checked before more than {SMALL_BODY // 1024} KB of a body is
kept. On other routes, large bodies with no credential share a small, separate amount of memory.

A body must arrive within {BODY_SECONDS} s, with no pause of {SILENT_SECONDS} s, or it gets 408. A connection
with no request in progress is closed after {IDLE_SECONDS} s.
"""


class TooSlow(Refusal):
    status = 408


class Crowded(Unavailable):
    """Too much is open."""


def raise_file_limit() -> int:
    """Allow as many open files as the requests may need, or the system permits. Gives the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * settings.MAX_OPEN_REQUESTS + 1024
    if soft == resource.RLIM_INFINITY:
        return int(wanted)
    if soft < wanted:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError):  # macOS has a ceiling below the hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class Load:
    """Used only on the event loop. The server supplies `connections` and `files`."""

    def __init__(self) -> None:
        self.requests = 0
        self.body_bytes: Counter[Sender] = Counter()
        self.connections: Sized = ()
        self.files = 1024

    @contextmanager
    def admitting(self, scope: dict[str, Any], receive: Receive, *, for_agent: bool) -> Iterator[Receive]:
        """Count a request until it has been answered. Read its body through what this gives."""
        self._check_room(for_agent=for_agent)
        body = _Body(scope, receive, self.body_bytes, for_agent=for_agent)
        self.requests += 1
        try:
            yield body.receive
        finally:
            self.requests -= 1
            body.release()

    def _check_room(self, *, for_agent: bool) -> None:
        if self.requests >= settings.MAX_OPEN_REQUESTS + (0 if for_agent else EXTRA_REQUESTS_FOR_PEOPLE):
            raise Crowded("Too many requests are open (SECONDKEY_MAX_OPEN_REQUESTS).")
        if len(self.connections) > self.files * (FILES_FOR_AGENTS if for_agent else FILES_FOR_ALL):
            raise Crowded(f"Too many connections are open for a limit of {self.files} files (ulimit -n).")


class _Body:
    """A request's body as it arrives. A large one takes room only once its sender has been identified."""

    def __init__(
        self, scope: dict[str, Any], receive: Receive, held: Counter[Sender], *, for_agent: bool
    ) -> None:
        self._headers, self._receive, self._held = dict(scope["headers"]), receive, held
        self._for_agent = for_agent
        self._declared = int(self._headers.get(b"content-length", 0))
        self._received = self._counted = 0
        self._sender: Sender | None = None
        self._is_whole = False
        self._ends_at = time.monotonic() + BODY_SECONDS
        _check_size(self._declared)

    async def receive(self) -> Mapping[str, Any]:
        if self._is_whole:
            return await self._receive()  # the hang-up, for which a long poll waits minutes
        if self._declared > SMALL_BODY:
            await self._identified()
        try:
            async with asyncio.timeout(min(SILENT_SECONDS, self._ends_at - time.monotonic())):
                message = await self._receive()
        except TimeoutError:
            raise TooSlow(
                f"A request's body must arrive within {BODY_SECONDS} s, with no pause of {SILENT_SECONDS} s."
            ) from None
        self._is_whole = not message.get("more_body")
        self._received += len(message.get("body", b""))
        _check_size(self._received)
        if self._received > SMALL_BODY:
            self._take_room(await self._identified())
        return message

    def release(self) -> None:
        if self._sender:
            self._held[self._sender] -= self._counted

    async def _identified(self) -> Sender:
        self._sender = self._sender or await identify_sender(self._headers, for_agent=self._for_agent)
        return self._sender

    def _take_room(self, sender: Sender) -> None:
        more = self._received - self._counted
        if self._held[sender] + more > LARGEST_BODIES_AT_ONCE[sender] * settings.MAX_REQUEST_BYTES:
            raise Unavailable("Too many large requests are open.")
        self._held[sender] += more
        self._counted = self._received


def _check_size(size: int) -> None:
    if size > (limit := settings.MAX_REQUEST_BYTES):
        raise TooLarge(f"A request may have {limit} bytes (SECONDKEY_MAX_REQUEST_BYTES).")
