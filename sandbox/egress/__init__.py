"""The one way out to the network, for `http` tools and sandboxes alike."""

from sandbox.egress.door import Door
from sandbox.egress.errors import Denied, EgressError, Interrupted, TimedOut, Unreachable, Unreadable
from sandbox.egress.hosts import HostPattern
from sandbox.egress.messages import Credential, Request, Response, is_refusal

__all__ = [
    "Credential",
    "Denied",
    "Door",
    "EgressError",
    "HostPattern",
    "Interrupted",
    "Request",
    "Response",
    "TimedOut",
    "Unreachable",
    "Unreadable",
    "is_refusal",
]
