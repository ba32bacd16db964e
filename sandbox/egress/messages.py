"""What goes through the door."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Credential:
    """A header, a trusted CA or a client certificate with its key (PEM text), for these hosts only."""

    hosts: Sequence[str]
    header: str
    prefix: str
    value: str | None = field(repr=False)
    ca: str | None = field(default=None, repr=False)
    client_cert: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    repeatable: bool = False  # sending it twice is harmless, whatever its method


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes
    unread_bytes: int = 0  # left over at the size cap; -1 for an unknown amount
