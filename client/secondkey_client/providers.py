"""Finding the model's message in a provider's response, with no need of the provider's SDK."""

import base64
import hashlib
import json
import uuid
from typing import Any

from secondkey_client.objects import Format, Json
from secondkey_client.steps import to_json

UNFINISHED = "unfinished"  # of a stream that broke off before it gave a reason


def turn_from(response: Any, format: Format | None) -> Json:
    """The fields of a turn, from a whole response or, given the format, from the message alone."""
    dumped = json.loads(to_json(response))
    found = _parts(dumped) if isinstance(dumped, dict) else None
    if found is None:
        if format is None:
            raise ValueError("Pass the provider's whole response, or name the message's format.")
        return {"format": format, "message": dumped, "turn": uuid.uuid4().hex}
    detected, message, usage, model, identifier = found
    turn = {"format": format or detected, "message": message, "usage": usage, "model": model or None}
    # The same response gives the same turn, even to a process that has restarted. Ids alone may repeat.
    name = hashlib.sha256(to_json([identifier, turn], sort_keys=True).encode()).hexdigest()[:32]
    ending = _finish_reason(detected, dumped, response)
    return turn | {"turn": name if identifier else uuid.uuid4().hex, "finish_reason": ending}


def _finish_reason(format: Format, dumped: Json, response: Any) -> str | None:
    if format == "openai-chat":
        # The SDK names a stream's snapshot so. Other servers may give no reason, but a cut shows as bad JSON.
        unstated = UNFINISHED if type(response).__name__.startswith("Parsed") else None
        return _only(dumped["choices"]).get("finish_reason") or unstated
    if format == "anthropic":  # its SDK mends cut arguments, so only the reason shows that they are whole
        return dumped.get("stop_reason") or UNFINISHED
    if format == "openai-responses":
        reason: str | None = (dumped.get("incomplete_details") or {}).get("reason") or dumped.get("status")
        return reason
    if format == "bedrock":
        return dumped.get("stopReason")
    candidate = _only(dumped.get("candidates"))
    return candidate.get("finishReason") or candidate.get("finish_reason")


def _parts(response: Json) -> tuple[Format, Any, Any, Any, Any] | None:
    """The format, message, usage, model and id."""
    usage, model, identifier = response.get("usage"), response.get("model"), response.get("id")
    output = response.get("output")
    if "choices" in response:
        return (
            "openai-chat",
            _only(response["choices"]).get("message", {"role": "assistant"}),
            usage,
            model,
            identifier,
        )
    if isinstance(output, list):
        return "openai-responses", output, usage, model, identifier
    if isinstance(output, dict):
        return (
            "bedrock",
            output.get("message"),
            usage,
            None,
            response.get("ResponseMetadata", {}).get("RequestId"),
        )
    if response.get("type") == "message":
        return "anthropic", response.get("content"), usage, model, identifier
    gemini = {name.replace("_", "").lower(): value for name, value in response.items()}
    if "candidates" in gemini or "promptfeedback" in gemini:
        content = _only(gemini.get("candidates")).get("content") or {"role": "model"}
        return (
            "gemini",
            content,
            gemini.get("usagemetadata"),
            gemini.get("modelversion"),
            gemini.get("responseid"),
        )
    return None


def _only(choices: list[Json] | None) -> Json:
    if choices and len(choices) > 1:
        raise ValueError("The response has several choices. Pass the message that you chose, and its format.")
    return choices[0] if choices else {}


def for_sdk(messages: list[Json], format: Format) -> list[Json]:
    """boto3 takes bytes where the wire has base64, and would encode the base64 again."""
    for message in messages if format == "bedrock" else ():
        for block in message["content"]:
            for part in block.get("toolResult", {}).get("content", ()):
                if media := part.get("image") or part.get("document"):
                    media["source"]["bytes"] = base64.b64decode(media["source"]["bytes"])
    return messages
