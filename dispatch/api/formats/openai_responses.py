"""OpenAI Responses. The message is the response's `output` list."""

from typing import Any

from dispatch.api.formats.base import Answer, Format, Json, Malformed, ProposedCall, late_outcome
from dispatch.api.formats.definitions import openai_definitions
from dispatch.api.formats.media import IMAGES, PDF, Media, text_and_media
from dispatch.api.formats.reading import as_label, as_objects, refuse_foreign_calls, token_counts
from dispatch.calls.turns import Usage
from dispatch.catalog.in_force import Tool
from dispatch.values.strict import sanitize

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


class OpenAIResponses(Format):
    most_tools = 128

    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        extra = {"async": True} if native_waiting else {}
        return [{"type": "function", **function, **extra} for function in openai_definitions(tools, strict)]

    def calls(self, message: Any) -> list[ProposedCall]:
        if isinstance(message, dict):
            raise Malformed("message must be the response's `output` list")
        items = as_objects(message, "message")
        refuse_foreign_calls(items, "message", own="openai-responses")
        return [_call(item) for item in items if as_label(item.get("type")) in _ARGUMENTS]

    def finish_reason(self, message: Any) -> str | None:
        for item in message:
            kind, status, parts = as_label(item.get("type")), item.get("status"), item.get("content")
            if kind in (*_ARGUMENTS, "message") and status in ("incomplete", "in_progress"):
                return str(status)
            if isinstance(parts, list) and any(
                isinstance(p, dict) and p.get("type") == "refusal" for p in parts
            ):
                return "refusal"
        return None

    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        # An asynchronous call gets no output at all until it has its real one.
        return [_output(a) for a in answers if not (a.waiting and native_waiting and _is_async(a))]

    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        return [_output(a) if native_waiting and _is_async(a) else _told(a) for a in answers]

    def usage(self, raw: Any) -> Usage:
        prompt, output, read, written, total = token_counts(
            raw,
            "input_tokens",
            "output_tokens",
            "input_tokens_details.cached_tokens",
            "input_tokens_details.cache_write_tokens",
            "total_tokens",
        )
        return Usage.of(prompt - read - written, output, read, written, total)


def _call(item: Json) -> ProposedCall:
    name = as_label(item.get("name"))
    echo = {key: sanitize(item[key]) for key in ("namespace", "caller") if item.get(key)}
    echo |= {"type": item["type"], "async": (item.get("async") or item.get("async_")) is True}
    # A namespace is part of a tool's identity: `crm.search` must not run the gateway's `search`.
    if namespace := as_label(item.get("namespace")):
        name, echo["name"] = f"{namespace}.{name}", name
    return ProposedCall(as_label(item.get("call_id")), name, item.get(_ARGUMENTS[item["type"]]), echo)


def _is_async(answer: Answer) -> bool:
    return bool(answer.proposed.echo.get("async", True))


def _output(answer: Answer) -> Json:
    echo = answer.proposed.echo
    text, media = text_and_media(answer.result, (*IMAGES, PDF))
    return {
        "type": f"{echo.get('type', 'function_call')}_output",
        "call_id": answer.proposed.id,
        "output": _parts(text, media) if media else text,
        **{key: echo[key] for key in ("name", "namespace", "caller") if key in echo},
    }


def _told(answer: Answer) -> Json:
    return {"role": "user", "content": late_outcome(answer, text_and_media(answer.result)[0])}


def _parts(text: str, media: list[Media]) -> list[Json]:
    parts = [{"type": "input_text", "text": text}]
    for each in media:
        if each.type == PDF:
            parts.append({"type": "input_file", "filename": "result.pdf", "file_data": each.url})
        else:
            parts.append({"type": "input_image", "image_url": each.url, "detail": "auto"})
    return parts
