"""Each framework reads, is held on two calls at once, has one approved and one rejected, and goes on.

A paused agent goes on in a new process, which is given only its framework's saved state.
"""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial

import pytest
from secondkey_client import AsyncSecondkey

from tests.support.restarts import in_new_process
from tests.support.reviewing import held_calls, review, reviewing
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

READ = [("get_order", {"order": "ORDER-1"})]
REFUNDS = [
    ("refund_order", {"order": "ORDER-1", "cents": 500}),
    ("refund_order", {"order": "ORDER-2", "cents": 90_000}),
]
# The same read comes twice, as do the ids where a framework allows it. The second must see the refund.
SCRIPT = [READ, REFUNDS, READ]


def is_small(arguments):
    return arguments["cents"] < 1000


def check_story(shop, outputs):
    before, approved, rejected, after = outputs
    assert [json.loads(text)["refunded_cents"] for text in (before, approved, after)] == [0, 500, 500]
    assert "rejected" in rejected
    assert "Too much." in rejected
    assert shop.effects == [("ORDER-1", {"amount": 500})]
    assert len(shop.writes) == 1


@asynccontextmanager
async def connected(url, key):
    async with AsyncSecondkey(url, key) as client:
        yield client.for_run("ticket/17", on_behalf_of="ada")


@pytest.fixture
def connect(server, cast, shop):
    cast.guard(shop)
    return partial(connected, server, cast.agent.bearer)


