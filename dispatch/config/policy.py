"""Rules, budgets, rate limits and prices."""

from typing import Literal

from pydantic import Field

from dispatch.config.units import Name, Seconds, Section

Measure = Literal["calls", "turns", "tokens", "cost", "seconds", "result_bytes"]
Requirement = Literal["comment", "confirmation", "recent_sign_in"]


class Approvers(Section):
    group: Name | None = None
    count: int = Field(1, ge=1, le=20)


class Escalation(Section):
    after: Seconds
    group: Name


class HoldTerms(Section):
    """What a hold asks of reviewers."""

    approvers: Approvers | Literal["principal"] = Approvers()
    expires: Seconds = 24 * 3600
    require: list[Requirement] = []
    remind: Seconds | None = None
    escalate: Escalation | None = None
    grantable: Seconds | None = None


class Rule(HoldTerms):
    name: str
    tools: list[Name] | None = None
    agents: list[Name] | None = None
    roles: list[Name] | None = None
    when: str | None = None
    then: Literal["allow", "deny", "hold"]
    message: str = ""
    shadow: bool = False


class Budget(HoldTerms):
    name: str
    per: Literal["run", "principal", "agent", "tenant"]
    measure: Measure | None = None
    amount: str | None = None
    limit: float = Field(ge=0, le=2**53)
    window: Seconds | None = None
    tools: list[Name] | None = None
    when: str | None = None
    then: Literal["deny", "hold"] = "deny"


class RateLimit(Section):
    per: Literal["agent", "tenant"] = "agent"
    agents: list[Name] | None = None
    requests: int = Field(ge=1)
    window: Seconds = 60


class Price(Section):
    """For a million tokens. Cached input costs as much as other input unless it is priced."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
