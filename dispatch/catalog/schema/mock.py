"""The `mock` section of a tool."""

from typing import Any, Literal

from pydantic import Field

from dispatch.catalog.schema.preview import ErrorCode, PreviewConfig
from dispatch.values.units import Name, Seconds, Section


class MockError(Section):
    code: ErrorCode = "tool_error"
    """The error's code."""
    message: str
    """What the model is told."""


class MockCase(Section):
    args: dict[str, Any] = {}
    """The arguments that are given here must be equal."""
    when: str | None = None
    """An expression that must be true."""
    result: Any = None
    """The result."""
    error: MockError | None = None
    """In place of `result`, an error."""


class MockFault(Section):
    fault: Literal["timeout", "unreachable", "server_error", "rate_limited", "conflict", "unusable"]
    """It ends a call as it would end an `http` tool's."""
    when: str | None = None
    """An expression that must be true."""
    rate: float = Field(1, gt=0, le=1)
    """The share of attempts that it strikes."""
    attempts: int | None = Field(None, ge=1)
    """It strikes only a call's first so many attempts."""


class MockInspect(PreviewConfig):
    resource: str
    """An expression for the resource, or `null` for none."""


class EmulateConfig(Section):
    url: str
    """The base address of a server that speaks OpenAI's Chat Completions and takes a `json_schema` response
    format."""
    model: Name
    """The model to ask for."""
    credential: str | None = None
    """The name of a credential for that host."""
    scenario: str = Field("", max_length=20_000)
    """What the world is like."""


class MockConfig(Section):
    result: Any = None
    """The answer when nothing else gives one."""
    cases: list[MockCase] = []
    """The first that fits gives the answer."""
    recording: str | None = None
    """A JSON Lines file of `{"arguments": ..., "result": ...}`, tried after the cases. Lines with another
    `tool`, or a `status` other than `succeeded`, are skipped."""
    emulate: EmulateConfig | None = None
    """A model that invents the result when no case or recording has one."""
    faults: list[MockFault] = []
    """Failures to rehearse."""
    delay: Seconds | None = None
    """A wait before each answer."""
    inspect: MockInspect | None = None
    """A made-up resource and its preview."""
