"""Rate limits on requests, and the prices of models' tokens."""

from typing import Literal

from pydantic import Field

from dispatch.values.units import Name, Seconds, Section


class RateLimit(Section):
    per: Literal["agent", "tenant"] = "agent"
    """Whose requests are added up."""
    agents: list[Name] | None = None
    """Names or globs."""
    requests: int = Field(ge=1)
    """How many may be made in a window."""
    window: Seconds = 60
    """The length of a window."""


class Price(Section):
    """For a million tokens. Cached input costs as much as other input unless it is priced."""

    input: float = Field(ge=0)
    """For a million input tokens."""
    output: float = Field(ge=0)
    """For a million output tokens."""
    cache_read: float | None = Field(None, ge=0)
    """For a million tokens read from a cache. By default, as `input`."""
    cache_write: float | None = Field(None, ge=0)
    """For a million tokens written to a cache. By default, as `input`."""
