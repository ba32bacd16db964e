"""The gateway's tools for the OpenAI Agents SDK."""

import base64
import json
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
)
from agents.tool_context import ToolContext

from secondkey_client.adapters.common import LISTING, Holds, pauses, replay_key, text_and_images
from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.objects import Call, Json
from secondkey_client.operations import CallOptions, ToolOptions


class SecondkeyTools:
    """With `holds="pause"`, a held call interrupts the run. The SDK's `approve` only lets the run go on."""

    def __init__(
        self, gateway: AsyncSecondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
    ) -> None:
        self._gateway = gateway
        self._pauses = pauses(holds)
        self._filters = filters

    async def load(self) -> list[Tool]:
        """For `Agent(tools=...)`."""
        return [self._tool(definition) for definition in await self._gateway.tools(LISTING, **self._filters)]

    async def release(self, state: RunState[Any, Any], *, timeout: float | None = None) -> list[Call]:
        """Wait for each interrupted call's end, and let the run go on past it. Returns those still open.

        `timeout` is for each call. Interruptions of the application's own tools are left alone.
        """
        names = {definition["name"] for definition in await self._gateway.tools(LISTING, **self._filters)}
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
        return await self._gateway.submit(name, arguments, **self._options(name, arguments, item.call_id))

    def _tool(self, definition: Json) -> FunctionTool:
        name = definition["name"]

        async def is_held(_: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
            return (
                await self._gateway.submit(name, arguments, **self._options(name, arguments, call_id))
            ).is_held

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            # It must be the very request that `is_held` made, and that was given no text.
            arguments = _parsed(text) if self._pauses else text
            options = self._options(name, arguments, context.tool_call_id)
            return _output(await self._gateway.call(name, arguments, **options))

        return FunctionTool(
            name,
            definition["description"],
            definition["parameters"],
            invoke,
            strict_json_schema=definition["strict"],
            needs_approval=is_held if self._pauses else False,
        )

    def _options(self, name: str, arguments: Json | str, call_id: str | None) -> CallOptions:
        return {"id": call_id, "idempotency_key": replay_key(*self._gateway.scope, call_id, name, arguments)}


def _parsed(text: str) -> Json | str:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(text.strip() or "{}"), dict):
            return arguments
    return text


def _output(call: Call) -> str | list[ToolOutputText | ToolOutputImage]:
    text, images = text_and_images(call)
    urls = (f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in images)
    return [ToolOutputText(text=text), *(ToolOutputImage(image_url=url) for url in urls)] if images else text
