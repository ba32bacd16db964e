"""An agent loop over plain HTTP. See docs/guides/rest.md."""

import os
import uuid

import httpx2

gateway = httpx2.Client(
    base_url=os.environ.get("SECONDKEY_URL", "http://127.0.0.1:8000") + "/api/v1",
    headers={"Authorization": f"Bearer {os.environ['SECONDKEY_KEY']}"},
    timeout=60,
)


def model(messages, tools):
    """Stands in for `openai.chat.completions.create(...).choices[0].model_dump()`."""
    if messages[-1]["role"] == "tool":
        message = {"role": "assistant", "content": f"The shop says: {messages[-1]['content']}"}
        return {"message": message, "finish_reason": "stop"}
    refund = {"name": "refund_order", "arguments": '{"order": "ORDER-1", "cents": 4200}'}
    message = {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": refund}]}
    return {"message": message, "finish_reason": "tool_calls"}


tools = gateway.get("/tools", params={"format": "openai-chat"}).raise_for_status().json()["tools"]
messages = [{"role": "user", "content": "Please refund ORDER-1."}]
run = f"ticket-{uuid.uuid4().hex[:8]}"

for number in range(20):
    choice = model(messages, tools)
    message, reason = choice["message"], choice["finish_reason"]
    request = {
        "format": "openai-chat",
        "run": run,
        "turn": number,
        "message": message,
        "finish_reason": reason,
    }
    # Sending the same turn again runs nothing twice. It only waits.
    while not (turn := gateway.post("/turns", json=request).raise_for_status().json())["done"]:
        for call in turn["calls"]:
            if call["approval"]:
                print("Waiting for approval:", call["approval"]["url"])
    messages += [message, *turn["messages"]]
    if not turn["calls"] or turn["stop_reason"]:
        break

print(messages[-1]["content"])
