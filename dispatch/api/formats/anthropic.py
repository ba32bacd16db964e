"""Anthropic Messages."""

from typing import Any

from dispatch.api.formats.base import Answer, Format, Json, ProposedCall, late_outcome
from dispatch.api.formats.definitions import anthropic_definitions
from dispatch.api.formats.media import IMAGES, PDF, Media, text_and_media
from dispatch.api.formats.reading import (
    as_label,
    as_objects,
    model_message,
    refuse_foreign_calls,
    token_counts,
)
from dispatch.calls.turns import Usage
from dispatch.catalog.in_force import Tool
from dispatch.values.names import WAIT_TOOL

WAITED = "The wait is over. A call with no new result is still waiting."


class Anthropic(Format):
    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        listed: list[Json] = [
            {"name": d.name, "description": d.description, "input_schema": d.schema}
            | ({"strict": True} if d.strict else {})
            for d in anthropic_definitions(tools, strict)
        ]
        return [*listed, {"type": "wait_20261101", "name": WAIT_TOOL}] if native_waiting else listed

    def calls(self, message: Any) -> list[ProposedCall]:
        if not isinstance(message, list):
            foreign = ("tool_calls", "parts")
            message = model_message(message, roles=("assistant",), fields=("content",), foreign=foreign).get(
                "content"
            )
        blocks = [] if message is None or isinstance(message, str) else as_objects(message, "message.content")
        refuse_foreign_calls(blocks, "message.content", own="anthropic")
        return [_call(block) for block in blocks if block.get("type") == "tool_use"]

    def finish_reason(self, message: Any) -> str | None:
        return as_label(message.get("stop_reason")) if isinstance(message, dict) else None

    def is_wait(self, call: ProposedCall) -> bool:
        return call.name == WAIT_TOOL

    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        return _from_user([self._result(answer, native_waiting) for answer in answers])

    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        native = [answer for answer in answers if native_waiting and _can_run_on(answer)]
        told = [late_outcome(a, text_and_media(a.result)[0]) for a in answers if a not in native]
        return _from_user(
            [*(self._result(a, True) for a in native), *({"type": "text", "text": t} for t in told)]
        )

    def usage(self, raw: Any) -> Usage:
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        counts = token_counts(raw, *names)
        # The counts on top leave out some iterations, such as a compaction.
        steps = [
            token_counts(step, *names) for step in as_objects(raw.get("iterations") or [], "usage.iterations")
        ]
        return Usage.of(*(max(count, sum(step[n] for step in steps)) for n, count in enumerate(counts)))

    def _result(self, answer: Answer, native_waiting: bool) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": answer.proposed.id}
        if native_waiting and self.is_wait(answer.proposed):
            return block | {"content": WAITED}
        if toolset := answer.proposed.echo.get("toolset_name"):
            block["toolset_name"] = toolset
        text, media = text_and_media(answer.result, (*IMAGES, PDF))
        block["content"] = [{"type": "text", "text": text}, *map(_media, media)] if media else text
        # The API refuses a result that has both.
        if native_waiting and answer.waiting and _can_run_on(answer):
            return block | {"status": "running"}
        return block | {"is_error": answer.is_error}


def _call(block: Json) -> ProposedCall:
    name, echo = as_label(block.get("name")), {}
    # A member of one of Anthropic's toolsets must not run the gateway's tool of the same name.
    if toolset := as_label(block.get("toolset_name")):
        name, echo["toolset_name"] = f"{toolset}.{name}", toolset
    if isinstance(caller := block.get("caller"), dict) and caller.get("type") != "direct":
        echo["caller"] = as_label(caller.get("type"))
    return ProposedCall(as_label(block.get("id")), name, block.get("input"), echo)


def _can_run_on(answer: Answer) -> bool:
    """Only a direct call of a custom tool may be answered `running`."""
    return not answer.proposed.echo


def _media(media: Media) -> Json:
    source = {"type": "base64", "media_type": media.type, "data": media.data}
    return {"type": "document" if media.type == PDF else "image", "source": source}


def _from_user(blocks: list[Json]) -> list[Json]:
    return [{"role": "user", "content": blocks}] if blocks else []
