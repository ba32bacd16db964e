"""The `notifications` section."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from dispatch.values.units import Section
from sandbox.egress.hosts import HostPattern

CallEvent = Literal["held", "reminder", "escalated", "decided", "finished", "unknown"]
DestinationName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")]


class StoredSecret(Section):
    secret: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,149}$")
    """The name of a stored secret."""


def _not_written_out(value: object) -> object:
    if not isinstance(value, dict | BaseModel):
        raise ValueError("write {secret: NAME}, and give the value to `secondkey secret set NAME`")
    return value


Stored = Annotated[StoredSecret, BeforeValidator(_not_written_out)]


def _named_exactly(text: str) -> str:
    if HostPattern.parse(text).is_wildcard:
        raise ValueError('name a private host exactly, like "mail.internal:25"')
    return text


class Destination(Section):
    url: Stored
    """Its address, as `{secret: NAME}`. A channel's is one Apprise URL, which may not name a template
    file."""
    private_hosts: list[Annotated[str, AfterValidator(_named_exactly)]] = []
    """Hosts that are not public and that its URL may lead to, each with its port. A tenant's admin can set
    the URL's secret, so only the catalog can open the private network to it."""
    tools: list[str] | None = None
    """Only calls to these tools or globs."""
    calls: Literal["held", "writes", "all"] = "held"
    """Whose `finished` is told."""


class Channel(Destination):
    """Where people are told, through Apprise."""

    events: list[CallEvent] = ["held", "reminder", "escalated", "unknown"]
    """What it is told of."""
    groups: list[str] | None = None
    """Only calls that wait for one of these groups."""
    ungrouped: bool = False
    """With `groups`: also calls that ask for no group."""


class Webhook(Destination):
    """Where programs are told."""

    signing: Stored
    """The key that signs each delivery, as `{secret: NAME}`."""
    events: list[CallEvent | Literal["checkpoint"]] = ["held", "decided", "finished"]
    """What it is told of."""


class NotificationsConfig(Section):
    channels: dict[DestinationName, Channel] = {}
    """Where people are told, through Apprise."""
    webhooks: dict[DestinationName, Webhook] = {}
    """Where programs are told, as Standard Webhooks."""
