"""Through the client and each adapter, a cut call does not run, and a repeated write runs once."""

import asyncio
import json

import pytest
from secondkey_client import AsyncSecondkey, Secondkey

from tests.support.providers import PROVIDERS
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

SEND = ("send", {"n": 1})
TOLD = "was not executed a second time"
CUT = {
    "openai-chat": lambda reply: reply["choices"][0].update(finish_reason="length"),
    "openai-responses": lambda reply: reply.update(
        status="incomplete", incomplete_details={"reason": "max_output_tokens"}
    ),
    "anthropic": lambda reply: reply.update(stop_reason="max_tokens"),
    "gemini": lambda reply: reply["candidates"][0].update(finishReason="MAX_TOKENS"),
    "bedrock": lambda reply: reply.update(stopReason="guardrail_intervened"),
}


@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: provider.format)
def test_the_client_sends_each_providers_reason(provider, gateway, shop, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    reply = provider.reply([("a", *SEND)])
    CUT[provider.format](reply)
    with scripted_upstream() as model:
        model.routes[provider.route] = (200, reply)
        response, _ = provider.client(model.url)([provider.question], gateway.tools(provider.format))
    assert ([call.error.code for call in gateway.turn(response).calls], shop.writes) == (["incomplete"], [])


@pytest.mark.parametrize("reason", ["max_tokens", None], ids=["cut", "broken off"])
def test_a_stream_that_anthropics_sdk_mends_does_not_run(gateway, shop, reason):
    import anthropic

    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    block = {"type": "tool_use", "id": "a", "name": "send", "input": {}}
    half = {"type": "input_json_delta", "partial_json": '{"table":"orders","where":"id = 4'}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": half},
        *[{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}] * bool(reason),
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    with scripted_upstream() as model:
        model.routes["POST /v1/messages"] = (200, body.encode(), {"Content-Type": "text/event-stream"})
        messages = anthropic.Anthropic(api_key="none", base_url=model.url).messages
        with messages.stream(model="m", max_tokens=9, messages=[]) as stream:
            list(stream)
            response = stream.current_message_snapshot
    assert response.content[0].input == {"table": "orders"}
    for form in (response, response.model_dump(), response.to_dict(exclude_none=True)):
        assert ([call.error and call.error.code for call in gateway.turn(form).calls], shop.writes) == (
            ["incomplete"],
            [],
        )


def test_the_client_repeats_no_unknown_write(gateway, shop):
    shop.fail_next("POST", 500)
    first, second = gateway.call(*SEND), gateway.call(*SEND)
    assert (second.id, second.status, len(shop.writes)) == (first.id, "unknown", 1)


def with_langchain(url, key, messages, ending):
    from langchain.agents import create_agent
    from secondkey_client.adapters.langchain import load_tools

    with Secondkey(url, key) as client:
        agent = create_agent(langchain_model(messages, ending), load_tools(client))
        return [
            each.content for each in agent.invoke({"messages": ["Go."]})["messages"] if each.type == "tool"
        ]


def with_langchain_and_no_graph(url, key, messages, ending):
    from secondkey_client.adapters.langchain import load_tools

    with Secondkey(url, key) as client:
        tools, model = {tool.name: tool for tool in load_tools(client)}, langchain_model(messages, ending)
        return [
            tools[call["name"]].invoke(call).content
            for _ in messages
            for call in model.invoke("Go.").tool_calls
        ]


def langchain_model(messages, ending):
    from langchain_core.language_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    class Scripted(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    steps = [
        AIMessage(
            "",
            tool_calls=[
                {"id": f"c{step}{n}", "name": name, "args": args} for n, (name, args) in enumerate(calls)
            ],
            response_metadata={"stop_reason": "max_tokens" if ending == "cut" else "tool_use"},
        )
        for step, calls in enumerate(messages)
    ]
    return Scripted(responses=[*steps, AIMessage("Done.")])


async def with_pydantic_ai(url, key, messages, ending):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from secondkey_client.adapters.pydantic_ai import SecondkeyToolset

    reason = "length" if ending == "cut" else "tool_call"
    steps = iter(messages)

    def script(*_):
        parts = [ToolCallPart(*call) for call in next(steps, ())]
        return ModelResponse(parts, finish_reason=reason) if parts else ModelResponse([TextPart("Done.")])

    async with AsyncSecondkey(url, key) as client:
        result = await Agent(FunctionModel(script), toolsets=[SecondkeyToolset(client)]).run("Go.")
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part.content for part in parts if part.part_kind == "tool-return"]


async def with_openai_agents(url, key, messages, ending, holds="block"):
    from agents import Agent, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call
    from secondkey_client.adapters.openai_agents import SecondkeyTools

    status = {"status": "incomplete" if ending == "cut" else "completed"}
    steps = [
        [
            function_call(*call, call_id=f"c{step}{n}").model_copy(update=status)
            for n, call in enumerate(calls)
        ]
        for step, calls in enumerate(messages)
    ]
    async with AsyncSecondkey(url, key) as client:
        model = ScriptedModel([*steps, [assistant_message("Done.")]])
        result = await Runner.run(
            Agent(name="a", model=model, tools=await SecondkeyTools(client, holds=holds).load()), "Go."
        )
    return [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]


def with_openai_agents_pausing(*given):
    return with_openai_agents(*given, holds="pause")


@pytest.fixture(
    params=[
        with_langchain,
        with_langchain_and_no_graph,
        with_pydantic_ai,
        with_openai_agents,
        with_openai_agents_pausing,
    ]
)
def converse(request, server, cast, shop):
    """What the model is told of each call in these messages."""
    cast.guard(shop)

    def run(*messages, ending="whole"):
        told = request.param(server, cast.agent.bearer, messages, ending)
        return asyncio.run(told) if asyncio.iscoroutine(told) else told

    return run


def test_an_adapter_runs_no_call_from_a_cut_message(converse, shop):
    (told,) = converse([SEND], ending="cut")
    assert ("(incomplete)" in told, shop.writes) == (True, [])


def test_an_adapter_runs_one_messages_copies_once_and_the_next_messages_again(converse, shop):
    told = converse([SEND] * 9, [SEND])
    assert (sum(TOLD in text for text in told), TOLD in told[-1], len(shop.writes)) == (8, False, 2)


def test_an_adapter_repeats_no_unknown_write(converse, shop):
    shop.fail_next("POST", 500)
    assert (["Outcome unknown" in text for text in converse([SEND], [SEND])], len(shop.writes)) == (
        [True] * 2,
        1,
    )


@pytest.mark.parametrize("holds", ["block", "pause"])
def test_the_agents_sdk_does_not_take_a_call_cut_before_its_arguments_for_one_with_none(server, cast, holds):
    from agents import Agent, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call
    from secondkey_client.adapters.openai_agents import SecondkeyTools

    tool = {"effect": "write", "input": {"type": "object", "properties": {"where": {}}}, "mock": {}}
    cast.apply({"version": 1, "tools": {"delete": tool}, "rules": [{"name": "all", "then": "allow"}]})

    key = cast.agent.bearer

    async def run():
        async with AsyncSecondkey(server, key) as client:
            guarded = SecondkeyTools(client, holds=holds)
            model = ScriptedModel([[function_call("delete", "", call_id="c")], [assistant_message("Done.")]])
            result = await Runner.run(Agent(name="a", model=model, tools=await guarded.load()), "Go.")
            await guarded.release(result.to_state())

    asyncio.run(run())
    assert dict(cast.events())["call.finished"]["error"]["code"] == "incomplete"


@pytest.mark.parametrize("loop", ["graph", "node", "none"])
@pytest.mark.parametrize(
    ("pieces", "metadata", "runs"),
    [
        (['{"where":', '"id = 4'], {}, False),
        (['{"n": 1'], {"finish_reason": "tool_calls"}, False),
        ([""], {}, False),
        (['{"n":', " 1}"], {"model_provider": "openai"}, False),
        (['{"n":', " 1}"], {"model_provider": "openai", "finish_reason": "tool_calls"}, True),
        (['{"n":', " 1}"], {}, True),
    ],
)
def test_langchain_runs_a_streamed_call_only_if_it_is_whole(gateway, shop, loop, pieces, metadata, runs):
    from langchain_core.language_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessageChunk, message_chunk_to_message
    from langchain_core.outputs import ChatGenerationChunk
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from secondkey_client.adapters.langchain import load_tools

    class Streaming(FakeMessagesListChatModel):
        def _stream(self, *_, **__):
            for part in [{"id": "c", "name": "send"}, *({"args": piece} for piece in pieces)]:
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[part | {"index": 0}]))
            yield ChatGenerationChunk(message=AIMessageChunk("", response_metadata=metadata))

    def ask(_):
        if loop == "graph":
            return {"messages": [Streaming(responses=[]).invoke("Go.", stream=True)]}
        first, *rest = Streaming(responses=[]).stream("Go.")
        return {"messages": [message_chunk_to_message(first + rest)]}

    tools = {tool.name: tool for tool in load_tools(gateway)}
    if loop == "none":
        told = tools["send"].invoke(ask(None)["messages"][0].tool_calls[0])
    else:
        graph = StateGraph(MessagesState).add_sequence([ask, ("tools", ToolNode([tools["send"]]))])
        told = graph.add_edge(START, "ask").compile().invoke({"messages": []})["messages"][-1]
    assert ("(incomplete)" in told.content, len(shop.writes)) == (not runs, int(runs))


