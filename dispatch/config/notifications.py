"""The `notifications` section."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from dispatch.config.units import Section

CallEvent = Literal["held", "reminder", "escalated", "decided", "finished", "unknown"]
DestinationName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")]


class StoredSecret(Section):
    secret: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,149}$")


def _not_written_out(value: object) -> object:
    if not isinstance(value, dict | BaseModel):
        raise ValueError("write {secret: NAME}, and give the value to `secondkey secret set NAME`")
    return value


Stored = Annotated[StoredSecret, BeforeValidator(_not_written_out)]


class Destination(Section):
    url: Stored
    tools: list[str] | None = None
    # Which calls' ends are told under `finished`.
    calls: Literal["held", "writes", "all"] = "held"


class Channel(Destination):
    """Where people are told, through Apprise."""

    events: list[CallEvent] = ["held", "reminder", "escalated", "unknown"]
    groups: list[str] | None = None
    ungrouped: bool = False  # with `groups`: also hear what asks for no group


class Webhook(Destination):
    """Where programs are told."""

    signing: Stored
    events: list[CallEvent | Literal["checkpoint"]] = ["held", "decided", "finished"]


class NotificationsConfig(Section):
    channels: dict[DestinationName, Channel] = {}
    webhooks: dict[DestinationName, Webhook] = {}
