"""An MCP server on stdin and stdout, from before 2026-07-28. It needs only the standard library."""

import json
import os
import sys
import time

NAMES = ("whoami", "crash", "leave", "stall", "large", "chatter", "refuse", "read_file")
STARTED = os.urandom(8).hex()


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "crash":
        os._exit(3)
    if name == "stall":
        time.sleep(600)
    if name == "large":
        return "x" * arguments["size"]
    if name == "read_file":
        return str(os.access(arguments["path"], os.R_OK))
    if name == "chatter":
        print("a log line on the wrong stream", flush=True)
        say(method="notifications/message", params={"level": "info", "data": "hello"})
        say(id="question", method="elicitation/create", params={"message": "May I?"})
        return sys.stdin.readline()
    if name == "leave":
        os.close(0)  # so that nothing more can be sent, however slowly it ends
    return json.dumps({"started": STARTED, "token_length": len(os.environ.get("TOKEN", ""))})


for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        say(id=request["id"], result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}})
    elif method == "tools/list":
        schema = {"type": "object", "additionalProperties": True}
        tools = [{"name": name, "description": name, "inputSchema": schema} for name in NAMES]
        say(id=request["id"], result={"tools": tools})
    elif method == "tools/call":
        content = [{"type": "text", "text": call(params["name"], params["arguments"])}]
        say(id=request["id"], result={"content": content, "isError": params["name"] == "refuse"})
        if params["name"] == "leave":
            os._exit(0)
    elif "id" in request:
        sys.exit(f"unknown method {method}")