class TestOpenAIAgents:
    async def start(self, gateway, holds, first_step=0):
        from agents import Agent
        from agents.testing import ScriptedModel, assistant_message, function_call
        from secondkey_client.adapters.openai_agents import SecondkeyTools

        steps = [
            [
                function_call(name, arguments, call_id=f"c{step}{n}")
                for n, (name, arguments) in enumerate(calls)
            ]
            for step, calls in enumerate(SCRIPT)
        ]
        model = ScriptedModel([*steps[first_step:], [assistant_message("Done.")]])
        guarded = SecondkeyTools(gateway, holds=holds)
        return guarded, Agent(name="Support", model=model, tools=await guarded.load())

    def outputs(self, result):
        items = [item for item in result.to_input_list() if item.get("type") == "function_call_output"]
        return [item["output"] for item in sorted(items, key=lambda item: item["call_id"])]

    async def until_paused(self, connect, holds="pause"):
        from agents import Runner

        async with connect() as gateway:
            return await Runner.run((await self.start(gateway, holds))[1], "Help.")

    def test_blocking(self, connect, cast, shop):
        with reviewing(cast, is_small):
            check_story(shop, self.outputs(asyncio.run(self.until_paused(connect, "block"))))

    async def resumed(self, connect, saved, timeout=None):
        from agents import Runner, RunState

        async with connect() as gateway:
            guarded, agent = await self.start(gateway, "pause", first_step=2)
            state = await RunState.from_string(agent, saved)
            return await guarded.release(state, timeout=timeout), await Runner.run(agent, state)

    async def to_the_end(self, connect, saved):
        return self.outputs((await self.resumed(connect, saved))[1])

    def test_pausing_across_a_restart(self, connect, cast, shop):
        saved = asyncio.run(self.until_paused(connect)).to_state().to_string()
        still_open, early = asyncio.run(self.resumed(connect, saved, timeout=0))
        assert (len(still_open), len(early.interruptions), shop.writes) == (2, 2, [])
        assert len(review(cast, is_small)) == 2
        check_story(shop, in_new_process(self.to_the_end, connect, early.to_state().to_string()))

    def test_the_sdks_own_approve_is_no_approval(self, connect, cast, shop):
        from agents import Runner, RunState

        async def forced(saved):
            async with connect() as gateway:
                _, agent = await self.start(gateway, "pause", first_step=2)
                state = await RunState.from_string(agent, saved)
                for item in state.get_interruptions():
                    state.approve(item)
                return await Runner.run(agent, state)

        saved = asyncio.run(self.until_paused(connect)).to_state().to_string()
        with reviewing(cast, lambda _: False) as seen:
            asyncio.run(forced(saved))
        assert (len(seen), shop.writes) == (2, [])

    async def rejected(self, connect, saved):
        from agents import Runner, RunState

        async with connect() as gateway:
            _, agent = await self.start(gateway, "pause", first_step=2)
            state = await RunState.from_string(agent, saved)
            for item in state.get_interruptions():
                state.reject(item)
            return (await Runner.run(agent, state)).final_output

    def test_the_sdks_own_reject_withdraws_the_call(self, connect, cast, shop):
        saved = asyncio.run(self.until_paused(connect)).to_state().to_string()
        assert len(held_calls(cast)) == 2
        assert in_new_process(self.rejected, connect, saved) == "Done."
        assert (held_calls(cast), shop.writes) == ([], [])

    def test_a_rejected_call_is_withdrawn_though_a_message_follows_it(self, connect, cast, shop):
        from agents import Runner, RunState

        async def resumed(saved):
            async with connect() as gateway:
                _, agent = await self.start(gateway, "pause", first_step=2)
                state = await RunState.from_string(agent, saved)
                for item in state.get_interruptions():
                    state.reject(item)
                state.add_input("Do something else.")
                await Runner.run(agent, state)

        asyncio.run(resumed(asyncio.run(self.until_paused(connect)).to_state().to_string()))
        assert (held_calls(cast), shop.writes) == ([], [])

    @pytest.mark.parametrize("then", ["handoff", "stop", "stored conversation"])
    @pytest.mark.parametrize("has_run", [False, True])
    def test_a_rejection_counts_though_no_model_is_sent_the_call(self, connect, cast, shop, then, has_run):
        from agents import Agent, Runner, ToolsToFinalOutputResult, UserError, function_tool
        from agents.testing import ScriptedModel, assistant_message, function_call
        from secondkey_client.adapters.openai_agents import SecondkeyTools

        refunds = [function_call(*refund, call_id=f"c{n}") for n, refund in enumerate(REFUNDS)]
        done = [assistant_message("Done.")]
        beside = {"handoff": "transfer_to_other", "stop": "finish"}.get(then)
        first = [*refunds, function_call(beside, {}, call_id="beside")] if beside else refunds

        def stop(context, results):
            return ToolsToFinalOutputResult(then == "stop" and bool(context.usage.requests), "Done.")

        async def converse():
            async with connect() as gateway:
                agent = Agent(
                    name="Support",
                    model=ScriptedModel([first, done]),
                    tools=[
                        *await SecondkeyTools(gateway, holds="pause").load(),
                        function_tool(lambda: "ok", name_override="finish"),
                    ],
                    handoffs=[Agent(name="other", model=ScriptedModel([done]))],
                    tool_use_behavior=stop,
                )
                stored = {} if beside else {"previous_response_id": "resp_0"}
                state = (await Runner.run(agent, "Go.", **stored)).to_state()
                held = (await gateway.get_run())["held"]
                assert sorted(each["provider_id"] for each in held) == ["c0", "c1"]
                if has_run:
                    await asyncio.to_thread(review, cast, is_small)
                    await asyncio.to_thread(eventually, lambda: shop.effects)
                for item in state.get_interruptions():
                    state.reject(item)
                return (await Runner.run(agent, state)).final_output

        if has_run:
            with pytest.raises(UserError, match="a reviewer had approved it"):
                asyncio.run(converse())
        else:
            assert asyncio.run(converse()) == "Done."
            assert (held_calls(cast), shop.writes) == ([], [])

    def test_rejecting_a_tool_for_good_runs_none_of_its_other_calls(self, connect, cast, shop):
        from agents import Agent, Runner
        from agents.testing import ScriptedModel, assistant_message, function_call
        from secondkey_client.adapters.openai_agents import SecondkeyTools

        def refund(cents, order="ORDER-1"):
            return function_call("refund_order", {"order": order, "cents": cents}, call_id=f"c{cents}")

        steps = [
            [refund(1)],
            [refund(2), refund(90_000, "ORDER-2")],
            [refund(3)],
            [assistant_message("Done.")],
        ]
        of_another_run = [
            refund(4).model_dump(),
            {"type": "function_call_output", "call_id": "c4", "output": "ok"},
        ]

        async def converse():
            async with connect() as gateway:
                tools = await SecondkeyTools(gateway, holds="pause").load()
                agent = Agent(name="Support", model=ScriptedModel(steps), tools=tools)
                state = (
                    await Runner.run(agent, [*of_another_run, {"role": "user", "content": "Go."}])
                ).to_state()
                [item] = state.get_interruptions()
                state.reject(item, always_reject=True)
                return (await Runner.run(agent, state)).final_output

        large = {"name": "large", "tools": ["refund_order"], "when": "args.cents > 1000", "then": "hold"}
        cast.guard(shop, refund={"high_impact": False}, rules=[large])
        assert asyncio.run(converse()) == "Done."
        assert (held_calls(cast), [body["amount"] for _, body in shop.effects]) == ([], [1, 2])

    def test_the_model_is_not_told_that_a_call_which_ran_was_rejected(self, connect, cast, shop):
        from agents import UserError

        saved = asyncio.run(self.until_paused(connect)).to_state().to_string()
        review(cast, is_small)
        eventually(lambda: shop.effects)
        with pytest.raises(UserError, match="a reviewer had approved it"):
            asyncio.run(self.rejected(connect, saved))


