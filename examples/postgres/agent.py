"""Reads prices through Secondkey, proposes a change in SQL, and waits for a reviewer.

SECONDKEY_KEY=... python agent.py
"""

import json
import os
from urllib.request import Request, urlopen

API = os.environ.get("SECONDKEY_URL", "http://127.0.0.1:8000") + "/api/v1"
HEADERS = {"Authorization": f"Bearer {os.environ['SECONDKEY_KEY']}", "Content-Type": "application/json"}


def send(path, body=None):
    with urlopen(Request(API + path, body and json.dumps(body).encode(), HEADERS)) as response:
        return json.load(response)


def call_tool(tool, **arguments):
    call = send("/calls", {"tool": tool, "arguments": arguments})
    if call["status"] == "pending_approval":
        print(f"Waiting for a reviewer at {call['approval']['url']}", flush=True)
    while call["status"] in ("pending_approval", "queued", "running"):
        call = send(f"/calls/{call['id']}")
    print(f"{tool} {call['status']}: {call['content']}", flush=True)


PRICES = "SELECT sku, cents FROM products ORDER BY sku"
RISE = "UPDATE products SET cents = cents * 1.1, updated_at = now() WHERE category = 'kitchen'"

call_tool("query", sql=PRICES)
call_tool("change", sql=RISE)
call_tool("query", sql=PRICES)
