"""OpenAI Chat Completions, and the many servers that copy it."""

from typing import Any

from dispatch.api.formats.base import Answer, Format, Json, ProposedCall, late_outcome
from dispatch.api.formats.definitions import openai_definitions
from dispatch.api.formats.media import text_and_media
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


class OpenAIChat(Format):
    most_tools = 128

    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        return [{"type": "function", "function": function} for function in openai_definitions(tools, strict)]

    def calls(self, message: Any) -> list[ProposedCall]:
        message = model_message(
            message,
            roles=("assistant",),
            fields=("tool_calls", "content"),
            foreign=("parts", "function_call"),
        )
        if isinstance(content := message.get("content"), list):
            refuse_foreign_calls(as_objects(content, "message.content"), "message.content", own="openai-chat")
        calls = as_objects(message.get("tool_calls") or [], "message.tool_calls")
        return [_call(call, f"message.tool_calls[{index}]") for index, call in enumerate(calls)]

    def finish_reason(self, message: Any) -> str | None:
        return "refusal" if message.get("refusal") else None

    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": answer.proposed.id, "content": text_and_media(answer.result)[0]}
            for answer in answers
        ]

    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        return [{"role": "user", "content": late_outcome(a, text_and_media(a.result)[0])} for a in answers]

    def usage(self, raw: Any) -> Usage:
        prompt, output, read, written, total = token_counts(
            raw,
            "prompt_tokens",
            "completion_tokens",
            "prompt_tokens_details.cached_tokens",
            "prompt_tokens_details.cache_write_tokens",
            "total_tokens",
        )
        return Usage.of(prompt - read - written, output, read, written, total)


def _call(call: Json, where: str) -> ProposedCall:
    kind, arguments = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    body = as_object(call.get(kind), f"{where}.{kind}")
    return ProposedCall(as_label(call.get("id")), as_label(body.get("name")), body.get(arguments))
