"""The gateway's tools for LangChain and LangGraph."""

import base64
from collections.abc import Iterable
from typing import Any, Unpack

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config, run_in_executor
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt, interrupt
from pydantic import Field

from secondkey_client.adapters.common import LISTING, Holds, hold_notice, pauses, replay_key, text_and_images
from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.objects import Call, Json
from secondkey_client.operations import CallOptions, ToolOptions
from secondkey_client.synchronous import Secondkey


class SecondkeyTool(BaseTool):
    """With `pauses`, a held call interrupts the graph. Resuming only asks the gateway again."""

    gateway: Secondkey | AsyncSecondkey = Field(exclude=True)
    pauses: bool = False

    def _to_args_and_kwargs(
        self, tool_input: str | Json, tool_call_id: str | None
    ) -> tuple[tuple[str, ...], Json]:
        # Spread as keywords, a tool's own `config` or `self` would collide with LangChain's.
        return (), {"arguments": tool_input, "call_id": tool_call_id}

    def _run(self, arguments: Json | str, call_id: str | None) -> ToolMessage | str:
        if not isinstance(self.gateway, Secondkey):
            raise TypeError("These tools have an AsyncSecondkey, so run them with ainvoke or astream.")
        propose, options = (
            self.gateway.submit if self.pauses else self.gateway.call,
            self._options(arguments, call_id),
        )
        while (call := propose(self.name, arguments, **options)).is_held:
            interrupt(hold_notice(call))
        return self._message(call, call_id)

    async def _arun(self, arguments: Json | str, call_id: str | None) -> ToolMessage | str:
        if isinstance(self.gateway, Secondkey):
            return await run_in_executor(None, self._run, arguments, call_id)
        propose, options = (
            self.gateway.submit if self.pauses else self.gateway.call,
            self._options(arguments, call_id),
        )
        while (call := await propose(self.name, arguments, **options)).is_held:
            interrupt(hold_notice(call))
        return self._message(call, call_id)

    def _options(self, arguments: Json | str, call_id: str | None) -> CallOptions:
        # A graph's task keeps its name when it is resumed, and no other has it. Providers' ids may repeat.
        task = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns")
        key = replay_key(*self.gateway.scope, task, call_id, self.name, arguments) if task else None
        return {"id": call_id, "idempotency_key": key}

    def _message(self, call: Call, call_id: str | None) -> ToolMessage | str:
        text, images = text_and_images(call)
        if call_id is None:
            return text
        blocks: list[str | Json] = [
            {"type": "image", "mime_type": image.media_type, "base64": base64.b64encode(image.data).decode()}
            for image in images
        ]
        return ToolMessage(
            [{"type": "text", "text": text}, *blocks] if blocks else text,
            tool_call_id=call_id,
            name=self.name,
            status="error" if call.is_error else "success",
            artifact={"secondkey_call": call.id, "status": call.status, "data": call.data},
        )


def load_tools(
    gateway: Secondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
) -> list[BaseTool]:
    return _tools(gateway, gateway.tools(LISTING, **filters), holds)


async def aload_tools(
    gateway: AsyncSecondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
) -> list[BaseTool]:
    return _tools(gateway, await gateway.tools(LISTING, **filters), holds)


def resume(
    gateway: Secondkey, interrupts: Iterable[Interrupt], *, timeout: float | None = None
) -> Command[Any]:
    """Wait for each held call to end (`timeout` is for each), and give the command that resumes the graph."""
    held = _held(interrupts)
    return Command(resume={id: gateway.wait(call, timeout=timeout).status for id, call in held.items()})


async def aresume(
    gateway: AsyncSecondkey, interrupts: Iterable[Interrupt], *, timeout: float | None = None
) -> Command[Any]:
    held = _held(interrupts)
    return Command(
        resume={id: (await gateway.wait(call, timeout=timeout)).status for id, call in held.items()}
    )


def _held(interrupts: Iterable[Interrupt]) -> dict[str, str]:
    """The application's own interrupts are left alone."""
    return {
        each.id: each.value["secondkey_call"]
        for each in interrupts
        if isinstance(each.value, dict) and "secondkey_call" in each.value
    }


def _tools(gateway: Secondkey | AsyncSecondkey, definitions: list[Json], holds: Holds) -> list[BaseTool]:
    return [
        SecondkeyTool(
            name=each["name"],
            description=each["description"],
            args_schema=each["parameters"],
            gateway=gateway,
            pauses=pauses(holds),
        )
        for each in definitions
    ]
