"""The OpenAI Agents SDK, pausing for an approval. See docs/guides/frameworks.md."""

import asyncio
import uuid

from agents import Agent, Runner, RunState, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from secondkey_client import AsyncSecondkey
from secondkey_client.adapters.openai_agents import SecondkeyTools

# A script, so that this runs with no provider's key. Put your own model here.
set_tracing_disabled(True)
refund = function_call("refund_order", {"order": "ORDER-1", "cents": 4200}, call_id="call_1")
model = ScriptedModel([[refund], [assistant_message("That is dealt with.")]])


async def main():
    async with AsyncSecondkey() as client:
        guarded = SecondkeyTools(client.for_run(f"ticket-{uuid.uuid4().hex[:8]}"), holds="pause")
        agent = Agent(name="Support", model=model, tools=await guarded.load())
        result = await Runner.run(agent, "Please refund ORDER-1.")
        while result.interruptions:
            for item in result.interruptions:
                print("Waiting for approval:", (await guarded.call_of(item)).approval.url)
            saved = result.to_state().to_string()  # the process could store this and exit

            state = await RunState.from_string(agent, saved)
            await guarded.release(state)
            result = await Runner.run(agent, state)
        print(result.final_output)


asyncio.run(main())
