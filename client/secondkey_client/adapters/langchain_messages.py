"""Finding the message that a LangChain tool call came from. A tool is given only its arguments.

LangChain mends half-written JSON, so only the message can say that a call was cut. It is looked for in the
graph's state, and for a loop with no graph, among the latest that this process's models have written.
"""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from secondkey_client.adapters.common import is_cut, replay_key
from secondkey_client.operations import CallOptions
from secondkey_client.providers import UNFINISHED

MOST_REMEMBERED = 10_000
# Each integration keeps its provider's own name for it.
_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# These end every whole stream with a reason. Other models may never give one.
_GIVE_REASONS = ("openai", "anthropic", "bedrock_converse", "google_genai")
_BROKE_OFF = "secondkey_unfinished"


class Listener(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.heard: OrderedDict[str, CallOptions] = OrderedDict()
        self._streams: dict[uuid.UUID, list[AIMessageChunk]] = {}
        self._lock = threading.Lock()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: uuid.UUID, **_: Any) -> None:
        if (
            isinstance(message := getattr(chunk, "message", None), AIMessageChunk)
            and message.tool_call_chunks
        ):
            self._streams.setdefault(run_id, []).append(message)

    def on_llm_error(self, error: BaseException, *, run_id: uuid.UUID, **_: Any) -> None:
        """The program may go on with the chunks that it has."""
        if chunks := self._streams.pop(run_id, None):
            self._remember(add_ai_message_chunks(*chunks), {"finish_reason": UNFINISHED})

    def on_llm_end(self, response: LLMResult, *, run_id: uuid.UUID, **_: Any) -> None:
        chunks = self._streams.pop(run_id, None)
        for generation in (each for choices in response.generations for each in choices):
            if isinstance(message := getattr(generation, "message", None), AIMessage):
                more = generation.generation_info or {}
                if chunks and _broke_off(chunks, {**more, **message.response_metadata}):
                    message.response_metadata[_BROKE_OFF] = True  # so that a checkpoint keeps it
                self._remember(message, _options(message, uuid.uuid4().hex, more))

    def _remember(self, message: AIMessage, options: CallOptions) -> None:
        with self._lock:
            for call in message.tool_calls:
                self.heard[key := replay_key(call["id"], call["name"], call["args"])] = options
                self.heard.move_to_end(key)
            while len(self.heard) > MOST_REMEMBERED:
                self.heard.popitem(last=False)


_listener = Listener()
register_configure_hook(ContextVar("secondkey_listener", default=_listener), inheritable=True)


def origin_of(call_id: str | None, name: str, arguments: Any, state: Any) -> CallOptions:
    """The `turn` and `finish_reason` of a call, as far as they can be known."""
    heard = _listener.heard.get(replay_key(call_id, name, arguments), {})
    if heard.get("finish_reason") == UNFINISHED:
        return heard  # a message that a node put together from chunks no longer shows it
    channels = state.values() if isinstance(state, Mapping) else getattr(state, "__dict__", {}).values()
    for messages in (each for each in (state, *channels) if isinstance(each, list)):
        for position, message in reversed(list(enumerate(messages))):
            if isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls):
                return _options(message, message.id and replay_key(message.id, position), {})
    return heard


def _options(message: AIMessage, turn: str | None, more: Mapping[str, Any]) -> CallOptions:
    metadata = {**more, **message.response_metadata}
    reason = _reason(metadata)
    if metadata.get(_BROKE_OFF) or any(is_cut(call["args"] or "") for call in message.invalid_tool_calls):
        reason = UNFINISHED
    return {"turn": turn, "finish_reason": "refusal" if message.additional_kwargs.get("refusal") else reason}


def _reason(metadata: Mapping[str, Any]) -> str | None:
    return next((str(metadata[name]) for name in _REASONS if metadata.get(name)), None)


def _broke_off(chunks: list[AIMessageChunk], metadata: Mapping[str, Any]) -> bool:
    """With no reason given, a call with no arguments yet cannot be told from one that has none."""
    written = [call["args"] or "" for call in add_ai_message_chunks(*chunks).tool_call_chunks]
    if any(map(is_cut, written)):
        return True
    return not _reason(metadata) and (
        not written[-1].strip() or metadata.get("model_provider") in _GIVE_REASONS
    )
