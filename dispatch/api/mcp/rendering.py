"""Tools and calls in MCP's shapes."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote

from dispatch.api.answers import connect_url, result_of, review_url
from dispatch.api.formats import FORMATS
from dispatch.api.formats.media import IMAGES, text_and_media
from dispatch.calls.envelope import Envelope
from dispatch.calls.job import agent_facts
from dispatch.calls.repeats import NOT_RUN_AGAIN
from dispatch.catalog.discovery import visible_tools
from dispatch.catalog.in_force import Catalog
from dispatch.kinds.mcp.gateways import CALL_META, WAIT_TOOL
from dispatch.kinds.results import Result
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.values.strict import compact

Json = dict[str, Any]

# Many clients give up on a request after a minute.
LONGEST_SILENCE = 50
POLL_MILLISECONDS = 1000
WAIT_INPUT = {
    "type": "object",
    "properties": {
        "handle": {
            "type": "string",
            "pattern": "^(call|plan)_[0-9a-z]+$",
            "description": "From the waiting result.",
        },
        "seconds": {
            "type": "number",
            "minimum": 0,
            "maximum": LONGEST_SILENCE,
            "description": "How long to wait. By default, a few seconds. Lower it if the call times out.",
        },
    },
    "required": ["handle"],
    "additionalProperties": False,
}
WAIT_DESCRIPTION = (
    "Get the outcome of a call that was waiting for a person's approval, or was still running. "
    "It only waits: it cannot approve anything, and never runs a call twice."
)


def free_name(catalog: Catalog, name: str) -> str:
    """Our own tools give way to the catalog, which has their names if it guards another gateway."""
    while catalog.find(name):
        name += "_"
    return name


def wait_tool_name(catalog: Catalog) -> str:
    return free_name(catalog, WAIT_TOOL)


def tool_list(envelope: Envelope) -> list[Json]:
    catalog = envelope.caller.catalog
    visible = visible_tools(catalog, agent_facts(envelope.caller.agent), toolset=envelope.toolset)
    # An MCP client has no way to claim a call and run it itself.
    usable = [tool for tool in visible if not tool.kind.runs_in_client]
    waiter = {
        "name": wait_tool_name(catalog),
        "description": WAIT_DESCRIPTION,
        "inputSchema": WAIT_INPUT,
        "annotations": {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False},
    }
    return [*FORMATS["mcp"].tools(usable, strict=False, native_waiting=False), waiter]


def will_be_held(call: Call, catalog: Catalog) -> bool:
    tool = catalog.tools.get(call.tool)
    if not (tool and tool.config.high_impact and call.status == Status.QUEUED and not call.round):
        return False
    return not tool.policy.observes(call.facts["agent"], call.facts["now"])


def error_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def call_result(call: Call, catalog: Catalog, *, is_copy: bool = False) -> Json:
    result = result_of(call)
    meta = {CALL_META: _facts(call)}
    if result.emulated:
        meta[CALL_META]["emulated"] = True
    if call.is_open:
        handle = compact({"handle": call.id})
        advice = f"To get the outcome, call {wait_tool_name(catalog)} with {handle}."
        ahead = " It will need a person's approval first." if will_be_held(call, catalog) else _where(call)
        meta[CALL_META]["wait_tool"] = wait_tool_name(catalog)
        return {**error_result(f"{result.content}{ahead} {advice}"), "_meta": meta}
    answer: Json = {
        "content": _blocks(result, call),
        "isError": call.status != Status.SUCCEEDED,
        "_meta": meta,
    }
    # Some clients show only this when it is there, so it is left out if the text says anything more.
    if is_copy:
        answer["content"].append({"type": "text", "text": NOT_RUN_AGAIN})
    elif isinstance(result.data, dict) and result.content == compact(result.data):
        answer["structuredContent"] = result.data
    return answer


def task(call: Call) -> Json:
    status = "working" if call.is_open else "cancelled" if call.status == Status.CANCELLED else "completed"
    said = result_of(call).message + _where(call)
    return {
        "taskId": call.id,
        "status": status,
        **({"statusMessage": said} if said else {}),
        "createdAt": call.created_at.isoformat(),
        "lastUpdatedAt": call.changed_at.isoformat(),
        "ttlMs": None,
        "pollIntervalMs": POLL_MILLISECONDS,
        "_meta": {CALL_META: _facts(call)},
    }


def _where(call: Call) -> str:
    is_held = call.reported_status == Status.PENDING_APPROVAL
    return f" It can be reviewed at {review_url(call)} ." if is_held else ""


def _facts(call: Call) -> Json:
    """For the application, which should not have to read prose."""
    facts = {"id": call.id, "status": call.reported_status}
    if call.reported_status == Status.PENDING_APPROVAL:
        expiry = (call.upstream_approval or {}).get("expires_at") or (
            call.expires_at and call.expires_at.isoformat()
        )
        return {**facts, "code": "approval_required", "url": review_url(call), "expires_at": expiry}
    if url := connect_url(call):
        facts["connect_url"] = url
    return {**facts, "code": call.error_code} if call.error_code else facts


def _blocks(result: Result, call: Call) -> list[Json]:
    pictures = [each for each in result.attachments if each["media_type"].startswith("image/")]
    text, images = text_and_media(replace(result, attachments=pictures), IMAGES)
    return [
        {"type": "text", "text": text},
        *({"type": "image", "data": image.data, "mimeType": image.type} for image in images),
        *(_file(each, call) for each in result.attachments if each not in pictures),
    ]


def _file(attachment: dict[str, str], call: Call) -> Json:
    media_type, data = attachment["media_type"], attachment["data"]
    if media_type.startswith("audio/"):
        return {"type": "audio", "data": data, "mimeType": media_type}
    uri = f"secondkey://{call.id}/{quote(attachment['name'], safe='')}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}}
