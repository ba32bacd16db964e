"""Learning what the Agents SDK tells no tool: that a call's message was cut, or the call was rejected.

The SDK shows these only to hooks. A tool meets its agent when it is asked whether it is enabled, before
each model call and as a run resumes, and there it adds a hook beside the agent's own.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, cast

from agents import (
    Agent,
    AgentBase,
    AgentHooks,
    FunctionTool,
    ModelResponse,
    RunContextWrapper,
    TResponseInputItem,
)
from agents.lifecycle import AgentHooksBase
from openai.types.responses import ResponseFunctionToolCall

from secondkey_client.adapters.common import is_cut
from secondkey_client.objects import Json
from secondkey_client.providers import UNFINISHED

_WRITTEN = ("message", "reasoning", "function_call")  # a hosted tool's status is about the tool


class Listener(AgentHooks[Any]):
    """Stands in for the agent's own hooks, and passes everything on to them."""

    def __init__(self, own: AgentHooksBase[Any, Any]) -> None:
        self._own = own
        for name in dir(AgentHooksBase):
            if name.startswith("on_") and name not in ("on_llm_start", "on_llm_end"):
                setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        """The model is about to read that a call was rejected, so no reviewer may still approve it."""
        ours = {
            tool.name: tool.is_enabled
            for tool in agent.tools
            if isinstance(tool, FunctionTool) and isinstance(tool.is_enabled, Listening)
        }
        items = cast(list[Json], input_items)
        newest = takewhile(lambda item: item.get("type") != "function_call", reversed(items))
        told = {
            each["call_id"]: each["output"] for each in newest if each.get("type") == "function_call_output"
        }
        for item in items:
            if item.get("type") == "function_call" and item["name"] in ours and item["call_id"] in told:
                call = ResponseFunctionToolCall.model_validate(item)
                if context.is_tool_approved(call.name, call.call_id) is False:
                    await ours[call.name].withdraw(call, told[call.call_id])
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        calls = [item for item in response.output if isinstance(item, ResponseFunctionToolCall)]
        if calls and _was_cut(response, calls[-1], agent):
            _cut_calls(context).update(call.call_id for call in calls)
        await self._own.on_llm_end(context, agent, response)


@dataclass(frozen=True)
class Listening:
    """For a tool's `is_enabled`."""

    withdraw: Callable[[ResponseFunctionToolCall, object], Awaitable[None]]  # with what the model is told
    withdraw_rejected: Callable[[RunContextWrapper[Any]], Awaitable[None]]

    async def __call__(self, context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        if isinstance(agent, Agent) and not isinstance(agent.hooks, Listener):
            agent.hooks = Listener(agent.hooks or AgentHooks())
        await self.withdraw_rejected(context)
        return True


def cut_reason(context: RunContextWrapper[Any], call_id: str) -> str | None:
    return UNFINISHED if call_id in _cut_calls(context) else None


def _cut_calls(context: RunContextWrapper[Any]) -> set[str]:
    """Kept on `usage`, which all of a run's contexts share. The SDK lets no run reuse a call's id."""
    calls: set[str] = vars(context.usage).setdefault("_secondkey_cut", set())
    return calls


def _was_cut(response: ModelResponse, last: ResponseFunctionToolCall, agent: Agent[Any]) -> bool:
    """The SDK drops a Chat Completions model's reason even here, so this goes by what a cut leaves behind."""
    most = agent.model_settings.max_tokens
    takes_arguments = any(
        isinstance(tool, FunctionTool)
        and tool.name == last.name
        and tool.params_json_schema.get("properties")
        for tool in agent.tools
    )
    return (
        any(
            getattr(item, "status", None) == "incomplete" for item in response.output if item.type in _WRITTEN
        )
        or is_cut(last.arguments)
        or (takes_arguments and not last.arguments.strip())
        or (most is not None and response.usage.output_tokens == most)
    )
