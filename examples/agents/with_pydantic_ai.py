"""Pydantic AI, pausing for an approval. See docs/guides/frameworks.md."""

import asyncio
import uuid

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from secondkey_client import AsyncSecondkey
from secondkey_client.adapters.pydantic_ai import SecondkeyToolset


def script(messages, info):
    """A script, so that this runs with no provider's key. Put your own model in its place."""
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund_order", {"order": "ORDER-1", "cents": 4200})])
    return ModelResponse([TextPart("That is dealt with.")])


async def main():
    async with AsyncSecondkey() as client:
        guarded = SecondkeyToolset(client.for_run(f"ticket-{uuid.uuid4().hex[:8]}"), holds="pause")
        agent = Agent(FunctionModel(script), toolsets=[guarded], output_type=[str, DeferredToolRequests])
        result = await agent.run("Please refund ORDER-1.")
        while isinstance(requests := result.output, DeferredToolRequests):
            for notice in requests.metadata.values():
                print("Waiting for approval:", notice["approval"]["url"])
            # The process could store the messages and the requests, and exit.
            results = await guarded.results(requests)
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=results)
        print(result.output)


asyncio.run(main())
