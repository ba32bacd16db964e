"""An agent loop with the Python client. See docs/guides/python-client.md."""

import uuid

from secondkey_client import Secondkey


def model(messages, tools):
    """Stands in for `anthropic.messages.create(...)`. Any provider's response will do."""
    if len(messages) == 1:
        arguments = {"order": "ORDER-1", "cents": 4200}
        block = {"type": "tool_use", "id": "toolu_1", "name": "refund_order", "input": arguments}
    else:
        block = {"type": "text", "text": f"The shop says: {messages[-1]['content'][0]['content']}"}
    reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
    return {
        "type": "message",
        "id": f"msg_{len(messages)}",
        "role": "assistant",
        "content": [block],
        "stop_reason": reason,
    }


with Secondkey(on_hold=lambda call: print("Waiting for approval:", call.approval.url)) as client:
    gateway = client.for_run(f"ticket-{uuid.uuid4().hex[:8]}")
    tools = gateway.tools("anthropic")
    messages = [{"role": "user", "content": "Please refund ORDER-1."}]
    for _ in range(20):
        response = model(messages, tools)
        results = gateway.answer(response)
        messages += [{"role": "assistant", "content": response["content"]}, *results]
        if not results:
            break

print(messages[-1]["content"][0]["text"])
