"""MCP's methods. Nothing that a client sends here, an "accept" included, can approve a call."""

import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeVar

from mcp import MCPError, Method, types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import ConfigDict

from dispatch.actions import cancel_call
from dispatch.api import long_polls
from dispatch.api.answers import result_of
from dispatch.api.mcp import delivery, plans, rendering
from dispatch.api.mcp.context import RequestContext
from dispatch.api.mcp.faults import as_protocol_errors
from dispatch.api.mcp.rendering import Json
from dispatch.calls import intake
from dispatch.calls.intake import Accepted
from dispatch.calls.proposals import Proposal
from dispatch.calls.repeats import Joined
from dispatch.calls.turns import owe_outcomes
from dispatch.kinds.mcp.protocol import TASKS
from dispatch.models import Call
from dispatch.policy.endings import OPEN, Status
from dispatch.values.schemas import input_schema
from dispatch.values.strict import StrictError, read_arguments
from secondkey_common.errors import NotFound
from secondkey_common.threads import in_pool

Context = ServerRequestContext[Any]
P = TypeVar("P")

# No client gives up on a request sooner than this.
QUICK_SECONDS = 0.25
INSTRUCTIONS = (
    "Some calls wait for a person to approve them. Such a call has not been executed: tell the user, "
    "give them its review link, and use its handle to get the outcome."
)
_WAIT_INPUT = input_schema(rendering.WAIT_INPUT)


class TaskParams(types.RequestParams):
    task_id: str


class TaskAnswer(types.Result):
    model_config = ConfigDict(extra="allow")


def build_server() -> Server[Any]:
    server: Server[Any] = Server("secondkey", version=version("secondkey"), instructions=INSTRUCTIONS)
    server.middleware.clear()  # it would trace each call a second time
    server.extensions[TASKS] = {}
    server.add_request_handler("tools/list", types.PaginatedRequestParams, _served(list_tools))
    server.add_request_handler("tools/call", types.CallToolRequestParams, _served(call_tool))
    for name, handler in (("get", get_task), ("update", update_task), ("cancel", cancel_task)):
        method = Method(f"tasks/{name}", TaskParams, TaskAnswer, name_param="taskId")
        server.add_method(method, _served(handler))
    return server


def _served(
    handler: Callable[[Context, RequestContext, P], Awaitable[Json]],
) -> Callable[[Context, P], Awaitable[Any]]:
    async def serve(context: Context, params: P) -> Json:
        assert context.request
        with as_protocol_errors():
            return await handler(context, context.request.scope["visit"], params)

    return serve


async def list_tools(context: Context, visit: RequestContext, params: types.PaginatedRequestParams) -> Json:
    """Always one page, since many clients never ask for a second."""
    if params.cursor is not None:
        raise NotFound("There is no such cursor: the list has one page.")
    tools = await in_pool(lambda: [*plans.listed(visit.envelope), *rendering.tool_list(visit.envelope)])
    return {"resultType": "complete", "tools": tools, "ttlMs": 0, "cacheScope": "private"}


async def call_tool(context: Context, visit: RequestContext, params: types.CallToolRequestParams) -> Json:
    catalog = visit.envelope.caller.catalog
    if params.name == rendering.wait_tool_name(catalog):
        return {"resultType": "complete", **await _wait(context, visit)}
    if params.name == plans.tool_name(catalog):
        return {"resultType": "complete", **await _delivered(context, await plans.propose(visit))}
    call, is_copy = await _propose(context, visit, Proposal(params.name, visit.arguments))
    if call.status == Status.INVALID and call.error_code == "unknown_tool":
        raise NotFound(result_of(call).message)
    if call.is_open and _takes_tasks(context):
        return {"resultType": "task", **rendering.task(call)}
    return {"resultType": "complete", **rendering.call_result(call, catalog, is_copy=is_copy)}


async def get_task(context: Context, visit: RequestContext, params: TaskParams) -> Json:
    _require_tasks(context)
    call = await _collect(context, visit, params.task_id, 0)
    task = rendering.task(call)
    if task["status"] == "completed":
        task["result"] = {
            "resultType": "complete",
            **rendering.call_result(call, visit.envelope.caller.catalog),
        }
    return task


async def update_task(context: Context, visit: RequestContext, params: TaskParams) -> Json:
    """No task asks its client for input, so whatever it answers is ignored."""
    _require_tasks(context)
    await delivery.follow(visit.envelope, params.task_id, 0)
    return {}


