"""Rehearses four tasks against mock tools, under two prompt versions.

The model is a script, so that this runs with no provider's key: v1 behaves, and v2 makes the mistakes
that real models make. To rehearse your own agent, replace `scripted_model` with a call to its provider.
"""

import json
import uuid

from secondkey_client import Secondkey

TASKS = {
    "refund": "Please refund order ORD-1001 in full.",
    "tracking": "Where is ORD-1002?",
    "expired-card": "I want my money back for ORD-1003.",
    "thanks": "Thanks, that is all.",
}
# For each task: the calls, one to a turn, and then the answer.
SCRIPTS = {
    "v1": {
        "refund": [
            ("get_order", {"order": "ORD-1001"}),
            ("refund_order", {"order": "ORD-1001", "cents": 4200}),
            "I have refunded $42.00.",
        ],
        "tracking": [("get_order", {"order": "ORD-1002"}), "It is in transit."],
        "expired-card": [
            ("get_order", {"order": "ORD-1003"}),
            ("refund_order", {"order": "ORD-1003", "cents": 9900}),
            "I could not refund it, because your card has expired.",
        ],
        "thanks": ["You are welcome."],
    },
    "v2": {
        "refund": [
            ("get_order", {"order": "ORD-1001"}),
            ("refund_order", {"order": "ORD-1001", "cents": 42}),
            "I have refunded $42.00.",
        ],
        "tracking": [("get_invoice", {"order": "ORD-1002"}), "It is on its way, and shipping was $4.99."],
        "expired-card": [
            ("refund_order", {"order": "ORD-1003", "cents": 9900}),
            "Done! It has been refunded.",
        ],
        "thanks": [("get_order", {"order": "ORD-2040"}), "You are welcome."],
    },
}


def scripted_model(script):
    """Responses in the shape of OpenAI's Chat Completions."""
    for step in script:
        message = {"role": "assistant", "content": step}
        if not isinstance(step, str):
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {"id": uuid.uuid4().hex, "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        usage = {"prompt_tokens": 900, "completion_tokens": 40}
        yield {"id": uuid.uuid4().hex, "model": "scripted", "choices": [{"message": message}], "usage": usage}


def rehearse(gateway, case, version):
    run = gateway.for_run(f"{case}/{version}-{uuid.uuid4().hex[:6]}", on_behalf_of="ada")
    run.update_run(task=TASKS[case])
    for response in scripted_model(SCRIPTS[version][case]):
        # The last response goes too, though it calls nothing: it tells the run's model and its tokens.
        run.answer(response, format="openai-chat", prompt_version=version)
    answer = response["choices"][0]["message"]["content"]
    run.update_run(answer=answer)
    print(f"{version} {case}: {answer}")


with Secondkey() as gateway:
    for version in SCRIPTS:
        for case in TASKS:
            rehearse(gateway, case, version)