class TestLangChain:
    config = {"configurable": {"thread_id": "ticket"}}
    question = {"messages": [("user", "Help.")]}

    def agent(self, tools, saver=None, first_step=0):
        from langchain.agents import create_agent
        from langchain_core.language_models import FakeMessagesListChatModel
        from langchain_core.messages import AIMessage

        class Scripted(FakeMessagesListChatModel):
            def bind_tools(self, tools, **options):
                return self

        steps = [
            AIMessage(
                "",
                tool_calls=[
                    {"id": f"c{len(calls)}{n}", "name": name, "args": args}
                    for n, (name, args) in enumerate(calls)
                ],
            )
            for calls in SCRIPT
        ]
        return create_agent(
            Scripted(responses=[*steps[first_step:], AIMessage("Done.")]), tools, checkpointer=saver
        )

    def outputs(self, result):
        messages = [message for message in result["messages"] if message.type == "tool"]
        assert [message.status for message in messages] == ["success", "success", "error", "success"]
        return [message.content for message in messages]

    async def to_the_end(self, connect, tables):
        from langgraph.checkpoint.memory import InMemorySaver
        from secondkey_client.adapters.langchain import aload_tools, aresume

        saver = InMemorySaver()
        for name, table in tables.items():
            getattr(saver, name).update(table)
        async with connect() as gateway:
            agent = self.agent(await aload_tools(gateway, holds="pause"), saver, first_step=2)
            state = await agent.aget_state(self.config)
            return self.outputs(await agent.ainvoke(await aresume(gateway, state.interrupts), self.config))

    def test_blocking(self, gateway, cast, shop):
        from secondkey_client.adapters.langchain import load_tools

        with reviewing(cast, is_small):
            check_story(shop, self.outputs(self.agent(load_tools(gateway)).invoke(self.question)))

    def test_pausing_across_a_restart(self, connect, gateway, cast, shop):
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command
        from secondkey_client.adapters.langchain import load_tools

        saver = InMemorySaver()
        agent = self.agent(load_tools(gateway, holds="pause"), saver)
        interrupts = agent.invoke(self.question, self.config)["__interrupt__"]
        forced = agent.invoke(Command(resume={each.id: "approve" for each in interrupts}), self.config)
        assert (len(forced["__interrupt__"]), len(held_calls(cast)), shop.writes) == (2, 2, [])
        review(cast, is_small)
        tables = {name: dict(table) for name, table in vars(saver).items() if isinstance(table, dict)}
        check_story(shop, in_new_process(self.to_the_end, connect, tables))

    def test_arguments_may_have_langchains_own_names(self, gateway):
        from secondkey_client.adapters.langchain import load_tools

        (echo,) = load_tools(gateway, q="echo")
        arguments = {"config": 1, "self": 2, "run_manager": 3}
        assert json.loads(asyncio.run(echo.ainvoke(arguments)))["body"] == arguments


