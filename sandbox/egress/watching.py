"""The door's address checks, for a library that opens its own sockets.

Python's audit hook sees each address as it is connected to, so no redirect or changed name gets past it.
It does not see the sockets of C libraries, nor of a thread that lacks the caller's context.
"""

import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from typing import Any

from sandbox.egress.errors import Denied, Unreachable
from sandbox.egress.hosts import Destination, HostPattern, checked_addresses

RESOLVE_SECONDS = 5
_CONNECTING = frozenset(("socket.connect", "socket.sendto"))


@dataclass
class Watch:
    named: set[tuple[str, int | None]]  # the addresses and ports that need not be public
    has_denied: bool = False

    def allows(self, host: str, port: int) -> bool:
        is_named = not self.named.isdisjoint({(host, port), (host, None)})
        try:
            # Only an address: a name would be resolved again after this check.
            checked_addresses(Destination(str(ip_address(host)), port, public_only=not is_named), 0)
        except (ValueError, Denied):
            return False
        return True


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(private_hosts: Iterable[str]) -> Iterator[Watch]:
    """Inside, only public addresses can be connected to, and those of these hosts."""
    _install()
    watch = Watch(set())
    for pattern in map(HostPattern.parse, private_hosts):
        with suppress(Denied, Unreachable):
            addresses = checked_addresses(Destination(pattern.host, 0, public_only=False), RESOLVE_SECONDS)
            watch.named |= {(address, pattern.port) for address in addresses}
    token = _watch.set(watch)
    try:
        yield watch
    finally:
        _watch.reset(token)


@cache
def _install() -> None:
    """On first use, because a hook cannot be removed."""
    sys.addaudithook(_judge)


def _judge(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _CONNECTING and (watch := _watch.get()):
        sock, address = arguments
        if sock.family not in (socket.AF_INET, socket.AF_INET6) or not watch.allows(*address[:2]):
            watch.has_denied = True
            raise PermissionError("This address may not be connected to.")
