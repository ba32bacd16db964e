"""The gateway's tools for Pydantic AI."""

from typing import Any, Unpack

from pydantic_ai import (
    AbstractToolset,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    RunContext,
    ToolDefinition,
    ToolFailed,
    ToolsetTool,
)
from pydantic_core import SchemaValidator, core_schema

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
from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.objects import Call, Json
from secondkey_client.operations import ToolOptions

_LEFT_TO_THE_GATEWAY = SchemaValidator(core_schema.any_schema())


class SecondkeyToolset(AbstractToolset[Any]):
    """With `holds="pause"`, held calls end the run with `DeferredToolRequests`: make it an output type."""

    def __init__(
        self, gateway: AsyncSecondkey, *, holds: Holds = "block", **filters: Unpack[ToolOptions]
    ) -> None:
        self._gateway = gateway
        self._pauses = pauses(holds)
        self._filters = filters

    @property
    def id(self) -> str:
        return "secondkey"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            each["name"]: self._tool(each, ctx)
            for each in counted(
                await self._gateway.tools(LISTING, **for_any_provider(self._filters)), self._filters
            )
        }

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # Providers' ids may repeat from one response to the next, so the response is part of the key.
        response = next((each for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None)
        asked_at = response and response.timestamp
        key = replay_key(*self._gateway.scope, asked_at, ctx.tool_call_id, name, tool_args)
        propose = self._gateway.submit if self._pauses else self._gateway.call
        call = await propose(
            name,
            tool_args,
            id=ctx.tool_call_id,
            idempotency_key=key,
            join=True,
            turn=replay_key(asked_at, [call.tool_call_id for call in response.tool_calls])
            if response
            else None,
            finish_reason=_finish_reason(response) if response else None,
        )
        if call.is_held:
            raise CallDeferred(hold_notice(call))
        if isinstance(output := _output(call), ToolFailed):
            raise output
        return output

    async def results(
        self, requests: DeferredToolRequests, *, timeout: float | None = None
    ) -> DeferredToolResults:
        """Wait for every held call, for `deferred_tool_results`. Others' deferred calls are left to be added.

        They can only be answered together, so one that is open after `timeout` raises TimeoutError.
        """
        results = DeferredToolResults()
        for tool_call_id, notice in requests.metadata.items():
            if "secondkey_call" in notice:
                call = await self._gateway.wait(notice["secondkey_call"], timeout=timeout)
                if not call.is_done:
                    raise TimeoutError(f"{call.id} is still {call.status}. Ask again later.")
                results.calls[tool_call_id] = _output(call)
        return results

    def _tool(self, listed: Json, ctx: RunContext[Any]) -> ToolsetTool[Any]:
        definition = ToolDefinition(
            name=listed["name"],
            description=listed["description"],
            parameters_json_schema=listed["parameters"],
            strict=listed["strict"],
        )
        # Only arguments that are not JSON at all are sent back by the framework itself.
        retries = max(ctx.max_retries, 1)
        return ToolsetTool(
            toolset=self, tool_def=definition, max_retries=retries, args_validator=_LEFT_TO_THE_GATEWAY
        )


def _finish_reason(response: ModelResponse) -> str | None:
    """The framework's own word calls a stop sequence a clean stop, and has none for a reason that is new."""
    if response.state != "complete":
        return response.state
    if response.finish_reason in ("length", "content_filter", "error"):
        return response.finish_reason
    return (response.provider_details or {}).get("finish_reason") or response.finish_reason


def _output(call: Call) -> Any:
    text, images = text_and_images(call)
    if call.is_error:
        return ToolFailed(text)
    return (
        [text, *(BinaryContent(each.data, media_type=each.media_type) for each in images)] if images else text
    )
