"""The official MCP client, through Secondkey: a read, and a write that waits for a reviewer.

SECONDKEY_KEY=... python agent.py            over HTTP
SECONDKEY_KEY=... python agent.py --stdio    through `secondkey connect`, as a desktop client would
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

URL = os.environ.get("SECONDKEY_URL", "http://127.0.0.1:8000")
KEY = os.environ["SECONDKEY_KEY"]


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    print(result.content[0].text, flush=True)
    # A model would do this by itself, since the waiting result tells it how.
    while (call := result.meta["secondkey/call"])["status"] in ("pending_approval", "queued", "running"):
        result = await client.call_tool("secondkey_wait", {"handle": call["id"], "seconds": 30})
        print(result.content[0].text, flush=True)


async def main():
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=60) as http:
        bridge = StdioServerParameters(
            command=sys.executable,
            args=["-m", "secondkey", "connect"],
            env={"SECONDKEY_URL": URL, "SECONDKEY_KEY": KEY},
        )
        gateway = bridge if "--stdio" in sys.argv else streamable_http_client(f"{URL}/mcp", http_client=http)
        async with Client(gateway) as client:
            await call_tool(client, "read_notice")
            await call_tool(client, "replace_notice", text="Closed on Friday.")


asyncio.run(main())
