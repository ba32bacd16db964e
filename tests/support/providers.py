"""Each provider as its own SDK knows it: its types, its real client, and its API's replies."""

import json
from functools import cache
from itertools import count

from pydantic import TypeAdapter

_serial = count()


@cache
def _adapter(kind):
    return TypeAdapter(kind)


def conforms(kind, value):
    """It fits the SDK's type with no field left over. Pydantic checks an Iterable only as it is read."""

    def read(checked):
        if isinstance(checked, dict):
            return {key: read(child) for key, child in checked.items()}
        return (
            [read(child) for child in checked]
            if hasattr(checked, "__iter__") and not isinstance(checked, str)
            else checked
        )

    assert read(_adapter(kind).validate_python(value)) == value


class OpenAIChat:
    format, route = "openai-chat", "POST /chat/completions"
    question = {"role": "user", "content": "Help."}

    def reply(self, calls):
        """`calls` are (id, name, arguments). Each uses 100 tokens of input, 40 cached, and 20 of output."""
        tool_calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
        message = {"role": "assistant", "content": "On it.", **({"tool_calls": tool_calls} if calls else {})}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        return {
            "id": f"chatcmpl-{next(_serial)}",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {**usage, "prompt_tokens_details": {"cached_tokens": 40}},
        }

    def dump(self, reply):
        """The message and the usage, as the SDK's own types dump them."""
        from openai.types.chat import ChatCompletion

        dumped = ChatCompletion.model_validate(reply).model_dump()
        return dumped["choices"][0]["message"], dumped["usage"]

    def check(self, tools, messages):
        from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

        conforms(list[ChatCompletionFunctionToolParam], tools)
        conforms(list[ChatCompletionMessageParam], messages)

    def names(self, tools):
        return [tool["function"]["name"] for tool in tools]

    def results(self, messages):
        """(id, text) for each result."""
        return [(each["tool_call_id"], each["content"]) for each in messages if each["role"] == "tool"]

    def client(self, url):
        """A function from the conversation and tools to the response and what of it to append."""
        from openai import OpenAI

        create = OpenAI(base_url=url, api_key="none", max_retries=0).chat.completions.create

        def ask(messages, tools):
            response = create(model="m", messages=messages, tools=tools)
            return response, [response.choices[0].message]

        return ask

    def sent(self, body):
        return body["tools"], body["messages"]


class OpenAIResponses(OpenAIChat):
    format, route = "openai-responses", "POST /responses"

    def reply(self, calls):
        items = [
            {
                "type": "function_call",
                "id": f"fc_{id}",
                "call_id": id,
                "name": name,
                "arguments": json.dumps(arguments),
            }
            for id, name, arguments in calls
        ]
        usage = {
            "input_tokens": 100,
            "output_tokens": 20,
            "total_tokens": 120,
            "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 5},
        }
        return {
            "id": f"resp_{next(_serial)}",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage,
            "output": [{"type": "reasoning", "id": "rs_1", "summary": []}, *items],
        }

    def dump(self, reply):
        from openai.types.responses import Response

        dumped = Response.model_validate(reply).model_dump()
        return dumped["output"], dumped["usage"]

    def check(self, tools, messages):
        from openai.types.responses import EasyInputMessageParam, FunctionToolParam
        from openai.types.responses.response_input_param import FunctionCallOutput

        conforms(list[FunctionToolParam], tools)
        conforms(list[FunctionCallOutput | EasyInputMessageParam], messages)

    def names(self, tools):
        return [tool["name"] for tool in tools]

    def results(self, messages):
        outputs = (each for each in messages if each.get("type") == "function_call_output")
        return [(each["call_id"], _first_text(each["output"])) for each in outputs]

    def client(self, url):
        from openai import OpenAI

        create = OpenAI(base_url=url, api_key="none", max_retries=0).responses.create

        def ask(messages, tools):
            response = create(model="m", input=messages, tools=tools)
            return response, response.output

        return ask

    def sent(self, body):
        return body["tools"], body["input"]


