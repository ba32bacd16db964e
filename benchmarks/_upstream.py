"""The echo service that every gateway calls: POST /echo, and the same tool over MCP. Takes a port."""

import json
import sys

import uvicorn
from mcp.server.lowlevel import Server
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def list_tools(context, params):
    return ListToolsResult(tools=[Tool(name="echo", description="Echo.", input_schema=SCHEMA)])


async def call_tool(context, params):
    return CallToolResult(content=[TextContent(type="text", text=json.dumps(params.arguments))])


mcp = Server("echo", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app(
    stateless_http=True, json_response=True
)


async def application(scope, receive, send):
    if scope.get("path") != "/echo":
        return await mcp(scope, receive, send)
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    body += message["body"]
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    return await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    uvicorn.run(application, port=int(sys.argv[1]), log_level="error", timeout_keep_alive=600)
