"""From what a tool returned to what the model is given: validate, withhold, redact, neutralise, cap."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from django.utils import timezone

from dispatch.catalog.discovery import is_offered
from dispatch.catalog.in_force import Tool
from dispatch.catalog.kind import Attachment, Failure, Success
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.policy.cel.expressions import ExpressionError, expression
from dispatch.policy.facts import AgentFacts
from dispatch.values.names import portable_name
from dispatch.values.neutral import neutralize
from dispatch.values.redaction import Redactor
from dispatch.values.strict import compact, sanitize

# This much of a long result is read and kept, so that `read_result` can give the rest.
KEPT_BYTES = 1024 * 1024
# In base64 this is 5 MB, the most that providers take for an image.
MOST_ATTACHED_BYTES = 3_750_000
MOST_ATTACHMENTS = 20

EMPTY = "The call succeeded and returned nothing."
EMULATED = "[This result is emulated.]"
WITHHELD = "There is no such resource, or it is not yours to see."


@dataclass(frozen=True)
class Result:
    content: str  # for the model
    data: Any = None  # the tool's JSON, redacted; None when it was cut
    message: str = ""  # of the error, if there is one
    truncated: bool = False
    # Each has a media_type, a name, and its data in base64.
    attachments: list[dict[str, str]] = field(default_factory=list)
    # Where a tool's output came from and when: tool, call, at and labels.
    provenance: dict[str, Any] | None = None
    # Of a result that was cut: all that was kept, and how much more there was (-1: an unknown amount).
    kept: str = ""
    unread_bytes: int = 0
    emulated: bool = False  # a model stood in for the tool

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Result":
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})


@dataclass(frozen=True)
class Page(Success):
    """Part of a stored result. It was redacted as its own tool asked, and is cut to size already."""

    truncated: bool = False


def read_limit(config: ToolConfig) -> int:
    """How many bytes of a tool's output are worth reading."""
    return max(config.max_result, KEPT_BYTES)


def shape(
    success: Success, tool: Tool, *, call_id: str, toolset: str, variables: dict[str, Any], redactor: Redactor
) -> Result | Failure:
    value = sanitize(success.value)
    if isinstance(success, Page):
        result = Result(value, truncated=success.truncated)
    elif refusal := _withheld(success, value, tool, variables) or _unusable(success, value, tool, redactor):
        if tool.config.effect == "read":
            return refusal
        reason = "It is not yours to see." if refusal.error_class == "policy" else refusal.message
        result = Result(
            f"The call succeeded and took effect, so do not repeat it. Its result is left out. {reason}"
        )
    else:
        result = _released(
            success, value, tool, call_id, partial(_reader, tool, variables["agent"], toolset), redactor
        )
    at = timezone.now().isoformat(timespec="milliseconds")
    return replace(
        result, provenance={"tool": tool.name, "call": call_id, "at": at, "labels": tool.config.labels}
    )


def cut(text: str, most_bytes: int) -> str:
    """Never in the middle of a character."""
    return text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")


def cut_marker(rest: str, unread_bytes: int, *, reader: str | None, call_id: str, offset: int) -> str:
    """Says how much is missing, and how to get it."""
    kept = len(rest.encode())
    amount = f"{kept + unread_bytes} more bytes" if unread_bytes >= 0 else "an unknown amount more"
    if unread_bytes < 0 and kept:
        amount = f"more than {kept} further bytes"
    if reader and rest:
        advice = f"To read on, call {reader} with {compact({'call': call_id, 'offset': offset})}."
    else:
        advice = "To see the rest, make a narrower request; never repeat a write for that."
    return f"\n\n[Truncated: the result has {amount}. {advice}]"


def _withheld(success: Success, value: Any, tool: Tool, variables: dict[str, Any]) -> Failure | None:
    if not (source := tool.config.authorize_result) or success.unusable:
        return None
    try:
        # What was not read to its end cannot be judged.
        allowed = not success.unread_bytes and expression(source).evaluate(
            {**variables, "result": value}, bool
        )
    except ExpressionError:
        allowed = False
    return None if allowed else Failure("policy", "not_found_or_forbidden", WITHHELD, no_effect=True)