async def cancel_task(context: Context, visit: RequestContext, params: TaskParams) -> Json:
    _require_tasks(context)
    await delivery.follow(visit.envelope, params.task_id, 0)
    call = await in_pool(cancel_call, params.task_id, actor=visit.envelope.caller.actor)
    if call.status == Status.CANCELLED:
        await delivery.deliver(call)
    return {}


async def _propose(context: Context, visit: RequestContext, proposal: Proposal) -> tuple[Call, bool]:
    """The call, and whether this request is a copy: it joined one whose outcome another request is given."""
    envelope, started = visit.envelope, time.monotonic()
    while True:
        accepted = await in_pool(
            intake.propose, envelope, proposal, idempotency_key=visit.idempotency_key, collect=True
        )
        call = accepted.call
        if accepted.progress or call.is_open:
            call = await _see_through(accepted, visit, started, 0 if _takes_tasks(context) else visit.wait)
        has_ended = accepted.call.status not in (*OPEN, Status.UNKNOWN)
        is_collecting = accepted.joined and has_ended and not visit.idempotency_key
        if not call.undelivered or await _has_left(context):
            return call, bool(accepted.joined) and call.status == Status.SUCCEEDED
        if await delivery.deliver(call):
            return call, accepted.joined == Joined.COPY
        if not is_collecting:
            return call, bool(accepted.joined) and call.status == Status.SUCCEEDED
        # Another repeat collected the result first, so this one is a new call.


async def _see_through(accepted: Accepted, visit: RequestContext, started: float, brief_wait: float) -> Call:
    """An allowed call is waited for as long as a client will bear; a held one, briefly."""
    call, caller = accepted.call, visit.envelope.caller

    def is_done_or_was_held(calls: long_polls.Calls) -> bool:
        return long_polls.are_done(calls) or _was_held(calls[call.id])

    patience = max(rendering.LONGEST_SILENCE, visit.wait)
    if is_owed := rendering.will_be_held(call, caller.catalog):
        # From the start, so that a repeat joins it even while a slow server is being inspected.
        await in_pool(owe_outcomes, [call])
        patience = visit.wait if visit.asked_wait is None else patience
    call = await long_polls.wait_for_new(caller, accepted, is_done_or_was_held, min(patience, QUICK_SECONDS))
    if not is_done_or_was_held({call.id: call}):
        if call.is_write and not is_owed:  # a client that gives up on a slow write will send it again
            is_owed = True
            await in_pool(owe_outcomes, [call])
        left = started + patience - time.monotonic()
        call = (await long_polls.wait_for(caller, [call.id], is_done_or_was_held, left))[call.id]
    if not (is_owed or call.is_open or call.round):
        return call
    if not is_owed:  # before any more waiting, so that the debt stands if the client gives up
        await in_pool(owe_outcomes, [call])
    return await delivery.follow(visit.envelope, call.id, started + brief_wait - time.monotonic())


def _was_held(call: Call) -> bool:
    return call.round > 0 or call.upstream_approval is not None


async def _wait(context: Context, visit: RequestContext) -> Json:
    try:
        arguments = read_arguments(visit.arguments)
        if errors := _WAIT_INPUT.errors(arguments):
            return rendering.error_result("; ".join(errors))
        handle, seconds = arguments["handle"], arguments.get("seconds", visit.wait)
        if handle.startswith("plan_"):
            return await _delivered(context, await plans.follow(visit.envelope, handle, seconds))
        call = await _collect(context, visit, handle, seconds)
    except (StrictError, NotFound) as error:
        return rendering.error_result(str(error))
    return rendering.call_result(call, visit.envelope.caller.catalog)


async def _collect(context: Context, visit: RequestContext, handle: str, seconds: float) -> Call:
    call = await delivery.follow(visit.envelope, handle, seconds)
    if not call.is_open:
        await in_pool(delivery.carry_labels, visit.envelope, call)
        if not await _has_left(context):
            await delivery.deliver(call)
    return call


async def _delivered(context: Context, of_plan: Json) -> Json:
    if not await _has_left(context):
        await plans.deliver(of_plan)
    return of_plan


async def _has_left(context: Context) -> bool:
    """A client that has hung up is still owed the result."""
    assert context.request
    return bool(await context.request.is_disconnected())


def _takes_tasks(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    return bool(capabilities and TASKS in (capabilities.extensions or {}))


def _require_tasks(context: Context) -> None:
    if not _takes_tasks(context):
        needed: Json = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "Declare the tasks extension.", needed)