class Anthropic(OpenAIResponses):
    format, route = "anthropic", "POST /v1/messages"

    def reply(self, calls):
        uses = [
            {"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls
        ]
        return {
            "id": f"msg_{next(_serial)}",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, *uses],
            "stop_reason": "tool_use" if uses else "end_turn",
            "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20},
        }

    def dump(self, reply):
        from anthropic.types import Message

        dumped = Message.model_validate(reply).model_dump()
        return dumped, dumped["usage"]

    def check(self, tools, messages):
        from anthropic.types import TextBlockParam, ToolParam, ToolResultBlockParam, WaitTool20261101Param

        conforms(list[ToolParam | WaitTool20261101Param], tools)
        for message in messages:
            assert (message.keys(), message["role"]) == ({"role", "content"}, "user")
            conforms(list[ToolResultBlockParam | TextBlockParam], message["content"])

    def results(self, messages):
        blocks = (
            block for each in messages if isinstance(each["content"], list) for block in each["content"]
        )
        return [(b["tool_use_id"], _first_text(b["content"])) for b in blocks if b["type"] == "tool_result"]

    def client(self, url):
        import anthropic

        create = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0).messages.create

        def ask(messages, tools):
            response = create(model="m", max_tokens=100, messages=messages, tools=tools)
            return response, [{"role": "assistant", "content": response.content}]

        return ask

    def sent(self, body):
        return body["tools"], body["messages"]


class Gemini:
    format, route = "gemini", "POST /v1beta/models/m:generateContent"
    question = {"role": "user", "parts": [{"text": "Help."}]}

    def reply(self, calls):
        parts = [
            {"functionCall": {"id": id, "name": name, "args": arguments}} for id, name, arguments in calls
        ]
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "totalTokenCount": 120}
        return {
            "responseId": f"r{next(_serial)}",
            "candidates": [
                {"content": {"role": "model", "parts": [{"text": "Hm.", "thoughtSignature": "/w=="}, *parts]}}
            ],
            "usageMetadata": {**usage, "candidatesTokenCount": 15, "thoughtsTokenCount": 5},
        }

    def dump(self, reply):
        from google.genai.types import GenerateContentResponse

        dumped = GenerateContentResponse.model_validate(reply).model_dump(mode="json")
        return dumped["candidates"][0]["content"], dumped["usage_metadata"]

    def check(self, tools, messages):
        from google.genai.types import Content, Tool

        _adapter(list[Tool]).validate_python(tools)  # these types refuse unknown fields
        _adapter(list[Content]).validate_python(messages)

    def names(self, tools):
        return [declared["name"] for tool in tools for declared in tool["functionDeclarations"]]

    def results(self, messages):
        found = (
            part["functionResponse"]
            for each in messages
            for part in each["parts"]
            if "functionResponse" in part
        )
        return [(each.get("id", ""), *each["response"].values()) for each in found]

    def client(self, url):
        from google import genai

        client = genai.Client(
            vertexai=False, api_key="none", http_options={"base_url": url, "api_version": "v1beta"}
        )

        def ask(messages, tools):
            response = client.models.generate_content(model="m", contents=messages, config={"tools": tools})
            return response, [response.candidates[0].content]

        return ask

    def sent(self, body):
        return body["tools"], body["contents"]


class Bedrock:
    format, route = "bedrock", "POST /model/m/converse"
    question = {"role": "user", "content": [{"text": "Help."}]}

    def reply(self, calls):
        uses = [
            {"toolUse": {"toolUseId": id, "name": name, "input": arguments}} for id, name, arguments in calls
        ]
        return {
            "output": {"message": {"role": "assistant", "content": [{"text": "On it."}, *uses]}},
            "stopReason": "tool_use",
            "usage": {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 20, "totalTokens": 120},
            "metrics": {"latencyMs": 1},
        }

    def dump(self, reply):
        _validate_converse(reply, "output_shape")
        return reply["output"]["message"], reply["usage"]

    def check(self, tools, messages):
        config = {"toolConfig": {"tools": tools}} if tools else {}
        _validate_converse({"modelId": "m", "messages": messages, **config}, "input_shape")

    def names(self, tools):
        return [tool["toolSpec"]["name"] for tool in tools]

    def results(self, messages):
        found = (
            block["toolResult"] for each in messages for block in each["content"] if "toolResult" in block
        )
        return [(each["toolUseId"], _first_text(each["content"])) for each in found]

    def client(self, url):
        import boto3

        # With a region and keys given, boto3 looks for neither.
        session = boto3.Session(
            aws_access_key_id="none", aws_secret_access_key="none", region_name="us-east-1"
        )
        converse = session.client("bedrock-runtime", endpoint_url=url).converse

        def ask(messages, tools):
            response = converse(modelId="m", messages=messages, toolConfig={"tools": tools})
            return response, [response["output"]["message"]]

        return ask

    def sent(self, body):
        return body["toolConfig"]["tools"], body["messages"]


def _first_text(content):
    return content if isinstance(content, str) else content[0]["text"]


@cache
def _converse():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    return ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2")).operation_model(
        "Converse"
    )


def _validate_converse(value, shape):
    from botocore.validate import validate_parameters

    validate_parameters(value, getattr(_converse(), shape))


PROVIDERS = [OpenAIChat(), OpenAIResponses(), Anthropic(), Gemini(), Bedrock()]
