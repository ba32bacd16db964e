"""Reading an SDK's dump of a message. Null means absent, and unknown fields are ignored."""

from typing import Any

from dispatch.api.formats.base import Json, Malformed
from dispatch.values.paths import leaves
from dispatch.values.strict import Refused, sanitize

LONGEST_ID = 500
MOST_TOKENS = 10**12
_CALL_TYPES = {"tool_use": "anthropic", "function_call": "openai-responses", "function": "openai-chat"}
_CALL_KEYS = {
    "toolUse": "bedrock",
    "functionCall": "gemini",
    "function_call": "gemini",
    "tool_calls": "openai-chat",
}


def as_object(value: Any, where: str) -> Json:
    if not isinstance(value, dict):
        raise _malformed(value, where, "an object")
    return value


def as_objects(value: Any, where: str) -> list[Json]:
    if not isinstance(value, list):
        raise _malformed(value, where, "a list")
    return [as_object(item, f"{where}[{index}]") for index, item in enumerate(value)]


def as_label(value: Any) -> str:
    """An id or a name. The model may have written it, so a bad one fails its own call and not the turn."""
    if isinstance(value, Refused) and isinstance(value.sent, str):
        value = sanitize(value)
    return str(value)[:LONGEST_ID] if isinstance(value, str | int) else ""


def model_message(
    value: Any, *, roles: tuple[str, ...], fields: tuple[str, ...], foreign: tuple[str, ...]
) -> Json:
    """Refuses what would otherwise read as a message with no calls: a whole response, or another format's."""
    message = as_object(value, "message")
    if name := next((name for name in foreign if message.get(name)), None):
        raise Malformed(f"message has `{name}`, which this format does not; check `format`")
    if message.get("role") not in (*roles, None):
        raise Malformed(f"message.role must be {roles[0]}: send the model's own message")
    if message.get("role") is None and not any(name in message for name in fields):
        raise Malformed(f"message has no `{fields[0]}`: send the model's message, not the whole response")
    return message


def refuse_foreign_calls(blocks: list[Json], where: str, *, own: str) -> None:
    """Another format's call would be skipped as an unknown block, and never answered."""
    for index, block in enumerate(blocks):
        formats = (
            _CALL_TYPES.get(as_label(block.get("type"))),
            *(_CALL_KEYS[k] for k in _CALL_KEYS if block.get(k)),
        )
        if other := next((name for name in formats if name not in (own, None)), None):
            raise Malformed(f"{where}[{index}] is a call in the {other} format; check `format`")


def token_counts(raw: Any, *paths: str) -> list[int]:
    """One for each dotted path. Usage with only other counts has another shape, and is not free."""
    found = [_at(as_object(raw, "usage"), path) for path in paths]
    if all(count is None for count in found) and any(_is_count(value) for _, value in leaves(raw)):
        raise Malformed(f"usage has none of this format's fields, such as {paths[0]}")
    for path, count in zip(paths, found, strict=True):
        if count is not None and not (type(count) is int and 0 <= count <= MOST_TOKENS):
            raise Malformed(f"usage.{path} must be a whole number from 0 to {MOST_TOKENS}")
    return [count or 0 for count in found]


def _is_count(value: Any) -> bool:
    return value.isdigit() if isinstance(value, str) else type(value) in (int, float) and value != 0


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = None if value is None else as_object(value, f"what holds usage.{path}").get(name)
    return value


def _malformed(value: Any, where: str, wanted: str) -> Malformed:
    return Malformed(
        f"{where}: {value.reason}" if isinstance(value, Refused) else f"{where} must be {wanted}"
    )
