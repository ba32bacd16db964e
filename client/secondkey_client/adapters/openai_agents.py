"""The gateway's tools for the OpenAI Agents SDK."""

import base64
import json
import uuid
from contextlib import suppress
from typing import Any, Unpack

from agents import (
    FunctionTool,
    RunContextWrapper,
    RunState,
    Tool,
    ToolApprovalItem,
    ToolOutputImage,
    ToolOutputText,
    UserError,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from secondkey_client.adapters.common import (
    LISTING,
    Holds,
    counted,
    for_any_provider,
    pauses,
    replay_key,
    text_and_images,
)
from secondkey_client.adapters.openai_agents_messages import Listening, cut_reason
from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.errors import Refused
from secondkey_client.objects import Call, Json
from secondkey_client.operations import CallOptions, ToolOptions
from secondkey_client.providers import UNFINISHED


class SecondkeyTools:
    """With `holds="pause"`, a held call interrupts the run. The SDK's `approve` only lets the run go on."""

    def __init__(
        self, gateway: AsyncSecondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
    ) -> None:
        self._gateway = gateway
        self._pauses = pauses(holds)
        self._filters = filters
        self._withdrawing: set[RunContextWrapper[Any]] = set()

    async def load(self) -> list[Tool]:
        """For `Agent(tools=...)`."""
        return [self._tool(definition) for definition in await self._listed()]

    async def release(self, state: RunState[Any, Any], *, timeout: float | None = None) -> list[Call]:
        """Wait for each interrupted call's end, and let the run go on past it. Returns those still open.

        `timeout` is for each call. Interruptions of the application's own tools are left alone.
        """
        names = {definition["name"] for definition in await self._listed()}
        still_open = []
        for item in state.get_interruptions():
            if item.name in names:
                call = await self._gateway.wait(await self.call_of(item), timeout=timeout)
                if call.is_done:
                    state.approve(item)
                else:
                    still_open.append(call)
        return still_open

    async def call_of(self, item: ToolApprovalItem) -> Call:
        """The gateway's call behind an interruption: for its approval link, or to cancel it."""
        name, arguments = item.name or "", _parsed(item.arguments or "")
        options = self._options(name, arguments, item.call_id)
        options["finish_reason"] = await self._finish_reason(name, item.arguments or "", item.raw_item)
        return await self._gateway.submit(name, arguments, **options)

    async def _withdraw(self, item: ResponseFunctionToolCall, told: object) -> None:
        arguments = _parsed(item.arguments)
        options = self._options(item.name, arguments, item.call_id)
        # Its key finds the call. One that was never proposed now arrives as cut, and so cannot run.
        options["finish_reason"] = UNFINISHED
        call = await self._gateway.cancel(await self._gateway.submit(item.name, arguments, **options))
        if isinstance(told, str) and told != _output(call):
            _refuse_if_started(call)

    async def _withdraw_rejected(self, context: RunContextWrapper[Any]) -> None:
        """After a handoff or a stop, or if the provider keeps the conversation, no hook is shown the call."""
        if not (self._pauses and self._gateway.scope[0] and context.usage.requests):
            return
        if context in self._withdrawing:  # the SDK asks every tool at once, and one is enough
            return
        self._withdrawing.add(context)
        try:
            held = (await self._gateway.get_run())["held"]
            for (name, call_id), each in {(c["alias"], c["provider_id"] or ""): c for c in held}.items():
                if context.is_tool_approved(name, call_id) is not False or each["status"] == "cancelled":
                    continue
                call = await self._gateway.cancel(each["id"])
                # A tool that is rejected for good also seems so for calls that rightly ran before.
                if context.is_tool_approved(name, uuid.uuid4().hex) is not False:
                    _refuse_if_started(call)
        except Refused as refusal:
            if refusal.status != 404:  # the run has made no call yet
                raise
        finally:
            self._withdrawing.discard(context)

    async def _listed(self) -> list[Json]:
        return counted(await self._gateway.tools(LISTING, **for_any_provider(self._filters)), self._filters)

    async def _finish_reason(self, name: str, text: str, item: object) -> str | None:
        """The SDK keeps only the call's own status. Cut arguments are not JSON, unless none came."""
        if not text.strip():
            listed = await self._listed()
            if any(each["name"] == name and each["parameters"].get("properties") for each in listed):
                return UNFINISHED
        return getattr(item, "status", None)

    def _tool(self, definition: Json) -> FunctionTool:
        name = definition["name"]

        async def is_held(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
            options = self._options(name, arguments, call_id)
            options["finish_reason"] = cut_reason(context, call_id)
            options["turn"] = _turn(context)
            return (await self._gateway.submit(name, arguments, **options)).is_held

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            # It must be the very request that `is_held` made, and that was given no text.
            arguments = _parsed(text) if self._pauses else text
            options = self._options(name, arguments, context.tool_call_id)
            reason = cut_reason(context, context.tool_call_id)
            options["finish_reason"] = reason or await self._finish_reason(name, text, context.tool_call)
            options["turn"] = _turn(context)
            return _output(await self._gateway.call(name, arguments, **options))

        return FunctionTool(
            name,
            definition["description"],
            definition["parameters"],
            invoke,
            strict_json_schema=definition["strict"],
            is_enabled=Listening(self._withdraw, self._withdraw_rejected),
            needs_approval=is_held if self._pauses else False,
        )

    def _options(self, name: str, arguments: Json | str, call_id: str | None) -> CallOptions:
        key = replay_key(*self._gateway.scope, call_id, name, arguments)
        return {"id": call_id, "idempotency_key": key, "join": True}


def _refuse_if_started(rejected: Call) -> None:
    if rejected.status in ("running", "succeeded", "unknown"):
        raise UserError(
            f"{rejected.tool} was rejected in this run, but a reviewer had approved it and {rejected.id} is "
            f"{rejected.status}. Load the state again, and release it."
        )


def _turn(context: RunContextWrapper[Any]) -> str | None:
    """The SDK shows a tool nothing of the model's message. But a run's one `usage` counts them."""
    usage = context.usage
    run = vars(usage).setdefault("_secondkey_run", uuid.uuid4().hex)
    return f"{run}/{usage.requests}" if usage.requests else None


def _parsed(text: str) -> Json | str:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(text.strip() or "{}"), dict):
            return arguments
    return text


def _output(call: Call) -> str | list[ToolOutputText | ToolOutputImage]:
    text, images = text_and_images(call)
    urls = (f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in images)
    return [ToolOutputText(text=text), *(ToolOutputImage(image_url=url) for url in urls)] if images else text