@pytest.mark.parametrize("holds", ["block", "pause"])
@pytest.mark.parametrize(
    ("last", "tokens", "writes"), [('{"n": 2', 5, 0), ('{"n": 2}', 9, 0), ('{"n": 2}', 5, 2)]
)
def test_the_agents_sdk_runs_no_call_of_a_cut_chat_completion(
    server, cast, shop, holds, last, tokens, writes
):
    from agents import Agent, AgentHooks, ModelSettings, OpenAIChatCompletionsModel, RunConfig, Runner
    from openai import AsyncOpenAI
    from secondkey_client.adapters.openai_agents import SecondkeyTools

    cast.guard(shop)
    key, heard = cast.agent.bearer, []
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "send", "arguments": text}}
        for n, text in enumerate(['{"n": 1}', last])
    ]
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": calls}}
    reply = {
        "id": "r",
        "choices": [choice | {"finish_reason": "tool_calls" if writes else "length"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": tokens, "total_tokens": tokens + 1},
    }

    class Own(AgentHooks):
        async def on_start(self, *_):
            heard.append("start")

        async def on_llm_end(self, *_):
            heard.append("message")

    async def run(url):
        async with AsyncSecondkey(server, key) as client, AsyncOpenAI(api_key="none", base_url=url) as openai:
            agent = Agent(
                name="a",
                model=OpenAIChatCompletionsModel("m", openai),
                model_settings=ModelSettings(max_tokens=9),
                tools=await SecondkeyTools(client, holds=holds).load(),
                tool_use_behavior="stop_on_first_tool",
                hooks=Own(),
            )
            await Runner.run(agent, "Go.", run_config=RunConfig(tracing_disabled=True))

    with scripted_upstream() as model:
        model.routes["POST /chat/completions"] = (200, reply)
        asyncio.run(run(model.url))
    assert (len(shop.writes), heard) == (writes, ["start", "message"])
