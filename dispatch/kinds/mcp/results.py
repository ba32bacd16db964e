"""What an MCP tool's result says."""

import base64
from contextlib import suppress
from typing import Any

from dispatch.config.tools import ToolConfig
from dispatch.kinds.base import Attachment, Failure, Success
from dispatch.kinds.http import answers
from dispatch.kinds.mcp.protocol import Json
from dispatch.values.redaction import Redactor
from dispatch.values.strict import compact, parse_output, sanitize
from sandbox.egress import Response


def outcome_of(result: Json, tool: ToolConfig, hostnames: list[str]) -> Success | Failure:
    content = result.get("content") or []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        if result.get("isError"):
            return Failure("tool", "tool_error", "The tool failed.", no_effect=True)
        return Success(unusable="Its content is not a list of MCP's blocks.")
    texts, attachments, notes = [], [], []
    for block in content:
        try:
            part = _part(block)
        except (KeyError, TypeError, ValueError, AttributeError):
            notes.append("A part of the result could not be read, and is left out.")
        else:
            attachments.append(part) if isinstance(part, Attachment) else texts.append(part)
    if result.get("isError"):
        reason = reason_given("\n".join(texts), tool, hostnames)
        return Failure("tool", "tool_error", reason or "The tool failed.", no_effect=True)
    value = _value(texts, sanitize(result.get("structuredContent")), tool)
    return Success(value, tuple(attachments), notes=tuple(dict.fromkeys(notes)))


def reason_given(text: str, tool: ToolConfig, hostnames: list[str]) -> str:
    """The server's own words, without its stack traces, secrets and addresses."""
    as_answer = Response(400, {}, sanitize(text).encode())
    return answers.reason_given(as_answer, Redactor(tool.redact, detect=tool.detect_secrets), hostnames)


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
