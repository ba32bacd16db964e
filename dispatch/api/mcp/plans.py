"""Plans over MCP: a tool that takes a list of calls, and a handle that the waiting tool follows."""

import time
from typing import Any

from pydantic import ValidationError

from dispatch.api import plans
from dispatch.api.answers import result_of, review_url
from dispatch.api.mcp import delivery
from dispatch.api.mcp.context import RequestContext
from dispatch.api.mcp.rendering import error_result, free_name, wait_tool_name
from dispatch.api.requests import PlanFields
from dispatch.calls.envelope import Envelope
from dispatch.calls.job import agent_facts
from dispatch.calls.plans import proposing
from dispatch.catalog.discovery import visible_tools
from dispatch.catalog.in_force import Catalog
from dispatch.models import Call, Plan
from dispatch.policy.endings import Status
from dispatch.values.paths import shorten
from dispatch.values.strict import compact, sanitize
from secondkey_common.errors import NotFound
from secondkey_common.threads import in_pool

Json = dict[str, Any]

PLAN_TOOL = "secondkey_plan"
PLAN_META = "secondkey/plan"
# Past this many characters of results, the rest are left to be fetched by their handles.
MOST_TOLD = 32_000
DESCRIPTION = (
    "Propose several calls to the other tools at once, so that a person can review them together. "
    "They run in order. If one does not succeed, those after it are cancelled, unless `independent` is true."
)
INPUT = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "maxLength": 200, "description": "What the plan is for."},
        "calls": {
            "type": "array",
            "minItems": 1,
            "maxItems": proposing.MOST_ROWS,
            "items": {
                "type": "object",
                "properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}},
                "required": ["tool"],
                "additionalProperties": False,
            },
        },
        "independent": {"type": "boolean"},
    },
    "required": ["calls"],
    "additionalProperties": False,
}


def tool_name(catalog: Catalog) -> str:
    return free_name(catalog, PLAN_TOOL)


def listed(envelope: Envelope) -> list[Json]:
    """Only for an agent that has a write which can be held."""
    catalog = envelope.caller.catalog
    tools = visible_tools(catalog, agent_facts(envelope.caller.agent), toolset=envelope.toolset)
    if not any(tool.can_be_held and tool.config.effect == "write" for tool in tools):
        return []
    hints = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False}
    return [
        {"name": tool_name(catalog), "description": DESCRIPTION, "inputSchema": INPUT, "annotations": hints}
    ]


async def propose(visit: RequestContext) -> Json:
    envelope, ends_at = visit.envelope, time.monotonic() + visit.wait
    try:
        draft = plans.draft_of(PlanFields.model_validate(visit.arguments or {}))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
        return error_result(sanitize("; ".join(faults)))
    tools = (envelope.caller.catalog.find(each.tool) for each in draft.proposals)
    if any(tool and tool.kind.runs_in_client for tool in tools):
        return error_result("One of these tools runs in the agent's own process, which MCP cannot reach.")
    key = visit.idempotency_key
    plan = await in_pool(proposing.propose, envelope, draft, idempotency_key=key, collect=True)
    return await _see_through(envelope, plan, ends_at - time.monotonic())


async def follow(envelope: Envelope, handle: str, seconds: float) -> Json:
    plan = await in_pool(plans.access_plan, envelope.caller, handle)
    if plan.run.principal_id != envelope.principal_id:  # the model supplies the handle
        raise NotFound("This agent has no such plan.")
    return await _see_through(envelope, plan, seconds)


async def deliver(result: Json) -> None:
    """Once its client has the outcome, the same plan again is a new one."""
    if (facts := result.get("_meta", {}).get(PLAN_META)) and facts["done"]:
        await in_pool(Plan.objects.filter(id=facts["id"]).update, undelivered=False)


async def _see_through(envelope: Envelope, plan: Plan, seconds: float) -> Json:
    await plans.wait_for(envelope.caller, plan, seconds, through_holds=True)
    return await in_pool(_result, envelope, plan)


def _result(envelope: Envelope, plan: Plan) -> Json:
    calls, approval = plans.calls_of(plan), plans.open_approval(plan.id)
    for call in {call.tool: call for call in calls if call.attempts and not call.is_open}.values():
        delivery.carry_labels(envelope, call)
    is_done, waiter = not any(call.is_open for call in calls), wait_tool_name(envelope.caller.catalog)
    facts = {
        "id": plan.id,
        "done": is_done,
        "url": approval and approval["url"],
        "calls": [{"id": call.id, "status": call.reported_status} for call in calls],
    }
    succeeded = sum(call.status == Status.SUCCEEDED for call in calls)
    lines = [f"{succeeded} of this plan's {len(calls)} calls have succeeded."]
    if not is_done:
        lines += [
            "Those that are waiting have not been executed. Do not say that they are done.",
            *([f"A person can review the plan at {approval['url']} ."] if approval else []),
            f"To get the outcome, call {waiter} with {compact({'handle': plan.id})}.",
        ]
    lines += _outcomes(calls, waiter, has_review=bool(approval))
    return {**error_result("\n".join(lines)), "isError": succeeded < len(calls), "_meta": {PLAN_META: facts}}


def _outcomes(calls: list[Call], waiter: str, *, has_review: bool) -> list[str]:
    """Each result is quoted, so that none can pass for another call's line."""
    lines, room = [], MOST_TOLD
    for number, call in enumerate(calls, 1):
        lead = f"{number}. {compact(shorten(call.tool))} {call.reported_status}"
        if call.reported_status == Status.PENDING_APPROVAL and not has_review:
            lines.append(f"{lead}: it needs a review of its own, at {review_url(call)} .")
        elif not call.is_open:
            result = result_of(call)
            fits = len(result.content) <= room and not result.attachments
            room -= len(result.content) * fits
            lines.append(
                f"{lead}: {compact(result.content) if fits else f'{waiter} gives its result, for {call.id}'}"
            )
    return lines
