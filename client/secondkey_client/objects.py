"""What the gateway answers with. Fields that a later gateway adds are ignored, and kept in `raw`."""

import base64
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Json = dict[str, Any]
Format = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock", "mcp"]
Status = Literal[
    "queued",
    "pending_approval",
    "running",
    "unknown",
    "succeeded",
    "failed",
    "invalid",
    "denied",
    "rejected",
    "expired",
    "stale",
    "cancelled",
    "unreported",
]


@dataclass(frozen=True)
class CallError:
    error_class: str
    code: str
    message: str


@dataclass(frozen=True)
class Approval:
    url: str
    digest: str
    expires_at: datetime


@dataclass(frozen=True)
class Attachment:
    media_type: str
    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    status: Status
    content: str  # the text to give the model, in every status
    data: Any = None
    error: CallError | None = None
    approval: Approval | None = None
    attachments: tuple[Attachment, ...] = ()
    truncated: bool = False
    edited: bool = False
    raw: Json = field(default_factory=dict, repr=False, compare=False)
    emulated: bool = False  # a model stood in for the tool
    connect_url: str | None = None  # show it to the user, and never to the model

    @property
    def is_error(self) -> bool:
        return self.status != "succeeded"

    @property
    def is_held(self) -> bool:
        return self.status == "pending_approval"

    @property
    def is_done(self) -> bool:
        """There is nothing more to wait for. An `unknown` write counts: a person will settle it."""
        return self.status not in ("queued", "pending_approval", "running")

    @classmethod
    def from_json(cls, raw: Json) -> "Call":
        error, approval = raw.get("error"), raw.get("approval")
        return cls(
            id=raw["id"],
            tool=raw["tool"],
            status=raw["status"],
            content=raw["content"],
            data=raw.get("data"),
            error=CallError(error["class"], error["code"], error["message"]) if error else None,
            approval=_approval(approval) if approval else None,
            attachments=tuple(map(_attachment, raw.get("attachments") or ())),
            truncated=raw.get("truncated", False),
            edited=raw.get("edited", False),
            raw=raw,
            emulated=raw.get("emulated", False),
            connect_url=raw.get("connect_url"),
        )


@dataclass(frozen=True)
class Plan:
    id: str
    done: bool
    calls: list[Call]  # one for each that was proposed, in order
    approval: Approval | None  # while its calls wait for one vote

    @classmethod
    def from_json(cls, raw: Json) -> "Plan":
        approval = _approval(raw["approval"]) if raw["approval"] else None
        return cls(raw["id"], raw["done"], [Call.from_json(each) for each in raw["calls"]], approval)


@dataclass(frozen=True)
class Turn:
    done: bool
    calls: list[Call]
    # What to append after the model's own message: its results, then any late outcomes. None if not ready.
    messages: list[Json] | None
    stop_reason: str | None
    updates: list[Call]  # earlier calls that were answered as waiting, and have now ended


def _approval(raw: Json) -> Approval:
    return Approval(raw["url"], raw["digest"], datetime.fromisoformat(raw["expires_at"]))


def _attachment(raw: Json) -> Attachment:
    return Attachment(raw["media_type"], raw["name"], base64.b64decode(raw["data"]))
