"""What the adapters share."""

import hashlib
import json
import sys
import warnings
from typing import Any, Literal

from secondkey_client.objects import Attachment, Call, Format, Json
from secondkey_client.operations import ToolOptions
from secondkey_client.steps import to_json

# What to do with a held call: wait inside the tool, or use the framework's own pause and resume.
Holds = Literal["block", "pause"]

# Flat, and with names that every provider accepts.
LISTING: Format = "openai-responses"
OPENAI_TOOLS = 128
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def for_any_provider(filters: ToolOptions) -> ToolOptions:
    """An adapter is not told whose model it serves, so one provider's limit cannot refuse its listing."""
    return {"max_tools": sys.maxsize, **filters}


def counted(listed: list[Json], filters: ToolOptions) -> list[Json]:
    if len(listed) > OPENAI_TOOLS and "max_tools" not in filters:
        warnings.warn(
            f"There are {len(listed)} tools, and OpenAI refuses a request with more than {OPENAI_TOOLS}. "
            "Narrow them with `toolset` or `q`, or give `max_tools` if your model takes more.",
            stacklevel=2,
        )
    return listed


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


def is_cut(arguments: str) -> bool:
    """Whether this JSON stops before its end. The gateway may mend its other faults."""
    try:
        json.loads(arguments.strip() or "{}", strict=False)
    except json.JSONDecodeError as error:
        is_open = error.msg.startswith("Unterminated") or "}" not in error.doc[error.pos :]
        return is_open and error.msg != "Extra data"
    return False
