"""The gateway's tools for LangChain and LangGraph."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config, run_in_executor
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Interrupt, interrupt
from pydantic import Field

from secondkey_client.adapters.common import (
    LISTING,
    Holds,
    counted,
    for_any_provider,
    hold_notice,
    pauses,
    replay_key,
    text_and_images,
)
from secondkey_client.adapters.langchain_messages import origin_of
from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.objects import Call, Json
from secondkey_client.operations import CallOptions, ToolOptions
from secondkey_client.synchronous import Secondkey


class SecondkeyTool(BaseTool):
    """With `pauses`, a held call interrupts the graph. Resuming only asks the gateway again."""

    gateway: Secondkey | AsyncSecondkey = Field(exclude=True)
    pauses: bool = False

    @property
    def func(self) -> Callable[..., Any]:
        """LangGraph reads this function's annotations to learn what to inject."""
        return self._run

    def _to_args_and_kwargs(
        self, tool_input: str | Json, tool_call_id: str | None
    ) -> tuple[tuple[str, ...], Json]:
        # Spread as keywords, a tool's own `config` or `self` would collide with LangChain's.
        if isinstance(tool_input, str):
            return (), {"arguments": tool_input, "call_id": tool_call_id}
        arguments = dict(tool_input)
        runtime = arguments.pop("secondkey_runtime", None)
        return (), {"arguments": arguments, "call_id": tool_call_id, "secondkey_runtime": runtime}

    def _run(
        self,
        arguments: Json | str,
        call_id: str | None,
        secondkey_runtime: ToolRuntime = None,  # type: ignore[assignment]
    ) -> ToolMessage | str:
        if not isinstance(self.gateway, Secondkey):
            raise TypeError("These tools have an AsyncSecondkey, so run them with ainvoke or astream.")
        propose = self.gateway.submit if self.pauses else self.gateway.call
        options = self._options(arguments, call_id, secondkey_runtime)
        while (call := propose(self.name, arguments, **options)).is_held:
            interrupt(hold_notice(call))
        return self._message(call, call_id)

    async def _arun(
        self, arguments: Json | str, call_id: str | None, secondkey_runtime: Any = None
    ) -> ToolMessage | str:
        if isinstance(self.gateway, Secondkey):
            return await run_in_executor(None, self._run, arguments, call_id, secondkey_runtime)
        propose = self.gateway.submit if self.pauses else self.gateway.call
        options = self._options(arguments, call_id, secondkey_runtime)
        while (call := await propose(self.name, arguments, **options)).is_held:
            interrupt(hold_notice(call))
        return self._message(call, call_id)

    def _options(self, arguments: Json | str, call_id: str | None, runtime: Any) -> CallOptions:
        # A graph's task keeps its name when it is resumed, and no other has it. Providers' ids may repeat.
        task = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns")
        key = replay_key(*self.gateway.scope, task, call_id, self.name, arguments) if task else None
        origin = origin_of(call_id, self.name, arguments, getattr(runtime, "state", None))
        return {"id": call_id, "idempotency_key": key, "join": True, **origin}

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
    return _tools(gateway, counted(gateway.tools(LISTING, **for_any_provider(filters)), filters), holds)


async def aload_tools(
    gateway: AsyncSecondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
) -> list[BaseTool]:
    listed = await gateway.tools(LISTING, **for_any_provider(filters))
    return _tools(gateway, counted(listed, filters), holds)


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