def _unusable(success: Success, value: Any, tool: Tool, redactor: Redactor) -> Failure | None:
    if success.unusable:
        problem = success.unusable
    elif tool.output and success.unread_bytes:
        problem = "it is too large to check against the tool's output schema"
    elif tool.output and (errors := tool.output.errors(value)):
        problem = f"it does not fit the tool's output schema ({'; '.join(errors[:3])})"
    else:
        return None
    message = redactor.text(sanitize(f"The tool's result cannot be used: {problem.rstrip('.')}."))
    return Failure("tool", "invalid_result", message, no_effect=True)


def _released(
    success: Success,
    value: Any,
    tool: Tool,
    call_id: str,
    reader: Callable[[], str | None],
    redactor: Redactor,
) -> Result:
    # Redaction comes before any cut, which could otherwise leave half a secret unrecognised.
    value = (
        redactor.beginning(value)
        if success.unread_bytes and isinstance(value, str)
        else redactor.value(value)
    )
    if tool.config.neutralize:
        value = neutralize(value)
    text = value if isinstance(value, str) else "" if value is None else compact(value)
    attachments, left_out = _attached(success.attachments, tool.config, redactor)
    result = _capped(text, success.unread_bytes, tool, call_id, reader) or Result(text, value)
    content = result.content
    if not content.strip():
        content = "The call succeeded and returned only attachments." if success.attachments else EMPTY
    notes = (f"[{redactor.text(sanitize(note))}]" for note in (*success.notes, *left_out))
    notes = (neutralize(note) if tool.config.neutralize else note for note in notes)
    return replace(result, content="\n\n".join((content, *notes)), attachments=attachments)


def _capped(
    text: str, unread_bytes: int, tool: Tool, call_id: str, reader: Callable[[], str | None]
) -> Result | None:
    shown = cut(text, tool.config.max_result)
    if len(shown) == len(text) and not unread_bytes:
        return None
    kept = cut(text, read_limit(tool.config))
    if unread_bytes >= 0:
        unread_bytes += len(text[len(kept) :].encode())
    marker = cut_marker(
        kept[len(shown) :],
        unread_bytes,
        reader=reader(),
        call_id=call_id,
        offset=len(shown),
    )
    return Result(shown + marker, truncated=True, kept=kept, unread_bytes=unread_bytes)


def _reader(tool: Tool, agent: AgentFacts, toolset: str) -> str | None:
    """The catalog's tool for reading on, if it has one that this agent could use in this call's run."""
    for each in tool.catalog.tools.values():
        if each.config.builtin == "read_result" and is_offered(each, agent) and each.policy.is_in(toolset):
            return portable_name(each.name)
    return None


def _attached(
    attachments: tuple[Attachment, ...], config: ToolConfig, redactor: Redactor
) -> tuple[list[dict[str, str]], list[str]]:
    """The attachments that fit, and a note if any did not."""
    kept: list[dict[str, str]] = []
    room = MOST_ATTACHED_BYTES
    unsearchable = 0
    for attachment in attachments[:MOST_ATTACHMENTS]:
        if len(attachment.data) > room:
            continue
        data = _redacted_if_text(attachment.data, redactor)
        if data is None and config.redact and not attachment.media_type.startswith(("image/", "audio/")):
            unsearchable += 1
            continue
        room -= len(attachment.data)
        kept.append(
            {
                "media_type": sanitize(attachment.media_type)[:100],
                "name": redactor.text(sanitize(attachment.name))[:200],
                "data": base64.b64encode(
                    redactor.scrub_bytes(attachment.data) if data is None else data
                ).decode(),
            }
        )
    notes = [f"{unsearchable} of the attachments were withheld: their fields cannot be redacted."] * bool(
        unsearchable
    )
    if missing := len(attachments) - len(kept) - unsearchable:
        limits = f"{MOST_ATTACHMENTS} attachments and {MOST_ATTACHED_BYTES} bytes"
        notes.append(f"{missing} of the attachments were left out: a result may have {limits}.")
    return kept, notes


def _redacted_if_text(data: bytes, redactor: Redactor) -> bytes | None:
    try:
        return None if b"\0" in data else str(redactor.value(data.decode())).encode()
    except UnicodeDecodeError:
        return None
