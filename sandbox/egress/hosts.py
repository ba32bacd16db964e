"""Which names may be asked for, and which addresses they may lead to."""

import re
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sandbox.egress.errors import Denied, Unreachable

_PATTERN = re.compile(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(?::(\*|[0-9]{1,5}))?", re.ASCII)
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*|[0-9a-f:.]+", re.ASCII)
_NAT64 = ip_network("64:ff9b::/96")
# Clouds that keep their metadata service outside the link-local ranges.
_METADATA = {
    ip_address(text) for text in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")
}
_lookups = ThreadPoolExecutor(16, thread_name_prefix="resolver")


@dataclass(frozen=True)
class HostPattern:
    host: str  # a name, an address, `*.example.com` or `*`
    port: int | None  # None is any port

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        match = _PATTERN.fullmatch(text.lower())
        port = match[2] or "443" if match else ""
        if not match or (port != "*" and not 0 < int(port) < 65536):
            raise ValueError(
                f'{text!r} is not a host and port, like "api.example.com:443" or "*.example.com:443"'
            )
        return cls(match[1].strip("[]"), None if port == "*" else int(port))

    @property
    def is_wildcard(self) -> bool:
        return self.host.startswith("*")

    def covers(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        return host.endswith(self.host[1:]) if self.is_wildcard else host == self.host

    def includes(self, other: "HostPattern") -> bool:
        """Whether it covers every name that `other` does, on a port that they share."""
        port = other.port or self.port or 1
        return self.covers(other.host, port)

    def overlaps(self, other: "HostPattern") -> bool:
        return self.includes(other) or other.includes(self)


@dataclass(frozen=True)
class Destination:
    host: str
    port: int
    public_only: bool  # only a wildcard allowed it


def admit(allow: Iterable[HostPattern], host: str, port: int) -> Destination:
    host = host.lower().removesuffix(".")
    matching = [pattern for pattern in allow if pattern.covers(host, port)]
    if not matching or not _NAME.fullmatch(host) or not 0 < port < 65536:
        raise Denied("This tool may not connect to that host and port.")
    return Destination(host, port, public_only=all(pattern.is_wildcard for pattern in matching))


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def checked_addresses(destination: Destination, timeout: float) -> list[str]:
    """Resolve once. The caller connects to these very addresses, so a name cannot change in between."""
    try:
        addresses = [str(ip_address(destination.host))]
    except ValueError:
        try:
            addresses = _lookups.submit(resolve, destination.host).result(timeout)
        except (OSError, UnicodeError) as error:
            raise Unreachable("The host's name could not be resolved.") from error
    for text in addresses:
        address = _unwrapped(ip_address(text))
        if address.is_link_local or address.is_unspecified or address.is_multicast or address in _METADATA:
            raise Denied("The host has an address that no tool may connect to.")
        if destination.public_only and not _is_public(address):
            raise Denied("The host has a private address, and only a host named exactly may.")
    return addresses


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not address.is_reserved and not site_local


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address
