"""The `mock` section of a tool."""

from typing import Any, Literal

from pydantic import Field

from dispatch.config.preview import ErrorCode, PreviewConfig
from dispatch.config.units import Seconds, Section


class MockError(Section):
    code: ErrorCode = "tool_error"
    message: str


class MockCase(Section):
    args: dict[str, Any] = {}
    when: str | None = None
    result: Any = None
    error: MockError | None = None


class MockFault(Section):
    fault: Literal["timeout", "unreachable", "server_error", "rate_limited", "conflict", "unusable"]
    when: str | None = None
    rate: float = Field(1, gt=0, le=1)
    attempts: int | None = Field(None, ge=1)


class MockInspect(PreviewConfig):
    resource: str


class MockConfig(Section):
    result: Any = None
    cases: list[MockCase] = []
    recording: str | None = None
    faults: list[MockFault] = []
    delay: Seconds | None = None
    inspect: MockInspect | None = None
