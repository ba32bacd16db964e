"""What the adapters share."""

import hashlib
from typing import Any, Literal

from secondkey_client.objects import Attachment, Call, Format, Json
from secondkey_client.steps import to_json

# What to do with a held call: wait inside the tool, or use the framework's own pause and resume.
Holds = Literal["block", "pause"]

# Flat, and with names that every provider accepts.
LISTING: Format = "openai-responses"
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def pauses(holds: Holds) -> bool:
    if holds not in ("block", "pause"):
        raise ValueError('holds must be "block" or "pause"')
    return holds == "pause"


def replay_key(*place: Any) -> str:
    """An idempotency key that is the same whenever a framework comes back to the same call."""
    return hashlib.sha256(to_json(place, sort_keys=True).encode()).hexdigest()


def hold_notice(call: Call) -> Json:
    """Plain JSON, since it is saved with the framework's state."""
    return {"secondkey_call": call.id, "tool": call.tool, "approval": call.raw.get("approval")}


def text_and_images(call: Call) -> tuple[str, list[Attachment]]:
    images = [each for each in call.attachments if each.media_type in _IMAGES]
    others = (
        f"[An attachment cannot be shown here: {to_json({'name': each.name, 'type': each.media_type})}]"
        for each in call.attachments
        if each.media_type not in _IMAGES
    )
    return "\n\n".join((call.content, *others)), images
