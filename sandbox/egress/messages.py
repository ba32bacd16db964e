"""What goes through the door."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

# Someone gave up waiting, and the work may have gone on: a timeout (408, which Cosmos DB gives for writes
# that may have committed), and proxies' words for a closed connection (nginx's 444 and 499, AWS's 460).
_GAVE_UP = (408, 444, 460, 499)


def is_refusal(status: int) -> bool:
    """Whether the status says that the request was not carried out."""
    return 400 <= status < 500 and status not in _GAVE_UP


@dataclass(frozen=True)
class Credential:
    """A header, a trusted CA or a client certificate with its key (PEM text), for these hosts only."""

    hosts: Sequence[str]
    header: str
    prefix: str
    value: str | None = field(repr=False)
    ca: str | None = field(default=None, repr=False)
    client_cert: str | None = field(default=None, repr=False)
    # Gives another value, if there is one, after a 401. A door asks it once.
    renew: Callable[[], str | None] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    repeatable: bool | None = None  # whether sending it twice is harmless; by default, its method says
    # For an event stream that may stay open: given the body so far, whether all that is wanted has come.
    has_enough: Callable[[bytearray], bool] | None = None


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes
    unread_bytes: int = 0  # left over at the size cap; -1 for an unknown amount