class TestPydanticAI:
    def start(self, gateway, holds):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel
        from secondkey_client.adapters.pydantic_ai import SecondkeyToolset

        def script(messages, info):
            step = sum(isinstance(message, ModelResponse) for message in messages)
            if step == len(SCRIPT):
                return ModelResponse([TextPart("Done.")])
            return ModelResponse(
                [
                    ToolCallPart(*call, tool_call_id=f"c{len(SCRIPT[step])}{n}")
                    for n, call in enumerate(SCRIPT[step])
                ]
            )

        guarded = SecondkeyToolset(gateway, holds=holds)
        return guarded, Agent(
            FunctionModel(script), toolsets=[guarded], output_type=[str, DeferredToolRequests]
        )

    def outputs(self, result):
        return [
            part.content
            for message in result.all_messages()
            for part in message.parts
            if part.part_kind == "tool-return"
        ]

    async def until_paused(self, connect, holds="pause"):
        async with connect() as gateway:
            return await self.start(gateway, holds)[1].run("Help.")

    def test_blocking(self, connect, cast, shop):
        with reviewing(cast, is_small):
            check_story(shop, self.outputs(asyncio.run(self.until_paused(connect, "block"))))

    async def to_the_end(self, connect, messages, requests, timeout=None):
        from pydantic import TypeAdapter
        from pydantic_ai import DeferredToolRequests, ModelMessagesTypeAdapter

        async with connect() as gateway:
            guarded, agent = self.start(gateway, "pause")
            deferred = TypeAdapter(DeferredToolRequests).validate_json(requests)
            results = await guarded.results(deferred, timeout=timeout)
            history = ModelMessagesTypeAdapter.validate_json(messages)
            return self.outputs(await agent.run(message_history=history, deferred_tool_results=results))

    def test_pausing_across_a_restart(self, connect, cast, shop):
        from pydantic_core import to_json

        paused = asyncio.run(self.until_paused(connect))
        saved = paused.all_messages_json(), to_json(paused.output)
        with pytest.raises(TimeoutError, match="pending_approval"):
            asyncio.run(self.to_the_end(connect, *saved, timeout=0))
        assert len(review(cast, is_small)) == 2
        check_story(shop, in_new_process(self.to_the_end, connect, *saved))


def test_each_framework_is_given_images_in_its_own_form(connect, cast, shop):
    from agents.tool_context import ToolContext
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel
    from secondkey_client.adapters.langchain import aload_tools
    from secondkey_client.adapters.openai_agents import SecondkeyTools
    from secondkey_client.adapters.pydantic_ai import SecondkeyToolset

    async def images():
        async with connect() as gateway:
            (first,), (second,) = (
                await SecondkeyTools(gateway, q="photo").load(),
                await aload_tools(gateway, q="photo"),
            )
            context = ToolContext(None, tool_name="photo", tool_call_id="a", tool_arguments="{}")
            output = await first.on_invoke_tool(context, "{}")
            message = await second.ainvoke({"type": "tool_call", "id": "b", "name": "photo", "args": {}})
            result = await Agent(TestModel(), toolsets=[SecondkeyToolset(gateway, q="photo")]).run("Look.")
            returned = result.all_messages()[2].parts[0]
            return (
                output[1].image_url.partition(",")[2],
                message.content[1]["base64"],
                returned.content[1].base64,
            )

    with scripted_upstream() as upstream:
        upstream.routes["GET /photo"] = (200, b"GIF89a\x00\xff\x00", {"Content-Type": "image/gif"})
        cast.guard(shop, tools={"photo": {"effect": "read", "http": {"url": f"{upstream.url}/photo"}}})
        assert asyncio.run(images()) == ("R0lGODlhAP8A",) * 3


def test_an_adapter_loads_more_tools_than_openai_takes_and_says_so(gateway, cast):
    from secondkey_client.adapters.langchain import load_tools

    tools = {f"t{n}": {"effect": "read", "mock": {}} for n in range(129)}
    cast.apply({"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}]})
    with pytest.warns(UserWarning, match="There are 129 tools"):
        assert len(load_tools(gateway)) == 129


def test_a_null_count_of_tokens_is_not_taken_for_a_cut():
    from agents import Agent, ModelResponse, Usage
    from openai.types.responses import ResponseFunctionToolCall
    from secondkey_client.adapters.openai_agents_messages import _was_cut

    call, usage = (
        ResponseFunctionToolCall(type="function_call", call_id="a", name="it", arguments="{}"),
        Usage(),
    )
    usage.output_tokens = None
    assert not _was_cut(ModelResponse([call], usage, None), call, Agent("helper"))
