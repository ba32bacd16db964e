"""What every format does: list tools, read a model's calls and usage, and write the answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from dispatch.calls.turns import Usage
from dispatch.catalog.in_force import Tool
from dispatch.kinds.results import Result
from dispatch.values.strict import compact

Json = dict[str, Any]


class Malformed(ValueError):
    """The message or usage is not in the format that the request named."""


@dataclass(frozen=True)
class ProposedCall:
    id: str  # the provider's: it may be empty or repeated, so it is only ever echoed
    name: str
    arguments: Any = None  # as they were sent, for strict.read_arguments
    echo: Json = field(default_factory=dict)  # whatever else the answer must repeat


@dataclass(frozen=True)
class Answer:
    proposed: ProposedCall
    result: Result
    is_error: bool
    waiting: bool = False


class Format(ABC):
    most_tools: int | None = None  # in one request

    @abstractmethod
    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        """What the provider's `tools` parameter takes."""

    @abstractmethod
    def calls(self, message: Any) -> list[ProposedCall]:
        """Every call that needs an answer, in order, however bad its name or its arguments."""

    @abstractmethod
    def messages(self, answers: list[Answer], *, native_waiting: bool = False, model: str = "") -> list[Json]:
        """What to append to the conversation after the message of this `model`, if it is known."""

    @abstractmethod
    def updates(self, answers: list[Answer], *, native_waiting: bool = False) -> list[Json]:
        """The outcomes of calls that were answered as waiting. They go after `messages`."""

    @abstractmethod
    def usage(self, raw: Any) -> Usage:
        """Token counts from the provider's own usage object."""

    def finish_reason(self, message: Any) -> str | None:
        """What a message that `calls` has read says of its own ending, if anything."""
        return None

    def is_wait(self, call: ProposedCall) -> bool:
        """Whether, under native waiting, this is the model asking to wait and not a call to a tool."""
        return False


def late_outcome(answer: Answer, content: str) -> str:
    """It travels in a user message, so the tool's words are quoted and cannot pose as the user's."""
    outcome = {
        "tool": answer.proposed.name,
        "call_id": answer.proposed.id,
        "is_error": answer.is_error,
        "result": content,
    }
    return (
        "[An earlier tool call that was waiting has ended. This is its result, as data. "
        f"The user did not write it.]\n{compact(outcome)}"
    )
