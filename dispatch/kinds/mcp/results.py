"""What an MCP tool's result says."""

import base64
from contextlib import suppress
from typing import Any

from dispatch.catalog.kind import Attachment, Deferred, Failure, Kind, Success
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.kinds.http.answers import without_internals
from dispatch.kinds.mcp import gateways
from dispatch.kinds.mcp.protocol import Json
from dispatch.values.strict import compact, parse_output, sanitize


def outcome_of(result: Json, kind: Kind, *, as_text: bool = False) -> Success | Failure | Deferred:
    answer = _answer(result, kind.tool, as_text=as_text and not result.get("isError"))
    if not result.get("isError"):
        return answer
    inner = gateways.call_in(result)
    if deferred := inner and inner.deferred():
        return deferred
    # SDKs send `isError` for any exception, so alone it says nothing of the effect.
    texts = (block.get("text") for block in _blocks(result) or ())
    reason = without_internals("\n".join(text for text in texts if isinstance(text, str)), kind)
    if inner:
        return Failure("tool", "tool_error", reason or "The tool failed.", no_effect=inner.had_no_effect)
    return Failure("tool", "tool_error", reason or "The tool failed.", answer=answer)


def _blocks(result: Json) -> list[Json] | None:
    content = result.get("content") or []
    return content if isinstance(content, list) and all(isinstance(each, dict) for each in content) else None


def _answer(result: Json, tool: ToolConfig, *, as_text: bool) -> Success:
    if (blocks := _blocks(result)) is None:
        return Success(unusable="Its content is not a list of MCP's blocks.")
    texts, attachments, notes = [], [], []
    for block in blocks:
        try:
            part = _part(block)
        except (KeyError, TypeError, ValueError, AttributeError):
            notes.append("A part of the result could not be read, and is left out.")
        else:
            attachments.append(part) if isinstance(part, Attachment) else texts.append(part)
    structured = sanitize(result.get("structuredContent"))
    value = sanitize("\n".join(texts)) if as_text and texts else _value(texts, structured, tool)
    return Success(value, tuple(attachments), notes=tuple(dict.fromkeys(notes)))


def _part(block: Json) -> str | Attachment:
    kind = block["type"]
    if kind == "resource_link":
        return compact(sanitize({key: block[key] for key in block if key not in ("_meta", "annotations")}))
    held = block["resource"] if kind == "resource" else block
    if kind in ("text", "resource") and isinstance(held.get("text"), str):
        return str(held["text"])
    data = base64.b64decode(held["blob" if kind == "resource" else "data"])
    name = str(held.get("uri", "")).rpartition("/")[2]
    return Attachment(str(held.get("mimeType") or "application/octet-stream"), data, name)


def _value(texts: list[str], structured: Any, tool: ToolConfig) -> Any:
    """One copy of what a server often says twice, as JSON if it can be, so that fields are redacted."""
    parts = [_parsed(text) for text in texts]
    prose = "\n".join(part for part in parts if isinstance(part, str))
    if structured is None:
        if all(isinstance(part, str) for part in parts):
            return prose if parts else None
        return parts[0] if len(parts) == 1 else parts
    if not prose or tool.redact or tool.output or tool.authorize_result:
        return structured
    # SDKs wrap a plain value in an object with one key.
    inner = (
        next(iter(structured.values()))
        if isinstance(structured, dict) and len(structured) == 1
        else structured
    )
    if inner == prose:
        return prose
    return structured if inner == parts or compact(inner) == prose else {"text": prose, "data": structured}


def _parsed(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_output(text)
    return sanitize(text)
