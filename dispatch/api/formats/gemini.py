"""Gemini generateContent. It is read in the wire's camelCase or the Python SDK's snake_case."""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from dispatch.api.formats.base import Answer, Format, Json, ProposedCall, late_outcome
from dispatch.api.formats.definitions import define
from dispatch.api.formats.media import PDF, text_and_media
from dispatch.api.formats.reading import (
    as_label,
    as_object,
    as_objects,
    model_message,
    refuse_foreign_calls,
    token_counts,
)
from dispatch.calls.finish_reasons import UNFINISHED
from dispatch.calls.turns import Usage
from dispatch.catalog.in_force import Tool

_MEDIA = ("image/png", "image/jpeg", "image/webp", PDF)
# Before Gemini 3, Vertex refuses media in a response, and media beside it spoils the count of responses.
_TAKES_MEDIA = re.compile(r"gemini-([3-9]|[1-9][0-9])\b", re.IGNORECASE)


class Gemini(Format):
    most_tools = 512

    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        declarations = [
            {"name": d.name, "description": d.description, "parametersJsonSchema": d.schema}
            for d in map(define, tools)
        ]
        return [{"functionDeclarations": declarations}] if declarations else []

    def calls(self, message: Any) -> list[ProposedCall]:
        return [
            ProposedCall(as_label(c.get("id")), as_label(c.get("name")), c.get("args"))
            for c in _calls(message)
        ]

    def finish_reason(self, message: Any) -> str | None:
        """Vertex can stream a call's arguments, and each piece then says that it is one."""
        marks = ("willContinue", "will_continue", "partialArgs", "partial_args")
        return UNFINISHED if any(call.get(mark) for call in _calls(message) for mark in marks) else None

    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        accepted = _MEDIA if _TAKES_MEDIA.search(model) else ()
        return _from_user([{"functionResponse": _response(answer, accepted)} for answer in answers])

    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        return _from_user([{"text": late_outcome(a, text_and_media(a.result)[0])} for a in answers])

    def usage(self, raw: Any) -> Usage:
        prompt, tools, answer, thoughts, cached, total = token_counts(
            {to_camel(name): count for name, count in as_object(raw, "usage").items()},
            "promptTokenCount",
            "toolUsePromptTokenCount",
            "candidatesTokenCount",
            "thoughtsTokenCount",
            "cachedContentTokenCount",
            "totalTokenCount",
        )
        return Usage.of(prompt + tools - cached, answer + thoughts, cached, 0, total)


def _calls(message: Any) -> list[Json]:
    if not isinstance(message, list):
        foreign = ("tool_calls", "content")
        message = model_message(message, roles=("model",), fields=("parts",), foreign=foreign).get("parts")
    parts = as_objects(message or [], "message.parts")
    refuse_foreign_calls(parts, "message.parts", own="gemini")
    found = (part.get(key) for part in parts for key in ("functionCall", "function_call"))
    return [as_object(call, "a part's functionCall") for call in found if call is not None]


def _response(answer: Answer, accepted: tuple[str, ...]) -> Json:
    text, media = text_and_media(answer.result, accepted)
    response: Json = {
        "name": answer.proposed.name,
        "response": {"error" if answer.is_error else "output": text},
    }
    if answer.proposed.id:
        response["id"] = answer.proposed.id
    if media:
        response["parts"] = [{"inlineData": {"mimeType": each.type, "data": each.data}} for each in media]
    return response


def _from_user(parts: list[Json]) -> list[Json]:
    return [{"role": "user", "parts": parts}] if parts else []
