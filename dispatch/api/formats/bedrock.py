"""Amazon Bedrock Converse. Bytes are in base64, as on the wire; boto3 wants them decoded."""

import re
from collections import Counter
from typing import Any

from dispatch.api.formats.base import Answer, Format, Json, ProposedCall, late_outcome
from dispatch.api.formats.definitions import anthropic_definitions
from dispatch.api.formats.media import IMAGES, PDF, Media, text_and_media
from dispatch.api.formats.reading import (
    as_label,
    as_object,
    as_objects,
    model_message,
    refuse_foreign_calls,
    token_counts,
)
from dispatch.calls.turns import Usage
from dispatch.catalog.in_force import Tool

# Only these take a result's status, or an image in it.
_TAKES_MORE = re.compile(r"claude|\bnova\b", re.IGNORECASE)
_IN_ONE_MESSAGE = Counter(image=20, application=5)


class Bedrock(Format):
    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        return [
            {
                "toolSpec": {"name": d.name, "description": d.description, "inputSchema": {"json": d.schema}}
                | ({"strict": True} if d.strict else {})
            }
            for d in anthropic_definitions(tools, strict)
        ]

    def calls(self, message: Any) -> list[ProposedCall]:
        if not isinstance(message, list):
            foreign = ("tool_calls", "parts")
            message = model_message(message, roles=("assistant",), fields=("content",), foreign=foreign).get(
                "content"
            )
        blocks = as_objects(message or [], "message.content")
        refuse_foreign_calls(blocks, "message.content", own="bedrock")
        uses = (as_object(b["toolUse"], "a block's toolUse") for b in blocks if b.get("toolUse") is not None)
        return [
            ProposedCall(as_label(use.get("toolUseId")), as_label(use.get("name")), use.get("input"))
            for use in uses
            if use.get("type") != "server_tool_use"  # Bedrock runs and answers those itself
        ]

    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        takes_more, room = bool(_TAKES_MORE.search(model)), _IN_ONE_MESSAGE.copy()
        results = (_result(answer, position, takes_more, room) for position, answer in enumerate(answers))
        return _from_user([{"toolResult": result} for result in results])

    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        return _from_user([{"text": late_outcome(a, text_and_media(a.result)[0])} for a in answers])

    def usage(self, raw: Any) -> Usage:
        names = (
            "inputTokens",
            "outputTokens",
            "cacheReadInputTokens",
            "cacheWriteInputTokens",
            "totalTokens",
        )
        return Usage.of(*token_counts(raw, *names))


def _result(answer: Answer, position: int, takes_more: bool, room: Counter[str]) -> Json:
    text, media = text_and_media(answer.result, (*IMAGES, PDF) if takes_more else (PDF,), room)
    blocks = (_media(each, f"{answer.proposed.id} {position} {index}") for index, each in enumerate(media))
    status = {"status": "error" if answer.is_error else "success"} if takes_more else {}
    return {"toolUseId": answer.proposed.id, "content": [{"text": text}, *blocks], **status}


def _media(media: Media, label: str) -> Json:
    body = {"format": media.type.partition("/")[2], "source": {"bytes": media.data}}
    if media.type != PDF:
        return {"image": body}
    # A document's name must be plain, and unique in the conversation.
    name = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in label[-100:])
    return {"document": body | {"name": f"result-{name}"}}


def _from_user(blocks: list[Json]) -> list[Json]:
    return [{"role": "user", "content": blocks}] if blocks else []
