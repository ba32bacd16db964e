"""Bounds on what requests can make one web process hold. Django would spool a body of any size first."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.conf import settings

from audit.errors import TooLarge, Unavailable

Receive = Callable[[], Awaitable[Mapping[str, Any]]]

LARGEST_BODIES_AT_ONCE = 16
# So many requests of this size fit in memory that they need not be turned away for the sake of large ones.
SMALL_BODY = 8 * 1024


class Load:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self.requests = 0
        self.body_bytes = 0

    @contextmanager
    def admitting(self, scope: dict[str, Any], receive: Receive) -> Iterator[Receive]:
        """Count a request until it has been answered. Read its body through what this gives."""
        declared, received, counted = int(dict(scope["headers"]).get(b"content-length", 0)), 0, 0
        if self.requests >= settings.MAX_OPEN_REQUESTS:
            raise Unavailable("Too many requests are open (SECONDKEY_MAX_OPEN_REQUESTS).")

        def count_up_to(size: int) -> None:
            nonlocal counted
            limit = settings.MAX_REQUEST_BYTES
            if size > limit:
                raise TooLarge(f"A request may have {limit} bytes (SECONDKEY_MAX_REQUEST_BYTES).")
            if size > max(counted, SMALL_BODY):
                if self.body_bytes + size - counted > LARGEST_BODIES_AT_ONCE * limit:
                    raise Unavailable("Too many large requests are open.")
                self.body_bytes, counted = self.body_bytes + size - counted, size

        async def bounded() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            count_up_to(received)
            return message

        if declared > settings.MAX_REQUEST_BYTES:
            count_up_to(declared)
        self.requests += 1
        try:
            yield bounded
        finally:
            self.requests -= 1
            self.body_bytes -= counted
